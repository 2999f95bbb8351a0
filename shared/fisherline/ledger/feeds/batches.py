"""The reconciliation of batches: every study found, and what has become of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

from sqlalchemy import ColumnElement, Row, func, select

from fisherline.domain.batches import Stage, StudyStatus, status_of
from fisherline.domain.cases import Kind
from fisherline.domain.lifecycle import State
from fisherline.ledger.schema.batches import batch_studies, batches
from fisherline.ledger.schema.screening import cases, verdicts
from fisherline.ledger.transaction import Transaction

# A study may have several cases after a correction. It is counted by the one that matters most.
_same = cases.alias()
_ITS_CASE = (
    select(_same.c.id)
    .where(
        _same.c.kind == Kind.MAMMOGRAPHY,
        _same.c.key == batch_studies.c.study_uid,
        _same.c.one_off == "",
    )
    .order_by(_same.c.state != State.HELD, _same.c.state == State.WITHDRAWN, _same.c.id.desc())
    .limit(1)
    .correlate(batch_studies)
    .scalar_subquery()
)
_WITH_CASES = batch_studies.outerjoin(cases, cases.c.id == _ITS_CASE)
_ONLY_VOLUMES = "It has only tomosynthesis volumes, which are not screened."
_FATE = (batch_studies.c.retrieval, cases.c.state, cases.c.outcome)


@dataclass(frozen=True, slots=True)
class Batch:
    id: int
    day: date
    stage: Stage
    requested_at: float
    pulled_at: float | None
    trouble: str  # why it is waiting, such as a PACS that is down; names no patient
    doubt: str  # why the PACS may have more studies than were found
    counts: Mapping[StudyStatus, int]  # has every fate
    backfill: bool  # of an old day, so its verdicts are sent only on request
    settled: bool  # it was pulled whole, or an operator has dealt with what it lacks

    @property
    def found(self) -> int:
        return sum(self.counts.values())

    @property
    def is_finished(self) -> bool:
        return self.stage is Stage.PULLED and not self.counts[StudyStatus.PENDING]

    @property
    def has_gaps(self) -> bool:
        """Whether it may lack studies of which no case tells."""
        return bool(self.doubt or self.counts[StudyStatus.NOT_RETRIEVED])

    @property
    def needs_attention(self) -> bool:
        left_over = (StudyStatus.FAILED, StudyStatus.NOT_RETRIEVED, StudyStatus.HELD)
        return bool(self.trouble or self.doubt) or any(self.counts[fate] for fate in left_over)

    @property
    def status(self) -> str:
        if self.stage is not Stage.PULLED:
            return "waiting" if self.trouble else self.stage.value
        return "finished" if self.is_finished else "screening"


@dataclass(frozen=True, slots=True)
class Study:
    uid: str
    accession: str
    fate: StudyStatus
    case_id: int | None
    outcome: str | None
    cause: str  # why it was not screened


def latest(tx: Transaction) -> Batch | None:
    """The batch of the latest day."""
    return next(iter(recent(tx, 1)), None)


def recent(tx: Transaction, limit: int = 14, skip: int = 0) -> list[Batch]:
    """The latest day first."""
    query = select(batches).order_by(batches.c.day.desc()).offset(skip).limit(limit)
    return [_reconciled(tx, row) for row in tx.execute(query).all()]


def unsettled(tx: Transaction, limit: int) -> list[Batch]:
    """Those of any day that are waiting for the PACS, or may have gaps. The latest day first."""
    is_begun = (batches.c.stage != Stage.FINDING) | (batches.c.trouble != "")
    query = select(batches).where(~batches.c.settled, is_begun).order_by(batches.c.day.desc())
    return [_reconciled(tx, row) for row in tx.execute(query.limit(limit)).all()]


def earliest_due_at(tx: Transaction) -> float | None:
    """None if every batch is pulled."""
    return tx.execute(select(func.min(batches.c.due_at))).scalar()


def find(tx: Transaction, batch_id: int) -> Batch | None:
    return _one(tx, batches.c.id == batch_id)


def of_day(tx: Transaction, day: date) -> Batch | None:
    return _one(tx, batches.c.day == day)


def studies(tx: Transaction, batch_id: int, fate: StudyStatus | None = None) -> list[Study]:
    """A batch's studies, or those with one fate, in order of accession number."""
    query = (
        select(batch_studies, cases.c.id, cases.c.state, cases.c.outcome, cases.c.hold_reason)
        .add_columns(verdicts.c.reasons)
        .select_from(_WITH_CASES.outerjoin(verdicts, verdicts.c.id == cases.c.verdict_id))
        .where(batch_studies.c.batch_id == batch_id)
        .order_by(batch_studies.c.accession, batch_studies.c.study_uid)
    )
    return [each for each in map(_study, tx.execute(query)) if fate in (None, each.fate)]


def _study(row: Row[*tuple[Any, ...]]) -> Study:
    fate = status_of(row.retrieval, row.state, row.outcome)
    cause = row.hold_reason if fate is StudyStatus.HELD else row.cause
    if fate in (StudyStatus.UNSUITABLE, StudyStatus.FAILED):
        cause = " ".join(row.reasons) if row.id else _ONLY_VOLUMES
    return Study(row.study_uid, row.accession, fate, row.id, row.outcome, cause)


def _one(tx: Transaction, which: ColumnElement[bool]) -> Batch | None:
    row = tx.execute(select(batches).where(which)).one_or_none()
    return _reconciled(tx, row) if row else None


def _reconciled(tx: Transaction, row: Row[*tuple[Any, ...]]) -> Batch:
    groups = (
        select(*_FATE, func.count())
        .select_from(_WITH_CASES)
        .where(batch_studies.c.batch_id == row.id)
        .group_by(*_FATE)
    )
    counts = dict.fromkeys(StudyStatus, 0)
    for retrieval, state, outcome, count in tx.execute(groups):
        counts[status_of(retrieval, state, outcome)] += count
    moments = (row.requested_at, row.pulled_at)
    notes = (row.trouble, row.doubt)
    return Batch(
        row.id, row.day, Stage(row.stage), *moments, *notes, counts, row.backfill, row.settled
    )
