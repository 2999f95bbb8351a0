"""What must always hold in the ledger. Each check reads one snapshot, so work may go on."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, starmap
from typing import Any

from sqlalchemy import ColumnElement, Select, func, select, true

from fisherline.domain.arrivals import Entry, Standing
from fisherline.domain.lifecycle import RunState, State
from fisherline.domain.patients import are_different
from fisherline.ledger.monitoring import tallies
from fisherline.ledger.orders import patients
from fisherline.ledger.reporting.outbox import UNSENT
from fisherline.ledger.schema.readings import current_readings, readings
from fisherline.ledger.schema.reporting import deliveries, delivery_parts
from fisherline.ledger.schema.screening import cases, models, runs, verdicts
from fisherline.ledger.screening.cases import OPEN_RUN
from fisherline.ledger.storage.snapshots import see_one_snapshot
from fisherline.ledger.transaction import Transaction


def cases_after(tx: Transaction, case_id: int, limit: int) -> dict[int, str]:
    """What to call each. Its number is added if an earlier case has its key."""
    following = select(*cases.c["id", "kind", "key", "occurrence"]).where(cases.c.id > case_id)
    return {
        found: f"The {kind} case {key}" + (f" (number {found})" if occurrence > 1 else "")
        for found, kind, key, occurrence in tx.execute(following.order_by(cases.c.id).limit(limit))
    }


def model_names(tx: Transaction) -> list[str]:
    return list(tx.execute(select(models.c.sha256)).scalars())


def broken(tx: Transaction, first_id: int, last_id: int) -> Iterator[tuple[int, str]]:
    """(case, what is wrong with it) for the cases with these ids and those between."""
    for what, query in _RULES.items():
        offenders = query.where(query.selected_columns[0].between(first_id, last_id)).distinct()
        yield from ((case_id, what) for case_id in tx.execute(offenders).scalars())


def mixed(tx: Transaction, entries: Mapping[int, Sequence[Entry]]) -> Iterator[int]:
    """The cases whose current inputs name different patients, after any merges."""
    stated = {
        case_id: {each.patient for each in its if each.standing is Standing.CURRENT}
        for case_id, its in entries.items()
    }
    merged = patients.current(tx, {each for its in stated.values() if len(its) > 1 for each in its})
    for case_id, its in stated.items():
        if any(starmap(are_different, combinations({merged.get(each, each) for each in its}, 2))):
            yield case_id


def counts(tx: Transaction, *which: ColumnElement[bool]) -> dict[str, Counter[tuple[str, str]]]:
    """The rows behind the running totals of these cases, by kind and outcome."""
    rows = {
        "cases": select(cases.c.kind, cases.c.outcome).where(cases.c.outcome.is_not(None)),
        "verdicts": select(cases.c.kind, verdicts.c.outcome)
        .join_from(verdicts, cases, cases.c.id == verdicts.c.case_id)
        .where(~verdicts.c.shadow),
    }
    found = {}
    for name, query in rows.items():
        counting = query.where(~cases.c.canary, *which).group_by(*query.selected_columns)
        numbers = tx.execute(counting.add_columns(func.count()))
        found[name] = Counter({(kind, outcome): number for kind, outcome, number in numbers})
    return found


def wrong_tallies(tx: Transaction) -> Iterator[str]:
    """Running totals that differ from a count of the rows. Needs a transaction of its own."""
    see_one_snapshot(tx)
    totals = tallies.read(tx)
    for name, counted in counts(tx).items():
        kept, erased = (
            {(each.labels["kind"], each.labels["outcome"]): int(each.value) for each in totals[of]}
            for of in (name, f"erased_{name}")
        )
        counted.update(erased)
        for key in sorted({*counted, *kept}):
            if counted[key] != (total := kept.get(key, 0)):
                yield f"{name} ({', '.join(key)}) is {total:,}, but there are {counted[key]:,}."


def file_damage(tx: Transaction) -> list[str]:
    """What SQLite finds wrong with its own file. PostgreSQL's is its administrator's to check."""
    if tx.is_postgresql:
        return []
    ask = tx.connection.exec_driver_sql
    found = [line for line in ask("PRAGMA integrity_check(5)").scalars() if line != "ok"]
    orphaned = ask('SELECT DISTINCT "table" FROM pragma_foreign_key_check').scalars()
    return found + [f"rows of {table} refer to rows that are gone" for table in orphaned]


def _rules() -> dict[str, Select[*tuple[Any, ...]]]:
    """Written so that neither database is drawn to an index other than that of case ids."""
    other = verdicts.alias("other")
    latest = select(func.max(other.c.id + 0)).where(~other.c.shadow)
    latest_of_case = latest.where(other.c.case_id == cases.c.id).scalar_subquery()
    one_before = latest.where(other.c.case_id == verdicts.c.case_id, other.c.id + 0 < verdicts.c.id)
    open_runs = _count(runs.c.case_id == cases.c.id, OPEN_RUN & ~runs.c.shadow)
    parts = _count(delivery_parts.c.delivery_id == deliveries.c.id)
    her_latest = select(func.max(readings.c.id + 0)).where(
        readings.c.case_id == current_readings.c.case_id,
        readings.c.reader == current_readings.c.reader,
    )

    def differs_from_verdict(name: str) -> ColumnElement[bool]:
        current = select(verdicts.c[name]).where(verdicts.c.id == cases.c.verdict_id)
        return cases.c[name].is_distinct_from(current.scalar_subquery())

    rules = {
        "Its current verdict is not its latest.": (
            cases.c.id,
            cases.c.verdict_id.is_distinct_from(latest_of_case),
        ),
        "Its outcome or score is not that of its verdict.": (
            cases.c.id,
            differs_from_verdict("outcome") | differs_from_verdict("score"),
        ),
        "It is decided, but its verdict is for another revision.": (
            cases.c.id,
            (cases.c.state == State.DECIDED) & differs_from_verdict("revision"),
        ),
        "It needs one open run while it is screening, and none otherwise.": (
            cases.c.id,
            (cases.c.state == State.SCREENING) != (open_runs == 1),
        ),
        "It is collecting, and will never be frozen.": (
            cases.c.id,
            (cases.c.state == State.COLLECTING) & cases.c.freeze_at.is_(None),
        ),
        "A verdict does not supersede the one before it.": (
            verdicts.c.case_id,
            ~verdicts.c.shadow
            & verdicts.c.supersedes.is_distinct_from(one_before.scalar_subquery()),
        ),
        "A run is done without a verdict, or has one without being done.": (
            runs.c.case_id,
            (runs.c.state == RunState.DONE) != (_count(verdicts.c.run_id == runs.c.id) == 1),
        ),
        "A report that was rendered and is still to be sent is gone.": (
            deliveries.c.case_id,
            UNSENT & deliveries.c.report_id.is_not(None) & (parts == 0),
        ),
        "A reading that counts is not its reader's latest of the case.": (
            current_readings.c.case_id,
            current_readings.c.reading_id.is_distinct_from(her_latest.scalar_subquery()),
        ),
        "A reading is tied to another case's verdict.": (
            readings.c.case_id,
            _count(verdicts.c.id == readings.c.verdict_id, verdicts.c.case_id != readings.c.case_id)
            > 0,
        ),
    }
    return {what: select(case).where(wrong.is_(True)) for what, (case, wrong) in rules.items()}


def _count(related: ColumnElement[bool], *which: ColumnElement[bool]) -> ColumnElement[int]:
    return select(func.count().filter(true(), *which)).where(related).scalar_subquery()


_RULES = _rules()
