"""Working through batches. Every step is recorded, so any replica can take up where one left."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

from sqlalchemy import ColumnElement, delete, select, true, update

from fisherline.domain.arrivals import Standing
from fisherline.domain.batches import Retrieval, Stage
from fisherline.domain.cases import Kind, Patient
from fisherline.domain.lifecycle import Move
from fisherline.domain.rejections import StudyImage
from fisherline.ledger.feeds import hashed_names, rejections
from fisherline.ledger.feeds.batches import find
from fisherline.ledger.schema.batches import batch_studies, batches
from fisherline.ledger.schema.screening import IS_THE_SITES, cases, inputs
from fisherline.ledger.screening import cases as case_moves
from fisherline.ledger.screening import half_fetched
from fisherline.ledger.screening import inputs as case_inputs
from fisherline.ledger.transaction import Transaction

LEASE = "batches"  # held by whoever is pulling
_BEING_BACKFILLED = half_fetched.BEING_FETCHED.where(batches.c.backfill)


@dataclass(frozen=True, slots=True)
class Due:
    id: int
    day: date
    stage: Stage


@dataclass(frozen=True, slots=True)
class ReceivedImages:
    """The SOP Instance UIDs that we have of a study."""

    whole: set[str]
    damaged: set[str]
    ignored: set[str]  # they are no inputs, or were rejected


def request(tx: Transaction, days: Iterable[date], backfill_before: date = date.min) -> None:
    """Have the PACS asked about these days now, whether or not it was before.

    A batch that is still under way does not become a backfill, or its reports would be lost.
    """
    fresh = {"stage": Stage.FINDING, "requested_at": tx.now, "due_at": tx.now, "trouble": ""}
    fresh |= {"settled": False}
    first = tx.upsert(batches)
    backfill = first.excluded.backfill & (batches.c.backfill | (batches.c.stage == Stage.PULLED))
    tx.execute_many(
        first.on_conflict_do_update(index_elements=["day"], set_={**fresh, "backfill": backfill}),
        [{"day": day, "backfill": day < backfill_before, **fresh} for day in sorted(days)],
    )


def next_due(tx: Transaction, days: Collection[date] = ()) -> Due | None:
    """The latest day first, so that a backfill does not delay last night. `days` narrows it."""
    due = select(batches.c.day, batches.c.id, batches.c.stage).where(batches.c.due_at <= tx.now)
    rows = [row for row in tx.execute(due) if not days or row.day in days]
    if not rows:
        return None
    day, batch_id, stage = max(rows, key=lambda row: row.day)
    return Due(batch_id, day, Stage(stage))


def record_found(tx: Transaction, batch_id: int, accessions: Mapping[str, str], doubt: str) -> None:
    """Want each study, given by its UID. One that the PACS no longer lists keeps its fate.

    An erased patient's is left out.
    """
    unwanted = hashed_names.ERASED.among(tx, accessions)
    wanted = {"retrieval": Retrieval.WANTED, "attempts": 0, "cause": ""}
    tx.execute_many(
        tx.upsert(batch_studies).on_conflict_do_update(
            index_elements=["batch_id", "study_uid"], set_=wanted
        ),
        [
            {"batch_id": batch_id, "study_uid": uid, "accession": accession, **wanted}
            for uid, accession in sorted(accessions.items())
            if uid not in unwanted
        ],
    )
    _set(tx, batch_id, stage=Stage.RETRIEVING, doubt=doubt, trouble="")


def wanted(tx: Transaction, batch_id: int) -> dict[str, int]:
    """The studies still to retrieve, and how often each has failed. Those with trouble go last."""
    query = select(batch_studies.c.study_uid, batch_studies.c.attempts).where(
        batch_studies.c.batch_id == batch_id, batch_studies.c.retrieval == Retrieval.WANTED
    )
    query = query.order_by(batch_studies.c.cause != "", "study_uid")
    return {uid: attempts for uid, attempts in tx.execute(query)}  # noqa: C416


def received_images(
    tx: Transaction, study_uid: str, patient: Patient | None, listed: Collection[str]
) -> ReceivedImages:
    of_case = select(inputs.c.name, inputs.c.sha256).join(cases).where(_case(study_uid))
    rows = tx.execute(of_case).all()
    whole = {name for name, sha256 in rows if sha256}
    ignored = hashed_names.IGNORED.among(tx, listed)
    rejected = rejections.find(tx, [(StudyImage(study_uid, uid), patient) for uid in listed])
    unwanted = {*ignored, *(image.uid for image, _ in rejected)}
    return ReceivedImages(whole, {name for name, _ in rows} - whole, unwanted)


def has_all_that_is_known(tx: Transaction, study_uid: str) -> bool:
    """Whether the study has a case, with no image that is damaged or did not come."""
    is_missing = (inputs.c.sha256 == "") & (inputs.c.standing == Standing.CURRENT)
    of_case = select(is_missing).join_from(inputs, cases).where(_case(study_uid))
    return set(tx.execute(of_case).scalars()) == {False}


def ignore(tx: Transaction, uids: Iterable[str]) -> None:
    hashed_names.IGNORED.add(tx, uids)


def start_fetching(tx: Transaction, batch_id: int, study_uid: str) -> None:
    case_moves.mark_half_fetched(tx, true())  # by a puller that died
    _set(tx, batch_id, fetching=study_uid)


def is_being_fetched(tx: Transaction, study_uid: str) -> bool:
    return any(row.fetching == study_uid for row in tx.run(half_fetched.BEING_FETCHED))


def being_backfilled(tx: Transaction) -> Collection[str]:
    """The studies whose images are arriving now for the batch of an old day."""
    return [study_uid for (study_uid,) in tx.run(_BEING_BACKFILLED)]


def record_attempt(
    tx: Transaction, batch_id: int, study_uid: str, retrieval: Retrieval, cause: str = ""
) -> None:
    """Unless the study is still wanted, what has come of it is frozen and queued."""
    tx.execute(
        update(batch_studies)
        .where(_study(batch_id, study_uid))
        .values(retrieval=retrieval, cause=cause, attempts=batch_studies.c.attempts + 1)
    )
    ids = [row.id for row in case_moves.lock(tx, _case(study_uid))]
    _set(tx, batch_id, fetching="", trouble="")
    if retrieval is not Retrieval.WANTED:
        stand_in = inputs.c.case_id.in_(ids) & half_fetched.IS_STAND_IN
        if retrieval is Retrieval.WHOLE and tx.execute(select(inputs.c.id).where(stand_in)).first():
            case_inputs.retire(tx, stand_in)
            case_moves.move(tx, ids, Move.RECEIVE, collecting_since=tx.now)
        case_moves.freeze(tx, ids)


def send_to_back(tx: Transaction, batch_id: int, study_uid: str, cause: str) -> None:
    """At no cost in attempts. It stays the study being fetched, so its part is not frozen."""
    tx.execute(update(batch_studies).where(_study(batch_id, study_uid)).values(cause=cause))


def leave_out(tx: Transaction, batch_id: int, study_uid: str) -> None:
    """For a study of another modality, from a PACS that does not give a study's modalities."""
    tx.execute(delete(batch_studies).where(_study(batch_id, study_uid)))


