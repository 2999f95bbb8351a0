"""Keeps work moving: freezes quiet cases, reclaims lost runs, and feeds the broker."""

import math
import time
from typing import TYPE_CHECKING

from fisherline.domain.cases import Kind
from fisherline.domain.lifecycle import Priority
from fisherline.ledger.monitoring import clock
from fisherline.ledger.screening import cases, runs, workers
from fisherline.ledger.transaction import Transaction
from fisherline.logs import log
from fisherline.site import Site
from fisherline_services.background import BackgroundTask, repeating

if TYPE_CHECKING:
    from fisherline.broker import Broker

CASES_FROZEN_AT_ONCE = 1000
PUBLISH_EVERY_SECONDS = 0.2
CHECK_CLOCK_EVERY_SECONDS = 15
# The backlog stays in the ledger, where it keeps its order and survives the loss of Redis.
MAX_QUEUE_DEPTH = 200
# How long after publishing an unclaimed run is taken for lost.
REPUBLISH_SECONDS = 600
REPUBLISH_SECONDS_IF_QUEUE_EMPTY = 3


class Dispatcher:
    """Any number may run at once: at worst a run is published twice, and claimed once."""

    def __init__(self, site: Site) -> None:
        self._ledger = site.ledger
        self._settings = site.settings
        self._lease_seconds = site.settings.worker.lease_seconds
        self._answered_at, self._back_at = time.monotonic(), -math.inf
        self._broker: Broker | None = None
        if site.settings.broker_url:
            from fisherline import broker  # Celery is slow to import

            self._broker = broker.Broker(site.settings)

    def tasks(self) -> dict[str, BackgroundTask]:
        """Only publishing is waited for, so only that is done at short notice."""
        tasks = {
            "timers": repeating(self._mind_timers, min(1, self._lease_seconds / 10)),
            "clock": repeating(self.mind_clock, CHECK_CLOCK_EVERY_SECONDS),
        }
        if self._broker:
            tasks["dispatch"] = repeating(self._publish, PUBLISH_EVERY_SECONDS)
        return tasks

    def tick(self) -> None:
        """One round of the timers and of publishing."""
        self._mind_timers()
        self._publish()

    def mind_clock(self) -> None:
        with self._ledger.read() as tx:
            if not clock.has_future_times(tx, self._settings):
                return
        with self._ledger.write() as tx:
            log.warning("the clock was ahead", times_corrected=clock.bring_back(tx, self._settings))

    def _mind_timers(self) -> bool:
        """True if there may be more to do at once."""
        with self._ledger.write() as tx:
            frozen = cases.freeze_due(tx, CASES_FROZEN_AT_ONCE)
        with self._ledger.write() as tx:
            if self._workers_could_renew() and (reclaimed := runs.reclaim(tx)):
                log.warning("leases expired", runs=reclaimed)
            workers.forget_silent(tx)
        return frozen == CASES_FROZEN_AT_ONCE

    def _workers_could_renew(self) -> bool:
        """No lease can be renewed while the database is unreachable, so a lapse proves nothing."""
        now = time.monotonic()
        if now - self._answered_at > self._lease_seconds / 2:
            self._back_at = now
        self._answered_at = now
        return now - self._back_at > self._lease_seconds / 2

    def _publish(self) -> None:
        if not self._broker:
            return
        depths = {kind: self._broker.depth(kind) for kind in Kind}
        with self._ledger.read() as tx:
            offers = {kind: _offer(tx, kind, depth) for kind, depth in depths.items()}
        for kind, messages in offers.items():
            if messages:
                # Marked first: a worker's claim passes over rows that this has locked.
                with self._ledger.write() as tx:
                    runs.mark_offered(tx, messages)
                self._broker.publish(kind, messages)


def _offer(tx: Transaction, kind: Kind, depth: int) -> list[runs.Message]:
    republish_seconds = REPUBLISH_SECONDS if depth else REPUBLISH_SECONDS_IF_QUEUE_EMPTY
    room, down_to = MAX_QUEUE_DEPTH - depth, Priority.BACKGROUND
    if room <= 0:  # urgent cases still get in, up to as many again
        room, down_to = room + MAX_QUEUE_DEPTH, Priority.URGENT
    return runs.offer(tx, kind, max(room, 0), republish_seconds, down_to)
