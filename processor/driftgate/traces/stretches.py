"""Stores the trace sample in stretches, each of one stream and one hour, and bounds it.

A stretch holds every span of its hour whose trace ranks under its threshold. To thin a stretch is
to halve its threshold, which never rises again.
"""

import heapq
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sqlalchemy import Connection, bindparam, delete, insert, select, update

from driftgate.clock import HOUR, MINUTE
from driftgate.kernels.compiling import Array
from driftgate.kernels.hashing import distinct, numbered
from driftgate.measure.labels import Stream, stable_id
from driftgate.measure.sampling import EVERY_TRACE, SAMPLED_SPAN, Sampled, pack, unpack
from driftgate.measure.settings import SampleSettings
from driftgate.store import labels
from driftgate.store.appender import Appender
from driftgate.store.database import in_chunks
from driftgate.store.schema import case_hours, sampled_spans, stretches

TIDY_AFTER = 10 * MINUTE

_SMALL_PIECE = 1000  # Pieces of fewer spans are joined, so that a read needs few rows.
_TIDIED_AT_ONCE = 100
_RECENT = 2 * HOUR

# These statements are built once, because building one takes longer than running it.
_IDS: Any = bindparam("ids", expanding=True)
_BY_ID = select(stretches).where(stretches.c.id.in_(_IDS))
_OF_SCOPE = select(stretches).where(
    stretches.c.scope == bindparam("scope"),
    stretches.c.hour.between(bindparam("first"), bindparam("last")),
)
_DUE = select(stretches).where(stretches.c.due <= bindparam("by")).limit(_TIDIED_AT_ONCE)
_THINNED = select(*stretches.c["stream", "hour", "threshold"]).where(
    stretches.c.due > 0, stretches.c.threshold < EVERY_TRACE
)
_PIECES = select(sampled_spans.c.packed).where(sampled_spans.c.stretch.in_(_IDS))
_ADD_PIECE = insert(sampled_spans).inline()
_SAVE = update(stretches).where(stretches.c.id == bindparam("of"))
_WITH_CASES = select(case_hours.c.stream).where(case_hours.c.hour >= bindparam("first"))
_CASE_HOURS = select(case_hours).where(
    case_hours.c.stream.in_(_IDS), case_hours.c.hour.between(bindparam("first"), bindparam("last"))
)


@dataclass
class Stretch:
    id: int
    scope: int
    stream: int
    hour: int
    threshold: int = EVERY_TRACE
    spans: int = 0
    due: int | None = None
    """When to tidy it, if it has grown since that was last done."""


def scope_id(project: str, environment: str) -> int:
    return stable_id(project, environment)


def of_scope(connection: Connection, scope: int, first: int, last: int) -> list[Stretch]:
    """The scope's stretches whose hours start from `first` to `last`."""
    found = connection.execute(_OF_SCOPE, {"scope": scope, "first": first, "last": last})
    return [Stretch(*row) for row in found]


def packed_spans(connection: Connection, wanted: Sequence[Stretch]) -> list[bytes]:
    chunks = in_chunks([stretch.id for stretch in wanted if stretch.spans])
    return [blob for ids in chunks for blob in connection.scalars(_PIECES, {"ids": ids})]


def recent_thresholds(connection: Connection) -> dict[tuple[int, int], int]:
    """The thresholds of the thinned stretches that are still growing, by stream and hour."""
    return {(stream, hour): threshold for stream, hour, threshold in connection.execute(_THINNED)}


def note_cases(appender: Appender, hours: Collection[tuple[int, int]]) -> None:
    """Records that each stream has cases in an hour, so that a check need not search for them."""
    for stream, hour in sorted(hours):  # In one order everywhere, so that replicas cannot deadlock.
        appender.insert(case_hours, stream=stream, hour=hour)


def streams_with_cases(connection: Connection, now: int) -> set[int]:
    return set(connection.scalars(_WITH_CASES, {"first": now - _RECENT}))


def hours_with_cases(
    connection: Connection, streams: Sequence[int], first: int, last: int
) -> list[tuple[int, int]]:
    """Each stream and hour that has cases, among the hours that start from `first` to `last`."""
    return [
        (stream, hour)
        for ids in in_chunks(streams)
        for stream, hour in connection.execute(
            _CASE_HOURS, {"ids": ids, "first": first, "last": last}
        )
    ]


def streams_of(connection: Connection, spans: Array) -> tuple[Array, list[Stream]]:
    """Numbers the streams of sampled spans. Returns each span's number, and the streams."""
    label_of, examples = distinct(spans["label"])
    ids = spans["label"][examples].tolist()
    found = labels.find(connection, ids)
    stream_of_label, streams = numbered([found[label].stream for label in ids])
    return stream_of_label[label_of], streams


def add(connection: Connection, sampled: Sampled, limits: SampleSettings, now: int) -> None:
    """Adds spans to their stretches, and thins any that is then over the limit for an hour."""
    if not len(sampled.spans):
        return
    stream_of, streams = streams_of(connection, sampled.spans)
    hour_of = sampled.spans["end"] // HOUR * HOUR
    stretch_of, examples = distinct(stream_of, hour_of)
    touched = _find(connection, [(streams[stream_of[at]], int(hour_of[at])) for at in examples])

    thresholds = np.array([stretch.threshold for stretch in touched])
    kept = np.flatnonzero(sampled.ranks() < thresholds[stretch_of])
    kept = kept[np.argsort(stretch_of[kept], kind="stable")]
    ends = np.cumsum(np.bincount(stretch_of[kept], minlength=len(touched)))
    pieces = []
    for stretch, part in zip(touched, sampled.split(np.split(kept, ends[:-1])), strict=True):
        stretch.due = stretch.due or now + TIDY_AFTER
        stretch.spans += len(part.spans)
        limit = min(limits.spans_an_hour, limits.spans)
        if stretch.spans > limit and _has_cases(connection, stretch):
            limit = limits.spans
        if stretch.spans > limit:
            _thin(connection, stretch, limit, [pack([part])])
        elif len(part.spans):
            pieces.append((stretch.id, len(part.spans), pack([part])))
    _add_pieces(connection, pieces)
    _save(connection, touched)


