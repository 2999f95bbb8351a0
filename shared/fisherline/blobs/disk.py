"""Blobs on a local disk or a shared volume."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from fisherline.blobs.store import NAME, Listed, MissingBlob
from fisherline.durability import sync
from fisherline.errors import disk_errors


class DiskBlobs:
    """`root/ab/abcdef…`. Drafts are written in `spool`, which is on the same file system."""

    def __init__(self, root: Path, spool: Path) -> None:
        self._root = root
        self._spool = spool
        self._folder = cache(root.joinpath)
        self._durable: set[Path] = set()  # folders that this process has seen synced

    def put(self, content: bytes, sha256: str = "") -> str:
        name = sha256 or hashlib.sha256(content).hexdigest()
        with self._draft(name) as draft:
            draft.write_bytes(content)
        return name

    def put_file(self, path: Path, sha256: str, *, spooled: bool = False) -> None:
        # Left in the cache, a night's images would push out all else, and each new one would wait
        # for memory: that takes longer than receiving it.
        with self._draft(sha256, keep_cached=False) as draft:
            if spooled:
                draft.hardlink_to(path)
            else:
                shutil.copyfile(path, draft)

    def read(self, name: str, offset: int = 0, length: int | None = None) -> bytes:
        with disk_errors(self._root):
            try:
                # A path as text: this runs once for each table specimen.
                with open(self._location(name), "rb") as file:  # noqa: PTH123
                    file.seek(offset)
                    return file.read(length)
            except FileNotFoundError as error:
                raise MissingBlob(name) from error

    @contextmanager
    def as_file(self, name: str) -> Iterator[Path]:
        path = self._path(name)
        with disk_errors(self._root):
            if not path.is_file():
                raise MissingBlob(name)
        yield path

    def delete(self, name: str) -> None:
        with disk_errors(self._root):
            self._path(name).unlink(missing_ok=True)

    def listing(self) -> Iterator[Listed]:
        with disk_errors(self._root):
            for folder in sorted(self._root.glob("??")):
                for path in sorted(folder.iterdir()):
                    status = path.stat()
                    yield Listed(path.name, status.st_size, status.st_mtime)

    def _path(self, name: str) -> Path:
        return Path(self._location(name))

    def _location(self, name: str) -> str:
        if not NAME.fullmatch(name):
            raise MissingBlob(name)
        return f"{self._root}/{name[:2]}/{name}"

    def _make_durable(self, folder: Path) -> None:
        if folder in self._durable and folder.is_dir():
            return
        if folder != self._root.parent:
            self._make_durable(folder.parent)
        elif folder.is_dir():
            return  # the data folder was given to us, and we may not be able to open its parent
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        sync(folder.parent)
        self._durable.add(folder)

    @contextmanager
    def _draft(self, name: str, *, keep_cached: bool = True) -> Iterator[Path]:
        """A path to fill, which then becomes the blob in one step. It also fixes a damaged one."""
        draft, path = self._spool / secrets.token_hex(16), self._location(name)
        folder = self._folder(name[:2])
        with disk_errors(self._root):
            self._make_durable(folder)
            if not self._spool.is_dir():
                self._spool.mkdir(exist_ok=True, mode=0o700)
            try:
                yield draft
                draft.chmod(0o600)
                sync(draft, keep_cached=keep_cached)
                os.replace(draft, path)  # noqa: PTH105 - a Path costs as much again
                sync(folder)
            finally:
                draft.unlink(missing_ok=True)
