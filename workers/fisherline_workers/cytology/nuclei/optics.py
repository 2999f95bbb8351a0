"""Pixels as light: a field's background, and its size at another magnification."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[Any]
"""(rows, columns) grey or (rows, columns, 3) RGB; uint8 or uint16."""

_BRIGHTEST_SHARE = 0.06
_SAMPLES = 4000
_BLACK = 0.03  # of the background


def background(pixels: Pixels) -> NDArray[np.float64]:
    """The colour (3,) of bare glass: the median of the brightest pixels, at least 1."""
    step = max(int((pixels.shape[0] * pixels.shape[1] / _SAMPLES) ** 0.5), 1)
    sample = pixels[::step, ::step].reshape(-1, pixels.size // (pixels.shape[0] * pixels.shape[1]))
    count = max(int(len(sample) * _BRIGHTEST_SHARE), 1)
    brightest = sample[np.argpartition(sample @ np.ones(sample.shape[1]), -count)[-count:]]
    median = np.sort(brightest, axis=0)[count // 2]
    return np.full(3, np.maximum(median, 1), np.float64)


def resized(image: NDArray[Any], scale: float) -> NDArray[Any]:
    """The image with `scale` times as many pixels along each side, averaged where it shrinks."""
    width, height = (max(round(side * scale), 1) for side in image.shape[1::-1])
    return stretched(image, (width, height))


def stretched(image: NDArray[Any], size: tuple[int, int]) -> NDArray[Any]:
    """The image at this width and height."""
    if size == image.shape[1::-1]:
        return image
    shrinks = size[0] < image.shape[1]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)


def for_display(pixels: Pixels, glass: NDArray[np.float64]) -> NDArray[np.uint8]:
    """8-bit RGB. Deeper images are scaled by their background, as few fill all 16 bits."""
    if pixels.dtype != np.uint8:
        pixels = cv2.convertScaleAbs(pixels, alpha=240 / glass.max())
    return np.array(pixels if pixels.ndim == 3 else np.dstack([pixels] * 3), np.uint8)


def outside_of_view(
    pixels: Pixels, glass: NDArray[np.float64], nucleus_px: float
) -> NDArray[np.bool_] | None:
    """The black, if there is any, around an eyepiece's circle or where a slide was not scanned."""
    sides = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    black = _BLACK * glass.max()
    if not (sides.reshape(len(sides), -1) <= black).all(1).any():
        return None
    dark = np.asarray((np.atleast_3d(pixels) <= black).all(2))
    patches = np.asarray(cv2.connectedComponents(dark.view(np.uint8))[1], np.int32)
    at_side = np.concatenate([patches[0], patches[-1], patches[:, 0], patches[:, -1]])
    outside = np.zeros(patches.max() + 1, np.bool_)
    outside[at_side] = np.bincount(patches[dark])[at_side] > 2 * nucleus_px**2
    return widened(outside[patches], 1)


def widened(mask: NDArray[np.bool_], by_px: int) -> NDArray[np.bool_]:
    square = np.ones((2 * by_px + 1,) * 2, np.uint8)
    return np.asarray(cv2.dilate(mask.view(np.uint8), square) > 0)
