"""Stores the trace sample in stretches, each of one stream and one hour, and bounds it.

A stretch holds every span of its hour whose trace ranks under its threshold. To thin a stretch is
to halve its threshold, which never rises again.
"""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from driftgate.clock import HOUR, MINUTE
from driftgate.kernels.compiling import Array
from driftgate.kernels.hashing import distinct
from driftgate.measure.labels import Stream, number_streams, stable_id
from driftgate.measure.sampling import EVERY_TRACE, SAMPLED_SPAN, Sampled, pack, unpack
from driftgate.measure.settings import SampleSettings
from driftgate.store import labels
from driftgate.store.appender import Appender, execute_many
from driftgate.store.database import in_chunks
from driftgate.store.schema import case_hours, sampled_spans, stretches

TIDY_AFTER = 10 * MINUTE
QUIET_SPANS = 1_000
"""A stretch may hold this many spans, however many others share the server's limit."""

_SMALL_PIECE = 1000  # Pieces of fewer spans are joined, so that a read needs few rows.
_TIDIED_AT_ONCE = 100
_THINNED_AT_ONCE = 20_000  # Spans. One fold may put every stretch over its limit.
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
_TAKE_PIECES = (
    delete(sampled_spans)
    .where(sampled_spans.c.stretch.in_(_IDS))
    .returning(*sampled_spans.c["stretch", "spans", "packed"])
)
_BUSY_SCOPES = select(func.count(stretches.c.scope.distinct())).where(
    stretches.c.hour == bindparam("at"),
    (stretches.c.spans > bindparam("quiet")) | (stretches.c.threshold < EVERY_TRACE),
)
_ADD_PIECE = insert(sampled_spans).inline()
_SAVE = update(stretches).where(stretches.c.id == bindparam("of"))
_WITH_CASES = select(case_hours.c.stream).where(case_hours.c.hour >= bindparam("first"))
_CASE_HOURS = select(case_hours).where(
    case_hours.c.stream.in_(_IDS), case_hours.c.hour.between(bindparam("first"), bindparam("last"))
)

Piece = tuple[int, int, bytes]
"""A stretch's id, a number of spans, and those spans packed."""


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
    found = connection.execute(_THINNED).all()
    return {(stream, hour): threshold for stream, hour, threshold in found}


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
    stream_of_label, streams = number_streams([found[label].stream for label in ids])
    return stream_of_label[label_of], streams


def add(connection: Connection, sampled: Sampled, limits: SampleSettings, now: int) -> None:
    """Adds spans to their stretches, and thins any that is then over the limit for an hour."""
    if not len(sampled.spans):
        return
    stream_of, streams = streams_of(connection, sampled.spans)
    hour_of = sampled.spans["end"] // HOUR * HOUR
    stretch_of, examples = distinct(stream_of, hour_of)
    wanted = zip(stream_of[examples].tolist(), hour_of[examples].tolist(), strict=True)
    touched = _find(connection, [(streams[stream], hour) for stream, hour in wanted])

    thresholds = np.array([stretch.threshold for stretch in touched])
    pieces = _pieces(touched, sampled, stretch_of, sampled.ranks() < thresholds[stretch_of])
    for stretch in touched:
        stretch.due = stretch.due or now + TIDY_AFTER
        stretch.spans += pieces[stretch.id][1]
    _save(connection, touched)
    groups, size = defaultdict(list), 0
    for stretch, limit in _over_limit(connection, touched, limits):
        groups[size // _THINNED_AT_ONCE].append((stretch, limit))
        size += stretch.spans
    for over in groups.values():
        _thin(connection, over, [pieces.pop(stretch.id) for stretch, _ in over])
    _add_pieces(connection, pieces.values())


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
        row[0]: Stretch(*row)
        for ids in in_chunks(list(found))
        for row in connection.execute(_BY_ID, {"ids": ids}).all()
    }
    if new := [vars(stretch) for key, stretch in found.items() if key not in stored]:
        connection.execute(insert(stretches), new)
    return list((found | stored).values())


