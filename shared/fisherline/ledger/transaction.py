"""One unit of work on the ledger, and the few things that its two dialects spell differently."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import orjson
from sqlalchemy import (
    ARRAY,
    JSON,
    ColumnElement,
    Connection,
    CursorResult,
    Executable,
    Table,
    Text,
    any_,
    bindparam,
    cast,
    column,
    func,
    literal,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite

from fisherline.ledger import prepared
from fisherline.ledger.schema.operations import tallies

CLOCK_SLACK_SECONDS = 300  # by which clocks may differ, or a slow transaction may see later times
SECONDS_BUCKETS = (0.01, 0.1, 0.5, 1, 2.5, 5, 15, 60, 300, 900, 3600, 14400, 86400, float("inf"))
_NUL = re.compile(r"(?<!\\)((?:\\\\)*)\\u0000")  # a real escape follows an even run of backslashes
_NAMED = func.hashtext(bindparam("name", type_=Text))
_LOCK = select(func.pg_advisory_xact_lock(_NAMED))
_SHARED_LOCK = select(func.pg_advisory_xact_lock_shared(_NAMED))


class Transaction:
    """Passed to every ledger function. `now` is the time at which it began."""

    def __init__(self, connection: Connection, now: float, close_after_days: float) -> None:
        self.connection = connection
        self.now = now
        self.horizon = now + CLOCK_SLACK_SECONDS  # no right clock has recorded a later event
        self.close_after_days = close_after_days  # how long cases and orders wait for each other
        self.is_postgresql = connection.dialect.name == "postgresql"
        self._tallies: defaultdict[tuple[str, tuple[tuple[str, str], ...]], float]
        self._tallies = defaultdict(float)
        self._locks: frozenset[tuple[Executable, str]] = frozenset()

    def execute(self, statement: Executable) -> CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement)

    def execute_many(self, statement: Executable, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            self.connection.execute(statement, rows)

    def run(self, statement: Executable, /, **values: Any) -> Sequence[prepared.AnyRow]:
        """Far quicker than `execute`, but only for a statement that is built once and kept."""
        return prepared.run(self.connection, statement, values)

    def run_many(self, statement: Executable, rows: Sequence[Mapping[str, Any]]) -> None:
        """As `run`, for each of the rows."""
        prepared.run_many(self.connection, statement, rows)

    def insert_rows(
        self, table: Table, rows: Sequence[Mapping[str, Any]], *, unless_present: bool = False
    ) -> None:
        """Insert rows of text, numbers and JSON that all have the same columns, in order."""
        if not rows:
            return
        statement = _bulk_insert(table, tuple(rows[0]), self.is_postgresql, unless_present)
        listed = orjson.dumps(rows).decode()
        if "\\u0000" in listed:  # PostgreSQL refuses NUL, so both databases get it spelled \0
            listed = _NUL.sub(r"\1\\\\0", listed)
            rows = orjson.loads(listed)
        self.run_many(statement, [{"rows": listed}] if self.is_postgresql else rows)

    def upsert(self, table: Table) -> postgresql.Insert | sqlite.Insert:
        """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
        return _insert(table, self.is_postgresql)

    def among(self, of: ColumnElement[Any], values: Collection[Any]) -> ColumnElement[bool]:
        """`of IN values` as one parameter, so that any number fits and the statement is reused."""
        if self.is_postgresql:
            return of == any_(literal(list(values), ARRAY(of.type)))
        listed = func.json_each(orjson.dumps(list(values)).decode())
        return of.in_(select(column("value")).select_from(listed))

    @contextmanager
    def rolled_back(self) -> Iterator[None]:
        """Nothing that is done in the block is kept."""
        savepoint, before = self.connection.begin_nested(), (self._tallies.copy(), self._locks)
        try:
            yield
        finally:
            savepoint.rollback()
            self._tallies, self._locks = before

    def advisory_lock(self, name: str) -> None:
        """Wait for other transactions that hold this lock. SQLite has one writer anyway."""
        self._lock(_LOCK, name)

    def shared_advisory_lock(self, name: str) -> None:
        """As `advisory_lock`, but side by side with others who only share it."""
        self._lock(_SHARED_LOCK, name)

    def _lock(self, how: Executable, name: str) -> None:
        if self.is_postgresql and (how, name) not in self._locks:
            self.run(how, name=name)
            self._locks |= {(how, name)}

    def tally(self, name: str, amount: float = 1, **labels: str) -> None:
        """Add to a running total. Labels come from small fixed sets, never from users' data."""
        self._tallies[name, tuple(labels.items())] += amount

    def observe(self, name: str, seconds: float, **labels: str) -> None:
        """Add to a histogram: `name_sum`, and `name_bucket` for the one bucket that it falls in."""
        upper = SECONDS_BUCKETS[bisect_left(SECONDS_BUCKETS, seconds)]
        self.tally(f"{name}_bucket", 1, **labels, le=str(upper))
        self.tally(f"{name}_sum", max(seconds, 0), **labels)

    def write_tallies(self) -> None:
        """Last before the commit, and in order, since every writer wants these rows."""
        if not self._tallies:
            return
        totals = sorted(
            (name, orjson.dumps(dict(labels), option=orjson.OPT_SORT_KEYS).decode(), value)
            for (name, labels), value in self._tallies.items()
        )
        self.run_many(
            _add_to_tallies(self.is_postgresql),
            [
                {"name": name, "labels": labels, "value": value, "changed_at": self.now}
                for name, labels, value in totals
            ],
        )


def _insert(table: Table, is_postgresql: bool) -> postgresql.Insert | sqlite.Insert:
    return postgresql.insert(table) if is_postgresql else sqlite.insert(table)


@cache
def _bulk_insert(
    table: Table, names: tuple[str, ...], is_postgresql: bool, unless_present: bool
) -> Executable:
    """PostgreSQL gets all rows as one JSON parameter, which costs far less than a round each."""
    insert = _insert(table, is_postgresql)
    if is_postgresql:
        listed = func.json_to_recordset(cast(bindparam("rows", type_=Text), JSON))
        rows = listed.table_valued(*(column(name, table.c[name].type) for name in names))
        insert = insert.from_select(names, select(rows.render_derived(with_types=True)))
    return insert.on_conflict_do_nothing() if unless_present else insert


@cache
def _add_to_tallies(is_postgresql: bool) -> Executable:
    insert = _insert(tallies, is_postgresql)
    new = insert.excluded
    return insert.on_conflict_do_update(
        index_elements=["name", "labels"],
        set_={"value": tallies.c.value + new.value, "changed_at": new.changed_at},
    )
