"""Writing what arrives into the spool, and clearing what killed processes left there."""

import hashlib
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from fisherline.errors import disk_errors
from fisherline.site import Site

LITTER_AFTER_SECONDS = 6 * 3600
_FLUSH_BYTES = 2 * 2**20


def write_hashed(site: Site, path: Path, pieces: Iterable[bytes | memoryview]) -> str:
    """Write a file in one pass and return its SHA-256.

    Trouble with our disk is `RetryLater`. What `pieces` raises passes through unchanged.
    """
    digest, written, flushed = hashlib.sha256(), 0, 0
    with disk_errors(site.spool):
        file = path.open("xb", buffering=0)
    with file:
        for piece in pieces:
            digest.update(piece)
            written += len(piece)
            with disk_errors(site.spool):
                while piece:
                    piece = piece[file.write(piece) :]
            if written - flushed >= _FLUSH_BYTES:
                site.require_space()
                _start_writing_out(file.fileno(), flushed, written - flushed)
                flushed = written
    return digest.hexdigest()


def sweep(site: Site) -> None:
    """Nothing in the spool has been acknowledged, so what has long lain still can go."""
    before = site.ledger.clock() - LITTER_AFTER_SECONDS
    for entry in site.spool.glob("*"):
        with suppress(FileNotFoundError):  # its owner, or another replica, removed it
            # The change time, because a link or a copy may keep an old modification time.
            if all(each.lstat().st_ctime < before for each in (entry, *entry.rglob("*"))):
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()


def _start_writing_out(descriptor: int, offset: int, length: int) -> None:
    """Linux starts the disk on these pages without waiting, so the final sync has little to do."""
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(descriptor, offset, length, os.POSIX_FADV_DONTNEED)
