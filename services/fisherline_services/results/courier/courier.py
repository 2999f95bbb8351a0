"""Delivers one destination's reports."""

import threading
import time
from collections.abc import Sequence

from fisherline.domain.deliveries import Form
from fisherline.errors import FisherlineError, Refused, RetryLater
from fisherline.ledger.reporting import awaiting_orders, sending
from fisherline.ledger.reporting.sending import Due, Failure, RenderedReport
from fisherline.logs import log
from fisherline.peers.http import Busy
from fisherline.settings.destinations import Destination
from fisherline.site import Site
from fisherline_services.results.courier.rendering import render
from fisherline_services.results.courier.senders import sender_for
from fisherline_services.results.courier.senders.sender import Rejected, ReportFile, Unconfirmed
from fisherline_services.results.renderers.oru import addressed

LARGEST_BATCH = 100
# For rendering a batch, and again for sending it: what an urgent report may have to wait.
BATCH_SECONDS = 0.25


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
        """Go on until nothing is due, or the peer is away.

        A batch is at most twice what the peer took of the last, so one that is slow or away has
        little rendered for it ahead of time.
        """
        if self._site.settings.silent or not self._next(1):
            return
        with self._ledger.write() as tx:
            if not sending.take(tx, self._destination.name, self._name):
                return
        try:
            delivered = 0
            while not stop.is_set() and (batch := self._next(2 * delivered or 1)):
                if unordered := self._set_aside_unordered(batch):
                    delivered = max(delivered, unordered)
                    continue
                rendered = self._render([due for due in batch if due.report_id is None])
                batch = [due for due in batch if due.report_id or due.id in rendered]
                with self._ledger.write() as tx:
                    begun = sending.begin(tx, batch, self._name, rendered)
                if batch and not begun:  # they, or the lease, changed hands first
                    return
                delivered = self._deliver(begun, stop)
        finally:
            with self._ledger.write() as tx:
                sending.release(tx, self._destination.name, self._name)

    def _next(self, most: int) -> list[Due]:
        to, limit = self._destination, min(most, LARGEST_BATCH)
        with self._ledger.read() as tx:
            return sending.next_due(tx, to.name, to.forms, self._name, limit)

    def _set_aside_unordered(self, batch: Sequence[Due]) -> int:
        """Returns how many must wait for their order."""
        named = [due for due in batch if due.form in awaiting_orders.FORMS]
        if not (named and self._destination.wait_for_order):
            return 0
        with self._ledger.read() as tx:
            unordered = awaiting_orders.lacking_order(tx, named)
        if unordered:
            with self._ledger.write() as tx:
                awaiting_orders.set_aside(tx, unordered)
        return len(unordered)

    def _render(self, batch: Sequence[Due]) -> dict[int, RenderedReport]:
        """By delivery id, those that there is time for. One that cannot be sent ends here."""
        rendered: dict[int, RenderedReport] = {}
        enough_at = time.monotonic() + BATCH_SECONDS
        try:
            for due, report in render(self._site, self._destination, batch) if batch else ():
                if report.parts:
                    rendered[due.id] = report
                else:
                    with self._ledger.write() as tx:
                        sending.drop(tx, due)
                if time.monotonic() > enough_at:
                    break
        except RetryLater:
            raise
        except Exception as error:  # noqa: BLE001 - one report must not hold up the rest
            if len(batch) > 1:  # the one at fault is blamed when it comes first, and alone
                return rendered or self._render(batch[:1])
            log.error("report not rendered", delivery=batch[0].id, error=error)
            with self._ledger.write() as tx:
                sending.give_up(tx, batch[0], _cause(error))
        return rendered

    def _deliver(self, begun: Sequence[Due], stop: threading.Event) -> int:
        """Send a batch and record what became of each. Returns how many arrived."""
        try:
            sent, failure = self._send_in_order(begun, stop)
        finally:
            lost = self._finish()
        untried = begun[sent + bool(failure) :]
        if lost and sent:
            sent, failure = 0, lost
        with self._ledger.write() as tx:
            sending.lock_cases(tx, begun)
            sending.put_back(tx, untried)
            sending.succeed(tx, begun[:sent])
            if failure:
                limit = self._destination.max_rejections
                sending.fail(tx, begun[sent], self._name, failure, limit)
        for due in begun[:sent]:
            log.info("delivered", destination=due.destination, delivery=due.id)
        return sent

    def _send_in_order(
        self, begun: Sequence[Due], stop: threading.Event
    ) -> tuple[int, Failure | None]:
        """How many the peer took before time was up, or the next was cancelled or failed."""
        enough_at = time.monotonic() + BATCH_SECONDS
        for sent, due in enumerate(begun):
            if sent and (stop.is_set() or time.monotonic() > enough_at):
                return sent, None
            with self._ledger.read() as tx:
                report = sending.to_send(tx, due, self._name)
            if report is None:
                return sent, None
            if failure := self._send(due, report):
                return sent, failure
        return len(begun), None

    def _finish(self) -> Failure | None:
        try:
            self._sender.finish()
        except RetryLater as error:
            return Failure(_cause(error), answered=False, exposed=True)
        return None

    def _send(self, due: Due, report: RenderedReport) -> Failure | None:
        to = self._destination
        for number, content in enumerate(report.parts):
            if due.form is Form.ORU:
                content = addressed(content, to.application, to.facility)
            name = f"{due.id:010}-{report.report_id}-{number + 1}"
            try:
                self._sender.send(ReportFile(report.report_id, due.form, name, content))
            except Exception as error:  # noqa: BLE001 - whatever it is, the attempt is accounted for
                log.warning(
                    "not delivered", destination=due.destination, delivery=due.id, error=error
                )
                certain = isinstance(error, Rejected | RetryLater)
                exposed = number > 0 or not certain or isinstance(error, Unconfirmed)
                wait = error.wait_seconds if isinstance(error, Busy) else 0
                return Failure(_cause(error), isinstance(error, Rejected), exposed, wait)
        return None


def _cause(error: Exception) -> str:
    if isinstance(error, FisherlineError):
        return str(error.reason if isinstance(error, Refused) else error)
    return f"Fisherline met an unexpected {type(error).__name__}. The log has the stack."
