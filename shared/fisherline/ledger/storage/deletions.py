"""Deleting blobs safely, although the same bytes may be sent again at any instant.

A blob that nothing needs is first recorded here. It is deleted `GRACE_SECONDS` later, if nothing
needs it then and nobody has stored it again. So a writer who began before the record has that long
to commit, and one who begins after it takes the record away first.
"""

from collections.abc import Collection

from sqlalchemy import ColumnElement, bindparam, delete, func, select, update

from fisherline.ledger.schema.storage import discards
from fisherline.ledger.storage.blob_references import unneeded
from fisherline.ledger.transaction import Transaction

GRACE_SECONDS = 86_400
DELETING_LEASE_SECONDS = 3600
_AT_ONCE = 0.0

_LISTED = select(discards.c.blob).where(discards.c.blob.in_(bindparam("blobs")))


def add(tx: Transaction, blobs: Collection[str]) -> None:
    """Record those of the blobs that nothing needs."""
    rows = [{"blob": blob, "discarded_at": tx.now} for blob in sorted(new_among(tx, blobs))]
    tx.execute_many(tx.upsert(discards).on_conflict_do_nothing(), rows)


def add_at_once(tx: Transaction, blobs: Collection[str]) -> None:
    """As `add`, with no grace: for an erased patient's, which nobody is expected to send now."""
    rows = [{"blob": blob, "discarded_at": _AT_ONCE} for blob in sorted(unneeded(tx, blobs))]
    sooner = {"discarded_at": _AT_ONCE}
    tx.execute_many(
        tx.upsert(discards).on_conflict_do_update(index_elements=["blob"], set_=sooner), rows
    )


def take_over_at_once(tx: Transaction) -> None:
    """An erasure does not wait for the lease of a process that may have been killed."""
    tx.execute(
        update(discards).where(discards.c.discarded_at == _AT_ONCE).values(deleting_since=None)
    )


def new_among(tx: Transaction, blobs: Collection[str]) -> set[str]:
    """Those of the blobs that `add` would record."""
    known = tx.execute(select(discards.c.blob).where(tx.among(discards.c.blob, blobs))).scalars()
    return unneeded(tx, set(blobs).difference(known))


def has_any(tx: Transaction, blobs: Collection[str]) -> bool:
    return bool(tx.run(_LISTED, blobs=list(blobs)))


def cancel_deletion(tx: Transaction, blobs: Collection[str]) -> bool:
    """Call off the deletion of blobs. False if one is being deleted at this moment."""
    tx.execute(delete(discards).where(tx.among(discards.c.blob, blobs), _not_being_deleted(tx)))
    return not has_any(tx, blobs)


def count_due(tx: Transaction) -> int:
    return int(tx.execute(select(func.count(discards.c.blob)).where(_due(tx))).scalar_one())


def due(tx: Transaction, limit: int) -> list[str]:
    oldest = select(discards.c.blob).where(_due(tx)).order_by(discards.c.discarded_at)
    return list(tx.execute(oldest.limit(limit)).scalars())


def begin_deleting(tx: Transaction, blobs: Collection[str]) -> list[str]:
    """Lease those of the blobs that may go now. The pictures' catalogue must be up to date."""
    tx.advisory_lock("discards")
    doomed = unneeded(tx, blobs)
    spared = tx.among(discards.c.blob, set(blobs) - doomed)
    tx.execute(delete(discards).where(spared, _due(tx)))
    leased = update(discards).where(tx.among(discards.c.blob, doomed), _due(tx))
    return list(
        tx.execute(leased.values(deleting_since=tx.now).returning(discards.c.blob)).scalars()
    )


def finish_deleting(tx: Transaction, blobs: Collection[str], since: float) -> None:
    ours = tx.among(discards.c.blob, blobs) & (discards.c.deleting_since == since)
    tx.execute(delete(discards).where(ours))


def _due(tx: Transaction) -> ColumnElement[bool]:
    return (discards.c.discarded_at <= tx.now - GRACE_SECONDS) & _not_being_deleted(tx)


def _not_being_deleted(tx: Transaction) -> ColumnElement[bool]:
    since = discards.c.deleting_since
    return since.is_(None) | (since <= tx.now - DELETING_LEASE_SECONDS)
