"""What one snapshot of the store holds: buckets, and rows that are not yet folded."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from sqlalchemy import Connection

from driftgate.grant import EVERYTHING, Grant
from driftgate.measure.labels import Stream
from driftgate.series.bucket_table import Buckets
from driftgate.series.buckets import FOREVER, Bucket, cover
from driftgate.series.fold import Unfolded, cells_of
from driftgate.series.tallies import Tallies, summarise
from driftgate.store import journal, labels, rejections
from driftgate.store.rejections import Rejection

_WINDOWS_REMEMBERED = 4  # One answer asks for the same several times, each through every version.


@dataclass(frozen=True)
class Activity:
    project: str
    environment: str
    version: str
    first: int
    last: int
    """When it was at work. Health probes show only that a version has started, so one that sent
    nothing else counts as of its first span ever."""
    works: bool
    last_span: int
    spans: int


@dataclass(frozen=True)
class Measured:
    start: int
    end: int
    tallies: Tallies


class Reader:
    """Windows are [start, end). An edge that is no longer known exactly moves inward."""

    def __init__(self, connection: Connection, now: int, grant: Grant = EVERYTHING) -> None:
        self._connection, self._now, self._grant = connection, now, grant
        self._buckets = Buckets(connection)
        self._find_labels = partial(labels.find, connection)
        self._roots_by_project: dict[str, list[Bucket]] = {}
        self._has_every_project = False
        self._children_by_parent: dict[int | None, list[Bucket]] = {}
        self._activity: dict[tuple[str | None, int, int], list[Activity]] = {}

    def activity(self, project: str | None, start: int = 0, end: int = FOREVER) -> list[Activity]:
        """Each stream that has spans in the window."""
        if (key := (project, start, end)) not in self._activity:
            if len(self._activity) >= _WINDOWS_REMEMBERED:
                self._activity.clear()
            self._activity[key] = self._find_activity(*key)
        return self._activity[key]

    def _find_activity(self, project: str | None, start: int, end: int) -> list[Activity]:
        by_stream: dict[Stream, list[Bucket]] = defaultdict(list)
        for bucket in self._roots(project):
            by_stream[bucket.stream].append(bucket)
        found = []
        for stream, roots in by_stream.items():
            touching = [bucket for bucket in roots if bucket.last >= start and bucket.first < end]
            if touching and (inside := cover(touching, start, end, self._children).inside):
                found.append(_activity(stream, inside, roots))
        return found

    def tallies(
        self,
        project: str,
        environment: str,
        versions: Collection[str],
        start: int,
        end: int,
        *,
        row_digests: bool = True,
    ) -> Measured:
        wanted = set(versions)
        roots = (
            bucket
            for bucket in self._roots(project)
            if bucket.last >= start and bucket.first < end
            if bucket.stream.environment == environment and bucket.stream.version in wanted
        )
        window = cover(roots, start, end, self._children)
        stored = [bucket for bucket in window.inside if bucket.id]
        self._buckets.load(stored)
        cells = cells_of(window.inside)
        for bucket in stored:  # One reading may go through every project.
            bucket.content = None
        tallies = summarise(cells, self._find_labels, row_digests=row_digests)
        return Measured(window.start, window.end, tallies)

    def rejections(self, project: str | None) -> list[Rejection]:
        found = rejections.read(self._connection, project)
        return [each for each in found if self._grant.covers(each.project)]

    def _children(self, parents: Sequence[Bucket]) -> dict[int | None, list[Bucket]]:
        """One answer goes down the same edges several times."""
        known = self._children_by_parent
        if unknown := [parent for parent in parents if parent.id not in known]:
            known |= {parent.id: [] for parent in unknown} | self._buckets.children(unknown)
        return {parent.id: known[parent.id] for parent in parents}

    @cached_property
    def _unfolded(self) -> Unfolded:
        return Unfolded.of(journal.read(self._connection), self._find_labels)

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


def _activity(stream: Stream, inside: list[Bucket], ever: list[Bucket]) -> Activity:
    first, last = min(b.first_work for b in inside), max(b.last_work for b in inside)
    works = first <= last
    if not works:
        first = last = min(bucket.first for bucket in ever)
    names = stream.project, stream.environment, stream.version
    spans = sum(bucket.spans for bucket in inside)
    return Activity(*names, first, last, works, max(bucket.last for bucket in inside), spans)
