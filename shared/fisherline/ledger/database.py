"""The connection to the ledger: SQLite on one machine, PostgreSQL in a cluster."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import orjson
from sqlalchemy import URL, Connection, Engine, create_engine, event, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError, InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.pool import ConnectionPoolEntry

from fisherline.errors import FisherlineError, NoLedger, RetryLater, disk_errors
from fisherline.ledger import migrations, prepared
from fisherline.ledger.transaction import Transaction

LOCK_WAIT_SECONDS = 60
STALL_SECONDS = 30
_LOCK_NOT_AVAILABLE = "55P03"
_POSTGRESQL = {  # unless the URL says otherwise
    "application_name": "fisherline",
    "connect_timeout": "10",
    "keepalives_idle": "15",
    "tcp_user_timeout": "20000",
}
# Set in each transaction, since a pooler such as PgBouncer keeps nothing from one to the next.
_TRANSACTION_SETTINGS = {
    "lock_timeout": f"{LOCK_WAIT_SECONDS}s",
    # A frozen or cut-off process must not keep its locks.
    "idle_in_transaction_session_timeout": f"{STALL_SECONDS}s",
    # A plan made while a table was tiny is reused as it grows; every query has an index.
    "enable_seqscan": "off",
    "jit": "off",
}


class Ledger:
    """Connects on first use, and brings the schema up to date then.

    Whatever may pass, such as a lost connection or a full disk, is raised as `RetryLater`.
    Without `create`, any use of a ledger that is not there raises `NoLedger`.
    """

    def __init__(
        self,
        url: str | URL,
        close_after_days: float,
        clock: Callable[[], float] = time.time,
        *,
        create: bool = True,
    ) -> None:
        self._create = create
        self.engine = _engine(url)
        self.clock = clock
        self._close_after_days = close_after_days
        self._migrated = False
        self._first_steps: list[Callable[[Transaction], None]] = []
        self._migrating = threading.Lock()
        # SQLite's own wait for the write lock sleeps and polls; threads queue here instead.
        self._writing: AbstractContextManager[Any] = (
            threading.Lock() if self.engine.name == "sqlite" else nullcontext()
        )

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """A transaction that is on disk when the block ends."""
        self._migrate()
        with self._writing, self._transaction("BEGIN IMMEDIATE") as tx:
            yield tx
            tx.write_tallies()

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        self._migrate()
        with self._transaction("BEGIN") as tx:
            yield tx

    def do_first(self, step: Callable[[Transaction], None]) -> None:
        """Have `step` done before this process next uses the ledger, whenever that answers."""
        self._first_steps.append(step)
        self._migrated = False

    def close(self) -> None:
        self.engine.dispose()

    def exists(self) -> bool:
        """Asking never creates it."""
        if self.engine.name == "sqlite":
            file = Path(str(self.engine.url.database))
            with disk_errors(file):
                if not (file.is_file() and file.stat().st_size):
                    return False
        with self._transaction("BEGIN") as tx:
            return inspect(tx.connection).has_table("cases")

    @property
    def place(self) -> str:
        """Where it is, in words that follow "the ledger"."""
        name = self.engine.url.database
        return f"at {name}" if self.engine.name == "sqlite" else f"in the database {name}"

    @property
    def absence(self) -> str:
        """What to say if it does not exist."""
        return (
            f"There is no ledger {self.place}. Set FISHERLINE_DATA_DIR or FISHERLINE_DATABASE_URL"
            " as the services have them, or give their --config. On a new site, start"
            " `fisherline serve` first."
        )

    def _migrate(self) -> None:
        if self._migrated:
            return
        if not (self._create or self.exists()):
            raise NoLedger(self.absence)
        with self._migrating, self._transaction("BEGIN IMMEDIATE") as tx:
            migrations.upgrade(tx)
            for step in self._first_steps:
                step(tx)
        self._migrated = True

    @contextmanager
    def _transaction(self, sqlite_begin: str) -> Iterator[Transaction]:
        try:
            with self._begun(sqlite_begin) as connection, connection.begin():
                yield Transaction(connection, self.clock(), self._close_after_days)
        except PoolTimeout as error:
            raise RetryLater("The database is busy. Try again shortly.") from error
        except DBAPIError as error:
            cause = str(error.orig).partition("\n")[0]
            if getattr(error.orig, "sqlstate", None) == _LOCK_NOT_AVAILABLE:
                self._end_stalled_writers()
            if isinstance(error, OperationalError | InterfaceError) or error.connection_invalidated:
                raise RetryLater(f"The database cannot be used just now ({cause}).") from error
            if type(error.orig) is sqlite3.DatabaseError:
                raise FisherlineError(
                    f"The ledger {self.engine.url.database} is damaged: {cause}. Restore a backup."
                ) from error
            raise

    def _begun(self, sqlite_begin: str, *, may_be_stale: bool = True) -> Connection:
        """BEGIN also shows whether a pooled connection still works, which saves a round trip."""
        connection = self.engine.connect()
        try:
            prepared.run_text(connection, connection.info.get("begin", sqlite_begin))
        except BaseException:
            is_lost = connection.invalidated
            connection.close()
            if not (is_lost and may_be_stale):
                raise
            self.engine.dispose()
            return self._begun(sqlite_begin, may_be_stale=False)
        return connection

    def _end_stalled_writers(self) -> None:
        """One that stops amid a batch of statements is not idle, so no time-out ends it."""
        stalled = text(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
            " WHERE datname = current_database() AND usename = current_user"
            " AND application_name = current_setting('application_name')"
            " AND backend_xid IS NOT NULL AND wait_event_type = 'Client' AND state = 'active'"
            " AND state_change < now() - make_interval(secs => :seconds)"
        )
        with suppress(DBAPIError, PoolTimeout), self.engine.begin() as connection:
            connection.execute(stalled, {"seconds": STALL_SECONDS})


def _engine(address: str | URL) -> Engine:
    try:
        url = make_url(address)
    except (ArgumentError, ValueError) as error:
        raise FisherlineError("The setting database_url is not a URL.") from error
    options: dict[str, Any] = {
        "hide_parameters": True,
        "json_serializer": lambda value: orjson.dumps(value).decode(),
        "json_deserializer": orjson.loads,
        "max_overflow": 30,
    }
    if url.get_backend_name() in ("postgresql", "postgres"):
        url = url.set(drivername="postgresql+psycopg", query={**_POSTGRESQL, **url.query})
        # `Ledger` sends the BEGIN, so that the settings go in the same message.
        engine = create_engine(url, connect_args={"autocommit": True}, **options)
        event.listen(engine, "connect", _configure_postgresql)
        return engine
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise FisherlineError("The database URL must be postgresql://… or sqlite:///FILE.")
    engine = create_engine(
        url, connect_args={"timeout": LOCK_WAIT_SECONDS, "isolation_level": None}, **options
    )

    path = Path(str(url.database))

    @event.listens_for(engine, "do_connect")
    def create_privately(*_: Any) -> None:
        with disk_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            if not path.exists():  # closing a file that SQLite has open would drop its locks
                path.touch(mode=0o600)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: Any) -> None:
        _use_wal(connection)
        connection.executescript("PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON")

    return engine


def _configure_postgresql(connection: Any, record: ConnectionPoolEntry) -> None:
    server_pid, set_by_url = connection.execute(
        "SELECT pg_backend_pid(), array(SELECT name FROM pg_settings WHERE source = 'client')"
    ).fetchone()
    # A pooler announces a process id of its own. Prepared statements would stay behind on one of
    # its server connections, so they are used only on a direct one.
    if server_pid != connection.info.backend_pid:
        connection.prepare_threshold = None
    record.info["begin"] = "BEGIN" + "".join(
        f"; SET LOCAL {name} = '{value}'"
        for name, value in _TRANSACTION_SETTINGS.items()
        if name not in set_by_url
    )


def _use_wal(connection: sqlite3.Connection) -> None:
    """The switch does not wait for a lock, so of two processes on a new file one tries again."""
    give_up_at = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > give_up_at:
                raise
            time.sleep(0.01)
