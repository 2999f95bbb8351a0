"""How much stain one nucleus holds, and where. `density` is optical density, base 10."""

import math

import numpy as np
from numpy.typing import NDArray

from fisherline_workers.cytology.nuclei.compiled import Plane, Row, compiled

DENSITY = (
    ("od_integrated", 2),
    ("od_mean", 0),
    ("od_sd", 0),
    ("od_cv", 0),
    ("od_skewness", 0),
    ("od_kurtosis", 0),
    ("od_p10", 0),
    ("od_median", 0),
    ("od_p90", 0),
    ("od_iqr", 0),
    ("od_rim_ratio", 0),
    ("od_centre_ratio", 0),
    ("od_displacement", 0),
)
"""Each feature, with the power of length in its unit."""

FLATTEST = 1e-4
"""A smaller spread of densities is rounding error, and is not magnified by dividing by it."""

_BINS = 128


@compiled
def measure_density(
    density: Plane, depth: Plane, deepest: float, centre_x: float, centre_y: float, out: Row
) -> None:
    values, depths = density.ravel(), depth.ravel()
    inside = np.empty_like(values)
    for i in range(len(values)):
        inside[i] = depths[i] > 0
    area, mean, sd, out[4], out[5], _ = moments(values, inside)
    level = max(mean, FLATTEST)
    out[0], out[1], out[2], out[3] = mean * area, mean, sd, sd / level

    counts = np.zeros(_BINS, np.int32)
    low, width = mean - 4 * sd, 8 * max(sd, FLATTEST) / _BINS
    for i in range(len(values)):
        if inside[i]:
            counts[min(max(int((values[i] - low) * (1 / width)), 0), _BINS - 1)] += 1
    for i, share in enumerate((0.1, 0.5, 0.9)):
        out[6 + i] = low + width * _quantile(counts, share * area)
    out[9] = width * (_quantile(counts, 0.75 * area) - _quantile(counts, 0.25 * area))

    out[10] = _zone(values, depths, inside, deepest / 4 + 1, -1.0) / level
    out[11] = _zone(values, depths, inside, -deepest / 2, 1.0) / level
    pull_x = pull_y = 0.0
    for y in range(density.shape[0]):
        row, weights = density[y], inside[y * density.shape[1] :]
        for x in range(len(row)):
            pull_x += weights[x] * row[x] * (x - centre_x)
            pull_y += weights[x] * row[x] * (y - centre_y)
    out[12] = math.hypot(pull_x, pull_y) / (area * level * math.sqrt(area / math.pi))


@compiled
def moments(values: Plane, inside: Plane) -> tuple[float, float, float, float, float, float]:
    """Count, mean, standard deviation, skewness, excess kurtosis and evenness where `inside` is 1.

    Evenness is Geary's ratio of mean to standard deviation: 0.8 for normal values, less for spots.
    """
    count = total = first = second = third = fourth = np.float32(0)
    for i in range(len(values)):
        count, total = count + inside[i], total + inside[i] * values[i]
    mean = total / count
    for i in range(len(values)):
        off = (values[i] - mean) * inside[i]
        square = off * off
        first, second = first + abs(off), second + square
        third, fourth = third + square * off, fourth + square * square
    n, sd = float(count), math.sqrt(second / count)
    if sd < FLATTEST:
        return n, float(mean), 0.0, 0.0, 0.0, 1.0
    skewness, kurtosis = float(third) / n / sd**3, float(fourth) / n / sd**4 - 3
    return n, float(mean), sd, skewness, kurtosis, float(first) / n / sd


@compiled
def _zone(values: Plane, depths: Plane, inside: Plane, offset: float, slope: float) -> float:
    """The mean where offset + slope × depth is positive. Pixels on the border count in part."""
    total = area = zero = np.float32(0)
    start, rate, one = np.float32(offset), np.float32(slope), np.float32(1)
    for i in range(len(values)):
        weight = inside[i] * min(max(start + rate * depths[i], zero), one)
        total, area = total + weight * values[i], area + weight
    return float(total / area)


@compiled
def _quantile(counts: NDArray[np.int32], rank: float) -> float:
    """In bins, taking each bin's values to be spread evenly."""
    for i in range(len(counts)):
        if counts[i] and rank <= counts[i]:
            return float(i + rank / counts[i])
        rank -= counts[i]
    return float(len(counts))
