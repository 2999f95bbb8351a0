"""Files that a feed refused, and how far an operator has looked through them."""

from dataclasses import dataclass

from sqlalchemy import func, select

from fisherline.domain.reasons import Reason
from fisherline.ledger.schema.access import refusals_seen
from fisherline.ledger.schema.screening import refusals
from fisherline.ledger.transaction import Transaction


@dataclass(frozen=True, slots=True)
class Refusal:
    id: int
    at: float
    feed: str
    source: str
    cause: str
    reason_code: str


def add(tx: Transaction, feed: str, source: str, reason: Reason) -> None:
    """List something that was accepted, but did not have its usual effect."""
    row = {"at": tx.now, "feed": feed, "source": source, "cause": str(reason)}
    tx.insert_rows(refusals, [row | {"reason_code": reason.code}])


def latest(tx: Transaction, limit: int, before: int | None = None, skip: int = 0) -> list[Refusal]:
    """Newest first, with ids below `before`."""
    query = select(refusals).order_by(refusals.c.id.desc()).offset(skip).limit(limit)
    if before is not None:
        query = query.where(refusals.c.id < before)
    return [Refusal(**row) for row in tx.execute(query).mappings()]


def last_seen(tx: Transaction) -> int:
    return int(tx.execute(select(func.max(refusals_seen.c.refusal_id))).scalar() or 0)


def unseen_times(tx: Transaction, at_most: int) -> list[float]:
    """When each that no operator has seen was refused, the latest first."""
    unseen = select(refusals.c.at).where(refusals.c.id > last_seen(tx))
    return list(tx.execute(unseen.order_by(refusals.c.id.desc()).limit(at_most)).scalars())


def mark_seen(tx: Transaction, up_to: int) -> bool:
    """False if there is no such refusal, so that none can be dismissed before it happens."""
    if not tx.execute(select(refusals.c.id).where(refusals.c.id == up_to)).first():
        return False
    tx.execute(tx.upsert(refusals_seen).values(refusal_id=up_to).on_conflict_do_nothing())
    return True
