"""Stores counts of rejected spans, because most senders ignore the reply that reports them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from sqlalchemy import BigInteger, Connection, bindparam, case, delete, select, update

from driftgate.clock import DAY, HOUR, MINUTE
from driftgate.measure.labels import stable_id
from driftgate.store.appender import Appender
from driftgate.store.schema import rejections

Key = tuple[str, str, str | None, str]
"""Project, environment, version and reason."""

_KEY = ("project", "environment", "version", "reason")
_column, _now = rejections.c, bindparam("now", type_=BigInteger)
_IS_ROW = _column.id == bindparam("row")
_ADD_TO = (
    update(rejections)
    .where(_IS_ROW)
    .values(
        spans=_column.spans + bindparam("more"),
        # Replicas' clocks differ a little.
        first_at=case((_column.first_at > _now, _now), else_=_column.first_at),
        last_at=case((_column.last_at < _now, _now), else_=_column.last_at),
    )
    .returning(_column.spans)
)


@dataclass(frozen=True)
class Rejection:
    """The spans rejected for one reason in a minute of arrival, or later in an hour or a day."""

    project: str
    environment: str
    version: str | None
    """None where a name was itself refused, or the count dates from revision 0001."""
    reason: str
    count: int
    first_at: int
    last_at: int


def add(appender: Appender, counts: Mapping[Key, int], now: int) -> None:
    """Adds to the counts of the current minute."""
    keys = {stable_id(*key, now // MINUTE): key for key in counts}
    for row, key in sorted(keys.items()):  # In one order, so that replicas cannot deadlock.
        names, spans = dict(zip(_KEY, key, strict=True)), counts[key]
        if not appender.insert(rejections, id=row, **names, spans=spans, first_at=now, last_at=now):
            appender.update(_ADD_TO, row=row, more=spans, now=now)


def read(connection: Connection, project: str | None) -> list[Rejection]:
    """Every stored count of a project, or of all projects, oldest first."""
    query = select(*_column[(*_KEY, "spans", "first_at", "last_at")]).order_by(_column.first_at)
    query = query if project is None else query.where(_column.project == project)
    return [Rejection(*row) for row in connection.execute(query)]


def by_reason(found: Iterable[Rejection]) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for each in found:
        totals[each.reason] += each.count
    return dict(totals)


def join_old(connection: Connection, now: int) -> None:
    """Joins old rows into hours and then days, so that a check has few to read."""
    periods = defaultdict(list)
    for row in connection.execute(select(rejections).where(_column.last_at < now - 8 * HOUR)):
        width = DAY if row.last_at < now - 2 * DAY else HOUR
        key = (row.project, row.environment, row.version, row.reason)
        periods[key, width, row.last_at // width].append(row)
    joined = []
    gone: list[dict[str, int]] = []
    for rows in periods.values():
        if len(rows) > 1:
            joined.append(
                {
                    "row": rows[0].id,
                    "spans": sum(row.spans for row in rows),
                    "first_at": min(row.first_at for row in rows),
                    "last_at": max(row.last_at for row in rows),
                }
            )
            gone += ({"row": row.id} for row in rows[1:])
    if joined:
        connection.execute(update(rejections).where(_IS_ROW), joined)
        connection.execute(delete(rejections).where(_IS_ROW), gone)


def expire(connection: Connection, before: int) -> None:
    connection.execute(delete(rejections).where(_column.last_at < before))
