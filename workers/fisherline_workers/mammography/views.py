"""One mammogram, read and reduced to what screening needs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from fisherline.domain.cases import Input, Region
from fisherline.domain.reasons import Code, Reason
from fisherline.errors import Unsuitable
from fisherline.formats.dicom.mammogram_header import Traits
from fisherline.formats.mammogram import Mammogram, read_mammogram
from fisherline.formats.orientation import Turn, hanging_turn
from fisherline_workers.mammography.breast import MM_PER_PX, Breast, Floats, NoBreast, find_breast
from fisherline_workers.mammography.image_check import defect_of

PREVIEW_PX = 640
MAX_MM_PER_PX = 1.5  # in coarser pixels, a small mass is lost
SAME_PICTURE_FROM = 0.7  # signatures of different views correlate up to 0.3, of copies from 0.9
MAX_REGIONS = 200  # of one image
MIN_RADIUS_MM, MAX_RADIUS_MM = 0.5, 100.0  # of a region that a user marks


@dataclass(frozen=True, slots=True, eq=False)
class View:
    """A mammogram as it is hung, so that the way it is stored cannot change its verdict.

    A *place* is a row of x, y and radius, in the fine pixels of `breast`. A *region* is in the
    pixels of the file.
    """

    side: str | None
    projection: str | None  # "CC", "MLO" ...
    width: int  # this and the next three are of the image at its full size
    height: int
    mm_x: float
    mm_y: float
    image: Floats  # at MM_PER_PX
    breast: Breast
    marked: Floats  # the places of the input's regions
    given: Sequence[Region] = ()  # those regions
    traits: Traits = field(default_factory=Traits)
    stored: Mammogram | None = None  # every pixel, for what is too small to show in `image`
    turn: Turn = field(default_factory=Turn)  # from the file to this view

    def regions(self, places: Floats) -> list[Region]:
        points = (self.breast.frame.to_image(places[:, :2]) + 0.5) / self.image.shape[::-1]
        size = np.array([self.width, self.height])
        return self.regions_at(np.clip(points * size - 0.5, 0, size - 1), places[:, 2] * MM_PER_PX)

    def regions_at(self, points: Floats, radii_mm: Floats) -> list[Region]:
        """`points` is (n, 2), in this view's pixels at full size."""
        back, corner = self.turn.back, (self.width - 1, self.height - 1)
        return [
            Region(*back.point(x, y, *corner), radius_mm)
            for (x, y), radius_mm in zip(points.tolist(), radii_mm.tolist(), strict=True)
        ]

    def signature(self) -> Floats:
        """The pattern of the tissue, small and of unit length."""
        small = cv2.resize(self.image, (96, 96), interpolation=cv2.INTER_AREA)
        # Clipped, or the skin line, which two breasts share, would outweigh the tissue.
        limit = 0.003 * float(np.ptp(small))
        pattern = np.clip(small - cv2.blur(small, (3, 3)), -limit, limit)
        return np.asarray(pattern / (np.linalg.norm(pattern) or 1))

    def preview(self) -> bytes:
        """The whole image as it is stored, as a small JPEG."""
        grey = cv2.convertScaleAbs(self.turn.back.pixels(self.image), alpha=255)
        if (scale := PREVIEW_PX / max(grey.shape)) < 1:
            grey = cv2.resize(grey, None, fx=scale, fy=scale)
        return cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()


def are_same_picture(one: Floats, other: Floats) -> bool:
    """Whether two signatures are of one exposure, even if it is turned or encoded again."""
    flips = (other, other[::-1], other[:, ::-1], other[::-1, ::-1])
    likeness = (float((own * each).sum()) for own in (one, one.T) for each in flips)
    return max(likeness) >= SAME_PICTURE_FROM


def open_view(input: Input) -> View:
    """Raises `Unsuitable` for an image not to be screened, and `Refused` for a damaged one."""
    stored = read_mammogram(input)
    _check_regions(input, stored.width, stored.height)
    if (size := max(stored.mm_x, stored.mm_y)) > MAX_MM_PER_PX:
        cause = f"Its pixels are {size:.1f} mm across, too coarse to show a mass."
        raise Unsuitable(input.path, Reason(Code.PIXEL_SIZE_UNUSABLE, cause, "Send the original."))
    corner = stored.width - 1, stored.height - 1
    try:
        turn, stored, image, breast = _hung(stored)
    except NoBreast as error:
        raise Unsuitable(input.path, error.reason) from None
    if defect := defect_of(image, breast, whole=not stored.traits.partial_view):
        raise Unsuitable(input.path, defect)
    regions = [(*turn.point(each.x, each.y, *corner), each.radius_mm) for each in input.regions]
    scale = np.divide(image.shape[::-1], (stored.width, stored.height))
    return View(
        stored.side,
        stored.view,
        stored.width,
        stored.height,
        stored.mm_x,
        stored.mm_y,
        image,
        breast,
        _places(np.reshape(regions, (-1, 3)), scale, breast),
        input.regions,
        stored.traits,
        stored,
        turn,
    )


def _hung(stored: Mammogram) -> tuple[Turn, Mammogram, Floats, Breast]:
    """An orientation is ignored if the pixels show the chest wall in another place."""
    turn = hanging_turn(stored.orientation, stored.side, stored.view)
    hung = stored.turned(turn)
    image = hung.resampled(MM_PER_PX)
    breast = find_breast(image)
    if stored.orientation:
        wall_is_right = turn.sizes(*stored.orientation)[0].startswith("P") != turn.mirrored
        if breast.frame.transposed or breast.frame.mirrored != wall_is_right:
            return _hung(replace(stored, orientation=None))
    return turn, hung, image, breast


def _check_regions(input: Input, width: int, height: int) -> None:
    if len(input.regions) > MAX_REGIONS:
        raise Unsuitable(
            input.path,
            Reason(Code.BAD_REGION, f"It has more than {MAX_REGIONS} regions.", "Mark fewer."),
        )
    for region in input.regions:
        if not (0 <= region.x <= width and 0 <= region.y <= height):
            raise Unsuitable(
                input.path,
                Reason(
                    Code.BAD_REGION,
                    f"The region at ({region.x:g}, {region.y:g}) lies outside the image of {width}"
                    f" × {height} pixels.",
                    "Give x and y in pixels, from the top left.",
                ),
            )
        if not MIN_RADIUS_MM <= region.radius_mm <= MAX_RADIUS_MM:
            raise Unsuitable(
                input.path,
                Reason(
                    Code.BAD_REGION,
                    f"A region has a radius of {region.radius_mm:g} mm.",
                    f"Give one from {MIN_RADIUS_MM:g} to {MAX_RADIUS_MM:g} mm.",
                ),
            )


def _places(rows: Floats, scale: Floats, breast: Breast) -> Floats:
    points = breast.frame.from_image((rows[:, :2] + 0.5) * scale - 0.5)
    return np.column_stack([points, rows[:, 2] / MM_PER_PX])
