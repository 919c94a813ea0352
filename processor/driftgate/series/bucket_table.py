"""Stores and finds buckets, their sketches, and the marks at which snapshots ended.

A bucket's `due` column is when it rolls up if it is a root, and when it expires if it is a child.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    bindparam,
    delete,
    func,
    insert,
    literal_column,
    select,
    update,
)

from driftgate.clock import SECOND
from driftgate.measure.labels import Stream
from driftgate.series.buckets import TOP, Bucket, Marks, cover
from driftgate.series.cells import CELL_LAYOUTS
from driftgate.store.appender import execute_many, upsert
from driftgate.store.database import Database, in_chunks
from driftgate.store.labels import STREAM_COLUMNS
from driftgate.store.schema import buckets, marks, sketches, streams

ROOT = 0
"""The parent of a bucket that has none."""

_EXTENT = ("first_span", "last_span", "spans", "first_work", "last_work")
_FIELDS = ("level", "period_start", "period_end", *_EXTENT)
_QUERY = select(
    buckets.c.parent, buckets.c.stream, *STREAM_COLUMNS, *buckets.c[_FIELDS], buckets.c.id
).join_from(buckets, streams, buckets.c.stream == streams.c.id)
# A literal, because a partial index is not used for a value that is bound later.
_IS_ROOT = buckets.c.parent == literal_column(str(ROOT))

# These statements are built once, because building one takes longer than running it.
_IDS: Any = bindparam("ids", expanding=True)
_ROOTS = _QUERY.where(_IS_ROOT)
_ROOTS_OF_PROJECT = _ROOTS.where(
    buckets.c.stream.in_(select(streams.c.id).where(streams.c.project == bindparam("project")))
)
# The `+ 0` stops SQLite from using the level index, which would scan every root of the level.
_ROOTS_AT_LEVEL = _ROOTS.where(buckets.c.stream.in_(_IDS), buckets.c.level + 0 == bindparam("at"))
_CHILDREN = _QUERY.where(buckets.c.parent.in_(_IDS))
_DUE = (
    _ROOTS.add_columns(func.length(sketches.c.cells) + func.length(sketches.c.centroids))
    .join(sketches, buckets.c.id == sketches.c.bucket)
    .where(buckets.c.level == bindparam("at"), buckets.c.due <= bindparam("now"))
    .order_by(buckets.c.due, buckets.c.stream)
    .limit(5000)
)
_CONTENTS = select(sketches).where(sketches.c.bucket.in_(_IDS))
_MARKS = (
    select(marks)
    .where(marks.c.instant.between(bindparam("start"), bindparam("end")))
    .order_by(marks.c.instant)
)
_MARKS_OF_PROJECT = _MARKS.where(marks.c.project == bindparam("project"))
_ADD, _ADD_CONTENT = insert(buckets), insert(sketches)
_MOVE = update(buckets).where(buckets.c.id == bindparam("moved"))


class Buckets:
    """The bucket tables, as one transaction sees them."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._streams: dict[int, Stream] = {}

    def roots(self, project: str | None, environment: str | None = None) -> list[Bucket]:
        query = _ROOTS if project is None else _ROOTS_OF_PROJECT
        found = self._families(query, project=project)[ROOT]
        return [each for each in found if environment in (None, each.stream.environment)]

    def roots_at_level(self, level: int, stream_ids: Collection[int]) -> list[Bucket]:
        return [
            bucket
            for chunk in in_chunks(list(stream_ids))
            for bucket in self._families(_ROOTS_AT_LEVEL, ids=chunk, at=level)[ROOT]
        ]

    def children(self, parents: Sequence[Bucket]) -> dict[int | None, list[Bucket]]:
        found: dict[int | None, list[Bucket]] = {}
        for chunk in in_chunks([parent.id for parent in parents]):
            found |= self._families(_CHILDREN, ids=chunk)
        return found

    def due(self, now: int, size: int) -> list[Bucket]:
        """About `size` bytes of the narrowest roots that are ready to roll up."""
        for level in range(TOP):
            if rows := self._connection.execute(_DUE, {"at": level, "now": now}).all():
                break
        ready = []
        for *row, bucket_size in rows:
            if size > 0:
                ready.append(row)
                size -= bucket_size
        return self._by_parent(ready)[ROOT]

    def load(self, wanted: Sequence[Bucket]) -> None:
        """Reads the cells and centroids of those buckets that lack them."""
        by_id = {bucket.id: bucket for bucket in wanted if bucket.content is None}
        for chunk in in_chunks(list(by_id)):
            found = self._connection.execute(_CONTENTS, {"ids": chunk})
            for bucket, cells, centroids, layout in found:
                by_id[bucket].content = CELL_LAYOUTS.widen(cells, layout), centroids

    def add_roots(self, new: Sequence[Bucket]) -> None:
        """Stores buckets as roots. One that has an id replaces the stored bucket of that id.

        The others are numbered here, so the caller must hold the write lock.
        """
        if not new:
            return
        highest = self._connection.scalar(select(func.max(buckets.c.id))) or ROOT
        self.remove([bucket for bucket in new if bucket.id])
        rows, contents = [], []
        for number, bucket in enumerate(new, highest + 1):
            assert bucket.content
            bucket.id = bucket.id or number
            place = bucket.id, ROOT, bucket.stream.id, bucket.rolls_up_at()
            rows.append((*place, bucket.level, bucket.start, bucket.end, *bucket.extent))
            contents.append((bucket.id, *bucket.content, CELL_LAYOUTS.current))
        execute_many(self._connection, _ADD, ("id", "parent", "stream", "due", *_FIELDS), rows)
        execute_many(self._connection, _ADD_CONTENT, sketches.c.keys(), contents)

    def set_parents(self, moves: Sequence[tuple[Bucket, Bucket | None]]) -> None:
        """Gives each bucket a new parent. None makes it a root."""
        changes = [
            (bucket.id, parent.id, bucket.expires_as_child_at())
            if parent
            else (bucket.id, ROOT, bucket.rolls_up_at())
            for bucket, parent in moves
        ]
        execute_many(self._connection, _MOVE, ("moved", "parent", "due"), changes)

    def remove(self, doomed: Sequence[Bucket]) -> None:
        for chunk in in_chunks([bucket.id for bucket in doomed]):
            self._remove(buckets.c.id.in_(chunk))

    def expire_children(self, now: int) -> None:
        self._remove(buckets.c.due <= now, ~_IS_ROOT)

    def expire(self, before: int) -> None:
        """Deletes older buckets and marks. `before` must be a UTC midnight, so whole trees go."""
        self._remove(buckets.c.last_span < before)
        self._connection.execute(delete(marks).where(marks.c.instant < before))

    def marks(self, project: str | None = None) -> Marks:
        return partial(self._marks_between, project)

    def add_mark(self, project: str, environment: str, instant: int) -> None:
        mark = {"project": project, "environment": environment, "instant": instant}
        self._connection.execute(
            upsert(self._connection.dialect, marks).on_conflict_do_nothing(), mark
        )

    def _remove(self, *where: ColumnElement[bool]) -> None:
        doomed = select(buckets.c.id).where(*where)
        self._connection.execute(delete(sketches).where(sketches.c.bucket.in_(doomed)))
        self._connection.execute(delete(buckets).where(*where))

    def _marks_between(
        self, project: str | None, start: int, end: int
    ) -> dict[tuple[str, str], list[int]]:
        query = _MARKS if project is None else _MARKS_OF_PROJECT
        values = {"project": project, "start": start, "end": end}
        found = defaultdict(list)
        for name, environment, instant in self._connection.execute(query, values):
            found[name, environment].append(instant)
        return found

    def _families(self, query: Select[Any], **values: object) -> dict[int | None, list[Bucket]]:
        return self._by_parent(self._connection.execute(query, values).all())

    def _by_parent(self, rows: Iterable[Sequence[Any]]) -> dict[int | None, list[Bucket]]:
        known = self._streams
        families: dict[int | None, list[Bucket]] = defaultdict(list)
        for parent, stream, project, environment, version, *fields in rows:
            if stream not in known:
                known[stream] = Stream(project, environment, version)
            families[parent].append(Bucket(known[stream], *fields))
        return families


def mark_end(database: Database, project: str, environment: str, instant: int) -> int:
    """Stops buckets from ever merging across a snapshot's end. Returns the edge really used."""
    with database.write() as connection:
        buckets = Buckets(connection)
        roots = buckets.roots(project, environment)
        edge = cover(roots, 0, instant - instant % SECOND, buckets.children).end
        opened = cover(roots, 0, edge, buckets.children).opened
        removed = {bucket.id for bucket in opened}
        orphans = [child for family in buckets.children(opened).values() for child in family]
        buckets.set_parents([(child, None) for child in orphans if child.id not in removed])
        buckets.remove(opened)
        buckets.add_mark(project, environment, edge)
    return edge
