"""How soon drift is reported, how often falsely, and what `/metrics` costs on a long history."""

import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from fastapi.testclient import TestClient
from sqlalchemy import func, insert, select

from fisherline.domain.cases import Kind
from fisherline.ledger.schema.screening import cases, runs, verdicts
from fisherline_services.results.monitoring.service import count_drift
from fisherline_services.results.service import create_app
from tests.benchmarks.figure import Figure
from tests.support.monitored import screened
from tests.support.simulated_site import false_alarms, studies_to_alarm
from tests.support.sites import activate, new_site, weightless_model

CHANGES = {
    "flag rate 10% to 20%, all scores shift": {"flag_rate": 0.2},
    "the same, after only 1,000 studies": {"flag_rate": 0.2, "history": 1000},
    "the same, under a new software version": {"flag_rate": 0.2, "upgraded": True},
    "flag rate 10% to 20%, no other score moves": {"flag_rate": 0.1, "extra_flags": 1 / 9},
    "flag rate 10% to 30%": {"flag_rate": 0.3},
    "unsuitable rate 1% to 5%": {"flag_rate": 0.1, "unsuitable_rate": 0.05},
}
SEEDS_A_CHANGE = 200
YEARS = {0.0: 100, 0.1: 40}  # by the nightly swing of the case mix, in standard deviations


def detection() -> Iterator[Figure]:
    for name, change in CHANGES.items():
        studies = [studies_to_alarm(seed, **change)[0] for seed in range(SEEDS_A_CHANGE)]
        in_time = 100 * statistics.fmean(each <= 300 for each in studies)
        yield Figure(f"Drift reported within 300 studies: {name}", in_time, "%")
        yield Figure(f"Drift, median delay: {name}", statistics.median(studies), "studies")
    for swing, years in YEARS.items():
        alarms = [len(false_alarms(seed, swing)) for seed in range(years)]
        site = f"case mix swings by {swing} SD a night"
        yield Figure(f"False drift alarms: {site}", statistics.fmean(alarms), "a year")
        quiet = 100 * statistics.fmean(each <= 1 for each in alarms)
        yield Figure(f"Years with at most one false alarm: {site}", quiet, "%")


def multiply_history(site, times):
    """Copy every case with its run and verdict, in SQL: intake would take minutes."""
    with site.ledger.write() as tx:
        count = tx.execute(select(func.max(cases.c.id))).scalar_one()
        for copy in range(1, times):
            for table in (cases, runs, verdicts):
                values = {
                    column.name: column + copy * count
                    if column.name in ("id", "case_id", "run_id", "verdict_id")
                    else column
                    for column in table.c
                }
                if table is cases:
                    values["key"] = cases.c.key + f"-{copy}"
                originals = select(*values.values()).where(table.c.id <= count)
                tx.execute(insert(table).from_select(list(values), originals))


def scrape_ms(site):
    client, times = TestClient(create_app(site)), []
    for _ in range(40):
        start = time.perf_counter()
        assert "fisherline_ledger_up 1" in client.get("/metrics").text
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def scale(**settings) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        site = new_site(Path(folder), **settings)
        activate(site, weightless_model(Kind.CYTOLOGY))
        screened(site, [("not_flagged", 0.1)] * 10_000, device="Unit")
        while count_drift(site):
            pass
        yield Figure("/metrics with 10,000 cases", scrape_ms(site), "ms")
        multiply_history(site, 100)
        yield Figure("/metrics with 1,000,000 cases", scrape_ms(site), "ms")
        site.ledger.close()


def figures() -> Iterator[Figure]:
    yield from detection()
    yield from scale()
