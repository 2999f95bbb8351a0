"""The pattern of the chromatin, away from the membrane, where the outline cannot pass for it.

Planes are walked as one long row, which lets the loops use vector instructions.
"""

import math

import numpy as np

from fisherline_workers.cytology.nuclei.compiled import Mask, Plane, Row, compiled
from fisherline_workers.cytology.nuclei.density import FLATTEST, moments

LEVELS = 8
"""Grey levels for co-occurrence, each 0.6 standard deviations wide and centred on the mean."""

_SPREAD = ("sd", "skewness", "evenness")
_CO_OCCURRENCE = ("contrast", "correlation", "homogeneity", "energy", "entropy", "shade")
TEXTURE = (
    *(
        (f"{band}_{name}", 0)
        for band in ("chromatin", "fine", "medium", "coarse", "broad")
        for name in _SPREAD
    ),
    ("fine_share", 0),
    *((f"{name}_{lag}", 0) for lag in ("near", "far") for name in _CO_OCCURRENCE),
    ("dark_share", 0),
    ("dark_clumps", 0),
    ("dark_clump_width", 1),
    ("pale_share", 0),
    ("pale_clumps", 0),
    ("pale_clump_width", 1),
)
"""Each feature, with the power of length in its unit."""

Steps = tuple[int, int, int, int]


def texture_steps(nucleus_px: float) -> Steps:
    """The fine, medium, coarse and broad distances in pixels at which chromatin is looked at."""
    a, b, c, d = (max(round(nucleus_px * 2**level / 64), level + 1) for level in range(4))
    return a, b, c, d


@compiled
def measure_texture(density: Plane, depth: Plane, margin: float, steps: Steps, out: Row) -> None:
    """Only pixels deeper than `margin` count."""
    # Empty columns and rows keep every step inside the plane, and off the next row.
    columns = density.shape[1] + steps[3]
    size = (density.shape[0] + 2 * steps[3]) * columns
    values, inside = np.zeros(size, np.float32), np.zeros(size, np.float32)
    start, end = steps[3] * columns, size - steps[3] * columns
    for y in range(density.shape[0]):
        row, weights = values[start + y * columns :], inside[start + y * columns :]
        for x in range(density.shape[1]):
            weights[x] = depth[y, x] > margin
            row[x] = density[y, x] * weights[x]
    area, mean, sd, out[1], _, out[2] = moments(values[start:end], inside[start:end])
    levels = _levels(values[start:], inside[start:], mean, sd)
    _co_occurrence(levels, end - start, columns, steps[0], out[16:])
    _co_occurrence(levels, end - start, columns, steps[2], out[22:])
    _compartment(levels, end - start, columns, LEVELS // 2 + 2, LEVELS, area, out[28:])
    _compartment(levels, end - start, columns, 1, LEVELS // 2 - 1, area, out[31:])
    _bands(values, inside, start, columns, steps, out[3:])
    out[0], out[15] = sd, out[3] / max(sd, FLATTEST)


@compiled
def _levels(values: Plane, inside: Plane, mean: float, sd: float) -> Mask:
    """From 1 to `LEVELS`, with 0 outside."""
    levels = np.empty(len(values), np.uint8)
    scale = np.float32(1 / (0.6 * sd) if sd else 0.0)
    shift = np.float32(LEVELS / 2 + 1 - mean * scale)
    for i in range(len(values)):
        level = min(max(np.int32(values[i] * scale + shift), np.int32(1)), np.int32(LEVELS))
        levels[i] = level if inside[i] else 0
    return levels


@compiled
def _co_occurrence(levels: Mask, count: int, columns: int, lag: int, out: Row) -> None:
    """Haralick's measures of the symmetric matrix of pairs along rows and along columns."""
    pairs = np.zeros((2, LEVELS + 1, LEVELS + 1), np.int32)
    right, below = levels[lag:], levels[lag * columns :]
    for i in range(count):
        if levels[i]:
            pairs[0, levels[i], right[i]] += 1
            pairs[1, levels[i], below[i]] += 1
    matrix, total, mean = np.empty((LEVELS, LEVELS)), 0.0, 0.0
    for i in range(1, LEVELS + 1):
        for j in range(1, LEVELS + 1):
            both = pairs[0, i, j] + pairs[0, j, i] + pairs[1, i, j] + pairs[1, j, i]
            matrix[i - 1, j - 1], total, mean = both, total + both, mean + both * (i - 1)
    mean, each = mean / total, 1 / total
    variance = contrast = homogeneity = energy = entropy = shade = 0.0
    for i in range(LEVELS):
        for j in range(i + 1):
            share = matrix[i, j] * each
            if share:
                both_ways = share if i == j else 2 * share
                variance += both_ways * ((i - mean) ** 2 + (j - mean) ** 2) / 2
                contrast += both_ways * (i - j) ** 2
                homogeneity += both_ways / (1 + (i - j) ** 2)
                energy += both_ways * share
                entropy -= both_ways * math.log(share)
                shade += both_ways * (i + j - 2 * mean) ** 3
    out[0], out[1] = contrast, 1 - contrast / (2 * variance) if variance else 1.0
    out[2], out[3], out[4], out[5] = homogeneity, math.sqrt(energy), entropy, shade


@compiled
def _compartment(
    levels: Mask, count: int, columns: int, lowest: int, highest: int, area: float, out: Row
) -> None:
    """The share, Euler number and mean chord of the pixels within a range of levels."""
    chosen = np.empty(count + columns + 1, np.uint8)
    for i in range(len(chosen)):
        chosen[i] = (levels[i] >= np.uint8(lowest)) & (levels[i] <= np.uint8(highest))
    right, below, diagonal = chosen[1:], chosen[columns:], chosen[columns + 1 :]
    pixels = joins = blocks = 0
    for i in range(count):
        pixels += chosen[i]
        joins += (chosen[i] & right[i]) + (chosen[i] & below[i])
        blocks += chosen[i] & right[i] & below[i] & diagonal[i]
    out[0], out[1] = pixels / area, pixels - joins + blocks
    out[2] = 2 * pixels / max(2 * pixels - joins, 1)


@compiled
def _bands(values: Plane, inside: Plane, start: int, columns: int, steps: Steps, out: Row) -> None:
    """Wavelet bands (à trous): what each wider smoothing takes away. `values` is used up."""
    count = len(values) - 2 * start
    across = np.zeros(len(values), np.float32)
    sums, weights = np.empty(count, np.float32), np.empty(count, np.float32)
    finer, within, band = values[start:], inside[start : start + count], np.empty_like(sums)
    for level in range(4):
        step = steps[level]
        for plane, smoothed in ((values, sums), (inside, weights)):
            _one_two_one(plane[start - step :], step, across[start : start + count])
            _one_two_one(across[start - step * columns :], step * columns, smoothed)
        for i in range(count):
            smooth = within[i] * sums[i] / (weights[i] + np.float32(1e-30))
            band[i], finer[i] = finer[i] - smooth, smooth
        _, _, out[3 * level], out[3 * level + 1], _, out[3 * level + 2] = moments(band, within)


@compiled
def _one_two_one(before: Plane, step: int, out: Plane) -> None:
    here, after = before[step:], before[2 * step :]
    for i in range(len(out)):
        out[i] = before[i] + here[i] + here[i] + after[i]
