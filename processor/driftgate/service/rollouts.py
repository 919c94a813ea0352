"""Which spans speak for a rollout: the candidate's current run, and never the stable pods'."""

from collections.abc import Collection

from driftgate.clock import HOUR, MINUTE, to_datetime
from driftgate.releases.selectors import TimeRange
from driftgate.series.buckets import FOREVER
from driftgate.service.traffic import Traffic
from driftgate.wording import listed, moment

LONGEST_RUN = 6 * HOUR
_SILENCE = 5 * MINUTE
_NEW_FOR = HOUR
_RENAME = "Give each rollout its own service.version."


def resumed_at(traffic: Traffic, version: str, now: int) -> int | None:
    """The end of its last silence in which others were sending, as when a rollout is retried."""
    if own := traffic.at_work(now - LONGEST_RUN, FOREVER).get(version):
        for end in range(own.last // _SILENCE * _SILENCE, own.first, -_SILENCE):
            sending = traffic.at_work(end - _SILENCE, end)
            if sending and version not in sending:
                return end
    return None


def why_no_scope(traffic: Traffic, now: int) -> str | None:
    """For a rollout that names no environment: staging's baseline may be the only one."""
    if others := traffic.other_environments(TimeRange(None, now - LONGEST_RUN, FOREVER)):
        return (
            f"Besides {traffic.name}, {listed(others)} sent spans. Name the rollout's environment."
        )
    return None


def why_no_candidate(
    traffic: Traffic, version: str, control: str | None, pinned: Collection[str], now: int
) -> str | None:
    """A version that a manifest still names from the last rollout is the stable one by now."""
    ever = {each.version: each for each in traffic.ever if each.works}
    if version not in ever:
        return None  # The check itself says so.
    if now - ever[version].last >= _SILENCE:
        return (
            f"Version {version!r} has been silent since {moment(to_datetime(ever[version].last))}."
        )
    live = {name for name, each in ever.items() if now - each.last < _SILENCE}
    began = {name: _began(traffic, name, now) for name in live}
    order = {name: (began[name], ever[name].first) for name in live}
    if newer := [
        name
        for name in live - {control}
        if order[name] > order[version] and ever[name].first > ever[version].first
    ]:
        return f"Version {version!r} looks like the stable one: {listed(newer)} started after it."
    if control in live or any(order[name] < order[version] for name in live):
        return None
    if version in pinned or now - began[version] >= _NEW_FOR:
        why = "is pinned" if version in pinned else "has run for over an hour"
        return (
            f"Version {version!r} looks like the stable one: it {why}, and no earlier version is "
            f"sending. {_RENAME}"
        )
    return None


def why_not_again(version: str) -> str:
    return f"Another revision was rolled out as version {version!r}, so their spans mix. {_RENAME}"


def _began(traffic: Traffic, version: str, now: int) -> int:
    """The first span of a live version's current run, as far back as a run is followed."""
    start = resumed_at(traffic, version, now) or now - LONGEST_RUN
    own = traffic.at_work(start, FOREVER).get(version)
    # Runs that reach back to the limit are equally old.
    return own.first if own and own.first > now - LONGEST_RUN + _SILENCE else 0
