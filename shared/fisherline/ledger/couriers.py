"""The outbox as couriers drain it: a lease on a destination, and each attempt to deliver.

Nothing here depends on a courier staying alive. An attempt is recorded before it is made, and
a report's bytes are stored before they are first sent.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Select, bindparam, delete, exists, insert, or_, select, update

from fisherline.domain.deliveries import DeliveryState, Form, Occasion, backoff_seconds
from fisherline.ledger import cases as case_moves
from fisherline.ledger import outbox
from fisherline.ledger.schema.reporting import deliveries, delivery_parts, destinations
from fisherline.ledger.schema.screening import cases
from fisherline.ledger.transaction import Transaction

LEASE_SECONDS = 10
LONGEST_WAIT_FOR_A_PEER_SECONDS = 30
LONGEST_WAIT_AFTER_REJECTION_SECONDS = 3600

_PENDING = deliveries.c.state == DeliveryState.PENDING


@dataclass(frozen=True, slots=True)
class Due:
    id: int
    destination: str
    form: Form
    case_id: int
    verdict_id: int
    occasion: Occasion
    report_id: str | None  # None until it is rendered


@dataclass(frozen=True, slots=True)
class Parcel:
    """A rendered report."""

    report_id: str
    supersedes: str | None
    parts: Sequence[bytes]


@dataclass(frozen=True, slots=True)
class Failure:
    cause: str
    answered: bool  # the peer is well, and rejects this report
    exposed: bool  # the peer has some of it, or may have


def take(tx: Transaction, destination: str, courier: str) -> bool:
    """Become the one courier of a destination, unless another is."""
    lease = {"courier": courier, "lease_expires_at": tx.now + LEASE_SECONDS}
    free = update(destinations).where(destinations.c.name == destination, _free_for(tx, courier))
    return bool(tx.execute(free.values(lease)).rowcount)


def renew(tx: Transaction, courier: str) -> None:
    held = update(destinations).where(destinations.c.courier == courier)
    tx.execute(held.values(lease_expires_at=tx.now + LEASE_SECONDS))


def release(tx: Transaction, destination: str, courier: str) -> None:
    held = (destinations.c.name == destination) & (destinations.c.courier == courier)
    tx.execute(update(destinations).where(held).values(courier=None))


def next_due(
    tx: Transaction, destination: str, forms: Collection[Form], courier: str
) -> Due | None:
    """The next to send. One that keeps failing holds back only the later reports of its case."""
    ready = select(destinations.c.name).where(
        destinations.c.name == destination,
        ~destinations.c.paused,
        or_(destinations.c.retry_at.is_(None), destinations.c.retry_at <= tx.now),
        _free_for(tx, courier),
    )
    if not tx.execute(ready).first():
        return None
    row = tx.connection.execute(
        _NEXT, {"destination": destination, "forms": list(forms), "now": tx.now}
    ).first()
    if row is None:
        return None
    delivery_id, form, case_id, verdict_id, occasion, report_id = row
    return Due(
        delivery_id, destination, Form(form), case_id, verdict_id, Occasion(occasion), report_id
    )


def earlier_reports(tx: Transaction, due: Due) -> list[str]:
    """The ids of the case's reports that the destination has or may have, oldest first."""
    query = select(deliveries.c.report_id).where(_before(due), deliveries.c.exposures > 0)
    return list(tx.execute(query.order_by(deliveries.c.id)).scalars())


def begin(tx: Transaction, due: Due, courier: str, rendered: Parcel | None) -> Parcel | None:
    """Record an attempt, and give what to send. None if things have changed since `next_due`.

    `rendered` is kept if it is the first. Whatever was kept first is what is sent, every time.
    """
    (case,) = case_moves.lock(tx, cases.c.id == due.case_id)
    if case.state in outbox.UNREPORTABLE:
        outbox.keep_back(tx, [due.case_id])
    ours = exists().where(
        destinations.c.name == due.destination,
        destinations.c.courier == courier,
        ~destinations.c.paused,
    )
    this = deliveries.c.id == due.id
    attempt = {"attempts": deliveries.c.attempts + 1, "exposures": deliveries.c.exposures + 1}
    begun = update(deliveries).where(this, _PENDING, ours).values(attempt)
    row = tx.execute(begun.returning(deliveries.c.report_id, deliveries.c.supersedes)).first()
    if row is None:
        return None
    if row.report_id:
        parts = select(delivery_parts.c.content).where(delivery_parts.c.delivery_id == due.id)
        kept = tx.execute(parts.order_by(delivery_parts.c.number)).scalars().all()
        return Parcel(row.report_id, row.supersedes, kept)
    assert rendered is not None
    identity = {"report_id": rendered.report_id, "supersedes": rendered.supersedes}
    tx.execute(update(deliveries).where(this).values(identity))
    tx.execute_many(
        insert(delivery_parts),
        [{"delivery_id": due.id, "number": n, "content": c} for n, c in enumerate(rendered.parts)],
    )
    outbox.cancel(tx, _before(due))  # a dead letter must never be replayed after its amendment
    return rendered


