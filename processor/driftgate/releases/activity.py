"""The first step of a check: which versions sent spans when, and which spans were rejected."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from driftgate.clock import DAY, HOUR, MINUTE, TimeRange, next_second
from driftgate.documents.figures import OVERFLOW, Scope
from driftgate.documents.reasons import Reason, because
from driftgate.releases.runs import FEWEST_TO_RETURN, Release, find_releases
from driftgate.series.buckets import Bucket
from driftgate.series.reading import Reader, Slot, joined
from driftgate.store.rejections import Rejection, by_reason

_DETAIL = ((HOUR, MINUTE), (6 * HOUR, 10 * MINUTE), (2 * DAY, HOUR))
"""Up to each age, how long a slot may be. That is how short a pause can be and still show."""


@dataclass(frozen=True)
class Activity:
    """Plain data about one scope, so that `choose` needs no store."""

    scope: Scope
    slots: list[Slot]
    """The scope's whole history, in order."""
    elsewhere: list[Slot]
    """The history of the project's other environments."""
    rejections: list[Rejection]
    """The project's rejected spans. If it has no spans, also those of projects over the limit."""
    store_trouble: bool = False
    """Whether the store is refusing writes, so that spans may be waiting outside."""

    def releases(
        self, *, fewest: int = FEWEST_TO_RETURN, needs_other: bool = True
    ) -> list[Release]:
        """Every release, including those whose spans were rejected, at first or altogether."""
        found = find_releases(self.slots, fewest=fewest, needs_other=needs_other)
        rejected: dict[str, list[Rejection]] = defaultdict(list)
        for each in self.own_rejections:
            if each.version is not None:
                rejected[each.version].append(each)
        began = {name: min(each.first_at for each in own) for name, own in rejected.items()}
        return [
            each
            if each.is_return
            else replace(each, began=min(each.began, began.get(each.version, each.began)))
            for each in found
        ] + [
            Release(name, began[name], [], max(each.last_at for each in rejected[name]))
            for name in rejected.keys() - self.ever.keys()
        ]

    def rejected(self, window: TimeRange, version: str | None = None) -> dict[str, int]:
        """How many spans were rejected during the window, by reason."""
        return by_reason(
            each
            for each in self.own_rejections
            if each.last_at >= window.start and each.first_at < window.end
            if version in (None, each.version)
        )

    @cached_property
    def ever(self) -> dict[str, Slot]:
        """Everything that each version has sent."""
        return {each.version: each for each in joined(self.slots)}

    def during(self, window: TimeRange) -> dict[str, Slot]:
        return {each.version: each for each in joined(_touching(self.slots, window))}

    def extent(self, window: TimeRange, versions: Collection[str]) -> TimeRange:
        """From these versions' first span in the window to their last, or else the window."""
        own = [each for each in _touching(self.slots, window) if each.version in versions]
        first = min((each.first for each in own), default=window.start)
        last = max((each.last for each in own), default=window.end)
        return TimeRange(max(first, window.start), max(min(last, window.end), window.start))

    def other_environments(self, window: TimeRange) -> set[str]:
        return {each.stream.environment for each in _touching(self.elsewhere, window)}

    def open_end(self, now: int) -> int:
        """An instant after every span, even one from a replica whose clock runs ahead."""
        return next_second(max([now, *(each.last for each in self.ever.values())]))

    @cached_property
    def own_rejections(self) -> list[Rejection]:
        return [e for e in self.rejections if Scope(e.project, e.environment) == self.scope]

    def losses(self, window: TimeRange) -> list[Reason]:
        """The rejections that may explain spans which are missing from the window."""
        found = [self.clock_skew(window), past_limit(self.own_rejections, "versions", window.start)]
        if not self.slots:
            found += (past_limit(self.rejections, kind, window.start) for kind in _NAME_LIMITS)
        return list(filter(None, found))

    def clock_skew(self, window: TimeRange) -> Reason | None:
        for each in reversed(self.own_rejections):
            if each.reason == "future" and window.start <= each.last_at < window.end:
                return because("clock_skew", at=each.last_at)
        return None

    def why_empty(self, window: TimeRange, version: str | None) -> Reason:
        """Whatever helps a user to see why the window has no spans."""
        clues = [because("no_spans_of", version=version) if version else because("no_spans")]
        if version and (rejected := self.rejected(window, version)):
            clues.append(because("all_rejected", reasons=list(rejected)))
        clues += self.losses(window)
        if self.slots:
            clues.append(because("latest_span", at=max(each.last for each in self.slots)))
        else:
            clues.append(because("never_sent", scope=self.scope))
        if version and self.ever.keys() - {version}:
            clues.append(because("known_versions", versions=list(self.ever)))
        if others := self.other_environments(window):
            clues.append(because("other_environments", environments=others))
        return because("all_of", reasons=clues)


_NAME_LIMITS = ("environments", "projects")


def read_activity(reader: Reader, scope: Scope, now: int, store_trouble: bool = False) -> Activity:
    versions = [each for each in reader.senders(scope.project) if each.scope == scope]

    def may_hide_a_pause(bucket: Bucket) -> bool:
        if bucket.stream.environment != scope.environment:
            return False
        longest = next((length for age, length in _DETAIL if now - bucket.last < age), None)
        if bucket.last - bucket.first < (longest or HOUR):
            return False
        # An old pause matters only if another version may have run in it.
        return longest is not None or any(
            each.stream != bucket.stream and each.first < bucket.last and each.last > bucket.first
            for each in versions
        )

    own: list[Slot] = []
    elsewhere: list[Slot] = []
    for slot in reader.slots(scope.project, may_hide_a_pause):
        (own if slot.stream.environment == scope.environment else elsewhere).append(slot)
    rejections = reader.rejections(scope.project) + ([] if own else reader.rejections(OVERFLOW))
    return Activity(scope, own, elsewhere, rejections, store_trouble)


def past_limit(rejections: Iterable[Rejection], limit: str, since: int = 0) -> Reason | None:
    """Whether spans were rejected, since then, for passing the config's limit of that name."""
    times = [each.last_at for each in rejections if each.reason == f"too_many_{limit}"]
    if not times or max(times) < since:
        return None
    return because("past_limit", limit=limit, at=max(times))


def _touching(slots: Iterable[Slot], window: TimeRange) -> Iterable[Slot]:
    if window.start >= window.end:
        return ()
    return (each for each in slots if each.last >= window.start and each.first < window.end)
