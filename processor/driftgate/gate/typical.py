"""The typical change: on a log scale, case against case, or else operation against operation."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from math import log, sqrt
from statistics import median_low
from typing import Literal

import numpy as np

from driftgate.documents.baseline import Baseline
from driftgate.documents.figures import ABSENT, CaseFigures, Figures
from driftgate.gate.evidence import Evidence, of_row, of_window
from driftgate.gate.intervals import normal_score, student_score
from driftgate.gate.metrics import SHORTEST_MS, Metric, has_client_errors, typical_holder
from driftgate.gate.mix import LEAST_PAIRED_SHARE, operations
from driftgate.gate.noise import Noise, typical_key

FEWEST_CASES = 8
_TRIMMED = 0.1
_PRECISE_ENOUGH = 0.06
_FEWEST_TO_TRIM = 25
_MIDDLE = np.linspace(0.205, 0.795, 60)
_ORDINARY_VARIANCE = 0.25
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
    return replace(change, of_wander=noise.wander(typical_key(metric)) ** 2)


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
            name: of_row(metric, row.metrics[metric.name], row)
            for name, row in operations(metric, side.breakdown).items()
            if name not in left_out
        }
        for side in (baseline, figures)
    )
    come_and_go = baseline.history.absences.keys() - before.keys()
    count = sum(each.count for name, each in after.items() if name not in come_and_go)
    pairs = [(before[name], each) for name, each in after.items() if name in before]
    if sum(now.count for _, now in pairs) >= LEAST_PAIRED_SHARE * count and (found := _of(pairs)):
        return found
    if baseline.version == 1 and has_client_errors(figures.metrics):
        return None  # It timed those replies, and a few fast ones move a mean of logarithms far.
    pinned, current = (
        of_window(metric, side.metrics.get(metric.name, ABSENT), side.sketches)
        for side in (baseline, figures)
    )
    change = None if left_out else _of([(pinned, current)])
    return change and replace(change, by="total")


def _of(pairs: Sequence[tuple[Evidence, Evidence]]) -> Change | None:
    """The mean change of logarithms, unless long tails make a trimmed mean much the surer."""
    plain = _weighed([(_logs(before), _logs(after)) for before, after in pairs], by_noise=False)
    if plain is None or plain.of_pin + plain.of_window < _PRECISE_ENOUGH**2:
        return plain
    robust = _weighed([_trimmed(*pair) for pair in pairs], by_noise=True)
    is_surer = robust and robust.of_pin + robust.of_window < (plain.of_pin + plain.of_window) / 2
    return robust if is_surer else plain


def _weighed(
    pairs: Sequence[tuple[_Logs | None, _Logs | None]], *, by_noise: bool
) -> Change | None:
    """Operations count in the window's proportions. With `by_noise`, erratic ones count less."""
    known = [(before, after) for before, after in pairs if before and after]
    squares = [sum(side.variance * (side.count - 1) for side in pair) for pair in known]
    freedoms = [sum(side.count - 1 for side in pair) for pair in known]
    if sum(freedoms) < 1:
        return None
    usual = sum(squares) / sum(freedoms)
    size = of_pin = of_window = total = 0.0
    for (before, after), own, freedom in zip(known, squares, freedoms, strict=True):
        variance = (own + _PRIOR_SAMPLES * usual) / (freedom + _PRIOR_SAMPLES)
        weight = after.count / (variance + _ORDINARY_VARIANCE if by_noise else 1)
        total += weight
        size += weight * (after.mean - before.mean)
        of_pin += weight**2 * variance / before.count
        # A window that has become more varied says less, however steady the pin was.
        of_window += weight**2 * max(variance, after.variance) / after.count
    return Change(size / total, of_pin / total**2, of_window / total**2, sum(freedoms), "operation")


def _trimmed(before: Evidence, after: Evidence) -> tuple[_Logs | None, _Logs | None]:
    """Both sides without their highest and lowest fifth, if both have the samples for that."""
    if not all(side.values and side.count >= _FEWEST_TO_TRIM for side in (before, after)):
        return _logs(before), _logs(after)

    def trimmed(side: Evidence) -> _Logs:
        logs = np.interp(_MIDDLE, side.shares, np.log(np.maximum(side.values, SHORTEST_MS)))
        winsorised = logs[np.clip(np.arange(-20, 80), 0, 59)]
        return _Logs(float(logs.mean()), float(winsorised.var()) / 0.6**2, side.count)

    return trimmed(before), trimmed(after)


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
