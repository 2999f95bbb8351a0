"""How stored verdicts did against final diagnoses. Nothing is screened again."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Row, Select, case, exists, func, select

from fisherline.domain.accuracy.exams import Exam, Traits, age_on
from fisherline.domain.accuracy.report import Accuracy, Report, accuracy, accuracy_report
from fisherline.domain.batches import Retrieval
from fisherline.domain.cases import Kind
from fisherline.domain.lifecycle import State
from fisherline.domain.rates import Rate, rate
from fisherline.domain.verdicts import Outcome
from fisherline.ledger.monitoring.slow_figures import SlowFigure
from fisherline.ledger.schema.batches import batch_studies, batches
from fisherline.ledger.schema.monitoring import diagnoses, unretrieved_diagnoses
from fisherline.ledger.schema.screening import cases, events, in_scope, verdicts
from fisherline.ledger.transaction import Transaction

_Row = Row[*tuple[Any, ...]]
_Query = Select[*tuple[Any, ...]]
_Counts = dict[Kind, Counter[tuple[str | None, bool]]]
_STUDY_DATE = func.coalesce(func.nullif(cases.c.study_date, ""), diagnoses.c.study_date, "")
_ITS_DIAGNOSIS = (diagnoses.c.case_id == cases.c.id) & ~diagnoses.c.unscored

# The sum keeps the database from starting at the cases, which may be far more. The comparison
# gives PostgreSQL, which is told to avoid scanning tables, an index to start from.
_DIAGNOSED = diagnoses.join(
    cases, (cases.c.id == diagnoses.c.case_id + 0) & (diagnoses.c.case_id > 0)
)

_other = verdicts.alias("other_verdict")
_since_diagnosis = select(_other.c.id).where(
    _other.c.case_id == cases.c.id,
    _other.c.id > func.coalesce(diagnoses.c.verdict_id, 0),
    _other.c.revision >= cases.c.patient_since,
    ~_other.c.shadow,
    _other.c.outcome != Outcome.FAILED,
)
# The verdict that a diagnosis is compared with. A failure counts until there is a better one.
_COUNTED = case(
    (~diagnoses.c.awaiting, diagnoses.c.verdict_id),
    else_=func.coalesce(
        _since_diagnosis.order_by(_other.c.id).limit(1).correlate_except(_other).scalar_subquery(),
        case((cases.c.outcome == Outcome.FAILED, cases.c.verdict_id)),
    ),
)
_NO_VERDICT = {State.HELD: "It is held.", State.WITHDRAWN: "It is withdrawn."}
_NO_CASE = {
    Retrieval.WANTED: "It has not been retrieved from the PACS yet.",
    Retrieval.WHOLE: "The PACS has no image of it that can be screened.",
}
_OUTCOMES: dict[str | None, Outcome | None] = {None: None, **{each.value: each for each in Outcome}}


@dataclass(frozen=True, slots=True)
class Selection:
    """Which cases to measure."""

    first: date | None = None  # study dates, both included
    last: date | None = None
    one_off: str = ""  # only the cases of this `screen`
    received_since: float | None = None

    def conditions(self, kind: Kind) -> Iterator[ColumnElement[bool]]:
        yield from (cases.c.kind == kind, in_scope(self.one_off))
        if self.first or self.last:
            ends = self.first or date.min, self.last or date.max
            first, last = (each.isoformat().replace("-", "") for each in ends)
            yield _STUDY_DATE.between(first, last)
        if self.received_since is not None:
            yield cases.c.received_at >= self.received_since


@dataclass(frozen=True, slots=True)
class Performance(Report):
    first_day: date | None
    last_day: date | None
    model: str | None  # if only one model's verdicts were asked for
    by_model: dict[str, Accuracy]  # "" stands for no model
    verified: Rate  # the cases with a verdict that have a diagnosis; the rest count nowhere
    verified_of_flagged: Rate
    verified_of_others: Rate
    caution: str | None  # also among the notes
    unscored_cases: list[int]  # the numbers of those in `unscored` that are cases


class Measured(NamedTuple):
    """A case, and what a model made of it."""

    case_id: int | None
    exam: Exam  # it is not positive if it has no diagnosis
    is_diagnosed: bool
    model: str | None = None
    simulated: bool = False
    scores: dict[str, Any] | None = None  # the verdict's
    breasts: tuple[bool | None, bool | None] = (None, None)  # whether left and right have cancer
    interval: list[float] | None = None


_reports = SlowFigure[list[Performance]]()
_counts = SlowFigure[_Counts]()


def reports(
    tx: Transaction,
    selection: Selection = Selection(),
    kind: Kind | None = None,
    model: str | None = None,
) -> list[Performance]:
    """For each kind that has a diagnosis, even if none of them is in the selection.

    With `model`, of its latest verdicts, live or in shadow, in place of those that were given.
    """
    kinds = [each for each in Kind if kind in (None, each) and _has_diagnoses(tx, each, selection)]
    latest = [tx.execute(select(func.max(each.c.id))).scalar() for each in (verdicts, events)]

    def work() -> list[Performance]:
        return [_performance(tx, each, selection, model) for each in kinds]

    return _reports.get(tx, work, latest, kinds, selection, model)


def of_model(
    tx: Transaction, kind: Kind, model: str, selection: Selection, *, only_diagnosed: bool
) -> list[Measured]:
    """The cases that a model has screened as they are now, and the diagnosed ones that none has."""
    latest = select(func.max(_other.c.id)).where(
        _other.c.case_id == cases.c.id,
        _other.c.model == model,
        _other.c.revision == cases.c.revision,
        cases.c.state.not_in([State.HELD, State.WITHDRAWN]),
    )
    is_diagnosed = diagnoses.c.case_id.is_not(None)
    query = _cases(kind, selection, latest.correlate_except(_other).scalar_subquery()).where(
        verdicts.c.id.is_not(None) | (is_diagnosed & (cases.c.state != State.DECIDED))
    )
    rows = tx.execute(query.where(is_diagnosed) if only_diagnosed else query)
    return [*map(_measured, rows), *_unretrieved(tx, kind, selection)]


def everyone(tx: Transaction, kind: Kind, selection: Selection) -> list[Measured]:
    """The cases, diagnosed or not, and the diagnosed studies that have no case."""
    rows = tx.execute(_cases(kind, selection, cases.c.verdict_id))
    return [*map(_measured, rows), *_unretrieved(tx, kind, selection)]


def counts(tx: Transaction) -> _Counts:
    """The diagnosed exams of all time, by outcome and by whether they are positive.

    In a large ledger, a verdict that comes after its diagnosis may take minutes to be counted.
    """
    return _counts.get(tx, lambda: _count(tx))


def _count(tx: Transaction) -> _Counts:
    cell = cases.c.kind, verdicts.c.outcome, diagnoses.c.positive
    query = (
        select(*cell, func.count())
        .select_from(_DIAGNOSED.outerjoin(verdicts, verdicts.c.id == _COUNTED))
        .where(~diagnoses.c.unscored, in_scope(""))
    )
    found: _Counts = defaultdict(Counter)
    for kind, outcome, positive, count in tx.execute(query.group_by(*cell)):
        found[Kind(kind)][outcome, positive] += count
    positive = unretrieved_diagnoses.c.positive
    for value, count in tx.execute(select(positive, func.count()).group_by(positive)):
        found[Kind.MAMMOGRAPHY][None, value] += count
    return dict(found)


def _has_diagnoses(tx: Transaction, kind: Kind, selection: Selection) -> bool:
    of_cases = select(cases.c.id).select_from(_DIAGNOSED).where(in_scope(selection.one_off))
    queries = [of_cases.where(cases.c.kind == kind)]
    if kind is Kind.MAMMOGRAPHY and not selection.one_off:
        queries.append(select(unretrieved_diagnoses.c.study_uid))
    return any(tx.execute(each.limit(1)).first() for each in queries)


def _performance(
    tx: Transaction, kind: Kind, selection: Selection, model: str | None
) -> Performance:
    if model:
        found = of_model(tx, kind, model, selection, only_diagnosed=True)
    else:
        query = _cases(kind, selection, _COUNTED).where(diagnoses.c.case_id.is_not(None))
        found = [*map(_measured, tx.execute(query)), *_unretrieved(tx, kind, selection)]
    report = accuracy_report(kind, [each.exam for each in found], _breasts(found))
    by_model = defaultdict(list)
    for each in found:
        by_model[each.model or ""].append(each.exam)
    everyone, of_flagged, of_others = _verified(tx, kind, selection)
    caution = _verification_bias(of_flagged, of_others)
    notes = [*filter(None, [caution]), *report.notes, *_left_out(tx, kind, selection)]
    if not model:
        notes += _superseded(tx, kind, selection)
    elif (others := everyone.count - len(by_model.get(model, ()))) > 0:
        notes.append(f"Diagnosed cases left out, as only other models screened them: {others:,}.")
    shared: dict[str, Any] = {name: getattr(report, name) for name in Report.__match_args__}
    shared["notes"] = notes
    return Performance(
        **shared,
        first_day=selection.first,
        last_day=selection.last,
        model=model,
        by_model={
            name: accuracy(exams) if len(by_model) > 1 else report.overall
            for name, exams in by_model.items()
        },
        verified=everyone,
        verified_of_flagged=of_flagged,
        verified_of_others=of_others,
        caution=caution,
        unscored_cases=[e.case_id for e in found if e.case_id and e.exam.score is None],
    )


def _cases(kind: Kind, selection: Selection, verdict_id: ColumnElement[Any]) -> _Query:
    """The rows that `_measured` takes. A study's `detail` is long, so it is never read."""
    is_unscored = verdicts.c.score.is_(None)
    return (
        select(*cases.c["id", "patient_id", "patient_issuer", "patient_birth_date"], _STUDY_DATE)
        .add_columns(*cases.c["device", "density", "age", "site", "state"])
        .add_columns(*diagnoses.c["positive", "left_positive", "right_positive"])
        .add_columns(*diagnoses.c[Traits.__match_args__])
        .add_columns(*verdicts.c["outcome", "score", "model", "simulated", "scores"])
        .add_columns(
            case((is_unscored, func.coalesce(func.nullif(cases.c.accession, ""), cases.c.key))),
            case((is_unscored, verdicts.c.reasons[0].as_string())),
            *([verdicts.c.detail["interval"]] if kind is Kind.CYTOLOGY else []),
        )
        .select_from(cases.outerjoin(diagnoses, _ITS_DIAGNOSIS))
        .outerjoin(verdicts, verdicts.c.id == verdict_id)
        .where(*selection.conditions(kind))
        .order_by(cases.c.id)
    )


