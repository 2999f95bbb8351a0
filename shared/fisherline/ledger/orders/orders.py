"""Orders, as operators and reports see them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import ColumnElement, Double, Row, Select, bindparam, exists, func, select

from fisherline.domain.cases import Patient
from fisherline.domain.orders import KnownOrder, Order, OrderState, Tie
from fisherline.ledger.schema.reporting import order_ties, orders
from fisherline.ledger.schema.screening import cases
from fisherline.ledger.screening.cases import has_input_since
from fisherline.ledger.transaction import Transaction

_SINCE: ColumnElement[float] = bindparam("since", type_=Double())
_IS_RECENT = (orders.c.received_at >= _SINCE) | exists().where(
    order_ties.c.order_id == orders.c.id,
    order_ties.c.tie == Tie.JOINED,
    order_ties.c.case_id == cases.c.id,
    has_input_since(_SINCE),
)
WITH_RECENCY = select(orders, _IS_RECENT.label("is_recent")).order_by(orders.c.id)


@dataclass(frozen=True, slots=True)
class Overdue:
    """An order whose images or table have not come in time."""

    id: int
    number: str
    order: Order
    received_at: float
    due_at: float


@dataclass(frozen=True, slots=True)
class MatchedOrder:
    id: int
    order: Order
    tie: Tie
    cancelled: bool


def stated_columns(order: Order) -> dict[str, Any]:
    return {
        "placer_number": next(iter(order.placer), ""),
        "filler_number": next(iter(order.filler), ""),
        "patient_id": order.patient.id,
        "stated": order,
    }


def known_order(row: Row[*tuple[Any, ...]]) -> KnownOrder:
    values: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in row.stated.items()
    }
    values["patient"] = Patient(**values["patient"])
    return KnownOrder(row.id, Order(**values), OrderState(row.state))


def find(
    tx: Transaction, query: Select[*tuple[Any, ...]], values: Mapping[str, Any]
) -> list[KnownOrder]:
    """Run a query, built once, that narrows `WITH_RECENCY`."""
    since = tx.now - tx.close_after_days * 86_400
    rows = tx.run(query, since=since, **values)
    return [replace(known_order(row), is_recent=bool(row.is_recent)) for row in rows]


def overdue(tx: Transaction, limit: int = 100) -> list[Overdue]:
    """The longest overdue first."""
    query = select(orders).where(_is_overdue(tx)).order_by(orders.c.due_at).limit(limit)
    return [
        Overdue(
            row.id,
            (order := known_order(row).order).number,
            order,
            row.received_at,
            row.due_at,
        )
        for row in tx.execute(query)
    ]


def count_overdue(tx: Transaction) -> int:
    return int(tx.execute(select(func.count()).where(_is_overdue(tx))).scalar_one())


def of_case(tx: Transaction, case_id: int) -> list[MatchedOrder]:
    """Every order that names a case, oldest first."""
    return of_cases(tx, [case_id])[case_id]


def of_cases(tx: Transaction, case_ids: Collection[int]) -> dict[int, list[MatchedOrder]]:
    query = (
        select(order_ties.c.case_id, order_ties.c.tie, orders.c.id, orders.c.stated, orders.c.state)
        .join_from(order_ties, orders)
        .where(tx.among(order_ties.c.case_id, case_ids))
        .order_by(order_ties.c.case_id, order_ties.c.order_id)
    )
    found: dict[int, list[MatchedOrder]] = {case_id: [] for case_id in case_ids}
    for row in tx.execute(query):
        known = known_order(row)
        found[row.case_id].append(MatchedOrder(row.id, known.order, Tie(row.tie), known.cancelled))
    return found


def _is_overdue(tx: Transaction) -> ColumnElement[bool]:
    return (orders.c.state == OrderState.WAITING) & (orders.c.due_at <= tx.now)
