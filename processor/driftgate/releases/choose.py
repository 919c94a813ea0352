"""The second step of a check, and the only place that decides which spans it judges.

`choose` is pure. The command, the endpoint, `/metrics`, the pages and the rollout routes all ask
it the same `Question`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise

from driftgate.clock import DEFAULT_PERIOD, HOUR, MINUTE, SECOND, TimeRange, next_second
from driftgate.documents.figures import ALL_VERSIONS, Window
from driftgate.documents.reasons import Reason, because
from driftgate.documents.requests import Selection
from driftgate.releases.activity import Activity, past_limit
from driftgate.releases.selectors import has_time_flag, named_version, resolve_window
from driftgate.series.buckets import FOREVER
from driftgate.series.reading import Slot

LONGEST_SILENCE = HOUR
LONGEST_ROLLOUT = 6 * HOUR
_STOPPED = 5 * MINUTE
_BEYOND_CHANCE, _PLENTY = 30, 200


@dataclass(frozen=True, kw_only=True)
class Question:
    selection: Selection
    now: int
    pin: Window | None = None
    """The baseline's window. There is either this or a control."""
    control: str | None = None
    is_rollout: bool = False
    waited: int = 0


@dataclass(frozen=True)
class Choice:
    """The spans to judge. With a control, its spans over the same window are the other side."""

    window: TimeRange
    versions: list[str]
    doubt: Reason | None = None
    """Why these spans can vouch for nothing, as when there are none or they are stale."""
    notes: list[Reason] = field(default_factory=list)


@dataclass(frozen=True)
class Refusal:
    """There is nothing to compare so far, or the user must say what they mean."""

    reason: Reason
    is_usage_error: bool = False


def choose(activity: Activity, question: Question) -> Choice | Refusal:
    selection = question.selection
    if question.is_rollout:
        version = selection.service_version or ""
        if refusal := _why_no_candidate(activity, question, version):
            return Refusal(refusal)
        if not selection.since:
            start = _resumed_at(activity, version, question.now)
            age = (question.now - start if start else LONGEST_ROLLOUT) // SECOND
            question = replace(question, selection=replace(selection, since=f"{age}s"))
    if question.pin:
        return _against_pin(activity, question, question.pin)
    return _against_control(activity, question, question.control or "")


def choose_versions(activity: Activity, window: TimeRange, asked: str | None) -> list[str]:
    """The versions that a selector means. With none, it is the one that worked last."""
    sending = activity.during(window)
    if asked == ALL_VERSIONS:
        return sorted(sending)
    if asked is not None:
        return [asked]
    return [max(sending, key=lambda name: _at_work(activity, sending[name])[1])] if sending else []


def _at_work(activity: Activity, slot: Slot) -> tuple[int, int]:
    """When a version began and stopped working. Health probes only show that it has started."""
    started = activity.ever[slot.version].first
    return (slot.first_work, slot.last_work) if slot.works else (started, started)


def _window(activity: Activity, question: Question, period: str | None) -> TimeRange:
    end = activity.open_end(question.now)
    return resolve_window(question.selection, question.now, end, period, question.waited)


def _against_pin(activity: Activity, question: Question, pin: Window) -> Choice | Refusal:
    selection, pin_end = question.selection, pin.range.end
    window = _window(activity, question, pin.period)
    is_clipped = window.start < pin_end and not _may_overlap(activity, window, selection, pin)
    if is_clipped:
        window = replace(window, start=pin_end)
    versions = choose_versions(activity, window, selection.service_version)
    times = {name: _at_work(activity, each) for name, each in activity.during(window).items()}
    if not times.keys() & versions:
        clues = [activity.why_empty(window, named_version(selection))]
        clues += [because("only_after_pin", at=pin_end)] * is_clipped
        return Choice(window, versions, because("all_of", reasons=clues))
    since = window.start
    if selection.service_version is None:
        first, last = times[versions[0]]
        since = max(first, last - MINUTE)
        running = [name for name, (_, end) in times.items() if end == last or end > since]
        if len(running) > 1:
            return Refusal(because("several_versions", versions=running), is_usage_error=True)
    doubt = None
    if not named_version(selection):
        doubt = past_limit(activity.own_rejections, "versions", since)
        doubt = doubt or _why_stale(activity, window, question)
    notes = [because("some", loss=each) for each in activity.losses(window)]
    if selection.environment is None and (others := activity.other_environments(window)):
        notes.append(because("one_environment", scope=activity.scope, environments=others))
    return Choice(window, versions, doubt, notes)


def _may_overlap(activity: Activity, window: TimeRange, selection: Selection, pin: Window) -> bool:
    """Whether the user asked for time before the pin's end, and for no version that was pinned."""
    has_length = pin.period not in (None, "all")
    if not (has_time_flag(selection) or (has_length and selection.service_version)):
        return False
    judged = choose_versions(activity, window, selection.service_version)
    # A baseline that lists no version may have read any.
    return bool(judged and pin.service_versions) and set(judged).isdisjoint(pin.service_versions)


def _why_stale(activity: Activity, window: TimeRange, question: Question) -> Reason | None:
    """A dead exporter must not pass on old traffic, unless the user asked for old traffic."""
    last = max((each.last_work for each in activity.ever.values() if each.works), default=FOREVER)
    if has_time_flag(question.selection) or question.now - last < LONGEST_SILENCE:
        return None
    return because("silent", at=last, hint=activity.clock_skew(window) or because("ask_for_old"))


