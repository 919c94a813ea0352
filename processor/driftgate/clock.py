"""Provides a clock that tests can replace, and parses the times and periods that users write.

Instants are nanoseconds since the Unix epoch.
"""

import re
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from driftgate.errors import DriftgateError

SECOND = 1_000_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
HOURS_A_WEEK = 7 * 24
FIRST_MONDAY = 4 * DAY
"""Hours of the week are counted from a Monday's midnight in UTC."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)

DEFAULT_PERIOD = "week"

_NAMED_LENGTHS = {"week": 7 * DAY, "month": 30 * DAY}
_UNITS = {"s": SECOND, "m": MINUTE, "h": HOUR, "d": DAY}
_LENGTH = re.compile(r"([0-9]{1,9})([smhd])")


@dataclass(frozen=True)
class TimeRange:
    """A window of time, from `start` up to but not including `end`. A start of 0 is no limit."""

    start: int
    end: int
    period: str | None = None
    """How the user named it, such as `week`."""


class Clock:
    def now(self) -> int:
        return time.time_ns()

    def sleep_until(self, instant: int) -> None:
        while (remaining := instant - self.now()) > 0:
            time.sleep(remaining / SECOND)


def to_datetime(instant: int) -> datetime:
    return _EPOCH + instant // 1000 * _MICROSECOND


def next_second(instant: int) -> int:
    return (instant // SECOND + 1) * SECOND


def to_instant(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND * 1000


def parse_length(text: str) -> int | None:
    """Convert a length such as `90s`, `15m`, `6h` or `3d` to nanoseconds, or return None."""
    match = _LENGTH.fullmatch(text)
    return int(match[1]) * _UNITS[match[2]] if match else None


def period_start(period: str, end: int) -> int:
    """Return the start of the period that ends at `end`, or 0 if it has no start."""
    if period == "all":
        return 0
    if period == "today":
        # A window excludes its end, so one that ends at midnight covers the day before.
        return max(0, (end - 1) // DAY * DAY)
    length = _NAMED_LENGTHS.get(period) or parse_length(period)
    if not length:
        raise DriftgateError(
            f"Unknown period {period!r}. Use today, week, month, all, "
            "or a length such as 15m, 6h or 3d."
        )
    return max(0, end - length)


def parse_time(flag: str, text: str, now: int) -> int:
    if (age := parse_length(text)) is not None:
        return max(0, now - age)
    try:
        when = datetime.fromisoformat(text.upper())
    except ValueError:
        when = None
    if when is None or when.tzinfo is None:
        raise DriftgateError(
            f"{flag} takes a time with its zone, such as 2026-03-01T09:00:00Z, "
            f"or an age such as 10m; not {text!r}."
        )
    return max(0, to_instant(when))


def hour_of_week(instant: int) -> int:
    return (instant - FIRST_MONDAY) // HOUR % HOURS_A_WEEK
