"""Applies what a pin learned of wander and of the daily cycle to the window being judged."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import exp, hypot, log, sqrt
from statistics import fmean

import numpy as np

from driftgate.clock import DAY, HOUR, MINUTE, SECOND, TimeRange
from driftgate.documents.baseline import Baseline, History
from driftgate.documents.figures import ADDS_TO_TOTALS, Centroid, Figure, Row, Sketch
from driftgate.gate.evidence import Evidence
from driftgate.gate.metrics import Metric, metric_of

BETWEEN_RUNS = "run"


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
            quantity: exp(fmean(map(log, levels), self._hour_weights))
            for quantity, levels in self.history.cycle.items()
        }

    def at_these_hours(self, baseline: Baseline) -> Baseline:
        """The baseline as it would be, had it been pinned at the window's time of day."""
        if not self.levels:
            return baseline
        scheduled = scheduled_operations(self.history)

        def scaled(figures: Mapping[str, Figure]) -> dict[str, Figure]:
            return {
                name: scaled_figure(figure, self.levels.get(metric.quantity, 1) if metric else 1)
                for name, figure in figures.items()
                for metric in [metric_of(name, figure)]
            }

        def of_row(row: Row) -> Row:
            if not ADDS_TO_TOTALS[row.dimension] or row.name in scheduled:
                return row
            ladders = {
                measure: [value * self.levels.get(measure, 1) for value in values]
                for measure, values in row.ladders.items()
            }
            return replace(row, metrics=scaled(row.metrics), ladders=ladders)

        def of_sketch(name: str, sketch: Sketch) -> Sketch:
            level = self.levels.get(name.removeprefix("metrics."), 1)
            return Sketch(centroids=[Centroid(m=e.m * level, c=e.c) for e in sketch.centroids])

        return replace(
            baseline,
            metrics=scaled(baseline.metrics),
            breakdown=[*map(of_row, baseline.breakdown)],
            sketches={name: of_sketch(name, each) for name, each in baseline.sketches.items()},
        )

    @cached_property
    def _hour_weights(self) -> list[float]:
        """About how much of the window's traffic fell in each hour of the day."""
        start, end = max(self.active.start, self.active.end - 7 * DAY), self.active.end + 1
        weights = [0.0] * 24
        for edge in range(start // HOUR * HOUR, end, HOUR):
            hour = edge % DAY // HOUR
            rate = self.history.quietest[hour] if self.history.quietest else None
            weights[hour] += (min(end, edge + HOUR) - max(start, edge)) * max(rate or 0, 0.01)
        return weights


def scaled_figure(figure: Figure, level: float) -> Figure:
    if level == 1 or figure.value is None:
        return figure
    return replace(
        figure,
        value=float(f"{figure.value * level:.6g}"),
        deviation=figure.deviation and figure.deviation * level,
        typical=figure.typical and figure.typical * level,
    )