def _measured(row: _Row) -> Measured:
    cells = tuple(row)
    case_id, patient, issuer, born, day, device, density, age, site, state = cells[:10]
    positive, left, right, *stated = cells[10:18]
    outcome, score, model, simulated, scores, name, reason, *interval = cells[18:]
    is_synthetic = bool(scores["synthetic_2d"]) if scores else None
    years = int(age) if age else age_on(born, day)
    cause = ""
    if score is None:
        cause = reason or _NO_VERDICT.get(state, "It has no verdict yet.")
    exam = Exam(
        bool(positive),
        _OUTCOMES[outcome],
        score,
        patient and f"{patient}^{issuer}",
        _traits(device, density, years, site, is_synthetic, *stated),
        name or "",
        cause,
    )
    sides, is_diagnosed = (left, right), positive is not None
    return Measured(case_id, exam, is_diagnosed, model, bool(simulated), scores, sides, *interval)


@lru_cache(maxsize=50_000)
def _traits(*values: Any) -> Traits:
    """What a registry states comes before what the images do."""
    own, stated = values[:5], values[5:]
    return Traits(*stated).completed(Traits(*own))


def _unretrieved(tx: Transaction, kind: Kind, selection: Selection) -> Iterator[Measured]:
    if kind is not Kind.MAMMOGRAPHY or selection.one_off:
        return
    table = unretrieved_diagnoses
    has_case = exists().where(cases.c.kind == kind, cases.c.key == table.c.study_uid)
    query = (
        select(table, *batch_studies.c["accession", "retrieval", "cause"])
        .add_columns(has_case.label("has_case"))
        .join_from(table, batch_studies, batch_studies.c.study_uid == table.c.study_uid)
        .join(batches)
        .where(batches.c.day.between(selection.first or date.min, selection.last or date.max))
        .where(batches.c.requested_at >= (selection.received_since or 0))
        .order_by(batches.c.day, table.c.study_uid)
    )
    for row in {row.study_uid: row for row in tx.execute(query)}.values():
        cause = _NO_CASE.get(row.retrieval, f"It was not retrieved from the PACS. {row.cause}")
        if row.has_case:
            cause = "It arrived after its diagnosis. Import the diagnosis again."
        traits = Traits(*(getattr(row, name) for name in Traits.__match_args__))
        name = row.accession or row.study_uid
        exam = Exam(row.positive, None, None, "", traits, name, cause.strip())
        yield Measured(None, exam, True, breasts=(row.left_positive, row.right_positive))


