"""The trees of buckets. `due` is when a root rolls up, or when a child expires."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, insert, select, update

from driftgate.measure.labels import Stream
from driftgate.store.appender import upsert
from driftgate.store.database import in_chunks
from driftgate.store.labels import STREAM_COLUMNS
from driftgate.store.schema import buckets, marks, sketches, streams
from driftgate.windows.tiers import Bucket, Marks

ROOT = 0
"""The parent of a bucket that has none."""

_EXTENT = ("first_span", "last_span", "spans", "first_work", "last_work")
_FIELDS = ("level", "period_start", "period_end", *_EXTENT)
_QUERY = select(
    buckets.c.parent, buckets.c.stream, *STREAM_COLUMNS, *buckets.c[_FIELDS], buckets.c.id
).join_from(buckets, streams, buckets.c.stream == streams.c.id)
_IS_ROOT = buckets.c.parent == ROOT
# Arithmetic keeps SQLite from choosing the index of all roots over that of due times.
_IS_ROOT_UNINDEXED = buckets.c.parent + 0 == ROOT


class Buckets:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def roots(self, project: str | None, environment: str | None = None) -> list[Bucket]:
        own = select(streams.c.id).where(streams.c.project == project)
        own = own if environment is None else own.where(streams.c.environment == environment)
        where = [] if project is None else [buckets.c.stream.in_(own)]
        return self._families(_IS_ROOT, *where)[ROOT]

    def roots_at_level(self, level: int, stream_ids: Collection[int]) -> list[Bucket]:
        return [
            bucket
            for chunk in in_chunks(list(stream_ids))
            for bucket in self._families(
                _IS_ROOT, buckets.c.stream.in_(chunk), buckets.c.level == level
            )[ROOT]
        ]

    def children(self, parents: Sequence[Bucket]) -> dict[int | None, list[Bucket]]:
        found: dict[int | None, list[Bucket]] = {}
        for chunk in in_chunks([parent.id for parent in parents]):
            found |= self._families(buckets.c.parent.in_(chunk))
        return found

    def due(self, now: int, size: int) -> list[Bucket]:
        """About `size` bytes of the narrowest roots that are ready to roll up."""
        ready = (_IS_ROOT_UNINDEXED, buckets.c.due <= now)
        level = self._connection.scalar(select(func.min(buckets.c.level)).where(*ready))
        if level is None:
            return []
        stored = func.length(sketches.c.cells) + func.length(sketches.c.centroids)
        query = (
            select(buckets.c.id, stored)
            .join_from(buckets, sketches, buckets.c.id == sketches.c.bucket)
            .where(*ready, buckets.c.level == level)
            .order_by(buckets.c.due, buckets.c.stream)
            .limit(5000)
        )
        ids = []
        for bucket, bucket_size in self._connection.execute(query).all():
            if size > 0:
                ids.append(bucket)
                size -= bucket_size
        return self._families(buckets.c.id.in_(ids))[ROOT]

    def load(self, wanted: Sequence[Bucket]) -> None:
        """Give these buckets their content."""
        by_id = {bucket.id: bucket for bucket in wanted if bucket.content is None}
        for chunk in in_chunks(list(by_id)):
            query = select(sketches).where(sketches.c.bucket.in_(chunk))
            for bucket, cells, centroids in self._connection.execute(query):
                by_id[bucket].content = cells, centroids

    def add_roots(self, new: Sequence[Bucket]) -> None:
        """Those without an id get one. The caller's write lock makes that safe."""
        if not new:
            return
        highest = self._connection.scalar(select(func.max(buckets.c.id))) or ROOT
        self.remove([bucket for bucket in new if bucket.id])
        rows, contents = [], []
        for number, bucket in enumerate(new, highest + 1):
            assert bucket.content
            bucket.id = bucket.id or number
            values = bucket.level, bucket.start, bucket.end, *bucket.extent
            place = {"parent": ROOT, "stream": bucket.stream.id, "due": bucket.rolls_up_at()}
            rows.append({"id": bucket.id, **place, **dict(zip(_FIELDS, values, strict=True))})
            cells, centroids = bucket.content
            contents.append({"bucket": bucket.id, "cells": cells, "centroids": centroids})
        self._connection.execute(insert(buckets), rows)
        self._connection.execute(insert(sketches), contents)

    def set_parents(self, moves: Sequence[tuple[Bucket, Bucket | None]]) -> None:
        changes = [
            {
                "moved": bucket.id,
                "parent": parent.id if parent else ROOT,
                "due": bucket.expires_as_child_at() if parent else bucket.rolls_up_at(),
            }
            for bucket, parent in moves
        ]
        if changes:
            statement = update(buckets).where(buckets.c.id == bindparam("moved"))
            self._connection.execute(statement, changes)

    def remove(self, doomed: Sequence[Bucket]) -> None:
        for chunk in in_chunks([bucket.id for bucket in doomed]):
            self._remove(buckets.c.id.in_(chunk))

    def expire_children(self, now: int) -> None:
        self._remove(buckets.c.due <= now, ~_IS_ROOT_UNINDEXED)

    def expire(self, before: int) -> None:
        """`before` must be a UTC midnight, so that whole trees go."""
        self._remove(buckets.c.last_span < before)
        self._connection.execute(delete(marks).where(marks.c.instant < before))

    def marks(self, project: str | None = None) -> Marks:
        query = select(marks).order_by(marks.c.instant)
        query = query if project is None else query.where(marks.c.project == project)
        found = defaultdict(list)
        for name, environment, instant in self._connection.execute(query):
            found[name, environment].append(instant)
        return found

    def add_mark(self, project: str, environment: str, instant: int) -> None:
        mark = {"project": project, "environment": environment, "instant": instant}
        self._connection.execute(
            upsert(self._connection.dialect, marks).on_conflict_do_nothing(), mark
        )

    def _remove(self, *where: ColumnElement[bool]) -> None:
        doomed = select(buckets.c.id).where(*where)
        self._connection.execute(delete(sketches).where(sketches.c.bucket.in_(doomed)))
        self._connection.execute(delete(buckets).where(*where))

    def _families(self, *where: ColumnElement[bool]) -> dict[int | None, list[Bucket]]:
        known: dict[int, Stream] = {}
        families: dict[int | None, list[Bucket]] = defaultdict(list)
        for row in self._connection.execute(_QUERY.where(*where)).all():
            parent, stream, project, environment, version, *fields = row
            if stream not in known:
                known[stream] = Stream(project, environment, version)
            families[parent].append(Bucket(known[stream], *fields))
        return families
