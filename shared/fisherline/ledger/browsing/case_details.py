"""A case as people look it up: a line for a list, or all that is known of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from sqlalchemy import select

from fisherline.domain.arrivals import Standing
from fisherline.domain.cases import Kind, Patient
from fisherline.domain.lifecycle import Priority, State
from fisherline.domain.orders import Tie
from fisherline.domain.verdicts import Outcome, Verdict
from fisherline.ledger.corrections import applying, edits, undoing
from fisherline.ledger.orders import orders
from fisherline.ledger.orders.orders import MatchedOrder
from fisherline.ledger.readings import readings
from fisherline.ledger.readings.readings import Recorded
from fisherline.ledger.reporting import deliveries, held_back, silence
from fisherline.ledger.reporting.deliveries import Delivery
from fisherline.ledger.reporting.held_back import NotSent
from fisherline.ledger.schema.screening import cases, events, inputs, verdicts
from fisherline.ledger.screening import inputs as case_inputs
from fisherline.ledger.screening import verdicts as case_verdicts
from fisherline.ledger.screening.cases import CaseRow, patient_of
from fisherline.ledger.screening.inputs import damage_in, patient_in
from fisherline.ledger.transaction import Transaction


@dataclass(frozen=True, slots=True)
class Case:
    id: int
    kind: Kind
    key: str
    state: State
    urgent: bool
    patient: Patient
    accession: str
    study_date: str
    device: str
    received_at: float
    hold_reason: str | None
    one_off: bool  # an own case of `screen`, which is never delivered
    verdict: Verdict | None  # the latest; it covers all the inputs only in the state "decided"
    read_by: list[str]  # the readers whose readings count


@dataclass(frozen=True, slots=True)
class Received:
    """One input."""

    number: int  # by which a correction names it
    id: str
    source: str
    feed: str
    standing: Standing
    damage: str | None
    patient: Patient | None  # whose it said it was
    received_at: float
    moved_to: int | None  # the case that has it now, if that is another


@dataclass(frozen=True, slots=True)
class Revision:
    """What the verdicts of one revision are about."""

    revision: int
    patient: Patient | None  # None if it was another than the case's, and was not recorded
    inputs: dict[str, str]  # the file's name of each, by its id


@dataclass(frozen=True, slots=True)
class Event:
    at: float
    what: str


@dataclass(frozen=True, slots=True)
class CaseDetails:
    """Every list is oldest first."""

    case: Case
    version: str  # given with a correction, it has that refused if the case has changed
    can_undo: bool
    verdicts: list[Verdict]
    revisions: list[Revision]
    inputs: list[Received]
    orders: list[MatchedOrder]
    deliveries: list[Delivery]
    not_sent: list[NotSent]  # of its current verdict
    silent_mode: bool  # of the site, now
    history: list[Event]
    readings: list[Recorded]


@dataclass(frozen=True, slots=True)
class Report:
    """A delivery, with what tells a person which it is and how urgent."""

    delivery: Delivery
    case: Case
    accessions: list[str]
    outcome: Outcome  # that it reports, which may no longer be the case's


def reports(tx: Transaction, sent: Sequence[Delivery]) -> list[Report]:
    by_id = {each.id: each for each in summaries(tx, [each.case_id for each in sent])}
    ordered = orders.of_cases(tx, by_id)
    theirs = tx.among(verdicts.c.id, [each.verdict_id for each in sent])
    outcomes = dict(tx.execute(select(verdicts.c.id, verdicts.c.outcome).where(theirs)).all())
    return [
        Report(
            each,
            by_id[each.case_id],
            accessions(by_id[each.case_id], ordered[each.case_id]),
            Outcome(outcomes[each.verdict_id]),
        )
        for each in sent
    ]


def accessions(case: Case, its_orders: Sequence[MatchedOrder]) -> list[str]:
    """A specimen often has one only in its order."""
    joined = (each.order for each in its_orders if each.tie is Tie.JOINED)
    stated = (case.accession, *(each for order in joined for each in order.stated_accessions))
    return [*filter(None, dict.fromkeys(stated))]


def summaries(tx: Transaction, case_ids: Sequence[int]) -> list[Case]:
    """In the order given. Canaries and ids of no case are left out."""
    found = tx.execute(select(cases).where(tx.among(cases.c.id, case_ids))).all()
    rows = {row.id: row for row in found if not row.canary}
    latest = [row.verdict_id for row in rows.values() if row.verdict_id]
    is_theirs = verdicts.c.revision >= cases.c.patient_since
    by_case = {
        each.case_id: each.verdict
        for each in case_verdicts.find(tx, tx.among(verdicts.c.id, latest), is_theirs)
    }
    read = readings.of_cases(tx, rows)
    return [_case(rows[each], by_case.get(each), read[each]) for each in case_ids if each in rows]


def verdicts_of(tx: Transaction, case_id: int) -> list[case_verdicts.Found]:
    """Oldest first, without those of shadow models."""
    return case_verdicts.find(tx, verdicts.c.case_id == case_id, ~verdicts.c.shadow)


def cases_of_verdicts(tx: Transaction, verdict_ids: Sequence[int]) -> list[int]:
    query = select(verdicts.c.case_id).where(tx.among(verdicts.c.id, verdict_ids))
    return sorted(set(tx.execute(query).scalars().all()))


def find(tx: Transaction, case_id: int) -> CaseDetails | None:
    case = next(iter(summaries(tx, [case_id])), None)
    if case is None:
        return None
    row = tx.execute(select(cases).where(cases.c.id == case_id)).one()
    now, sent = edits.snapshot(tx, row), deliveries.of_case(tx, case_id)
    found = verdicts_of(tx, case_id)
    return CaseDetails(
        case,
        applying.version(tx, now),
        undoing.last_of(tx, case_id) is not None,
        [each.verdict for each in found],
        _revisions(tx, row, found),
        _inputs(tx, now),
        orders.of_case(tx, case_id),
        sent,
        held_back.why_not_sent(tx, row),
        silence.since(tx) is not None,
        _history(tx, case_id, sent),
        readings.of_cases(tx, [case_id])[case_id],
    )


def _case(row: CaseRow, verdict: Verdict | None, read: Sequence[Recorded]) -> Case:
    return Case(
        row.id,
        Kind(row.kind),
        row.key,
        State(row.state),
        row.priority == Priority.URGENT,
        patient_of(row),
        row.accession,
        row.study_date,
        row.device,
        row.received_at,
        row.hold_reason,
        bool(row.one_off),
        verdict,
        [each.reader for each in read if each.counts],
    )


def _revisions(
    tx: Transaction, row: CaseRow, found: Sequence[case_verdicts.Found]
) -> list[Revision]:
    run_ids = {each.verdict["revision"]: each.run_id for each in found}
    entries = case_inputs.of_runs(tx, run_ids.values())
    return [
        Revision(
            number,
            patient_of(row) if number >= row.patient_since else None,
            {each.input.id: each.source for each in entries[run_id]},
        )
        for number, run_id in run_ids.items()
    ]


def _inputs(tx: Transaction, case: edits.Snapshot) -> list[Received]:
    elsewhere = case_inputs.in_use(tx, [row.number for row in case.having(Standing.RETIRED)])
    return [
        Received(
            number,
            row.name,
            row.source,
            row.feed,
            Standing(row.standing),
            str(damage) if (damage := damage_in(row.stated)) else None,
            row.patient and patient_in(row.patient),
            row.received_at,
            elsewhere[number].case_id if number in elsewhere else None,
        )
        for number, row in case.inputs.items()
    ]


def _history(tx: Transaction, case_id: int, sent: Sequence[Delivery]) -> list[Event]:
    history = []
    received = case_inputs.rows(tx, inputs.c.case_id == case_id, inputs.c.origin.is_(None))
    for (feed, _), together in groupby(received, lambda each: (each.feed, each.received_at // 60)):
        first, *rest = together
        what = f"{len(rest) + 1:,} inputs" if rest else "1 input"
        history.append(Event(first.received_at, f"Received {what} by {feed}."))
    notes = select(events.c.at, events.c.what).where(events.c.case_id == case_id)
    history += (Event(*row) for row in tx.execute(notes.order_by(events.c.id)))
    decided = select(verdicts.c.decided_at, verdicts.c.outcome).where(
        verdicts.c.case_id == case_id, ~verdicts.c.shadow
    )
    history += (
        Event(at, f"Verdict {number}: {outcome.replace('_', ' ')}.")
        for number, (at, outcome) in enumerate(tx.execute(decided.order_by(verdicts.c.id)), 1)
    )
    history += (
        Event(each.delivered_at, f"Delivered to {each.destination} as {each.form}.")
        for each in sent
        if each.delivered_at
    )
    return sorted(history, key=lambda event: event.at)
