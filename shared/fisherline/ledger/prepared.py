"""Runs a statement that was built once straight on the driver's cursor.

SQLAlchemy caches a statement's SQL, yet spends ten times as long around each execution as SQLite
spends in it, and a sender waits for some twenty. Here it still writes the SQL and converts the
values, but all that depends only on the statement is worked out once.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection, Dialect, Row, result_tuple
from sqlalchemy.exc import DBAPIError
from sqlalchemy.sql.compiler import SQLCompiler

MAX_LISTED = 16  # each length of an IN list has SQL of its own, so longer ones go the usual way

Statement = Any  # a SELECT, INSERT, UPDATE or DELETE
Values = Mapping[str, Any]
AnyRow = Row[*tuple[Any, ...]]


def run(connection: Connection, statement: Statement, values: Values) -> Sequence[AnyRow]:
    """The rows that it gives, if any. The values of an IN come as a `list`."""
    lengths = [len(each) if type(each) is list else 0 for each in values.values()]
    if lengths and max(lengths) > MAX_LISTED:
        result = connection.execute(statement, values)
        return result.all() if result.returns_rows else []
    plan = _plan(connection.dialect, statement, tuple(values), tuple(lengths))
    return _on_cursor(connection, plan.execute, values)  # type: ignore[no-any-return]


def run_many(connection: Connection, statement: Statement, rows: Sequence[Values]) -> None:
    """Once for each row. They have the same names, and none for an IN."""
    if rows:
        plan = _plan(connection.dialect, statement, tuple(rows[0]), ())
        _on_cursor(connection, plan.execute_many, rows)


def run_text(connection: Connection, sql: str) -> None:
    _on_cursor(connection, lambda cursor, text: cursor.execute(text), sql)


def _on_cursor(connection: Connection, work: Callable[[Any, Any], Any], argument: Any) -> Any:
    """Raises what SQLAlchemy would, and like it gives up a connection that is lost."""
    dialect, pooled = connection.dialect, connection.connection
    try:
        return work(pooled.cursor(), argument)
    except dialect.loaded_dbapi.Error as error:
        if is_lost := dialect.is_disconnect(error, pooled, None):
            connection.invalidate(error)
        raise DBAPIError.instance(
            None, None, error, dialect.loaded_dbapi.Error, connection_invalidated=is_lost
        ) from error


class _Plan:
    def __init__(
        self, dialect: Dialect, statement: Statement, names: Sequence[str], lengths: Sequence[int]
    ) -> None:
        compiled: SQLCompiler = statement.compile(
            dialect=dialect, column_keys=names, for_executemany=statement.is_insert
        )
        given = [name for name in names if name in compiled.binds]
        examples = dict.fromkeys(given) | {
            name: [None] * length
            for name, length in zip(names, lengths, strict=False)
            if name in given and compiled.binds[name].expanding
        }
        expanded = compiled.construct_expanded_state(examples, escape_names=False)
        origins: dict[str, tuple[str, int | None]] = {name: (name, None) for name in compiled.binds}
        for name, parts in expanded.parameter_expansion.items():
            origins |= {part: (name, index) for index, part in enumerate(parts)}
        keys = expanded.positiontup if dialect.positional else list(expanded.parameters)
        self._sql, self._dialect, self._statement = expanded.statement, dialect, statement
        self._fixed: Any = [None] * len(keys or ()) if dialect.positional else {}
        self._slots: list[tuple[Any, str, int | None, Any]] = []
        for position, key in enumerate(keys or ()):
            name, index = origins[key]
            place: Any = position if dialect.positional else key
            convert = compiled.binds[name].type.dialect_impl(dialect).bind_processor(dialect)
            if name in given:
                self._slots.append((place, name, index, convert))
            else:
                value = expanded.parameters[key]
                self._fixed[place] = convert(value) if convert else value
        self._read: Callable[[Sequence[Any]], AnyRow] | None = None

    def execute(self, cursor: Any, values: Values) -> list[AnyRow]:
        cursor.execute(self._sql, self._parameters(values))
        if not self._read:
            if cursor.description is None:
                return []
            self._read = self._reader(cursor.description)
        return list(map(self._read, cursor.fetchall()))

    def execute_many(self, cursor: Any, rows: Sequence[Values]) -> None:
        if len(rows) == 1:  # psycopg would set up a pipeline for it
            cursor.execute(self._sql, self._parameters(rows[0]))
        else:
            cursor.executemany(self._sql, map(self._parameters, rows))

    def _parameters(self, values: Values) -> Any:
        parameters = self._fixed.copy()
        for place, name, index, convert in self._slots:
            value = values[name] if index is None else values[name][index]
            parameters[place] = convert(value) if convert else value
        return parameters

    def _reader(self, description: Sequence[Any]) -> Callable[[Sequence[Any]], AnyRow]:
        dialect, row_of = self._dialect, result_tuple([each[0] for each in description])
        columns = zip(self._statement.exported_columns, description, strict=True)
        converters = [
            (index, convert)
            for index, (column, found) in enumerate(columns)
            if (convert := column.type.dialect_impl(dialect).result_processor(dialect, found[1]))
        ]

        def read(stored: Sequence[Any]) -> AnyRow:
            values = list(stored)
            for index, convert in converters:
                values[index] = convert(values[index])
            return row_of(values)

        return read


_plan = lru_cache(maxsize=1024)(_Plan)
