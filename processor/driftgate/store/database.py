"""Connections and transactions. Other processes may use the same database at any time."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Literal, TypeVar

import sqlalchemy as sa
from sqlalchemy import Connection, Engine, Table
from sqlalchemy.dialects import postgresql, sqlite

from driftgate.errors import DriftgateError, UnavailableError
from driftgate.store.schema import HEAD, VERSION_TABLE

Item = TypeVar("Item")

_WAIT_SECONDS = 4  # Under the 5 s that a Collector gives an attempt.
_WRITE_LOCK = int.from_bytes(b"driftgat")
_BEGIN = {
    "sqlite": {"read": ["BEGIN"], "append": ["BEGIN IMMEDIATE"], "write": ["BEGIN IMMEDIATE"]},
    "postgresql": {
        "read": ["SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"],
        "append": [],
        "write": [f"SELECT pg_advisory_xact_lock({_WRITE_LOCK})"],
    },
}


class Database:
    def __init__(self, target: str, *, create: bool) -> None:
        self.kind: Literal["local", "database"] = "database" if "://" in target else "local"
        self.url: str | None = None
        if self.kind == "local":
            self.name, self._engine = target, _sqlite_engine(target, create)
        else:
            self._engine = _postgresql_engine(target)
            url = self._engine.url
            host = url.host or url.query.get("host") or "localhost"
            host = f"[{host}]" if ":" in host else host
            self.name = self.url = f"postgresql://{host}:{url.port or 5432}/{url.database or ''}"
        # SQLite's own wait for its lock is a sleep and a retry, which would starve the fold.
        self._turn = threading.Lock() if self.kind == "local" else None
        try:
            self._migrate(create)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._engine.dispose()

    def read(self) -> AbstractContextManager[Connection]:
        """One snapshot."""
        return self._transaction("read")

    def write(self) -> AbstractContextManager[Connection]:
        """One transaction, which no other `write` in any process overlaps."""
        return self._transaction("write")

    def append(self) -> AbstractContextManager[Connection]:
        """A transaction that only adds rows, and so may overlap others."""
        return self._transaction("append")

    @contextmanager
    def _transaction(self, purpose: str) -> Iterator[Connection]:
        turn = None if purpose == "read" else self._turn
        if turn and not turn.acquire(timeout=_WAIT_SECONDS):
            raise UnavailableError(f"The store {self.name} is busy.")
        try:
            with self._errors(), self._engine.begin() as connection:
                for statement in _BEGIN[self._engine.name][purpose]:
                    connection.exec_driver_sql(statement)
                yield connection
        finally:
            if turn:
                turn.release()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise UnavailableError(f"The store {self.name} cannot be used: {cause}") from error

    def _migrate(self, create: bool) -> None:
        with self.read() as connection:
            revision = self._revision(connection)
        if revision == HEAD:
            return
        if revision is None and not create:
            raise DriftgateError(f"{self.name} holds no driftgate store. `serve` creates one.")
        from alembic import command, config  # Slow to import, and seldom needed.

        if self.kind == "local":
            with self._errors(), self._engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA page_size = 8192")
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        with self.write() as connection:
            self._revision(connection)  # Another replica may have got here first.
            alembic = config.Config(attributes={"connection": connection})
            alembic.set_main_option("script_location", "driftgate.store:migrations")
            command.upgrade(alembic, HEAD)

    def _revision(self, connection: Connection) -> str | None:
        tables = sa.inspect(connection).get_table_names()
        if VERSION_TABLE not in tables:
            if tables and self.kind == "local":
                raise DriftgateError(f"{self.name} is some other program's database.")
            return None
        revision: str = connection.exec_driver_sql(f"SELECT * FROM {VERSION_TABLE}").scalar_one()
        if revision > HEAD:
            raise DriftgateError(
                f"The store {self.name} was written by a newer driftgate (its format is "
                f"{revision}, and this one reads up to {HEAD}). Upgrade driftgate to open it."
            )
        return revision


def _sqlite_engine(path: str, create: bool) -> Engine:
    file = Path(path).expanduser().absolute()
    if not (file.parent.is_dir() if create else file.is_file()):
        missing = f"the folder {file.parent}" if create else "it"
        raise DriftgateError(f"Cannot open the store {path}: {missing} does not exist.")
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(file)),
        # The driver's own BEGIN comes too late to give a read one snapshot.
        connect_args={"isolation_level": None, "timeout": _WAIT_SECONDS},
        pool_use_lifo=True,
        max_overflow=-1,
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = OFF")
        connection.execute(f"PRAGMA journal_size_limit = {64 << 20}")

    return engine


def _postgresql_engine(target: str) -> Engine:
    if not target.startswith(("postgresql://", "postgres://")):
        raise DriftgateError("A store is an SQLite file's path, or a postgresql:// URL.")
    try:
        url = sa.make_url(target).set(drivername="postgresql+psycopg")
        return sa.create_engine(
            url,
            connect_args={"connect_timeout": _WAIT_SECONDS},
            pool_pre_ping=True,
            pool_use_lifo=True,
            pool_timeout=_WAIT_SECONDS,
            hide_parameters=True,
        )
    except ImportError:
        raise DriftgateError("PostgreSQL needs driftgate's `postgres` extra installed.") from None
    except (sa.exc.ArgumentError, ValueError):
        raise DriftgateError("The store's postgresql:// URL is not valid.") from None


def upsert(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that can say what to do on a conflict."""
    return (sqlite.insert if connection.dialect.name == "sqlite" else postgresql.insert)(table)


def in_chunks(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    """Both databases limit how many values one statement may bind."""
    return (items[start : start + 5000] for start in range(0, len(items), 5000))