def _against_control(activity: Activity, question: Question, control: str) -> Choice | Refusal:
    """Two versions are compared only over the time when both were sending."""
    selection, window = question.selection, _window(activity, question, DEFAULT_PERIOD)
    times = {name: _at_work(activity, each) for name, each in activity.during(window).items()}
    if control not in times:
        return Refusal(because("absent", role="control", why=activity.why_empty(window, control)))
    candidate = selection.service_version or _candidate(activity, times, control)
    if isinstance(candidate, Refusal):
        return candidate
    if candidate not in times:
        why = activity.why_empty(window, candidate)
        return Refusal(because("absent", role="candidate", why=why))
    shared, notes = _shared(activity, window, control, candidate), []
    if shared and not has_time_flag(selection):
        if question.now - shared.end >= LONGEST_SILENCE:
            return Refusal(because("last_together", at=shared.end))
        if resumed := _after_last_break(activity, shared, candidate, control):
            shared = _shared(activity, replace(shared, start=resumed), control, candidate)
            notes.append(because("since_break"))
    if shared is None:
        return Refusal(because("never_together", versions=[control, candidate]))
    if times[control][1] - times[candidate][1] >= _STOPPED:
        notes.append(because("candidate_stopped", at=times[candidate][1]))
    losses = [because("some", loss=each) for each in activity.losses(shared)]
    return Choice(shared, [candidate], notes=losses + notes)


def _candidate(
    activity: Activity, times: Mapping[str, tuple[int, int]], control: str
) -> str | Refusal:
    """The other version that is still sending. One that stopped may be the release before."""
    since = max(last for _, last in times.values()) - MINUTE
    if refused := past_limit(activity.own_rejections, "versions", since):
        return Refusal(because("candidate_in_doubt", why=refused))
    live = {name for name, (_, last) in times.items() if last > since} - {control}
    if len(live) > 1:
        return Refusal(because("several_candidates", versions=live), is_usage_error=True)
    return live.pop() if live else Refusal(because("no_candidate", control=control))


def _shared(activity: Activity, window: TimeRange, *versions: str) -> TimeRange | None:
    """From the later first span to the earlier last one, in whole seconds."""
    sending = activity.during(window)
    if not sending.keys() >= set(versions):
        return None
    firsts, lasts = zip(*(_at_work(activity, sending[name]) for name in versions), strict=True)
    start = max(window.start, max(firsts) // SECOND * SECOND)
    end = min(window.end, next_second(min(lasts)))
    return TimeRange(start, end) if start < end else None


def _pauses(activity: Activity, version: str) -> list[TimeRange]:
    own = [each for each in activity.slots if each.version == version and each.works]
    return [
        TimeRange(next_second(before.last_work), after.first_work // SECOND * SECOND)
        for before, after in pairwise(own)
        if after.first_work - before.last_work > MINUTE
    ]


def _after_last_break(activity: Activity, shared: TimeRange, one: str, other: str) -> int | None:
    """When the latest run began, if either version had stopped before it."""

    def spans(version: str, window: TimeRange) -> int:
        sending = activity.during(window)
        return sending[version].spans if version in sending else 0

    def is_break(pause: TimeRange, version: str, beside: str) -> bool:
        length = pause.end - pause.start
        around = spans(version, TimeRange(pause.start - length, pause.end + length))
        is_missed = min(around, spans(beside, pause)) >= _BEYOND_CHANCE
        return length >= HOUR or around >= _PLENTY or is_missed

    ends = (
        pause.end
        for version, beside in ((one, other), (other, one))
        for pause in _pauses(activity, version)
        if shared.start < pause.end < shared.end and is_break(pause, version, beside)
    )
    return max(ends, default=None)


def _resumed_at(activity: Activity, version: str, now: int) -> int | None:
    """The end of a version's last silence in which others worked, as when a rollout is retried."""
    for pause in reversed(_pauses(activity, version)):
        inside = TimeRange(-(-pause.start // _STOPPED) * _STOPPED, pause.end // _STOPPED * _STOPPED)
        is_recent = pause.start > now - LONGEST_ROLLOUT
        if is_recent and any(each.works for each in activity.during(inside).values()):
            return pause.end
    return None


def _why_no_candidate(activity: Activity, question: Question, version: str) -> Reason | None:
    """Stable pods must not vouch for a rollout, as when a manifest still names the last one."""
    now, control = question.now, question.control
    recent = TimeRange(now - LONGEST_ROLLOUT, FOREVER)
    if not question.selection.environment and (others := activity.other_environments(recent)):
        return because("rollout_environment", scope=activity.scope, environments=others)
    ever = {name: each for name, each in activity.ever.items() if each.works}
    if version not in ever:
        return None
    if now - ever[version].last_work >= _STOPPED:
        return because("rollout_silent", version=version, at=ever[version].last_work)

    def began(name: str) -> int:
        start = _resumed_at(activity, name, now) or ever[name].first_work
        return start if start > recent.start + _STOPPED else 0

    live = {name for name, each in ever.items() if now - each.last_work < _STOPPED}
    order = {name: (began(name), ever[name].first_work) for name in live}
    later = [name for name in live - {control} if order[name] > order[version]]
    if newer := [name for name in later if ever[name].first_work > ever[version].first_work]:
        return because("rollout_superseded", version=version, versions=newer)
    if control in live or any(order[name] < order[version] for name in live):
        return None
    if version in (question.pin.service_versions if question.pin else ()):
        return because("rollout_pinned", version=version)
    return because("rollout_old", version=version) if now - order[version][0] >= HOUR else None
