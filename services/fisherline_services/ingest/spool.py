"""Writing what arrives into the spool."""

import os
import secrets
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from fisherline.blobs.hashes import Hasher, Hashes
from fisherline.errors import disk_errors
from fisherline.site import Site

_STEP_BYTES = 2**20
_MOST_STEPS_BEHIND = 16
_PLACE = "The spool folder"


@contextmanager
def spooled(
    site: Site, pieces: Iterable[bytes | memoryview], coming_bytes: int = 0
) -> Iterator[tuple[Path, Hashes]]:
    """The pieces as a file in the spool, for as long as the block lasts, and its hashes.

    Trouble with our disk is `RetryLater`. What `pieces` raises passes through unchanged.
    """
    site.require_space(coming_bytes)
    path = site.spool / secrets.token_hex(16)
    with disk_errors(_PLACE):
        file = open(path, "xb+", buffering=0, opener=partial(os.open, mode=0o600))  # noqa: SIM115
    try:
        with file:
            hashes = _write(site, file.fileno(), pieces)
        yield path, hashes
    finally:
        path.unlink(missing_ok=True)


def _write(site: Site, descriptor: int, pieces: Iterable[bytes | memoryview]) -> Hashes:
    """A second thread follows behind with the hashes, so that the sender never waits for them."""
    hasher, written, followed = Hasher(), 0, 0

    def follow(start: int, end: int) -> None:
        with disk_errors(_PLACE):
            hasher.update(os.pread(descriptor, end - start, start))
            if hasattr(os, "posix_fadvise"):  # starts the disk, so the sync has little left to do
                os.posix_fadvise(descriptor, start, end - start, os.POSIX_FADV_DONTNEED)
        site.require_space()

    with ThreadPoolExecutor(1) as follower:
        steps: deque[Future[None]] = deque()
        for piece in pieces:
            written += len(piece)
            with disk_errors(_PLACE):
                while piece:
                    piece = piece[os.write(descriptor, piece) :]
            if written - followed >= _STEP_BYTES:
                steps.append(follower.submit(follow, followed, written))
                followed = written
            if steps and (steps[0].done() or len(steps) > _MOST_STEPS_BEHIND):
                steps.popleft().result()
        for step in steps:
            step.result()
    with disk_errors(_PLACE):
        hasher.update(os.pread(descriptor, written - followed, followed))
    return hasher.hashes()
