"""Every feature of every nucleus of a field, in one compiled pass."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from fisherline_workers.cytology.nuclei.compiled import Plane, compiled
from fisherline_workers.cytology.nuclei.density import DENSITY, measure_density
from fisherline_workers.cytology.nuclei.optics import Pixels, background
from fisherline_workers.cytology.nuclei.shape import SHAPE, depths, measure_shape
from fisherline_workers.cytology.nuclei.texture import TEXTURE, measure_texture, texture_scales

_FEATURES = (*SHAPE, *DENSITY, *TEXTURE)
_FIRST_DENSITY, _FIRST_TEXTURE, _COUNT = len(SHAPE), len(SHAPE) + len(DENSITY), len(_FEATURES)
_LENGTH_POWERS = np.array([power for _, power in _FEATURES])
_COLUMNS = {name: column for column, (name, _) in enumerate(_FEATURES)}
_WIDEST = 12  # diameters; a wider patch is no nucleus, and is not worth the memory to measure


@dataclass(frozen=True, slots=True)
class Nuclei:
    """Row i describes label i + 1. Lengths are in pixels; an absent label's features are NaN."""

    features: NDArray[np.float64]  # (n, features)
    centres: NDArray[np.float64]  # (n, 2): x and y
    at_edge: NDArray[np.bool_]
    contact: NDArray[np.float64]  # the share of the outline that lies against another nucleus
    blur_px: NDArray[np.float64]

    def feature(self, name: str) -> NDArray[np.float64]:
        return self.features[:, _COLUMNS[name]]

    def in_units(self, mm_per_px: float | None) -> NDArray[np.float64]:
        """The features as `feature_names` calls them."""
        return np.asarray(
            self.features * (1000 * mm_per_px if mm_per_px else 1.0) ** _LENGTH_POWERS
        )


@lru_cache
def feature_names(calibrated: bool) -> tuple[str, ...]:
    """Lengths and areas carry their unit, so that pixels are never taken for micrometres."""
    units = ("", "_um", "_um2") if calibrated else ("", "_px", "_px2")
    return tuple(name + units[power] for name, power in _FEATURES)


def measure_nuclei(pixels: Pixels, labels: NDArray[np.int32], nucleus_px: float) -> Nuclei:
    """Measure each labelled nucleus on the field's luma, relative to the field's background."""
    luma = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.ndim == 3 else pixels
    glass = background(luma)[0]
    light = np.arange(256**luma.itemsize, dtype=np.float32) / np.float32(glass)
    densities = -np.log10(np.maximum(light, 1 / 256))  # as dark as 8 bits can tell
    features, notes = _measure(
        luma.astype(np.uint16, order="C"),
        densities,
        np.require(labels, np.int32, ["C", "W"]),
        texture_scales(nucleus_px),
        max(round(nucleus_px / 5), 3),
        int(_WIDEST * nucleus_px),
    )
    return Nuclei(features, notes[:, :2], notes[:, 2] > 0, notes[:, 3], notes[:, 4])


@compiled
def _measure(
    luma: NDArray[np.uint16],
    densities: Plane,
    labels: NDArray[np.int32],
    scales: tuple[int, int, int],
    reach: int,
    widest: int,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    height, width = labels.shape
    boxes = _boxes(labels)
    features, notes = np.full((len(boxes), _COUNT), np.nan), np.zeros((len(boxes), 5))
    for i in range(len(boxes)):
        top, left, bottom, right, area, sum_x, sum_y = boxes[i]
        features[i, 0], notes[i, 0], notes[i, 1] = area, sum_x / area, sum_y / area
        notes[i, 2] = top == 0 or left == 0 or bottom == height - 1 or right == width - 1
        if not area or max(bottom - top, right - left) > widest:
            continue
        shape = (bottom - top + 3, right - left + 3)
        mask = np.empty(shape, np.uint8)
        density, depth = np.empty(shape, np.float32), np.empty(shape, np.float32)
        for y in range(shape[0]):
            row = min(max(top + y - 1, 0), height - 1)
            for x in range(shape[1]):
                column = min(max(left + x - 1, 0), width - 1)
                within = (row == top + y - 1) & (column == left + x - 1)
                mask[y, x] = within & (labels[row, column] == i + 1)
                density[y, x] = densities[luma[row, column]]
        centre_x, centre_y = notes[i, 0] - left + 1, notes[i, 1] - top + 1
        depths(mask, depth)
        measure_shape(mask, area, centre_x, centre_y, features[i])
        measure_density(density, depth, centre_x, centre_y, features[i, _FIRST_DENSITY:])
        measure_texture(density, depth, scales, features[i, _FIRST_TEXTURE:])
        notes[i, 3], notes[i, 4] = _outline(luma, densities, labels, mask, top - 1, left - 1, reach)
    return features, notes


@compiled
def _boxes(labels: NDArray[np.int32]) -> NDArray[np.int64]:
    """For each label: top, left, bottom and right (inclusive), area, and the sums of x and y."""
    flat, count = labels.ravel(), 0
    for index in range(len(flat)):  # numba's own `max` of an array is not vectorised
        count = max(count, flat[index])
    boxes = np.zeros((count, 7), np.int64)
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            if labels[y, x] > 0:
                box = boxes[labels[y, x] - 1]
                if not box[4]:
                    box[0], box[1] = y, x
                box[1], box[2], box[3] = min(box[1], x), y, max(box[3], x)
                box[4], box[5], box[6] = box[4] + 1, box[5] + x, box[6] + y
    return boxes


@compiled
def _outline(
    luma: NDArray[np.uint16],
    densities: Plane,
    labels: NDArray[np.int32],
    mask: NDArray[np.uint8],
    top: int,
    left: int,
    reach: int,
) -> tuple[float, float]:
    """The share of an outline that lies against other nuclei, and its blur in pixels.

    The blur is the fall in density over `reach` pixels each way, divided by its steepest slope.
    """
    height, width = labels.shape
    crossings = contacts = 0
    profile = np.zeros(2 * reach)  # from inside to outside, summed over the crossings
    for y in range(mask.shape[0] - 1):
        for x in range(mask.shape[1] - 1):
            for down in range(2):
                if mask[y, x] == mask[y + down, x + 1 - down]:
                    continue
                outward = 1 if mask[y, x] else -1
                for step in range(2 * reach):
                    along = outward * (step - reach) + (outward > 0)
                    row = min(max(top + y + down * along, 0), height - 1)
                    column = min(max(left + x + (1 - down) * along, 0), width - 1)
                    profile[step] += densities[luma[row, column]]
                    if step == reach:
                        crossings, contacts = crossings + 1, contacts + (labels[row, column] > 0)
    slope = 1e-9
    for step in range(2 * reach - 1):
        slope = max(slope, profile[step] - profile[step + 1])
    return contacts / crossings, (profile.max() - profile.min()) / slope
