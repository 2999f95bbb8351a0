"""One unit of work on the ledger, and the few things that its two dialects spell differently."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import orjson
from sqlalchemy import (
    ARRAY,
    ColumnElement,
    Connection,
    CursorResult,
    Executable,
    Table,
    any_,
    column,
    func,
    literal,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite

from fisherline.ledger.schema.operations import tallies

SECONDS_BUCKETS = (0.01, 0.1, 0.5, 1, 2.5, 5, 15, 60, 300, 900, 3600, 14400, 86400, float("inf"))


class Transaction:
    """Passed to every ledger function. `now` is the time at which it began."""

    def __init__(self, connection: Connection, now: float) -> None:
        self.connection = connection
        self.now = now
        self.is_postgresql = connection.dialect.name == "postgresql"
        self._tallies: defaultdict[tuple[str, tuple[tuple[str, str], ...]], float]
        self._tallies = defaultdict(float)

    def execute(self, statement: Executable) -> CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement)

    def execute_many(self, statement: Executable, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            self.connection.execute(statement, rows)

    def upsert(self, table: Table) -> postgresql.Insert | sqlite.Insert:
        """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
        return postgresql.insert(table) if self.is_postgresql else sqlite.insert(table)

    def among(self, of: ColumnElement[Any], values: Collection[Any]) -> ColumnElement[bool]:
        """`of IN values` as one parameter, so that any number fits and the statement is reused."""
        if self.is_postgresql:
            return of == any_(literal(list(values), ARRAY(of.type)))
        listed = func.json_each(orjson.dumps(list(values)).decode())
        return of.in_(select(column("value")).select_from(listed))

    def take_turn(self, name: str) -> None:
        """Wait for other transactions that took this turn. SQLite has one writer anyway."""
        if self.is_postgresql:
            self.execute(select(func.pg_advisory_xact_lock(func.hashtext(name))))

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
        insert = self.upsert(tallies)
        self.execute_many(
            insert.on_conflict_do_update(
                index_elements=["name", "labels"],
                set_={"value": tallies.c.value + insert.excluded.value, "changed_at": self.now},
            ),
            [
                {"name": name, "labels": labels, "value": value, "changed_at": self.now}
                for name, labels, value in totals
            ],
        )
