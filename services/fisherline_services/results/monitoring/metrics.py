"""Prometheus metrics, read from the ledger at each scrape: every replica gives the same."""

import shutil
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from importlib.metadata import version
from weakref import WeakKeyDictionary

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from fisherline.errors import FisherlineError
from fisherline.ledger.database import Ledger
from fisherline.logs import log
from fisherline.site import Site
from fisherline_services.http.server import CurrentSite
from fisherline_services.results.monitoring import flow_metrics, model_metrics
from fisherline_services.results.monitoring.families import gauge, gauges

LEDGER_MAX_WAIT_SECONDS = 8  # Prometheus gives up on a scrape after 10 unless told otherwise

_VERSION = version("fisherline")
_readings: WeakKeyDictionary[Ledger, Future[list[Metric]]] = WeakKeyDictionary()
_starting = threading.Lock()

router = APIRouter()


@router.get("/metrics", summary="Prometheus metrics; no patient data, so no token")
def metrics(site: CurrentSite) -> Response:
    return Response(generate_latest(SiteCollector(site)), media_type=CONTENT_TYPE_LATEST)


class SiteCollector(Collector):
    """Answers even when the ledger does not. Scrapes that overlap share one reading of it."""

    def __init__(self, site: Site) -> None:
        self._site = site

    def collect(self) -> Iterator[Metric]:
        yield gauges("build_info", "The version that runs.", ["version"], {(_VERSION,): 1})
        yield from self._of_disk()
        try:
            families = self._current_reading().result(LEDGER_MAX_WAIT_SECONDS)
        except (FisherlineError, TimeoutError) as error:
            log.warning("metrics without the ledger", error=error)
            families = []
        yield gauge(
            "ledger_up",
            "0 if the database is unreachable. Most metrics are then missing.",
            bool(families),
        )
        yield from families

    def _of_disk(self) -> Iterator[Metric]:
        settings = self._site.settings
        with suppress(OSError):  # a new site may have no folder yet
            disk = shutil.disk_usage(settings.data_dir)
            yield gauge("disk_free_bytes", "On the disk of the data folder.", disk.free)
            yield gauge("disk_size_bytes", "Of the disk of the data folder.", disk.total)
        reserve = settings.min_free_mb * 2**20
        yield gauge("disk_reserve_bytes", "With less free space, inputs are rejected.", reserve)

    def _current_reading(self) -> Future[list[Metric]]:
        with _starting:
            reading = _readings.get(self._site.ledger)
            if reading is None or reading.done():
                reading = _readings[self._site.ledger] = Future()
                # A daemon, unlike an executor's thread, lets the process end while it hangs.
                threading.Thread(target=self._read, args=[reading], daemon=True).start()
            return reading

    def _read(self, reading: Future[list[Metric]]) -> None:
        settings = self._site.settings
        try:
            with self._site.ledger.read() as tx:
                families = [
                    *flow_metrics.of_overview(tx, settings),
                    *flow_metrics.of_feeds(tx),
                    *flow_metrics.of_batches(tx, settings.batch),
                    *flow_metrics.of_queue(tx),
                    *flow_metrics.of_verdicts(tx),
                    *flow_metrics.of_deliveries(tx),
                    *model_metrics.of_models(tx),
                    *model_metrics.of_canaries(tx, settings.monitoring.canary),
                    *model_metrics.of_drift(tx),
                    *model_metrics.of_outcomes(tx),
                ]
        except Exception as error:  # noqa: BLE001 - raised again in whoever waits
            reading.set_exception(error)
        else:
            reading.set_result(families)