def tidy(connection: Connection, limits: SampleSettings, due_by: int, size: int) -> bool:
    """Joins the small pieces of the stretches that are due, and holds their scopes to the limit.

    It stops after rewriting about `size` bytes. Returns whether any stretch was due.
    """
    due = [Stretch(*row) for row in connection.execute(_DUE, {"by": due_by})]
    room = size // SAMPLED_SPAN.itemsize
    for scope in {stretch.scope for stretch in due}:
        own = of_scope(connection, scope, 0, due_by + _RECENT)
        room -= _trim(connection, own, limits.spans, room)
        for stretch in own:
            if room > 0 and stretch.due and stretch.due <= due_by:
                room -= _join_small_pieces(connection, stretch)
                stretch.due = None
                _save(connection, [stretch])
        if room <= 0:
            break
    return bool(due)


def expire(connection: Connection, before: int) -> None:
    old = stretches.c.hour < before
    doomed = select(stretches.c.id).where(old)
    connection.execute(delete(sampled_spans).where(sampled_spans.c.stretch.in_(doomed)))
    connection.execute(delete(stretches).where(old))
    connection.execute(delete(case_hours).where(case_hours.c.hour < before))


def _find(connection: Connection, wanted: Sequence[tuple[Stream, int]]) -> list[Stretch]:
    """The stretch of each stream and hour, which is added if it is new."""
    found = {}
    for stream, hour in wanted:
        key, scope = stable_id(stream.id, hour), scope_id(stream.project, stream.environment)
        found[key] = Stretch(key, scope, stream.id, hour)
    stored = {
        row.id: Stretch(*row)
        for ids in in_chunks(list(found))
        for row in connection.execute(_BY_ID, {"ids": ids})
    }
    if new := [vars(stretch) for key, stretch in found.items() if key not in stored]:
        connection.execute(insert(stretches), new)
    return list((found | stored).values())


def _has_cases(connection: Connection, stretch: Stretch) -> bool:
    hour = stretch.hour
    return bool(hours_with_cases(connection, [stretch.stream], hour - HOUR, hour + HOUR))


def _trim(connection: Connection, own: list[Stretch], limit: int, room: int) -> int:
    """Thins a scope's stretches until they fit. Returns the spans read: about `room` at most.

    The latest hours go last. Of the others, the next is the one with most spans for its age.
    """
    surplus = sum(stretch.spans for stretch in own) - limit
    if surplus <= 0:
        return 0
    latest = max(stretch.hour for stretch in own)

    def turn(number: int) -> tuple[bool, int, int]:
        age = latest - own[number].hour + HOUR
        return age <= _RECENT, -own[number].spans * age, number

    queue = sorted(turn(number) for number, stretch in enumerate(own) if stretch.spans)
    read = 0
    while surplus > 0 and read < room:
        *_, number = heapq.heappop(queue)
        stretch, before = own[number], own[number].spans
        _thin(connection, stretch, before - 1)
        _save(connection, [stretch])
        read += before
        surplus -= before - stretch.spans
        if stretch.spans:
            heapq.heappush(queue, turn(number))
    return read


def _thin(connection: Connection, stretch: Stretch, limit: int, new: Sequence[bytes] = ()) -> None:
    """Rewrites a stretch and the `new` spans without repeats, and with at most `limit` spans."""
    doomed = delete(sampled_spans).where(sampled_spans.c.stretch == stretch.id)
    sampled = unpack([*connection.scalars(doomed.returning(sampled_spans.c.packed)), *new])
    ranks, is_kept = sampled.ranks(), sampled.firsts()
    while np.count_nonzero(is_kept) > limit:
        stretch.threshold //= 2
        is_kept &= ranks < stretch.threshold
    kept = sampled.where(is_kept)
    stretch.spans = len(kept.spans)
    if stretch.spans:
        _add_pieces(connection, [(stretch.id, stretch.spans, pack([kept]))])


def _join_small_pieces(connection: Connection, stretch: Stretch) -> int:
    """Returns how many spans it rewrote."""
    small = sampled_spans.c.stretch == stretch.id, sampled_spans.c.spans < _SMALL_PIECE
    doomed = delete(sampled_spans).where(*small).returning(sampled_spans.c.packed)
    joined = unpack(connection.scalars(doomed))
    if count := len(joined.spans):
        _add_pieces(connection, [(stretch.id, count, pack([joined]))])
    return count


def _add_pieces(connection: Connection, pieces: Sequence[tuple[int, int, bytes]]) -> None:
    if pieces:
        rows = [{"stretch": key, "spans": spans, "packed": packed} for key, spans, packed in pieces]
        connection.execute(_ADD_PIECE, rows)


def _save(connection: Connection, changed: Sequence[Stretch]) -> None:
    rows = [
        {"of": each.id, "threshold": each.threshold, "spans": each.spans, "due": each.due}
        for each in changed
    ]
    connection.execute(_SAVE, rows)
