"""Writing what arrives into the spool."""

import fcntl
import mmap
import os
import secrets
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from fisherline.blobs.hashes import Hasher, Hashes
from fisherline.durability import write_out
from fisherline.errors import disk_errors
from fisherline.site import Site

_BLOCK_BYTES = 2**19
_BLOCKS_A_FILE = 4
_BLOCKS_BETWEEN_CHECKS = 8
_DIRECT = getattr(os, "O_DIRECT", 0)
_PLACE = "The spool folder"


class _Follower:
    """A thread that hashes, and the blocks that it is given. Making them takes a millisecond."""

    def __init__(self) -> None:
        self.thread = ThreadPoolExecutor(1, "hashing")
        self.blocks = deque(
            memoryview(mmap.mmap(-1, _BLOCK_BYTES, mmap.MAP_PRIVATE)) for _ in range(_BLOCKS_A_FILE)
        )


_idle: deque[_Follower] = deque(maxlen=8)


class HashedFile:
    """A new private file, hashed by a second thread that follows, so that its sender never waits.

    `write` it piece by piece. It is whole once you have taken its `hashes`. Then `close` it.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        self._hasher = Hasher()
        try:
            self._follower = _idle.pop()
        except IndexError:
            self._follower = _Follower()
        self._steps: deque[Future[None]] = deque()
        self._filled = self._blocks_written = 0
        self._is_direct = False

    def write(self, piece: memoryview) -> bool:
        """True every few megabytes, which is often enough to look at the free space."""
        blocks, checks = self._follower.blocks, self._blocks_written // _BLOCKS_BETWEEN_CHECKS
        while piece:
            count = min(len(piece), _BLOCK_BYTES - self._filled)
            blocks[0][self._filled : self._filled + count] = piece[:count]
            self._filled, piece = self._filled + count, piece[count:]
            if self._filled == _BLOCK_BYTES:
                self._steps.append(self._follower.thread.submit(self._hasher.update, blocks[0]))
                self._write_block()
                blocks.rotate(-1)
                if len(self._steps) == len(blocks):  # the next block is still being hashed
                    self._steps.popleft().result()
        return self._blocks_written // _BLOCKS_BETWEEN_CHECKS > checks

    def hashes(self) -> Hashes:
        rest = self._follower.blocks[0][: self._filled]
        self._write_block()
        write_out(self._descriptor)
        while self._steps:
            self._steps.popleft().result()
        self._hasher.update(rest)
        return self._hasher.hashes()

    def close(self) -> None:
        for step in self._steps:
            step.exception()
        _idle.append(self._follower)
        os.close(self._descriptor)

    def _write_block(self) -> None:
        """The page cache costs more time than the disk, so it gets only a file's start and end."""
        is_direct = bool(self._blocks_written) and self._filled == _BLOCK_BYTES
        if is_direct != self._is_direct:
            self._is_direct = is_direct
            with suppress(OSError):  # not every file system has direct writes
                fcntl.fcntl(self._descriptor, fcntl.F_SETFL, _DIRECT if is_direct else 0)
        left = self._follower.blocks[0][: self._filled]
        while left:
            left = left[os.write(self._descriptor, left) :]
        self._filled, self._blocks_written = 0, self._blocks_written + 1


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
                    if file.write(memoryview(piece)):
                        site.require_space()
            with disk_errors(_PLACE):
                hashes = file.hashes()
        yield file.path, hashes
    finally:
        file.path.unlink(missing_ok=True)
