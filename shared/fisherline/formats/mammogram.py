"""A mammogram as a radiologist would see it, from DICOM or from a plain image."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fisherline.compiled import compiled
from fisherline.domain.cases import Format, Input
from fisherline.domain.reasons import Code, Reason
from fisherline.errors import Refused, Unsuitable
from fisherline.formats.dicom.display import Pixels, display_table, in_16_bits, unit_range
from fisherline.formats.dicom.header import Header, read_header
from fisherline.formats.dicom.layout import Layout, damage_of, layout_of
from fisherline.formats.dicom.mammogram_header import (
    IN_COLOUR,
    Traits,
    exclusion_of,
    side_of,
    spacings_mm,
    too_small,
    traits_of,
    view_of,
)
from fisherline.formats.dicom.pixels import decode, palette_of
from fisherline.formats.images import raster
from fisherline.formats.images.samples import depth_of
from fisherline.formats.orientation import Turn, stated_orientation

MIN_SIDE_MM = 20
MAX_SIDE_MM = 600  # the largest detectors and films are 240 × 300 mm
BLANK_CONTRAST = 0.02  # of the display range, once stray pixels are set aside
MAX_TINT = 0.02  # of the brightest grey, as converting between colour spaces leaves


@dataclass(frozen=True, slots=True, eq=False)
class Mammogram:
    """Stored pixels, with the table that turns them into display values."""

    pixels: Pixels = field(repr=False)  # unsigned bit patterns, to index `table` with
    table: NDArray[np.float32] = field(repr=False)
    mm_x: float
    mm_y: float
    side: str | None
    view: str | None
    traits: Traits = field(default_factory=Traits)
    orientation: list[str] | None = None  # Patient Orientation, as the file states it

    @property
    def width(self) -> int:
        return int(self.pixels.shape[1])

    @property
    def height(self) -> int:
        return int(self.pixels.shape[0])

    def turned(self, turn: Turn) -> "Mammogram":
        mm_x, mm_y = turn.sizes(self.mm_x, self.mm_y)
        pixels = np.ascontiguousarray(turn.pixels(self.pixels))
        return replace(self, pixels=pixels, mm_x=mm_x, mm_y=mm_y)

    def resampled(self, mm_per_px: float) -> NDArray[np.float32]:
        """The whole image, area-averaged to square pixels: 0 to 1, tissue bright."""
        rows = max(1, round(self.height * self.mm_y / mm_per_px))
        columns = max(1, round(self.width * self.mm_x / mm_per_px))
        out = np.empty((rows, columns), np.float32)
        pixels = self.pixels.view()
        pixels.flags.writeable = False  # so that numba compiles one version, not two
        down, across = _shares(self.height, rows), _shares(self.width, columns)
        _look_up_and_average(pixels, self.table, *down, *across, out)
        return out


def read_mammogram(input: Input) -> Mammogram:
    """Raises Unsuitable for an image not to be screened, and Refused for one that is damaged."""
    if input.damage:  # intake keeps no content for these
        raise Refused(input.data if isinstance(input.data, Path) else input.id, input.damage)
    mammogram = _read_dicom(input) if input.format is Format.DICOM else _read_image(input)
    step = max(1, min(mammogram.width, mammogram.height) // 128)
    dark, bright = np.quantile(mammogram.table[mammogram.pixels[::step, ::step]], (0.005, 0.995))
    if bright - dark < BLANK_CONTRAST:
        raise Unsuitable(input.path, Reason(Code.BLANK_IMAGE, "The image is blank."))
    return mammogram


def _read_dicom(input: Input) -> Mammogram:
    header = read_header(input.path)
    attributes, layout = header.attributes, layout_of(header)
    if damage := damage_of(header, layout):
        raise Refused(input.path, damage)
    if reason := exclusion_of(header, layout, input.stated_mammogram):
        raise Unsuitable(input.path, reason)
    spacings = [*spacings_mm(attributes), *_stated_spacing(input)]
    mm_x, mm_y = _plausible_spacing(input, spacings, layout.columns, layout.rows)
    pixels, table = _greys(header, layout)
    return Mammogram(
        pixels.view(f"u{pixels.itemsize}"),
        table,
        mm_x,
        mm_y,
        side=side_of(attributes) or input.side,
        view=view_of(attributes) or input.view,
        traits=traits_of(attributes),
        orientation=stated_orientation(attributes.terms("PatientOrientation")),
    )


def _greys(header: Header, layout: Layout) -> tuple[Pixels, NDArray[np.float32]]:
    """One plane of at most 16 bits, and its table. Raises Unsuitable if it shows any colour."""
    pixels, stored = decode(header), None
    if pixels.itemsize > 2:
        pixels, stored = in_16_bits(header.attributes, pixels)
    elif layout.is_palette:
        colours = palette_of(header)
        used = np.flatnonzero(np.bincount(pixels.view(f"u{pixels.itemsize}").ravel()))
        _check_grey(header, colours[used])
        return pixels, unit_range(colours[:, 1].astype(np.float64)).astype(np.float32)
    elif layout.is_colour:
        _check_grey(header, pixels)
        pixels = np.ascontiguousarray(pixels[..., 1])
    return pixels, display_table(header.attributes, pixels, stored)


def _check_grey(header: Header, colours: Pixels) -> None:
    green = colours[..., 1]
    for other in (colours[..., 0], colours[..., 2]):
        if (np.maximum(other, green) - np.minimum(other, green)).max() > MAX_TINT * green.max():
            raise Unsuitable(header.path, IN_COLOUR)


def _read_image(input: Input) -> Mammogram:
    pixels = raster.read_pixels(input.path, focus_stack=False)
    height, width = pixels.shape[:2]
    if reason := too_small(width, height):
        raise Unsuitable(input.path, reason)
    # A plain image's own resolution tag is not used: it is nearly always a default, such as 72 dpi.
    mm_x, mm_y = _plausible_spacing(input, _stated_spacing(input), width, height)
    grey = np.ascontiguousarray(pixels[..., 1] if pixels.ndim == 3 else pixels)
    bits = depth_of(grey)
    table = np.minimum(np.arange(2 ** (8 * grey.itemsize)) / (2**bits - 1), 1).astype(np.float32)
    return Mammogram(grey, table, mm_x, mm_y, input.side, input.view)


def _stated_spacing(input: Input) -> list[tuple[float, float]]:
    return [(input.mm_x, input.mm_y or input.mm_x)] if input.mm_x else []


def _plausible_spacing(
    input: Input, spacings: Iterable[tuple[float, float]], width: int, height: int
) -> tuple[float, float]:
    """The first spacing that gives a breast's size, which a placeholder of 1 mm does not."""
    cause = "It states no pixel spacing, so the size of a mass cannot be judged."
    for mm_x, mm_y in spacings:
        sides = width * mm_x, height * mm_y
        if all(MIN_SIDE_MM <= side <= MAX_SIDE_MM for side in sides):
            return mm_x, mm_y
        cause = f"Its pixel spacing gives an implausible size, {sides[0]:.0f} × {sides[1]:.0f} mm."
    remedy = "State the spacing with --mm-per-px."
    raise Unsuitable(input.path, Reason(Code.PIXEL_SIZE_UNUSABLE, cause, remedy))


