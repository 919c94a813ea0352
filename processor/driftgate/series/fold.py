"""Folds journal rows into the narrowest buckets, and merges buckets into wider ones.

A read folds the rows that are still in the journal in the same way, in memory.
"""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property

import numpy as np

from driftgate.clock import MINUTE, SECOND
from driftgate.kernels.compiling import Array, inlined, kernel
from driftgate.kernels.hashing import distinct
from driftgate.measure.cases import settle_requests
from driftgate.measure.copies import Copies
from driftgate.measure.labels import Label, Stream, number_streams
from driftgate.measure.prices import call_costs
from driftgate.measure.rows import CLIENT_ERROR, CUSTOM, EMBEDDING, FAILED, USAGE, WORK, Rows, take
from driftgate.series.buckets import FOREVER, Bucket, Marks, leaf_levels, periods
from driftgate.series.cells import CELL, Cells, multiplicity, tally
from driftgate.series.measures import MEASURES

COPIES_ARRIVE_WITHIN = 10 * SECOND
CASES_END_WITHIN = 15 * MINUTE
MAX_WAITING_IN_A_STREAM = 20_000
MAX_WAITING = 40_000

_HOLD = COPIES_ARRIVE_WITHIN + SECOND  # A request is committed a moment after it arrives.

FindLabels = Callable[[Collection[int]], Mapping[int, Label]]


class Labelled:
    """Rows together with their labels. Row `i` has the label `labels[index[i]]`."""

    def __init__(self, rows: Array, index: Array, labels: list[Label]) -> None:
        self.rows, self.index, self.labels = rows, index, labels

    @staticmethod
    def of(rows: Array, find: FindLabels) -> "Labelled":
        index, examples = distinct(rows["label"])
        ids = rows["label"][examples].tolist()
        found = find(ids)
        return Labelled(rows, index, [found[label] for label in ids])

    def where(self, mask: Array) -> "Labelled":
        return Labelled(take(self.rows, mask), take(self.index, mask), self.labels)

    def in_project(self, project: str) -> "Labelled":
        wanted = np.array([label.stream.project == project for label in self.labels], np.bool_)
        return self.where(wanted[self.index])

    def streams(self) -> tuple[Array, list[Stream]]:
        """The number of each label's stream, and the streams."""
        return number_streams([label.stream for label in self.labels])

    def column(self, name: str) -> Array:
        """The values of a measure's column, as float64."""
        rows = self.rows
        if name == "one":
            return np.ones(len(rows))
        if name == "failed":
            return np.asarray(rows["flags"] & FAILED, np.float64)
        if name == "client_error":
            return np.asarray(rows["flags"] & CLIENT_ERROR != 0, np.float64)
        if name in ("input", "output"):  # No call is free of either, so 0 means unreported.
            tokens = rows["usage"][:, USAGE.index(name)].astype(np.float64)
            return np.where(tokens == 0, np.nan, tokens)
        if name in USAGE:
            return rows["usage"][:, USAGE.index(name)].astype(np.float64)
        if name == "cost":
            return self._costs
        if name == "cost_from_span":
            return np.where(self._costs == rows["reported_cost"], self._costs, np.nan)
        if name == "failed_cost":
            return np.where(rows["flags"] & FAILED, self._costs, np.nan)
        if name == "half_priced":
            lacks_output = np.isnan(self.column("output")) & (rows["flags"] & EMBEDDING == 0)
            from_rates = ~np.isnan(self._costs) & (self._costs != rows["reported_cost"])
            is_half = from_rates & (lacks_output | np.isnan(self.column("input")))
            return np.where(is_half, self._costs, np.nan)
        if name == "unpriced":
            return np.where(np.isnan(self._costs) & ~np.isnan(rows["usage"][:, 0]), 1.0, np.nan)
        return rows[name].astype(np.float64)

    @cached_property
    def _costs(self) -> Array:
        return call_costs(self.rows, self.index, [label.detail.rates for label in self.labels])