def put_off(tx: Transaction, batch_id: int, seconds: float, trouble: str = "") -> None:
    _set(tx, batch_id, due_at=tx.now + seconds, trouble=trouble)


def put_all_off(tx: Transaction, seconds: float) -> None:
    """For a PACS that has asked to be left alone."""
    until = tx.now + seconds
    tx.execute(update(batches).where(batches.c.due_at < until).values(due_at=until))


def finish(tx: Transaction, batch_id: int) -> None:
    """A batch that was requested again meanwhile stays due."""
    tx.execute(
        update(batches)
        .where(batches.c.id == batch_id, batches.c.stage == Stage.RETRIEVING)
        .values(stage=Stage.PULLED, due_at=None, pulled_at=tx.now, trouble="")
    )
    batch = find(tx, batch_id)
    if batch and not batch.has_gaps:
        settle(tx, batch_id)


def settle(tx: Transaction, batch_id: int) -> bool:
    """Nobody need see to it until it is requested again. False unless it is pulled and was open."""
    pulled = update(batches).where(batches.c.id == batch_id, batches.c.stage == Stage.PULLED)
    return bool(tx.execute(pulled.where(~batches.c.settled).values(settled=True)).rowcount)


def _set(tx: Transaction, batch_id: int, **values: Any) -> None:
    """A replica that wakes from a freeze must not reopen a batch that another has finished."""
    unfinished = (batches.c.id == batch_id) & (batches.c.stage != Stage.PULLED)
    tx.execute(update(batches).where(unfinished).values(**values))


def _study(batch_id: int, study_uid: str) -> ColumnElement[bool]:
    return (batch_studies.c.batch_id == batch_id) & (batch_studies.c.study_uid == study_uid)


def _case(study_uid: str) -> ColumnElement[bool]:
    return (cases.c.kind == Kind.MAMMOGRAPHY) & (cases.c.key == study_uid) & IS_THE_SITES
