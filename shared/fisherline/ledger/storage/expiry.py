"""Finding the cases whose retention period has ended, and letting their blobs go."""

from collections.abc import Collection, Iterator

from sqlalchemy import ColumnElement, delete, exists, select, tuple_, update

from fisherline.domain.deliveries import DeliveryState
from fisherline.domain.lifecycle import State
from fisherline.domain.verdicts import Outcome
from fisherline.ledger.database import Ledger
from fisherline.ledger.reporting.outbox import UNSENT
from fisherline.ledger.schema.monitoring import diagnoses
from fisherline.ledger.schema.reporting import deliveries, order_ties, orders
from fisherline.ledger.schema.screening import cases, events, inputs, runs
from fisherline.ledger.schema.storage import IS_PLACEHOLDER, pictures
from fisherline.ledger.screening import cases as case_moves
from fisherline.ledger.storage import deletions
from fisherline.ledger.storage.blob_references import ROWS_AT_ONCE
from fisherline.ledger.transaction import Transaction

_RELEASED = "Its retention period ended, so its images are no longer kept."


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


def old_cases(ledger: Ledger, cutoff: float) -> Iterator[set[int]]:
    """Ids of cases that were opened before `cutoff`, some at a time. Ids rise with time."""
    after = 0
    while True:
        following = select(cases.c.id, cases.c.received_at).where(
            cases.c.id > after, ~IS_PLACEHOLDER
        )
        with ledger.read() as tx:
            rows = tx.execute(following.order_by(cases.c.id).limit(ROWS_AT_ONCE)).all()
        if not (old := {case_id for case_id, received_at in rows if received_at < cutoff}):
            return
        yield old
        after = rows[-1].id


def expired(tx: Transaction, case_ids: Collection[int], cutoff: float) -> set[int]:
    """Those of the cases that are finished, and to which nothing has happened since `cutoff`."""
    # Conditions are selected and not filtered on, so that each table is read by its case ids.
    is_finished = (cases.c.state == State.WITHDRAWN) | (
        (cases.c.state == State.DECIDED) & (cases.c.outcome != Outcome.FAILED)
    )
    return _without_reason_to_stay(
        tx,
        case_ids,
        (cases.c.id, ~is_finished | (cases.c.decided_at >= cutoff)),
        (inputs.c.case_id, inputs.c.received_at >= cutoff),
        (events.c.case_id, (events.c.at >= cutoff) & (events.c.what != _RELEASED)),
        (runs.c.case_id, case_moves.OPEN_RUN),
        (deliveries.c.case_id, UNSENT & (deliveries.c.state != DeliveryState.WAITING)),
    )


def expired_whole(tx: Transaction, case_ids: Collection[int], cutoff: float) -> set[int]:
    """Those of the `expired` that take no more inputs, and owe no report."""
    its_order = orders.c.id == order_ties.c.order_id
    return _without_reason_to_stay(
        tx,
        expired(tx, case_ids, cutoff),
        (cases.c.id, case_moves.is_open(tx)),
        (deliveries.c.case_id, UNSENT | (deliveries.c.delivered_at >= cutoff)),
        (diagnoses.c.case_id, diagnoses.c.recorded_at >= cutoff),
        (order_ties.c.case_id, exists().where(its_order, orders.c.received_at >= cutoff)),
    )


def _without_reason_to_stay(
    tx: Transaction,
    case_ids: Collection[int],
    *reasons: tuple[ColumnElement[int], ColumnElement[bool]],
) -> set[int]:
    left = set(case_ids)
    for case_id, reason_to_stay in reasons:
        rows = tx.execute(select(case_id, reason_to_stay).where(tx.among(case_id, left)))
        left -= {found for found, stays in rows if stays}
    return left


def lock(tx: Transaction, case_ids: Collection[int]) -> None:
    """So that none of the cases changes, or comes to owe a report."""
    case_moves.lock(tx, tx.among(cases.c.id, case_ids))
    tx.advisory_lock("verdicts")  # under which reports are queued


def release(tx: Transaction, case_ids: Collection[int], cutoff: float) -> int:
    """Take the blobs from those of the cases that have expired. Returns how many there were."""
    lock(tx, case_ids)
    case_ids = expired(tx, case_ids, cutoff)
    theirs = tx.among(inputs.c.case_id, case_ids)
    had = tx.execute(select(inputs.c.case_id, inputs.c.blob).where(theirs)).all()
    tx.execute(update(inputs).where(theirs).values(blob=None))
    shown = delete(pictures).where(tx.among(pictures.c.case_id, case_ids))
    had = [*had, *tx.execute(shown.returning(pictures.c.case_id, pictures.c.blob))]
    released = {case_id for case_id, blob in had if blob}
    case_moves.note(tx, released, _RELEASED)
    deletions.add(tx, {blob for _, blob in had if blob})
    return len(released)
