"""Reads whole traces from the sample, and from the spans that are still in the journal."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

import msgspec
import numpy as np
from sqlalchemy import Connection

from driftgate.clock import HOUR, TimeRange
from driftgate.documents.figures import Scope
from driftgate.grant import Grant
from driftgate.kernels.compiling import Array
from driftgate.kernels.hashing import distinct
from driftgate.measure.cases import OF_A_REQUEST
from driftgate.measure.copies import Copies
from driftgate.measure.labels import Label
from driftgate.measure.rows import CALL, CALL_SAMPLE, REQUEST
from driftgate.measure.sampling import EVERY_TRACE, SAMPLED_CALL, Sampled, pack, unpack
from driftgate.series.fold import Labelled
from driftgate.store import journal, labels
from driftgate.traces import stretches

NONE = -1
"""Stands for the index of a span where there is none."""

_NS_PER_MS = 1_000_000
_DOUBLINGS = 20  # Enough for a million ancestors. A cycle of parents ends there too.


class Traces:
    """Sampled spans, each once, and how they are related. Every array has an item for each span.

    `spans` has the fields of SAMPLED_SPAN. Its flags count copies of a call once, and make each
    case one request, as the sketches do.
    """

    def __init__(self, sampled: Sampled, found: Mapping[int, Label], threshold: int) -> None:
        self.spans, self.labels, self._names = sampled.spans, found, sampled.names
        """`labels` has what each `label` and `step` stands for."""
        self.share = threshold / EVERY_TRACE
        """The share of all traces that was picked."""
        self.trace, _ = distinct(self.spans["trace_high"], self.spans["trace_low"])
        """The number of each span's trace, from 0."""
        self.parent = _parents(self.spans, self.trace)
        """The index of each span's parent, or NONE."""
        self.call_spans = np.flatnonzero(self.spans["flags"] & CALL)
        self.calls = self._merge_copies(sampled.calls)
        """A row for each of `call_spans`. Its `column("cost")` is each one's cost."""
        self.case = self._find_cases()
        """The index of the outermost span of each span's case, or NONE."""

    def __len__(self) -> int:
        return len(self.spans)

    @cached_property
    def is_orphan(self) -> Array:
        """Whether each span's parent is missing: late, lost, or in a scope that was not read."""
        return np.asarray((self.parent == NONE) & (self.spans["parent_id"] != 0))

    def ended_in(self, window: TimeRange) -> Array:
        """Whether each span counts in the window. One from the future counts when it arrived."""
        return _ended_in(self.spans, window)

    def nearest(self, mask: Array) -> Array:
        """For each span, itself or its closest ancestor that is in the mask, or NONE."""
        up = np.append(np.where(mask, np.arange(len(self)), self.parent), NONE)
        for _ in range(_DOUBLINGS):
            up, before = up[up], up
            if np.array_equal(up, before):
                break
        return np.where(np.append(mask, False)[up], up, NONE)[:-1]

    def trace_id(self, index: int) -> str:
        span = self.spans[index]
        return bytes(span["trace_high"].tobytes() + span["trace_low"].tobytes()).hex()

    def place(self, key: int) -> dict[str, str]:
        """The resource attributes that a value of `spans["place"]` stands for."""
        return msgspec.json.decode(self._names[key], type=dict[str, str]) if key else {}

    def case_name(self, key: int) -> str:
        """The name that a value of `spans["case"]` stands for."""
        return self._names[key].decode(errors="replace").replace("\0", "\ufffd")

    def _merge_copies(self, details: Array) -> Labelled:
        spans, rows = self.spans.take(self.call_spans), np.zeros(len(details), CALL_SAMPLE)
        for name in ("label", "start", "end", "value", "weight", "flags"):
            rows[name] = spans[name]
        for name in SAMPLED_CALL.names or ():
            rows[name] = details[name]
        rows["duration_ms"] = (spans["end"] - spans["start"]) / _NS_PER_MS
        rows["trace_id"] = self.trace[self.call_spans]
        rows["span_id"], rows["parent_id"] = self.call_spans + 1, self.parent[self.call_spans] + 1
        calls = Labelled.of(rows, lambda ids: self.labels)
        merged = Copies(rows, calls.index, calls.labels).merged()
        self.spans["flags"][self.call_spans] = merged["flags"]
        return Labelled(merged, calls.index, calls.labels)

    def _find_cases(self) -> Array:
        """Finds each span's case, and leaves no other request in a stream's trace that has one."""
        spans, name = self.spans, self.spans["case"]
        if not name.any():
            return np.full(len(self), NONE)
        label_of, examples = distinct(spans["label"])
        ids = spans["label"][examples].tolist()
        stream = np.array([self.labels[label].stream.id for label in ids])[label_of]
        above = np.append(self.nearest(name != 0), NONE)[self.parent]
        is_copy = (name != 0) & (above != NONE) & (name[above] == name)
        is_case = (name != 0) & ~is_copy
        case = self.nearest(is_case)
        # A case around other cases is a suite.
        is_case[case[above[is_case & (above != NONE)]]] = False
        # A span that is elsewhere inside a case is waiting for its own, which has not arrived.
        is_case &= ~(self.is_orphan & np.isin(spans["step"], spans["step"][is_copy]))
        group, _ = distinct(self.trace, stream)
        is_extra = ~is_case & np.isin(group, group[is_case])
        # A service that a case called keeps one request, even if the marker was copied there.
        is_extra |= is_copy & (stream[above] == stream)
        spans["flags"][is_extra | (self.is_orphan & (name != 0) & ~is_case)] &= ~OF_A_REQUEST
        is_case &= spans["flags"] & REQUEST != 0
        return np.where(np.append(is_case, False)[case], case, NONE)