def _shares(length: int, parts: int) -> tuple[NDArray[np.uint32], NDArray[np.float32]]:
    """Split `length` pixels into equal parts: each part's first pixel, and its pixels' weights.

    Shapes are (parts,) and (parts, taps). Every part has the same number of taps, all in range.
    """
    edges = np.arange(parts + 1) * length / parts
    taps = min(length, int(np.max(np.ceil(edges[1:]) - np.floor(edges[:-1]))))
    first = np.minimum(edges[:-1].astype(np.intp), length - taps)
    starts = first[:, None] + np.arange(taps)
    overlap = np.minimum(starts + 1, edges[1:, None]) - np.maximum(starts, edges[:-1, None])
    return first.astype(np.uint32), (np.maximum(overlap, 0) * parts / length).astype(np.float32)


@compiled
def _look_up_and_average(
    pixels: Pixels,
    table: NDArray[np.float32],
    first_row: NDArray[np.uint32],
    row_weights: NDArray[np.float32],
    first_column: NDArray[np.uint32],
    column_weights: NDArray[np.float32],
    out: NDArray[np.float32],
) -> None:
    width = pixels.shape[1]
    shown = np.empty(width, np.float32)
    summed = np.empty(width, np.float32)
    shown_row = -1
    for y in range(out.shape[0]):
        summed[:] = 0
        for tap in range(row_weights.shape[1]):
            weight, row = row_weights[y, tap], first_row[y] + tap
            if weight == 0:
                continue
            if row != shown_row:  # a row on a boundary serves two output rows
                shown_row, stored = row, pixels[row]
                for x in range(width):
                    shown[x] = table[stored[x]]
            for x in range(width):
                summed[x] += weight * shown[x]
        for x in range(out.shape[1]):
            total = np.float32(0)
            for tap in range(column_weights.shape[1]):
                total += column_weights[x, tap] * summed[np.uint32(first_column[x] + tap)]
            out[y, x] = min(total, np.float32(1))
