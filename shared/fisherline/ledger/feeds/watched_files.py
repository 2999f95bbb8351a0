"""Which files of a watched folder have been read, so that none is read twice."""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from os import fsdecode, fsencode
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import delete, exists, select, update

from fisherline.domain.lifecycle import State
from fisherline.ledger.schema.batches import watched_files
from fisherline.ledger.schema.screening import IS_THE_SITES, cases, inputs
from fisherline.ledger.screening import cases as case_moves
from fisherline.ledger.transaction import Transaction

_MOUNT_OF = "mount of "  # before a folder's path, which no absolute path can be mistaken for
_ERASED = "\0"  # before the hash of a name that is erased, when no file has that name


class Read(NamedTuple):
    version: str  # empty for a file that a manifest lists and that was missing
    read_with: str  # the manifest that lists it, or else its own name
    unplaced: bool = False  # it was refused, and a file that comes beside it may show its case
    is_erased: bool = False  # it has had an erased patient's data, so its name is not kept


def of_folder(tx: Transaction, folder: str, present: Collection[str] = ()) -> dict[str, Read]:
    """A file whose name is erased is known again by its hash, among those that are `present`."""
    rows = tx.execute(select(watched_files).where(watched_files.c.folder == folder)).all()
    by_hash = {} if all(row.name for row in rows) else {_hash(name): name for name in present}
    found = {}
    for row in rows:
        name = fsdecode(row.name) or by_hash.get(row.name_sha256, _ERASED + row.name_sha256)
        read_with = fsdecode(row.read_with) or name
        found[name] = Read(row.version, read_with, row.unplaced, is_erased=not row.name)
    return found


def named(tx: Transaction, known: Collection[str]) -> Iterator[tuple[str, str]]:
    """The folder and name of every file. An erased name is given only if it is `known`."""
    by_hash = {_hash(name): name for name in known}
    files = select(*watched_files.c["folder", "name", "name_sha256"])
    for row in tx.execute(files.where(~watched_files.c.folder.startswith(_MOUNT_OF))):
        if name := fsdecode(row.name) or by_hash.get(row.name_sha256):
            yield row.folder, name


def erase_names(tx: Transaction, folder: str, names: Collection[str]) -> None:
    """The files still count as read."""
    in_folder = update(watched_files).where(watched_files.c.folder == folder)
    theirs = in_folder.where(tx.among(watched_files.c.name_sha256, list(map(_hash, names))))
    tx.execute(theirs.values(name=b"", read_with=b"", unplaced=False))
    listed = in_folder.where(watched_files.c.read_with.in_(list(map(fsencode, names))))
    tx.execute(listed.values(read_with=b""))


def remember(tx: Transaction, folder: str, files: Mapping[str, Read]) -> None:
    insert = tx.upsert(watched_files)
    tx.execute_many(
        insert.on_conflict_do_update(
            index_elements=["folder", "name_sha256"],
            set_={name: insert.excluded[name] for name in ("version", "read_with", "unplaced")},
        ),
        [
            {
                "folder": folder,
                "name_sha256": _hash(name),
                "name": b"" if read.is_erased else fsencode(name),
                "version": read.version,
                "read_with": b"" if read.is_erased else fsencode(read.read_with),
                "unplaced": read.unplaced,
            }
            for name, read in sorted(files.items())
        ],
    )


def forget(tx: Transaction, folder: str, names: Collection[str]) -> None:
    of_names = tx.among(watched_files.c.name_sha256, [_hash(name) for name in names])
    tx.execute(delete(watched_files).where(watched_files.c.folder == folder, of_names))


def mount_point(tx: Transaction, folder: str) -> Path | None:
    """Of the file system that the folder was last seen on."""
    return next(map(Path, of_folder(tx, _MOUNT_OF + folder)), None)


def remember_mount_point(tx: Transaction, folder: str, path: Path) -> None:
    tx.execute(delete(watched_files).where(watched_files.c.folder == _MOUNT_OF + folder))
    remember(tx, _MOUNT_OF + folder, {str(path): Read("", "")})


def freeze_in(
    tx: Transaction, seconds: float, keys: Collection[str], sources: Collection[str]
) -> None:
    """Set how long the collecting cases wait that have these keys, or inputs from these files."""
    from_files = exists().where(inputs.c.case_id == cases.c.id, tx.among(inputs.c.source, sources))
    theirs = tx.among(cases.c.key, keys) | from_files
    rows = case_moves.lock(tx, (cases.c.state == State.COLLECTING) & IS_THE_SITES & theirs)
    chosen = tx.among(cases.c.id, [row.id for row in rows])
    tx.execute(update(cases).where(chosen).values(freeze_at=tx.now + seconds))


def _hash(name: str) -> str:
    return name[1:] if name.startswith(_ERASED) else hashlib.sha256(fsencode(name)).hexdigest()