def _breasts(found: Sequence[Measured]) -> list[Exam]:
    """None, unless some cancer's side is known. A healthy breast that was not imaged is no exam."""
    if not any(True in each.breasts for each in found):
        return []
    breasts = []
    for number, (_, exam, _, _, _, scores, truths, _) in enumerate(found):
        if exam.score is not None and not scores:  # its verdict is from before breasts had scores
            continue
        imaged = scores["breasts"] if scores else {}
        unflagged = Outcome.UNCLEAR if exam.outcome is Outcome.UNCLEAR else Outcome.NOT_FLAGGED
        for side, positive in zip("LR", truths, strict=True):
            if positive or (positive is not None and (side in imaged or not imaged)):
                score, is_flagged = imaged.get(side, (None, False))
                outcome = None if score is None else Outcome.FLAGGED if is_flagged else unflagged
                patient = exam.patient or f"{number}"
                breasts.append(Exam(positive, outcome, score, patient, exam.traits))
    return breasts


def _verified(tx: Transaction, kind: Kind, selection: Selection) -> tuple[Rate, Rate, Rate]:
    """The share that has a diagnosis: of all cases with a verdict, the flagged and the rest."""
    query = (
        select(cases.c.outcome, func.count(diagnoses.c.case_id), func.count())
        .select_from(cases.outerjoin(diagnoses, _ITS_DIAGNOSIS))
        .where(*selection.conditions(kind), cases.c.outcome.is_not(None))
    )
    diagnosed, decided = Counter[bool](), Counter[bool]()
    for outcome, known, count in tx.execute(query.group_by(cases.c.outcome)):
        diagnosed[outcome == Outcome.FLAGGED] += known
        decided[outcome == Outcome.FLAGGED] += count
    flagged, others = (rate(diagnosed[each], decided[each]) for each in (True, False))
    return rate(diagnosed.total(), decided.total()), flagged, others


