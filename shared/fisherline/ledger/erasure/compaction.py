"""Writing the database's files anew, since deleted rows stay in their free space and logs."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from fisherline.errors import RetryLater
from fisherline.ledger.database import LOCK_WAIT_SECONDS, Ledger
from fisherline.ledger.erasure.columns import TABLES_WITH_PATIENT_DATA

_IN_USE = "another program has kept a transaction open"
_OLDER_READERS = text(
    "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
    " AND backend_type IS DISTINCT FROM 'autovacuum worker'"
    " AND pid <> pg_backend_pid() AND age(backend_xmin) > age(CAST(:now AS xid))"
)


def compact(ledger: Ledger) -> None:
    """Writers wait meanwhile: on SQLite for the whole file, and on PostgreSQL for each table."""
    try:
        (_compact_sqlite if ledger.engine.name == "sqlite" else _compact_postgresql)(ledger)
    except (sqlite3.Error, DBAPIError) as error:
        raise _unfinished(str(getattr(error, "orig", error)).partition("\n")[0]) from error


def _compact_sqlite(ledger: Ledger) -> None:
    # The copy that it works on has patients' data, and may not fit in the temporary folder.
    folder = str(Path(str(ledger.engine.url.database)).absolute().parent).replace("'", "''")
    with closing(ledger.engine.raw_connection()) as connection:
        run = connection.cursor().execute
        run(f"PRAGMA temp_store_directory = '{folder}'")
        try:
            run("VACUUM")
        finally:
            run("PRAGMA temp_store_directory = ''")
        connection.detach()
        run("PRAGMA busy_timeout = 200")  # writers are kept out while it waits for a reader
        give_up_at = time.monotonic() + LOCK_WAIT_SECONDS
        while run("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            _wait(give_up_at)


def _compact_postgresql(ledger: Ledger) -> None:
    """Statistics quote the commonest values of a column, so they are taken again too."""
    with ledger.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        run = connection.exec_driver_sql

        def outlast_readers() -> None:  # whatever one of them can still see would be copied
            now = run("SELECT CAST(CAST(pg_current_xact_id() AS xid) AS text)").scalar()
            give_up_at = time.monotonic() + LOCK_WAIT_SECONDS
            while connection.execute(_OLDER_READERS, {"now": now}).scalar():
                _wait(give_up_at)

        outlast_readers()
        for table in TABLES_WITH_PATIENT_DATA:
            run(f"VACUUM (FULL, ANALYZE) {table.name}")
        outlast_readers()
        run("VACUUM FULL pg_statistic")  # the server skips it unless we own the database


def _wait(give_up_at: float) -> None:
    if time.monotonic() > give_up_at:
        raise _unfinished(_IN_USE)
    time.sleep(0.05)


def _unfinished(cause: str) -> RetryLater:
    return RetryLater(
        f"The patient is erased, but the database's files may still hold traces: {cause}."
        " Run the same command again."
    )
