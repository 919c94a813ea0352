"""Reads what a scope sent, from the buckets and from the rows that are not yet folded."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import attrgetter

from sqlalchemy import Connection

from driftgate.clock import HOUR, TimeRange, to_datetime
from driftgate.documents.figures import Figure, Figures, Scope, Source, Window
from driftgate.grant import EVERYTHING, Grant
from driftgate.measure.labels import Stream
from driftgate.series.bucket_table import Buckets
from driftgate.series.buckets import FOREVER, Bucket, Cover, cover
from driftgate.series.figures import make_figures, make_totals, overall_metrics
from driftgate.series.fold import Unfolded, cells_of
from driftgate.series.tallies import Tallies, summarise
from driftgate.store import journal, labels, rejections
from driftgate.store.rejections import Rejection

_EXTENT = attrgetter("first", "last", "spans", "first_work", "last_work")


@dataclass(frozen=True, slots=True)
class Slot:
    """What one version of a scope sent over some time. Times are when spans ended."""

    stream: Stream
    first: int
    last: int
    spans: int
    first_work: int
    last_work: int
    """The same times, leaving out health probes and other spans that no metric reads."""

    @property
    def version(self) -> str:
        return self.stream.version

    @property
    def scope(self) -> Scope:
        return Scope(self.stream.project, self.stream.environment)

    @property
    def works(self) -> bool:
        return self.first_work <= self.last_work


def joined(slots: Iterable[Slot | Bucket]) -> list[Slot]:
    """One slot for each stream, covering all of these."""
    by_stream: dict[int, list[Slot | Bucket]] = defaultdict(list)
    for slot in slots:
        by_stream[slot.stream.id].append(slot)
    return [
        Slot(own[0].stream, min(first), max(last), sum(spans), min(began), max(ended))
        for own in by_stream.values()
        for first, last, spans, began, ended in [zip(*map(_EXTENT, own), strict=True)]
    ]


@dataclass(frozen=True)
class Block:
    """The tallies of a window, with the edges that were really used."""

    start: int
    end: int
    tallies: Tallies
    version: str | None = None
    """Set if it holds one version's spans."""


