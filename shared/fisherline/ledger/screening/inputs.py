"""The inputs of cases: rows to entries and back, and which of them make a revision."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import MISSING, fields
from typing import Any

from sqlalchemy import ColumnElement, Row, TextClause, bindparam, func, select, update

from fisherline.domain.arrivals import Entry, Standing, Stored
from fisherline.domain.cases import Format, Input, Patient, Region
from fisherline.domain.reasons import Code, Reason
from fisherline.ledger.schema.screening import cases, inputs, runs
from fisherline.ledger.transaction import Transaction

PATIENT_COLUMNS = tuple(f"patient_{field.name}" for field in fields(Patient))
_STATED = {field.name: field.default for field in fields(Input) if field.default is not MISSING}
_STORED = tuple(field.name for field in fields(Stored))
ENTRY_COLUMNS = [
    inputs.c[name]
    for name in (
        "id",
        "name",
        "format",
        "stated",
        "source",
        "eligible",
        "standing",
        "patient",
        *_STORED,
    )
]
NUMBER = func.coalesce(inputs.c.origin, inputs.c.id)  # which an input keeps through corrections
InputRow = Row[*tuple[Any, ...]]
_OF_CASES = select(inputs.c.case_id, *ENTRY_COLUMNS).where(inputs.c.case_id.in_(bindparam("ids")))


def patient_in(columns: Mapping[str, str]) -> Patient:
    return Patient(*(columns[name] for name in PATIENT_COLUMNS))


def stored_columns(stored: Stored) -> dict[str, Any]:
    return {name: getattr(stored, name) for name in _STORED}


def entry_columns(entry: Entry) -> dict[str, Any]:
    stated = {
        name: value
        for name, default in _STATED.items()
        if (value := getattr(entry.input, name)) != default
    }
    return {
        "name": entry.input.id,
        "format": entry.input.format.value,
        "stated": stated,
        "source": entry.source,
        "eligible": entry.eligible,
        "standing": entry.standing.value,
        **stored_columns(entry.stored),
    }


def of_cases(tx: Transaction, case_ids: Collection[int]) -> dict[int, list[Entry]]:
    """Every entry of up to some thousands of cases, whatever its standing, oldest first."""
    return grouped(tx.run(_OF_CASES, ids=list(case_ids)) if case_ids else ())


def of_runs(tx: Transaction, run_ids: Collection[int]) -> dict[int, list[Entry]]:
    """The entries of the revision that each run screens."""
    query = (
        select(runs.c.id, *ENTRY_COLUMNS)
        .join_from(runs, inputs, inputs.c.case_id == runs.c.case_id)
        .where(tx.among(runs.c.id, run_ids), in_revision(runs.c.revision))
    )
    return grouped(tx.execute(query))


def rows(tx: Transaction, *which: ColumnElement[bool] | TextClause) -> list[InputRow]:
    """All their columns and their `number`, oldest first."""
    query = select(inputs, NUMBER.label("number")).where(*which).order_by(inputs.c.id)
    return list(tx.execute(query))


def in_use(tx: Transaction, numbers: Collection[int]) -> dict[int, InputRow]:
    """The row of each of these inputs that is current or contested, in whichever case."""
    theirs = tx.among(inputs.c.id, numbers) | tx.among(inputs.c.origin, numbers)
    return {row.number: row for row in rows(tx, theirs, inputs.c.standing != Standing.RETIRED)}


def moved(tx: Transaction, retired: Collection[int | None]) -> dict[int | None, tuple[int, Entry]]:
    """By retired row: the case in which a correction has put its input, and the entry there."""
    old = inputs.alias()
    query = (
        select(inputs.c.case_id, old.c.id, *ENTRY_COLUMNS)
        .join_from(old, inputs, inputs.c.origin == func.coalesce(old.c.origin, old.c.id))
        .where(tx.among(old.c.id, retired), inputs.c.standing != Standing.RETIRED)
    )
    return {row[1]: (row[0], _entry(row[1:])) for row in tx.execute(query)}


def in_revision(revision: ColumnElement[int]) -> ColumnElement[bool]:
    return revision.between(
        inputs.c.first_revision, func.coalesce(inputs.c.last_revision, revision)
    )


def retire(tx: Transaction, which: ColumnElement[bool]) -> None:
    """Leave inputs out of later revisions. Their cases must be locked."""
    last_frozen = select(cases.c.revision).where(cases.c.id == inputs.c.case_id).scalar_subquery()
    tx.execute(
        update(inputs)
        .where(which, inputs.c.standing != Standing.RETIRED)
        .values(standing=Standing.RETIRED, last_revision=last_frozen)
    )


def damage_in(stated: Mapping[str, Any]) -> Reason | None:
    """From the column `stated`. Version 0.1.0 stored only the text."""
    damage = stated.get("damage")
    if isinstance(damage, dict):
        return Reason(Code(damage["code"]), damage["cause"], damage["remedy"])
    return Reason(Code.UNSPECIFIED, damage) if damage else None


def grouped(rows: Iterable[Row[*tuple[Any, ...]]]) -> dict[int, list[Entry]]:
    """Rows of some id and the `ENTRY_COLUMNS`, as entries by that id, oldest first."""
    groups = defaultdict(list)
    for row in sorted(rows, key=lambda row: row[1]):
        groups[row[0]].append(_entry(row))
    return groups


def _entry(row: Sequence[Any]) -> Entry:
    _, row_id, name, form, stated, source, eligible, standing, described, *stored = row
    if "regions" in stated:
        stated["regions"] = tuple(Region(**region) for region in stated["regions"])
    for listed in ("images", "image_numbers", "rivals", "preparations"):
        if listed in stated:
            stated[listed] = tuple(stated[listed])
    if "damage" in stated:
        stated["damage"] = damage_in(stated)
    content = Input(name, Format(form), b"", **stated)
    patient = patient_in(described)
    return Entry(content, Stored(*stored), source, eligible, Standing(standing), row_id, patient)
