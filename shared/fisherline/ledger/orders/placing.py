"""Placing, changing and cancelling orders."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import bindparam, delete, insert, select, update

from fisherline.domain.orders import (
    Control,
    Instruction,
    KnownOrder,
    Order,
    OrderState,
    is_same_order,
    revise,
)
from fisherline.domain.patients import are_different, are_same
from fisherline.domain.reasons import Code, Reason
from fisherline.errors import Refused
from fisherline.ledger.browsing import search
from fisherline.ledger.orders import matching, patients
from fisherline.ledger.orders.orders import WITH_RECENCY, find, stated_columns
from fisherline.ledger.schema.reporting import order_names, order_ties, orders
from fisherline.ledger.transaction import Transaction

# Built once: on a busy feed, building a statement costs more than running it.
_HAS_NUMBER = (orders.c.placer_number == bindparam("placer")) | (
    orders.c.filler_number == bindparam("filler")
)
_BY_NUMBER = WITH_RECENCY.where(_HAS_NUMBER)
_PLACE = insert(orders).returning(orders.c.id)
_NAME = insert(order_names)


def follow(tx: Transaction, instructions: Sequence[Instruction], overdue_seconds: float) -> None:
    """Record one message's orders, and apply them to the cases that are here already."""
    tx.advisory_lock(matching.LOCK)
    case_ids: set[int] = set()
    revised = []
    renumbered: set[int] = set()  # the cases of orders that were here already
    current = patients.current(tx, {each.order.patient for each in instructions})
    for instruction in instructions:
        control, order = instruction.control, instruction.order
        order = replace(order, patient=current.get(order.patient, order.patient))
        earlier = _find(tx, control, order)
        if not earlier:
            _place(tx, control, order, tx.now + overdue_seconds)
            case_ids |= matching.cases_named_by(tx, order)
        for known in earlier:
            is_placed_anew = control is Control.PLACE and not known.is_recent
            now = order if is_placed_anew else revise(known.order, control, order)
            _update(tx, known, control, now, tx.now + overdue_seconds)
            tied = select(order_ties.c.case_id).where(order_ties.c.order_id == known.id)
            renumbered.update(tx.execute(tied).scalars())
            case_ids |= matching.cases_named_by(tx, now)
            if _as_reported(now) != _as_reported(known.order):
                revised.append(known.id)
    matching.reconcile(tx, case_ids | renumbered, revised)
    search.renew(tx, renumbered)


def _find(tx: Transaction, control: Control, order: Order) -> list[KnownOrder]:
    """Another patient's order is another order, even under the same number. So is an old one."""
    numbers = {"placer": next(iter(order.placer), None), "filler": next(iter(order.filler), None)}
    found = [e for e in find(tx, _BY_NUMBER, numbers) if is_same_order(e.order, order)]
    alike = [each for each in found if each.is_recent]
    theirs = [each for each in alike if not are_different(each.order.patient, order.patient)]
    theirs = theirs or [each for each in found if _is_still_meant(each, control, order)][-1:]
    if alike and not theirs and control is Control.CANCEL:
        raise Refused(
            "order",
            Reason(
                Code.OTHER_PATIENT,
                "The order to cancel was placed for another patient.",
                "Check PID-3.",
            ),
        )
    return theirs


def _is_still_meant(old: KnownOrder, control: Control, order: Order) -> bool:
    """Whether a message shows that it is about an old order, and does not just reuse its number."""
    is_waiting = old.state is OrderState.WAITING
    names_no_other = order.names - set(order.filler[:1]) <= old.order.names
    if control is Control.CANCEL and is_waiting and not order.patient.id:
        return names_no_other
    if not are_same(old.order.patient, order.patient):
        return False
    if control is Control.PLACE:
        return is_waiting and order.names == old.order.names
    return control is Control.CHANGE or names_no_other


def _place(tx: Transaction, control: Control, order: Order, due_at: float) -> None:
    """A cancellation is kept even if its order is unknown, since the images may still come."""
    state = OrderState.CANCELLED if control is Control.CANCEL else OrderState.WAITING
    row = {"state": state.value, "received_at": tx.now, "due_at": due_at, **stated_columns(order)}
    _name(tx, tx.run(_PLACE, **row)[0].id, order)


def _update(
    tx: Transaction, known: KnownOrder, control: Control, order: Order, due_at: float
) -> None:
    values: dict[str, Any] = stated_columns(order)
    if control is not Control.NOTE or known.state is OrderState.WAITING:
        values["received_at"] = tx.now
    if control is Control.CANCEL:
        values["state"] = OrderState.CANCELLED
    elif control is Control.PLACE and (known.cancelled or not known.is_recent):
        values |= {"state": OrderState.WAITING, "due_at": due_at}
    tx.execute(update(orders).where(orders.c.id == known.id).values(values))
    tx.execute(delete(order_names).where(order_names.c.order_id == known.id))
    _name(tx, known.id, order)


def _name(tx: Transaction, order_id: int, order: Order) -> None:
    tx.run_many(_NAME, [{"name": name, "order_id": order_id} for name in sorted(order.names)])


def _as_reported(order: Order) -> tuple[object, ...]:
    return order.placer, order.filler, order.service, order.patient.id, order.specimens
