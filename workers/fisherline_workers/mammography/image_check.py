"""Whether the pixels show one whole breast, whatever the header says.

Each limit lies beyond nearly all real mammograms, film and digital. docs/methods/mammography.md
has the count, and the command that repeats it after a change.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from fisherline.domain.reasons import Code, Reason
from fisherline_workers.mammography.breast import (
    COARSE,
    COARSE_MM,
    MM_PER_PX,
    Breast,
    Floats,
    Frame,
    Mask,
    blur,
    coarsen,
    white_borders,
)

DEPTH_MM = (26, 260)  # from the chest wall to the nipple
HEIGHT_MM = (70, 340)  # along the chest wall

_SIZE = Reason(
    Code.NO_BREAST_FOUND,
    "What it shows is too small or too large for a whole breast.",
    "Check its pixel spacing.",
)
_NO_SKIN = Reason(Code.NO_BREAST_FOUND, "It shows no skin line against air, as a breast has.")
_NO_WALL = Reason(Code.NO_BREAST_FOUND, "It shows no straight edge at a chest wall.")
_HOLLOW = Reason(Code.NO_BREAST_FOUND, "It shows air inside the body, as a chest X-ray does.")
_NO_TISSUE = Reason(Code.NO_BREAST_FOUND, "It shows noise or a test object, not breast tissue.")
_CUT_OFF = Reason(
    Code.BREAST_CUT_OFF,
    "It ends in a straight edge where a breast has skin, so part of it is cut off or black.",
    "Send the whole image.",
)
_BURNT_OUT = Reason(Code.BLANK_IMAGE, "Much of the breast is pure white, with no detail.")


@dataclass(frozen=True, slots=True, eq=False)
class _Picture:
    """An image with its chest wall to the left, from the breast's corner on."""

    fine: Floats  # 0 is air, and 1 is dense tissue
    coarse: Floats
    mask: Mask  # coarse
    behind: Floats  # coarse: the breast's rows, from the image's edge to just inside the breast
    frame: Frame


def defect_of(image: Floats, breast: Breast, *, whole: bool = True) -> Reason | None:
    """Why `image`, in which `breast` was found, is not to be screened. None if it may be.

    A view that is not meant to be `whole`, such as a cleavage view, may have any outline.
    """
    picture = _picture(image, breast)
    outline = next(_outline_defects(picture), None) if whole else None
    return outline or next(_tissue_defects(picture), None)


