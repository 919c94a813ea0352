"""Whether spans have stopped reporting a metric, which would otherwise read as a gain."""

import math
from statistics import NormalDist

from driftgate.documents.figures import Figure

LARGEST_FALL = 0.10
_BEYOND_CHANCE = NormalDist().inv_cdf(0.99)


def coverage_fall(pinned: Figure, current: Figure, *, beyond_chance: bool = True) -> str | None:
    """Describes a fall of over ten points in the share of eligible spans that report it."""
    if not (pinned.eligible and current.eligible):
        return None
    before, after = pinned.reporting / pinned.eligible, current.reporting / current.eligible
    if round(before - after, 9) <= LARGEST_FALL:
        return None
    pooled = min(1, (pinned.reporting + current.reporting) / (pinned.eligible + current.eligible))
    variance = pooled * (1 - pooled) * (1 / pinned.eligible + 1 / current.eligible)
    if beyond_chance and before - after <= _BEYOND_CHANCE * math.sqrt(variance):
        return None
    return f"the share of spans that report it fell from {before:.0%} to {after:.0%}"
