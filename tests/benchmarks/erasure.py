"""Erasing one patient, and expiring whole cases, in a short history and a long one."""

import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import text

from fisherline.ledger.access.audit import Actor
from fisherline.ledger.erasure.people import Wanted
from fisherline.ledger.storage.blob_references import ROWS_AT_ONCE
from fisherline.upkeep import erasure
from fisherline.upkeep.deleting import catalogue_pictures
from tests.benchmarks.figure import Figure
from tests.support.history import fill
from tests.support.servers import Postgres
from tests.support.sites import new_site

SIZES = (10_000, 100_000)

# Four images and two entries in the audit for each case. The blobs themselves are not stored.
_MORE = (
    """
    INSERT INTO inputs (case_id, name, format, standing, first_revision, stated, patient,
                        source, feed, received_at)
    SELECT id, key || '.' || n, 'dicom', 'current', 1, '{}',
           '{"accession": "", "patient_id": "", "patient_issuer": "", "patient_name": "",
             "patient_birth_date": "", "patient_sex": ""}', key || '.' || n, 'dicom', received_at
    FROM cases, (SELECT 1 AS n UNION SELECT 2 UNION SELECT 3 UNION SELECT 4) AS views ORDER BY id
    """,
    "INSERT INTO audit (at, action, case_ids) SELECT decided_at, 'read case', ' ' || id || ' '"
    " FROM cases, (SELECT 1 UNION SELECT 2) AS twice",
)


def figures() -> Iterator[Figure]:
    postgres = Postgres(durable=True).start()
    try:
        for size in SIZES:
            for database, url in (("SQLite", None), ("PostgreSQL", postgres.new_database())):
                with TemporaryDirectory() as folder:
                    for what, seconds in _timed(new_site(Path(folder), database_url=url), size):
                        yield Figure(f"{what}: {size:,} cases, {database}", 1000 * seconds, "ms")
    finally:
        postgres.remove()


def _timed(site, size):
    fill(site, size)
    with site.ledger.write() as tx:
        for statement in _MORE:
            tx.execute(text(statement))
        tx.execute(text("ANALYZE" if tx.is_postgresql else "SELECT 1"))
    list(catalogue_pictures(site))  # as the services' retention has
    erasure.preview(site, Wanted("P10000001"))  # the first use of a statement compiles it
    wanted, oldest = Wanted("P10000123"), range(1, ROWS_AT_ONCE + 1)
    site.ledger.clock.advance(100 * 86_400)
    for what, step in (
        ("Finding a patient", lambda: erasure.preview(site, wanted)),
        ("Removing the patient", lambda: erasure.erase(site, wanted, Actor("benchmark"))),
        ("Writing the files anew", lambda: erasure.finish(site)),
        (f"Expiring {len(oldest)} cases", lambda: erasure.expire(site, oldest, time.time())),
    ):
        started = time.perf_counter()
        assert step()
        yield what, time.perf_counter() - started
    site.ledger.close()
