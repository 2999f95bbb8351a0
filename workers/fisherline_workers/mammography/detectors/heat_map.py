"""The default method: a heat map proposes places, and a second look judges the best."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from fisherline_workers.mammography.anatomy import POSITIONS, Landmarks
from fisherline_workers.mammography.breast import COARSE, MM_PER_PX, Breast, Floats
from fisherline_workers.mammography.detectors import rings, second_look
from fisherline_workers.mammography.detectors.networks import (
    STRIDE,
    TRAITS,
    TYPICAL_RADIUS_MM,
    Networks,
)
from fisherline_workers.mammography.readings import Reading, Sites, spread_out
from fisherline_workers.mammography.views import View

CANDIDATES = 16
LOOKS = 5  # so many of the hottest get a second look
GROUPS = (*["network"] * 2, *["second look"] * 2, *["position"] * POSITIONS)
# Models of format 1 have no second look. Beside one, their further features lower the accuracy.
FORMAT_1_GROUPS = (
    *["network"] * (6 + len(TRAITS)),
    *["size"] * 2,
    *["position"] * 4,
    *rings.GROUPS,
)
_CELL_CENTRE = (STRIDE - 1) / 2


@dataclass(frozen=True, slots=True)
class Detector:
    networks: Networks
    only: int | None = None  # the one member to use, for an image that trained the others
    looks: int = LOOKS

    @property
    def groups(self) -> Sequence[str]:
        return GROUPS if self.networks.second_looks else FORMAT_1_GROUPS

    def read(self, view: View) -> Reading:
        breast = view.breast
        maps = self.networks.maps(breast, self.only)
        landmarks = Landmarks.of(breast, view.projection)

        def sites(places: Floats, looks: int) -> Sites:
            if not self.networks.second_looks:
                return landmarks.sites(places, _format_1_features(breast, maps, places))
            heat = _pooled(maps, places)[[0, 2]].T  # the logits of a mass, and of its malignancy
            second = heat.copy()  # these stand in where it does not look
            if len(places):
                tissue = second_look.tissue_of(view)
                second[:looks] = self.networks.look(tissue, places[:looks], self.only)[:, :2]
            return landmarks.sites(places, np.hstack([heat, second, landmarks.positions(places)]))

        candidates = sites(peaks(breast, maps), self.looks)
        return Reading(view.side, view.projection, candidates, sites(view.marked, len(view.marked)))


def peaks(breast: Breast, maps: Floats) -> Floats:
    """The heat map's highest peaks in the breast, each moved to its centre of mass."""
    step = STRIDE // COARSE
    heat = np.where(breast.depth_mm[::step, ::step] > 0, maps[0], -30).astype(np.float32)
    is_peak = (heat >= cv2.dilate(heat, np.ones((3, 3), np.uint8))) & (heat > -30)
    best = np.argsort(-heat[is_peak], kind="stable")[: 3 * CANDIDATES]
    rows, columns = np.argwhere(is_peak)[best].T
    around = np.lib.stride_tricks.sliding_window_view(np.pad(heat, 1, constant_values=-30), (3, 3))
    weights = np.exp(around[rows, columns] - heat[rows, columns, None, None])
    weights /= weights.sum(axis=(1, 2), keepdims=True)
    x = (columns + weights.sum(axis=1) @ [-1, 0, 1]) * STRIDE + _CELL_CENTRE
    y = (rows + weights.sum(axis=2) @ [-1, 0, 1]) * STRIDE + _CELL_CENTRE
    radius = TYPICAL_RADIUS_MM / MM_PER_PX * np.exp(np.clip(maps[1, rows, columns], -1.2, 1.5))
    return spread_out(np.column_stack([x, y, radius]), CANDIDATES)


def _format_1_features(breast: Breast, maps: Floats, places: Floats) -> Floats:
    x, y, radius = places.T
    heat, size, *more = _pooled(maps, places)
    log_radius = np.log(radius * MM_PER_PX / TYPICAL_RADIUS_MM)
    rows = np.clip(y // COARSE, 0, breast.level.shape[0] - 1).astype(np.intp)
    columns = np.clip(x // COARSE, 0, breast.level.shape[1] - 1).astype(np.intp)
    depth_mm = breast.depth_mm[rows, columns]
    return np.column_stack(
        [
            *(heat, np.abs(size - log_radius), *more),
            *(log_radius, log_radius**2),
            *(np.exp(-depth_mm / 8), np.sqrt(depth_mm), breast.level[rows, columns]),
            np.exp(-np.abs(x) * MM_PER_PX / 8),
            rings.ring_features(breast.detail, places),
        ]
    )


def _pooled(maps: Floats, places: Floats) -> Floats:
    """(outputs + 4, n): the maps at each place's hottest cells, then the heat in and around it."""
    pooled = np.empty((len(maps) + 4, len(places)))
    down, across = (np.arange(cells) * STRIDE + _CELL_CENTRE for cells in maps.shape[1:])
    for index, (x, y, radius) in enumerate(places):
        distances = np.hypot(across - x, down[:, None] - y)
        # A marked region may lie beside the breast, and then the nearest cells speak for it.
        reach = max(radius, 2 * STRIDE, 2 * distances.min())
        near = distances < 1.8 * reach
        cells, distances = maps[:, near], distances[near] / reach
        heat = cells[0]
        hottest = np.exp(2 * (heat - heat.max()), dtype=float) * (distances <= 0.5)
        central = np.exp(-8 * distances**2)
        around = heat[distances >= min(1, distances.max())]
        pooled[:, index] = (
            *(cells @ hottest / hottest.sum()),
            *(heat @ central / central.sum(), heat[distances <= 1].mean()),
            *(around.mean(), around.max()),
        )
    return pooled
