"""What would decide a change that is beyond tolerance, but could be noise."""

from bisect import bisect_left
from collections.abc import Callable
from math import ceil, floor, log10

from driftgate.gate.evidence import MOST_EVIDENCE, Evidence
from driftgate.gate.intervals import change_interval, excludes_no_change
from driftgate.gate.policy import Rule
from driftgate.gate.terms import Terms

_GROWTH = [1.2**step for step in range(1, 27)]
"""Up to about a hundred times the samples."""
_LIKELY = 0.05


def what_would_decide(
    rule: Rule, pinned: Evidence, current: Evidence, risk: float, terms: Terms
) -> tuple[int | None, str]:
    """Further window samples, supposing they look like those so far; and the same in words."""

    def decides(before: Evidence, after: Evidence) -> bool:
        return excludes_no_change(change_interval(rule.metric, before, after, risk))

    samples = current.figure.samples
    if factor := _least_growth(lambda factor: decides(pinned, current.grown(factor))):
        more = _about(samples * (factor - 1))
        return more, f"about {more:,} more samples in the window would decide"

    thin = f"{terms.baseline} is too thin to confirm it"
    if factor := _least_growth(lambda factor: decides(pinned.grown(factor), current.grown(factor))):
        thin += terms.enough.format(_about(pinned.figure.samples * factor))
    if _may_settle(rule, pinned, current):
        more = _about(samples)
        return more, f"{thin}, though about {more:,} more in the window may clear it"
    return None, f"{thin}, {terms.too_thin}"


def _may_settle(rule: Rule, pinned: Evidence, current: Evidence) -> bool:
    """Whether the window's own noise reaches back within tolerance."""
    interval = change_interval(rule.metric, pinned.grown(MOST_EVIDENCE), current, _LIKELY)
    allowed = rule.allowance(pinned.figure.value or 0)
    return interval is not None and interval[0] <= allowed and interval[1] >= -allowed


def _least_growth(is_enough: Callable[[float], bool]) -> float | None:
    index = bisect_left(_GROWTH, True, key=is_enough)
    return _GROWTH[index] if index < len(_GROWTH) else None


def _about(count: float) -> int:
    """Rounded up to two significant digits."""
    unit: int = 10 ** max(floor(log10(count)) - 1, 0)
    return ceil(count / unit) * unit
