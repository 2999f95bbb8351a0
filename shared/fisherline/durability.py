"""Making sure that what was written outlives a power cut."""

import os
from pathlib import Path


def sync(path: Path | str, *, keep_cached: bool = True) -> None:
    """Flush a file's content, or a folder's names, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        if not keep_cached:
            write_out(descriptor)
    finally:
        os.close(descriptor)


def write_out(descriptor: int) -> None:
    """Start the disk on what is not written yet, and free the memory of what is."""
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
