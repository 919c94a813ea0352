"""Counts of the spans that were turned away. Most senders never look at what they are told."""

from collections.abc import Mapping
from dataclasses import dataclass

from sqlalchemy import Connection, delete, select

from driftgate.store.appender import upsert
from driftgate.store.schema import rejections


@dataclass(frozen=True)
class Rejection:
    project: str
    environment: str
    reason: str
    count: int
    last_at: int


def add(connection: Connection, counts: Mapping[tuple[str, str, str], int], now: int) -> None:
    """`counts` is by project, environment and reason."""
    if not counts:
        return
    statement = upsert(connection.dialect, rejections)
    keys = ["project", "environment", "reason"]
    update = {"spans": rejections.c.spans + statement.excluded.spans, "last_at": now}
    connection.execute(
        statement.on_conflict_do_update(index_elements=keys, set_=update),
        [
            {**dict(zip(keys, key, strict=True)), "spans": spans, "last_at": now}
            for key, spans in sorted(counts.items())
        ],
    )


def read(connection: Connection, project: str | None) -> list[Rejection]:
    query = select(rejections)
    query = query if project is None else query.where(rejections.c.project == project)
    return [Rejection(*row) for row in connection.execute(query)]


def expire(connection: Connection, before: int) -> None:
    connection.execute(delete(rejections).where(rejections.c.last_at < before))
