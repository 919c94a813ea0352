"""What PostgreSQL needs beyond plain SQL: its URLs, its sessions, and a lock for all replicas."""

import os
import re
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import sqlalchemy as sa
from sqlalchemy import Connection, Engine

from driftgate.documents.source import normalise_host
from driftgate.errors import DriftgateError
from driftgate.store import WAIT_SECONDS
from driftgate.store.schema import VERSION_TABLE, metadata

STALLED_SECONDS = 15
"""A process that holds the write lock and says nothing for this long loses it to one that waits."""

_WRITE_LOCK = int.from_bytes(b"drif"), int.from_bytes(b"tgat")
_LOCK_ATTEMPTS = 11  # Many, because every replica's fold queues there, and no sender does.
_LOCK_NOT_AVAILABLE = "55P03"

# A database that vanishes without closing its connections is noticed in about 20 s.
_CONNECTION_DEFAULTS = {
    "fallback_application_name": "driftgate",
    "connect_timeout": str(WAIT_SECONDS),
    "keepalives_idle": "10",
    "keepalives_interval": "3",
    "keepalives_count": "3",
    "tcp_user_timeout": "20000",
}
# The idle limit ends the commit of a replica that froze, so that the sender's retry can succeed.
_SESSION = f"""
    SET lock_timeout = '{WAIT_SECONDS}s';
    SET idle_in_transaction_session_timeout = '5s';
    SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'
"""
_MAY_IDLE = "SET LOCAL idle_in_transaction_session_timeout = '{}'"
BEGIN = {
    "read": "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; "
    + _MAY_IDLE.format("10min"),
    "add": "SET TRANSACTION READ WRITE",
    "write": _MAY_IDLE.format("40s"),
}
# No idle limit covers a process that froze halfway through sending or receiving a statement.
_END_STALLED_WRITER = sa.text("""
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND (classid, objid, objsubid) = (:high, :low, 2) AND granted
    AND datname = current_database() AND usename = current_user AND wait_event_type = 'Client'
    AND state_change < clock_timestamp() - make_interval(secs => :seconds)
""")
_BAD_URL = (
    "The store's URL is not valid. Its form is postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
    "with any @, /, ? or % inside a part percent-encoded."
)


def open_engine(target: str) -> tuple[Engine, str]:
    """Returns an engine, and the database's address without any credentials."""
    if not target.startswith(("postgresql://", "postgres://")):
        raise DriftgateError("A store is an SQLite file's path, or a postgresql:// URL.")
    try:
        import psycopg
    except ImportError:
        raise DriftgateError("PostgreSQL needs driftgate's `postgres` extra installed.") from None
    try:
        given = {k: str(v) for k, v in psycopg.conninfo.conninfo_to_dict(target).items()}
    except (psycopg.Error, UnicodeError):
        raise DriftgateError(_BAD_URL) from None  # Its own message quotes the URL.
    # Otherwise part of a password is read as the host, port or database, which errors name.
    if re.search(r"[@/?].*@", target.partition("://")[2], re.DOTALL):
        raise DriftgateError(_BAD_URL)
    if not re.fullmatch(r"[0-9,]*", given.get("port", "")):
        raise DriftgateError(_BAD_URL)
    # The same happens to a whole password if the options start with `&` or `;` in place of `?`.
    if any("password=" in given.get(part, "").lower() for part in ("host", "dbname")):
        raise DriftgateError(_BAD_URL)

    engine = sa.create_engine(
        "postgresql+psycopg://",
        connect_args={**_CONNECTION_DEFAULTS, **given, "client_encoding": "utf8"},
        isolation_level="READ COMMITTED",
        pool_pre_ping=True,
        pool_use_lifo=True,
        pool_timeout=WAIT_SECONDS,
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        connection.execute(_SESSION)
        connection.commit()

    @sa.event.listens_for(engine, "before_cursor_execute", named=True)
    def read_blobs_as_they_are(cursor: Any, context: Any, **_: Any) -> None:
        """Asks for blobs in binary. As text they are twice the size, and slow to decode."""
        columns = getattr(context.invoked_statement, "selected_columns", ())
        if any(isinstance(column.type, sa.LargeBinary) for column in columns):
            cursor.format = psycopg.pq.Format.BINARY

    return engine, _address(given)


def _address(given: dict[str, str]) -> str:
    def part(key: str, variable: str) -> str:
        return given.get(key) or os.environ.get(variable, "")

    hosts = (part("host", "PGHOST") or part("hostaddr", "PGHOSTADDR")).split(",")
    ports = part("port", "PGPORT").split(",") * len(hosts)  # One port serves every host.
    places = (
        f"{quote(host, safe='') if '/' in host else normalise_host(host or 'localhost')}"
        f":{port or 5432}"
        for host, port in zip(hosts, ports, strict=False)
    )
    name = part("dbname", "PGDATABASE") or part("user", "PGUSER")
    return f"postgresql://{','.join(places)}/{quote(name, safe='')}"


def take_write_lock(connection: Connection) -> None:
    """Takes the lock that all replicas share, until the transaction ends."""
    high, low = _WRITE_LOCK
    lock = f"SELECT pg_advisory_xact_lock({high}, {low})"
    for _ in range(_LOCK_ATTEMPTS - 1):
        try:
            connection.exec_driver_sql(lock)
            return
        except sa.exc.OperationalError as error:
            if getattr(error.orig, "sqlstate", None) != _LOCK_NOT_AVAILABLE:
                raise
        connection.rollback()
        # The stalled work is one transaction, so ending it loses nothing.
        with suppress(sa.exc.ProgrammingError):  # Some hosts withhold the function.
            stalled = {"high": high, "low": low, "seconds": STALLED_SECONDS}
            connection.execute(_END_STALLED_WRITER, stalled)
        connection.rollback()
    connection.exec_driver_sql(lock)


def with_schema(connection: Connection, address: str) -> str:
    """Adds the schema to the address, so that two stores in one database are told apart."""
    schema = connection.exec_driver_sql(
        "SELECT nspname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace "
        f"WHERE pg_class.oid = '{VERSION_TABLE}'::regclass"
    ).scalar_one()
    return address if schema == "public" else f"{address}?schema={quote(schema, safe='')}"


def require_room(connection: Connection, address: str) -> None:
    """Refuses to create a store if the encoding, the schema or existing tables would break it."""
    encoding, schema = connection.exec_driver_sql(
        "SELECT current_setting('server_encoding'), current_schema()"
    ).one()
    if encoding not in ("UTF8", "SQL_ASCII"):  # The latter keeps whatever bytes it is given.
        raise DriftgateError(
            f"The database {address} is in {encoding}, which cannot hold every name that a span "
            "may bring. Use one created with ENCODING 'UTF8'."
        )
    if schema is None:
        raise DriftgateError(
            f"No schema on the search_path of {address} exists and is open to this user. "
            "Create it first, with CREATE SCHEMA."
        )
    if taken := sorted(set(sa.inspect(connection).get_table_names(schema)) & set(metadata.tables)):
        raise DriftgateError(
            f"Another program's tables in {address} have names that driftgate needs: "
            f"{', '.join(taken)}. Run CREATE SCHEMA driftgate, and end the URL with "
            "?options=-csearch_path%3Ddriftgate"
        )
