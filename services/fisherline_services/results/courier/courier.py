"""Delivers one destination's reports."""

import threading

from fisherline.errors import FisherlineError, Refused, RetryLater
from fisherline.ledger import couriers
from fisherline.ledger.couriers import Due, Failure, Parcel
from fisherline.logs import log
from fisherline.settings.destinations import Destination
from fisherline.site import Site
from fisherline_services.results.courier.rendering import render
from fisherline_services.results.courier.senders import sender_for
from fisherline_services.results.courier.senders.sender import Part, Rejected, Unconfirmed


class Courier:
    """Any number may run, and be killed at any point: at worst a peer gets the same bytes twice.

    `name` stands for this process in leases, which someone else must keep renewing.
    """

    def __init__(self, site: Site, destination: Destination, name: str) -> None:
        self._site = site
        self._ledger = site.ledger
        self._destination = destination
        self._name = name
        self._sender = sender_for(destination, site.settings.ingest.ae_title)

    def deliver_due(self, stop: threading.Event) -> None:
        """Go on until nothing is due, or the peer is away."""
        if self._next() is None:
            return
        with self._ledger.write() as tx:
            if not couriers.take(tx, self._destination.name, self._name):
                return
        try:
            while not stop.is_set() and (due := self._next()) and self._deliver(due):
                pass
        finally:
            with self._ledger.write() as tx:
                couriers.release(tx, self._destination.name, self._name)

    def _next(self) -> Due | None:
        with self._ledger.read() as tx:
            return couriers.next_due(
                tx, self._destination.name, self._destination.forms, self._name
            )

    def _deliver(self, due: Due) -> bool:
        """False if the delivery, or the lease, changed hands first."""
        rendered = None
        if due.report_id is None and not (rendered := self._render(due)):
            return True
        with self._ledger.write() as tx:
            parcel = couriers.begin(tx, due, self._name, rendered)
        if parcel is None:
            return False
        failure = self._send(due, parcel)
        with self._ledger.write() as tx:
            if failure:
                couriers.fail(tx, due, self._name, failure, self._destination.max_rejections)
            else:
                couriers.succeed(tx, due)
        return True

    def _render(self, due: Due) -> Parcel | None:
        """None if that was the end of the delivery."""
        try:
            parcel = render(self._site, self._destination, due)
        except RetryLater:
            raise
        except Exception as error:  # noqa: BLE001 - one report must not hold up the rest
            log.error("report not rendered", delivery=due.id, error=error)
            with self._ledger.write() as tx:
                couriers.give_up(tx, due, _cause(error))
            return None
        if not parcel.parts:
            with self._ledger.write() as tx:
                couriers.drop(tx, due)
            return None
        return parcel

    def _send(self, due: Due, parcel: Parcel) -> Failure | None:
        where = {"destination": due.destination, "delivery": due.id}
        for number, content in enumerate(parcel.parts):
            name = f"{due.id:010}-{parcel.report_id}-{number + 1}"
            try:
                self._sender.send(Part(parcel.report_id, due.form, name, content))
            except Exception as error:  # noqa: BLE001 - whatever it is, the attempt is accounted for
                log.warning("not delivered", **where, error=error)
                certain = isinstance(error, Rejected | RetryLater)
                exposed = number > 0 or not certain or isinstance(error, Unconfirmed)
                return Failure(_cause(error), isinstance(error, Rejected), exposed)
        log.info("delivered", **where)
        return None


def _cause(error: Exception) -> str:
    if isinstance(error, FisherlineError):
        return error.cause if isinstance(error, Refused) else str(error)
    return f"Fisherline met an unexpected {type(error).__name__}. The log has the stack."
