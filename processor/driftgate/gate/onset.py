"""Finds when a drift began, so that accepting it pins the new behaviour and none of the old."""

import math
from collections.abc import Sequence

from driftgate.documents.figures import Figure
from driftgate.documents.result import Finding

_LEAST_STEP = 3
"""How many standard errors the two parts must differ by, to be a step and not noise."""


def onset(finding: Finding, blocks: Sequence[tuple[int, Figure]], fewest: int) -> int | None:
    """The start of the first block that is wholly after the change. None if all of them are.

    `blocks` has the drifted figure over time, and `fewest` samples must remain after the result.
    """
    pinned = finding.baseline or 0
    as_ratio = finding.unit != "rate" and pinned > 0
    points = [
        (start, math.log(max(f.value, 1e-9) / pinned) if as_ratio else f.value - pinned, f.samples)
        for start, f in blocks
        if f.value is not None and f.samples
    ]

    def level(part: Sequence[tuple[int, float, int]]) -> tuple[float, float, int]:
        """The mean distance from the pin, the squares around that mean, and the samples."""
        count = sum(samples for _, _, samples in part)
        mean = sum(value * samples for _, value, samples in part) / count
        return mean, sum((value - mean) ** 2 * samples for _, value, samples in part), count

    splits = [(at, level(points[:at]), level(points[at:])) for at in range(1, len(points))]
    if not splits:
        return None
    at, earlier, later = min(splits, key=lambda split: split[1][1] + split[2][1])
    variance = (earlier[1] + later[1]) / max(len(points) - 2, 1)
    error = math.sqrt(variance * (1 / earlier[2] + 1 / later[2]))
    sign = 1 if (finding.worse == "higher") != finding.improved else -1
    step = sign * later[0] - max(sign * earlier[0], 0)
    if step <= max(_LEAST_STEP * error, abs(later[0]) / 4):
        return None
    # The block in which it began holds some of both.
    is_mixed = abs(points[at][1] - later[0]) > abs(later[0]) / 20
    if is_mixed and later[2] - points[at][2] >= fewest:
        at += 1
    return points[at][0] if sum(samples for _, _, samples in points[at:]) >= fewest else None
