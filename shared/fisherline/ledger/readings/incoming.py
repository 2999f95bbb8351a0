"""Results that other systems send: matched to a case and applied, or kept until they can be."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Row, delete, func, insert, select, update

from fisherline.domain.readings.results import Fate, Result, Status
from fisherline.domain.reasons import Code, Reason
from fisherline.errors import Refused
from fisherline.ledger.feeds import refusals
from fisherline.ledger.orders.matching import LOCK
from fisherline.ledger.readings import applying, matching
from fisherline.ledger.schema.readings import awaited_names, incoming_results
from fisherline.ledger.transaction import Transaction

FEED = "hl7"
_RESULT = TypeAdapter(Result)
_WAITS = incoming_results.c.fate == Fate.WAITING
_NOT_APPLIED = {
    Status.PRELIMINARY: "It is preliminary. Only a final result counts.",
    Status.OWN: "It is Fisherline's own report.",
}
_NOTHING_TO_TAKE = (
    "It has no BI-RADS or Bethesda category, recall or final diagnosis in an OBX of its own."
)


@dataclass(frozen=True, slots=True)
class Incoming:
    id: int
    received_at: float
    source: str
    result: Result
    fate: Fate
    remark: str
    case_id: int | None


def receive(tx: Transaction, source: str, results: Sequence[Result]) -> bool:
    """Take one message's results. False if none has a bearing on any case.

    Raises Refused, after which the transaction must be rolled back.
    """
    tx.advisory_lock(LOCK)
    taken = [_receive(tx, source, each) for each in results if not _lacks_content(each)]
    for each in filter(_lacks_content, results):
        if (each.unread or not any(taken)) and matching.is_of_a_known_case(tx, each):
            reason = Reason(Code.BAD_MESSAGE, each.unread or _NOTHING_TO_TAKE, "See docs/hl7.md.")
            if not any(taken):
                raise Refused(source, reason)
            refusals.add(tx, FEED, source, reason.after("One of its results was left out"))
    return any(taken)


def _lacks_content(result: Result) -> bool:
    return result.is_empty and result.status is not Status.OWN


def _receive(tx: Transaction, source: str, result: Result) -> bool:
    names = matching.names_of(result)
    earlier = select(awaited_names.c.result_id).where(tx.among(awaited_names.c.name, names))
    waiting = set(tx.execute(earlier).scalars())
    settle(tx, waiting)  # they came first
    match = matching.find(tx, result, tx.now)
    may_wait = result.may_wait and result.status is not Status.WITHDRAWN
    if not (may_wait or waiting or match.case or match.objection):
        return False
    if match.objection and result.status not in _NOT_APPLIED:
        if result.status is not Status.WITHDRAWN or not waiting:
            raise Refused(source, match.objection)
        match = replace(match, objection=None)  # it waits behind the result that it takes back
    row = {"received_at": tx.now, "source": source, "stated": result, "fate": Fate.WAITING}
    new = insert(incoming_results).values(row).returning(incoming_results.c.id)
    incoming = Incoming(
        tx.execute(new).scalar_one(), tx.now, source, result, Fate.WAITING, "", None
    )
    if remark := _NOT_APPLIED.get(result.status):
        _close(tx, incoming.id, Fate.IGNORED, remark, match.case.id if match.case else None)
        return True
    if result.unread:
        reason = Reason(Code.BAD_MESSAGE, result.unread, "The rest of the result was taken.")
        refusals.add(tx, FEED, source, reason)
    if not _settle(tx, incoming, match):
        tx.insert_rows(awaited_names, [{"name": name, "result_id": incoming.id} for name in names])
    return True


def due(tx: Transaction) -> list[int]:
    """The waiting results that name a decided case, oldest first."""
    return sorted(tx.execute(matching.AWAITED_AND_DECIDED).scalars())


def settle(tx: Transaction, result_ids: Collection[int]) -> None:
    """Apply those that wait no longer, in the order in which they came."""
    if not result_ids:
        return
    tx.advisory_lock(LOCK)
    query = select(incoming_results).where(tx.among(incoming_results.c.id, result_ids))
    for each in map(_incoming, tx.execute(query.order_by(incoming_results.c.id)).all()):
        if each.fate is Fate.WAITING:
            _settle(tx, each, matching.find(tx, each.result, each.received_at))


def _settle(tx: Transaction, incoming: Incoming, match: matching.Match) -> bool:
    """A result that names a wrong case goes on waiting, as a merge or a correction may follow."""
    if match.case and not match.awaited:
        theirs = select(incoming_results).where(
            incoming_results.c.case_id == match.case.id, ~incoming_results.c.outdated
        )
        earlier = map(_incoming, tx.execute(theirs.order_by(incoming_results.c.id)))
        applied = {each.id: each.result for each in earlier if each.fate is Fate.APPLIED}
        fate, remark = applying.apply(
            tx, match.case, incoming.id, incoming.result, incoming.received_at, applied
        )
        _close(tx, incoming.id, fate, remark, match.case.id)
        return True
    remark = str(match.objection or match.awaited)
    if remark != incoming.remark:
        this = update(incoming_results).where(incoming_results.c.id == incoming.id)
        tx.execute(this.values(remark=remark))
        if match.objection:
            refusals.add(tx, FEED, incoming.source, match.objection)
    return False


def _close(tx: Transaction, result_id: int, fate: Fate, remark: str, case_id: int | None) -> None:
    this = update(incoming_results).where(incoming_results.c.id == result_id)
    tx.execute(this.values(fate=fate, remark=remark, case_id=case_id))
    tx.execute(delete(awaited_names).where(awaited_names.c.result_id == result_id))


def dismiss(tx: Transaction, result_id: int, remark: str) -> bool:
    """Stop a result from waiting. False if it does not wait."""
    tx.advisory_lock(LOCK)
    this = select(incoming_results.c.id).where(incoming_results.c.id == result_id, _WAITS)
    if waits := bool(tx.execute(this).first()):
        _close(tx, result_id, Fate.IGNORED, remark, None)
    return waits


def latest(
    tx: Transaction, fate: Fate | None, limit: int, before: int | None, skip: int = 0
) -> list[Incoming]:
    """Newest first, with ids below `before`."""
    query = select(incoming_results).order_by(incoming_results.c.id.desc()).limit(limit)
    if fate:
        query = query.where(incoming_results.c.fate == fate)
    if before:
        query = query.where(incoming_results.c.id < before)
    return [_incoming(row) for row in tx.execute(query.offset(skip))]


def count_overdue(tx: Transaction, received_before: float, at_most: int) -> int:
    """One that has waited for as long as a case stays open is no longer counted, but waits on."""
    since = received_before - tx.close_after_days * 86_400
    overdue = incoming_results.c.received_at.between(since, received_before)
    some = select(incoming_results.c.id).where(_WAITS, overdue).limit(at_most).subquery()
    return int(tx.execute(select(func.count()).select_from(some)).scalar_one())


def _incoming(row: Row[*tuple[Any, ...]]) -> Incoming:
    result = _RESULT.validate_python(row.stated)
    return Incoming(
        row.id, row.received_at, row.source, result, Fate(row.fate), row.remark, row.case_id
    )
