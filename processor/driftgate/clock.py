"""Time, passed in so that tests can move it. Instants are nanoseconds since the Unix epoch."""

import time
from datetime import UTC, datetime, timedelta

SECOND = 1_000_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class Clock:
    def now(self) -> int:
        return time.time_ns()

    def sleep_until(self, instant: int) -> None:
        while (remaining := instant - self.now()) > 0:
            time.sleep(remaining / SECOND)


def to_datetime(instant: int) -> datetime:
    return _EPOCH + instant // 1000 * _MICROSECOND


def to_instant(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND * 1000
