"""Which files of a watched folder have been read, so that none is read twice."""

import hashlib
from collections.abc import Collection, Mapping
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


class Read(NamedTuple):
    version: str  # empty for a file that a manifest lists and that was missing
    read_with: str  # the manifest that lists it, or else its own name
    unplaced: bool = False  # it was refused, and a file that comes beside it may show its case


def of_folder(tx: Transaction, folder: str) -> dict[str, Read]:
    rows = tx.execute(select(watched_files).where(watched_files.c.folder == folder))
    return {fsdecode(r.name): Read(r.version, fsdecode(r.read_with), r.unplaced) for r in rows}


def remember(tx: Transaction, folder: str, files: Mapping[str, Read]) -> None:
    insert = tx.upsert(watched_files)
    tx.execute_many(
        insert.on_conflict_do_update(
            index_elements=["folder", "name_sha256"],
            set_={name: insert.excluded[name] for name in Read._fields},
        ),
        [
            {
                "folder": folder,
                "name_sha256": _hash(name),
                "name": fsencode(name),
                "version": read.version,
                "read_with": fsencode(read.read_with),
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
    return hashlib.sha256(fsencode(name)).hexdigest()