def _picture(image: Floats, breast: Breast) -> _Picture:
    frame = breast.frame
    turned = frame.turn(image)
    rows, columns = (side // COARSE for side in turned.shape)
    fine = turned[: rows * COARSE, : columns * COARSE]
    coarse = coarsen(fine)
    mask = np.pad(breast.depth_mm > 0, ((0, rows), (0, columns)))[:rows, :columns]
    # Beside the skin, as padding further out is darker than air.
    beside = (cv2.dilate(mask.astype(np.uint8), _square(21)) > 0) & ~mask
    air = float(np.percentile(coarse[beside], 25) if beside.any() else coarse.min())
    span = max(float(np.percentile(coarse[mask], 90)) - air, 1e-6)
    left, top = frame.corner
    height = (np.flatnonzero(mask.any(axis=1))[-1] + 1) * COARSE
    behind = coarsen(replace(frame, corner=(0, top)).turn(image)[:height, : left + 5 * COARSE])
    fine, coarse, behind = ((each - air) / span for each in (fine, coarse, behind))
    return _Picture(fine, coarse, mask, behind, frame)


def _outline_defects(picture: _Picture) -> Iterator[Reason]:
    body = picture.mask[picture.mask.any(axis=1)]
    reach = body.shape[1] - body[:, ::-1].argmax(axis=1)
    depth, height = int(reach.max()), len(body)
    if not (
        DEPTH_MM[0] < depth * COARSE_MM < DEPTH_MM[1]
        and HEIGHT_MM[0] < height * COARSE_MM < HEIGHT_MM[1]
    ):
        yield _SIZE
    if not _stands_in_air(picture):
        yield _NO_SKIN
    if not 0.44 < body.sum() / (depth * height) < 0.93:  # a half ellipse fills 0.79 of its box
        yield _NO_SKIN
    if _chest_wall_share(picture, body) < 0.55:
        yield _NO_WALL
    if _is_cut_at_front(picture, reach) or _is_cut_at_side(picture, body.sum(axis=1) / depth):
        yield _CUT_OFF
    if picture.frame.corner[0] > 0.45 * picture.frame.columns or depth > 1.15 * height:
        yield _CUT_OFF  # what was taken for the chest wall is a cut


def _stands_in_air(picture: _Picture) -> bool:
    """Whether the rest of the image is dark and flat, but for labels and a film's white borders."""
    air = cv2.dilate(picture.mask.astype(np.uint8), _square(7)) == 0
    air &= ~white_borders(picture.coarse)
    if air.sum() < 0.05 * picture.mask.sum():
        return False
    values, structure = np.sort(picture.coarse[air]), _structure(picture.coarse)
    third = len(values) // 3
    return bool(
        (values > 0.25).sum() < 0.35 * picture.mask.sum()
        and (values[third:] - values[:-third]).min() < 0.03  # a third of it is of one grey
        and np.median(structure[air]) < 0.7 * np.median(structure[picture.mask])
    )


def _chest_wall_share(picture: _Picture, body: Mask) -> float:
    """The share of the breast's rows that start on one straight line."""
    starts = body.argmax(axis=1)
    by_outline = np.mean(starts <= np.percentile(starts, 10) + 3)
    # Fat behind the gland may be too dark for the outline, and still brighter than the air.
    lit = picture.behind > min(0.0, float(np.percentile(picture.coarse, 5))) + 0.015
    first = (lit.mean(axis=0) > 0.05).argmax()
    return float(max(by_outline, lit[:, first : first + 5].any(axis=1).mean()))


def _is_cut_at_front(picture: _Picture, reach: NDArray[np.intp]) -> bool:
    foremost = reach >= reach.max() - 1
    at_image_edge = reach.max() >= picture.mask.shape[1] - 2
    if foremost.mean() > (0.47 if at_image_edge else 0.7):
        return True
    # A small breast can be nearly as straight, but its skin line is never true to one pixel.
    front = picture.fine[:, COARSE * (reach.max() - 3) : COARSE * (reach.max() + 2)]
    drops = (front[:, :-2] > 0.12) & (front[:, 2:] < 0.25 * front[:, :-2])
    return bool(drops.sum(axis=0).max() * MM_PER_PX > max(55, 0.3 * len(reach) * COARSE_MM))


def _is_cut_at_side(picture: _Picture, widths: Floats) -> bool:
    """`widths` are shares of the depth. An oblique view is wide where it leaves the image."""
    top, bottom = widths[:3].max(), widths[-3:].max()
    above = picture.frame.corner[1] / COARSE
    rows = above + len(picture.mask)
    blank_above, blank_below = above / rows, 1 - (above + len(widths)) / rows
    stays_wide = max(widths[2:10].min(), widths[-10:-2].min()) > 0.88
    return bool(
        min(top, bottom) > 0.75
        or (top > 0.75 and blank_above > 0.2)
        or (bottom > 0.75 and blank_below > 0.2)
        or (stays_wide and len(widths) * COARSE_MM < 150)
    )


def _tissue_defects(picture: _Picture) -> Iterator[Reason]:
    coarse, mask = picture.coarse, picture.mask
    sampled = np.s_[1::COARSE, 1::COARSE]
    values = picture.fine[sampled][mask]
    if np.mean(values > values.max() - 0.005) > 0.35:
        yield _BURNT_OUT
    inner = cv2.erode(mask.astype(np.uint8), _square(7), borderValue=0) > 0
    inner = inner if inner.any() else mask
    # The power of tissue grows with the cube of the scale. That of noise is the same at all scales.
    grain = np.abs(picture.fine - cv2.GaussianBlur(picture.fine, (0, 0), 1.5))[sampled]
    detail = np.abs(coarse - blur(coarse, COARSE_MM))
    small, middle, large = (np.median(each[inner]) for each in (grain, detail, _structure(coarse)))
    if large < max(0.33 * small, 0.43 * middle, 0.001):
        yield _NO_TISSUE
    if np.mean(coarse[inner] < 0.05) > 0.035 or _has_lungs(picture):
        yield _HOLLOW


def _has_lungs(picture: _Picture) -> bool:
    """Whether the body is alike on its left and right, and dark on both sides of a bright spine."""
    box = np.ix_(picture.mask.any(axis=1), picture.mask.any(axis=0))
    body, values = picture.mask[box], picture.coarse[box]
    if picture.frame.transposed:
        body, values = body.T, values.T
    if (body & body[:, ::-1]).sum() < 0.9 * body.sum():
        return False
    across = np.array_split(values, 3)[1].mean(axis=0)
    left, spine, right = np.split(across, [len(across) * 2 // 5, len(across) * 3 // 5])
    # From the outside in: how far each half falls below both its chest wall and the spine.
    dips = [np.minimum(np.maximum.accumulate(h), spine.max()) - h for h in (left, right[::-1])]
    return all(np.mean(dip > 0.1 * spine.max()) > 0.2 for dip in dips)


def _structure(coarse: Floats) -> Floats:
    """The local contrast of things 1 to 2 cm across."""
    return np.asarray(np.abs(blur(coarse, COARSE_MM) - blur(coarse, 4.0)))


def _square(side: int) -> NDArray[np.uint8]:
    return np.ones((side, side), np.uint8)