def _verification_bias(flagged: Rate, others: Rate) -> str | None:
    if flagged.low > others.high:
        return (
            "Flagged cases have a diagnosis more often than the others, so sensitivity is"
            " overstated and specificity understated."
        )
    if others.low > flagged.high:
        return (
            "Flagged cases have a diagnosis less often than the others, so sensitivity is"
            " understated and specificity overstated."
        )
    return None


def _superseded(tx: Transaction, kind: Kind, selection: Selection) -> Iterator[str]:
    query = (
        select(verdicts.c.model, func.count())
        .select_from(cases.join(diagnoses, _ITS_DIAGNOSIS))
        .join(verdicts, verdicts.c.id == cases.c.verdict_id)
        .where(*selection.conditions(kind), cases.c.verdict_id != _COUNTED)
        .where(verdicts.c.model.is_not(None))
    )
    for model, count in tx.execute(query.group_by(verdicts.c.model).order_by(verdicts.c.model)):
        yield (
            f"Verdicts that came after the diagnosis, and so do not count here: {count:,}."
            f" To measure them: fisherline outcomes show --model {model[:12]}"
        )


def _left_out(tx: Transaction, kind: Kind, selection: Selection) -> Iterator[str]:
    query = select(func.count()).select_from(_DIAGNOSED)
    corrected = query.where(*selection.conditions(kind), diagnoses.c.unscored)
    if count := tx.execute(corrected).scalar():
        yield f"Diagnoses left out since their case was corrected: {count:,}. Import them again."
    everything = Selection(one_off=selection.one_off).conditions(kind)
    undated = query.where(*everything, ~diagnoses.c.unscored, _STUDY_DATE == "")
    if (selection.first or selection.last) and (count := tx.execute(undated).scalar()):
        yield (
            f"Diagnosed cases left out for want of a study date: {count:,}. Give no dates, or"
            ' import their diagnoses with a column "study_date".'
        )
