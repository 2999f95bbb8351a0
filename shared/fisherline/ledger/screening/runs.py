"""Runs from the queue to their verdict: offers, leases, capped retries and the commit."""

import secrets
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import ColumnElement, Row, bindparam, case, exists, func, select, update

from fisherline.domain.arrivals import Entry
from fisherline.domain.cases import Kind
from fisherline.domain.kinds import KINDS
from fisherline.domain.lifecycle import MAX_ATTEMPTS, Priority, RunState
from fisherline.domain.reasons import Code, Reason
from fisherline.domain.verdicts import Detail, Outcome, Screening
from fisherline.ledger.schema.screening import cases, deployments, runs
from fisherline.ledger.schema.screening import verdicts as verdict_rows
from fisherline.ledger.screening import cases as case_moves
from fisherline.ledger.screening import choosing, inputs, models, refitting, verdicts
from fisherline.ledger.screening.verdicts import Result
from fisherline.ledger.transaction import Transaction

_NO_MODELS_DETAIL = Detail(
    looks_for=[], limits="Screening did not finish, so this result does not rule out cancer."
)
_NO_FITTING_MODELS_DETAIL = Detail(
    looks_for=[], limits="No model has screened this case, so this result does not rule out cancer."
)
# Any of its kind. The claim then chooses among them.
_LIVE_MODEL = (
    select(func.max(deployments.c.live)).where(deployments.c.kind == runs.c.kind).scalar_subquery()
)
_IS_CANARY, _PROTOCOL = (
    select(column).where(cases.c.id == runs.c.case_id).correlate(runs).scalar_subquery()
    for column in (cases.c.canary, cases.c.protocol)
)
_MODEL = func.coalesce(runs.c.model, _LIVE_MODEL)
# Built once, since it is asked several times a second, day and night.
_WAITING = (
    select(runs.c.id, runs.c.priority, runs.c.cheap & (runs.c.attempts == 0))
    .where(runs.c.state == RunState.QUEUED, runs.c.kind == bindparam("kind"))
    .where(runs.c.priority <= bindparam("down_to"))
    .where(runs.c.offered_at.is_(None) | (runs.c.offered_at <= bindparam("offered_before")))
    .where(runs.c.model.is_not(None) | exists().where(deployments.c.kind == bindparam("kind")))
    .order_by(runs.c.priority, runs.c.id)
    .limit(bindparam("most"))
)


@dataclass(slots=True)
class Message:
    """Runs for one worker to take together. This is all that the broker ever holds."""

    priority: int
    run_ids: list[int] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Run:
    id: int
    model: str | Reason  # or why no live model fits its case
    entries: Sequence[Entry]
    protocol: str


@dataclass(frozen=True, slots=True)
class Lease:
    token: str
    runs: Sequence[Run]


def offer(
    tx: Transaction,
    kind: Kind,
    room: int,
    republish_seconds: float,
    down_to: Priority = Priority.BACKGROUND,
) -> list[Message]:
    """Up to `room` messages of queued runs, most pressing first.

    A run is offered again when nobody has claimed it for `republish_seconds`. Only a first
    attempt shares a message, so a case that kills its worker goes on to fail alone.
    """
    runs_a_message = KINDS[kind].runs_a_message
    terms = {
        "kind": kind,
        "down_to": down_to,
        "offered_before": tx.now - republish_seconds,
        "most": room * runs_a_message,
    }
    messages: list[Message] = []
    shared: Message | None = None
    for run_id, priority, may_share in tx.connection.execute(_WAITING, terms).all():
        fits = shared and shared.priority == priority and len(shared.run_ids) < runs_a_message
        if shared and may_share and fits:
            shared.run_ids.append(run_id)
        elif len(messages) < room:
            messages.append(Message(priority, [run_id]))
            shared = messages[-1] if may_share else shared
    return messages


def mark_offered(tx: Transaction, messages: Sequence[Message]) -> None:
    offered = _unlocked(tx, tx.among(runs.c.id, [i for each in messages for i in each.run_ids]))
    tx.execute(
        update(runs).where(offered, runs.c.state == RunState.QUEUED).values(offered_at=tx.now)
    )


