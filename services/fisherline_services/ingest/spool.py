"""Writing what arrives into the spool."""

import os
import secrets
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from fisherline.blobs.hashes import Hasher, Hashes
from fisherline.errors import disk_errors
from fisherline.site import Site

_STEP_BYTES = 2**20
_MOST_STEPS_BEHIND = 16
_PLACE = "The spool folder"


class HashedFile:
    """A new private file, hashed by a second thread that follows, so that its sender never waits.

    `write` it piece by piece, and take its `hashes` before you `close` it.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        self._hasher = Hasher()
        self._follower = ThreadPoolExecutor(1)
        self._steps: deque[Future[None]] = deque()
        self._written = self._followed = 0

    def write(self, piece: bytes | memoryview) -> bool:
        """True about once a megabyte, which is often enough to look at the free space."""
        self._written += len(piece)
        while piece:
            piece = piece[os.write(self._descriptor, piece) :]
        if self._written - self._followed < _STEP_BYTES:
            return False
        steps = self._steps
        steps.append(self._follower.submit(self._follow, self._followed, self._written))
        self._followed = self._written
        while steps and (steps[0].done() or len(steps) > _MOST_STEPS_BEHIND):
            steps.popleft().result()
        return True

    def hashes(self) -> Hashes:
        for step in self._steps:
            step.result()
        self._hash(self._followed, self._written)
        return self._hasher.hashes()

    def close(self) -> None:
        self._follower.shutdown(cancel_futures=True)
        os.close(self._descriptor)

    def _follow(self, start: int, end: int) -> None:
        self._hash(start, end)
        if hasattr(os, "posix_fadvise"):  # starts the disk, so the sync has little left to do
            os.posix_fadvise(self._descriptor, start, end - start, os.POSIX_FADV_DONTNEED)

    def _hash(self, start: int, end: int) -> None:
        self._hasher.update(os.pread(self._descriptor, end - start, start))


@contextmanager
def spooled(
    site: Site, pieces: Iterable[bytes | memoryview], coming_bytes: int = 0
) -> Iterator[tuple[Path, Hashes]]:
    """The pieces as a file in the spool, for as long as the block lasts, and its hashes.

    Trouble with our disk is `RetryLater`. What `pieces` raises passes through unchanged.
    """
    site.require_space(coming_bytes)
    with disk_errors(_PLACE):
        file = HashedFile(site.spool / secrets.token_hex(16))
    try:
        with closing(file):
            for piece in pieces:
                with disk_errors(_PLACE):
                    if file.write(piece):
                        site.require_space()
            with disk_errors(_PLACE):
                hashes = file.hashes()
        yield file.path, hashes
    finally:
        file.path.unlink(missing_ok=True)
