"""Connections and transactions. Other processes may use the same database at any time."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, TypeVar

import sqlalchemy as sa
from sqlalchemy import Connection, Engine

from driftgate.errors import DriftgateError, UnavailableError
from driftgate.store.appender import Appender
from driftgate.store.schema import HEAD, VERSION_TABLE

Item = TypeVar("Item")

_WAIT_SECONDS = 4  # Under the 5 s that a Collector gives an attempt.
_WRITE_LOCK = int.from_bytes(b"driftgat")
_BEGIN = {
    "sqlite": {"read": "BEGIN", "write": "BEGIN IMMEDIATE"},
    "postgresql": {
        "read": "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
        "write": f"SELECT pg_advisory_xact_lock({_WRITE_LOCK})",
    },
}
_PAGE_SIZE = 16 << 10  # Journal entries are large, and each page of one costs system calls.
_CHECKPOINT_BYTES = 32 << 20  # The journal reuses its pages, which are then copied only once.


class _Turn:
    def __init__(self, store: str) -> None:
        self._lock, self._store = threading.Lock(), store

    def __enter__(self) -> None:
        if not self._lock.acquire(timeout=_WAIT_SECONDS):
            raise UnavailableError(f"The store {self._store} is busy.")

    def __exit__(self, *_: object) -> None:
        self._lock.release()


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
        self._driver_error: type[Exception] = self._engine.dialect.loaded_dbapi.Error
        # SQLite's own wait for its lock is a sleep and a retry, which would starve the fold.
        self._writing = _Turn(self.name)
        self._appending = self._writing if self.kind == "local" else _Turn(self.name)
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
        with self._errors(), self._engine.begin() as connection:
            connection.exec_driver_sql(_BEGIN[self._engine.name]["read"])
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """One transaction, which no other `write` in any process overlaps."""
        with self._writing, self._errors(), self._engine.begin() as connection:
            connection.exec_driver_sql(_BEGIN[self._engine.name]["write"])
            yield connection

    @contextmanager
    def append(self) -> Iterator[Appender]:
        """A transaction that only adds rows, and so may overlap those of other processes."""
        with self._appending, self._errors():
            try:
                appender = self._appender = self._appender or Appender(self._engine)
                appender.begin()
                yield appender
                appender.commit()
            except BaseException:
                self._drop_appender()
                raise

    def _drop_appender(self) -> None:
        appender, self._appender = self._appender, None
        if appender:
            appender.close()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, self._driver_error) as error:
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
                connection.exec_driver_sql(f"PRAGMA page_size = {_PAGE_SIZE}")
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
        connection.execute(f"PRAGMA wal_autocheckpoint = {_CHECKPOINT_BYTES // _PAGE_SIZE}")
        connection.execute(f"PRAGMA journal_size_limit = {2 * _CHECKPOINT_BYTES}")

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


def in_chunks(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    """Both databases limit how many values one statement may bind."""
    return (items[start : start + 5000] for start in range(0, len(items), 5000))
