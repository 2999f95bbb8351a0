"""A blob store belongs to one ledger. To any other, all that it holds would look like orphans."""

from pathlib import Path
from tempfile import NamedTemporaryFile

from fisherline.blobs.store import MissingBlob
from fisherline.errors import FisherlineError, disk_errors
from fisherline.site import Site

OWNER_BLOB = "0" * 64  # the one blob that is not named by its hash


class ForeignStore(FisherlineError):
    """Nothing may be deleted from this store."""


def claimed_at(site: Site, identity: str) -> float | None:
    """Since when the store has been this ledger's. None if it is nobody's."""
    try:
        owner, _, since = site.blobs.read(OWNER_BLOB).partition(b" ")
    except MissingBlob:
        return None
    if owner != identity.encode():
        raise ForeignStore(
            "Nothing was deleted: the blob store belongs to another ledger, or to this one before"
            " it was restored. Check database_url, data_dir and storage.url. If no other ledger"
            " uses the store any more, run `fisherline retention --adopt`."
        )
    return float(since)


def claim(site: Site, identity: str) -> float:
    """Make a store that is nobody's this ledger's, and return since when it has been."""
    if since := claimed_at(site, identity):
        return since
    now = site.ledger.clock()
    # Not `Site.spool_folder`, which refuses when the disk is nearly full and retention is needed.
    with disk_errors("The temporary folder"), NamedTemporaryFile() as note:
        note.write(f"{identity} {now}".encode())
        note.flush()
        site.blobs.put_file(Path(note.name), OWNER_BLOB)
    return now


def disown(site: Site) -> None:
    """Leave the store to the next ledger that claims it."""
    site.blobs.delete(OWNER_BLOB)
