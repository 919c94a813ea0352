"""Time buckets, as a tree for each stream.

Once a bucket's period has passed, it is merged into a wider one and becomes its child. The roots
hold every span once, and there are few of them, so a read takes roots and descends only where an
edge cuts through one. Narrow children expire, which is how old edges coarsen.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from driftgate.clock import DAY, HOUR, MINUTE, SECOND
from driftgate.kernels.compiling import Array
from driftgate.measure.labels import Stream

FOREVER = 2**63 - 1

WIDTHS = (SECOND, 10 * SECOND, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY)
TOP = len(WIDTHS) - 1

# By level, how long a child is kept: as long as edges stay that exact, plus its parent's width.
# A late span that went straight into an hour's bucket must not blur an edge 6 hours old.
_KEPT = {0: 16 * MINUTE, 1: 16 * MINUTE, 2: 7 * HOUR + 10 * MINUTE, 3: 8 * HOUR}
_LEAF_LEVELS, _LEAF_AGES = np.array([0, 2, 4]), np.array([_KEPT[0], _KEPT[2]])
_STRAGGLERS = 20 * SECOND  # How long a roll-up waits for late spans.

Marks = Callable[[int, int], Mapping[tuple[str, str], Sequence[int]]]
"""The ends of each scope's snapshots between two instants, in order."""


@dataclass(slots=True)
class Bucket:
    """Covers [start, end). `first` and `last` are when its earliest and latest spans ended."""

    stream: Stream
    level: int
    start: int
    end: int
    first: int
    last: int
    spans: int
    first_work: int
    last_work: int
    """As `first` and `last`, of the spans that some metric reads. FOREVER and 0 if none."""
    id: int | None = None
    content: tuple[bytes, bytes] | None = None
    """Its cells and centroids, if they have been loaded."""

    @property
    def extent(self) -> tuple[int, int, int, int, int]:
        return self.first, self.last, self.spans, self.first_work, self.last_work

    def absorb(self, other: "Bucket") -> None:
        """Takes over the id of a stored bucket of the same period, and adds in its extent."""
        self.id, self.spans = other.id, self.spans + other.spans
        self.first, self.last = min(self.first, other.first), max(self.last, other.last)
        self.first_work = min(self.first_work, other.first_work)
        self.last_work = max(self.last_work, other.last_work)

    def straddles(self, edge: int) -> bool:
        return self.first < edge <= self.last

    def rolls_up_at(self) -> int | None:
        if self.level == TOP:
            return None
        width = WIDTHS[self.level + 1]
        return self.start - self.start % width + width + _STRAGGLERS

    def expires_as_child_at(self) -> int | None:
        return self.end + _KEPT[self.level] if self.level in _KEPT else None


Children = Callable[[Sequence[Bucket]], Mapping[int | None, list[Bucket]]]


def leaf_levels(ends: Array, now: int) -> Array:
    """The level for spans that ended at these times: the narrowest still kept for their age."""
    return _LEAF_LEVELS[np.searchsorted(_LEAF_AGES, now - ends)]


def periods(
    instants: Array, levels: Array, stream_of: Array, streams: Sequence[Stream], marks: Marks
) -> tuple[Array, Array]:
    """The start and end of each instant's bucket. No bucket reaches across a mark."""
    widths = np.array(WIDTHS)[levels]
    starts = instants - instants % widths
    ends = starts + widths
    if not (by_scope := marks(int(starts.min()), int(ends.max()))):
        return starts, ends
    by_stream = np.split(np.argsort(stream_of), np.cumsum(np.bincount(stream_of))[:-1])
    for stream, own in zip(streams, by_stream, strict=True):
        if scope_marks := by_scope.get((stream.project, stream.environment)):
            cuts = np.array([0, *scope_marks, FOREVER])
            after = np.searchsorted(cuts, instants[own], side="right")
            starts[own] = np.maximum(starts[own], cuts[after - 1])
            ends[own] = np.minimum(ends[own], cuts[after])
    return starts, ends


@dataclass(frozen=True)
class Cover:
    """The buckets that make up a window, and the edges that were really used."""

    start: int
    end: int
    inside: list[Bucket]
    opened: list[Bucket]
    """The buckets that an edge cuts through, and for which their children stand."""


def cover(roots: Iterable[Bucket], start: int, end: int, children: Children) -> Cover:
    """The buckets within [start, end). An edge that cuts through a leaf moves inward."""
    buckets, opened = list(roots), []
    while start < end:
        cut = [b for b in buckets if b.first < start <= b.last or b.first < end <= b.last]
        if not cut:
            break
        gone = set(map(id, cut))
        buckets = [bucket for bucket in buckets if id(bucket) not in gone]
        found = defaultdict(list, children([bucket for bucket in cut if bucket.level]))
        for bucket in cut:
            if sum(child.spans for child in found[bucket.id]) == bucket.spans:
                buckets += found[bucket.id]
                opened.append(bucket)
                continue
            start = bucket.end if bucket.straddles(start) else start
            end = bucket.start if bucket.straddles(end) else end
    inside = [bucket for bucket in buckets if start <= bucket.first and bucket.last < end]
    return Cover(min(start, end), end, inside, opened)
