"""Applies what a pin learned of wander and of the daily cycle to the window being judged."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from math import exp, hypot, log, sqrt
from statistics import fmean

import numpy as np

from driftgate.clock import DAY, HOUR, MINUTE, TimeRange
from driftgate.documents.baseline import History
from driftgate.gate.evidence import Evidence
from driftgate.gate.metrics import Metric

BETWEEN_RUNS = "run"


def typical_key(metric: Metric) -> str:
    """The name under which a history keeps the typical change of this metric's quantity."""
    return f"typical.{metric.quantity}"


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

    def cycle(self, key: str) -> float:
        """The level to expect at the window's hours of the day, as a multiple of the pinned one."""
        levels = self.history.cycle.get(key)
        return exp(fmean(map(log, levels), self._hour_weights)) if levels else 1

    def expected(self, metric: Metric, pinned: Evidence, own_wander: float = 0) -> Evidence:
        """The pinned evidence at the window's hours, with its wander. A row may have its own."""
        if not self.history.wander:
            return pinned
        wander = max(self.wander(metric.name), own_wander)
        if metric.is_timing:
            wander = max(wander, self.wander(typical_key(metric)))
        return replace(pinned.scaled(self.cycle(metric.name)), wander=wander)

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
