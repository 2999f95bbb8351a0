"""Recording final diagnoses, each with its case. `performance` measures verdicts against them."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Row, Table, delete, exists, select, update

from fisherline.domain.accuracy.exams import Traits
from fisherline.domain.accuracy.truth import OPPOSITE, is_same_id, why_unmatched
from fisherline.domain.arrivals import Standing
from fisherline.domain.cases import Kind
from fisherline.domain.verdicts import Outcome
from fisherline.ledger.monitoring.slow_figures import DIAGNOSIS_CHANGES
from fisherline.ledger.schema.batches import batch_studies
from fisherline.ledger.schema.monitoring import diagnoses, unretrieved_diagnoses
from fisherline.ledger.schema.reporting import HAS_ACCESSION
from fisherline.ledger.schema.screening import cases, in_scope, inputs, verdicts
from fisherline.ledger.screening import cases as case_moves
from fisherline.ledger.screening.inputs import in_revision
from fisherline.ledger.transaction import Transaction

_Row = Row[*tuple[Any, ...]]
_HAS_INPUTS = exists().where(inputs.c.case_id == cases.c.id, inputs.c.standing != Standing.RETIRED)
_IS_OUTDATED: ColumnElement[bool] = (verdicts.c.revision < cases.c.patient_since) | exists().where(
    inputs.c.case_id == cases.c.id,
    inputs.c.standing == Standing.RETIRED,
    in_revision(verdicts.c.revision),
)
_SIDE_COLUMNS = {"L": "left_positive", "R": "right_positive"}


@dataclass(frozen=True, slots=True)
class FinalDiagnosis:
    key: str  # of the case, or its accession number, or "#" and its number
    label: str
    positive: bool
    patient_id: str = ""  # checked against the case, when both have one
    breasts: Mapping[str, bool] = field(default_factory=dict)  # by side, where it is known
    only_by_side: bool = False  # it says nothing of a breast that `breasts` lacks
    traits: Traits = Traits()  # noqa: RUF009
    study_date: str = ""
    spellings: tuple[str, ...] = ()  # tried when nothing has `key`


class Recorded(NamedTuple):
    case_id: int | None  # None for a study that a batch found and did not retrieve
    has_verdict: bool


def record(
    tx: Transaction, given: Sequence[FinalDiagnosis], kind: Kind | None = None, one_off: str = ""
) -> list[Recorded | str]:
    """Keep diagnoses, or correct earlier ones. For each: where it went, or why it was left out.

    With `one_off`, only the cases of that `screen` are matched.
    """
    tx.advisory_lock("diagnoses")
    tx.tally(DIAGNOSIS_CHANGES)
    kinds = [kind] if kind else list(Kind)
    found = _matches(given, lambda names: _cases_named(tx, names, kinds, one_off))
    if Kind.MAMMOGRAPHY in kinds and not one_off:
        rest = {place: each for place, each in enumerate(given) if not found[place]}
        studies = _matches(list(rest.values()), lambda names: _studies_named(tx, names))
        for place, rows in zip(rest, studies, strict=True):
            found[place] = rows
    meant = [_one_of(each, rows) for each, rows in zip(given, found, strict=True)]
    pairs = list(zip(given, meant, strict=True))
    said = {(exam, each.positive) for each, exam in pairs}
    results: list[Recorded | str] = []
    chosen = {}
    for each, exam in pairs:
        if isinstance(exam, str):
            results.append(exam)
        elif (exam, not each.positive) in said:  # once by its key and once by accession number
            results.append(OPPOSITE)
        else:
            chosen[exam] = each
            results.append(Recorded(exam.id, exam.has_verdict))
    _write(tx, chosen, one_off)
    return results


def withdraw(tx: Transaction, case_id: int) -> None:
    """For a diagnosis that its author has taken back."""
    tx.advisory_lock("diagnoses")
    tx.execute(delete(diagnoses).where(diagnoses.c.case_id == case_id))


def stop_scoring(tx: Transaction, case_ids: Collection[int]) -> None:
    """For locked cases that have lost inputs, whose verdicts may be about someone else."""
    tx.advisory_lock("diagnoses")
    tx.tally(DIAGNOSIS_CHANGES)
    stopped = (
        update(diagnoses)
        .where(tx.among(diagnoses.c.case_id, case_ids), ~diagnoses.c.unscored)
        .values(unscored=True)
        .returning(diagnoses.c.case_id)
    )
    note = "Its final diagnosis no longer counts. Import it again after the next verdict."
    case_moves.note(tx, tx.execute(stopped).scalars().all(), note)


class _Exam(NamedTuple):
    """A case, or a study that has none."""

    id: int | None
    key: str
    patient_id: str = ""
    verdict_id: int | None = None
    has_verdict: bool = False  # one that is no failure, on inputs that it still has
    has_inputs: bool = True


_Named = Mapping[str, list[_Exam]]


def _matches(
    given: Sequence[FinalDiagnosis], look_up: Callable[[set[str]], _Named]
) -> list[list[_Exam]]:
    if not given:
        return []
    exact = look_up({each.key for each in given})
    others = {name for each in given if each.key not in exact for name in each.spellings}
    loose = look_up(others) if others else {}
    return [
        exact.get(each.key) or [exam for name in each.spellings for exam in loose.get(name, ())]
        for each in given
    ]


def _cases_named(tx: Transaction, names: set[str], kinds: list[Kind], one_off: str) -> _Named:
    """The cases with each key or, failing that, with that accession number or case number."""
    query = (
        select(*cases.c["id", "kind", "key", "accession", "patient_id", "verdict_id"])
        .add_columns(verdicts.c.outcome, _IS_OUTDATED.label("is_outdated"))
        .add_columns(_HAS_INPUTS.label("has_inputs"))
        .outerjoin_from(cases, verdicts, verdicts.c.id == cases.c.verdict_id)
        .where(in_scope(one_off))
    )
    named: dict[str, list[_Exam]] = defaultdict(list)

    def add(name_of: Callable[[_Row], str], *which: Any) -> None:
        for row in (row for row in tx.execute(query.where(*which)) if row.kind in kinds):
            counts = row.outcome not in (None, Outcome.FAILED) and not row.is_outdated
            exam = _Exam(row.id, row.key, row.patient_id, row.verdict_id, counts, row.has_inputs)
            named[name_of(row)].append(exam)

    add(lambda row: row.key, cases.c.kind.in_(kinds), tx.among(cases.c.key, names))
    if rest := names - set(named):
        add(lambda row: row.accession, HAS_ACCESSION, tx.among(cases.c.accession, rest))
    if numbers := [int(n[1:]) for n in rest - set(named) if re.fullmatch(r"#[0-9]{1,18}", n)]:
        add(lambda row: f"#{row.id}", tx.among(cases.c.id, numbers))
    return named


def _studies_named(tx: Transaction, names: set[str]) -> _Named:
    """The studies that batches have found, and of which nothing has arrived."""
    uid, accession = batch_studies.c.study_uid, batch_studies.c.accession
    has_case = exists().where(cases.c.kind == Kind.MAMMOGRAPHY, cases.c.key == uid)
    query = select(uid, accession).where(tx.among(uid, names) | tx.among(accession, names))
    named: dict[str, list[_Exam]] = defaultdict(list)
    for row in tx.execute(query.where(~has_case).distinct()):
        for name in filter(None, set(row)):
            named[name].append(_Exam(None, row.study_uid))
    return named


def _one_of(diagnosis: FinalDiagnosis, named: list[_Exam]) -> _Exam | str:
    """Or why not. A key may have been used again, and only a patient id tells its cases apart."""
    named = [each for each in named if each.has_inputs] or named
    stated = diagnosis.patient_id
    theirs = [each for each in named if stated and is_same_id(stated, each.patient_id)]
    if not (named := theirs or named):
        return why_unmatched(diagnosis.key)
    if len(named) > 1:
        numbers = ", ".join(f"#{n}" for n in sorted(each.id for each in named if each.id)[-10:])
        if not numbers:
            return "Several studies have this accession number. Give the study UID."
        return (
            f"Several cases have this key or accession number: {numbers}. Give the kind or the"
            " patient id, or write one of these numbers as the key."
        )
    (exam,) = named
    if stated and exam.patient_id and not theirs:
        return "Its case belongs to another patient. Check the row."
    return exam if exam.has_inputs else "All the inputs of its case have left it. Check the row."


def _write(tx: Transaction, chosen: Mapping[_Exam, FinalDiagnosis], one_off: str) -> None:
    ids = [exam.id for exam in chosen if exam.id]
    standing = select(diagnoses).where(tx.among(diagnoses.c.case_id, ids), ~diagnoses.c.unscored)
    earlier = {row.case_id: row for row in tx.execute(standing)}
    rows = [_of_case(tx, exam, e, earlier.get(exam.id)) for exam, e in chosen.items() if exam.id]
    _replace(tx, diagnoses, rows)
    if not one_off:
        arrived = tx.among(unretrieved_diagnoses.c.study_uid, [e.key for e in chosen if e.id])
        tx.execute(delete(unretrieved_diagnoses).where(arrived))
    absent = [{"study_uid": x.key, **_stated(tx, each)} for x, each in chosen.items() if not x.id]
    _replace(tx, unretrieved_diagnoses, absent)


def _of_case(
    tx: Transaction, case: _Exam, diagnosis: FinalDiagnosis, earlier: _Row | None
) -> dict[str, Any]:
    """It stays with the first verdict that counted: a later model may be trained on this case."""
    tie = {"verdict_id": case.verdict_id, "awaiting": not case.has_verdict}
    if earlier:
        tie = {"verdict_id": earlier.verdict_id, "awaiting": earlier.awaiting}
        diagnosis = _added_to(earlier, diagnosis)
    return {"case_id": case.id, "unscored": False, **tie, **_stated(tx, diagnosis)}


def _added_to(earlier: _Row, new: FinalDiagnosis) -> FinalDiagnosis:
    """A benign result for one breast does not take back a cancer in the other."""
    old = earlier._mapping
    traits = new.traits.completed(Traits(*(old[name] for name in Traits.__match_args__)))
    new = replace(new, traits=traits, study_date=new.study_date or earlier.study_date)
    known = {side: old[name] for side, name in _SIDE_COLUMNS.items() if old[name] is not None}
    if not new.breasts and new.positive == earlier.positive:
        return replace(new, breasts=known)
    if new.only_by_side and not new.positive:
        breasts = known | dict(new.breasts)
        positive = any(breasts.values())
        label = earlier.label if positive else new.label
        return replace(new, breasts=breasts, positive=positive, label=label)
    return new


def _stated(tx: Transaction, diagnosis: FinalDiagnosis) -> dict[str, Any]:
    return {
        "positive": diagnosis.positive,
        "label": diagnosis.label,
        "recorded_at": tx.now,
        "study_date": diagnosis.study_date,
        **{name: diagnosis.breasts.get(side) for side, name in _SIDE_COLUMNS.items()},
        **{name: getattr(diagnosis.traits, name) for name in Traits.__match_args__},
    }


def _replace(tx: Transaction, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    first = tx.upsert(table)
    changes = {each.name: first.excluded[each.name] for each in table.c if not each.primary_key}
    statement = first.on_conflict_do_update(index_elements=list(table.primary_key), set_=changes)
    tx.execute_many(statement, rows)
