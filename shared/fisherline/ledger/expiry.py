"""Finding the cases whose retention period has ended, and letting their blobs go."""

from collections.abc import Collection, Iterator

from sqlalchemy import delete, exists, func, select, tuple_, update

from fisherline.domain.lifecycle import State
from fisherline.domain.verdicts import Outcome
from fisherline.ledger import cases as case_moves
from fisherline.ledger import discards
from fisherline.ledger.database import Ledger
from fisherline.ledger.holdings import ROWS_AT_ONCE
from fisherline.ledger.outbox import UNSENT
from fisherline.ledger.schema.reporting import deliveries
from fisherline.ledger.schema.screening import cases, events, inputs, runs
from fisherline.ledger.schema.storage import pictures
from fisherline.ledger.transaction import Transaction


def with_old_blobs(ledger: Ledger, cutoff: float) -> Iterator[set[int]]:
    """Ids of cases that still have a blob from before `cutoff`, some at a time, with repeats."""
    for table in (inputs, pictures):
        order = (table.c.received_at, table.c.case_id)
        old = select(*order).where(table.c.blob.is_not(None), table.c.received_at < cutoff)
        rest = old
        while True:
            with ledger.read() as tx:
                rows = tx.execute(rest.order_by(*order).limit(ROWS_AT_ONCE)).all()
            if not rows:
                break
            yield {case_id for _, case_id in rows}
            rest = old.where(tuple_(*order) > tuple(rows[-1]))


def expired(tx: Transaction, case_ids: Collection[int], cutoff: float) -> set[int]:
    """Those of the cases that are finished, and to which nothing has happened since `cutoff`."""
    query = select(cases.c.id, cases.c.state, cases.c.outcome).where(
        tx.among(cases.c.id, case_ids),
        func.coalesce(cases.c.decided_at, cases.c.received_at) < cutoff,
        ~exists().where(inputs.c.case_id == cases.c.id, inputs.c.received_at >= cutoff),
        ~exists().where(events.c.case_id == cases.c.id, events.c.at >= cutoff),
    )
    # States are compared here, so that every table is read through its index of cases.
    finished = {
        case_id
        for case_id, state, outcome in tx.execute(query)
        if state == State.WITHDRAWN or (state == State.DECIDED and outcome != Outcome.FAILED)
    }
    for table, is_open in ((runs, case_moves.OPEN_RUN), (deliveries, UNSENT)):
        work = select(table.c.case_id, is_open).where(tx.among(table.c.case_id, finished))
        finished -= {case_id for case_id, unfinished in tx.execute(work) if unfinished}
    return finished


def release(tx: Transaction, case_ids: Collection[int], cutoff: float) -> int:
    """Take the blobs from those of the cases that have expired. Returns how many there were."""
    case_moves.lock(tx, tx.among(cases.c.id, case_ids))
    tx.take_turn("verdicts")  # under which reports are queued
    case_ids = expired(tx, case_ids, cutoff)
    theirs = tx.among(inputs.c.case_id, case_ids)
    had = tx.execute(select(inputs.c.case_id, inputs.c.blob).where(theirs)).all()
    tx.execute(update(inputs).where(theirs).values(blob=None))
    shown = delete(pictures).where(tx.among(pictures.c.case_id, case_ids))
    had = [*had, *tx.execute(shown.returning(pictures.c.case_id, pictures.c.blob))]
    released = {case_id for case_id, blob in had if blob}
    case_moves.note(tx, released, "Its retention period ended. Its images and cells were deleted.")
    discards.add(tx, {blob for _, blob in had if blob})
    return len(released)