class Unfolded:
    """Journal rows that are not in any bucket yet."""

    def __init__(self, samples: Labelled, calls: Labelled) -> None:
        self._samples, self._calls = samples, calls

    @staticmethod
    def of(rows: Rows, find: FindLabels) -> "Unfolded":
        return Unfolded(Labelled.of(rows.samples, find), Labelled.of(rows.calls, find))

    def in_project(self, project: str) -> "Unfolded":
        return Unfolded(self._samples.in_project(project), self._calls.in_project(project))

    def fold(self, now: int, marks: Marks, arrived_by: int = FOREVER) -> tuple[list[Bucket], Array]:
        """Returns the rows as leaf buckets, and the calls that must go on waiting.

        A call waits if a copy of it could still arrive after `arrived_by`, and a request near cases
        waits for the spans around it.
        """
        calls = self._calls
        undecided = settle_requests(calls.rows, calls.index, calls.labels)
        copies = Copies(calls.rows, calls.index, calls.labels)
        waiting = _waiting(calls, copies.group, undecided, arrived_by)
        ready = Labelled(copies.merged(), calls.index, calls.labels).where(~waiting)
        parts = [part for part in (self._samples, ready) if len(part.rows)]
        return _leaves(parts, now, marks) if parts else [], take(calls.rows, waiting)


def _waiting(calls: Labelled, group: Array, undecided: Array, arrived_by: int) -> Array:
    """Marks the calls that are recent enough to wait for a copy, within the limits.

    Over a limit, the oldest calls of the busiest streams stop waiting. If such a stream has a
    single instrumentation, none of its calls wait, because no copies are expected.
    """
    young = calls.rows["received"] > arrived_by - np.where(undecided, CASES_END_WITHIN, _HOLD)
    stream_of_label, streams = calls.streams()
    stream_of = stream_of_label[calls.index]
    counts = np.bincount(stream_of[young], minlength=len(streams))
    quota = MAX_WAITING_IN_A_STREAM
    while np.minimum(counts, quota).sum() > MAX_WAITING:
        quota = quota * 9 // 10
    reporting = {(label.stream.id, label.detail.reporter) for label in calls.labels}
    reporters = Counter(stream for stream, _ in reporting)
    alone = np.array([reporters[stream.id] == 1 for stream in streams], np.bool_)
    held = np.zeros(len(group), np.bool_)
    _hold_newest(young, stream_of, group, np.where(alone & (counts > quota), 0, quota), held)
    return held[group]


@kernel
def _hold_newest(young: Array, stream_of: Array, group: Array, quotas: Array, held: Array) -> None:
    for call in range(len(young) - 1, -1, -1):
        if young[call] and quotas[stream_of[call]] > 0:
            quotas[stream_of[call]] -= 1
            held[group[call]] = True


def _no_extents(groups: int) -> Array:
    """An empty extent for each group, with the fields in the order of `Bucket.extent`."""
    return np.tile(np.array([FOREVER, 0, 0, FOREVER, 0]), (groups, 1))


@inlined
def _extend(extent: Array, first: int, last: int, spans: int, began: int, ended: int) -> None:
    extent[0], extent[1] = min(extent[0], first), max(extent[1], last)
    extent[2] += spans
    extent[3], extent[4] = min(extent[3], began), max(extent[4], ended)


@kernel
def _extend_by_rows(extents: Array, group: Array, rows: Array) -> None:
    for row in range(len(group)):
        end, flags = rows[row]["end"], rows[row]["flags"]
        began, ended = (end, end) if flags & WORK else (FOREVER, 0)
        spans = 0 if flags & CUSTOM else multiplicity(rows, row)
        _extend(extents[group[row]], end, end, spans, began, ended)


@kernel
def _extend_by_extents(extents: Array, group: Array, parts: Array) -> None:
    for item in range(len(group)):
        first, last, spans, began, ended = parts[item]
        _extend(extents[group[item]], first, last, spans, began, ended)


