"""Moving cases through their life. Every change of state goes through `move`.

On PostgreSQL a writer locks cases first, in order of id, and only then their runs.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import fields
from functools import lru_cache
from operator import attrgetter
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Double,
    Executable,
    Row,
    Select,
    bindparam,
    case,
    exists,
    func,
    insert,
    literal,
    null,
    select,
    update,
)

from fisherline.batching import batched
from fisherline.domain.arrivals import Standing
from fisherline.domain.cases import Format, Kind, Patient
from fisherline.domain.lifecycle import TRANSITIONS, Move, Priority, RunState, State
from fisherline.ledger.browsing import search
from fisherline.ledger.reporting import outbox
from fisherline.ledger.schema.screening import cases, events, inputs, runs
from fisherline.ledger.screening import half_fetched
from fisherline.ledger.screening.inputs import PATIENT_COLUMNS
from fisherline.ledger.transaction import Transaction

_PATIENT_FIELDS = attrgetter(*(field.name for field in fields(Patient)))
_PATIENT_OF_ROW = attrgetter(*PATIENT_COLUMNS)
# Also kept by each input.
DESCRIPTION = ("accession", "study_date", "device", "density", "age", "site", *PATIENT_COLUMNS)
OPEN_RUN = runs.c.state.in_([RunState.QUEUED, RunState.LEASED])
_LISTED = cases.c.id.in_(bindparam("ids"))
_IDS_A_STATEMENT = 10_000

CaseRow = Row[*tuple[Any, ...]]


def patient_of(row: CaseRow) -> Patient:
    return Patient(*_PATIENT_OF_ROW(row))


def patient_columns(patient: Patient) -> dict[str, str]:
    return dict(zip(PATIENT_COLUMNS, _PATIENT_FIELDS(patient), strict=True))


def set_patient(tx: Transaction, case_id: int, patient: Patient) -> None:
    describe(tx, case_id, patient_columns(patient))


def describe(tx: Transaction, case_id: int, values: Mapping[str, str]) -> CaseRow:
    """The one way to change a case's `DESCRIPTION`."""
    changed = update(cases).where(cases.c.id == case_id).values(dict(values))
    row = tx.execute(changed.returning(cases)).one()
    search.renew(tx, [case_id])
    return row


def is_open(tx: Transaction) -> ColumnElement[bool]:
    """Whether a case still takes inputs and orders. Its state does not matter."""
    return has_input_since(tx.now - tx.close_after_days * 86_400)


def has_input_since(since: float | ColumnElement[float]) -> ColumnElement[bool]:
    recent = exists().where(inputs.c.case_id == cases.c.id, inputs.c.received_at >= since)
    return (cases.c.received_at >= since) | recent.correlate(cases)


def open_next(tx: Transaction, kind: Kind, key: str, **values: Any) -> CaseRow:
    """Open another case of a key. `values` are further columns, such as its `DESCRIPTION`.

    It is collecting, and due to be frozen at once unless `freeze_at` is given. All the cases of
    the key stay locked, so no input is placed without this one being seen.
    """
    of_key = (cases.c.kind == kind) & (cases.c.key == key)
    times = dict.fromkeys(("received_at", "collecting_since", "freeze_at"), tx.now)
    number = select(func.coalesce(func.max(cases.c.occurrence), 0) + 1).where(of_key)
    new = tx.upsert(cases).values(
        kind=kind,
        key=key,
        occurrence=number.scalar_subquery(),
        state=State.COLLECTING,
        **times | values,
    )
    while True:  # a second round is needed only if another writer opens the key's first case
        lock(tx, of_key)
        if row := tx.execute(new.on_conflict_do_nothing().returning(cases)).first():
            search.add(tx, [row])
            return row


def set_protocol(tx: Transaction, case_ids: Collection[int], protocol: str) -> list[int]:
    """Returns the studies that had another. The caller sees that they are screened again."""
    other = (cases.c.kind == Kind.MAMMOGRAPHY) & (cases.c.protocol != protocol)
    changed = [row.id for row in lock(tx, tx.among(cases.c.id, case_ids) & other)]
    tx.execute(update(cases).where(tx.among(cases.c.id, changed)).values(protocol=protocol))
    return changed


def lock(tx: Transaction, which: ColumnElement[bool]) -> list[CaseRow]:
    return list(tx.execute(locking(which)))


def locking(which: ColumnElement[bool], *columns: ColumnElement[Any]) -> Select[*tuple[Any, ...]]:
    """The query that locks cases, and reads some or all of their columns."""
    chosen = select(*columns or cases.c).where(which)
    return chosen.order_by(cases.c.id).with_for_update(key_share=True)


_STATES = locking(_LISTED, cases.c.id, cases.c.state)
_HALF_FETCHED = locking(_LISTED & half_fetched.IS_HALF_FETCHED)
_NEXT_REVISION = cases.c.revision + 1


def _run_for(
    tx: Transaction, case_ids: Collection[int], statement: Executable, **values: Any
) -> list[CaseRow]:
    """Run a statement about the `_LISTED` cases, for any number of them."""
    batches = batched(sorted(case_ids), _IDS_A_STATEMENT)
    return [row for ids in batches for row in tx.run(statement, ids=list(ids), **values)]


@lru_cache
def _setting(computed: tuple[tuple[str, ColumnElement[Any]], ...]) -> Executable:
    return update(cases).where(_LISTED).values(dict(computed))


