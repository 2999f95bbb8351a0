"""Deleting the blobs that the ledger has let go, in steps that may be repeated or killed."""

from collections.abc import Collection, Iterator, Mapping
from itertools import accumulate

from fisherline.blobs.store import MissingBlob
from fisherline.ledger.screening import runs
from fisherline.ledger.screening.verdicts import Result
from fisherline.ledger.storage import blob_references, deletions, table_blobs
from fisherline.site import Site

BLOBS_DELETED_AT_ONCE = 100


def catalogue_pictures(site: Site) -> Iterator[None]:
    """Bring the ledger's list of pictures up to date, in steps."""
    more = True
    while more:
        with site.ledger.write() as tx:
            more = blob_references.catalogue(tx)
        yield


def delete_due(site: Site) -> Iterator[int]:
    """Each step gives how many it has deleted."""
    while True:
        with site.ledger.read() as tx:
            due = deletions.due(tx, BLOBS_DELETED_AT_ONCE)
        if not due:
            return
        yield from (0 for _ in catalogue_pictures(site))
        yield _delete_some(site, due)


def _delete_some(site: Site, due: list[str]) -> int:
    with site.ledger.write() as tx:
        leased, since = deletions.begin_deleting(tx, due), tx.now
    deleted = []
    for blob in leased:
        if site.ledger.clock() - since > deletions.DELETING_LEASE_SECONDS / 2:
            break  # this process was frozen, and the rest may have been stored again since
        site.blobs.delete(blob)
        deleted.append(blob)
    with site.ledger.write() as tx:
        deletions.finish_deleting(tx, deleted, since)
    return len(deleted)


def delete_late_pictures(site: Site, results: Mapping[int, Result]) -> None:
    """For a worker whose results, by run, were not all taken: a case may have been erased."""
    with site.ledger.write() as tx:
        gone = runs.erased(tx, results)
        pictures = {name for run_id in gone for name in results[run_id].screening.pictures}
        deletions.add_at_once(tx, pictures)
    if pictures:
        sum(delete_due(site))


def repack(site: Site, blobs: Collection[str]) -> None:
    """Give the specimens that still use these tables' blobs new ones, with only their rows."""
    with site.ledger.read() as tx:
        in_use = table_blobs.slices(tx, blobs)
    for old, used in in_use.items():
        try:
            content = site.blobs.read(old)
        except MissingBlob:
            continue  # `verify` reports it
        slices = sorted(used)
        packed = b"".join(content[offset : offset + length] for offset, length in slices)
        if packed != content:
            offsets = dict(zip(slices, accumulate((n for _, n in slices), initial=0), strict=False))
            new = site.blobs.put(packed)
            with site.ledger.write() as tx:
                table_blobs.move(tx, old, new, offsets)
                deletions.add(tx, [old, new])
