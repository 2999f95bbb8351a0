"""Copying a whole ledger as it stood at one instant, between either of the two databases."""

import secrets
import sqlite3
from contextlib import closing

from sqlalchemy import JSON, Column, Table, Text, cast, column, func, select, table, update

from fisherline.domain.lifecycle import RunState
from fisherline.errors import RetryLater
from fisherline.ledger.database import Ledger
from fisherline.ledger.monitoring import signs_of_life
from fisherline.ledger.schema import metadata
from fisherline.ledger.schema.access import audit
from fisherline.ledger.schema.reporting import destinations
from fisherline.ledger.schema.screening import cases, runs, verdicts
from fisherline.ledger.schema.storage import upkeep
from fisherline.ledger.screening import runs as run_moves
from fisherline.ledger.transaction import Transaction

ROWS_AT_ONCE = 500


def see_one_snapshot(tx: Transaction) -> None:
    """Call it first. SQLite's transactions never see anything else."""
    if tx.is_postgresql:
        tx.connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")


def save(source: Ledger, target: Ledger) -> None:
    """Copy a live ledger, without holding up its writers, into a new one on SQLite."""
    if source.engine.name != "sqlite":
        # In this order, or PostgreSQL would end the idle reader during a long commit.
        with target.write() as into, source.read() as tx:
            see_one_snapshot(tx)
            copy(tx, into)
        return
    try:
        with source.read() as tx, closing(target.engine.raw_connection()) as new:
            tx.connection.connection.backup(new.driver_connection)  # by pages, which is quicker
    except sqlite3.Error as error:
        raise RetryLater(f"The ledger cannot be copied just now: {error}.") from error


def is_empty(tx: Transaction) -> bool:
    return not any(tx.execute(select(each).limit(1)).first() for each in metadata.sorted_tables)


def copy(source: Transaction, target: Transaction) -> None:
    for each in metadata.sorted_tables:
        _copy_table(each, source, target)
        if target.is_postgresql and (serial := each.autoincrement_column) is not None:
            sequence = func.pg_get_serial_sequence(each.name, serial.name)
            target.execute(select(func.setval(sequence, func.max(serial))))


def continues(later: Transaction, earlier: Transaction) -> bool:
    """Whether one ledger is another, or what became of it.

    The last case may have been erased since. The audit, which loses no entry, then decides.
    """

    def has_last(moment: Column[float], if_none: bool) -> bool | None:
        stamps = select(number := moment.table.c.id, moment)
        if not (last := earlier.execute(stamps.order_by(number.desc()).limit(1)).first()):
            return if_none
        found = later.execute(stamps.where(number == last.id)).first()
        return None if found is None else found == last

    found = {has_last(each, True) for each in (cases.c.received_at, verdicts.c.decided_at)}
    return False not in found and (None not in found or bool(has_last(audit.c.at, False)))


def last_verdict_id(tx: Transaction) -> int:
    return tx.execute(select(func.max(verdicts.c.id))).scalar() or 0


def reopen(tx: Transaction) -> list[str]:
    """Ready a restored ledger for work. Returns the destinations, which are now paused."""
    run_moves.take_over(tx, worker_prefix="")
    signs_of_life.forget_all(tx)
    tx.execute(update(runs).where(runs.c.state == RunState.QUEUED).values(offered_at=None))
    tx.execute(update(upkeep).values(identity=secrets.token_hex(16)))
    paused = update(destinations).values(paused=True).returning(destinations.c.name)
    return sorted(tx.execute(paused).scalars())


def _copy_table(each: Table, source: Transaction, target: Transaction) -> None:
    # JSON goes across as text, which is quicker and keeps NULL apart from `null`.
    is_json = {c.name: isinstance(c.type, JSON) for c in each.columns}
    read = [cast(c, Text).label(c.name) if is_json[c.name] else c for c in each.columns]
    written = [column(c.name, None if is_json[c.name] else c.type) for c in each.columns]
    insert = table(each.name, *written).insert()
    query = select(*read).order_by(*each.primary_key)  # a verdict follows the one it supersedes
    rows = source.execute(query.execution_options(yield_per=ROWS_AT_ONCE))
    for some in rows.mappings().partitions():
        target.execute_many(insert, [dict(row) for row in some])
