"""Backup and restore. A backup is itself a data folder: a ledger on SQLite, and its blobs."""

import fcntl
import shutil
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from fisherline.batching import batched
from fisherline.blobs.hashes import sha256_of
from fisherline.blobs.store import Blobs, MissingBlob
from fisherline.domain.reasons import Code, Reason
from fisherline.durability import sync
from fisherline.errors import FisherlineError, Refused, disk_errors
from fisherline.ledger.storage import blob_references, snapshots
from fisherline.site import LEDGER_FILE, Site
from fisherline.upkeep.deleting import catalogue_pictures
from fisherline.upkeep.verification import READERS

LABEL_FILE = "BACKUP.txt"
_LABEL = "A Fisherline backup. It holds patients' data. `fisherline restore` reads it.\n"
_DRAFT_FOLDER = "draft"


@dataclass(slots=True)
class Copied:
    """Counts of blobs."""

    new: int = 0
    present: int = 0
    lost: int = 0  # missing or damaged where they were to come from
    removed: int = 0  # from the backup, as the ledger no longer needs them


@dataclass(frozen=True, slots=True)
class Restored:
    blobs: Copied
    last_verdict_id: int
    paused: list[str] = field(default_factory=list)


def back_up(site: Site, folder: Path) -> Copied:
    """Make or update a backup of a live site. The earlier one stays whole until this one is."""
    kept, draft = Site.in_folder(folder), Site.in_folder(folder / _DRAFT_FOLDER)
    with disk_errors(folder):
        _prepare(folder)
    with disk_errors(folder), _locked(folder, fcntl.LOCK_EX), closing(kept.ledger):
        shutil.rmtree(draft.settings.data_dir, ignore_errors=True)
        try:
            with closing(draft.ledger):
                snapshots.save(site.ledger, draft.ledger)
                _require_same_site(draft, kept)
                copied = _copy_blobs(draft, site.blobs, kept.blobs, trust_names=True)
            _replace_ledger(draft, kept)
        finally:
            shutil.rmtree(draft.settings.data_dir, ignore_errors=True)
        copied.removed = _prune(kept)
    return copied


def restore(folder: Path, site: Site) -> Restored:
    """Fill an empty site from a backup, which is only read. If cut short, it can be run again."""
    if not all((folder / name).is_file() for name in (LABEL_FILE, LEDGER_FILE)):
        raise Refused(
            folder,
            Reason(
                Code.WRONG_FOLDER,
                "It holds no finished backup.",
                "Name a folder that `backup` has filled.",
            ),
        )
    if site.settings.data_dir.resolve() == folder.resolve():
        raise Refused(
            folder,
            Reason(
                Code.WRONG_FOLDER,
                "It is the data folder.",
                "Restore into another, and keep the backup.",
            ),
        )
    with site.ledger.read() as tx:
        _require_empty(snapshots.is_empty(tx))
    size = (folder / LEDGER_FILE).stat().st_size
    with disk_errors(folder), _locked(folder, fcntl.LOCK_SH), site.spool_folder(size) as scratch:
        # Opening a ledger writes to it, and brings one from an earlier release up to date.
        shutil.copyfile(folder / LEDGER_FILE, scratch / LEDGER_FILE)
        snapshot = Site.in_folder(scratch)
        with closing(snapshot.ledger):
            copied = _copy_blobs(snapshot, Site.in_folder(folder).blobs, site.blobs, False)
            with snapshot.ledger.read() as source, site.ledger.write() as target:
                _require_empty(snapshots.is_empty(target))
                snapshots.copy(source, target)
                return Restored(copied, snapshots.last_verdict_id(target), snapshots.reopen(target))


def _prepare(folder: Path) -> None:
    if (folder / LABEL_FILE).is_file():
        return
    if folder.is_file() or any(each.name != "lost+found" for each in folder.glob("*")):
        raise Refused(
            folder,
            Reason(
                Code.WRONG_FOLDER,
                "It is neither an empty folder nor a backup.",
                "Name a new folder.",
            ),
        )
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    (folder / LABEL_FILE).touch(mode=0o600)
    (folder / LABEL_FILE).write_text(_LABEL, encoding="utf-8")


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    """The system drops the lock when its process ends, however it ends."""
    with (folder / LABEL_FILE).open("r+b" if how == fcntl.LOCK_EX else "rb") as label:
        try:
            fcntl.flock(label, how | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise Refused(
                folder,
                Reason(Code.FOLDER_IN_USE, "It is in use by another backup or restore.", "Wait."),
            ) from error
        yield


def _require_same_site(draft: Site, kept: Site) -> None:
    """A wrong setting must not replace a good backup with that of an empty site."""
    if not kept.ledger.exists():
        return
    with draft.ledger.read() as later, kept.ledger.read() as earlier:
        if not snapshots.continues(later, earlier):
            raise Refused(
                kept.settings.data_dir,
                Reason(
                    Code.WRONG_FOLDER,
                    "It holds cases or verdicts that this site lacks, and was left as it is.",
                    "Check the settings, or name a new folder.",
                ),
            )


def _require_empty(is_empty: bool) -> None:
    if not is_empty:
        raise FisherlineError(
            "The site has been used, and a restore never overwrites. Set a new data folder or"
            " database, and start no service on it until the restore has ended."
        )


def _copy_blobs(snapshot: Site, source: Blobs, target: Blobs, trust_names: bool) -> Copied:
    """Copy the blobs that a ledger needs, unless the target has them."""
    for _ in catalogue_pictures(snapshot):
        pass
    outcomes = Counter[str]()
    with ThreadPoolExecutor(READERS) as readers:
        for names in blob_references.needed(snapshot.ledger):
            outcomes.update(readers.map(partial(_copy_blob, source, target, trust_names), names))
    return Copied(**outcomes)


def _copy_blob(source: Blobs, target: Blobs, trust_names: bool, name: str) -> str:
    with suppress(MissingBlob), target.as_file(name) as path:
        if trust_names or sha256_of(path) == name:
            return "present"
    with suppress(MissingBlob), source.as_file(name) as path:
        if sha256_of(path) == name:
            target.put_file(path, name)
            return "new"
    return "lost"


def _replace_ledger(draft: Site, kept: Site) -> None:
    folder = kept.settings.data_dir
    kept.ledger.close()
    if (folder / f"{LEDGER_FILE}-wal").exists():  # it would be applied to the new file
        raise Refused(
            folder,
            Reason(
                Code.FOLDER_IN_USE,
                "It is open in another program.",
                "Close that, and back up again.",
            ),
        )
    (draft.settings.data_dir / LEDGER_FILE).replace(folder / LEDGER_FILE)
    sync(folder)


def _prune(kept: Site) -> int:
    """What retention deleted from the site goes from the backup too."""
    removed = 0
    for some in batched((each.name for each in kept.blobs.listing()), blob_references.ROWS_AT_ONCE):
        with kept.ledger.read() as tx:
            unneeded = blob_references.unneeded(tx, some)
        for name in unneeded:
            kept.blobs.delete(name)
        removed += len(unneeded)
    return removed