def succeed(tx: Transaction, due: Due) -> None:
    """The peer confirmed it. That stands even if the delivery was cancelled meanwhile."""
    confirmed = (
        update(deliveries)
        .where(deliveries.c.id == due.id, deliveries.c.delivered_at.is_(None))
        .values(state=DeliveryState.DELIVERED, delivered_at=tx.now, last_error=None)
    )
    created_at = tx.execute(confirmed.returning(deliveries.c.created_at)).scalar()
    tx.execute(delete(delivery_parts).where(delivery_parts.c.delivery_id == due.id))
    _update_destination(tx, due, failures=0, retry_at=None, last_success_at=tx.now)
    if created_at is not None:
        tx.tally("deliveries", destination=due.destination, result="delivered")
        tx.observe("delivery_seconds", tx.now - created_at, destination=due.destination)


def fail(tx: Transaction, due: Due, courier: str, failure: Failure, max_strikes: int) -> None:
    """A peer that is away costs a report nothing, unless it has taken others between the tries."""
    this = deliveries.c.id == due.id
    delivery = tx.execute(select(deliveries).where(this).with_for_update(key_share=True)).one()
    peer = tx.execute(select(destinations).where(destinations.c.name == due.destination)).one()
    if peer.courier != courier:
        return  # it was taken for dead, and what it knows is out of date
    singled_out = bool(delivery.failed_at) and (peer.last_success_at or 0) > delivery.failed_at
    strikes = delivery.strikes + (failure.answered or singled_out)
    wait = backoff_seconds(max(strikes, 1), LONGEST_WAIT_AFTER_REJECTION_SECONDS)
    exposures = delivery.exposures - (not failure.exposed)
    tx.execute(
        update(deliveries)
        .where(this)
        .values(strikes=strikes, exposures=exposures, due_at=tx.now + wait, failed_at=tx.now)
    )
    failures = 0 if failure.answered else peer.failures + 1
    pause = backoff_seconds(failures, LONGEST_WAIT_FOR_A_PEER_SECONDS) if failures else 0
    _update_destination(tx, due, failures=failures, retry_at=tx.now + pause)
    state = DeliveryState.DEAD if strikes >= max_strikes else DeliveryState.PENDING
    _record_error(tx, due, state, failure.cause)


def give_up(tx: Transaction, due: Due, cause: str) -> None:
    """It cannot be rendered, so it is a dead letter without being sent."""
    _record_error(tx, due, DeliveryState.DEAD, cause)


def drop(tx: Transaction, due: Due) -> None:
    """There is nothing to send."""
    outbox.cancel(tx, deliveries.c.id == due.id)


def _record_error(tx: Transaction, due: Due, state: DeliveryState, cause: str) -> None:
    cause = "".join(each if each.isprintable() else " " for each in cause)  # a peer's words
    pending = update(deliveries).where(deliveries.c.id == due.id, _PENDING)
    tx.execute(pending.values(state=state, last_error=cause))
    _update_destination(tx, due, last_error=cause, last_error_at=tx.now)
    result = "dead" if state is DeliveryState.DEAD else "retried"
    tx.tally("deliveries", destination=due.destination, result=result)


def _update_destination(tx: Transaction, due: Due, **values: object) -> None:
    tx.execute(update(destinations).where(destinations.c.name == due.destination).values(values))


def _free_for(tx: Transaction, courier: str) -> ColumnElement[bool]:
    holder = destinations.c.courier
    return or_(holder.is_(None), holder == courier, destinations.c.lease_expires_at < tx.now)


def _before(due: Due) -> ColumnElement[bool]:
    same_way = (deliveries.c.destination == due.destination) & (deliveries.c.form == due.form)
    return (deliveries.c.case_id == due.case_id) & same_way & (deliveries.c.id < due.id)


def _next() -> Select[*tuple[Any, ...]]:
    earlier = deliveries.alias()
    held_back = exists().where(
        earlier.c.case_id == deliveries.c.case_id,
        earlier.c.destination == deliveries.c.destination,
        earlier.c.form == deliveries.c.form,
        earlier.c.id < deliveries.c.id,
        (earlier.c.state == DeliveryState.PENDING).is_(True),  # so it is found by its case
    )
    columns = ("id", "form", "case_id", "verdict_id", "occasion", "report_id")
    return (
        select(*(deliveries.c[name] for name in columns))
        .where(_PENDING, deliveries.c.destination == bindparam("destination"), ~held_back)
        .where(deliveries.c.form.in_(bindparam("forms", expanding=True)))
        .where(deliveries.c.due_at <= bindparam("now"))
        .order_by(deliveries.c.attempts, deliveries.c.due_at, deliveries.c.id)
        .limit(1)
    )


_NEXT = _next()
