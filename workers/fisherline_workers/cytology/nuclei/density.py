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

_BINS = 256


@compiled
def measure_density(
    density: Plane, depth: Plane, centre_x: float, centre_y: float, out: Row
) -> None:
    values, depths = density.ravel(), depth.ravel()
    area, mean, sd, skewness, kurtosis = moments(density, depth, 0.0)
    out[0], out[1], out[2], out[3] = mean * area, mean, sd, sd / max(mean, FLATTEST)
    out[4], out[5] = skewness, kurtosis

    counts = np.zeros(_BINS, np.int32)
    low, width, deepest = mean - 4 * sd, 8 * max(sd, FLATTEST) / _BINS, 0.0
    for i in range(len(values)):
        if depths[i] > 0:
            counts[min(max(int((values[i] - low) * (1 / width)), 0), _BINS - 1)] += 1
            deepest = max(deepest, depths[i])
    for i, share in enumerate((0.1, 0.5, 0.9)):
        out[6 + i] = low + width * _quantile(counts, share * area)
    out[9] = width * (_quantile(counts, 0.75 * area) - _quantile(counts, 0.25 * area))

    rim = rim_area = centre = centre_area = pull_x = pull_y = 0.0
    for y in range(density.shape[0]):
        for x in range(density.shape[1]):
            inside = (depth[y, x] > 0) * 1.0
            # Pixels belong partly to a zone, so that zones do not jump from one scale to another.
            in_rim = inside * min(max(deepest / 4 + 1 - depth[y, x], 0), 1)
            in_centre = inside * min(max(depth[y, x] - deepest / 2, 0), 1)
            rim, rim_area = rim + in_rim * density[y, x], rim_area + in_rim
            centre, centre_area = centre + in_centre * density[y, x], centre_area + in_centre
            pull_x += inside * density[y, x] * (x - centre_x)
            pull_y += inside * density[y, x] * (y - centre_y)
    level = max(mean, FLATTEST)
    out[10], out[11] = rim / rim_area / level, centre / centre_area / level
    out[12] = math.hypot(pull_x, pull_y) / (area * level * math.sqrt(area / math.pi))


@compiled
def moments(plane: Plane, depth: Plane, beyond: float) -> tuple[float, float, float, float, float]:
    """Count, mean, standard deviation, skewness and excess kurtosis deeper than `beyond`."""
    values, depths = plane.ravel(), depth.ravel()
    count = total = second = third = fourth = 0.0
    for i in range(len(values)):
        inside = (depths[i] > beyond) * 1.0
        count, total = count + inside, total + inside * values[i]
    mean = total / count
    for i in range(len(values)):
        off = (values[i] - mean) * (depths[i] > beyond)
        square = off * off
        second, third, fourth = second + square, third + square * off, fourth + square * square
    sd = math.sqrt(second / count)
    if sd < FLATTEST:
        return count, mean, 0.0, 0.0, 0.0
    return count, mean, sd, third / count / sd**3, fourth / count / sd**4 - 3


@compiled
def _quantile(counts: NDArray[np.int32], rank: float) -> float:
    """In bins, taking each bin's values to be spread evenly."""
    for i in range(len(counts)):
        if counts[i] and rank <= counts[i]:
            return float(i + rank / counts[i])
        rank -= counts[i]
    return float(len(counts))
