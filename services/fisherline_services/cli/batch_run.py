"""`batch run`: whatever parts of the services it takes to see some batches through."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import date

from fisherline.domain.cases import Kind
from fisherline.errors import FisherlineError
from fisherline.ledger import audit, batches, pulls
from fisherline.ledger.batches import Batch
from fisherline.site import Site
from fisherline_services.cli import serving
from fisherline_services.cli.terminal import command_line_actor
from fisherline_services.ingest.batches.puller import Puller
from fisherline_services.ingest.dicom_feed.listener import Listener
from fisherline_services.ingest.dispatch import Dispatcher
from fisherline_services.running import Part, repeating

_LOOK_SECONDS = 0.5


def run(site: Site, days: Sequence[date], wait_seconds: float) -> list[Batch]:
    """The batches as they stand at the end. Running services share the work, and finish it."""
    parts: dict[str, Part] = {
        "batches": Puller(site, frozenset(days)).serve,
        **Dispatcher(site).parts(),
        "progress": _stop_when_finished(site, days, wait_seconds),
    }
    if not site.settings.broker_url:
        parts |= serving.worker_parts(site, [Kind.MAMMOGRAPHY])
    if site.settings.batch.moves:
        with suppress(FisherlineError):  # the ingest service has the port, and receives for us
            parts["dicom"] = Listener(site).serve
    with site.ledger.write() as tx:
        pulls.request(tx, days)
        span = " to ".join(map(str, sorted({min(days), max(days)})))
        audit.record(tx, command_line_actor(), "pull", span)
    serving.run_parts(site, parts)
    with site.ledger.read() as tx:
        return [batch for day in days if (batch := batches.of_day(tx, day))]


def _stop_when_finished(site: Site, days: Sequence[date], wait_seconds: float) -> Part:
    def part(stop: threading.Event) -> None:
        unfinished = sorted(days)  # only the latest is watched, as that is the one worked on
        seen: object = None
        give_up_at = time.monotonic() + wait_seconds

        def look() -> None:
            nonlocal seen, give_up_at
            with site.ledger.read() as tx:
                batch = batches.of_day(tx, unfinished[-1])
            assert batch
            if (progress := (batch.day, batch.stage, batch.counts)) != seen:
                seen, give_up_at = progress, time.monotonic() + wait_seconds
            if batch.is_finished:
                unfinished.pop()

        def step() -> bool:
            left = len(unfinished)
            try:
                look()
            finally:
                if not unfinished or time.monotonic() > give_up_at:
                    stop.set()
            return len(unfinished) < left

        repeating(step, _LOOK_SECONDS)(stop)

    return part
