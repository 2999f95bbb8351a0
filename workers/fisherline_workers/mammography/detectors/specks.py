"""Find small bright specks in the breast, at the image's own resolution."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from fisherline.compiled import compiled
from fisherline_workers.mammography.breast import COARSE, Floats, Mask
from fisherline_workers.mammography.views import View

MAX_MM_PER_PX = 0.21  # in coarser pixels, most specks are lost
BIN_UP_TO_MM = 0.145  # finer pixels are joined, in whole numbers, up to this size
CELL_MM = 1.0  # noise and background are measured in cells of about this size
MIN_DEPTH_MM = 2.0  # the skin line is not searched

SPECK_MM, SURROUND_MM = 0.075, 0.3  # the two Gaussians whose difference shows specks
MIN_NOISE = 0.001  # of the grey range: about the rounding error of 8 bits
MIN_PEAK = 3.0  # this and the next three are in units of the local noise
COARSE_PEAK = (4.0, 8.0)  # over which a part of something larger starts to count, and counts whole
USUAL_DIP = 2.8  # how far the darkest place beside a peak of noise lies under its surroundings
GRAIN_LIMITS = (2.0, 4.0)  # or a breast full of specks would pass for a grainy one
GRAIN_MM2 = 50.0  # an image's grain is the contrast that one peak in this area reaches
SPECK_CONTRAST = (1.0, 1.7)  # over which a speck starts to count, and counts whole, in grains
RINGS_MM = (0.3, 0.5)  # on which a speck's surroundings are measured
EDGE_MM = (0.0, 7.0)  # from the edge of the search: flaws of film and of skin gather there
# From digital resolution to that of scanned film, these two move between their two values.
DIGITAL_TO_FILM_MM = (0.14, 0.2)
WIDE_RING_SHARE = (0.2, 0.75)  # the wide ring sees blurred specks
DUST_SHARPNESS = (0.85, 0.64)  # from which a speck counts less; 0.17 higher, it counts nothing
OUTLINE_LEVEL = 0.43  # of a peak's height over the background
MAX_REACH_MM = 1.0  # from a speck's peak to its outline
COMPANY_MM, COMPANY = 2.0, 3.0  # among so many coarse peaks, as on a vessel, a speck counts half
SAME_SPECK_MM = 0.8  # specks about this close share one count
MAX_PEAKS, MAX_SPECKS = 20_000, 2_000  # more than a mammogram has; they bound the memory

_TURNS = np.arange(8) * np.pi / 8


@dataclass(frozen=True, slots=True, eq=False)
class Tissue:
    """The box around the breast, turned as it is stored. Places are in mm from its corner."""

    image: Floats  # display values from 0 to 1
    mm_per_px: float
    depth_mm: Floats  # under the skin, on a coarser grid over the same box; 0 outside the breast
    corner_mm: tuple[float, float] = (0.0, 0.0)  # of the box, in the stored image

    @classmethod
    def of(cls, view: View) -> "Tissue | None":
        """None if the image is too coarse to show calcifications."""
        size_mm = max(view.mm_x, view.mm_y)
        if view.stored is None or size_mm > MAX_MM_PER_PX:
            return None
        frame, depth_mm = view.breast.frame, view.breast.depth_mm
        ends = frame.to_image(np.array([(0, 0), depth_mm.shape[::-1]]) * COARSE - 0.5) + 0.5
        scale = np.divide((view.width, view.height), view.image.shape[::-1])
        (left, top), (right, bottom) = np.rint(np.sort(ends, axis=0) * scale).astype(int).tolist()
        # The breast's own grid is padded, and may reach past the image.
        pixels = np.ascontiguousarray(
            view.stored.pixels[max(top, 0) : bottom, max(left, 0) : right]
        )
        depth_mm = depth_mm[:, ::-1] if frame.mirrored else depth_mm
        depth_mm = depth_mm.T if frame.transposed else depth_mm
        rows = np.arange(0, len(pixels), 1 / view.mm_y) - min(top, 0)
        columns = np.arange(0, pixels.shape[1], 1 / view.mm_x) - min(left, 0)
        cells = np.ix_(
            (rows * depth_mm.shape[0] / (bottom - top)).astype(np.intp),
            (columns * depth_mm.shape[1] / (right - left)).astype(np.intp),
        )
        mm_per_px = size_mm * max(1, int(BIN_UP_TO_MM / size_mm))
        image = replace(view.stored, pixels=pixels).resampled(mm_per_px)
        corner_mm = max(left, 0) * view.mm_x, max(top, 0) * view.mm_y
        return cls(image, mm_per_px, depth_mm[cells], corner_mm)


@dataclass(frozen=True, slots=True, eq=False)
class Specks:
    places: Floats  # (n, 2): x and y in mm
    counts: Floats  # (n,): 1 for a clear speck on its own, less for a faint one
    coarse_places: Floats  # (m, 2): peaks on vessels, coarse calcifications, clips and the like
    coarse_counts: Floats  # (m,)
    noise: float  # typical of the breast, as a share of the grey range


def find_specks(tissue: Tissue) -> Specks:
    """Contrast is measured against the image's own noise, so no grey scale or device is assumed."""
    mm_per_px = tissue.mm_per_px
    cell = round(CELL_MM / mm_per_px)
    rows, columns = (side // cell for side in tissue.image.shape)
    image = tissue.image[: rows * cell, : columns * cell]
    depth_mm = cv2.resize(tissue.depth_mm, (columns, rows), interpolation=cv2.INTER_NEAREST_EXACT)
    inside = np.pad(depth_mm[1:-1, 1:-1] > MIN_DEPTH_MM, 1)
    area_mm2 = float(inside.sum()) * (cell * mm_per_px) ** 2

    smooth = _blur(image, SPECK_MM / mm_per_px)
    band = _blur(image, SURROUND_MM / mm_per_px)
    np.subtract(smooth, band, out=band)
    noise_map, typical = _noise(_cell_sizes(band, cell), inside)
    points = _peaks(band, np.where(inside, MIN_PEAK * noise_map, np.float32(np.inf)), cell)
    x, y = points.T
    heights = band[y, x]
    noise = noise_map[y // cell, x // cell]

    contrast = _contrast(smooth, points, mm_per_px) / noise
    ranked = np.sort(np.append(contrast, 0))[::-1]
    contrast /= np.clip(ranked[min(int(area_mm2 / GRAIN_MM2), len(points))], *GRAIN_LIMITS)
    coarse = _ramp(heights / noise, COARSE_PEAK)
    kept = np.flatnonzero((contrast > SPECK_CONTRAST[0]) | (coarse > 0))
    points, heights, noise = points[kept], heights[kept], noise[kept]
    contrast, coarse = contrast[kept], coarse[kept]
    x, y = points.T

    background = _blur(np.asarray(cv2.medianBlur(_cell_means(image, cell), 5)), 0.7)
    smooth -= cv2.resize(background, smooth.shape[::-1], band)  # in `band`'s memory
    levels = smooth[y, x] - (1 - OUTLINE_LEVEL) * np.maximum(smooth[y, x], heights)
    small = _stand_alone(smooth, points, levels, MAX_REACH_MM / mm_per_px)
    # Calcium darkens nothing. JPEG's ripples around dust are as dark as they are bright.
    contrast /= np.maximum(_dips(smooth, points, mm_per_px) / noise / USUAL_DIP, 1)
    edge_mm = cv2.distanceTransform(inside.astype(np.uint8), cv2.DIST_L1, 3) * cell * mm_per_px
    counts = _ramp(contrast, SPECK_CONTRAST) * _ramp(edge_mm[y // cell, x // cell], EDGE_MM)
    counts *= small * (1 - _dustiness(image, points, mm_per_px))
    return _counted((points + 0.5) * mm_per_px, counts, coarse * ~small, typical)


def _counted(places: Floats, counts: Floats, coarse: Floats, noise: float) -> Specks:
    """Lower each speck's count by what lies beside it."""
    fine, large = (np.flatnonzero(each)[:MAX_SPECKS] for each in (counts, coarse))
    company = nearness(places[fine], places[large], COMPANY_MM) @ coarse[large]
    counts = counts[fine] / (1 + (company / COMPANY) ** 2)
    counts /= np.maximum(nearness(places[fine], places[fine], SAME_SPECK_MM) @ counts, 1)
    return Specks(places[fine], counts, places[large], coarse[large], noise)


def nearness(centres: Floats, places: Floats, sigma_mm: float) -> Floats:
    """(centres, places): a Gaussian of their distance, which is 1 where they coincide."""
    across, down = (np.subtract.outer(centres[:, i], places[:, i], dtype=float) for i in (0, 1))
    return np.asarray(np.exp((across**2 + down**2) / (-2 * sigma_mm**2)))


def _noise(sizes: Floats, inside: Mask) -> tuple[Floats, float]:
    """Each cell's standard deviation, from the mean absolute values, and the typical one."""
    # The median keeps a cluster from raising the noise that it is measured against.
    spread = cv2.medianBlur(sizes, 5) * np.float32(np.sqrt(np.pi / 2))
    typical = max(float(np.median(spread[inside])) if inside.any() else 0.0, MIN_NOISE)
    weight = inside.astype(np.float32)
    near, wide = _blur(spread, 1.5), _blur(spread * weight, 6) / np.maximum(_blur(weight, 6), 1e-3)
    # A saturated or flat area has no noise of its own.
    return np.maximum(np.sqrt(near * wide), max(0.4 * typical, MIN_NOISE)), typical


def _contrast(image: Floats, points: NDArray[np.intp], mm_per_px: float) -> Floats:
    """How far each point rises in the direction where that is least: a line or an edge has 0."""
    contrast = np.zeros(len(points))
    wide = np.interp(mm_per_px, DIGITAL_TO_FILM_MM, WIDE_RING_SHARE)
    for radius_mm, weight in zip(RINGS_MM, (1 - wide, 0.85 * wide), strict=True):
        ring = radius_mm / mm_per_px * np.column_stack([np.cos(_TURNS), np.sin(_TURNS)])
        lines = (_sample(image, points, ring) + _sample(image, points, -ring)) / 2
        contrast += weight * (image[points[:, 1], points[:, 0]] - lines.max(axis=1))
    return contrast


def _dips(image: Floats, points: NDArray[np.intp], mm_per_px: float) -> Floats:
    """How far the darkest places within 0.6 mm of each point lie under the rest."""
    grid = np.rint((np.indices((7, 7)).reshape(2, -1).T - 3) * 0.2 / mm_per_px)
    values = _sample(image, points, grid)
    level = np.sort(values - values @ grid / (grid**2).sum(axis=0) @ grid.T)  # without its slope
    return np.asarray(level[:, 20] - level[:, :2].mean(axis=1))


def _dustiness(image: Floats, points: NDArray[np.intp], mm_per_px: float) -> Floats:
    """From 0 to 1. Dust lies on the film, so it is sharper than anything in the breast."""
    ring = np.column_stack([np.cos(2 * _TURNS), np.sin(2 * _TURNS)]) / mm_per_px
    top = image[points[:, 1], points[:, 0]]
    near = top - _sample(image, points, 0.2 * ring[::2]).mean(axis=1)
    far = top - np.median(_sample(image, points, 0.55 * ring), axis=1)
    start = float(np.interp(mm_per_px, DIGITAL_TO_FILM_MM, DUST_SHARPNESS))
    return _ramp(near / np.maximum(far, MIN_NOISE), (start, start + 0.17))


def _sample(image: Floats, points: NDArray[np.intp], offsets: Floats) -> Floats:
    """(points, offsets): the image's values there."""
    places = (points[:, None] + offsets).astype(np.float32)
    if not len(places):
        return places[..., 0]
    return np.asarray(cv2.remap(image, places[..., 0], places[..., 1], cv2.INTER_LINEAR))


def _ramp(values: Floats, ends: tuple[float, float]) -> Floats:
    return np.asarray(np.interp(values, ends, (0, 1)))


def _blur(image: Floats, sigma_px: float) -> Floats:
    size = 2 * int(np.ceil(2.5 * sigma_px)) + 1
    return np.asarray(cv2.GaussianBlur(image, (size, size), sigma_px), np.float32)


def _cell_means(image: Floats, cell: int) -> Floats:
    size = image.shape[1] // cell, image.shape[0] // cell
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.float32)


@compiled
def _cell_sizes(image: Floats, cell: int) -> Floats:
    """`_cell_means` of the absolute values, without a copy of the image."""
    sizes = np.zeros((image.shape[0] // cell, image.shape[1] // cell), np.float32)
    sums = np.zeros(image.shape[1], np.float32)
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            sums[x] += abs(image[y, x])
        if (y + 1) % cell == 0:
            for x in range(image.shape[1]):
                sizes[y // cell, x // cell] += sums[x] / cell**2
                sums[x] = 0
    return sizes


def _peaks(image: Floats, limits: Floats, cell: int) -> NDArray[np.intp]:
    """(n, 2): x and y of the local maxima above their cell's limit, the highest first."""
    points = np.empty((image.size // 4, 2), np.intp)  # only the part that is filled takes memory
    points = points[: _list_peaks(image, limits, cell, points)]
    return points[np.argsort(-image[points[:, 1], points[:, 0]], kind="stable")[:MAX_PEAKS]]


@compiled
def _list_peaks(image: Floats, limits: Floats, cell: int, points: NDArray[np.intp]) -> int:
    count = 0
    for y in range(cell, image.shape[0] - cell):
        above, row, below = image[y - 1], image[y], image[y + 1]
        row_limits = limits[y // cell]
        for column in range(1, len(row_limits) - 1):
            limit = row_limits[column]
            if limit == np.inf:
                continue
            for x in range(column * cell, (column + 1) * cell):
                if (
                    row[x] > limit
                    and row[x] > max(row[x - 1], above[x - 1], above[x], above[x + 1])
                    and row[x] >= max(row[x + 1], below[x - 1], below[x], below[x + 1])
                ):
                    points[count, 0], points[count, 1] = x, y
                    count += 1
    return count


@compiled
def _stand_alone(image: Floats, points: NDArray[np.intp], levels: Floats, reach: float) -> Mask:
    """Whether all that joins each point above its level is within `reach`, and no brighter."""
    alone = np.ones(len(points), np.bool_)
    middle = int(reach) + 2
    seen_by = np.zeros((2 * middle + 1, 2 * middle + 1), np.intp)
    queue = np.zeros((seen_by.size, 2), np.intp)
    for index in range(len(points)):
        x, y = points[index, 0], points[index, 1]
        seen_by[middle, middle] = index + 1
        done, count = 0, 1
        while done < count and alone[index]:
            for right, down in ((1, 0), (-1, 0), (0, 1), (0, -1)):
                u, v = queue[done, 0] + right, queue[done, 1] + down
                row, column = y + v, x + u
                if min(row, column, image.shape[0] - 1 - row, image.shape[1] - 1 - column) < 0:
                    continue
                if seen_by[middle + v, middle + u] <= index and image[row, column] > levels[index]:
                    seen_by[middle + v, middle + u] = index + 1
                    if image[row, column] > image[y, x] or u * u + v * v > reach * reach - 0.5:
                        alone[index] = False
                    queue[count, 0], queue[count, 1] = u, v
                    count += 1
            done += 1
    return alone
