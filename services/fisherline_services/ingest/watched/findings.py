"""What a watched file holds, from when it is read until it is known to be whole."""

import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from fisherline.domain.cases import Submission
from fisherline.errors import Refused, disk_errors

_BYTES_IN_MEMORY = 2**22


class Findings:
    """A table's cells wait on disk, in `folder`. `described` has all else."""

    def __init__(self, found: Iterable[Submission | Refused], folder: Path) -> None:
        self._folder = folder
        self._cells = SpooledTemporaryFile(_BYTES_IN_MEMORY, dir=str(folder))  # noqa: SIM115
        weakref.finalize(self, _discard, self._cells)
        self._sizes: list[int] = []
        self.described = list(map(self._without_cells, found))

    def __iter__(self) -> Iterator[Submission | Refused]:
        with disk_errors(self._folder):
            self._cells.seek(0)
            for each, size in zip(self.described, self._sizes, strict=True):
                if size and isinstance(each, Submission):
                    yield _with_data(each, self._cells.read(size))
                else:
                    yield each

    def _without_cells(self, found: Submission | Refused) -> Submission | Refused:
        if isinstance(found, Refused) or not isinstance(cells := found.input.data, bytes):
            self._sizes.append(0)
            return found
        with disk_errors(self._folder):
            self._sizes.append(self._cells.write(cells))
        return _with_data(found, b"")


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # closing flushes, which a full disk fails
        file.close()


def _with_data(found: Submission, data: bytes) -> Submission:
    return replace(found, input=replace(found.input, data=data))
