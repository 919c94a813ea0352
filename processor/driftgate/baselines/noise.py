"""Measures a pin's wander and daily cycle: from its runs, or else from the scope's last week."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from driftgate.baselines.series import BlockSeries
from driftgate.baselines.wander import (
    Series,
    daily_cycle,
    never_rising,
    split_at_steps,
    wander,
    weekend,
)
from driftgate.clock import HOUR, HOURS_A_WEEK, MINUTE, hour_of_week
from driftgate.documents.baseline import Baseline
from driftgate.documents.figures import ADDS_TO_TOTALS, CaseFigures, Row
from driftgate.gate.metrics import METRICS, PER_REQUEST, Metric, Quantile
from driftgate.gate.noise import BETWEEN_RUNS, scheduled_operations, typical_key
from driftgate.gate.quantities import MUST_RULE_OUT
from driftgate.gate.typical import FEWEST_CASES, case_logs, tries_in, trimmed_mean
from driftgate.kernels.compiling import Array
from driftgate.series.reading import Block
from driftgate.series.tallies import NOTHING

LEAST_RUN_WANDER = 0.05
"""Of a timing. Two or three runs often agree by chance, and the next one is on another machine."""

_STRETCHES = {HOUR: (1, 6, 24), 10 * MINUTE: (1,), MINUTE: (1,)}
"""For each width of block, the lengths at which wander is measured, in blocks."""
_MOST_ROWS = 200
_FLAT = np.zeros(HOURS_A_WEEK)


def with_time_noise(baseline: Baseline, by_width: Mapping[int, Sequence[Block]]) -> Baseline:
    """For a service. `by_width` has the scope's recent history, in blocks of each width."""
    pin = baseline.window.range
    sources = {w: BlockSeries(baseline, b, _groups(b, pin.start), w) for w, b in by_width.items()}
    hourly = sources[HOUR]
    scheduled, pinned_hours = scheduled_operations(baseline.history), np.zeros(HOURS_A_WEEK)
    for block in by_width[HOUR]:
        if block.version in baseline.window.service_versions and block.end > pin.start:
            requests = sum(
                by_measure.get(PER_REQUEST.measure, NOTHING).count
                for (dimension, name), by_measure in block.tallies.rows.items()
                if dimension == "operation" and name not in scheduled
            )
            pinned_hours[hour_of_week(block.start)] += max(requests, 1)
    wanders: dict[str, dict[str, float]] = {}
    cycles: dict[str, Array] = {}

    def measure(key: str, series: Mapping[int, Series]) -> None:
        by_length = {
            width * blocks // MINUTE: size
            for width, each in series.items()
            for blocks in _STRETCHES[width]
            if (size := wander(each, blocks)) is not None
        }
        if by_length:
            wanders[key] = never_rising(by_length)

    def without_cycle(quantity: str, series: Mapping[int, Series]) -> dict[int, Series]:
        """Finds the quantity's cycle. Each hour is then set against the other days' like hour."""
        if not pinned_hours.any():
            return {width: split_at_steps(each) for width, each in series.items()}
        weekly = weekend(series[HOUR])
        split = {w: split_at_steps(each.less(weekly[each.hours(w)])) for w, each in series.items()}
        found = daily_cycle(split[HOUR])
        daily, predicted = found or (np.zeros(24), np.zeros(len(split[HOUR].values)))
        if found or weekly.any():
            levels = weekly + np.tile(daily, 7)
            cycles[quantity] = np.clip(levels - np.average(levels, weights=pinned_hours), -6, 6)
        return {
            width: each.less(predicted if width == HOUR else daily[each.hours(width) % 24])
            for width, each in split.items()
        }

    for metric in hourly.metrics():
        if metric.holds_typical:
            typical = {width: each.of_typical(metric) for width, each in sources.items()}
            measure(typical_key(metric), without_cycle(metric.quantity, typical))
        cycle = cycles.get(metric.quantity, _FLAT)
        totals = {width: each.of_total(metric, cycle) for width, each in sources.items()}
        if metric.is_on_log_scale and not metric.is_timing:
            measure(metric.name, without_cycle(metric.quantity, totals))
        else:
            measure(metric.name, {width: split_at_steps(each) for width, each in totals.items()})

    def row_wander(metric: Metric, row: Row) -> float:
        follows = ADDS_TO_TOTALS[row.dimension] and row.name not in scheduled
        cycle, sizes = cycles.get(metric.quantity, _FLAT) * follows, []
        for width, source in sources.items():
            series = source.of_row(metric, row)
            series = split_at_steps(series.less(cycle[series.hours(width)]))
            sizes.append(wander(series, 1) or 0)
        return max(sizes)

    busiest = {id(row) for row in sorted(baseline.breakdown, key=lambda r: -r.count)[:_MOST_ROWS]}
    rows = []
    for row in baseline.breakdown:
        metrics = dict(row.metrics)
        for name, figure in row.metrics.items() if id(row) in busiest else ():
            metric = METRICS[name]
            has_series = figure.typical or (metric.unit == "rate" and figure.value)
            if has_series and (size := row_wander(metric, row)):
                metrics[name] = replace(figure, wander=float(f"{size:.2g}"))
        rows.append(replace(row, metrics=metrics))
    factors = {quantity: _factors(levels) for quantity, levels in cycles.items()}
    history = replace(baseline.history, wander=wanders, cycle=factors)
    return replace(baseline, breakdown=rows, history=history)


