"""Cuts a scope's history for a backtest: the part to pin, and the later windows or runs."""

from dataclasses import dataclass, replace
from statistics import median

from driftgate.clock import (
    DAY,
    HOUR,
    MINUTE,
    SECOND,
    TimeRange,
    next_second,
    parse_length,
)
from driftgate.documents.figures import ALL_VERSIONS, Scope
from driftgate.documents.wording import counted
from driftgate.errors import DriftgateError
from driftgate.gate.policy import DEFAULT_MIN_SAMPLES
from driftgate.gate.typical import FEWEST_CASES
from driftgate.grant import Grant
from driftgate.releases.activity import Activity, read_activity
from driftgate.releases.choose import LONGEST_SILENCE
from driftgate.report.sentences import say
from driftgate.series.reading import Reader, Slot, joined
from driftgate.traces.cases import read_case_figures

FEWEST_CHECKS = 3

_WANTED_CHECKS = 6
_LENGTHS = ("1h", "30m", "10m", "5m", "1m")
_PINNED_RUNS, _MOST_RUNS = 3, 50
_WEEK, _REACH = 7 * DAY, 60 * DAY
_FINE_EDGES = ((MINUTE, 15 * MINUTE), (HOUR, 6 * HOUR))
"""For how long an edge that is not a multiple of each width can still be cut."""


@dataclass(frozen=True)
class Trial:
    window: TimeRange
    version: str


@dataclass(frozen=True)
class Plan:
    pin: TimeRange
    pinned_version: str | None
    """The selector that `snapshot` is given."""
    trials: list[Trial]
    window: str | None = None
    run_ends: list[int] | None = None


def read_history(reader: Reader, scope: Scope, period: TimeRange, now: int) -> Activity:
    """The scope's activity, with the end of the period in enough detail to show old pauses."""
    activity = read_activity(reader, scope, now)
    start = min(period.end, max((each.last for each in activity.slots), default=0)) - _REACH
    slots = reader.slots(
        scope.project,
        lambda bucket: (
            bucket.stream.environment == scope.environment
            and bucket.last - bucket.first >= MINUTE
            and bucket.last >= start
            and bucket.first < period.end
        ),
    )
    return replace(activity, slots=[each for each in slots if each.scope == scope])


def as_of(activity: Activity, end: int) -> Activity:
    """What was known of the activity at an earlier time."""
    slots = [replace(e, last=min(e.last, end - 1)) for e in activity.slots if e.first < end]
    rejections = [each for each in activity.rejections if each.first_at < end]
    return replace(activity, slots=slots, rejections=rejections)


def plan_replay(
    reader: Reader,
    activity: Activity,
    period: TimeRange,
    version: str | None,
    window: str | None,
    now: int,
    grant: Grant,
) -> Plan:
    """Whole runs for a suite, and otherwise windows of one length."""
    if window is not None and not parse_length(window):
        raise DriftgateError(f"--window takes a length such as 90s, 10m, 6h or 1d; not {window!r}.")
    slots = [
        each
        for each in activity.slots
        if each.works and version in (None, each.version)
        if each.last >= period.start and each.first < period.end
    ]
    if not slots:
        raise DriftgateError(f"Nothing to replay: {say(activity.why_empty(period, version))}.")
    runs = _runs(slots)[-_MOST_RUNS:]
    trials = [
        Trial(TimeRange(run.first // SECOND * SECOND, next_second(run.last)), run.version)
        for run in runs
    ]
    last = trials[-1]
    cases = read_case_figures(reader.connection, activity.scope, [last.version], last.window, grant)
    is_brief = median(run.last - run.first for run in runs) < (parse_length(window or "") or HOUR)
    # The stray requests of a quiet service are brief too, but they are few.
    is_brief &= median(run.spans for run in runs) >= DEFAULT_MIN_SAMPLES
    if len(cases) >= FEWEST_CASES or (is_brief and len(runs) > FEWEST_CHECKS):
        return _by_run(trials, version)

    for each in [window] if window else _LENGTHS:
        plan = _by_window(slots, period, version, each, now)
        if len(plan.trials) >= _WANTED_CHECKS:
            break
    if len(plan.trials) < FEWEST_CHECKS:
        raise DriftgateError(
            f"Too little history to replay: its later half gives "
            f"{counted(len(plan.trials), 'window')} of {plan.window}, and {FEWEST_CHECKS} are "
            "needed. Traffic is kept by the second for 15 minutes, by the minute for 6 hours, and "
            "then by the hour. Let more traffic arrive, or change --window."
        )
    return plan


def _runs(slots: list[Slot]) -> list[Slot]:
    """Each stretch in which a version sent spans without a long pause, in order."""
    runs: list[Slot] = []
    latest: dict[str, int] = {}
    for slot in slots:
        at = latest.get(slot.version)
        if at is not None and slot.first - runs[at].last < LONGEST_SILENCE:
            (runs[at],) = joined([runs[at], slot])
        else:
            latest[slot.version] = len(runs)
            runs.append(slot)
    return runs


def _by_run(runs: list[Trial], version: str | None) -> Plan:
    pinned = runs[: max(1, min(_PINNED_RUNS, len(runs) - FEWEST_CHECKS))]
    ends = sorted(each.window.end for each in pinned)
    later = [each for each in runs if each.window.start >= ends[-1]]
    if len(later) < FEWEST_CHECKS:
        raise DriftgateError(
            f"Too little history to replay: {counted(len(later), 'run')} followed the pinned "
            f"ones, and {FEWEST_CHECKS} are needed. Runs are told apart by their versions, or by "
            "a pause of 10 minutes."
        )
    pin = TimeRange(pinned[0].window.start, ends[-1])
    return Plan(pin, version or ALL_VERSIONS, later, run_ends=ends)


def _by_window(
    slots: list[Slot], period: TimeRange, version: str | None, window: str, now: int
) -> Plan:
    """Edges are multiples of the length, as those of stored buckets are."""
    length = parse_length(window) or HOUR
    first = max(period.start, slots[0].first)
    # A last window that is nearly full counts.
    end = min(period.end, now, max(each.last for each in slots) + length // 10) // length * length
    start = max(
        first + (end - first) // 2 // SECOND * SECOND - length // 10,
        end - max(_WEEK, _WANTED_CHECKS * length),
        *(now - kept for width, kept in _FINE_EDGES if length % width),
    )
    start = -(-start // length) * length
    began = {each.version: each.first for each in joined(slots)}
    trials, newest = [], slots[0].version
    later = [each for each in slots if each.last >= start - length]
    for edge in range(start - length, end, length):
        # A window with no spans is checked too, as the version before it, and is red.
        sending = {e.version for e in later if e.last >= edge and e.first < edge + length}
        newest = max(sorted(sending), key=began.__getitem__, default=newest)
        trials.append(Trial(TimeRange(edge, edge + length), newest))
    pin = TimeRange(max(period.start, start - _WEEK), start)
    return Plan(pin, version, trials[1:], window)
