"""Adds up a window's cells, in total and for each row of the breakdown."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import msgspec
import numpy as np
from fastdigest import TDigest

from driftgate.documents.figures import ADDS_TO_TOTALS, Dimension
from driftgate.gate.metrics import SHORTEST_MS
from driftgate.kernels.compiling import Array
from driftgate.kernels.hashing import distinct, numbered
from driftgate.measure.labels import Detail, UnitPrices
from driftgate.series.cells import Cells, digest_of
from driftgate.series.fold import FindLabels
from driftgate.series.measures import BY_CODE, COST, COST_FROM_SPAN, Measure

_MOMENTS = ["count", "eligible", "weight", "weight_squares", "total", "squares"]
_FROM_SPAN = msgspec.json.encode(None)
_RATES: msgspec.json.Decoder[UnitPrices | None] = msgspec.json.Decoder(UnitPrices | None)


@dataclass(frozen=True)
class Tally:
    """One measure's samples. Counts are of real spans; the sums carry sampling weights."""

    count: int = 0
    eligible: int = 0
    """Spans that could have reported the measure."""
    weight: float = 0.0
    weight_squares: float = 0.0
    total: float = 0.0
    squares: float = 0.0
    digest: TDigest | None = None
    logs: tuple[float, float] | None = None
    """Of a sketched measure: the mean and the variance of its samples' logarithms."""

    def without(self, part: "Tally") -> "Tally":
        """This tally as if the spans of `part` had not reported the measure. It has no digest."""
        # Beside a huge weight the rest can round to nothing, but each span weighs at least 1.
        count = self.count - part.count
        weight = max(self.weight - part.weight, count)
        return Tally(
            count=count,
            eligible=self.eligible,
            weight=weight,
            weight_squares=max(self.weight_squares - part.weight_squares, weight**2 / (count or 1)),
            total=self.total - part.total,
            squares=self.squares - part.squares,
        )


NOTHING = Tally()


@dataclass(frozen=True)
class Tallies:
    """Tallies by measure name, for the whole window and for each row of its breakdown."""

    overall: dict[str, Tally] = field(default_factory=dict)
    rows: dict[tuple[Dimension, str], dict[str, Tally]] = field(default_factory=dict)
    rates: dict[str, list[UnitPrices | None]] = field(default_factory=dict)
    """By model: each set of rates that priced it. None stands for costs read from spans."""


def _tallies(cells: Cells, *, digests: bool = True) -> Iterator[Tally]:
    ranges = pairwise(cells.offsets().tolist())
    rows = zip(cells.cells[_MOMENTS].tolist(), ranges, _log_moments(cells), strict=True)
    for moments, (start, end), logs in rows:
        count, eligible, weight, weight_squares, total, squares = moments
        digest = digest_of(cells.centroids[start:end]) if digests and start < end else None
        yield Tally(
            count,
            eligible,
            weight,
            weight_squares,
            total,
            squares,
            digest,
            logs if start < end else None,
        )


def _log_moments(cells: Cells) -> Iterator[tuple[float, float]]:
    count = len(cells.cells)
    cell_of = np.repeat(np.arange(count), cells.cells["centroids"])
    logs, weights = np.log(np.maximum(cells.centroids[:, 0], SHORTEST_MS)), cells.centroids[:, 1]
    total = np.maximum(np.bincount(cell_of, weights, count), 1)
    means = np.bincount(cell_of, weights * logs, count) / total
    variances = np.bincount(cell_of, weights * (logs - means[cell_of]) ** 2, count) / total
    return zip(means.tolist(), variances.tolist(), strict=True)


def _rates(
    series: Sequence[tuple[Detail, Measure]], counts: Array
) -> dict[str, list[UnitPrices | None]]:
    """For each model, the prices that were really applied to at least one call."""
    priced: Counter[tuple[str, bytes]] = Counter()
    for (detail, measure), count in zip(series, counts.tolist(), strict=True):
        if measure is COST or measure is COST_FROM_SPAN:
            rates = msgspec.json.encode(detail.rates)
            priced[detail.model, rates] += count if measure is COST else -count
            priced[detail.model, _FROM_SPAN] += 0 if measure is COST else count
    by_model = defaultdict(list)
    for model, rates in sorted(+priced):
        by_model[model].append(_RATES.decode(rates))
    return dict(by_model)


def _series(cells: Array, find: FindLabels) -> tuple[Array, list[tuple[Detail, Measure]]]:
    """Numbers each cell's series, and lists the series. Versions that share a detail share one."""
    label_of, examples = distinct(cells["label"])
    ids = cells["label"][examples].tolist()
    labels = find(ids)
    detail_of, _ = numbered([id(labels[label].detail) for label in ids])
    series_of, examples = distinct(detail_of[label_of], cells["measure"])
    named = cells[["label", "measure"]][examples].tolist()
    return series_of, [(labels[label].detail, BY_CODE[code]) for label, code in named]


def summarise(cells: Cells, find: FindLabels, *, row_digests: bool = True) -> Tallies:
    """Merges cells into tallies. Without `row_digests` it is faster, and rows lack percentiles."""
    series_of, series = _series(cells.cells, find)
    places: list[tuple[Dimension | None, str, str] | None] = [
        (
            measure.dimension,
            getattr(detail, measure.dimension or "", ""),
            measure.name or detail.metric,
        )
        for detail, measure in series
    ]
    place_of, distinct_places = numbered(places)
    by_row = cells.merge(place_of[series_of], len(distinct_places))
    name_of, names = numbered(
        [name if not kind or ADDS_TO_TOTALS[kind] else None for kind, _, name in distinct_places]
    )
    overall = dict(zip(names, _tallies(by_row.merge(name_of, len(names))), strict=True))

    rows: dict[tuple[Dimension, str], dict[str, Tally]] = {}
    of_rows = _tallies(by_row, digests=row_digests)
    for (dimension, row, name), tally in zip(distinct_places, of_rows, strict=True):
        if dimension:
            rows.setdefault((dimension, row), {})[name] = tally
    counts = np.bincount(series_of, cells.cells["count"], len(series))
    return Tallies(overall, rows, _rates(series, counts))
