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

Crossings = NDArray[np.int32]
"""(n, 4): the x and y of the pixel inside, and the step in x and y that leads out of it."""

_NOWHERE = 2**31


@compiled
def measure_shape(
    mask: Mask, sides: Crossings, area: int, centre_x: float, centre_y: float, out: Row
) -> None:
    perimeter = _crofton_perimeter(mask, len(sides))
    out[0], out[1] = area, perimeter
    out[2] = math.sqrt(4 * area / math.pi)
    out[3] = 4 * math.pi * area / perimeter**2
    _moments(mask, area, centre_x, centre_y, out[4:])
    _radii(sides, centre_x, centre_y, out[9:])
    hull_area, hull_perimeter, out[13], out[14] = _caliper(_hull(sides, len(mask)))
    out[11] = (area - 0.5) / hull_area  # the hull cuts an eighth of a pixel off four corners
    out[12] = hull_perimeter / perimeter


@compiled
def depths(mask: Mask, depth: Plane) -> float:
    """Fill in each pixel's distance from the outside, in steps of 1 and 1.4. Gives the greatest."""
    (rows, columns), inside = mask.shape, mask.ravel()
    fifths, from_right = np.empty(mask.size, np.int32), np.empty(mask.size, np.int32)
    forwards = backwards = np.int64(0)
    for i in range(len(inside)):  # along each row, without a branch for the processor to miss
        j = np.uint64(len(inside) - 1 - i)
        forwards = fifths[i] = (forwards + 5) & -np.int64(inside[i])
        backwards = from_right[j] = (backwards + 5) & -np.int64(inside[j])
    for i in range(len(inside)):
        fifths[i] = min(fifths[i], from_right[i])
    for turn in range(2 * (rows - 2)):  # then down the rows, and up again
        y, last = (
            (turn + 1, turn) if turn < rows - 2 else (2 * rows - 4 - turn, 2 * rows - 3 - turn)
        )
        here, before = fifths[y * columns + 1 :], fifths[last * columns :]
        for x in range(columns - 2):
            slanted = np.int32(min(before[x], before[x + 2]) + 7)
            here[x] = min(here[x], np.int32(before[x + 1] + 5), slanted)
    deepest = 0
    flat = depth.ravel()
    for i in range(len(flat)):
        flat[i], deepest = np.float32(fifths[i]) / np.float32(5), max(deepest, fifths[i])
    return deepest / 5


@compiled
def crossings(mask: Mask) -> Crossings:
    """Each side that a pixel inside shares with one outside."""
    flat, columns, count = mask.ravel(), np.uint32(mask.shape[1]), 0
    places, sides = np.empty(mask.size, np.uint32), np.empty((2 * mask.size, 4), np.int32)
    for down in range(2):
        ahead, found = flat[columns if down else 1 :], np.uint64(0)
        for i in range(len(ahead)):
            places[found] = i  # kept only if the count moves on, which saves a branch
            found += np.uint64(flat[i] != ahead[i])
        for i in range(np.int64(found)):
            y, x = divmod(places[i], columns)
            inward = np.int32(ahead[places[i]])
            side, outward = sides[count + i], 1 - 2 * inward
            side[0], side[1] = x + inward * (1 - down), y + inward * down
            side[2], side[3] = outward * (1 - down), outward * down
        count += int(np.int64(found))
    return sides[:count]


@compiled
def _crofton_perimeter(mask: Mask, straight: int) -> float:
    """From how often lines in four directions cross the outline."""
    flat, slanted = mask.ravel(), 0
    right, below, diagonal = flat[1:], flat[mask.shape[1] :], flat[mask.shape[1] + 1 :]
    for i in range(len(diagonal)):
        slanted += (flat[i] ^ diagonal[i]) + (right[i] ^ below[i])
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
def _radii(sides: Crossings, centre_x: float, centre_y: float, out: Row) -> None:
    """Distances from the centre to the midpoints of the outline's sides."""
    total, squares, least, most = 0.0, 0.0, 1e18, 0.0
    for i in range(len(sides)):
        x, y = sides[i, 0] + sides[i, 2] / 2 - centre_x, sides[i, 1] + sides[i, 3] / 2 - centre_y
        square = x * x + y * y
        total, squares = total + math.sqrt(square), squares + square
        least, most = min(least, square), max(most, square)
    out[0] = math.sqrt(max(squares * len(sides) / total**2 - 1, 0))
    out[1] = math.sqrt(least / most)


@compiled
def _hull(sides: Crossings, rows: int) -> NDArray[np.int64]:
    """The corners (n, 2) of the convex hull of the sides' midpoints, in half pixels."""
    reach = np.full((2, 2 * rows), _NOWHERE)  # of each half row: its least x, and its least -x
    for i in range(len(sides)):
        x, y = 2 * sides[i, 0] + sides[i, 2], 2 * sides[i, 1] + sides[i, 3]
        reach[0, y], reach[1, y] = min(reach[0, y], x), min(reach[1, y], -x)
    corners, count = np.empty((4 * rows, 2), np.int64), 0
    for side in range(2):  # a monotone chain: down the left, then up the right
        start = count
        for step in range(1, 2 * rows - 1):
            y = 2 * rows - 1 - step if side else step
            # Only a point that stands out from the half rows around it can be a corner.
            around = reach[side, y - 1] + reach[side, y + 1]
            if reach[side, y] == _NOWHERE or 2 * reach[side, y] >= around:
                continue
            x = reach[side, y] * (1 - 2 * side)
            while count >= start + 2:
                from_x, from_y = corners[count - 2, 0], corners[count - 2, 1]
                along_x, along_y = corners[count - 1, 0] - from_x, corners[count - 1, 1] - from_y
                if along_x * (y - from_y) < along_y * (x - from_x):
                    break
                count -= 1
            corners[count, 0], corners[count, 1] = x, y
            count += 1
    return corners[:count]


@compiled
def _caliper(hull: NDArray[np.int64]) -> tuple[float, float, float, float]:
    """The area and perimeter of the hull, and its greatest and least width, in whole pixels."""
    area, perimeter, widest, narrowest = 0.0, 0.0, 0, 1e18
    for i in range(len(hull)):
        x, y = hull[i, 0], hull[i, 1]
        dx, dy = hull[i - 1, 0] - x, hull[i - 1, 1] - y
        length, height = math.sqrt(dx * dx + dy * dy), 0
        area, perimeter = area + (x * dy - y * dx) / 2, perimeter + length
        for j in range(len(hull)):
            to_x, to_y = hull[j, 0] - x, hull[j, 1] - y
            widest = max(widest, to_x * to_x + to_y * to_y)
            height = max(height, abs(to_x * dy - to_y * dx))
        if length:
            narrowest = min(narrowest, height / length)
    return abs(area) / 4, perimeter / 2, math.sqrt(widest) / 2, narrowest / 2
