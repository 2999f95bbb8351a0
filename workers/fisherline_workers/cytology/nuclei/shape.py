"""Size and shape of one nucleus, from a mask with an empty border. Lengths are in pixels."""

import math

import numpy as np
from numpy.typing import NDArray

from fisherline_workers.cytology.nuclei.compiled import Mask, Plane, Row, compiled

SHAPE = (
    ("area", 2),
    ("perimeter", 1),
    ("equivalent_diameter", 1),
    ("circularity", 0),
    ("major_axis", 1),
    ("minor_axis", 1),
    ("eccentricity", 0),
    ("spread", 0),
    ("asymmetry", 0),
    ("radius_variation", 0),
    ("radius_ratio", 0),
    ("solidity", 0),
    ("convexity", 0),
    ("max_feret", 1),
    ("min_feret", 1),
)
"""Each feature, with the power of length in its unit."""


@compiled
def measure_shape(mask: Mask, area: int, centre_x: float, centre_y: float, out: Row) -> None:
    perimeter = _crofton_perimeter(mask)
    out[0], out[1] = area, perimeter
    out[2] = math.sqrt(4 * area / math.pi)
    out[3] = 4 * math.pi * area / perimeter**2
    _moments(mask, area, centre_x, centre_y, out[4:])
    _radii(mask, centre_x, centre_y, out[9:])
    hull_area, hull_perimeter, out[13], out[14] = _caliper(_hull(mask))
    out[11] = (area - 0.5) / hull_area  # the hull cuts an eighth of a pixel off four corners
    out[12] = hull_perimeter / perimeter


@compiled
def depths(mask: Mask, depth: Plane) -> None:
    """Each pixel's distance from the nearest one outside, by straight and diagonal steps."""
    rows, columns = mask.shape
    one, diagonal = np.float32(1), np.float32(math.sqrt(2))
    for y in range(rows):
        for x in range(columns):
            depth[y, x] = mask[y, x] * 1e6
    for down in (1, -1):
        for y in range(1, rows - 1):
            row = y if down == 1 else rows - 1 - y
            here, before = depth[row], depth[row - down]
            for x in range(columns - 2):
                across = min(before[x], before[x + 2]) + diagonal
                here[x + 1] = min(here[x + 1], before[x + 1] + one, across)
            run = np.float32(0)
            for x in range(columns):
                column = x if down == 1 else columns - 1 - x
                run = here[column] = min(here[column], run + one)


@compiled
def _crofton_perimeter(mask: Mask) -> float:
    """From how often lines in four directions cross the outline."""
    straight = slanted = 0
    for y in range(mask.shape[0] - 1):
        top, bottom = mask[y], mask[y + 1]
        for x in range(mask.shape[1] - 1):
            straight += (top[x] ^ top[x + 1]) + (top[x] ^ bottom[x])
            slanted += (top[x] ^ bottom[x + 1]) + (top[x + 1] ^ bottom[x])
    return math.pi / 8 * (straight + slanted / math.sqrt(2))


@compiled
def _moments(mask: Mask, area: int, centre_x: float, centre_y: float, out: Row) -> None:
    xx = xy = yy = xxx = xxy = xyy = yyy = 0.0
    for row in range(mask.shape[0]):
        count = x1 = x2 = x3 = 0.0
        for column in range(mask.shape[1]):
            x = (column - centre_x) * mask[row, column]
            count, x1, x2, x3 = count + mask[row, column], x1 + x, x2 + x * x, x3 + x * x * x
        y = row - centre_y
        xx, xy, yy = xx + x2, xy + x1 * y, yy + count * y * y
        xxx, xxy, xyy, yyy = xxx + x3, xxy + x2 * y, xyy + x1 * y * y, yyy + count * y**3
    mean, gap = (xx + yy) / (2 * area), math.hypot((xx - yy) / 2, xy) / area
    out[0], out[1] = 4 * math.sqrt(mean + gap), 4 * math.sqrt(max(mean - gap, 0))
    out[2] = math.sqrt(2 * gap / (mean + gap))
    out[3] = 4 * math.pi * mean / area  # Hu's first invariant, scaled to be 1 for a disc
    out[4] = math.hypot(xxx - 3 * xyy, 3 * xxy - yyy) / area**2.5  # the root of Hu's third


@compiled
def _radii(mask: Mask, centre_x: float, centre_y: float, out: Row) -> None:
    """Distances from the centre to the midpoints of the outline's pixel edges."""
    count, total, squares, least, most = 0, 0.0, 0.0, 1e18, 0.0
    for y in range(mask.shape[0] - 1):
        for x in range(mask.shape[1] - 1):
            for down in range(2):
                if mask[y, x] != mask[y + down, x + 1 - down]:
                    square = (x + (1 - down) / 2 - centre_x) ** 2 + (y + down / 2 - centre_y) ** 2
                    count, total, squares = count + 1, total + math.sqrt(square), squares + square
                    least, most = min(least, square), max(most, square)
    out[0] = math.sqrt(max(squares * count / total**2 - 1, 0))
    out[1] = math.sqrt(least / most)


@compiled
def _hull(mask: Mask) -> NDArray[np.float64]:
    """The corners (n, 2) of the convex hull of the pixels' edge midpoints, by a monotone chain."""
    rows, columns = mask.shape
    corners, count = np.empty((6 * rows, 2)), 0
    for side in (1, -1):  # down the left, then up the right
        start = count
        for step in range(rows):
            y = step if side == 1 else rows - 1 - step
            x = 0 if side == 1 else columns - 1
            while 0 <= x < columns and not mask[y, x]:
                x += side
            for half in range(-1, 2 if 0 <= x < columns else -1):
                new_x, new_y = x - (0 if half else side / 2), y + side * half / 2
                while count >= start + 2 and (corners[count - 1, 0] - corners[count - 2, 0]) * (
                    new_y - corners[count - 2, 1]
                ) >= (corners[count - 1, 1] - corners[count - 2, 1]) * (
                    new_x - corners[count - 2, 0]
                ):
                    count -= 1
                corners[count, 0], corners[count, 1] = new_x, new_y
                count += 1
    return corners[:count]


@compiled
def _caliper(hull: NDArray[np.float64]) -> tuple[float, float, float, float]:
    """The area and perimeter of a convex polygon, and its greatest and least width."""
    area, perimeter, widest, narrowest = 0.0, 0.0, 0.0, 1e18
    for i in range(len(hull)):
        x, y = hull[i, 0], hull[i, 1]
        dx, dy = hull[i - 1, 0] - x, hull[i - 1, 1] - y
        length, height = math.sqrt(dx * dx + dy * dy), 0.0
        area, perimeter = area + (x * dy - y * dx) / 2, perimeter + length
        for j in range(len(hull)):
            to_x, to_y = hull[j, 0] - x, hull[j, 1] - y
            widest = max(widest, to_x * to_x + to_y * to_y)
            height = max(height, abs(to_x * dy - to_y * dx))
        if length:
            narrowest = min(narrowest, height / length)
    return abs(area), perimeter, math.sqrt(widest), narrowest
