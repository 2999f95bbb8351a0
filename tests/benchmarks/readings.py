"""The audit of readings and the list of unread cases, with 100,000 cases that were read twice."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from sqlalchemy import text

from tests.benchmarks.figure import Figure
from tests.support.history import fill
from tests.support.readings import clinician
from tests.support.servers import Postgres
from tests.support.sites import new_site

CASES = 100_000
DIAGNOSES = """
INSERT INTO diagnoses (case_id, verdict_id, positive, recorded_at)
SELECT id, verdict_id, id % 150 = 0, decided_at FROM cases
"""
_STATEMENTS = (
    "UPDATE cases SET study_date = '2026' || (10 + id % 3) || '15'",
    *(
        f"""
        INSERT INTO readings (case_id, verdict_id, reader, reader_name, recall, recorded_at)
        SELECT id, verdict_id, '{name}', '{name}', id % {one_in} = 0, decided_at
        FROM cases WHERE id > 10
        """
        for name, one_in in (("Dr Ada", 11), ("Dr Bo", 17))
    ),
    "INSERT INTO current_readings SELECT case_id, reader, id FROM readings",
    DIAGNOSES,
)
_PATHS = {
    "Audit of readings, every case": "/readings/audit?month=2026-10&until=2026-12",
    "Audit of readings, a third of the cases": "/readings/audit?month=2026-10",
    "Worklist of the last 10 unread cases": "/worklist?reading=unread_by_me",
}


def figures() -> Iterator[Figure]:
    yield from _measure("SQLite", None)
    postgres = Postgres().start()
    try:
        yield from _measure("PostgreSQL", postgres.new_database())
    finally:
        postgres.remove()


def _measure(database, url):
    with tempfile.TemporaryDirectory() as folder:
        site = new_site(Path(folder), database_url=url)
        fill(site, CASES)
        with site.ledger.write() as tx:
            for statement in (*_STATEMENTS, *(["ANALYZE"] if url else [])):
                tx.execute(text(statement))
        reader = clinician(site)
        for name, path in _PATHS.items():
            start = time.perf_counter()
            reader.get(path).raise_for_status()
            yield Figure(f"{name}, {CASES:,} cases, {database}", time.perf_counter() - start, "s")
        site.ledger.close()
