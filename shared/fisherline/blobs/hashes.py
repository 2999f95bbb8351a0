"""The two hashes of a file: one that names it, and one that is quick to check."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import xxhash


class Hashes(NamedTuple):
    sha256: str
    xxh3: str  # 128 bits, at about the speed of reading


class Hasher:
    """Takes both hashes in one pass."""

    def __init__(self) -> None:
        self._digests = (hashlib.sha256(), xxhash.xxh3_128())

    def update(self, piece: bytes | memoryview) -> None:
        for digest in self._digests:
            digest.update(piece)

    def hashes(self) -> Hashes:
        return Hashes(*(digest.hexdigest() for digest in self._digests))


def hashes_of(path: Path) -> Hashes:
    hasher = Hasher()
    with path.open("rb") as file:
        while piece := file.read(2**18):
            hasher.update(piece)
    return hasher.hashes()


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def xxh3_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