def claim(tx: Transaction, run_ids: Collection[int], worker: str, seconds: float) -> Lease:
    """Lease those of the runs that are still queued. A repeated message gets none."""
    token = secrets.token_hex(16)
    ready = (runs.c.state == RunState.QUEUED) & _MODEL.is_not(None)
    if len(run_ids) > 1:
        ready &= runs.c.attempts == 0  # an old message may hold runs that must now go alone
    claimed = tx.execute(
        update(runs)
        .where(_unlocked(tx, tx.among(runs.c.id, run_ids)), ready)
        .values(
            state=RunState.LEASED,
            token=token,
            worker=worker,
            model=_MODEL,
            took_live=runs.c.model.is_(None),
            attempts=runs.c.attempts + 1,
            lease_expires_at=tx.now + seconds,
        )
        .returning(*runs.c["id", "model", "kind", "queued_at", "case_id", "took_live"])
        .returning(_IS_CANARY, _PROTOCOL)
    ).all()
    entries = inputs.of_runs(tx, [row[0] for row in claimed]) if claimed else {}
    chosen = _choose_models(tx, claimed)
    for _, _, kind, queued_at, _, _, canary, _ in claimed:
        if not canary:
            tx.observe("stage_seconds", tx.now - queued_at, kind=kind, stage="queue")
    leased = (Run(row.id, chosen[row.id], entries[row.id], row[-1]) for row in sorted(claimed))
    return Lease(token, list(leased))


def _choose_models(
    tx: Transaction, claimed: Sequence[Row[*tuple[Any, ...]]]
) -> dict[int, str | Reason]:
    """By run. One that was given no model gets the live one that fits its case."""
    chosen: dict[int, str | Reason] = {row.id: row.model for row in claimed}
    free = {row.case_id: row for row in claimed if row.took_live and row.kind == Kind.CYTOLOGY}
    if not (free and (live := models.live_purposes(tx, Kind.CYTOLOGY))):
        return chosen
    changes = []
    for case_id, choice in choosing.among(tx, free, live).items():
        chosen[run_id := free[case_id].id] = choice
        if choice != free[case_id].model:
            changes.append({"run": run_id, "model": choice if isinstance(choice, str) else None})
    tx.execute_many(update(runs).where(runs.c.id == bindparam("run")), changes)
    return chosen


def unfitted(reason: Reason) -> Result:
    """For a case that no model fits."""
    return Result(Screening(Outcome.UNSUITABLE, None, (reason,), _NO_FITTING_MODELS_DETAIL))


def end_unfitted(tx: Transaction, reasons: Mapping[int, Reason]) -> None:
    """End the open runs of locked cases, given by id, that no model fits."""
    theirs = tx.among(runs.c.case_id, reasons) & case_moves.OPEN_RUN & ~runs.c.shadow
    ended = update(runs).where(theirs).values(model=None).returning(runs.c.id, runs.c.case_id)
    _conclude(tx, theirs, {i: unfitted(reasons[case_id]) for i, case_id in tx.execute(ended)})


def renew(tx: Transaction, lease: Lease, seconds: float) -> None:
    tx.execute(
        update(runs)
        .where(_unlocked(tx, held_by(tx, lease)))
        .values(lease_expires_at=tx.now + seconds)
    )


def held_by(tx: Transaction, lease: Lease) -> ColumnElement[bool]:
    return tx.among(runs.c.id, [run.id for run in lease.runs]) & (runs.c.token == lease.token)


def commit(tx: Transaction, lease: Lease, results: Mapping[int, Result]) -> int:
    """Record a verdict for each run that the lease still holds, and return how many."""
    committed = _conclude(tx, held_by(tx, lease) & tx.among(runs.c.id, results), results)
    if ended := [run.id for run in lease.runs if isinstance(run.model, Reason)]:
        # A model may have been activated since the claim.
        refitting.queue_fitted(tx, refitting.unfitted(tx, tx.among(verdict_rows.c.run_id, ended)))
    return committed


def give_back(tx: Transaction, lease: Lease) -> None:
    """Queue runs again after trouble that was not their fault, so it costs no attempt."""
    _requeue(tx, held_by(tx, lease), attempts=runs.c.attempts - 1, offered_at=tx.now)


