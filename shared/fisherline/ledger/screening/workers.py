"""Which worker processes are alive, and which of them cannot work."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, delete, select, update

from fisherline.domain.cases import Kind
from fisherline.ledger.schema.operations import workers
from fisherline.ledger.transaction import Transaction

HEARTBEAT_SECONDS = 10
SILENCE_SECONDS = 3 * HEARTBEAT_SECONDS


def beat(tx: Transaction, name: str, kinds: Collection[Kind]) -> None:
    tx.execute(
        tx.upsert(workers)
        .values(name=name, kinds=",".join(kinds), seen_at=tx.now)
        .on_conflict_do_update(index_elements=["name"], set_={"seen_at": tx.now})
    )


def note_trouble(tx: Transaction, name: str, kinds: Collection[Kind], cause: str) -> None:
    """The worker had to give runs back. `cause` names no patient."""
    beat(tx, name, kinds)
    tx.execute(
        update(workers).where(workers.c.name == name).values(trouble=cause, troubled_at=tx.now)
    )


def forget(tx: Transaction, names: Collection[str]) -> None:
    tx.execute(delete(workers).where(tx.among(workers.c.name, names)))


def forget_silent(tx: Transaction) -> None:
    tx.execute(delete(workers).where(~_is_recent(tx, workers.c.seen_at)))


def alive(tx: Transaction) -> dict[str, list[Kind]]:
    """The kinds that each live worker process screens."""
    heard = select(workers).where(_is_recent(tx, workers.c.seen_at))
    rows = tx.execute(heard.order_by(workers.c.name))
    return {row.name: [Kind(kind) for kind in row.kinds.split(",")] for row in rows}


def troubles(tx: Transaction) -> list[str]:
    """The cause, for each process that has given runs back lately."""
    troubled = select(workers.c.trouble).where(_is_recent(tx, workers.c.troubled_at))
    return list(tx.execute(troubled.order_by(workers.c.name)).scalars())


def _is_recent(tx: Transaction, moment: ColumnElement[float]) -> ColumnElement[bool]:
    return moment.between(tx.now - SILENCE_SECONDS, tx.horizon)