def read_traces(
    connection: Connection, scopes: Collection[Scope], window: TimeRange, grant: Grant
) -> Traces:
    """The sampled traces that have a span in the window, across those scopes that the grant covers.

    They are picked at the lowest threshold of all that is read, so none lacks a span for having
    been thinned. Their spans are followed for an hour to each side of the window.
    """
    allowed = {scope for scope in scopes if grant.covers(scope.project)}
    first, last = window.start // HOUR * HOUR - HOUR, window.end + HOUR
    stored = [
        stretch
        for scope in allowed
        for stretch in stretches.of_scope(
            connection, stretches.scope_id(scope.project, scope.environment), first, last
        )
    ]
    threshold = min((stretch.threshold for stretch in stored), default=EVERY_TRACE)
    fresh = journal.read_sampled(connection)
    stream_of, streams = stretches.streams_of(connection, fresh.spans)
    is_allowed = np.array(
        [Scope(each.project, each.environment) in allowed for each in streams], bool
    )
    sampled = load(connection, stored, fresh.where(is_allowed[stream_of]))

    spans = sampled.spans
    trace, _ = distinct(spans["trace_high"], spans["trace_low"])
    is_picked = _ended_in(spans, window) & (sampled.ranks() < threshold)
    return assemble(connection, sampled.where(np.isin(trace, trace[is_picked])), threshold)


def load(connection: Connection, stored: Sequence[stretches.Stretch], fresh: Sampled) -> Sampled:
    """The spans of these stretches, and those `fresh` from the journal, without repeats."""
    sampled = unpack([*stretches.packed_spans(connection, stored), pack([fresh])])
    return sampled.where(sampled.firsts())


def assemble(connection: Connection, sampled: Sampled, threshold: int) -> Traces:
    ids = np.concatenate((sampled.spans["label"], sampled.spans["step"]))
    return Traces(sampled, labels.find(connection, ids[distinct(ids)[1]].tolist()), threshold)


def _ended_in(spans: Array, window: TimeRange) -> Array:
    ended = spans["end"] - spans["ahead_ms"].astype(np.int64) * _NS_PER_MS
    # `ahead_ms` is rounded up, so a span from the future arrived up to a millisecond after this.
    latest = ended + (spans["ahead_ms"] > 0) * (_NS_PER_MS - 1)
    return np.asarray((latest >= window.start) & (ended < window.end))


def _parents(spans: Array, trace: Array) -> Array:
    count = len(spans)
    keys, firsts = distinct(
        np.tile(trace, 2), np.concatenate((spans["span_id"], spans["parent_id"]))
    )
    first = firsts[keys[count:]]
    parent = np.where(first < count, first, NONE)
    # A program that seeds `random` repeats ids. The parent is the last to start before its child.
    is_repeated = np.bincount(keys[:count], minlength=len(firsts)) > 1
    items = np.flatnonzero(is_repeated[keys])
    if len(items):
        items = items[np.lexsort((items, spans["start"][items % count], keys[items]))]
        latest = items[np.maximum.accumulate(np.where(items < count, np.arange(len(items)), 0))]
        is_found = (items >= count) & (latest < count) & (keys[latest] == keys[items])
        parent[items[is_found] - count] = latest[is_found]
    return parent
