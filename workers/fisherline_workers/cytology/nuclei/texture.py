"""The pattern of the chromatin, away from the membrane, where the outline cannot pass for it."""

import math

import numpy as np

from fisherline_workers.cytology.nuclei.compiled import Mask, Plane, Row, compiled
from fisherline_workers.cytology.nuclei.density import FLATTEST, moments

LEVELS = 8
"""Grey levels for co-occurrence, each 0.6 standard deviations wide and centred on the mean."""

_CO_OCCURRENCE = ("contrast", "correlation", "homogeneity", "energy", "entropy", "shade")
TEXTURE = (
    ("chromatin_sd", 0),
    ("chromatin_skewness", 0),
    ("chromatin_kurtosis", 0),
    *((f"{name}_{lag}", 0) for lag in ("near", "far") for name in _CO_OCCURRENCE),
    *(
        (f"{band}_{name}", 0)
        for band in ("fine", "medium", "coarse")
        for name in ("sd", "skewness", "share")
    ),
    ("dark_share", 0),
    ("dark_clumps", 0),
    ("dark_clump_width", 1),
    ("pale_share", 0),
    ("pale_clumps", 0),
    ("pale_clump_width", 1),
)
"""Each feature, with the power of length in its unit."""


def texture_scales(nucleus_px: float) -> tuple[int, int, int]:
    """The fine, medium and coarse distances in pixels at which the chromatin is looked at."""
    fine = max(round(nucleus_px / 48), 1)
    medium = max(round(nucleus_px / 20), fine + 1)
    return fine, medium, max(round(nucleus_px / 9), medium + 1)


@compiled
def measure_texture(density: Plane, depth: Plane, scales: tuple[int, int, int], out: Row) -> None:
    fine, medium, _ = scales
    margin = min(float(medium), depth.max() / 3)
    area, mean, sd, skewness, kurtosis = moments(density, depth, margin)
    out[0], out[1], out[2] = sd, skewness, kurtosis
    levels = np.empty(density.shape, np.uint8)  # from 1, with 0 outside
    per_level = 1 / (0.6 * sd) if sd else 0.0
    for y in range(density.shape[0]):
        for x in range(density.shape[1]):
            level = min(max((density[y, x] - mean) * per_level + LEVELS / 2, 0), LEVELS - 1)
            levels[y, x] = (np.int32(level) + 1) * (depth[y, x] > margin)
    _co_occurrence(levels, fine, out[3:])
    _co_occurrence(levels, medium, out[9:])
    _bands(density, depth, margin, scales, sd, out[15:])
    _compartment(levels, LEVELS // 2 + 2, LEVELS, area, out[24:])
    _compartment(levels, 1, LEVELS // 2 - 1, area, out[27:])


@compiled
def _co_occurrence(levels: Mask, lag: int, out: Row) -> None:
    """Haralick's measures of the symmetric matrix of pairs along rows and along columns."""
    rows, columns = levels.shape
    pairs = np.zeros((2, 16, 16), np.int32)
    for y in range(rows):
        here, below = levels[y], levels[min(y + lag, rows - 1)]  # the last row is outside
        for x in range(columns):
            if here[x]:
                pairs[0, here[x], here[min(x + lag, columns - 1)]] += 1
                pairs[1, here[x], below[x]] += 1
    matrix, total, mean = np.empty((LEVELS, LEVELS)), 0.0, 0.0
    for i in range(1, LEVELS + 1):
        for j in range(1, LEVELS + 1):
            count = pairs[0, i, j] + pairs[0, j, i] + pairs[1, i, j] + pairs[1, j, i]
            matrix[i - 1, j - 1], total, mean = count, total + count, mean + count * (i - 1)
    mean /= total
    variance = contrast = homogeneity = energy = entropy = shade = 0.0
    for i in range(LEVELS):
        for j in range(LEVELS):
            share = matrix[i, j] / total
            variance += share * (i - mean) ** 2
            contrast += share * (i - j) ** 2
            homogeneity += share / (1 + (i - j) ** 2)
            energy += share * share
            shade += share * (i + j - 2 * mean) ** 3
            if j <= i and share != 0:
                entropy -= share * math.log(share) * (1 if i == j else 2)
    out[0], out[1] = contrast, 1 - contrast / (2 * variance) if variance else 1.0
    out[2], out[3], out[4], out[5] = homogeneity, math.sqrt(energy), entropy, shade


@compiled
def _bands(
    density: Plane, depth: Plane, margin: float, scales: tuple[int, int, int], sd: float, out: Row
) -> None:
    """What each wider square mean, taken inside the margin alone, smooths away."""
    rows, columns = density.shape
    pad = scales[2]
    sums = np.zeros((rows + 2 * pad + 1, columns + 2 * pad + 1))  # summed-area tables
    areas = np.zeros((rows + 2 * pad + 1, columns + 2 * pad + 1))
    for y in range(rows + pad):
        run = length = 0.0
        for x in range(columns + pad):
            if y < rows and x < columns and depth[y, x] > margin:
                run, length = run + density[y, x], length + 1
            sums[y + pad + 1, x + pad + 1] = sums[y + pad, x + pad + 1] + run
            areas[y + pad + 1, x + pad + 1] = areas[y + pad, x + pad + 1] + length
    finer, band = density.copy(), np.empty_like(density)
    for i in range(3):
        near, far = pad - scales[i], pad + scales[i] + 1
        for y in range(rows):
            a, b = sums[y + near, near:], sums[y + near, far:]
            c, d = sums[y + far, near:], sums[y + far, far:]
            e, f = areas[y + near, near:], areas[y + near, far:]
            g, h = areas[y + far, near:], areas[y + far, far:]
            for x in range(columns):
                smooth = (a[x] - b[x] - c[x] + d[x]) / max(e[x] - f[x] - g[x] + h[x], 1.0)
                band[y, x], finer[y, x] = finer[y, x] - smooth, smooth
        _, _, band_sd, skewness, _ = moments(band, depth, margin)
        out[3 * i], out[3 * i + 1], out[3 * i + 2] = band_sd, skewness, band_sd / max(sd, FLATTEST)


@compiled
def _compartment(levels: Mask, lowest: int, highest: int, area: float, out: Row) -> None:
    """The share, Euler number and mean chord of the pixels within a range of levels."""
    pixels = joins = blocks = 0
    for y in range(levels.shape[0] - 1):
        top, bottom = levels[y], levels[y + 1]
        for x in range(levels.shape[1] - 1):
            a = (top[x] >= lowest) & (top[x] <= highest)
            b = (top[x + 1] >= lowest) & (top[x + 1] <= highest)
            c = (bottom[x] >= lowest) & (bottom[x] <= highest)
            d = (bottom[x + 1] >= lowest) & (bottom[x + 1] <= highest)
            pixels += a
            joins += (a & b) + (a & c)
            blocks += a & b & c & d
    out[0], out[1] = pixels / area, pixels - joins + blocks
    out[2] = 2 * pixels / max(2 * pixels - joins, 1)
