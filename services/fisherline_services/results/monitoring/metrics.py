"""Prometheus metrics, read from the ledger at each scrape so that they survive any restart."""

from collections.abc import Iterator

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from fisherline.domain.cases import Kind
from fisherline.domain.verdicts import Outcome
from fisherline.ledger import tallies, workers
from fisherline.ledger.database import Ledger
from fisherline_services.web import CurrentSite

router = APIRouter()


@router.get("/metrics", summary="Prometheus metrics; no patient data, so no token")
def metrics(site: CurrentSite) -> Response:
    return Response(generate_latest(LedgerCollector(site.ledger)), media_type=CONTENT_TYPE_LATEST)


class LedgerCollector(Collector):
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def collect(self) -> Iterator[Metric]:
        with self._ledger.read() as tx:
            totals, alive = tallies.read(tx), workers.alive(tx)
        counts = {(t.labels["kind"], t.labels["outcome"]): t.value for t in totals["verdicts"]}
        reached = CounterMetricFamily(
            "fisherline_verdicts", "Verdicts reached.", labels=["kind", "outcome"]
        )
        for kind in Kind:
            for outcome in Outcome:
                reached.add_metric([kind, outcome], counts.get((kind, outcome), 0))
        yield reached
        yield GaugeMetricFamily("fisherline_workers", "Live worker processes.", len(alive))
