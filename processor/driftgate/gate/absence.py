"""Judges what is missing from a window: its usual traffic, or one of the pinned operations."""

import math
from collections.abc import Collection

from driftgate.clock import DAY, HOUR, MINUTE, SECOND, TimeRange
from driftgate.documents.baseline import Baseline, History
from driftgate.documents.figures import ABSENT, OVERFLOW, Figures
from driftgate.documents.reasons import Reason, because
from driftgate.gate.metrics import PER_REQUEST

LEAST_TRAFFIC = 0.25
"""The share of the quietest like stretch below which traffic has collapsed."""
_FEWEST_EXPECTED = 40
_RISK = 0.002
_MAJOR_SHARE = 0.1
_RISK_IF_RENAMED = 0.02
"""Less evidence is needed that a name is gone when a new name has appeared."""


def traffic_window(history: History, now: int) -> TimeRange | None:
    """The stretch whose requests `collapse` needs. None if the pin has no history of traffic."""
    start = (now - history.stretch_minutes * MINUTE) // MINUTE * MINUTE
    return TimeRange(start, now + SECOND) if history.quietest else None


def collapse(history: History, window: TimeRange, requests: int) -> Reason | None:
    """Whether the scope has far fewer requests than it ever had at about this time of day."""
    hour = window.end % DAY // HOUR
    like = (history.quietest[(hour + step) % 24] for step in range(-2, 2))
    rate = min((each for each in like if each is not None), default=0)
    expected = rate * (window.end - window.start) / MINUTE
    if expected < _FEWEST_EXPECTED or requests >= LEAST_TRAFFIC * expected:
        return None
    minutes = history.stretch_minutes
    return because("collapsed", requests=requests, expected=round(expected), minutes=minutes)


def gone_operations(
    baseline: Baseline, figures: Figures, length: int, ignored: Collection[str]
) -> dict[str, Reason]:
    """The pinned operations that a window of this length and traffic would surely have had."""
    pinned, current = (
        {row.name: row.count for row in side.breakdown if row.dimension == "operation"}
        for side in (baseline, figures)
    )
    total, requests = sum(pinned.values()), sum(current.values())
    # A service with a long tail of rare names has new ones in every window, and that says nothing.
    has_new = any(count > 2 for name, count in current.items() if name not in pinned)
    due = {
        name: count / total
        for name, count in pinned.items()
        if name not in current and name not in (OVERFLOW, *ignored)
        if baseline.history.absences.get(name, 0) * SECOND <= length
        # A version 1 baseline does not say which operations come and go.
        if baseline.version > 1 or has_new or count >= _MAJOR_SHARE * total
    }
    if OVERFLOW in current:  # A name may only have lost its place to the limit.
        due = {name: share for name, share in due.items() if share >= _MAJOR_SHARE}

    def is_beyond_chance(share: float, risk: float) -> bool:
        """Whether so many requests of one name would rarely all fall on the pinned side."""
        return share * total * math.log1p(requests / total) >= -math.log(risk)

    risk = _RISK_IF_RENAMED if has_new else _RISK / max(len(pinned), 1)
    # Many small operations that left together are as sure a sign as one large one.
    together = sum(due.values())
    all_left = together > 0.5 and is_beyond_chance(together, _RISK)
    all_left &= sum(count > 1 for count in pinned.values()) > len(pinned) / 2
    return {
        name: because("vanished", share=share)
        for name, share in due.items()
        if all_left or is_beyond_chance(share, risk)
    }


def short_run(baseline: Baseline, figures: Figures, runs: int) -> Reason | None:
    """Under `run`: whether the command made under half the requests that one pinned run did."""
    pinned = baseline.metrics.get(PER_REQUEST.name, ABSENT).samples / max(baseline.history.runs, 1)
    requests = figures.totals.requests / runs
    if not requests or requests >= pinned / 2:
        return None
    return because("short_run", requests=round(requests), expected=round(pinned))