def _over_limit(
    connection: Connection, grown: Sequence[Stretch], limits: SampleSettings
) -> list[tuple[Stretch, int]]:
    """The stretches that have more spans than an hour may have, each with its limit.

    The scopes that are busy in an hour have equal shares of the server's limit.
    """
    most = min(limits.spans_an_hour, limits.spans)
    by_hour = defaultdict(list)
    for stretch in grown:
        if stretch.spans > min(most, QUIET_SPANS):
            by_hour[stretch.hour].append(stretch)
    over = []
    for hour, large in by_hour.items():
        busy = connection.scalar(_BUSY_SCOPES, {"at": hour, "quiet": QUIET_SPANS}) or 1
        usual = min(most, max(limits.server_spans_an_hour // busy, QUIET_SPANS))
        streams = [stretch.stream for stretch in large if stretch.spans > usual]
        with_cases = dict(hours_with_cases(connection, streams, hour - HOUR, hour + HOUR))
        for stretch in large:
            limit = limits.spans if stretch.stream in with_cases else usual
            if stretch.spans > limit:
                over.append((stretch, limit))
    return over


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
        _thin(connection, [(stretch, before - 1)])
        read += before
        surplus -= before - stretch.spans
        if stretch.spans:
            heapq.heappush(queue, turn(number))
    return read


def _thin(
    connection: Connection, over: Sequence[tuple[Stretch, int]], new: Sequence[Piece] = ()
) -> None:
    """Rewrites stretches and their `new` pieces without repeats, each within its limit."""
    thinned, limits = zip(*over, strict=True)
    number_of = {stretch.id: number for number, stretch in enumerate(thinned)}
    keys, sizes, blobs = zip(
        *connection.execute(_TAKE_PIECES, {"ids": list(number_of)}).all(), *new, strict=True
    )
    sampled, stretch_of = unpack(blobs), np.repeat([number_of[key] for key in keys], sizes)
    ranks, is_kept = sampled.ranks(), sampled.firsts()
    thresholds = np.array([stretch.threshold for stretch in thinned])
    while (is_over := np.bincount(stretch_of[is_kept], minlength=len(limits)) > limits).any():
        thresholds[is_over] //= 2
        is_kept &= ranks < thresholds[stretch_of]
    pieces = _pieces(thinned, sampled, stretch_of, is_kept)
    for stretch, threshold in zip(thinned, thresholds.tolist(), strict=True):
        stretch.threshold, stretch.spans = threshold, pieces[stretch.id][1]
    _add_pieces(connection, pieces.values())
    _save(connection, thinned)


def _pieces(
    owners: Sequence[Stretch], sampled: Sampled, owner_of: Array, is_kept: Array
) -> dict[int, Piece]:
    """Packs the kept spans into a piece for each stretch, by its id."""
    kept = np.flatnonzero(is_kept)
    kept = kept[np.argsort(owner_of[kept], kind="stable")]
    parts = sampled.split(kept, np.bincount(owner_of[kept], minlength=len(owners)))
    return {
        stretch.id: (stretch.id, len(part.spans), pack([part]))
        for stretch, part in zip(owners, parts, strict=True)
    }


def _join_small_pieces(connection: Connection, stretch: Stretch) -> int:
    """Returns how many spans it rewrote."""
    small = sampled_spans.c.stretch == stretch.id, sampled_spans.c.spans < _SMALL_PIECE
    doomed = delete(sampled_spans).where(*small).returning(sampled_spans.c.packed)
    joined = unpack(connection.scalars(doomed))
    _add_pieces(connection, [(stretch.id, len(joined.spans), pack([joined]))])
    return len(joined.spans)


def _add_pieces(connection: Connection, pieces: Iterable[Piece]) -> None:
    rows = [(key, spans, packed) for key, spans, packed in pieces if spans]
    execute_many(connection, _ADD_PIECE, ("stretch", "spans", "packed"), rows)


def _save(connection: Connection, changed: Sequence[Stretch]) -> None:
    rows = [(each.id, each.threshold, each.spans, each.due) for each in changed]
    execute_many(connection, _SAVE, ("of", "threshold", "spans", "due"), rows)
