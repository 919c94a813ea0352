"""Reads the latest of a window's sampled traces: a bounded amount, however long the window is."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection, select

from driftgate.clock import HOUR, MINUTE, TimeRange
from driftgate.documents.figures import UNSET, Scope
from driftgate.grant import Grant
from driftgate.kernels.compiling import Array
from driftgate.measure.labels import Stream
from driftgate.measure.sampling import EVERY_TRACE, Sampled, pack, unpack
from driftgate.store import journal, schema
from driftgate.store.database import in_chunks
from driftgate.traces import stretches
from driftgate.traces.reading import Traces, assemble, load
from driftgate.traces.stretches import Stretch

ENOUGH_SPANS = 200_000
"""No earlier hour is read once the later ones hold this many spans."""
MOST_SPANS = 500_000
"""If those hours hold more than this, a share of their traces is taken."""
MOST_CALLEES = 30
MOST_SEARCHED = 3_000_000
"""How many spans of other projects a pin looks through, to learn which of them are called."""

_LEAST_COST = 1_000  # Reading even an empty stretch takes as long as this many spans.
_MARGIN = 10 * MINUTE  # A request's spans may end this far outside the window.


@dataclass(frozen=True)
class Subject:
    """Whose requests are read."""

    scope: Scope
    versions: Collection[str]
    window: TimeRange

    def owns(self, stream: Stream) -> bool:
        scope = Scope(stream.project, stream.environment)
        return scope == self.scope and stream.version in self.versions

    @property
    def environments(self) -> set[str]:
        """Those in which its callees are looked for."""
        return {self.scope.environment, UNSET}


class Sample:
    """The trace sample in one snapshot of the store, as far as a grant covers it."""

    def __init__(self, connection: Connection, grant: Grant) -> None:
        self._connection, self._grant = connection, grant
        self._fresh = journal.read_sampled(connection)
        self._stream_of, self._streams = stretches.streams_of(connection, self._fresh.spans)

    def read(self, subject: Subject, callees: Collection[str]) -> tuple[Traces, int]:
        """The subject's traces with their spans in `callees`, and from when those are whole."""
        followed = sorted(filter(self._grant.covers, set(callees) - {subject.scope.project}))
        scopes = {Scope(p, each) for p in followed[:MOST_CALLEES] for each in subject.environments}
        own, fresh = self._own(subject), self._in_journal([*map(subject.owns, self._streams)])
        hours = {each.hour for each in own}
        other = [each for scope in scopes for each in self._stored(scope, subject.window)]
        hours |= set(np.unique(fresh.spans["end"] // HOUR * HOUR).tolist())
        other = [each for each in other if each.hour in hours]
        first = _first_hour(own + other, subject.window)
        own, other = ([each for each in found if each.hour >= first] for found in (own, other))
        thresholds = _thresholds(own + other)

        mine = load(self._connection, own, fresh)
        hour, rank, keys = mine.spans["end"] // HOUR * HOUR, mine.ranks(), _trace_keys(mine)
        is_lost = np.zeros(len(hour), np.bool_)
        for start, threshold in thresholds.items():
            if threshold < EVERY_TRACE:
                is_lost |= (hour == start) & (rank >= threshold)
        mine = mine.where(~np.isin(keys, keys[is_lost]) & (hour >= first))

        keys = np.unique(_trace_keys(mine))
        is_callee = [Scope(each.project, each.environment) in scopes for each in self._streams]
        theirs = [_among(self._in_journal(is_callee), keys)]
        theirs += (_among(self._spans_of(each), keys) for each in other)
        together = unpack([pack([mine, *theirs])])
        lowest = int(min(thresholds.values(), default=EVERY_TRACE))
        return assemble(self._connection, together.where(together.firsts()), lowest), first

    def find_callees(self, subject: Subject) -> list[str]:
        """The projects that share most traces with the subject, in its busiest recent hour."""
        streams = schema.streams.c
        query = select(streams.project, streams.environment).distinct()
        query = query.where(streams.environment.in_(subject.environments))
        project_of = {
            stretches.scope_id(project, environment): project
            for project, environment in self._connection.execute(query)
            if project != subject.scope.project and self._grant.covers(project)
        }
        if not project_of:
            return []
        own = self._own(subject)
        first = _first_hour(own, subject.window)
        recent = [each for each in own if each.hour >= first]
        busiest = sorted(recent, key=lambda each: each.spans)[-1:]
        fresh = self._in_journal([*map(subject.owns, self._streams)])
        keys = np.unique(_trace_keys(load(self._connection, busiest, fresh)))

        shared: Counter[str] = Counter()
        is_shared = np.isin(_trace_keys(self._fresh), keys)
        for number, count in enumerate(np.bincount(self._stream_of[is_shared]).tolist()):
            stream = self._streams[number]
            if project := project_of.get(stretches.scope_id(stream.project, stream.environment)):
                shared[project] += count
        table = schema.stretches
        # If the subject's spans are all still in the journal, its callees' may not be.
        hours = [each.hour for each in busiest] or (fresh.spans["end"][-1:] // HOUR * HOUR).tolist()
        of_hour = select(table).where(table.c.hour.in_(hours))
        found = [
            Stretch(*row)
            for scopes in in_chunks(list(project_of))
            for row in self._connection.execute(of_hour.where(table.c.scope.in_(scopes)))
        ]
        searched = 0
        for stretch in sorted(found, key=lambda each: (each.spans, each.id)):
            searched += max(stretch.spans, _LEAST_COST)
            if searched > MOST_SEARCHED:
                break
            shared[project_of[stretch.scope]] += len(_among(self._spans_of(stretch), keys).spans)
        return [project for project, count in shared.most_common(MOST_CALLEES) if count]

    def _own(self, subject: Subject) -> list[Stretch]:
        scope = subject.scope
        self._grant.require_project(scope.project)
        ids = {Stream(scope.project, scope.environment, each).id for each in subject.versions}
        return [each for each in self._stored(scope, subject.window) if each.stream in ids]

    def _stored(self, scope: Scope, window: TimeRange) -> list[Stretch]:
        key = stretches.scope_id(scope.project, scope.environment)
        first = (window.start - _MARGIN) // HOUR * HOUR
        return stretches.of_scope(self._connection, key, first, window.end + _MARGIN)

    def _spans_of(self, stretch: Stretch) -> Sampled:
        return unpack(stretches.packed_spans(self._connection, [stretch]))

    def _in_journal(self, is_wanted: Sequence[bool]) -> Sampled:
        """`is_wanted` has an item for each of the journal's streams."""
        return self._fresh.where(np.array(is_wanted, np.bool_)[self._stream_of])


def _first_hour(found: Sequence[Stretch], window: TimeRange) -> int:
    """The latest hour from which on there are enough spans. 0 if all of them are needed.

    An hour that outlasts the window does not count, because few of its spans may be inside.
    """
    total = 0
    for each in sorted(found, key=lambda each: -each.hour):
        total += max(each.spans, _LEAST_COST) * (each.hour + HOUR <= window.end)
        if total >= ENOUGH_SPANS:
            return each.hour
    return 0


def _thresholds(found: Sequence[Stretch]) -> dict[int, float]:
    """For each hour, the rank under which every project kept a trace. Lower, to fit the limit."""
    lowest: dict[int, int] = {}
    for each in found:
        lowest[each.hour] = min(lowest.get(each.hour, EVERY_TRACE), each.threshold)
    spans = sum(each.spans * lowest[each.hour] / max(each.threshold, 1) for each in found)
    share = MOST_SPANS / max(spans, MOST_SPANS)
    return {hour: threshold * share for hour, threshold in lowest.items()}


def _among(sampled: Sampled, keys: Array) -> Sampled:
    """The spans whose traces have these sorted keys."""
    own = _trace_keys(sampled)
    at = np.searchsorted(keys, own)
    return sampled.where((at < len(keys)) & (np.append(keys, 0)[at] == own))


def _trace_keys(sampled: Sampled) -> Array:
    return np.asarray(sampled.spans["trace_low"] ^ sampled.spans["trace_high"] * 0x5DEECE66D)
