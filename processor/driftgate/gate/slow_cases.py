"""Finds the single cases that have become far slower or dearer than their own noise allows."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import exp, log, sqrt
from statistics import fmean, median

import numpy as np

from driftgate.documents.figures import CaseFigures
from driftgate.documents.reasons import because
from driftgate.documents.result import RowFinding
from driftgate.gate.findings import Judged
from driftgate.gate.policy import Rule
from driftgate.gate.typical import FEWEST_CASES, case_logs

_LATENCY, _COST = "latency", "cost_per_request_usd"
_FAR = log(1.8)
_SUSPECT, _SURE = 2.3, 3.5
"""In standard deviations of the case's own noise."""
_LEAST_NOISE = 0.05
_HEAVY_TAILS = 4.5
"""The kurtosis above which pinned tries show that single cases do leap by chance."""
_BEYOND_LEAPS, _FAR_BEYOND_LEAPS = 1.5, 3
"""In multiples of the largest leap that any case has made by chance."""
_LEAST_MS = 20
_TRIES_THAT_PROVE = 3


@dataclass(frozen=True)
class _Rise:
    before: float
    after: float
    tries: tuple[int, int]
    size: float
    """On a log scale, beyond what all cases rose by."""
    least: float
    """The same, of its lowest try."""
    score: float
    is_no_leap: bool
    """Whether the pinned tries never leapt nearly so far."""
    dwarfs_every_leap: bool


def judge_slow_cases(
    pinned: CaseFigures, current: CaseFigures, rules: Mapping[str, Rule]
) -> list[Judged]:
    """`rules` is by quantity. A rise that is far but unproven is listed as noise."""
    rises = {q: _rises(pinned, current, q) for q in (_LATENCY, _COST) if q in rules}
    found = []
    for quantity, by_case in rises.items():
        rule = rules[quantity]
        for name, rise in by_case.items():
            is_small = quantity == _LATENCY and rise.after - rise.before < _LEAST_MS
            if rise.size < _FAR or rise.score < _SUSPECT or is_small:
                continue
            if rule.allows(rise.before, rise.after):
                continue
            is_sure = _is_sure(rises.get(_LATENCY, {}).get(name), rises.get(_COST, {}).get(name))
            finding = RowFinding(
                metric=rule.metric.name,
                status="drift" if is_sure else "noise",
                unit=rule.metric.unit,
                baseline=rise.before,
                current=rise.after,
                delta=float(f"{rise.after / rise.before - 1:.6g}"),
                tolerance=rule.tolerance,
                baseline_samples=rise.tries[0],
                current_samples=rise.tries[1],
                dimension="case",
                name=name,
                blocks=is_sure,
            )
            move = rise.before, rise.after, rule.metric.unit
            found.append(Judged(finding, because("moved" if is_sure else "slow_case", move=move)))
    return found


def _is_sure(time: _Rise | None, cost: _Rise | None) -> bool:
    """One slow try of a hosted model is common. A rise in cost, or in every try, proves more."""
    if cost and cost.size >= _FAR:
        together = (cost.score + time.score) / sqrt(2) if time and time.size >= _FAR * 0.75 else 0
        return cost.is_no_leap and max(cost.score, together) >= _SURE
    if time is None or time.score < _SURE:
        return False
    if time.tries[1] >= _TRIES_THAT_PROVE:
        return time.least >= _FAR
    if cost is None:
        return time.is_no_leap
    return time.dwarfs_every_leap


def _rises(pinned: CaseFigures, current: CaseFigures, quantity: str) -> dict[str, _Rise]:
    before, after = case_logs(pinned, quantity), case_logs(current, quantity)
    changes = {name: fmean(after[name]) - fmean(before[name]) for name in after if name in before}
    if len(changes) < FEWEST_CASES:
        return {}
    shift = median(changes.values())
    residuals = {
        name: (np.array(logs) - fmean(logs)) * sqrt(len(logs) / (len(logs) - 1))
        for name, logs in before.items()
        if len(logs) > 1
    }
    if residuals:
        pooled = np.concatenate(list(residuals.values()))
        widest = max(max(before[name]) - min(before[name]) for name in residuals)
    else:  # With one pinned try, the other cases show the noise.
        others = np.sort(np.abs(np.array(list(changes.values())) - shift))[:-1]
        pooled, widest = others / sqrt(2), float(others[-1])
    usual = max(float(np.mean(pooled**2)), _LEAST_NOISE**2)
    is_light = bool(residuals) and np.mean(pooled**4) < _HEAVY_TAILS * usual**2
    rises = {}
    for name, change in changes.items():
        tries = len(before[name]), len(after[name])
        own = float(np.mean(residuals[name] ** 2)) if name in residuals else 0
        # Two or three tries say little of a case's own noise, so they only count beside the rest.
        variance = max(usual, (usual + own) / 2) * (1 / tries[0] + 1 / tries[1])
        dwarfs = change - shift > _FAR_BEYOND_LEAPS * widest and (
            bool(residuals) or widest < _FAR / 2
        )
        beats = dwarfs or (bool(residuals) and change - shift > _BEYOND_LEAPS * widest)
        rises[name] = _Rise(
            before=float(f"{exp(fmean(before[name])):.4g}"),
            after=float(f"{exp(fmean(after[name])):.4g}"),
            tries=tries,
            size=change - shift,
            least=min(after[name]) - fmean(before[name]) - shift,
            score=(change - shift) / sqrt(variance),
            is_no_leap=bool(is_light) or beats,
            dwarfs_every_leap=dwarfs,
        )
    return rises
