"""The typical change: on a log scale, case against case, or else operation against operation."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from math import log, sqrt
from statistics import median_low
from typing import Literal

import numpy as np

from driftgate.documents.baseline import Baseline
from driftgate.documents.figures import ABSENT, CaseFigures, Figures
from driftgate.gate.evidence import Evidence, of_row, of_window
from driftgate.gate.intervals import normal_score, student_score
from driftgate.gate.metrics import SHORTEST_MS, Metric, typical_holder
from driftgate.gate.mix import LEAST_PAIRED_SHARE, operations
from driftgate.gate.noise import Noise, typical_key

FEWEST_CASES = 8
_TRIMMED = 0.1
_PRIOR_SAMPLES = 5
"""An operation's own spread is pulled toward that of all operations, as if by this many samples."""


@dataclass(frozen=True)
class Change:
    """A difference of logarithms, and the parts of its variance."""

    size: float
    of_pin: float
    of_window: float
    freedom: float
    by: Literal["case", "operation", "total"]
    of_wander: float = 0

    def margin(self, risk: float) -> float:
        """How far the true change may be from this one, in one direction, except by that risk."""
        sampling = student_score(risk, max(self.freedom, 3)) ** 2 * (self.of_pin + self.of_window)
        return sqrt(sampling + normal_score(risk) ** 2 * self.of_wander)

    def grown(self, pin: float, window: float) -> "Change":
        """The same, had each side that many times its samples."""
        return replace(self, of_pin=self.of_pin / pin, of_window=self.of_window / window)


@dataclass(frozen=True)
class _Logs:
    mean: float
    variance: float
    count: float


def typical_change(
    metric: Metric, baseline: Baseline, figures: Figures, left_out: Collection[str], noise: Noise
) -> Change | None:
    """None where a quantity has no typical value apart from its own figure."""
    change = (
        None if left_out else _by_case(metric.quantity, baseline.case_figures, figures.case_figures)
    )
    if change is None and metric.is_timing:
        change = _by_operation(typical_holder(metric), baseline, figures, left_out)
    if change is None:
        return None
    key = typical_key(metric)
    return replace(
        change, size=change.size - log(noise.cycle(key)), of_wander=noise.wander(key) ** 2
    )


def case_logs(cases: CaseFigures, quantity: str) -> dict[str, list[float]]:
    """The logarithm of each try, for the cases that have the quantity."""
    return {
        name: logs
        for name, tries in cases.items()
        if (logs := [log(value) for value in tries.get(quantity, ()) if value > 0])
    }


def tries_in(cases: CaseFigures) -> int:
    """How many runs these cases come from: the usual number of a case's tries."""
    return median_low([max(map(len, tries.values()), default=1) for tries in cases.values()] or [1])


def trimmed_mean(values: Sequence[float]) -> tuple[float, float]:
    """The mean without the highest and lowest tenth, and its variance (Tukey and McLaughlin)."""
    ordered, cut = np.sort(values), int(_TRIMMED * len(values))
    kept = ordered[cut : len(values) - cut]
    spread = np.clip(ordered, kept[0], kept[-1]).var(ddof=1)
    return float(kept.mean()), float(spread * len(values) / len(kept) ** 2)


def _by_case(quantity: str, pinned: CaseFigures, current: CaseFigures) -> Change | None:
    before, after = case_logs(pinned, quantity), case_logs(current, quantity)
    names = [name for name in after if name in before]
    if len(names) < max(FEWEST_CASES, LEAST_PAIRED_SHARE * len(after)):
        return None
    size, variance = trimmed_mean([_mean(after[name]) - _mean(before[name]) for name in names])
    weights = [_mean([1 / len(side[name]) for name in names]) for side in (before, after)]
    of_pin = variance * weights[0] / sum(weights)
    return Change(size, of_pin, variance - of_pin, len(names) * (1 - 2 * _TRIMMED) - 1, "case")


def _by_operation(
    metric: Metric, baseline: Baseline, figures: Figures, left_out: Collection[str]
) -> Change | None:
    before, after = (
        {
            name: logs
            for name, row in operations(metric, side.breakdown).items()
            if name not in left_out
            and (logs := _logs(of_row(metric, row.metrics[metric.name], row)))
        }
        for side in (baseline, figures)
    )
    come_and_go = baseline.history.absences.keys() - before.keys()
    count = sum(each.count for name, each in after.items() if name not in come_and_go)
    paired = {name: each for name, each in after.items() if name in before}
    is_paired = paired and sum(each.count for each in paired.values()) >= LEAST_PAIRED_SHARE * count
    if is_paired and (change := _weighed(before, paired)):
        return change
    if left_out:
        return None
    pinned, current = (
        _logs(of_window(metric, side.metrics.get(metric.name, ABSENT), side.sketches))
        for side in (baseline, figures)
    )
    change = _weighed({"": pinned}, {"": current}) if pinned and current else None
    return change and replace(change, by="total")


def _weighed(before: Mapping[str, _Logs], after: Mapping[str, _Logs]) -> Change | None:
    """The mean change of the operations, in the window's proportions."""

    def squares(name: str) -> tuple[float, float]:
        sides = before[name], after[name]
        return sum(s.variance * (s.count - 1) for s in sides), sum(s.count - 1 for s in sides)

    own = {name: squares(name) for name in after}
    freedom = sum(count for _, count in own.values())
    if freedom < 1:
        return None
    usual = sum(total for total, _ in own.values()) / freedom
    count = sum(each.count for each in after.values())
    size = of_pin = of_window = 0.0
    for name, now in after.items():
        share, (total, samples) = now.count / count, own[name]
        variance = (total + _PRIOR_SAMPLES * usual) / (samples + _PRIOR_SAMPLES)
        size += share * (now.mean - before[name].mean)
        of_pin += share**2 * variance / before[name].count
        # A window that has become more varied says less, however steady the pin was.
        of_window += share**2 * max(variance, now.variance) / now.count
    return Change(size, of_pin, of_window, freedom, "operation")


def _logs(evidence: Evidence) -> _Logs | None:
    figure = evidence.figure
    if figure.typical and figure.log_deviation is not None:
        return _Logs(log(figure.typical), figure.log_deviation**2, evidence.count)
    if not evidence.values:
        return None
    # A version 1 baseline has only the ranked samples.
    logs, masses = np.log(np.maximum(evidence.values, SHORTEST_MS)), evidence.masses()
    mean = float(masses @ logs)
    return _Logs(mean, float(masses @ (logs - mean) ** 2), evidence.count)


def _mean(values: Sequence[float]) -> float:
    return sum(values) / len(values)
