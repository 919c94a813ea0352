"""Which spans `--against-version` judges: two versions, over the time when both were sending."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from driftgate.clock import MINUTE, SECOND, to_datetime, to_instant
from driftgate.documents.figures import Figure, Figures, Source
from driftgate.documents.requests import Selection
from driftgate.documents.result import VERDICTS, CheckResult
from driftgate.errors import DriftgateError
from driftgate.gate.control import compare_with_control
from driftgate.gate.policy import Policy
from driftgate.releases.selectors import TimeRange, has_time_flag, next_second
from driftgate.series.reading import Activity
from driftgate.service.against_pin import LONGEST_SILENCE
from driftgate.service.breaks import after_last_break
from driftgate.service.traffic import Traffic
from driftgate.wording import listed, moment

_STOPPED = 5 * MINUTE


class NothingSharedError(DriftgateError):
    """The two versions have no traffic to compare, so far."""


def check_canary(
    traffic: Traffic,
    source: Source,
    selection: Selection,
    control: str,
    stretch: TimeRange,
    policy_for: Callable[[Mapping[str, Figure]], Policy],
    now: int,
) -> CheckResult:
    activity = {each.version: each for each in traffic.during(stretch)}
    _require_spans("control", control, activity, traffic, stretch)
    live_since = max(each.last for each in activity.values()) - MINUTE
    if not selection.service_version and (refused := traffic.refused_versions(live_since)):
        raise NothingSharedError(f"The candidate is in doubt: {refused}.")
    candidate = selection.service_version or _other_live_version(activity, control, live_since)
    _require_spans("candidate", candidate, activity, traffic, stretch)

    shared = _shared(traffic, stretch, control, candidate)
    notes = []
    if not has_time_flag(selection):
        if now - shared.end >= LONGEST_SILENCE:
            raise NothingSharedError(
                f"The versions last ran together at {moment(to_datetime(shared.end))}; "
                "give --period or --since to judge old traffic."
            )
        if resumed := after_last_break(traffic, shared, candidate, control):
            shared = _shared(traffic, replace(shared, start=resumed), control, candidate)
            notes.append(
                "Only the run since the last break was judged; --since reads further back."
            )
    if activity[control].last - activity[candidate].last >= _STOPPED:
        stopped = moment(to_datetime(activity[candidate].last))
        notes.append(f"The candidate has been silent since {stopped}, while the control went on.")
    before, after = _same_edges(traffic, source, shared, control, candidate)
    if not (before.totals.spans and after.totals.spans):
        raise _never_together(control, candidate)
    after = replace(after, notes=[*after.notes, *notes])
    return compare_with_control(before, after, policy_for(before.metrics))


def nothing_to_compare(why: str) -> CheckResult:
    return CheckResult(
        verdict="inconclusive",
        exit_code=VERDICTS.index("inconclusive"),
        summary=f"Nothing was compared. {why}",
        more_data_could_help=True,
    )


def _require_spans(
    role: str, version: str, activity: Mapping[str, Activity], traffic: Traffic, stretch: TimeRange
) -> None:
    if version not in activity:
        raise NothingSharedError(f"The {role} is absent: {traffic.why_empty(stretch, version)}.")


def _other_live_version(activity: Mapping[str, Activity], control: str, since: int) -> str:
    """Not one that has stopped: the release before the control would pass for the candidate."""
    live = {name for name, each in activity.items() if each.last > since} - {control}
    if len(live) > 1:
        raise DriftgateError(
            f"Several versions could be the candidate: {listed(live)}. "
            "Choose one with --service-version."
        )
    if not live:
        raise NothingSharedError(
            f"No candidate is sending beside the control {control!r}; "
            "start one, or name it with --service-version."
        )
    return live.pop()


def _shared(traffic: Traffic, stretch: TimeRange, *versions: str) -> TimeRange:
    """From the later first span to the earlier last one, in whole seconds."""
    sides = [each for each in traffic.during(stretch) if each.version in versions]
    if len(sides) == len(versions):
        start = max(stretch.start, *(each.first // SECOND * SECOND for each in sides))
        end = min(stretch.end, *(next_second(each.last) for each in sides))
        if start < end:
            return TimeRange(None, start, end)
    raise _never_together(*versions)


def _same_edges(
    traffic: Traffic, source: Source, stretch: TimeRange, *versions: str
) -> list[Figures]:
    """Old edges round inward, and may do so further for one version than for the other."""
    while True:
        sides = [traffic.figures(source, stretch, [version]) for version in versions]
        start = max(to_instant(side.window.start or to_datetime(0)) for side in sides)
        end = min(to_instant(side.window.end) for side in sides)
        if start >= end:
            raise _never_together(*versions)
        if len({(side.window.start, side.window.end) for side in sides}) == 1:
            return sides
        stretch = TimeRange(None, start, end)


def _never_together(*versions: str) -> NothingSharedError:
    return NothingSharedError(f"Versions {listed(versions)} were not sending at the same time.")
