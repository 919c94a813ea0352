"""How an SQLite file is opened, so that a commit is durable and no wait is endless."""

import time
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, Engine

from driftgate.errors import DriftgateError
from driftgate.store import WAIT_SECONDS

BEGIN = {"read": "BEGIN", "add": "BEGIN IMMEDIATE", "write": "BEGIN IMMEDIATE"}

_PAGE_SIZE = 16 << 10  # Journal entries are large, and each page of one costs system calls.
_CHECKPOINT_BYTES = 32 << 20  # The journal reuses its pages, which are then copied only once.


def open_engine(path: str, create: bool) -> Engine:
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
        connection.execute(f"PRAGMA wal_autocheckpoint = {_CHECKPOINT_BYTES // _PAGE_SIZE}")
        connection.execute(f"PRAGMA journal_size_limit = {2 * _CHECKPOINT_BYTES}")

    return engine


def prepare_file(connection: Connection) -> None:
    """Sets the page size and the write-ahead log, which cannot be done in a transaction."""
    connection.exec_driver_sql(f"PRAGMA page_size = {_PAGE_SIZE}")
    # Of two processes that switch at once, SQLite fails one without waiting.
    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        try:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            return
        except sa.exc.OperationalError as error:
            if "locked" not in str(error.orig) or time.monotonic() > deadline:
                raise
        time.sleep(0.01)
