"""Whole slides, read a region at a time."""

from pathlib import Path

from fisherline.errors import Refused
from fisherline.formats import images

_SUFFIXES = {".bif", ".czi", ".mrxs", ".ndpi", ".scn", ".svs", ".svslide", ".vms", ".vmu"}
_LARGEST_TILED_FIELD = 25_000_000  # pixels; a plain tiled TIFF beyond this is a slide


def is_slide(path: Path) -> bool:
    """Whether this is a scanner's file. DICOM is not counted, nor a field saved in tiles."""
    if path.suffix.lower() in _SUFFIXES:
        return True
    try:
        with path.open("rb") as file:
            if not file.read(10).startswith((b"II*", b"MM\0*", b"II+", b"MM\0+", b"ZISRAWFILE")):
                return False
        from openslide import OpenSlide
    except (OSError, ImportError):
        return False
    vendor = OpenSlide.detect_format(path)
    if vendor != "generic-tiff":
        return vendor not in (None, "dicom")
    try:
        info = images.describe(path)
    except Refused:
        return True
    return info.width * info.height > _LARGEST_TILED_FIELD