def start_again(tx: Transaction, which: ColumnElement[bool]) -> None:
    """Take runs from their workers, at no cost of an attempt. None is claimed until the commit."""
    tx.execute(select(runs.c.id).where(which).with_for_update(key_share=True))
    leased = which & (runs.c.state == RunState.LEASED).is_(True)
    _requeue(tx, leased, attempts=runs.c.attempts - 1, offered_at=None)


def erased(tx: Transaction, run_ids: Collection[int]) -> set[int]:
    """Those of the runs whose cases are gone."""
    known = select(runs.c.id).where(tx.among(runs.c.id, run_ids))
    return set(run_ids).difference(tx.execute(known).scalars())


def take_over(tx: Transaction, worker_prefix: str) -> None:
    """Free the runs of workers that were stopped from outside, at no cost of an attempt."""
    theirs = (runs.c.state == RunState.LEASED) & runs.c.worker.startswith(
        worker_prefix, autoescape=True
    )
    _requeue(tx, theirs, attempts=runs.c.attempts - 1, offered_at=None)


def abandon(tx: Transaction, lease: Lease, reason: Reason) -> None:
    """Count a failed attempt for the runs that the lease still holds."""
    _spend_attempt(tx, held_by(tx, lease), reason)


def reclaim(tx: Transaction, dead_worker: str | None = None) -> int:
    """Count a failed attempt for runs whose lease has expired, or whose worker is known dead."""
    lost = runs.c.worker == dead_worker if dead_worker else runs.c.lease_expires_at < tx.now
    reason = Reason(Code.WORKER_LOST, "Its worker died or stopped answering.")
    return _spend_attempt(tx, (runs.c.state == RunState.LEASED) & lost, reason)


def _spend_attempt(tx: Transaction, which: ColumnElement[bool], reason: Reason) -> int:
    rows = tx.execute(select(runs.c.id, runs.c.case_id, runs.c.attempts).where(which)).all()
    if not rows:
        return 0
    which &= tx.among(runs.c.id, [row.id for row in rows])
    final = reason.after(f"Screening was tried {MAX_ATTEMPTS} times and never finished")
    failure = Result(Screening(Outcome.FAILED, None, (final,), _NO_MODELS_DETAIL))
    last = which & (runs.c.attempts >= MAX_ATTEMPTS)
    theirs = verdicts.lock_cases(tx, tx.among(cases.c.id, [row.case_id for row in rows]))
    again = [theirs[case_id] for case_id in _requeue(tx, which & ~last, offered_at=None)]
    case_moves.note(tx, [each.id for each in again], f"Queued again: {reason}")
    for each in again:
        if not each.canary:
            tx.tally("retries", kind=each.kind)
    return len(again) + _conclude(tx, last, dict.fromkeys((row.id for row in rows), failure))


def _requeue(tx: Transaction, which: ColumnElement[bool], **values: object) -> list[int]:
    """Returns the ids of their cases. A model that is activated meanwhile holds for them."""
    model = case((~runs.c.took_live, runs.c.model))
    requeued = tx.execute(
        update(runs)
        .where(which)
        .values(state=RunState.QUEUED, token=None, model=model, **values)
        .returning(runs.c.case_id)
    )
    return list(requeued.scalars())


def _conclude(tx: Transaction, which: ColumnElement[bool], results: Mapping[int, Result]) -> int:
    their_cases = verdicts.lock_cases(tx, cases.c.id.in_(select(runs.c.case_id).where(which)))
    if not their_cases:
        return 0
    done = tx.execute(
        update(runs)
        .where(which)
        .values(state=RunState.DONE, token=None)
        .returning(runs.c.id, runs.c.case_id, runs.c.revision, runs.c.model, runs.c.shadow)
    ).all()
    verdicts.record(tx, sorted(done), their_cases, results)
    return len(done)


def _unlocked(tx: Transaction, which: ColumnElement[bool]) -> ColumnElement[bool]:
    """Those runs that nobody else is changing. Whoever skips the rest can never deadlock."""
    if not tx.is_postgresql:
        return which
    free = select(runs.c.id).where(which).with_for_update(key_share=True, skip_locked=True)
    return tx.among(runs.c.id, tx.execute(free).scalars().all())
