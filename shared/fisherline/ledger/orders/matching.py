"""Joining orders and cases, whichever comes first, and what follows for the case."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from sqlalchemy import (
    ColumnElement,
    Text,
    and_,
    bindparam,
    case,
    delete,
    exists,
    func,
    insert,
    select,
    tuple_,
    update,
)

from fisherline.domain.arrivals import Standing
from fisherline.domain.cases import Kind, Patient
from fisherline.domain.deliveries import FORMS_NAMING_ORDERS, Form, Occasion
from fisherline.domain.lifecycle import Move, Priority, State
from fisherline.domain.orders import KnownOrder, Order, OrderState, Tie
from fisherline.domain.orders.matching import CaseFacts, match_orders
from fisherline.domain.reasons import Code, Reason
from fisherline.ledger.browsing import search
from fisherline.ledger.feeds import refusals
from fisherline.ledger.orders import case_names
from fisherline.ledger.orders.orders import WITH_RECENCY, find
from fisherline.ledger.reporting import outbox
from fisherline.ledger.schema.reporting import HAS_ACCESSION, order_names, order_ties, orders
from fisherline.ledger.schema.screening import IS_THE_SITES, cases, inputs
from fisherline.ledger.screening import cases as case_moves
from fisherline.ledger.screening import refitting, rescreen
from fisherline.ledger.screening.cases import CaseRow
from fisherline.ledger.transaction import Transaction

LOCK = "orders"  # arrivals share it and an order takes it, or neither would see the other
OTHER_PATIENT = "Its order names another patient."
_CANCELLED = Reason(
    Code.ORDER_CANCELLED,
    "Inputs came for a cancelled order. They are kept, and not screened.",
    "If they should be screened, place the order again.",
)
_LIVE = (Tie.JOINED, Tie.CONTESTED)


def join_orders(tx: Transaction, rows: Sequence[CaseRow], feed: str) -> None:
    """For locked cases that have new inputs."""
    if not rows:
        return
    names = {name for row in rows for name in (row.key, row.accession)}
    ordered = {row.name for row in tx.run(_ORDERED_NAMES, names=list(names))}
    named = [row.id for row in rows if row.key in ordered or row.accession in ordered]
    named += case_names.ordered(tx, [row.id for row in rows if row.kind == Kind.CYTOLOGY])
    withdrawn = [row.id for row in rows if row.state == State.WITHDRAWN]
    reconcile(tx, {*named, *withdrawn})
    for row in rows:
        if row.state in outbox.UNREPORTABLE:  # its cause may have gone
            follow(tx, row.id)
    _list_cancelled(tx, {*named, *withdrawn}, feed)


def _list_cancelled(tx: Transaction, case_ids: Collection[int], feed: str) -> None:
    """Tell the operator of inputs that came for a cancelled order, since nobody screens them."""
    if not case_ids:
        return
    has_ended = exists().where(order_ties.c.case_id == cases.c.id, order_ties.c.tie == Tie.ENDED)
    withdrawn = select(cases.c.id).where(
        tx.among(cases.c.id, case_ids), cases.c.state == State.WITHDRAWN, has_ended
    )
    found = tx.execute(withdrawn).scalars().all()
    case_moves.note(tx, found, _CANCELLED.cause)
    for case_id in found:
        refusals.add(tx, feed, f"Inputs of case {case_id}", _CANCELLED)


def cases_named_by(tx: Transaction, order: Order) -> set[int]:
    """Those that it may name. `reconcile` decides."""
    return {row.id for row in tx.run(_CASES_BY_NAME, names=[*order.names])}


def reconcile(
    tx: Transaction,
    case_ids: Collection[int],
    revised: Collection[int] = (),
    *,
    final: Collection[int] = (),
) -> None:
    """Bring cases, and the other cases of their ids, into line with their orders.

    `revised` are the orders that say something new. In the cases of `final`, an operator has
    chosen the patient, and orders for any other are set aside.
    """
    if not case_ids:
        return
    is_open = case_moves.is_open(tx).label("is_open")
    related = case_names.with_same_ids(tx, case_ids)
    theirs = case_moves.locking(
        of_same_keys(tx, {*case_ids, *related}) & IS_THE_SITES, *cases.c, is_open, _IS_EMPTY
    )
    found = tx.execute(theirs).all()
    ids = case_names.of_cases(tx, [row.id for row in found] if related else [])
    for rows in case_names.grouped(found, ids):
        facts = {row.id: _facts(tx, row, ids[row.id]) for row in rows}
        # A case that names nobody goes first, since it may take an order that holds another.
        for row in sorted(rows, key=lambda row: (bool(row.patient_id), -row.id)):
            before = facts.pop(row.id)
            names = [*before.ids, *before.outer_ids, row.accession]
            candidates = find(tx, _CANDIDATES, {"names": names, "case_id": row.id})
            patient, ties = match_orders(
                before, [*facts.values()], candidates, final=row.id in final
            )
            facts[row.id] = replace(before, patient=patient, ties=ties)
            _apply(tx, row, before, facts[row.id], candidates, revised)


def of_same_keys(tx: Transaction, case_ids: Collection[int]) -> ColumnElement[bool]:
    given = cases.alias()
    keys = select(given.c.kind, given.c.key).where(tx.among(given.c.id, case_ids))
    return tuple_(cases.c.kind, cases.c.key).in_(keys)


def _facts(tx: Transaction, row: CaseRow, names: case_names.Names) -> CaseFacts:
    stored = tx.run(_TIES, case_id=row.id)
    return CaseFacts(
        Kind(row.kind),
        row.key,
        row.accession,
        case_moves.patient_of(row),
        bool(row.is_open),
        row.state == State.WITHDRAWN,
        bool(row.is_empty),
        {each.order_id: Tie(each.tie) for each in stored},
        {each.order_id for each in stored if each.linked},
        {each.order_id for each in stored if each.unlinked},
        frozenset() if names.key_is_ordered else names.other_ids,
        names.outer_ids,
    )


def _apply(
    tx: Transaction,
    row: CaseRow,
    before: CaseFacts,
    now: CaseFacts,
    candidates: Sequence[KnownOrder],
    revised: Collection[int],
) -> None:
    joined = {order_id for order_id, tie in now.ties.items() if tie is Tie.JOINED}
    urgent = any(each.order.urgent for each in candidates if each.id in joined)
    if urgent and row.priority != Priority.URGENT:
        case_moves.make_urgent(tx, [row.id])
    if now.ties != before.ties:
        _store(tx, row.id, before.ties, now)
        for each in candidates:
            if (tie := now.ties.get(each.id)) and tie is not before.ties.get(each.id):
                case_moves.note(tx, [row.id], f"Order {each.order.number} {tie}.")
        follow(tx, row.id)
    was_joined = {order_id for order_id, tie in before.ties.items() if tie is Tie.JOINED}
    if joined != was_joined or not joined.isdisjoint(revised) or now.patient != before.patient:
        if row.kind == Kind.CYTOLOGY and row.state != State.COLLECTING:
            refitting.follow_preparation(tx, row.id)
        _amend(tx, row, now.patient)


def _store(tx: Transaction, case_id: int, before: Mapping[int, Tie], now: CaseFacts) -> None:
    if before:
        tx.execute(delete(order_ties).where(order_ties.c.case_id == case_id))
    rows = [
        {"case_id": case_id, "order_id": i, "tie": tie.value}
        | {"linked": i in now.linked, "unlinked": i in now.unlinked}
        for i, tie in now.ties.items()
    ]
    tx.execute_many(insert(order_ties), rows)
    search.renew(tx, [case_id])
    has_case = exists().where(order_ties.c.order_id == orders.c.id, order_ties.c.tie.in_(_LIVE))
    tx.execute(
        update(orders)
        .where(tx.among(orders.c.id, {*before, *now.ties}), orders.c.state != OrderState.CANCELLED)
        .values(state=case((has_case, OrderState.JOINED.value), else_=OrderState.WAITING.value))
    )


def follow(tx: Transaction, case_id: int) -> None:
    """Withdraw, reinstate, hold or release a locked case, as its orders and inputs require."""

    def move(how: Move, what: str, **values: object) -> bool:
        moved = case_moves.move(tx, [case_id], how, **values)
        case_moves.note(tx, moved, what)
        return bool(moved)

    state, is_empty, has_contested_inputs = tx.run(_STATE, case_id=case_id)[0]
    ties = {Tie(each.tie) for each in tx.run(_TIES, case_id=case_id)}
    if is_empty or (Tie.ENDED in ties and ties.isdisjoint(_LIVE)):
        cause = "it has no inputs left" if is_empty else "its order was cancelled"
        if move(Move.WITHDRAW, f"Withdrawn: {cause}.", hold_reason=None):
            outbox.withdraw(tx, case_id)
        return
    # One that was still collecting keeps its time. Any other is frozen again at once.
    anew = {"collecting_since": tx.now, "freeze_at": func.coalesce(cases.c.freeze_at, tx.now)}
    if state == State.WITHDRAWN:
        move(Move.REINSTATE, "Reinstated.", **anew)
    if Tie.CONTESTED in ties or has_contested_inputs:
        cause = OTHER_PATIENT if Tie.CONTESTED in ties else "Its inputs contradict each other."
        move(Move.HOLD, f"Held. {cause}", hold_reason=cause)
    elif state == State.HELD:
        move(Move.RESOLVE, "Released: nothing contradicts it now.", hold_reason=None, **anew)
        rescreen.keep_expired_verdict(tx, case_id)


def _amend(tx: Transaction, row: CaseRow, patient: Patient) -> None:
    has_new_patient = patient != case_moves.patient_of(row)
    if has_new_patient:
        case_moves.set_patient(tx, row.id, patient)
    if row.verdict_id is not None:
        forms = tuple(Form) if has_new_patient else FORMS_NAMING_ORDERS
        outbox.amend(tx, row.id, Occasion.ORDER, forms)


_NAMES = bindparam("names", type_=Text(), expanding=True)
_ITS_INPUT = inputs.c.case_id == cases.c.id
_IS_EMPTY = (~exists().where(_ITS_INPUT, inputs.c.standing != Standing.RETIRED)).label("is_empty")
_STATE = select(
    cases.c.state, _IS_EMPTY, exists().where(_ITS_INPUT, inputs.c.standing == Standing.CONTESTED)
).where(cases.c.id == bindparam("case_id"))
_TIES = select(order_ties).where(order_ties.c.case_id == bindparam("case_id"))
_CANDIDATES = WITH_RECENCY.where(
    orders.c.id.in_(
        select(order_names.c.order_id)
        .where(order_names.c.name.in_(_NAMES))
        .union(_TIES.with_only_columns(order_ties.c.order_id))
    )
)
_ORDERED_NAMES = select(order_names.c.name).where(order_names.c.name.in_(_NAMES))
_CASES_BY_NAME = (
    select(cases.c.id)
    .where(cases.c.kind.in_(list(Kind)), cases.c.key.in_(_NAMES))
    .union_all(
        select(cases.c.id).where(and_(HAS_ACCESSION, cases.c.accession.in_(_NAMES))),
        case_names.cases_with(_NAMES),
    )
)