def move(tx: Transaction, case_ids: Collection[int], how: Move, **values: Any) -> list[int]:
    """Make the move for those cases whose state allows it, and return their ids.

    A run still open for one of them is out of date from then on, so it is cancelled. So are the
    unsent reports of a case that is held or withdrawn.
    """
    if not case_ids:
        return []
    sources, target = TRANSITIONS[how]
    states = {row.id: row.state for row in _run_for(tx, case_ids, _STATES) if row.state in sources}
    sql = [name for name, value in values.items() if isinstance(value, ColumnElement)]
    setting = _setting(tuple((name, values.pop(name)) for name in sql))
    _run_for(tx, states, setting, state=target.value, **values)
    interrupted = [case_id for case_id, state in states.items() if state == State.SCREENING]
    if interrupted and how is not Move.DECIDE:
        tx.execute(
            update(runs)
            .where(tx.among(runs.c.case_id, interrupted), OPEN_RUN, ~runs.c.shadow)
            .values(state=RunState.CANCELLED, token=None)
        )
    if target in outbox.UNREPORTABLE:
        outbox.cancel_unsent(tx, states)
    if target is State.HELD and states:
        outbox.withdraw_outdated(tx, states)
    return list(states)


def note(tx: Transaction, case_ids: Collection[int], what: str) -> None:
    """Add a line to the history of each case."""
    rows = [{"case_id": case_id, "at": tx.now, "what": what} for case_id in case_ids]
    tx.insert_rows(events, rows)


def freeze(
    tx: Transaction, case_ids: Collection[int], models: Mapping[Kind, str] | None = None
) -> list[int]:
    """Make a revision of each collecting case and queue its run.

    The run uses the model given for its kind, or else whichever is live when it is claimed.
    """
    if not case_ids:
        return []
    _stand_in(tx, _run_for(tx, case_ids, _HALF_FETCHED))
    frozen = move(tx, case_ids, Move.FREEZE, revision=_NEXT_REVISION, freeze_at=None)
    queue_runs(tx, frozen, models)
    return frozen


def mark_half_fetched(tx: Transaction, which: ColumnElement[bool]) -> None:
    """Record that images may be missing from those of these cases that a batch is fetching."""
    _stand_in(tx, lock(tx, which & half_fetched.IS_HALF_FETCHED))


def _stand_in(tx: Transaction, rows: Iterable[CaseRow]) -> None:
    for row in rows:
        whose = {name: row._mapping[name] for name in DESCRIPTION}
        half_fetched.stand_in_for_the_rest(tx, row.id, row.revision, whose)


def freeze_due(tx: Transaction, limit: int) -> int:
    """Freeze cases that have gone quiet or reached their deadline."""
    due = (
        select(cases.c.id)
        .where(cases.c.state == State.COLLECTING, cases.c.freeze_at <= tx.now)
        .limit(limit)
        .with_for_update(key_share=True, skip_locked=True)
    )
    return len(freeze(tx, tx.execute(due).scalars().all()))


def rescreen(
    tx: Transaction,
    case_ids: Collection[int],
    why: str,
    models: Mapping[Kind, str] | None = None,
    priority: Priority | None = None,
) -> list[int]:
    """Screen the same revision again. Its verdict will supersede the current one."""
    moved = move(tx, case_ids, Move.RESCREEN, collecting_since=tx.now)
    queue_runs(tx, moved, models, priority)
    note(tx, moved, why)
    return moved


def queue_runs(
    tx: Transaction,
    case_ids: Collection[int],
    models: Mapping[Kind, str] | None,
    priority: Priority | None = None,
    *,
    shadow: bool = False,
) -> None:
    queuing = _queuing(tuple((models or {}).items()), priority, shadow)
    _run_for(tx, case_ids, queuing, now=tx.now)


@lru_cache
def _queuing(
    models: tuple[tuple[Kind, str], ...], priority: Priority | None, shadow: bool
) -> Executable:
    has_images = exists().where(
        inputs.c.case_id == cases.c.id,
        inputs.c.standing == Standing.CURRENT,
        inputs.c.format != Format.CELLS,
    )
    values: dict[str, ColumnElement[Any]] = {
        "case_id": cases.c.id,
        "kind": cases.c.kind,
        "revision": cases.c.revision,
        "model": case(dict(models), value=cases.c.kind) if models else null(),
        "shadow": literal(shadow),
        "cheap": ~has_images,
        "priority": cases.c.priority if priority is None else literal(int(priority)),
        "state": literal(RunState.QUEUED.value),
        "queued_at": bindparam("now", type_=Double),
    }
    chosen = select(*values.values()).where(_LISTED).order_by(cases.c.id)
    return insert(runs).from_select(list(values), chosen)


def make_urgent(tx: Transaction, case_ids: Collection[int]) -> None:
    """Put cases ahead of all routine work, even if their runs are already in the broker."""
    chosen = tx.among(cases.c.id, case_ids)
    lock(tx, chosen)
    tx.execute(update(cases).where(chosen).values(priority=Priority.URGENT))
    tx.execute(
        update(runs)
        .where(tx.among(runs.c.case_id, case_ids), runs.c.state == RunState.QUEUED, ~runs.c.shadow)
        .values(priority=Priority.URGENT, offered_at=None)
    )