def _factors(levels: Array) -> list[float]:
    """A week of them, or one day's if all days are alike."""
    factors: list[float] = np.exp(levels).round(3).tolist()
    return factors[:24] if factors[:24] * 7 == factors else factors


def _groups(blocks: Sequence[Block], pinned_from: int) -> list[int]:
    """One for each version. A pin that starts partway through one marks a change in it."""
    numbers: dict[tuple[str | None, bool], int] = {}
    keys = ((block.version, block.start >= pinned_from) for block in blocks)
    return [numbers.setdefault(key, len(numbers)) for key in keys]


def with_run_noise(baseline: Baseline, runs: Sequence[Block]) -> tuple[Baseline, list[int]]:
    """For a suite. Also returns the numbers of any runs that were left out as unlike the rest."""
    source = BlockSeries(baseline, runs, [0] * len(runs), 1)
    cases, sizes = baseline.case_figures, {}
    count = tries_in(cases)
    odd = _odd_runs(cases, count)
    kept = [run for run in range(count) if run not in odd]
    for metric in source.metrics():
        sizes[metric.name] = _between_runs(source.of_total(metric, _FLAT))
        table = _table(cases, metric.quantity, count)
        if table is not None and isinstance(metric.statistic, Quantile):
            by_run = np.quantile(table, metric.statistic.rank, axis=0)
            sizes[metric.name] = max(sizes[metric.name], float(by_run.std(ddof=1)))
        if table is not None:
            typical = _between_runs(_run_effects(table[:, kept]))
        else:
            typical = _between_runs(source.of_typical(metric)) if metric.holds_typical else 0
        key = typical_key(metric)
        sizes[key] = max(sizes.get(key, 0), typical, LEAST_RUN_WANDER * metric.is_timing)
    wanders = {key: {BETWEEN_RUNS: float(f"{size:.2g}")} for key, size in sizes.items() if size}
    history = replace(baseline.history, wander=wanders, runs=len(runs) or count)
    cases = {
        name: {
            quantity: [values[run] for run in kept] if len(values) == count else values
            for quantity, values in tries.items()
        }
        for name, tries in cases.items()
    }
    return replace(baseline, history=history, case_figures=cases), [run + 1 for run in odd]


def _table(cases: CaseFigures, quantity: str, runs: int) -> Array | None:
    """The logarithms of a quantity, with a row for each case that has it in every run."""
    rows = [logs for logs in case_logs(cases, quantity).values() if len(logs) == runs]
    return np.array(rows) if runs > 1 and len(rows) >= FEWEST_CASES else None


def _run_effects(table: Array) -> Series:
    """How far each run lies from the others, case against case."""
    runs = table.shape[1]
    found = np.array([trimmed_mean(column) for column in (table - table.mean(1, keepdims=True)).T])
    return Series(
        found[:, 0], found[:, 1] * runs / (runs - 1), np.arange(runs), np.zeros(runs, int)
    )


def _odd_runs(cases: CaseFigures, count: int) -> list[int]:
    """A run that met an outage would pass for wander, and leave the gate blind."""
    table = _table(cases, "latency", count)
    if table is None or count < 3:
        return []
    effects = _run_effects(table).values
    apart = np.abs(effects - np.median(effects))
    farthest = int(apart.argmax())
    return [farthest] if apart[farthest] > math.log1p(MUST_RULE_OUT) else []


def _between_runs(series: Series) -> float:
    if len(series.values) < 2:
        return 0
    return math.sqrt(max(0, series.values.var(ddof=1) - series.variances.mean()))
