"""Walks a folder tree in sorted order, one folder at a time."""

import os
from collections.abc import Iterator
from pathlib import Path

from fisherline.errors import Refused

MAX_FOLDER_DEPTH = 32

_LITTER = frozenset(
    {"thumbs.db", "desktop.ini", "__macosx", "$recycle.bin", "system volume information", "@eadir"}
)


def walk(folder: Path, visited: set[str], depth: int = 0) -> Iterator[Path | Refused]:
    """A folder's files, then those of its subfolders, without hidden and system files.

    `visited` gathers the folders' real paths, so links lead to no folder twice.
    """
    real = os.path.realpath(folder)
    if real in visited:
        return
    visited.add(real)
    if depth > MAX_FOLDER_DEPTH:
        yield Refused(folder, f"is over {MAX_FOLDER_DEPTH} folders deep. Name it directly.")
        return
    try:
        with os.scandir(folder) as listing:
            entries = sorted(
                (_is_folder(entry), entry.is_symlink(), entry.name)
                for entry in listing
                if not entry.name.startswith((".", "~$")) and entry.name.lower() not in _LITTER
            )
    except OSError as error:
        yield Refused(folder, f"cannot be read: {error.strerror}.")
        return
    for is_folder, _, name in entries:
        if is_folder:
            yield from walk(folder / name, visited, depth + 1)
        else:
            yield folder / name


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False
