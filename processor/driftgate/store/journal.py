"""The journal: rows that were acknowledged to a sender and are not yet in a bucket.

Folding takes rows out and keeps their fingerprints for a while, so that a repeat counts once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection, bindparam, delete, func, insert, select

from driftgate.clock import MINUTE, SECOND
from driftgate.kernels.compiling import Array, kernel
from driftgate.kernels.hashing import mix
from driftgate.measure.rows import CALL_LAYOUTS, MANY, SAMPLE, SAMPLE_LAYOUTS, WORK, Rows
from driftgate.measure.sampling import Sampled, pack, unpack
from driftgate.store.appender import Appender
from driftgate.store.schema import fingerprints, journal

REMEMBERED_FOR = 10 * MINUTE
REMEMBERED_SPANS = 4_000_000
"""How long, and for how many spans, fingerprints are kept so that a repeat is recognised."""

_WAITING = 0
"""The id of the entry that holds calls which wait for their copies."""

_MOST_ENTRIES = 10_000
# SQLite reads a blob again to delete it, so entries are deleted in pieces that fit in its cache.
_PIECE_BYTES = 1 << 20
_SLOTS = 256  # How many pairs of label and second `condense` follows at once.

# These statements are built once, because building one takes longer than running it.
_SIZE = func.length(journal.c.samples) + func.length(journal.c.calls)
_SIZE += func.length(journal.c.absorbed) + func.coalesce(func.length(journal.c.sampled), 0)
_LAYOUTS = {"samples_layout": SAMPLE_LAYOUTS.current, "calls_layout": CALL_LAYOUTS.current}
_ROWS = select(*journal.c["samples", "calls", *_LAYOUTS]).order_by(journal.c.id)
_IN_PIECE = journal.c.id.in_(bindparam("ids", expanding=True))
_PIECE = _ROWS.add_columns(journal.c.absorbed, journal.c.sampled, journal.c.id).where(_IN_PIECE)
_DROP_PIECE = delete(journal).where(_IN_PIECE)
_BACKLOG = select(func.sum(_SIZE), func.min(journal.c.received)).where(journal.c.id != _WAITING)
_OLDEST = (
    select(journal.c.id, journal.c.received, _SIZE).order_by(journal.c.id).limit(bindparam("n"))
)
_SPANS = fingerprints.c.spans
_NEWER = select(
    fingerprints.c.id,
    (func.sum(_SPANS).over(order_by=fingerprints.c.id.desc()) - _SPANS).label("spans"),
).subquery()
_FORGET_SURPLUS = delete(fingerprints).where(
    fingerprints.c.id.in_(select(_NEWER.c.id).where(_NEWER.c.spans >= bindparam("most")))
)


@dataclass(frozen=True)
class Backlog:
    size: int
    """In bytes, without the calls that wait for copies."""
    oldest: int | None


@dataclass(frozen=True)
class Claim:
    """The oldest entries, which a fold is to replace."""

    rows: Rows
    sampled: Sampled
    received: int
    next_received: int | None
    """When the first entry that was left behind arrived."""


def append(appender: Appender, parts: Sequence[Rows], sampled: Sequence[Sampled], now: int) -> int:
    """Adds the rows as one entry, and returns its size in bytes."""
    samples, absorbed = condense([rows.samples for rows in parts])
    calls = b"".join([rows.calls.view(np.uint8).data for rows in parts])
    packed = pack(sampled) if sampled else None
    if len(samples) or calls:
        blobs = {"samples": samples.tobytes(), "calls": calls, "absorbed": absorbed.tobytes()}
        appender.insert(journal, received=now, sampled=packed, **blobs, **_LAYOUTS)
    return samples.nbytes + len(calls) + absorbed.nbytes + len(packed or b"")


def backlog(connection: Connection) -> Backlog:
    size, oldest = connection.execute(_BACKLOG).one()
    return Backlog(int(size or 0), oldest)


def read(connection: Connection) -> Rows:
    """Every row in the journal, including the calls that wait for copies."""
    samples, calls = bytearray(), bytearray()
    for entry in connection.execute(_ROWS):
        samples += SAMPLE_LAYOUTS.widen(entry.samples, entry.samples_layout)
        calls += CALL_LAYOUTS.widen(entry.calls, entry.calls_layout)
    return Rows.decode(samples, calls)


def read_sampled(connection: Connection) -> Sampled:
    """The spans that are on their way to the trace sample."""
    return unpack(filter(None, connection.scalars(select(journal.c.sampled))))


def claim(connection: Connection, size: int) -> Claim | None:
    """Removes and returns about `size` bytes of the oldest entries, and the waiting calls.

    Their fingerprints are stored, so that repeats are still recognised after a restart.
    """
    pieces: dict[int, list[int]] = {}
    taken = waiting_size = latest = 0
    next_received = None
    for entry, received, entry_size in connection.execute(_OLDEST, {"n": _MOST_ENTRIES + 1}).all():
        if taken >= size:
            next_received = received
            break
        pieces.setdefault(taken // _PIECE_BYTES, []).append(entry)
        latest = max(latest, received)
        if entry != _WAITING:
            taken += max(entry_size, size // _MOST_ENTRIES + 1)
    if not pieces:
        return None

    samples, calls, packed = bytearray(), bytearray(), bytearray()
    sampled = []
    for ids in pieces.values():
        for found in connection.execute(_PIECE, {"ids": ids}).all():
            samples += SAMPLE_LAYOUTS.widen(found.samples, found.samples_layout)
            calls += CALL_LAYOUTS.widen(found.calls, found.calls_layout)
            packed += found.absorbed
            sampled.append(found.sampled)
            if found.id == _WAITING:  # It comes first, and its fingerprints are already kept.
                waiting_size = len(calls)
        connection.execute(_DROP_PIECE, {"ids": ids})
    rows = Rows.decode(samples, calls)
    arrived = Rows(rows.samples, rows.calls[waiting_size // rows.calls.itemsize :])
    packed += arrived.fingerprints().data
    if packed:
        remembered = {"received": latest, "spans": len(packed) // 8, "packed": packed}
        connection.execute(insert(fingerprints), remembered)
        connection.execute(_FORGET_SURPLUS, {"most": REMEMBERED_SPANS})
    return Claim(rows, unpack(filter(None, sampled)), latest, next_received)


def put_back(connection: Connection, claimed: Claim, waiting: Array) -> None:
    """Returns to the journal the claimed calls that are still waiting for copies."""
    if len(waiting):
        blobs = {"samples": b"", "calls": waiting.tobytes(), "absorbed": b"", **_LAYOUTS}
        connection.execute(insert(journal), {"id": _WAITING, "received": claimed.received, **blobs})


def folded_fingerprints(connection: Connection, after: int) -> Iterator[tuple[int, Array]]:
    """Yields the number and the fingerprints of each fold after fold `after`.

    Folds hold the write lock, so a lower number never appears later.
    """
    later = select(fingerprints.c.id).where(fingerprints.c.id > after).order_by(fingerprints.c.id)
    for entry in connection.scalars(later).all():
        packed = connection.scalar(select(fingerprints.c.packed).where(fingerprints.c.id == entry))
        yield entry, np.frombuffer(packed, "<i8")


def unfolded_fingerprints(connection: Connection) -> Array:
    absorbed = np.frombuffer(b"".join(connection.scalars(select(journal.c.absorbed))), "<i8")
    return np.concatenate((absorbed, read(connection).fingerprints()))


def expire(connection: Connection, now: int) -> None:
    connection.execute(delete(fingerprints).where(fingerprints.c.received < now - REMEMBERED_FOR))


def condense(parts: Sequence[Array]) -> tuple[Array, Array]:
    """Shrinks the journal by combining samples that are only counted, such as health probes.

    Returns rows that fold to the same buckets, and the fingerprints of the rows that were dropped.
    """
    samples = np.frombuffer(bytearray().join([part.view(np.uint8).data for part in parts]), SAMPLE)
    absorbed = np.empty(len(samples), np.int64)
    kept = _condense(samples, absorbed, np.zeros((_SLOTS, 2), np.int32))
    return samples[:kept], absorbed[: len(samples) - kept]


@kernel
def _condense(rows: Array, absorbed: Array, slots: Array) -> int:
    """Condenses in place, and returns how many rows are kept.

    Rows with the same label, weight and second become two. One has their earliest end. The other
    has their latest end, the flag MANY, and in `value` the number of rows that it stands for.
    """
    kept = 0
    for index in range(len(rows)):
        row = rows[index]
        if not row["flags"] & WORK:
            second = row["end"] // SECOND
            pair = slots[mix(row["label"], second) & _SLOTS - 1]  # Each is a row's index, plus 1.
            earliest = rows[max(pair[0] - 1, 0)]
            alike = earliest["label"] == row["label"] and earliest["weight"] == row["weight"]
            if not (pair[0] and alike and earliest["end"] // SECOND == second):
                pair[0], pair[1] = kept + 1, 0
            else:
                end = max(earliest["end"], row["end"])
                earliest["end"] = min(earliest["end"], row["end"])
                if pair[1]:
                    latest = rows[pair[1] - 1]
                    latest["end"] = max(latest["end"], end)
                    latest["value"] += 1
                    absorbed[index - kept] = row["fingerprint"]
                    continue
                row["end"], row["value"], row["flags"], pair[1] = end, 1, MANY, kept + 1
        rows[kept] = row
        kept += 1
    return kept
