"""Pages with a million cases in the ledger, beside the same with ten thousand."""

import statistics
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from fisherline.domain.roles import Role
from tests.benchmarks.figure import Figure
from tests.support.dashboard import client
from tests.support.history import fill
from tests.support.servers import Postgres
from tests.support.sites import new_site

FEW, MANY = 10_000, 1_000_000
REPEATS = 15


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        yield from _compare("SQLite", Path(folder), lambda: None)
    postgres = Postgres().start()
    try:
        with tempfile.TemporaryDirectory() as folder:
            yield from _compare("PostgreSQL", Path(folder), postgres.new_database)
    finally:
        postgres.remove()


def _paths():
    def since(days):
        return f"since={datetime.now(UTC) - timedelta(days):%Y-%m-%dT%H:%M}"

    return {
        "Overview": "/",
        "Worklist": "/worklist",
        "Worklist, a deep page": "/worklist?after=-5_0.5_1",
        "Worklist by kind and outcome": "/worklist?kind=cytology&outcome=unsuitable",
        "Worklist by state": "/worklist?state=held",
        "Worklist of the last day": f"/worklist?{since(1)}",
        "Worklist of the last week": f"/worklist?{since(7)}",
        "Worklist searched by name": "/worklist?q=family100012",
        "Worklist searched by a common and a rare name": "/worklist?q=given+family100012",
        "Worklist of flagged cases": "/worklist?outcome=flagged",
        "Worklist of read cases": "/worklist?reading=read",
        "/metrics": "/metrics",
    }


def _compare(database, folder, new_database):
    sites = [new_site(folder / str(n), database_url=new_database()) for n in (MANY, FEW)]
    for site, count in zip(sites, (MANY, FEW), strict=True):
        fill(site, count)
    readers = [client(site, Role.READER) for site in sites]
    for name, path in _paths().items():
        # In turns, so that whatever else the machine does falls on both alike.
        times = [[_milliseconds(each, path) for each in readers] for _ in range(REPEATS)]
        many, few = map(statistics.median, zip(*times, strict=True))
        yield Figure(f"{name}, {MANY:,} cases, {database}", many, "ms", f"{FEW:,} cases", few)
    for site in sites:
        site.ledger.close()


def _milliseconds(reader, path):
    start = time.perf_counter()
    reader.get(path).raise_for_status()
    return 1000 * (time.perf_counter() - start)
