"""Mammograms stored in each of the eight orientations, with Patient Orientation saying so."""

from itertools import product

import numpy as np
import pydicom

WAYS = list(product(range(4), (False, True)))  # quarter turns anticlockwise, and then a mirroring
_OPPOSITE = str.maketrans("APLRHF", "PARLFH")


def stored_as(way, pixels):
    quarters, mirrored = way
    return np.fliplr(np.rot90(pixels, quarters)) if mirrored else np.rot90(pixels, quarters)


def orientation_as(way, right, down):
    for _ in range(way[0]):
        right, down = down, right.translate(_OPPOSITE)
    return [right.translate(_OPPOSITE) if way[1] else right, down]


def point_as(way, x, y, shape):
    """Where a pixel of an image of `shape` goes."""
    spot = np.zeros(shape, bool)
    spot[round(y), round(x)] = True
    return tuple(np.argwhere(stored_as(way, spot))[0, ::-1].tolist())


def store_as(way, path):
    """Rewrites the file."""
    image = pydicom.dcmread(path)
    pixels = stored_as(way, image.pixel_array)
    image.Rows, image.Columns = pixels.shape
    image.PixelData = pixels.tobytes()
    image.PatientOrientation = orientation_as(way, *image.PatientOrientation)
    image.ImagerPixelSpacing = list(image.ImagerPixelSpacing)[:: -1 if way[0] % 2 else 1]
    image.save_as(path)
    return path
