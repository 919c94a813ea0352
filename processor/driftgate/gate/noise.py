"""Applies what a pin learned of wander and of the daily cycle to the window being judged."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import exp, hypot, log, sqrt
from statistics import fmean

import numpy as np

from driftgate.clock import DAY, HOUR, HOURS_A_WEEK, MINUTE, SECOND, TimeRange, hour_of_week
from driftgate.documents.baseline import Baseline, History
from driftgate.documents.figures import ADDS_TO_TOTALS, Centroid, Figure, Row, Sketch
from driftgate.gate.evidence import Evidence
from driftgate.gate.metrics import Metric, metric_of

BETWEEN_RUNS = "run"
_LEAST_KEPT = 0.04
"""The least share of a pinned variance that is not put down to the daily cycle."""


def typical_key(metric: Metric) -> str:
    """The name under which a history keeps the typical change of this metric's quantity."""
    return f"typical.{metric.quantity}"


def scheduled_operations(history: History) -> set[str]:
    """Those that run at hours of their own. They are judged at the hours they were pinned at."""
    return {name for name, seconds in history.absences.items() if seconds * SECOND >= 8 * HOUR}


@dataclass(frozen=True)
class Noise:
    history: History = field(default_factory=History)
    active: TimeRange = field(default_factory=lambda: TimeRange(0, HOUR))
    """From the window's first span to its last."""
    runs: int = 1
    """How many runs of a suite the window holds."""
    pin_grows: bool = False
    """True for a control, which gains samples as the candidate does."""

    def wander(self, key: str) -> float:
        """The standard deviation that wander on both sides adds to a change."""
        by_length = self.history.wander.get(key, {})
        if BETWEEN_RUNS in by_length:
            return by_length[BETWEEN_RUNS] * sqrt(1 / self.runs + 1 / max(self.history.runs, 1))
        if not by_length:
            return 0
        lengths, sizes = zip(*sorted((int(k[:-1]), v) for k, v in by_length.items()), strict=True)
        minutes = (
            max((self.active.end - self.active.start) / MINUTE, 1),
            max(self.history.minutes, 1),
        )
        current, pinned = np.interp(np.log(minutes), np.log(lengths), sizes).tolist()
        # A pin of many stretches averages their wander away.
        return hypot(current, pinned * sqrt(min(1, lengths[-1] / minutes[1])))

    def with_wander(self, metric: Metric, pinned: Evidence, own: float = 0) -> Evidence:
        """The pinned evidence with its wander. A row may have more of its own."""
        wander = max(self.wander(metric.name), own)
        if metric.is_timing:
            wander = max(wander, self.wander(typical_key(metric)))
        return replace(pinned, wander=wander) if wander else pinned

    @cached_property
    def levels(self) -> dict[str, float]:
        """Each quantity's usual level at the window's hours, as a multiple of the pinned one."""
        return {
            quantity: exp(mean) for quantity, (mean, _) in self._cycle_over(self.active).items()
        }

    def at_these_hours(self, baseline: Baseline) -> Baseline:
        """The baseline as it would be, had it been pinned at the window's time of day."""
        if not self.levels:
            return baseline
        scheduled, end = scheduled_operations(self.history), baseline.window.range.end
        pinned = self._cycle_over(TimeRange(end - self.history.minutes * MINUTE, end))
        current = self._cycle_over(self.active)

        def moves_of(figures: Mapping[str, Figure]) -> dict[str, _Move]:
            moves = {quantity: _Move(level) for quantity, level in self.levels.items()}
            for name, figure in figures.items():
                metric = metric_of(name, figure)
                if metric and metric.quantity in moves and figure.typical and figure.log_deviation:
                    # The pinned tails hold the cycle's peaks and troughs, and an hour's do not.
                    key, variance = metric.quantity, figure.log_deviation**2
                    kept = max(variance - pinned[key][1], _LEAST_KEPT * variance) + current[key][1]
                    moves[key] = _Move(self.levels[key], figure.typical, sqrt(kept / variance))
            return moves

        def moved(figures: Mapping[str, Figure], moves: Mapping[str, _Move]) -> dict[str, Figure]:
            return {
                name: moves.get(metric.quantity if metric else "", _NO_MOVE).of_figure(figure)
                for name, figure in figures.items()
                for metric in [metric_of(name, figure)]
            }

        def of_row(row: Row) -> Row:
            if not ADDS_TO_TOTALS[row.dimension] or row.name in scheduled:
                return row
            moves = moves_of(row.metrics)
            ladders = {
                measure: [*map(moves.get(measure, _NO_MOVE), values)]
                for measure, values in row.ladders.items()
            }
            return replace(row, metrics=moved(row.metrics, moves), ladders=ladders)

        def of_sketch(name: str, sketch: Sketch) -> Sketch:
            move = of_totals.get(name.removeprefix("metrics."), _NO_MOVE)
            return Sketch(centroids=[Centroid(move(each.m), each.c) for each in sketch.centroids])

        of_totals = moves_of(baseline.metrics)
        return replace(
            baseline,
            metrics=moved(baseline.metrics, of_totals),
            breakdown=[*map(of_row, baseline.breakdown)],
            sketches={name: of_sketch(name, each) for name, each in baseline.sketches.items()},
        )

    def _cycle_over(self, window: TimeRange) -> dict[str, tuple[float, float]]:
        """The mean and variance of each cycle's logarithm, over about that window's traffic."""
        start, end = max(window.start, window.end - 7 * DAY), window.end + 1
        weights = [0.0] * HOURS_A_WEEK
        for edge in range(start // HOUR * HOUR, end, HOUR) if self.history.cycle else ():
            hour = hour_of_week(edge)
            rate = self.history.quietest[hour % 24] if self.history.quietest else None
            weights[hour] += (min(end, edge + HOUR) - max(start, edge)) * max(rate or 0, 0.01)
        found = {}
        for quantity, cycle in self.history.cycle.items():
            levels = cycle * (HOURS_A_WEEK // len(cycle))
            mean = fmean(map(log, levels), weights)
            found[quantity] = mean, fmean([(log(each) - mean) ** 2 for each in levels], weights)
        return found


@dataclass(frozen=True)
class _Move:
    """Multiplies values by `level`, and their logarithms' distance from the centre by `spread`."""

    level: float
    centre: float = 1
    spread: float = 1

    def __call__(self, value: float) -> float:
        if self.spread == 1 or value <= 0:
            return value * self.level
        return self.level * self.centre * exp(self.spread * log(value / self.centre))

    def of_figure(self, figure: Figure) -> Figure:
        scaled = scaled_figure(figure, self.level)
        if self.spread == 1 or not figure.value:
            return scaled
        return replace(scaled, value=float(f"{self(figure.value):.6g}"))


_NO_MOVE = _Move(1)


def scaled_figure(figure: Figure, level: float) -> Figure:
    if level == 1 or figure.value is None:
        return figure
    return replace(
        figure,
        value=float(f"{figure.value * level:.6g}"),
        deviation=figure.deviation and figure.deviation * level,
        typical=figure.typical and figure.typical * level,
    )
