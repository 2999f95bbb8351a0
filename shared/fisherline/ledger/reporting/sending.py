"""The outbox as couriers drain it: a lease on a destination, and each attempt to deliver.

Nothing here depends on a courier staying alive. An attempt is recorded before it is made, and
a report's bytes are stored before they are first sent. Deliveries are begun and settled in
batches, and only `to_send` is asked for each.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import (
    ColumnElement,
    FromClause,
    Select,
    and_,
    bindparam,
    delete,
    exists,
    insert,
    or_,
    select,
    update,
)

from fisherline.domain.cases import Patient
from fisherline.domain.deliveries import DeliveryState, Form, Occasion, backoff_seconds
from fisherline.domain.verdicts import Verdict
from fisherline.ledger.orders import orders
from fisherline.ledger.orders.orders import MatchedOrder
from fisherline.ledger.reporting import outbox, silence
from fisherline.ledger.schema.reporting import deliveries, delivery_parts, destinations
from fisherline.ledger.schema.screening import cases, verdicts
from fisherline.ledger.screening import cases as case_moves
from fisherline.ledger.screening import verdicts as case_verdicts
from fisherline.ledger.transaction import Transaction

LEASE_SECONDS = 10
LONGEST_WAIT_FOR_A_PEER_SECONDS = 30
LONGEST_WAIT_AFTER_REJECTION_SECONDS = 3600

_PENDING = deliveries.c.state == DeliveryState.PENDING
_OURS = exists().where(
    destinations.c.name == deliveries.c.destination,
    destinations.c.courier == bindparam("courier"),
    ~destinations.c.paused,
    ~silence.IS_ON,
)


@dataclass(frozen=True, slots=True)
class Due:
    id: int
    destination: str
    form: Form
    case_id: int
    verdict_id: int
    occasion: Occasion
    report_id: str | None  # None until it is rendered
    rejects: int | None  # for a rejection note, the delivery that it takes back


@dataclass(frozen=True, slots=True)
class ReportSource:
    """What a delivery's report is made from, with the patient and orders as they are now."""

    due: Due
    run_id: int
    verdict: Verdict
    patient: Patient
    accession: str
    study_date: str
    orders: Sequence[MatchedOrder]
    # The case's reports that the destination has or may have, oldest first. For a rejection note,
    # only the one that it takes back.
    earlier: Sequence[str]


@dataclass(frozen=True, slots=True)
class RenderedReport:
    """A rendered report."""

    report_id: str
    supersedes: str | None
    parts: Sequence[bytes]


@dataclass(frozen=True, slots=True)
class Failure:
    cause: str
    answered: bool  # the peer is well, and rejects this report
    exposed: bool  # the peer has some of it, or may have
    wait_seconds: float = 0  # for which it has asked to be sent nothing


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
    tx: Transaction, destination: str, forms: Collection[Form], courier: str, limit: int = 1
) -> list[Due]:
    """The next to send, in order. A pending report holds back only the later ones of its case."""
    ready = select(destinations.c.name).where(
        destinations.c.name == destination,
        ~destinations.c.paused,
        ~silence.IS_ON,
        or_(destinations.c.retry_at.is_(None), destinations.c.retry_at <= tx.now),
        _free_for(tx, courier),
    )
    if not tx.execute(ready).first():
        return []
    wanted = {"destination": destination, "forms": list(forms), "now": tx.now, "limit": limit}
    rows = tx.connection.execute(_NEXT, wanted)
    return [
        Due(delivery_id, destination, Form(form), case_id, verdict_id, Occasion(occasion), *rest)
        for delivery_id, form, case_id, verdict_id, occasion, *rest in rows
    ]


