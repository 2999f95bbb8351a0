"""The work not yet done, and how fast it is going. Only open work is read, never the history."""

from collections import Counter
from dataclasses import dataclass

from sqlalchemy import func, select

from fisherline.domain.cases import Kind
from fisherline.domain.lifecycle import Priority, RunState, State
from fisherline.ledger.monitoring import tallies
from fisherline.ledger.schema.monitoring import IS_CANARY
from fisherline.ledger.schema.screening import IS_LISTED, cases, runs, verdicts
from fisherline.ledger.schema.storage import IS_PLACEHOLDER
from fisherline.ledger.screening import models, refitting
from fisherline.ledger.screening.cases import OPEN_RUN
from fisherline.ledger.transaction import Transaction

PACE_SECONDS = 600
PACE_VERDICTS = 1000


@dataclass(frozen=True, slots=True)
class Backlog:
    """One kind's open work. Every count is apart from the others."""

    kind: Kind
    collecting: int  # cases that may get more inputs
    held: int
    waiting_for_model: int
    unfitted: int  # open cases that are unsuitable because no live model fits them
    queued: int
    running: int
    background: int  # queued shadow runs and re-screening, which go last
    oldest_wait_seconds: float  # of those queued or waiting for a model; 0 if there are none
    per_minute: float  # runs finished lately
    expected_finish_at: float | None  # of those queued and running; None if idle or stalled


@dataclass(frozen=True, slots=True)
class Feed:
    name: str  # from a fixed set, so it may be a metric's label
    last_input_at: float
    inputs: dict[str, int]  # since the site began, by `Disposition`


def by_kind(tx: Transaction) -> list[Backlog]:
    """One for each kind, without canaries."""
    unfrozen = (
        select(cases.c.state, cases.c.kind, func.count())
        .where(cases.c.state.in_([State.COLLECTING, State.HELD]), ~cases.c.canary, IS_LISTED)
        .group_by(cases.c.state, cases.c.kind)
    )
    states = Counter({(state, kind): count for state, kind, count in tx.execute(unfrozen)})
    live = models.live(tx)
    backlogs = []
    for kind in Kind:
        counts, since = _open_runs(tx, kind, has_model=kind in live)
        ahead = counts["queued"] + counts["running"]
        # Workers have had work since the oldest run was queued. Idle time before it is no guide.
        per_minute = _pace(tx, kind, since if ahead else None)
        backlogs.append(
            Backlog(
                kind,
                collecting=states[State.COLLECTING, kind],
                held=states[State.HELD, kind],
                waiting_for_model=counts["waiting_for_model"],
                unfitted=refitting.count_open_unfitted(tx) if kind is Kind.CYTOLOGY else 0,
                queued=counts["queued"],
                running=counts["running"],
                background=counts["background"],
                oldest_wait_seconds=0 if since is None else max(tx.now - since, 0),
                per_minute=per_minute,
                expected_finish_at=tx.now + 60 * ahead / per_minute
                if ahead and per_minute
                else None,
            )
        )
    return backlogs


def feeds(tx: Transaction) -> list[Feed]:
    """Every feed that has ever brought an input, by name."""
    totals = tallies.named(tx, "inputs")
    found = []
    for name in sorted({each.labels["feed"] for each in totals}):
        own = [each for each in totals if each.labels["feed"] == name]
        inputs = {each.labels["disposition"]: int(each.value) for each in own}
        found.append(Feed(name, max(each.changed_at for each in own), inputs))
    return found


def _open_runs(
    tx: Transaction, kind: Kind, *, has_model: bool
) -> tuple[Counter[str], float | None]:
    """How many stand where, and when the oldest that a patient waits for was queued."""
    # A canary is sent only when the last has ended, so only the last can be open.
    sent = select(func.max(cases.c.id)).where(IS_CANARY, ~IS_PLACEHOLDER, cases.c.kind == kind)
    canary = sent.scalar_subquery()
    groups = (runs.c.state, runs.c.priority, runs.c.model.is_(None))
    query = (
        select(*groups, func.count(), func.min(runs.c.queued_at))
        .where(OPEN_RUN, runs.c.kind == kind, runs.c.case_id.is_distinct_from(canary))
        .group_by(*groups)
    )
    counts: Counter[str] = Counter()
    waits = []
    for state, priority, needs_live_model, count, queued_at in tx.execute(query):
        if state == RunState.LEASED:
            counts["running"] += count
        elif priority == Priority.BACKGROUND:
            counts["background"] += count
        else:
            counts["waiting_for_model" if needs_live_model and not has_model else "queued"] += count
            waits.append(queued_at)
    return counts, min(waits, default=None)


def _pace(tx: Transaction, kind: Kind, busy_since: float | None) -> float:
    last = (
        select(verdicts.c.case_id, verdicts.c.decided_at)
        .order_by(verdicts.c.id.desc())
        .limit(PACE_VERDICTS)
        .subquery()
    )
    count, earliest = tx.execute(select(func.count(), func.min(last.c.decided_at))).one()
    start = max(tx.now - PACE_SECONDS, busy_since or 0, earliest if count == PACE_VERDICTS else 0)
    is_of_kind = select((cases.c.kind == kind) & ~cases.c.canary).where(
        cases.c.id == last.c.case_id
    )
    finished = select(func.count()).where(last.c.decided_at >= start, is_of_kind.scalar_subquery())
    return 60 * int(tx.execute(finished).scalar_one()) / max(tx.now - start, 1)
