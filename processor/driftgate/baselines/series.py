"""Turns blocks of history into one series for each figure, compared with the pin like with like."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from driftgate.baselines.wander import Series
from driftgate.clock import hour_of_week
from driftgate.documents.baseline import Baseline
from driftgate.documents.figures import ABSENT, Figure, Row
from driftgate.gate.evidence import of_row
from driftgate.gate.metrics import PER_REQUEST, Metric, Quantile, Rate, metric_of
from driftgate.gate.mix import LEAST_PAIRED_SHARE, operations, usage_factor
from driftgate.gate.noise import scheduled_operations
from driftgate.kernels.compiling import Array
from driftgate.series.figures import block_metrics
from driftgate.series.reading import Block
from driftgate.series.tallies import NOTHING, Tallies, Tally

_FEWEST_SAMPLES = 5
_GRID_POINTS = 400

Point = tuple[float, float] | None
"""A block's value, and its variance from sampling."""


class BlockSeries:
    def __init__(
        self, baseline: Baseline, blocks: Sequence[Block], groups: Sequence[int], width: int
    ):
        self._baseline, self._blocks = baseline, blocks
        self._slots = np.array([block.start // width for block in blocks], np.int64)
        self._scheduled = scheduled_operations(baseline.history)
        self._groups = np.array(groups, np.int64)
        self._totals = [block_metrics(block.tallies, None) for block in blocks]

    def metrics(self) -> Iterator[Metric]:
        for name, figure in self._baseline.metrics.items():
            if figure.value is not None and (metric := metric_of(name, figure)):
                yield metric

    def of_total(self, metric: Metric, cycle: Array) -> Series:
        """`cycle` is the logarithm of the level to expect in each hour of the week."""
        pinned, expected = self._baseline.metrics[metric.name], self._expected(metric)
        return self._series(
            _point(
                metric,
                pinned,
                totals.get(metric.name, ABSENT),
                block.tallies,
                expected(block.tallies, math.exp(cycle[hour_of_week(block.start)])),
            )
            for block, totals in zip(self._blocks, self._totals, strict=True)
        )

    def of_typical(self, metric: Metric) -> Series:
        rows = operations(metric, self._baseline.breakdown) if metric.by_operation else {}
        pinned = {
            name: row.metrics[metric.name]
            for name, row in rows.items()
            if name not in self._scheduled
        }
        total = self._baseline.metrics[metric.name]

        def point(tallies: Tallies) -> Point:
            parts = [
                (pinned[n], t) for n, t in _by_operation(tallies, metric).items() if n in pinned
            ]
            overall = tallies.overall.get(metric.measure, NOTHING)
            return _typical_point(parts if pinned else [(total, overall)])

        return self._series(point(block.tallies) for block in self._blocks)

    def of_row(self, metric: Metric, row: Row) -> Series:
        """Of a row's typical timing, or of its error rate."""
        pinned = row.metrics[metric.name]

        def point(tallies: Tallies) -> Point:
            tally = tallies.rows.get((row.dimension, row.name), {}).get(metric.measure, NOTHING)
            if metric.is_timing:
                return _typical_point([(pinned, tally)])
            if tally.count < _FEWEST_SAMPLES:
                return None
            return tally.total / tally.weight, _rate_variance(pinned, tally.count)

        return self._series(point(block.tallies) for block in self._blocks)

    def _series(self, points: Iterator[Point]) -> Series:
        found = np.array([point or (np.nan, np.nan) for point in points]).reshape(-1, 2)
        whole = Series(found[:, 0], found[:, 1], self._slots, self._groups)
        return whole.where(np.isfinite(found).all(axis=1))

    def _expected(self, metric: Metric) -> Callable[[Tallies, float], float | None]:
        """What the pin's operations would give in a block's proportions, at its hour's level."""
        rows = operations(metric, self._baseline.breakdown) if metric.by_operation else {}
        parts = [of_row(metric, row.metrics[metric.name], row) for row in rows.values()]
        statistic, whole = metric.statistic, self._baseline.metrics[metric.name].value or 0
        if self._baseline.metrics[metric.name].request_deviation is not None:
            return lambda tallies, level: (
                whole
                * usage_factor(
                    metric,
                    self._baseline.breakdown,
                    {
                        name: each.count
                        for name, each in _by_operation(tallies, PER_REQUEST).items()
                    },
                )
            )
        if len(rows) < 2 or (isinstance(statistic, Quantile) and not all(p.values for p in parts)):
            return lambda tallies, level: whole * level
        follows = np.array([name not in self._scheduled for name in rows])
        if isinstance(statistic, Quantile):
            pooled = np.concatenate([part.values for part in parts])
            grid = np.unique(np.quantile(pooled, np.linspace(0, 1, _GRID_POINTS)))
            table = np.array([np.interp(grid, p.values, p.shares, 0, 1) for p in parts])

        def expected(tallies: Tallies, level: float) -> float | None:
            sent = _by_operation(tallies, metric)
            counts = np.array([sent.get(name, NOTHING).count for name in rows])
            if counts.sum() <= LEAST_PAIRED_SHARE * sum(each.count for each in sent.values()):
                return None
            shares = counts / counts.sum()
            if not isinstance(statistic, Quantile):
                return float(shares @ [part.figure.value or 0 for part in parts])
            below = (
                np.interp(grid / level, grid, shares * follows @ table) + shares * ~follows @ table
            )
            return float(np.interp(statistic.rank, below, grid))

        return expected


def _by_operation(tallies: Tallies, metric: Metric) -> dict[str, Tally]:
    return {
        name: tally
        for (dimension, name), by_measure in tallies.rows.items()
        if dimension == "operation" and (tally := by_measure.get(metric.measure, NOTHING)).count
    }


def _typical_point(parts: Sequence[tuple[Figure, Tally]]) -> Point:
    size = variance = count = 0.0
    for pinned, tally in parts:
        if pinned.typical and tally.logs:
            size += tally.count * (tally.logs[0] - math.log(pinned.typical))
            alike = pinned.samples / (pinned.effective or pinned.samples)
            variance += tally.count * alike * (pinned.log_deviation or 0) ** 2
            count += tally.count
    return (size / count, variance / count**2) if count >= _FEWEST_SAMPLES else None


def _point(
    metric: Metric,
    pinned: Figure,
    figure: Figure,
    tallies: Tallies,
    expected: float | None,
) -> Point:
    value = figure.value
    if value is None or expected is None or figure.samples < _FEWEST_SAMPLES:
        return None
    count = figure.samples * (pinned.effective or pinned.samples) / pinned.samples
    if isinstance(metric.statistic, Rate):
        return value - expected, _rate_variance(pinned, count)
    if not isinstance(metric.statistic, Quantile):
        error = (pinned.deviation or 0) / math.sqrt(count)
        if pinned.request_deviation is not None:
            requests = tallies.overall.get(PER_REQUEST.measure, NOTHING).count
            error = expected * pinned.request_deviation / math.sqrt(max(requests, 1))
        low, high = expected - error, expected + error
    else:
        rank, digest = metric.statistic.rank, tallies.overall[metric.measure].digest
        step = math.sqrt(rank * (1 - rank) / count)
        if digest is None or rank + step >= 1:
            return None
        low, high = digest.quantile(max(rank - step, 0)), digest.quantile(rank + step)
    if not metric.is_on_log_scale:
        return value - expected, ((high - low) / 2) ** 2
    if min(value, expected, low) <= 0:
        return None
    return math.log(value / expected), (math.log(high / low) / 2) ** 2


def _rate_variance(pinned: Figure, count: float) -> float:
    rate = pinned.value or 0
    return max(rate * (1 - rate), 1 / pinned.samples) / count