def report_sources(tx: Transaction, batch: Sequence[Due]) -> list[ReportSource]:
    case_ids, verdict_ids = {due.case_id for due in batch}, {due.verdict_id for due in batch}
    found = case_verdicts.find(tx, tx.among(verdicts.c.id, verdict_ids))
    decided = {each.verdict["id"]: (each.run_id, each.verdict) for each in found}
    rows = tx.execute(select(cases).where(tx.among(cases.c.id, case_ids)))
    of_case = {row.id: row for row in rows}
    tied, earlier = orders.of_cases(tx, case_ids), defaultdict(list)
    exposed = select(_LATER.c.id, deliveries.c.report_id).where(
        tx.among(_LATER.c.id, [due.id for due in batch]),
        deliveries.c.case_id == _LATER.c.case_id,
        _precedes(deliveries, _LATER) | (deliveries.c.id == _LATER.c.rejects),
        deliveries.c.exposures > 0,
    )
    for delivery_id, report_id in tx.execute(exposed.order_by(_LATER.c.id, deliveries.c.id)):
        earlier[delivery_id].append(report_id)
    return [
        ReportSource(
            due,
            *decided[due.verdict_id],
            case_moves.patient_of(of_case[due.case_id]),
            of_case[due.case_id].accession,
            of_case[due.case_id].study_date,
            tied[due.case_id],
            earlier[due.id],
        )
        for due in batch
        if due.verdict_id in decided and due.case_id in of_case  # or it has just been erased
    ]


def lock_cases(tx: Transaction, batch: Sequence[Due]) -> dict[int, str]:
    """Their states. Whoever changes several deliveries locks their cases first."""
    theirs = tx.among(cases.c.id, {due.case_id for due in batch})
    rows = tx.execute(case_moves.locking(theirs, cases.c.id, cases.c.state))
    return {row.id: row.state for row in rows}


def begin(
    tx: Transaction, batch: Sequence[Due], courier: str, rendered: Mapping[int, RenderedReport]
) -> list[Due]:
    """Record an attempt at each, and give those for which nothing has changed since `next_due`.

    What was `rendered`, by delivery id, is kept if it is the first.
    """
    states = lock_cases(tx, batch)
    if unreportable := [each for each, state in states.items() if state in outbox.UNREPORTABLE]:
        outbox.cancel_unsent(tx, unreportable)
    # IS TRUE has them found by their ids, and not by reading the whole backlog.
    begun = update(deliveries).where(_chosen(tx, batch), _PENDING.is_(True), _OURS)
    begun = begun.values(attempts=deliveries.c.attempts + 1, exposures=deliveries.c.exposures + 1)
    rows = tx.connection.execute(
        begun.returning(deliveries.c.id, deliveries.c.report_id), {"courier": courier}
    )
    report_ids = {row.id: row.report_id for row in rows}
    if first := {each: rendered[each] for each, report_id in report_ids.items() if not report_id}:
        _keep(tx, first)
    return [due for due in batch if due.id in report_ids]


def to_send(tx: Transaction, due: Due, courier: str) -> RenderedReport | None:
    """What was kept. None if it was cancelled, or this courier may no longer send it."""
    rows = tx.connection.execute(_PARTS, {"id": due.id, "courier": courier}).all()
    return RenderedReport(*rows[0][:2], [row.content for row in rows]) if rows else None


def succeed(tx: Transaction, batch: Sequence[Due]) -> None:
    """The peer confirmed them. That stands even if a delivery was cancelled meanwhile."""
    if not batch:
        return
    confirmed = (
        update(deliveries)
        .where(_chosen(tx, batch), deliveries.c.delivered_at.is_(None))
        .values(state=DeliveryState.DELIVERED, delivered_at=tx.now, last_error=None)
    )
    destination = batch[0].destination
    for created_at in tx.execute(confirmed.returning(deliveries.c.created_at)).scalars():
        tx.tally("deliveries", destination=destination, result="delivered")
        tx.observe("delivery_seconds", tx.now - created_at, destination=destination)
    sent = tx.among(delivery_parts.c.delivery_id, [due.id for due in batch])
    tx.execute(delete(delivery_parts).where(sent))
    _update_destination(tx, batch[0], failures=0, retry_at=None, last_success_at=tx.now)


def put_back(tx: Transaction, batch: Sequence[Due]) -> None:
    """They were begun and never sent, so they keep their place and the peer has none of them."""
    if batch:
        untried = {"attempts": deliveries.c.attempts - 1, "exposures": deliveries.c.exposures - 1}
        tx.execute(update(deliveries).where(_chosen(tx, batch)).values(untried))


