"""Every feature of every nucleus of a field, in one compiled pass."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from fisherline_workers.cytology.nuclei.compiled import Plane, compiled
from fisherline_workers.cytology.nuclei.density import DENSITY, measure_density
from fisherline_workers.cytology.nuclei.optics import Pixels, background
from fisherline_workers.cytology.nuclei.shape import (
    SHAPE,
    Crossings,
    crossings,
    depths,
    measure_shape,
)
from fisherline_workers.cytology.nuclei.texture import (
    TEXTURE,
    Steps,
    measure_texture,
    texture_steps,
)

_FEATURES = (*SHAPE, *DENSITY, *TEXTURE)
_FIRST_DENSITY, _FIRST_TEXTURE, _COUNT = len(SHAPE), len(SHAPE) + len(DENSITY), len(_FEATURES)
_LENGTH_POWERS = np.array([power for _, power in _FEATURES])
COLUMNS = {name: column for column, (name, _) in enumerate(_FEATURES)}
_BLUR_SAMPLES = 16
_WIDEST = 12  # diameters; a wider patch is no nucleus, and is not worth the memory to measure


@dataclass(frozen=True, slots=True)
class Nuclei:
    """Row i describes label i + 1. Lengths are in pixels; an absent label's features are NaN."""

    features: NDArray[np.float64]  # (n, features)
    centres: NDArray[np.float64]  # (n, 2): x and y
    at_edge: NDArray[np.bool_]
    contact: NDArray[np.float64]  # the share of the outline that lies against another nucleus
    blur_px: NDArray[np.float64]
    hues: NDArray[np.float64]  # (n, 2): red and blue density over green; NaN in a grey field

    def feature(self, name: str) -> NDArray[np.float64]:
        return self.features[:, COLUMNS[name]]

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
    features, notes = _measure(
        luma.astype(np.uint16, order="C"),
        _densities(background(luma)[0], luma.itemsize),
        np.require(labels, np.int32, ["C", "W"]),
        float(nucleus_px),
        texture_steps(nucleus_px),
    )
    return Nuclei(
        features,
        notes[:, :2],
        notes[:, 2] > 0,
        notes[:, 3],
        notes[:, 4],
        _hues(pixels, labels, len(notes)),
    )


def _densities(glass: float, itemsize: int) -> Plane:
    """The optical density of each pixel value, up to the darkest that 8 bits can tell."""
    light = np.arange(256**itemsize, dtype=np.float32) / np.float32(glass)
    return np.asarray(-np.log10(np.maximum(light, 1 / 256)))


def _hues(pixels: Pixels, labels: NDArray[np.int32], count: int) -> NDArray[np.float64]:
    if pixels.ndim == 3:
        inside = np.flatnonzero(labels)
        owners, colours = labels.ravel()[inside] - 1, pixels.reshape(-1, 3).take(inside, axis=0).T
        if (colours != colours[0]).any():
            red, green, blue = (
                np.bincount(owners, _densities(glass, pixels.itemsize).take(colour), count)
                for colour, glass in zip(colours, background(pixels), strict=True)
            )
            return np.asarray(np.stack([red, blue], axis=1) / np.maximum(green, 1e-9)[:, None])
    return np.full((count, 2), np.nan)


@compiled
def _measure(
    luma: NDArray[np.uint16],
    densities: Plane,
    labels: NDArray[np.int32],
    nucleus_px: float,
    steps: Steps,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    height, width = labels.shape
    boxes, reach = _boxes(labels), max(round(nucleus_px / 5), 4)
    features, notes = np.full((len(boxes), _COUNT), np.nan), np.zeros((len(boxes), 5))
    for i in range(len(boxes)):
        top, left, bottom, right, area, sum_x, sum_y = boxes[i]
        features[i, 0], notes[i, 0], notes[i, 1] = area, sum_x / area, sum_y / area
        notes[i, 2] = top == 0 or left == 0 or bottom == height - 1 or right == width - 1
        if not area or max(bottom - top, right - left) > _WIDEST * nucleus_px:
            continue
        shape = (bottom - top + 3, right - left + 3)
        mask = np.zeros(shape, np.uint8)
        density, depth = np.zeros(shape, np.float32), np.empty(shape, np.float32)
        for y in range(1, shape[0] - 1):
            numbers, light = labels[top + y - 1, left : right + 1], luma[top + y - 1, left:]
            for x in range(len(numbers)):
                mask[y, x + 1], density[y, x + 1] = numbers[x] == i + 1, densities[light[x]]
        centre_x, centre_y = notes[i, 0] - left + 1, notes[i, 1] - top + 1
        sides, deepest = crossings(mask), depths(mask, depth)
        measure_shape(mask, sides, area, centre_x, centre_y, features[i])
        measure_density(density, depth, deepest, centre_x, centre_y, features[i, _FIRST_DENSITY:])
        margin = min(nucleus_px / 16, deepest / 2)
        measure_texture(density, depth, margin, steps, features[i, _FIRST_TEXTURE:])
        notes[i, 3], notes[i, 4] = _outline(
            luma, densities, labels, sides, top - 1, left - 1, reach
        )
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
    sides: Crossings,
    top: int,
    left: int,
    reach: int,
) -> tuple[float, float]:
    """The share of an outline that lies against other nuclei, and its blur in pixels.

    The blur is the fall in density over `reach` pixels each way, divided by its steepest slope.
    """
    last_row, last_column = labels.shape[0] - 1, labels.shape[1] - 1
    contacts, profile = 0, np.zeros(2 * reach)  # from inside to outside, summed over sides
    for i in range(len(sides)):
        x, y, dx, dy = left + sides[i, 0], top + sides[i, 1], sides[i, 2], sides[i, 3]
        if 0 <= y + dy <= last_row and 0 <= x + dx <= last_column:
            contacts += labels[y + dy, x + dx] > 0
    for i in range(0, len(sides), max(len(sides) // _BLUR_SAMPLES, 1)):
        x, y, dx, dy = left + sides[i, 0], top + sides[i, 1], sides[i, 2], sides[i, 3]
        for step in range(2 * reach):
            along = step - reach + 1
            row, column = (
                min(max(y + dy * along, 0), last_row),
                min(max(x + dx * along, 0), last_column),
            )
            profile[step] += densities[luma[row, column]]
    slope, highest, lowest = 1e-9, profile[0], profile[0]
    for step in range(1, 2 * reach):
        slope = max(slope, profile[step - 1] - profile[step])
        highest, lowest = max(highest, profile[step]), min(lowest, profile[step])
    return contacts / len(sides), (highest - lowest) / slope
