"""The second step of a check, and the only place that decides which spans it judges.

`choose` is pure. The command, the endpoint, `/metrics`, the pages and the rollout routes all ask
it the same `Question`. docs/releases.md gives its rules as a table.
"""

from dataclasses import dataclass, field, replace
from typing import Literal

from driftgate.clock import DEFAULT_PERIOD, HOUR, MINUTE, SECOND, TimeRange, next_second
from driftgate.documents.figures import ALL_VERSIONS, Window
from driftgate.documents.reasons import Reason, because
from driftgate.documents.requests import Selection
from driftgate.releases.activity import Activity, past_limit
from driftgate.releases.runs import FEWEST_TO_RETURN, Release
from driftgate.releases.selectors import (
    has_time_flag,
    named_version,
    resolve_window,
    selected_versions,
)
from driftgate.series.buckets import FOREVER
from driftgate.series.reading import joined

LONGEST_SILENCE = 10 * MINUTE
LARGEST_REJECTED_SHARE = 0.01
RECENT = HOUR

_ROLLOUT_SILENCE = 5 * MINUTE
_ROLLOUT_MEMORY = 6 * HOUR
_RECENT_SPANS = 200
_DOUBTFUL_STRAYS = 5

Asker = Literal["check", "watcher", "rollout", "run"]
"""A check asks about what was shipped last, and a watcher about what is running now. A rollout
asks about its candidate, and `driftgate run` about every span of its command."""


@dataclass(frozen=True, kw_only=True)
class Question:
    selection: Selection
    now: int
    asker: Asker = "check"
    pin: Window | None = None
    """The baseline's window. There is either this or a control."""
    control: str | None = None
    waited: int = 0

    @property
    def pinned_versions(self) -> list[str]:
        return self.pin.service_versions if self.pin else []


@dataclass(frozen=True)
class Choice:
    """The spans to judge. With a control, its spans over the same window are the other side."""

    window: TimeRange
    versions: list[str]
    recent: TimeRange | None = None
    """The end of a long window, which is judged as well."""
    obstacle: Reason | None = None
    """Why there is nothing in the window to judge."""
    doubts: list[Reason] = field(default_factory=list)
    """Why these spans cannot give a pass. They can still give a drift."""
    notes: list[Reason] = field(default_factory=list)
    age: int | None = None
    """How long ago its last span was, if the user asked for old traffic and got it."""
    is_whole: bool = False
    """Whether these are all the spans that one version has sent."""
    is_live: bool = False
    """Whether it stands for the scope as it is now, so that a collapse of traffic matters."""


@dataclass(frozen=True)
class Refusal:
    """There is nothing to compare so far, or the user must say what they mean."""

    reason: Reason
    is_usage_error: bool = False


