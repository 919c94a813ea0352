"""Connections and transactions. Other processes may use the same database at any time."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, TypeVar

import sqlalchemy as sa
from sqlalchemy import Connection

from driftgate.errors import DriftgateError, UnavailableError
from driftgate.store.appender import Appender
from driftgate.store.engines import PAGE_SIZE, WAIT_SECONDS, postgresql_engine, sqlite_engine
from driftgate.store.schema import HEAD, VERSION_TABLE

Item = TypeVar("Item")

_WRITE_LOCK = int.from_bytes(b"driftgat")
_BEGIN = {
    "sqlite": {"read": "BEGIN", "add": "BEGIN IMMEDIATE", "write": "BEGIN IMMEDIATE"},
    "postgresql": {
        "read": "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
        "add": "SET TRANSACTION READ WRITE",
        # The wait is long because every replica's fold queues here, and no sender does.
        "write": f"SET LOCAL lock_timeout = '45s'; SELECT pg_advisory_xact_lock({_WRITE_LOCK})",
    },
}
_READERS = 4
_READER_WAIT_SECONDS = 30


class _Turn:
    def __init__(self, store: str, holders: int = 1, wait: float = WAIT_SECONDS) -> None:
        self._lock = threading.Lock() if holders == 1 else threading.Semaphore(holders)
        self._store, self._wait = store, wait

    def __enter__(self) -> None:
        if not self._lock.acquire(timeout=self._wait):
            raise UnavailableError(f"The store {self._store} is busy.")

    def __exit__(self, *_: object) -> None:
        self._lock.release()


class Database:
    def __init__(self, target: str, *, create: bool) -> None:
        self.kind: Literal["local", "database"] = "database" if "://" in target else "local"
        self.url: str | None = None
        self.errors = 0
        if self.kind == "local":
            self.name, self._engine = target, sqlite_engine(target, create)
        else:
            self._engine = postgresql_engine(target)
            url = self._engine.url
            host = url.host or url.query.get("host") or "localhost"
            host = f"[{host}]" if ":" in host else host
            self.name = self.url = f"postgresql://{host}:{url.port or 5432}/{url.database or ''}"
        self._driver_error: type[Exception] = self._engine.dialect.loaded_dbapi.Error
        # SQLite's own wait for its lock is a sleep and a retry, which would starve the fold.
        self._writing = _Turn(self.name)
        self._appending = self._writing if self.kind == "local" else _Turn(self.name)
        self._reading_windows = _Turn(self.name, _READERS, _READER_WAIT_SECONDS)
        self._appender: Appender | None = None
        try:
            self._migrate(create)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._drop_appender()
        self._engine.dispose()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """One snapshot."""
        with self._transaction("read") as connection:
            yield connection

    @contextmanager
    def read_windows(self) -> Iterator[Connection]:
        """A snapshot for reading traffic, which holds the journal in memory: few run at once."""
        with self._reading_windows, self._transaction("read") as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """One transaction, which no other `write` in any process overlaps."""
        with self._writing, self._transaction("write") as connection:
            yield connection

    @contextmanager
    def add(self) -> Iterator[Connection]:
        """A transaction that only adds or counts, and so may overlap those of other processes."""
        with self._appending, self._transaction("add") as connection:
            yield connection

    @contextmanager
    def append(self) -> Iterator[Appender]:
        """The same, for every export: on a connection that stays open."""
        with self._appending, self._errors():
            try:
                appender = self._appender = self._appender or Appender(self._engine)
                appender.begin()
                yield appender
                appender.commit()
            except BaseException:
                self._drop_appender()
                raise

    @contextmanager
    def _transaction(self, purpose: str) -> Iterator[Connection]:
        with self._errors(), self._engine.begin() as connection:
            connection.exec_driver_sql(_BEGIN[self._engine.name][purpose])
            yield connection

    def _drop_appender(self) -> None:
        appender, self._appender = self._appender, None
        if appender:
            appender.close()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, self._driver_error) as error:
            self.errors += 1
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
                connection.exec_driver_sql(f"PRAGMA page_size = {PAGE_SIZE}")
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


def in_chunks(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    """Both databases limit how many values one statement may bind."""
    return (items[start : start + 5000] for start in range(0, len(items), 5000))