def _buckets(
    streams: Sequence[Stream], extents: Array, levels: Array, marks: Marks
) -> tuple[Array, list[Bucket]]:
    """Puts each extent in a bucket of its level. Returns their bucket numbers, and the buckets."""
    stream_of, distinct_streams = number_streams(streams)
    starts, ends = periods(extents[:, 0], levels, stream_of, distinct_streams, marks)
    bucket_of, examples = distinct(starts, stream_of << 8 | levels)
    totals = _no_extents(len(examples))
    _extend_by_extents(totals, bucket_of, extents)
    fields = np.column_stack([levels[examples], starts[examples], ends[examples], totals])
    pairs = zip(examples.tolist(), fields.tolist(), strict=True)
    return bucket_of, [Bucket(streams[example], *rest) for example, rest in pairs]


def _fill(buckets: Sequence[Bucket], cells: Cells, bucket_of_cell: Array) -> None:
    for bucket, content in zip(buckets, cells.by_bucket(bucket_of_cell, len(buckets)), strict=True):
        bucket.content = content


def _leaves(parts: Sequence[Labelled], now: int, marks: Marks) -> list[Bucket]:
    """Puts rows into the narrowest buckets that are kept for their age."""
    # Rows are first grouped by stream and second, which no bucket divides.
    streams: list[Stream] = []
    extents, seconds_of_rows = [], []
    for part in parts:
        stream_of_label, distinct_streams = part.streams()
        stream_of = stream_of_label[part.index]
        second_of, examples = distinct(part.rows["end"] // SECOND, stream_of)
        extents.append(_no_extents(len(examples)))
        _extend_by_rows(extents[-1], second_of, part.rows)
        seconds_of_rows.append(second_of + len(streams))
        streams += [distinct_streams[number] for number in stream_of[examples].tolist()]
    extent = np.concatenate(extents)
    bucket_of_second, buckets = _buckets(streams, extent, leaf_levels(extent[:, 0], now), marks)

    _fill(buckets, *_tallied(parts, [bucket_of_second[second] for second in seconds_of_rows]))
    return buckets


def _tallied(parts: Sequence[Labelled], buckets_of_rows: Sequence[Array]) -> tuple[Cells, Array]:
    """Tallies every measure of the rows. Returns the cells, and the bucket number of each."""
    tallied, bucket_of_cell = [], []
    for part, bucket_of in zip(parts, buckets_of_rows, strict=True):
        series, examples = distinct(bucket_of, part.index)
        labels, flags = part.rows["label"][examples], np.bitwise_or.reduce(part.rows["flags"])
        for measure in MEASURES:
            if not measure.of or measure.of & flags:
                cells, present = tally(
                    measure, part.rows, part.column(measure.column), series, labels
                )
                tallied.append(cells)
                bucket_of_cell.append(bucket_of[examples[present]])
    return Cells.join(tallied), np.concatenate(bucket_of_cell)


def cells_of(buckets: Sequence[Bucket]) -> Cells:
    """The cells of all these buckets, whose content must be loaded."""
    contents = [bucket.content for bucket in buckets if bucket.content]
    return Cells.decode([cells for cells, _ in contents], [centroids for _, centroids in contents])


def widen(buckets: Sequence[Bucket], level: int, marks: Marks) -> tuple[list[int], list[Bucket]]:
    """Makes empty parents at `level`. Returns each bucket's parent number, and the parents."""
    extents = np.array([bucket.extent for bucket in buckets])
    streams = [bucket.stream for bucket in buckets]
    parent_of, parents = _buckets(streams, extents, np.full(len(buckets), level), marks)
    return parent_of.tolist(), parents


def merge_into(parents: Sequence[Bucket], buckets: Sequence[Bucket], parent_of: list[int]) -> None:
    """Fills each parent with the merged cells of its children."""
    sizes = [len(bucket.content[0]) // CELL.itemsize for bucket in buckets if bucket.content]
    _fill(parents, cells_of(buckets), np.repeat(parent_of, sizes))
