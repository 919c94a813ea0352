"""Stores counts of rejected spans, because most senders ignore the reply that reports them."""

from collections.abc import Mapping
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, delete, select, update

from driftgate.store.appender import Appender
from driftgate.store.schema import rejections

_KEY = ("project", "environment", "reason")
_ADD_TO = (
    update(rejections)
    .where(*(rejections.c[column] == bindparam(f"of_{column}") for column in _KEY))
    .values(spans=rejections.c.spans + bindparam("more"), last_at=bindparam("now"))
    .returning(rejections.c.spans)
)


@dataclass(frozen=True)
class Rejection:
    project: str
    environment: str
    reason: str
    count: int
    last_at: int


def add(appender: Appender, counts: Mapping[tuple[str, str, str], int], now: int) -> None:
    """Adds to the stored counts. `counts` is keyed by project, environment and reason."""
    for key, spans in sorted(counts.items()):  # In one order, so that replicas cannot deadlock.
        names = dict(zip(_KEY, key, strict=True))
        if not appender.insert(rejections, **names, spans=spans, last_at=now):
            wanted = {f"of_{column}": name for column, name in names.items()}
            appender.update(_ADD_TO, **wanted, more=spans, now=now)


def read(connection: Connection, project: str | None) -> list[Rejection]:
    query = select(rejections)
    query = query if project is None else query.where(rejections.c.project == project)
    return [Rejection(*row) for row in connection.execute(query)]


def expire(connection: Connection, before: int) -> None:
    connection.execute(delete(rejections).where(rejections.c.last_at < before))
