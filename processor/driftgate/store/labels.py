"""Stores and finds the streams and labels that rows and buckets refer to by id."""

from collections.abc import Collection
from functools import lru_cache

import msgspec
from sqlalchemy import Connection, Table, delete, select

from driftgate.measure.labels import Detail, Label, Stream
from driftgate.measure.quotas import InUse
from driftgate.store.appender import upsert
from driftgate.store.database import in_chunks
from driftgate.store.schema import labels, streams

STREAM_COLUMNS = (streams.c.project, streams.c.environment, streams.c.version)

_MAX_CACHED = 50_000
_cache: dict[int, Label] = {}  # An id means the same label in every store.
# Every version repeats the same details, and they share one object.
_decode = lru_cache(maxsize=4096)(msgspec.json.Decoder(Detail).decode)


def save(connection: Connection, new: Collection[Label], now: int) -> None:
    if not new:
        return
    by_stream = {label.stream.id: vars(label.stream) for label in new}
    by_label = {
        label.id: {"stream": label.stream.id, "detail": msgspec.json.encode(label.detail).decode()}
        for label in new
    }
    _touch(connection, streams, by_stream, now)
    _touch(connection, labels, by_label, now)


def _touch(
    connection: Connection, table: Table, rows: dict[int, dict[str, object]], now: int
) -> None:
    """Inserts the rows that are new, and marks all of them as used now."""
    statement = upsert(connection.dialect, table).on_conflict_do_update(
        index_elements=["id"], set_={"used": now}
    )
    # In one order everywhere, so that replicas cannot deadlock.
    connection.execute(statement, [{**rows[key], "id": key, "used": now} for key in sorted(rows)])


def find(connection: Connection, ids: Collection[int]) -> dict[int, Label]:
    found = {key: label for key in ids if (label := _cache.get(key))}
    query = select(labels.c.id, labels.c.detail, *STREAM_COLUMNS).join_from(
        labels, streams, labels.c.stream == streams.c.id
    )
    shared = lru_cache(maxsize=None)(Stream)
    for chunk in in_chunks([key for key in ids if key not in found]):
        for key, detail, *names in connection.execute(query.where(labels.c.id.in_(chunk))).all():
            if len(_cache) >= _MAX_CACHED:
                _cache.clear()
            found[key] = _cache[key] = Label(shared(*names), _decode(detail))
    return found


def projects(connection: Connection) -> list[str]:
    return list(connection.scalars(select(streams.c.project).distinct()))


def in_use(connection: Connection, project: str, since: int) -> InUse:
    """All of a project's streams, and the details used since then."""
    own = streams.c.project == project
    recent = (
        select(streams.c.environment, labels.c.detail)
        .distinct()
        .join_from(labels, streams, labels.c.stream == streams.c.id)
        .where(own, labels.c.used >= since)
    )
    decoded = [(environment, _decode(detail)) for environment, detail in connection.execute(recent)]
    return [Stream(*row) for row in connection.execute(select(*STREAM_COLUMNS).where(own))], decoded


def expire(connection: Connection, unused_since: int) -> None:
    for table in (streams, labels):  # In the order of `save`, against deadlocks.
        connection.execute(delete(table).where(table.c.used < unused_since))
