"""Acknowledged rows that are not yet in a bucket, and what keeps them from counting twice."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection, delete, func, insert, select

from driftgate.measure.rows import Rows
from driftgate.measure.seen import REMEMBERED_FOR, REMEMBERED_SPANS
from driftgate.otlp.kernel import Array
from driftgate.store.appender import Appender
from driftgate.store.database import in_chunks
from driftgate.store.schema import fingerprints, journal

_WAITING = 0
"""The id of the entry that holds calls which wait for their copies."""

_SIZE = func.length(journal.c.samples) + func.length(journal.c.calls)


@dataclass(frozen=True)
class Backlog:
    size: int
    """In bytes, without the calls that wait for copies."""
    oldest: int | None


@dataclass(frozen=True)
class Claim:
    """The oldest entries, which a fold is to replace."""

    ids: list[int]
    rows: Rows
    already_waiting: int
    """How many of the calls, from the first, an earlier fold left."""
    received: int
    next_received: int | None
    """When the first entry that was left behind arrived."""


def append(appender: Appender, parts: Sequence[Rows], now: int) -> int:
    """Returns the bytes added."""
    samples = b"".join([rows.samples.view(np.uint8).data for rows in parts])
    calls = b"".join([rows.calls.view(np.uint8).data for rows in parts])
    if samples or calls:
        appender.insert(journal, received=now, samples=samples, calls=calls)
    return len(samples) + len(calls)


def backlog(connection: Connection) -> Backlog:
    query = select(func.sum(_SIZE), func.min(journal.c.received)).where(journal.c.id != _WAITING)
    size, oldest = connection.execute(query).one()
    return Backlog(int(size or 0), oldest)


def read(connection: Connection, ids: Sequence[int] | None = None) -> Rows:
    query = select(journal.c.id, journal.c.samples, journal.c.calls)
    query = query if ids is None else query.where(journal.c.id.in_(ids))
    entries = sorted(connection.execute(query), key=lambda entry: entry.id)
    return Rows.decode([entry.samples for entry in entries], [entry.calls for entry in entries])


def claim(connection: Connection, size: int) -> Claim | None:
    """About `size` bytes of entries, and the waiting calls."""
    query = select(journal.c.id, journal.c.received, _SIZE).order_by(journal.c.id).limit(10_001)
    ids: list[int] = []
    waiting_size = latest = 0
    next_received = None
    for entry, received, entry_size in connection.execute(query).all():
        if size <= 0 or len(ids) == 10_000:
            next_received = received
            break
        ids.append(entry)
        latest = max(latest, received)
        if entry == _WAITING:
            waiting_size = entry_size
        else:
            size -= entry_size
    if not ids:
        return None
    rows = read(connection, ids)
    return Claim(ids, rows, waiting_size // rows.calls.itemsize, latest, next_received)


def settle(connection: Connection, claimed: Claim, waiting: Array) -> None:
    """Drop folded entries. Their fingerprints stay, so that a restart forgets none."""
    for ids in in_chunks(claimed.ids):
        connection.execute(delete(journal).where(journal.c.id.in_(ids)))
    if len(waiting):
        entry: Mapping[str, object] = {"samples": b"", "calls": waiting.tobytes()}
        connection.execute(insert(journal), {"id": _WAITING, "received": claimed.received, **entry})
    arrived = claimed.rows.samples, claimed.rows.calls[claimed.already_waiting :]
    if packed := b"".join(rows["fingerprint"].tobytes() for rows in arrived):
        entry = {"spans": sum(map(len, arrived)), "packed": packed}
        connection.execute(insert(fingerprints), {"received": claimed.received, **entry})
        _forget_surplus(connection)


def _forget_surplus(connection: Connection) -> None:
    size = fingerprints.c.spans
    newer = select(
        fingerprints.c.id,
        (func.sum(size).over(order_by=fingerprints.c.id.desc()) - size).label("size"),
    ).subquery()
    surplus = select(newer.c.id).where(newer.c.size >= REMEMBERED_SPANS)
    connection.execute(delete(fingerprints).where(fingerprints.c.id.in_(surplus)))


def folded_fingerprints(connection: Connection, after: int) -> Iterator[tuple[int, Array]]:
    """Each later fold's number, and its spans. Folds take turns, so numbers appear in order."""
    later = select(fingerprints.c.id).where(fingerprints.c.id > after).order_by(fingerprints.c.id)
    for entry in connection.scalars(later).all():
        packed = connection.scalar(select(fingerprints.c.packed).where(fingerprints.c.id == entry))
        yield entry, np.frombuffer(packed, "<i8")


def expire(connection: Connection, now: int) -> None:
    connection.execute(delete(fingerprints).where(fingerprints.c.received < now - REMEMBERED_FOR))