class Reader:
    """Reads one snapshot of the store. An edge that is no longer known exactly moves inward."""

    def __init__(self, connection: Connection, now: int, grant: Grant = EVERYTHING) -> None:
        self.connection, self._now, self._grant = connection, now, grant
        self._buckets = Buckets(connection)
        self._find_labels = partial(labels.find, connection)
        self._roots_by_project: dict[str, list[Bucket]] = {}
        self._has_every_project = False
        self._children_by_parent: dict[int | None, list[Bucket]] = {}

    def senders(self, project: str | None, start: int = 0, end: int = FOREVER) -> list[Slot]:
        """One slot for each stream that has spans in the window."""
        by_stream: dict[Stream, list[Bucket]] = defaultdict(list)
        for bucket in self._roots(project):
            if bucket.last >= start and bucket.first < end:
                by_stream[bucket.stream].append(bucket)
        covers = (cover(roots, start, end, self._children) for roots in by_stream.values())
        return joined(bucket for each in covers for bucket in each.inside)

    def slots(self, project: str, should_open: Callable[[Bucket], bool]) -> list[Slot]:
        """A project's whole history, in order. It is finer wherever `should_open` asks."""
        buckets = self._opened(self._roots(project), should_open)
        slots = (Slot(bucket.stream, *bucket.extent) for bucket in buckets)
        return sorted(slots, key=lambda slot: slot.first)

    def figures(self, source: Source, window: TimeRange, versions: list[str]) -> Figures:
        """The figures of these versions together, over a window."""
        block = self.tallies(source.scope, versions, window)
        edges = Window(
            period=window.period,
            start=to_datetime(block.start) if window.start else None,
            end=to_datetime(block.end),
            service_versions=versions,
        )
        return make_figures(block.tallies, source, edges)

    def metrics(self, scope: Scope, window: TimeRange, versions: list[str]) -> dict[str, Figure]:
        """Only the totals of `figures`, which are much cheaper to make."""
        tallies = self.tallies(scope, versions, window, row_digests=False).tallies
        return overall_metrics(tallies, make_totals(tallies))

    def tallies(
        self,
        scope: Scope,
        versions: Collection[str],
        window: TimeRange,
        *,
        row_digests: bool = True,
    ) -> Block:
        if window.start >= window.end:
            return Block(window.end, window.end, Tallies())
        found = self._cover(scope, versions, window)
        return Block(found.start, found.end, self._summarise(found.inside, row_digests))

    def blocks(
        self,
        scope: Scope,
        versions: Collection[str],
        window: TimeRange,
        width: int = HOUR,
        *,
        row_digests: bool = True,
    ) -> Iterator[Block]:
        """The tallies of each hour, or other `width`, of each of these versions."""
        found = self._cover(scope, versions, window)
        by_start = defaultdict(list)
        for bucket in self._opened(found.inside, lambda b: b.first // width != b.last // width):
            by_start[bucket.first // width * width, bucket.stream.version].append(bucket)
        for (start, version), buckets in sorted(by_start.items()):
            end = max(start + width, *(bucket.last + 1 for bucket in buckets))
            yield Block(
                max(start, found.start),
                min(end, found.end),
                self._summarise(buckets, row_digests),
                version,
            )

    def _cover(self, scope: Scope, versions: Collection[str], window: TimeRange) -> Cover:
        wanted = set(versions)
        roots = (
            bucket
            for bucket in self._roots(scope.project)
            if bucket.last >= window.start and bucket.first < window.end
            if bucket.stream.environment == scope.environment and bucket.stream.version in wanted
        )
        return cover(roots, window.start, window.end, self._children)

    def _summarise(self, buckets: list[Bucket], row_digests: bool = True) -> Tallies:
        stored = [bucket for bucket in buckets if bucket.id]
        self._buckets.load(stored)
        cells = cells_of(buckets)
        for bucket in stored:  # One reader may go through every project, so it must not keep them.
            bucket.content = None
        return summarise(cells, self._find_labels, row_digests=row_digests)

    def _opened(self, buckets: list[Bucket], should_open: Callable[[Bucket], bool]) -> list[Bucket]:
        """Replaces the chosen buckets with their children, for as far down as those are kept."""
        kept: list[Bucket] = []
        while buckets:
            parents: list[Bucket] = []
            for bucket in buckets:
                (parents if bucket.level and should_open(bucket) else kept).append(bucket)
            found, buckets = self._children(parents), []
            for parent in parents:
                if sum(child.spans for child in found[parent.id]) == parent.spans:
                    buckets += found[parent.id]
                else:
                    kept.append(parent)
        return kept

    def rejections(self, project: str | None) -> list[Rejection]:
        found = rejections.read(self.connection, project)
        return [each for each in found if self._grant.covers(each.project)]

    def _children(self, parents: Sequence[Bucket]) -> dict[int | None, list[Bucket]]:
        """Remembered, because one answer goes down the same edges several times."""
        known = self._children_by_parent
        if unknown := [parent for parent in parents if parent.id not in known]:
            known |= {parent.id: [] for parent in unknown} | self._buckets.children(unknown)
        return {parent.id: known[parent.id] for parent in parents}

    @cached_property
    def _unfolded(self) -> Unfolded:
        return Unfolded.of(journal.read(self.connection), self._find_labels)

    def _roots(self, project: str | None) -> list[Bucket]:
        self._grant.require_project(project)
        if project is None and self._grant.projects:
            return [bucket for each in self._grant.projects for bucket in self._roots(each)]
        known = self._roots_by_project
        if not self._has_every_project and project not in known:
            unfolded = self._unfolded if project is None else self._unfolded.in_project(project)
            leaves, _ = unfolded.fold(self._now, self._buckets.marks(project))
            found: dict[str, list[Bucket]] = {} if project is None else {project: []}
            for bucket in (*self._buckets.roots(project), *leaves):
                found.setdefault(bucket.stream.project, []).append(bucket)
            known |= found
            self._has_every_project = project is None
        if project is None:
            return [bucket for roots in known.values() for bucket in roots]
        return known.get(project, [])
