"""A scope's metrics over time, in a bounded number of steps that follow the store's buckets."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from driftgate.clock import (
    DAY,
    DEFAULT_PERIOD,
    HOUR,
    MINUTE,
    SECOND,
    TimeRange,
    next_second,
    to_datetime,
    to_instant,
)
from driftgate.documents.figures import Figure, Figures, Source, Window
from driftgate.documents.requests import Selection
from driftgate.documents.result import CheckResult
from driftgate.releases.activity import read_activity
from driftgate.releases.selectors import resolve_window, selected_versions
from driftgate.series.reading import Reader
from driftgate.store.rejections import by_reason

MOST_STEPS = 48

_STEPS = (
    *(count * SECOND for count in (1, 2, 5, 10, 20, 30)),
    *(count * MINUTE for count in (1, 2, 5, 10, 20, 30)),
    *(count * HOUR for count in (1, 2, 3, 6, 12)),
)


@dataclass(frozen=True)
class Point:
    start: datetime
    end: datetime
    metrics: dict[str, Figure]


@dataclass(frozen=True)
class Release:
    version: str
    first: datetime
    last: datetime


@dataclass(frozen=True)
class Timeline:
    step: int
    versions: list[str]
    points: list[Point]
    """Of `versions`, one for each step. A step without spans has no metrics."""
    others: list[Point]
    """The same steps, of all other versions together."""
    releases: list[Release]
    """Every version that the store holds, the most recently active first."""
    current: Figures
    """Of the judged window, or without one, of the selected one."""
    control: Figures | None
    rejected: dict[str, int]


def make_timeline(
    reader: Reader, source: Source, selection: Selection, result: CheckResult, now: int
) -> Timeline:
    history = read_activity(reader, source.scope, now)
    asked = resolve_window(selection, now, history.open_end(now), DEFAULT_PERIOD)
    shown = _with_lead_in(asked, selection, result)
    activity = list(history.during(shown).values())
    judged, control = result.window, result.baseline_window if result.against_version else None
    versions = (judged.service_versions if judged else []) or selected_versions(
        history.during(asked), selection
    )
    first = max(shown.start, min((each.first for each in activity), default=shown.end))
    end = max((next_second(each.last) for each in activity), default=first)
    step = _step(end - first, now - first)
    steps = [
        TimeRange(max(start, shown.start), min(start + step, shown.end))
        for start in (range(first - first % step, end, step) if activity else ())
    ]
    others = [each.version for each in activity if each.version not in versions]

    def figures_of(window: Window) -> Figures:
        return reader.figures(source, window.range, window.service_versions)

    return Timeline(
        step=step,
        versions=versions,
        points=_points(reader, source, steps, versions),
        others=_points(reader, source, steps, others) if others else [],
        releases=[
            Release(each.version, to_datetime(each.first), to_datetime(each.last))
            for each in sorted(history.ever.values(), key=lambda each: -each.last)
        ],
        current=figures_of(judged) if judged else reader.figures(source, asked, versions),
        control=figures_of(control) if control else None,
        rejected=by_reason(history.own_rejections),
    )


def _with_lead_in(asked: TimeRange, selection: Selection, result: CheckResult) -> TimeRange:
    """A period is charted as it is. Any other window gets the time before it, for contrast."""
    if selection.period:
        return asked
    pinned = result.baseline_window
    if result.against_version and pinned and pinned.start:
        asked = TimeRange(to_instant(pinned.start), asked.end)
    if selection.since or result.against_version:
        return TimeRange(max(0, 2 * asked.start - asked.end), asked.end)
    if pinned and pinned.start:
        return TimeRange(min(asked.start, to_instant(pinned.start)), asked.end)
    return TimeRange(0, asked.end) if pinned else asked


def _step(length: int, age: int) -> int:
    """No finer than the edges that are still kept, or a step would lose the spans at its ends."""
    finest = SECOND if age < 15 * MINUTE else MINUTE if age < 6 * HOUR else HOUR
    least = max(finest, -(-length // MOST_STEPS))
    return next((step for step in _STEPS if step >= least), -(-least // DAY) * DAY)


def _points(
    reader: Reader, source: Source, steps: Sequence[TimeRange], versions: list[str]
) -> list[Point]:
    return [
        Point(
            to_datetime(step.start),
            to_datetime(step.end),
            reader.metrics(source.scope, step, versions),
        )
        for step in steps
    ]
