"""How each database is connected to, so that a commit is durable and no wait is endless."""

from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Engine

from driftgate.errors import DriftgateError

WAIT_SECONDS = 4  # Under the 5 s that a Collector gives an attempt.
PAGE_SIZE = 16 << 10  # Journal entries are large, and each page of one costs system calls.
_CHECKPOINT_BYTES = 32 << 20  # The journal reuses its pages, which are then copied only once.

# A database that vanishes without closing its connections is noticed in about 20 s.
_CONNECTION_DEFAULTS = {
    "application_name": "driftgate",
    "connect_timeout": str(WAIT_SECONDS),
    "keepalives_idle": "10",
    "keepalives_interval": "3",
    "keepalives_count": "3",
    "tcp_user_timeout": "20000",
}
# The idle limit frees the write lock from a replica that froze while it held it.
_SESSION = f"""
    SET lock_timeout = '{WAIT_SECONDS}s';
    SET idle_in_transaction_session_timeout = '30s';
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'
"""


def sqlite_engine(path: str, create: bool) -> Engine:
    file = Path(path).expanduser().absolute()
    if not (file.parent.is_dir() if create else file.is_file()):
        missing = f"the folder {file.parent}" if create else "it"
        raise DriftgateError(f"Cannot open the store {path}: {missing} does not exist.")
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(file)),
        # The driver's own BEGIN comes too late to give a read one snapshot.
        connect_args={"isolation_level": None, "timeout": WAIT_SECONDS},
        pool_use_lifo=True,
        max_overflow=-1,
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = OFF")
        connection.execute(f"PRAGMA wal_autocheckpoint = {_CHECKPOINT_BYTES // PAGE_SIZE}")
        connection.execute(f"PRAGMA journal_size_limit = {2 * _CHECKPOINT_BYTES}")

    return engine


def postgresql_engine(target: str) -> Engine:
    if not target.startswith(("postgresql://", "postgres://")):
        raise DriftgateError("A store is an SQLite file's path, or a postgresql:// URL.")
    try:
        url = sa.make_url(target)
        engine = sa.create_engine(
            url.set(drivername="postgresql+psycopg", query={**_CONNECTION_DEFAULTS, **url.query}),
            isolation_level="READ COMMITTED",
            pool_pre_ping=True,
            pool_use_lifo=True,
            pool_timeout=WAIT_SECONDS,
            hide_parameters=True,
        )
    except ImportError:
        raise DriftgateError("PostgreSQL needs driftgate's `postgres` extra installed.") from None
    except (sa.exc.ArgumentError, ValueError):
        raise DriftgateError("The store's postgresql:// URL is not valid.") from None

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        connection.execute(_SESSION)
        connection.commit()

    return engine
