"""Where one run of a canary ends and the next begins, under the same version."""

from collections.abc import Iterator

from driftgate.clock import HOUR, MINUTE, SECOND
from driftgate.gate.metrics import PER_REQUEST
from driftgate.releases.selectors import TimeRange, next_second
from driftgate.service.traffic import Traffic

_STEPS = ((MINUTE, HOUR), (10 * MINUTE, 6 * HOUR))
"""How finely silences are looked for, up to what age. Then by the hour."""
_BEYOND_CHANCE = 30
_PLENTY = 200


def after_last_break(traffic: Traffic, shared: TimeRange, one: str, other: str) -> int | None:
    """When the latest run began, if either version had stopped before it."""
    seen: set[tuple[str, TimeRange]] = set()
    for slot in _slots(shared):
        sending = traffic.at_work(slot.start, slot.end)
        for version, beside in ((one, other), (other, one)):
            if version in sending or any(v == version and s.start <= slot.start for v, s in seen):
                continue
            before = traffic.at_work(0, slot.start).get(version)
            after = traffic.at_work(slot.end, shared.end).get(version)
            if before and after:
                silence = TimeRange(None, next_second(before.last), after.first // SECOND * SECOND)
                if _is_break(traffic, silence, version, beside):
                    return silence.end
                seen.add((version, silence))
    return None


def _slots(shared: TimeRange) -> Iterator[TimeRange]:
    """Latest first, on the edges of buckets."""
    end = shared.end
    for width, age in (*_STEPS, (HOUR, shared.end)):
        # A wider slot overlaps the narrower ones before it, so that nothing lies between them.
        end = min(-(-end // width), shared.end // width) * width
        while end - width >= shared.start and shared.end - end < age:
            yield TimeRange(None, end - width, end)
            end -= width


def _is_break(traffic: Traffic, silence: TimeRange, version: str, beside: str) -> bool:
    """Not the wait between the requests of a quiet version, or between small bursts to both."""
    length = silence.end - silence.start
    if length >= HOUR:
        return True
    around = TimeRange(None, silence.start - length, silence.end + length)
    requests = _requests(traffic, around, version)
    return requests >= _PLENTY or (
        requests >= _BEYOND_CHANCE and _requests(traffic, silence, beside) >= _BEYOND_CHANCE
    )


def _requests(traffic: Traffic, stretch: TimeRange, version: str) -> int:
    figure = traffic.metrics(stretch, [version]).get(PER_REQUEST.name)
    return figure.samples if figure else 0
