"""Which spans a check judges: one release, after the pin, and not long dead."""

from dataclasses import replace

from driftgate.clock import HOUR, to_datetime, to_instant
from driftgate.documents.baseline import Baseline
from driftgate.documents.figures import Source, Window
from driftgate.documents.requests import Selection
from driftgate.documents.result import CheckResult
from driftgate.gate.compare import compare
from driftgate.gate.policy import Policy
from driftgate.gate.terms import OF_FILE
from driftgate.releases.selectors import (
    TimeRange,
    alone_since,
    choose_versions,
    has_time_flag,
    named_version,
    open_end,
    require_one_release,
    resolve_window,
)
from driftgate.service.traffic import Traffic
from driftgate.wording import listed, moment

LONGEST_SILENCE = HOUR


def check_traffic(
    traffic: Traffic,
    source: Source,
    baseline: Baseline,
    selection: Selection,
    policy: Policy,
    now: int,
    *,
    from_file: bool,
    waited: int = 0,
) -> CheckResult:
    pinned = baseline.window
    stretch = resolve_window(selection, now, open_end(now, traffic.ever), pinned.period, waited)
    pin_end = to_instant(pinned.end)
    clipped = stretch.start < pin_end and not _may_overlap(traffic, stretch, selection, pinned)
    if clipped:
        stretch = replace(stretch, start=pin_end)

    activity = traffic.during(stretch)
    if selection.service_version is None:
        require_one_release(activity)
    figures = traffic.figures(source, stretch, choose_versions(activity, selection.service_version))

    unusable: str | None
    if figures.totals.spans == 0:
        unusable = traffic.why_empty(stretch, named_version(selection))
        if clipped:
            unusable += f"; only spans after the pin's end, {moment(pinned.end)}, are judged"
    else:
        since = stretch.start if selection.service_version else alone_since(activity)
        refused = None if named_version(selection) else traffic.refused_versions(since)
        unusable = refused or _why_stale(traffic, stretch, selection, now)
        if selection.environment is None and (others := traffic.other_environments(stretch)):
            note = f"Only {traffic.name} was judged, and not its spans in {listed(others)}."
            figures = replace(figures, notes=[*figures.notes, note])
    if from_file:
        policy = replace(policy, terms=OF_FILE)
    return compare(baseline, figures, policy, unusable=unusable)


def _may_overlap(
    traffic: Traffic, stretch: TimeRange, selection: Selection, pinned: Window
) -> bool:
    """Whether the user asked for time before the pin's end, and no pinned span lies that way."""
    # An `all` or `--since` pin has no length for a check to take over.
    has_length = pinned.period not in (None, "all")
    if not (has_time_flag(selection) or (has_length and selection.service_version)):
        return False
    judged = choose_versions(traffic.during(stretch), selection.service_version)
    # A baseline that lists no version may have read any.
    known = pinned.service_versions
    return bool(judged and known) and set(judged).isdisjoint(known)


def _why_stale(traffic: Traffic, stretch: TimeRange, selection: Selection, now: int) -> str | None:
    """A dead exporter must not pass on old traffic, unless that is what the user asked for."""
    last = traffic.last_work
    if has_time_flag(selection) or named_version(selection):
        return None
    if last is None or now - last < LONGEST_SILENCE:
        return None
    skew = traffic.clock_skew(stretch)
    return (
        f"the project has been silent for an hour or more, since {moment(to_datetime(last))}; "
        f"{skew or 'give --period or --since to judge old traffic'}"
    )
