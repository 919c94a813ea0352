from driftgate.clock import SECOND, Clock

NOON = 1_798_891_200 * SECOND  # 2027-01-02T12:00:00Z


class FakeClock(Clock):
    def __init__(self, instant=NOON):
        self.instant = instant

    def now(self):
        return self.instant

    def sleep_until(self, instant):
        self.instant = max(self.instant, instant)

    def advance(self, nanoseconds):
        self.instant += int(nanoseconds)