def choose(activity: Activity, question: Question) -> Choice | Refusal:
    selection, now = question.selection, question.now
    window = _whole_window(activity, question)
    releases = _in_order(activity, question, window)
    release = _release_meant(releases, question)
    if isinstance(release, Refusal):
        return release
    if release and (refusal := _why_not(activity, question, release, releases)):
        return Refusal(because("store_trouble") if activity.store_trouble else refusal)

    if release and not has_time_flag(selection):
        window = replace(window, start=max(window.start, release.began // SECOND * SECOND))
    if question.control:
        choice = _beside_control(activity, question, window, release, releases)
    else:
        choice = _after_pin(activity, question, window, release)
    if isinstance(choice, Refusal) or choice.obstacle:
        return choice

    is_cut_off = activity.store_trouble and not selection.until
    is_open = not has_time_flag(selection) and question.asker != "run"
    choice = replace(choice, recent=_recent(activity, choice) if is_open else None)
    doubts = _doubts_about(activity, question, release, releases) if release else []
    doubts = (
        [because("store_trouble")] * is_cut_off + doubts + _rejected(activity, question, choice)
    )
    ever = activity.ever[choice.versions[0]]
    last = max(activity.during(choice.window)[name].last_work for name in choice.versions)
    return replace(
        choice,
        doubts=[*choice.doubts, *doubts],
        notes=[*(because("some", loss=e) for e in activity.losses(choice.window)), *choice.notes],
        age=now - last if now - last > LONGEST_SILENCE else None,
        is_whole=len(choice.versions) == 1 and ever.first >= choice.window.start,
        is_live=is_open and (question.asker == "rollout" or not named_version(selection)),
    )


def choose_to_pin(
    activity: Activity, selection: Selection, window: TimeRange, now: int
) -> tuple[list[str], TimeRange]:
    """What `snapshot` pins: the newest release, passing over one that died while others went on."""
    if selection.service_version == ALL_VERSIONS:
        return sorted(activity.during(window)), window
    question = Question(selection=selection, now=min(now, window.end), asker="watcher")
    releases = [each for each in _in_order(activity, question, window) if each.slots]
    release = _release_meant(releases, question)
    if not isinstance(release, Release):
        return selected_versions(activity.during(window), selection), window
    if release.is_return and not has_time_flag(selection):
        window = replace(window, start=max(window.start, release.began // SECOND * SECOND))
    return [release.version], window


def _in_order(activity: Activity, question: Question, window: TimeRange) -> list[Release]:
    """The releases that could be meant, from the oldest to the newest."""
    # A rollout is retried under the same name, and its first span must not revive the last try.
    fewest = 1 if question.asker == "rollout" else FEWEST_TO_RETURN
    releases = activity.releases(fewest=fewest, needs_other=not question.control)
    if has_time_flag(question.selection):
        releases = [e for e in releases if e.began < window.end and e.last >= window.start]
    return sorted(releases, key=lambda e: (e.began, e.version not in question.pinned_versions))


def _release_meant(releases: list[Release], question: Question) -> Release | Refusal | None:
    """The named version's latest run, or else the release that began last, alive or not."""
    if version := named_version(question.selection):
        return next((each for each in reversed(releases) if each.version == version), None)
    releases = [each for each in releases if each.version != question.control]
    if question.asker == "watcher":
        running = [each for each in releases if not each.is_silent(question.now, LONGEST_SILENCE)]
        last = max((each.last for each in releases), default=0)
        releases = running or [each for each in releases if last - each.last <= LONGEST_SILENCE]
    elif question.pin and not has_time_flag(question.selection):
        # What died well before the pin was made is history, and no longer waits for a verdict.
        since = question.pin.range.end - 2 * LONGEST_SILENCE
        pinned = question.pinned_versions
        releases = [each for each in releases if each.last >= since or each.version in pinned]
    if not releases:
        return None
    newest = releases[-1]
    beside = [each for each in releases[:-1] if _run_together(each, newest)]
    if question.asker == "watcher" or question.selection.service_version:
        return newest
    rivals = [each.version for each in beside if newest.began - each.began < HOUR]
    unpinned = {newest.version, *rivals} - set(question.pinned_versions)
    if newest.version in unpinned and len(unpinned) > 1:
        code = "several_candidates" if question.control else "several_versions"
        return Refusal(because(code, versions=unpinned), is_usage_error=True)
    return newest


def _run_together(older: Release, newer: Release) -> bool:
    if not (older.slots and newer.slots) or older.version == newer.version:
        return False
    overlap = older.last > newer.began or older.last == newer.last
    return overlap and abs(older.last - newer.last) < MINUTE and not older.strays


def _why_not(
    activity: Activity, question: Question, release: Release, releases: list[Release]
) -> Reason | None:
    """Why this release is not the one that the asker is waiting for."""
    if question.asker == "rollout":
        return _why_no_candidate(activity, question, release, releases)
    is_default = question.asker == "check" and not _has_selector(question.selection)
    is_pinned = release.version in question.pinned_versions and not _came_back(question, release)
    if is_default and is_pinned and len(activity.ever) > 1:
        return _moved_away(activity, question, release) or because(
            "no_new_release", version=release.version
        )
    return None


def _why_no_candidate(
    activity: Activity, question: Question, release: Release, releases: list[Release]
) -> Reason | None:
    """Old spans and stable pods must not speak for a rollout, as when a manifest is out of date."""
    now, version = question.now, release.version
    others = activity.other_environments(TimeRange(now - _ROLLOUT_MEMORY, FOREVER))
    if others and not question.selection.environment:
        return because("rollout_environment", scope=activity.scope, environments=others)
    if not release.slots:
        return None
    if release.is_silent(now, _ROLLOUT_SILENCE):
        return because("rollout_silent", version=version, at=release.last)
    live = [each for each in releases if each.slots and not each.is_silent(now, _ROLLOUT_SILENCE)]
    beside = [each for each in live if each.version != version]
    later = [e for e in beside if e.began > release.began and e.version != question.control]
    if newer := [each.version for each in later if not each.is_return]:
        return because("rollout_superseded", version=version, versions=newer)
    if beside:
        return None
    if version in question.pinned_versions:
        return because("rollout_pinned", version=version)
    return because("rollout_old", version=version) if now - release.began >= HOUR else None


def _has_selector(selection: Selection) -> bool:
    return has_time_flag(selection) or selection.service_version is not None


def _came_back(question: Question, release: Release) -> bool:
    return bool(question.pin and release.is_return and release.began >= question.pin.range.end)


def _after_pin(
    activity: Activity, question: Question, window: TimeRange, release: Release | None
) -> Choice:
    """A check never reads the spans that were pinned."""
    assert question.pin
    selection, pin_end = question.selection, question.pin.range.end
    version = release.version if release else named_version(selection)
    is_blend = selection.service_version == ALL_VERSIONS
    if is_blend:
        version, window = None, _whole_window(activity, question)
    # A baseline that lists no version may have read any.
    may_be_pinned = version in (None, *question.pinned_versions) or not question.pinned_versions
    is_clipped = may_be_pinned and window.start < pin_end
    if is_clipped:
        window = replace(window, start=pin_end)
    sending = activity.during(window)
    versions = [version] if version else sorted(sending)
    if not sending.keys() & versions:
        clues = [activity.why_empty(window, named_version(selection) if may_be_pinned else version)]
        clues += [because("refusing_writes")] * activity.store_trouble
        clues += [because("only_after_pin", at=pin_end)] * is_clipped
        return Choice(window, versions, obstacle=because("all_of", reasons=clues))
    if not any(sending[name].works for name in versions):
        return Choice(window, versions, obstacle=because("only_probes"))
    notes = []
    if selection.environment is None and (others := activity.other_environments(window)):
        notes.append(because("one_environment", scope=activity.scope, environments=others))
    return Choice(window, versions, notes=notes)


def _whole_window(activity: Activity, question: Question) -> TimeRange:
    period = question.pin.period if question.pin and question.asker != "rollout" else DEFAULT_PERIOD
    end = activity.open_end(question.now)
    return resolve_window(question.selection, question.now, end, period, question.waited)


def _beside_control(
    activity: Activity,
    question: Question,
    window: TimeRange,
    candidate: Release | None,
    releases: list[Release],
) -> Choice | Refusal:
    """Two versions are compared only over the time when both were sending."""
    name, selection = question.control or "", question.selection
    whole = _whole_window(activity, question)
    control = next((each for each in reversed(releases) if each.version == name), None)
    if control is None or name not in activity.during(whole):
        return Refusal(because("absent", role="control", why=activity.why_empty(whole, name)))
    # One that began first and has stopped is the release before the control.
    if candidate and not selection.service_version and candidate.began <= control.began:
        candidate = candidate if control.last - candidate.last < MINUTE else None
    version = candidate.version if candidate else selection.service_version
    if version is None:
        refused = past_limit(activity.own_rejections, "versions", control.last - MINUTE)
        doubt = refused and because("candidate_in_doubt", why=refused)
        return Refusal(doubt or because("no_candidate", control=name))
    if candidate is None or version not in activity.during(whole):
        return Refusal(because("absent", role="candidate", why=activity.why_empty(whole, version)))

    if not has_time_flag(selection):
        window = replace(window, start=max(window.start, control.began // SECOND * SECOND))
    sides = [activity.during(window).get(each) for each in (name, version)]
    working = [each for each in sides if each and each.works]
    start = max([window.start, *(each.first_work // SECOND * SECOND for each in working)])
    end = min([window.end, *(next_second(each.last_work) for each in working)])
    if len(working) < len(sides) or start >= end:
        return Refusal(because("never_together", versions=[name, version]))
    doubts, notes = [], []
    if not has_time_flag(selection):
        if question.now - end >= HOUR:
            doubts.append(because("last_together", at=end))
        if candidate.is_return or control.is_return:
            notes.append(because("since_break"))
    if control.last - candidate.last >= _ROLLOUT_SILENCE:
        notes.append(because("candidate_stopped", at=candidate.last))
    return Choice(TimeRange(start, end), [version], doubts=doubts, notes=notes)


def _recent(activity: Activity, choice: Choice) -> TimeRange | None:
    """The last hour of work, or longer for a quiet service. None if that is most of the window."""
    own = [
        each
        for each in activity.slots
        if each.version in choice.versions and each.works
        if each.last >= choice.window.start and each.first < choice.window.end
    ]
    first, last = min(each.first_work for each in own), max(each.last_work for each in own)
    start, spans = (last - RECENT) // MINUTE * MINUTE, 0
    for slot in reversed(own):
        if spans >= _RECENT_SPANS:
            break
        start, spans = min(start, slot.first // SECOND * SECOND), spans + slot.spans
    return TimeRange(start, choice.window.end) if start - first > (last - start) / 4 else None


def _rejected(activity: Activity, question: Question, choice: Choice) -> list[Reason]:
    """The spans that did not get in may be the very ones that went wrong."""
    for window in filter(None, (choice.window, choice.recent)):
        # Rejections are timed by arrival, which may follow the last span that was accepted.
        arrivals = window if question.selection.until else replace(window, end=FOREVER)
        sending = activity.during(window)
        for version in (None, *choice.versions):
            rejected = activity.rejected(arrivals, version)
            accepted = sum(
                each.spans for each in sending.values() if version in (None, each.version)
            )
            share = sum(rejected.values()) / (accepted + sum(rejected.values()) or 1)
            if share > LARGEST_REJECTED_SHARE:
                return [because("rejected_share", share=share, reasons=list(rejected))]
    return []


def _doubts_about(
    activity: Activity, question: Question, release: Release, releases: list[Release]
) -> list[Reason]:
    """Signs that the release has died, or that what was shipped last is not this release."""
    selection = question.selection
    if named_version(selection):
        return []
    doubts = []
    if refused := past_limit(activity.own_rejections, "versions", release.began):
        doubts.append(because("may_be_refused", why=refused))
    if has_time_flag(selection):
        return doubts
    if release.is_silent(question.now, LONGEST_SILENCE):
        doubts.append(because("silent", at=release.last, age=question.now - release.last))
    if moved := _moved_away(activity, question, release):
        doubts.append(moved)
    if question.asker == "watcher" or selection.service_version:
        return doubts
    if release.version in question.pinned_versions and _came_back(question, release):
        doubts.append(because("rolled_back", version=release.version))
    for other in releases:
        if sum(each.spans for each in other.strays) >= _DOUBTFUL_STRAYS:
            is_alone = other.version != release.version and other.strays[0].first > release.last
            doubts += [because("may_be_back", version=other.version)] * is_alone
    return doubts


def _moved_away(activity: Activity, question: Question, release: Release) -> Reason | None:
    """A release that renames its environment looks like a new one, while this one stays quiet."""
    since = max(release.began, question.pin.range.end if question.pin else 0)
    began: dict[str, int] = {}
    senders = joined(activity.elsewhere)
    for each in senders:
        began[each.stream.environment] = min(
            began.get(each.stream.environment, FOREVER), each.first
        )
    for each in senders:
        has_replaced_it = each.last - release.last > MINUTE
        is_unclear = question.selection.environment is None and each.version not in activity.ever
        if began[each.stream.environment] >= since and (has_replaced_it or is_unclear):
            return because("new_environment", version=each.version, name=each.stream.environment)
    return None
