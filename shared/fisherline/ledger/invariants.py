"""What must always hold in the ledger. Each check reads one snapshot, so work may go on."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from sqlalchemy import Select, exists, func, or_, select

from fisherline.domain.lifecycle import RunState, State
from fisherline.ledger import tallies
from fisherline.ledger.cases import OPEN_RUN
from fisherline.ledger.outbox import UNSENT
from fisherline.ledger.schema.reporting import deliveries, delivery_parts
from fisherline.ledger.schema.screening import cases, models, runs, verdicts
from fisherline.ledger.snapshots import see_one_snapshot
from fisherline.ledger.transaction import Transaction


class Name(NamedTuple):
    kind: str
    key: str


def cases_after(tx: Transaction, case_id: int, limit: int) -> dict[int, Name]:
    following = select(cases.c.id, cases.c.kind, cases.c.key).where(cases.c.id > case_id)
    rows = tx.execute(following.order_by(cases.c.id).limit(limit))
    return {found: Name(kind, key) for found, kind, key in rows}


def model_names(tx: Transaction) -> list[str]:
    return list(tx.execute(select(models.c.sha256)).scalars())


def broken(tx: Transaction, first_id: int, last_id: int) -> Iterator[tuple[int, str]]:
    """(case, what is wrong with it) for the cases with these ids and those between."""
    for what, query in _RULES.items():
        offenders = query.where(query.selected_columns[0].between(first_id, last_id)).distinct()
        yield from ((case_id, what) for case_id in tx.execute(offenders).scalars())


def wrong_tallies(tx: Transaction) -> Iterator[str]:
    """Running totals that differ from a count of the rows. Needs a transaction of its own."""
    see_one_snapshot(tx)
    rows = {
        "cases": select(cases.c.kind, cases.c.outcome).where(cases.c.outcome.is_not(None)),
        "verdicts": select(cases.c.kind, verdicts.c.outcome)
        .join_from(verdicts, cases, cases.c.id == verdicts.c.case_id)
        .where(~verdicts.c.shadow),
    }
    totals = tallies.read(tx)
    for name, query in rows.items():
        counting = query.where(~cases.c.canary).group_by(*query.selected_columns)
        counted = Counter(
            {row[:2]: row[2] for row in tx.execute(counting.add_columns(func.count()))}
        )
        kept = {(each.labels["kind"], each.labels["outcome"]): each.value for each in totals[name]}
        for key in sorted({*counted, *kept}):
            if counted[key] != (total := kept.get(key, 0)):
                yield f"{name} ({', '.join(key)}) is {total:,.0f}, but there are {counted[key]:,}."


def file_damage(tx: Transaction) -> list[str]:
    """What SQLite finds wrong with its own file. PostgreSQL's is its administrator's to check."""
    if tx.is_postgresql:
        return []
    ask = tx.connection.exec_driver_sql
    found = [line for line in ask("PRAGMA integrity_check(5)").scalars() if line != "ok"]
    orphaned = ask('SELECT DISTINCT "table" FROM pragma_foreign_key_check').scalars()
    return found + [f"rows of {table} refer to rows that are gone" for table in orphaned]


def _rules() -> dict[str, Select[*tuple[Any, ...]]]:
    earlier = verdicts.alias("earlier")
    latest = select(func.max(earlier.c.id)).where(~earlier.c.shadow)
    latest_of_case = latest.where(earlier.c.case_id == cases.c.id).scalar_subquery()
    one_before = latest.where(earlier.c.case_id == verdicts.c.case_id, earlier.c.id < verdicts.c.id)
    with_verdict = select(cases.c.id).join(verdicts, verdicts.c.id == cases.c.verdict_id)
    open_runs = select(func.count().filter(OPEN_RUN, ~runs.c.shadow))
    open_runs = open_runs.where(runs.c.case_id == cases.c.id)
    has_verdict = exists().where(verdicts.c.run_id == runs.c.id)
    has_parts = exists().where(delivery_parts.c.delivery_id == deliveries.c.id)
    is_screening = cases.c.state == State.SCREENING
    return {
        "Its current verdict is not its latest.": select(cases.c.id).where(
            cases.c.verdict_id.is_distinct_from(latest_of_case)
        ),
        "Its outcome or score is not that of its verdict.": with_verdict.where(
            or_(
                *(cases.c[name].is_distinct_from(verdicts.c[name]) for name in ("outcome", "score"))
            )
        ),
        "It is decided, but its verdict is for another revision.": with_verdict.where(
            cases.c.state + "" == State.DECIDED, verdicts.c.revision != cases.c.revision
        ),
        "A verdict does not supersede the one before it.": select(verdicts.c.case_id).where(
            ~verdicts.c.shadow, verdicts.c.supersedes.is_distinct_from(one_before.scalar_subquery())
        ),
        "It needs one open run while it is screening, and none otherwise.": select(
            cases.c.id
        ).where(is_screening != (open_runs.scalar_subquery() == 1)),
        "It is collecting, and will never be frozen.": select(cases.c.id).where(
            cases.c.state == State.COLLECTING, cases.c.freeze_at.is_(None)
        ),
        "A run is done without a verdict, or has one without being done.": select(
            runs.c.case_id
        ).where((runs.c.state == RunState.DONE) != has_verdict),
        "A report that was rendered and is still to be sent is gone.": select(
            deliveries.c.case_id
        ).where(UNSENT.is_(True), deliveries.c.report_id.is_not(None), ~has_parts),
    }


_RULES = _rules()
