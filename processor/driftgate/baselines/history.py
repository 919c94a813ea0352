"""Measures how a scope behaved before a pin: its traffic, and which operations come and go."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median

from driftgate.clock import DAY, HOUR, MINUTE, SECOND
from driftgate.documents.baseline import History
from driftgate.gate.metrics import PER_REQUEST
from driftgate.series.reading import Block
from driftgate.series.tallies import NOTHING

FINE_WIDTH, FINE_REACH = 10 * MINUTE, 6 * HOUR
"""The last hours are also read in short blocks, which show a sender that works in bursts."""

_FEWEST_BLOCKS = 4
_MOST_OPERATIONS = 2_000
_RARE = 0.05
_MARGIN = 1.25


def measure_history(hours: Sequence[Block], fine: Sequence[Block], pinned_from: int) -> History:
    """`pinned_from` is when the first span that was pinned ended."""
    counts: Counter[str] = Counter()
    for block in hours:
        for (dimension, name), tallies in block.tallies.rows.items():
            if dimension == "operation" and PER_REQUEST.measure in tallies:  # Not a case's turns.
                counts[name] += tallies[PER_REQUEST.measure].count
    absences = {
        name: max(
            _absence(hours, HOUR, name, pinned_from), _absence(fine, FINE_WIDTH, name, pinned_from)
        )
        for name, _ in sorted((+counts).most_common(_MOST_OPERATIONS))
    }
    return History(absences={name: seconds for name, seconds in absences.items() if seconds})


def with_traffic(history: History, hours: Sequence[Block], fine: Sequence[Block]) -> History:
    """Adds the quietest rate that each hour of the day had."""
    short = _rates(fine, FINE_WIDTH)
    is_steady = (
        len(short) >= _FEWEST_BLOCKS and min(short.values()) >= median(short.values()) / 4 > 0
    )
    rates = _rates(hours, HOUR)
    if len(rates) < _FEWEST_BLOCKS:
        rates = short if is_steady else {}
    if not rates:
        return history
    quietest: dict[int, float] = {}
    for start, rate in rates.items():
        hour = start % DAY // HOUR
        quietest[hour] = min(quietest.get(hour, rate), float(f"{rate:.3g}"))
    return replace(
        history,
        quietest=[quietest.get(hour) for hour in range(24)],
        stretch_minutes=15 if is_steady else 75,
    )


def _rates(blocks: Sequence[Block], width: int) -> dict[int, float]:
    """Requests a minute in each period, including the empty ones but not the two partial ends."""
    counts: Counter[int] = Counter()
    for block in blocks:
        requests = block.tallies.overall.get(PER_REQUEST.measure, NOTHING).count
        counts[block.start // width * width] += requests
    starts = range(min(counts, default=0) + width, max(counts, default=0), width)
    return {start: counts.get(start, 0) * MINUTE / width for start in starts}


def _absence(blocks: Sequence[Block], width: int, name: str, pinned_from: int) -> int:
    """How many seconds a stretch must last to nearly always have this operation. 0 if any does."""
    seen = sorted({block.start for block in blocks if ("operation", name) in block.tallies.rows})
    if not blocks or len(seen) == len({block.start for block in blocks}):
        return 0
    first, end = blocks[0].start - width, blocks[-1].start + width
    if seen and abs(seen[0] - pinned_from) <= width:  # The pinned release brought it.
        first = seen[0] - width
    gaps = sorted((b - a - width for a, b in pairwise([first, *seen, end])), reverse=True)
    # The shortest length such that few of all the stretches that long lie inside a gap.
    excess = -_RARE * (end - first)
    for count, (gap, shorter) in enumerate(pairwise([*gaps, 0]), 1):
        excess += gap
        if excess / count >= shorter:
            return int(_MARGIN * (excess / count + width)) // SECOND if excess > 0 else 0
    return 0