def fail(tx: Transaction, due: Due, courier: str, failure: Failure, max_strikes: int) -> None:
    """A peer that is away costs a report nothing, unless it has taken others between the tries."""
    this = deliveries.c.id == due.id
    delivery = tx.execute(select(deliveries).where(this).with_for_update(key_share=True)).first()
    peer = tx.execute(select(destinations).where(destinations.c.name == due.destination)).one()
    if peer.courier != courier or delivery is None:
        return  # it was taken for dead, or the case was erased, so what it knows is out of date
    singled_out = bool(delivery.failed_at) and (peer.last_success_at or 0) > delivery.failed_at
    is_rate_limit = bool(failure.wait_seconds) and not failure.exposed  # it may hit any report
    strikes = delivery.strikes + (failure.answered or (singled_out and not is_rate_limit))
    wait = backoff_seconds(max(strikes, 1), LONGEST_WAIT_AFTER_REJECTION_SECONDS)
    exposures = delivery.exposures - (not failure.exposed)
    tx.execute(
        update(deliveries)
        .where(this)
        .values(strikes=strikes, exposures=exposures, due_at=tx.now + wait, failed_at=tx.now)
    )
    failures = 0 if failure.answered else peer.failures + 1
    pause = backoff_seconds(failures, LONGEST_WAIT_FOR_A_PEER_SECONDS) if failures else 0
    _update_destination(
        tx, due, failures=failures, retry_at=tx.now + max(pause, failure.wait_seconds)
    )
    state = DeliveryState.DEAD if strikes >= max_strikes else DeliveryState.PENDING
    _record_error(tx, due, state, failure.cause)


def give_up(tx: Transaction, due: Due, cause: str) -> None:
    """It cannot be rendered, so it is a dead letter without being sent."""
    _record_error(tx, due, DeliveryState.DEAD, cause)


def drop(tx: Transaction, due: Due) -> None:
    """There is nothing to send."""
    outbox.cancel(tx, deliveries.c.id == due.id)


def _keep(tx: Transaction, reports: Mapping[int, RenderedReport]) -> None:
    tx.execute_many(
        update(deliveries).where(deliveries.c.id == bindparam("delivery_id")),
        [
            {"delivery_id": each, "report_id": report.report_id, "supersedes": report.supersedes}
            for each, report in reports.items()
        ],
    )
    tx.execute_many(
        insert(delivery_parts),
        [
            {"delivery_id": each, "number": number, "content": content}
            for each, report in reports.items()
            for number, content in enumerate(report.parts)
        ],
    )
    # A dead letter must never be replayed after its amendment.
    outbox.cancel(tx, _precedes_one_of(tx, reports))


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


def _chosen(tx: Transaction, batch: Sequence[Due]) -> ColumnElement[bool]:
    return tx.among(deliveries.c.id, [due.id for due in batch])


def _precedes(earlier: FromClause, later: FromClause) -> ColumnElement[bool]:
    """A rejection note stands apart, so a PACS that refuses it still gets the reports."""
    are_reports = (each.c.rejects.is_(None) for each in (earlier, later))
    same_way = (earlier.c[name] == later.c[name] for name in ("case_id", "destination", "form"))
    return and_(*same_way, *are_reports, earlier.c.id < later.c.id)


def _precedes_one_of(tx: Transaction, delivery_ids: Collection[int]) -> ColumnElement[bool]:
    return _precedes(deliveries, _LATER) & tx.among(_LATER.c.id, delivery_ids)


def _next() -> Select[*tuple[Any, ...]]:
    earlier = deliveries.alias()
    held_back = exists().where(
        _precedes(earlier, deliveries),
        (earlier.c.state == DeliveryState.PENDING).is_(True),  # so it is found by its case
    )
    columns = ("id", "form", "case_id", "verdict_id", "occasion", "report_id", "rejects")
    return (
        select(*(deliveries.c[name] for name in columns))
        .where(_PENDING, deliveries.c.destination == bindparam("destination"), ~held_back)
        .where(deliveries.c.form.in_(bindparam("forms", expanding=True)))
        .where(deliveries.c.due_at <= bindparam("now"))
        .order_by(deliveries.c.attempts, deliveries.c.due_at, deliveries.c.id)
        .limit(bindparam("limit"))
    )


_LATER = deliveries.alias("later")
_NEXT = _next()
_PARTS = (
    select(deliveries.c.report_id, deliveries.c.supersedes, delivery_parts.c.content)
    .join_from(deliveries, delivery_parts)
    .where(deliveries.c.id == bindparam("id"), _PENDING.is_(True), _OURS)
    .order_by(delivery_parts.c.number)
)
