"""Recovering from a clock that was ahead: work must not wait for the times that it recorded.

What happened keeps its time. Only the times that something waits for are brought back.
"""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import ColumnElement, Table, exists, select, true, update

from fisherline.domain.deliveries import DeliveryState
from fisherline.domain.lifecycle import RunState, State
from fisherline.domain.orders import OrderState
from fisherline.ledger.reporting.sending import LONGEST_WAIT_AFTER_REJECTION_SECONDS
from fisherline.ledger.schema.access import sessions
from fisherline.ledger.schema.batches import batches, leases
from fisherline.ledger.schema.operations import tallies
from fisherline.ledger.schema.reporting import deliveries, destinations, hl7_messages, orders
from fisherline.ledger.schema.screening import cases, runs
from fisherline.ledger.schema.storage import discards, upkeep
from fisherline.ledger.screening.cases import OPEN_RUN
from fisherline.ledger.transaction import Transaction
from fisherline.peers.http import LONGEST_WAIT_SECONDS
from fisherline.settings import Settings

_Repair = tuple[Table, ColumnElement[bool], dict[str, Any]]


def has_future_times(tx: Transaction, settings: Settings) -> bool:
    found = (exists().where(which) for _, which, _ in _repairs(tx, settings))
    return any(tx.execute(select(*found)).one())


def bring_back(tx: Transaction, settings: Settings) -> int:
    """Returns how many times were changed."""
    return sum(
        tx.execute(update(table).where(which).values(values)).rowcount
        for table, which, values in _repairs(tx, settings)
    )


def _repairs(tx: Transaction, settings: Settings) -> Iterator[_Repair]:
    pending, every = deliveries.c.state == DeliveryState.PENDING, true()
    # Each with how far ahead it may rightly be. A lease of seconds is within the horizon anyway.
    for column, ahead_seconds, is_open in (
        (runs.c.queued_at, 0, OPEN_RUN),
        (runs.c.offered_at, 0, runs.c.state == RunState.QUEUED),
        (runs.c.lease_expires_at, settings.worker.lease_seconds, runs.c.state == RunState.LEASED),
        (deliveries.c.created_at, 0, pending),
        (deliveries.c.due_at, LONGEST_WAIT_AFTER_REJECTION_SECONDS, pending),
        (destinations.c.retry_at, LONGEST_WAIT_SECONDS, every),
        (destinations.c.lease_expires_at, 0, every),
        (destinations.c.last_success_at, 0, every),
        (batches.c.due_at, settings.batch.retry_seconds + LONGEST_WAIT_SECONDS, every),
        (leases.c.lease_expires_at, 0, every),
        (hl7_messages.c.received_at, 0, every),
        (sessions.c.started_at, 0, every),
        (sessions.c.seen_at, 0, every),
        (discards.c.discarded_at, 0, every),
        (upkeep.c.swept_at, 0, every),
        (tallies.c.changed_at, 0, every),
    ):
        is_ahead = column > tx.horizon + ahead_seconds
        # A worker that is alive renews its lease before it lapses.
        moment = tx.now + ahead_seconds if column is runs.c.lease_expires_at else tx.now
        yield column.table, is_open & is_ahead, {column.name: moment}
    # These keep the length of their wait.
    for start, end, is_waiting in (
        (cases.c.collecting_since, cases.c.freeze_at, cases.c.state == State.COLLECTING),
        (orders.c.received_at, orders.c.due_at, orders.c.state == OrderState.WAITING),
    ):
        values = {start.name: tx.now, end.name: end - start + tx.now}
        yield start.table, is_waiting & (start > tx.horizon), values
