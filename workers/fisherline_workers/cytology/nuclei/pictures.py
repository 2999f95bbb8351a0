"""Fields with their nuclei outlined, and single nuclei, as JPEGs."""

import cv2
import numpy as np
from numpy.typing import NDArray

from fisherline_workers.cytology.nuclei.optics import Pixels, for_display, resized

USED_COLOUR, LEFT_OUT_COLOUR = (0, 230, 90), (255, 170, 0)
_LONGEST_SIDE_PX, _CROP_PX = 1024, 96
_CROP_DIAMETERS = 2.2


def outlined_field(
    pixels: Pixels, glass: NDArray[np.float64], labels: NDArray[np.int32], used: NDArray[np.bool_]
) -> bytes:
    """Nuclei that were used have a solid green outline, the others a dashed orange one."""
    picture = for_display(resized(pixels, min(_LONGEST_SIDE_PX / max(labels.shape), 1)), glass)
    size = picture.shape[1::-1]
    small = cv2.resize(labels.astype(np.float32), size, interpolation=cv2.INTER_NEAREST_EXACT)
    widest = cv2.dilate(small, np.ones((3, 3), np.uint8))
    rows, columns = np.nonzero(widest > small)  # just outside, to leave the membrane in sight
    solid = used[widest[rows, columns].astype(np.intp) - 1]
    dash = ~solid & ((rows // 4 + columns // 4) % 3 > 0)
    picture[rows[solid], columns[solid]] = USED_COLOUR
    picture[rows[dash], columns[dash]] = LEFT_OUT_COLOUR
    return _jpeg(picture)


def nucleus_crop(
    pixels: Pixels, glass: NDArray[np.float64], centre: NDArray[np.float64], nucleus_px: float
) -> bytes:
    """A square about one nucleus, of the same width for all, so that their sizes compare."""
    half = round(_CROP_DIAMETERS * nucleus_px / 2)
    x, y = (round(each) for each in centre)
    part = for_display(pixels[max(y - half, 0) : y + half, max(x - half, 0) : x + half], glass)
    square = np.full((2 * half, 2 * half, 3), 255, np.uint8)
    top, left = max(half - y, 0), max(half - x, 0)
    square[top : top + part.shape[0], left : left + part.shape[1]] = part
    return _jpeg(resized(square, _CROP_PX / (2 * half)))


def _jpeg(rgb: NDArray[np.uint8]) -> bytes:
    full_colour = (cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)
    options = (cv2.IMWRITE_JPEG_QUALITY, 85, *full_colour)
    return cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), options)[1].tobytes()
