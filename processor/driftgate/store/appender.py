"""Fast writes on the driver's own cursor. Through SQLAlchemy, they would dominate ingest time."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from operator import itemgetter
from typing import Any, cast

from sqlalchemy import Connection, Dialect, Engine, Insert, Table, Update
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.sql.compiler import SQLCompiler


def upsert(dialect: Dialect, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that can say what to do on a conflict."""
    return (sqlite.insert if dialect.name == "sqlite" else postgresql.insert)(table)


def execute_many(
    connection: Connection,
    statement: Insert | Update,
    names: Sequence[str],
    rows: Sequence[tuple[object, ...]],
) -> None:
    """Runs a statement for many rows, skipping SQLAlchemy's slow work on each row."""
    if not rows:
        return
    compiled = _compiled(statement, connection.dialect, tuple(names))
    connection.exec_driver_sql(compiled.string, _parameters(compiled, names, rows))


@lru_cache(maxsize=32)
def _compiled(statement: Insert | Update, dialect: Dialect, names: tuple[str, ...]) -> SQLCompiler:
    return statement.compile(dialect=dialect, column_keys=list(names))


def _parameters(
    compiled: SQLCompiler, names: Sequence[str], rows: Sequence[tuple[object, ...]]
) -> list[Any]:
    if order := compiled.positiontup:
        return list(map(itemgetter(*map(names.index, order)), rows))
    return [dict(zip(names, row, strict=True)) for row in rows]


class Appender:
    def __init__(self, engine: Engine) -> None:
        self._dialect = engine.dialect
        self._connection = engine.raw_connection()
        self._cursor = self._connection.cursor()
        if self._dialect.name == "postgresql":  # So that BEGIN is ours to send.
            cast(Any, self._connection.driver_connection).autocommit = True
        self._compiled: dict[Table | Update, SQLCompiler] = {}

    def begin(self) -> None:
        self._cursor.execute("BEGIN IMMEDIATE" if self._dialect.name == "sqlite" else "BEGIN")

    def insert(self, table: Table, **row: object) -> bool:
        """Returns whether the row's key was new. Give the same columns each time."""
        self._execute(self._compiled.get(table) or self._compile_insert(table, list(row)), row)
        return self._cursor.rowcount == 1

    def insert_many(
        self, table: Table, names: Sequence[str], rows: Sequence[tuple[object, ...]]
    ) -> bool:
        """Returns whether every key was new."""
        compiled = self._compiled.get(table) or self._compile_insert(table, names)
        self._cursor.executemany(compiled.string, _parameters(compiled, names, rows))
        return self._cursor.rowcount == len(rows)

    def _compile_insert(self, table: Table, names: Sequence[str]) -> SQLCompiler:
        statement = upsert(self._dialect, table).on_conflict_do_nothing().inline()
        self._compiled[table] = statement.compile(dialect=self._dialect, column_keys=list(names))
        return self._compiled[table]

    def update(self, statement: Update, **values: object) -> Sequence[Any]:
        """Runs a statement that changes one row, and returns what it returns."""
        if statement not in self._compiled:
            self._compiled[statement] = statement.compile(dialect=self._dialect, column_keys=[])
        self._execute(self._compiled[statement], values)
        return tuple(self._cursor.fetchall()[0])

    def _execute(self, compiled: SQLCompiler, values: dict[str, object]) -> None:
        order = compiled.positiontup
        self._cursor.execute(compiled.string, [values[key] for key in order] if order else values)

    def commit(self) -> None:
        self._connection.commit()

    def close(self) -> None:
        """Rolls back. The connection may be broken, so it does not go back to the pool."""
        with suppress(self._dialect.loaded_dbapi.Error):
            self._cursor.close()
        self._connection.invalidate()
