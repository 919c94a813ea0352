"""Sketches in bulk. A cell is one series in one bucket: exact moments, and t-digest centroids.

Merging digests is pooling their centroids and compressing the pool. A cell with few samples
simply holds them, so the many small cells of a busy fold never leave NumPy.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
from fastdigest import TDigest

from driftgate.kernels.compiling import Array, inlined, kernel
from driftgate.kernels.hashing import distinct
from driftgate.measure.rows import MANY, Layouts
from driftgate.series.measures import Measure

MAX_CENTROIDS = 500

CELL = np.dtype(
    [
        ("label", "<i8"),
        ("measure", "<i4"),
        ("centroids", "<i4"),
        ("count", "<i8"),
        ("eligible", "<i8"),
        ("weight", "<f8"),
        ("weight_squares", "<f8"),
        ("total", "<f8"),
        ("squares", "<f8"),
    ]
)
CELL_LAYOUTS = Layouts(CELL)


@dataclass(frozen=True)
class Cells:
    """`centroids` has a row of mean and weight for each centroid, in the order of the cells."""

    cells: Array
    centroids: Array

    @staticmethod
    def decode(cells: Sequence[bytes], centroids: Sequence[bytes]) -> "Cells":
        return Cells(
            np.frombuffer(bytearray().join(cells), CELL),
            np.frombuffer(bytearray().join(centroids), "<f8").reshape(-1, 2),
        )

    @staticmethod
    def join(parts: Sequence["Cells"]) -> "Cells":
        # As bytes, since NumPy copies records a field at a time.
        cells = np.concatenate([part.cells.view(np.uint8) for part in parts]).view(CELL)
        return Cells(cells, np.concatenate([part.centroids for part in parts]))

    def offsets(self) -> Array:
        return np.concatenate(([0], np.cumsum(self.cells["centroids"])))

    def merge(self, group: Array, groups: int) -> "Cells":
        """Merges cell `i` into cell `group[i]` of the result. A negative group drops the cell."""
        merged, centroids = np.zeros(groups, CELL), np.empty_like(self.centroids)
        _merge(self.cells, self.centroids, group, merged, centroids, np.empty(groups, np.int64))
        return _compressed(merged, centroids)

    def by_bucket(self, bucket: Array, buckets: int) -> Iterator[tuple[bytes, bytes]]:
        """Yields each bucket's blobs of cells and centroids, with one cell for each series."""
        series, examples = distinct(self.cells["label"], bucket << 16 | self.cells["measure"])
        order = np.argsort(bucket[examples], kind="stable")
        rank = np.empty_like(order)
        rank[order] = np.arange(len(order))
        merged = self.merge(rank[series], len(order))
        bounds = np.searchsorted(bucket[examples][order], np.arange(buckets + 1))
        ranges = pairwise(bounds.tolist()), pairwise(merged.offsets()[bounds].tolist())
        for (a, b), (c, d) in zip(*ranges, strict=True):
            yield merged.cells[a:b].tobytes(), merged.centroids[c:d].tobytes()


def digest_of(centroids: Array) -> TDigest:
    # NumPy sorts several times faster than the digest would, and views spare it lists of floats.
    means, weights = centroids[:, 0], centroids[:, 1]
    if (weights == 1).all():
        return TDigest.from_values(np.sort(means).data, max_centroids=MAX_CENTROIDS)
    order = np.argsort(means)
    return TDigest.from_values(means[order].data, weights[order].data, MAX_CENTROIDS)


def tally(
    measure: Measure, rows: Array, values: Array, series: Array, labels: Array
) -> tuple[Cells, Array]:
    """Tallies one measure of the rows. Returns the cells, and the number of each one's series."""
    cells = np.zeros(len(labels), CELL)
    centroids = np.empty((len(rows) if measure.sketched else 0, 2))
    cursors = np.empty(len(cells), np.int64)
    _tally(rows, values, series, measure.of, measure.unless, cells, centroids, cursors)
    cells["label"], cells["measure"] = labels, measure.code
    present = np.flatnonzero(cells["eligible"])
    return _compressed(cells.take(present), centroids), present


def _compressed(cells: Array, centroids: Array) -> Cells:
    """Reduces every cell that has more than MAX_CENTROIDS centroids to a t-digest."""
    sizes = cells["centroids"]
    ends = np.cumsum(sizes)
    parts, done = [], 0
    for cell in np.flatnonzero(sizes > MAX_CENTROIDS).tolist():
        start, end = ends[cell] - sizes[cell], ends[cell]
        kept = chain.from_iterable(digest_of(centroids[start:end]).centroids)
        parts += [centroids[done:start], np.fromiter(kept, np.float64).reshape(-1, 2)]
        sizes[cell], done = len(parts[-1]), end
    rest = centroids[done : ends[-1] if len(ends) else 0]
    return Cells(cells, np.concatenate([*parts, rest]) if parts else rest)


@inlined
def _start_cursors(cells: Array, cursors: Array) -> None:
    offset = 0
    for cell in range(len(cells)):
        cursors[cell] = offset
        offset += cells[cell]["centroids"]


@inlined
def multiplicity(rows: Array, row: int) -> int:
    """How many spans a row stands for."""
    return int(rows[row]["value"]) if rows[row]["flags"] & MANY else 1


@inlined
def _selected(flags: int, of: int, unless: int) -> bool:
    return (of == 0 or flags & of != 0) and flags & unless == 0


@kernel
def _tally(
    rows: Array,
    values: Array,
    series: Array,
    of: int,
    unless: int,
    cells: Array,
    centroids: Array,
    cursors: Array,
) -> None:
    sketched = len(centroids) > 0
    for row in range(len(rows)):
        if _selected(rows[row]["flags"], of, unless):
            cell, value, weight = cells[series[row]], values[row], np.float64(rows[row]["weight"])
            times = multiplicity(rows, row)
            cell["eligible"] += times
            if not np.isnan(value):
                cell["count"] += times
                cell["centroids"] += sketched
                cell["weight"] += times * weight
                cell["weight_squares"] += times * weight * weight
                cell["total"] += times * weight * value
                cell["squares"] += times * weight * value * value
    _start_cursors(cells, cursors)
    for row in range(len(centroids)):
        if _selected(rows[row]["flags"], of, unless) and not np.isnan(values[row]):
            at = cursors[series[row]]
            centroids[at, 0], centroids[at, 1] = values[row], rows[row]["weight"]
            cursors[series[row]] += 1


@kernel
def _merge(
    cells: Array, centroids: Array, group: Array, merged: Array, pooled: Array, cursors: Array
) -> None:
    for index in range(len(cells)):
        if group[index] >= 0:
            cell, into = cells[index], merged[group[index]]
            into["label"], into["measure"] = cell["label"], cell["measure"]
            into["centroids"] += cell["centroids"]
            into["count"] += cell["count"]
            into["eligible"] += cell["eligible"]
            into["weight"] += cell["weight"]
            into["weight_squares"] += cell["weight_squares"]
            into["total"] += cell["total"]
            into["squares"] += cell["squares"]
    _start_cursors(merged, cursors)
    source = 0
    for index in range(len(cells)):
        size = cells[index]["centroids"]
        if size < 0 or source + size > len(centroids):
            raise ValueError("a stored bucket is damaged: its cells do not match its centroids")
        if group[index] >= 0:
            at = cursors[group[index]]
            for offset in range(size):
                pooled[at + offset, 0] = centroids[source + offset, 0]
                pooled[at + offset, 1] = centroids[source + offset, 1]
            cursors[group[index]] += size
        source += size
