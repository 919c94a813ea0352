"""Inserts on the driver's own cursor. Through SQLAlchemy, a commit costs more than its scan."""

from contextlib import suppress

from sqlalchemy import Dialect, Engine, Table
from sqlalchemy.dialects import postgresql, sqlite


def upsert(dialect: Dialect, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that can say what to do on a conflict."""
    return (sqlite.insert if dialect.name == "sqlite" else postgresql.insert)(table)


class Appender:
    def __init__(self, engine: Engine) -> None:
        self._dialect = engine.dialect
        self._connection = engine.raw_connection()
        self._cursor = self._connection.cursor()
        self._statements: dict[Table, str] = {}

    def begin(self) -> None:
        if self._dialect.name == "sqlite":
            self._cursor.execute("BEGIN IMMEDIATE")

    def insert(self, table: Table, **row: object) -> bool:
        """Returns whether the row's key was new. Give the same columns each time, in order."""
        if table not in self._statements:
            statement = upsert(self._dialect, table).on_conflict_do_nothing()
            compiled = statement.inline().compile(dialect=self._dialect, column_keys=list(row))
            self._statements[table] = str(compiled)
        values = list(row.values()) if self._dialect.positional else row
        self._cursor.execute(self._statements[table], values)
        return self._cursor.rowcount == 1

    def commit(self) -> None:
        self._connection.commit()

    def close(self) -> None:
        """Rolls back. The connection may be broken, so it does not go back to the pool."""
        with suppress(self._dialect.loaded_dbapi.Error):
            self._cursor.close()
        self._connection.invalidate()
