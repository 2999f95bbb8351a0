"""The outbox as operators see and steer it. Errors may quote a peer, so they are never logged."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, fields

from sqlalchemy import ColumnElement, and_, delete, func, select, update

from fisherline.domain.deliveries import DeliveryState
from fisherline.ledger.reporting import silence
from fisherline.ledger.reporting.outbox import IS_ROUTED, ROUTE_IS_OPEN, UNSENT, cancel
from fisherline.ledger.schema.reporting import deliveries, destinations, routes
from fisherline.ledger.transaction import Transaction

_DEAD = deliveries.c.state == DeliveryState.DEAD
_WAITING = deliveries.c.state == DeliveryState.WAITING


@dataclass(frozen=True, slots=True)
class Status:
    """One destination. Its name comes from the settings, so it may be a metric's label."""

    name: str
    pending: int
    oldest_wait_seconds: float  # 0 when nothing is pending
    waiting_for_order: int
    oldest_order_wait_seconds: float  # 0 when none waits
    dead: int
    paused: bool
    silent: bool  # as is the whole site
    reachable: bool  # false from a failure to reach it until it next answers
    configured: bool  # false once it has left the settings with reports still unsent
    last_success_at: float | None
    last_error: str | None
    last_error_at: float | None


@dataclass(frozen=True, slots=True)
class Delivery:
    id: int
    destination: str
    form: str  # a `Form`
    case_id: int
    verdict_id: int
    occasion: str  # an `Occasion`
    state: str  # a `DeliveryState`
    report_id: str | None  # None until it is rendered
    supersedes: str | None  # the report id that it replaces at this destination
    rejects: int | None  # for a DICOM rejection note, the delivery that it takes back
    attempts: int
    last_error: str | None
    created_at: float
    delivered_at: float | None


def statuses(tx: Transaction) -> list[Status]:
    """Every destination, by name. This reads unsent deliveries only, never the history."""
    which = (deliveries.c.state, deliveries.c.destination)
    totals = select(*which, func.count(), func.min(deliveries.c.created_at))
    unsent = {
        (state, name): (count, since)
        for state, name, count, since in tx.execute(totals.where(UNSENT).group_by(*which))
    }
    configured = set(tx.execute(select(routes.c.destination).where(ROUTE_IS_OPEN)).scalars())
    found, is_silent = [], silence.since(tx) is not None
    for row in tx.execute(select(destinations).order_by(destinations.c.name)):
        pending, since = unsent.get((DeliveryState.PENDING, row.name), (0, tx.now))
        dead, _ = unsent.get((DeliveryState.DEAD, row.name), (0, tx.now))
        waiting, waiting_since = unsent.get((DeliveryState.WAITING, row.name), (0, tx.now))
        if pending or waiting or dead or row.name in configured:
            found.append(
                Status(
                    row.name,
                    pending,
                    max(tx.now - since, 0),
                    waiting,
                    max(tx.now - waiting_since, 0),
                    dead,
                    row.paused,
                    is_silent,
                    row.failures == 0,
                    row.name in configured,
                    row.last_success_at,
                    row.last_error,
                    row.last_error_at,
                )
            )
    return found


def of_case(tx: Transaction, case_id: int) -> list[Delivery]:
    """Oldest first."""
    return _find(tx, deliveries.c.case_id == case_id)


def dead_letters(
    tx: Transaction,
    destination: str | None = None,
    *,
    after: int = 0,
    limit: int = 100,
    skip: int = 0,
) -> list[Delivery]:
    """Those with ids above `after`, oldest first."""
    # Adding 0 has them found by their state, and not by reading the history in order of id.
    number = deliveries.c.id + 0
    dead = select(number).where(_DEAD, number > after, *_chosen(tx, None, destination))
    page = tx.execute(dead.order_by(number).offset(skip).limit(limit)).scalars().all()
    return _find(tx, tx.among(deliveries.c.id, page))


def waiting_for_orders(tx: Transaction, limit: int, skip: int = 0) -> list[Delivery]:
    """The latest, oldest first."""
    number = deliveries.c.id + 0
    page = select(number).where(_WAITING).order_by(number.desc()).offset(skip).limit(limit)
    return _find(tx, tx.among(deliveries.c.id, tx.execute(page).scalars().all()))


def replay(
    tx: Transaction, delivery_ids: Collection[int] | None = None, *, destination: str | None = None
) -> int:
    """Try dead letters again: those listed, or else all. Returns how many."""
    again = update(deliveries).where(_DEAD, *_chosen(tx, delivery_ids, destination))
    return tx.execute(again.values(state=DeliveryState.PENDING, strikes=0, due_at=tx.now)).rowcount


def discard(
    tx: Transaction, delivery_ids: Collection[int] | None = None, *, destination: str | None = None
) -> int:
    """Give up dead letters, and whatever waits on a route that has left the settings.

    One that waits for its order must be named. It is queued again if the order comes after all.
    """
    stuck = UNSENT & (_DEAD | ~IS_ROUTED)
    if delivery_ids is not None:
        stuck |= _WAITING
    return cancel(tx, and_(stuck, *_chosen(tx, delivery_ids, destination)))


def forget_closed_routes(tx: Transaction, destination: str) -> bool:
    """They get no more amendments, and are new if they are put back. False if it has none."""
    closed = delete(routes).where(~ROUTE_IS_OPEN, routes.c.destination == destination)
    return bool(tx.execute(closed).rowcount)


def pause(tx: Transaction, destination: str) -> bool:
    """Let its reports wait. False if there is no such destination."""
    return _change(tx, destination, paused=True)


def resume(tx: Transaction, destination: str) -> bool:
    """Send to it again, at once. False if there is no such destination."""
    return _change(tx, destination, paused=False, retry_at=None)


def _change(tx: Transaction, destination: str, **values: object) -> bool:
    chosen = update(destinations).where(destinations.c.name == destination)
    return bool(tx.execute(chosen.values(**values)).rowcount)


def _chosen(
    tx: Transaction, delivery_ids: Collection[int] | None, destination: str | None
) -> Iterator[ColumnElement[bool]]:
    if delivery_ids is not None:
        yield tx.among(deliveries.c.id, delivery_ids)
    if destination is not None:
        yield deliveries.c.destination == destination


def _find(tx: Transaction, which: ColumnElement[bool]) -> list[Delivery]:
    query = select(*(deliveries.c[field.name] for field in fields(Delivery))).where(which)
    return [Delivery(*row) for row in tx.execute(query.order_by(deliveries.c.id)).all()]
