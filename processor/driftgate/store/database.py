"""Connections and transactions. Other processes may use the same database at any time."""

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Literal, TypeVar

import sqlalchemy as sa
from sqlalchemy import Connection

from driftgate.errors import DriftgateError, UnavailableError
from driftgate.store import WAIT_SECONDS, postgresql, sqlite
from driftgate.store.appender import Appender
from driftgate.store.schema import HEAD, VERSION_TABLE

Item = TypeVar("Item")

# A mistyped URL must not be taken for a path, because errors would print it with its password.
_NOT_A_PATH = re.compile(
    r"://|^\s*postgres(ql)?:|^[^/\\]+:[^/\\]*@|(^|[\s;&?])(host|dbname|password)\s*=", re.IGNORECASE
)
_READERS = 4
_LONG_WAIT_SECONDS = 30


class _Turn:
    """A lock that reports the store as busy if it cannot be taken in time."""

    def __init__(self, store: str, holders: int = 1, wait: float = WAIT_SECONDS) -> None:
        self._lock = threading.Lock() if holders == 1 else threading.Semaphore(holders)
        self._store, self._wait = store, wait

    def __enter__(self) -> None:
        if not self._lock.acquire(timeout=self._wait):
            raise UnavailableError(f"The store {self._store} is busy.")

    def __exit__(self, *_: object) -> None:
        self._lock.release()


class Database:
    """An SQLite or PostgreSQL store. Opening it migrates it to the current revision."""

    def __init__(self, target: str, *, create: bool) -> None:
        self.kind: Literal["local", "database"] = (
            "database" if _NOT_A_PATH.search(target) else "local"
        )
        self.url: str | None = None
        self.errors = 0
        self._found_revision = HEAD
        if self.kind == "local":
            self.name, self._engine = target, sqlite.open_engine(target, create)
            self._begin = sqlite.BEGIN
            # SQLite's own wait for its lock is a sleep and a retry, which would starve the fold.
            self._writing = self._appending = _Turn(self.name)
        else:
            self._engine, self.name = postgresql.open_engine(target)
            self._begin = postgresql.BEGIN
            self._writing = _Turn(self.name, wait=_LONG_WAIT_SECONDS)
            self._appending = _Turn(self.name)
        self._driver_error: type[Exception] = self._engine.dialect.loaded_dbapi.Error
        self._reading_windows = _Turn(self.name, _READERS, _LONG_WAIT_SECONDS)
        self._appender: Appender | None = None
        try:
            self._migrate(create)
            if self.kind == "database":
                with self.read() as connection:
                    self.url = postgresql.with_schema(connection, self.name)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._drop_appender()
        self._engine.dispose()

    def read(self) -> AbstractContextManager[Connection]:
        """A read-only transaction that sees one consistent state of the store."""
        return self._transaction("read")

    @contextmanager
    def read_windows(self) -> Iterator[Connection]:
        """Like `read`, for readers that hold the journal in memory. Only a few run at once."""
        with self._reading_windows, self._transaction("read") as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """One transaction, which no other `write` in any process overlaps."""
        with self._writing, self._transaction("write") as connection:
            # In a rolling upgrade, a newer replica may have migrated the store since it was opened.
            self._known_revision(connection)
            yield connection

    @contextmanager
    def add(self) -> Iterator[Connection]:
        """A transaction that only adds or counts, and so may overlap those of other processes."""
        with self._appending, self._transaction("add") as connection:
            yield connection

    @contextmanager
    def append(self) -> Iterator[Appender]:
        """Like `add`, on a connection that stays open, which is fast enough for every export."""
        self._refuse_newer()
        with self._appending, self._errors():
            try:
                appender = self._begin_appending()
                yield appender
                appender.commit()
            except BaseException:
                self._drop_appender()
                raise

    @contextmanager
    def _transaction(self, purpose: str) -> Iterator[Connection]:
        if purpose != "write":  # A write reads the revision afresh.
            self._refuse_newer()
        with self._errors(), self._engine.connect() as connection:
            if purpose == "write" and self.kind == "database":
                postgresql.take_write_lock(connection)
            connection.exec_driver_sql(self._begin[purpose])
            yield connection
            connection.commit()

    def _begin_appending(self) -> Appender:
        if self._appender:
            try:
                self._appender.begin()
                return self._appender
            except self._driver_error:
                if self.kind == "local":
                    raise
                self._drop_appender()  # The database has restarted, or closed an idle connection.
        self._appender = Appender(self._engine)
        self._appender.begin()
        return self._appender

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
        if revision is None and not create:
            raise DriftgateError(f"{self.name} holds no driftgate store. `serve` creates one.")
        if self.kind == "local" and create:  # A restored backup needs its write-ahead log too.
            with self._errors(), self._engine.connect() as connection:
                sqlite.prepare_file(connection)
        if revision == HEAD:
            return
        from alembic import command, config  # Slow to import, and seldom needed.

        with self._transaction("write") as connection:
            # Another replica may have got here first.
            if self._revision(connection) is None and self.kind == "database":
                postgresql.require_room(connection, self.name)
            alembic = config.Config(attributes={"connection": connection})
            alembic.set_main_option("script_location", "driftgate.store:migrations")
            command.upgrade(alembic, HEAD)

    def _revision(self, connection: Connection) -> str | None:
        tables = sa.inspect(connection).get_table_names()
        if VERSION_TABLE not in tables:
            if tables and self.kind == "local":
                raise DriftgateError(f"{self.name} is some other program's database.")
            return None
        return self._known_revision(connection)

    def _known_revision(self, connection: Connection) -> str:
        revision: str = connection.exec_driver_sql(f"SELECT * FROM {VERSION_TABLE}").scalar_one()
        self._found_revision = revision
        self._refuse_newer()
        return revision

    def _refuse_newer(self) -> None:
        if (revision := self._found_revision) > HEAD:
            raise UnavailableError(
                f"The store {self.name} was written by a newer driftgate (its format is "
                f"{revision}, and this one reads up to {HEAD}). Upgrade driftgate to open it."
            )


def in_chunks(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    """Splits a list, because both databases limit how many values one statement may bind."""
    return (items[start : start + 5000] for start in range(0, len(items), 5000))
