"""Validates the selectors that a user typed, and turns those about time into a window."""

from collections.abc import Iterable
from dataclasses import asdict

from driftgate.clock import (
    DAY,
    SECOND,
    TimeRange,
    next_second,
    parse_length,
    parse_time,
    period_start,
    to_datetime,
)
from driftgate.documents.cases import validate_cases
from driftgate.documents.figures import ALL_VERSIONS, MAX_NAME_LENGTH
from driftgate.documents.requests import CheckOptions, Selection
from driftgate.documents.source import is_usable_name
from driftgate.documents.wording import moment
from driftgate.errors import DriftgateError

_MOST_LOOKS = 1_000
_LONGEST_WAITED = 30 * DAY // SECOND


def validate_names(**selectors: str | None) -> None:
    """Refuses unusable names. An empty one is usually a shell variable that was not set."""
    for field, value in selectors.items():
        if field in ("project", "environment") and len(value or "") > MAX_NAME_LENGTH:
            raise DriftgateError(
                f"--{field} is longer than {MAX_NAME_LENGTH} characters. A span's longer name is "
                "shortened, as `driftgate projects` shows."
            )
        if value is None or is_usable_name(value):
            continue
        flag = f"--{field.replace('_', '-')}"
        if value.strip():
            raise DriftgateError(f"{flag} is not valid text: {value!r}.")
        raise DriftgateError(f"{flag} is empty. Give it a value, or leave it out.")


def validate_selection(selection: Selection, now: int) -> None:
    validate_names(**asdict(selection))
    if selection.period and selection.since:
        raise DriftgateError("--period and --since both say where the window starts. Give one.")
    resolve_window(selection, now, next_second(now), "all")


def validate_check(selection: Selection, options: CheckOptions) -> None:
    validate_cases(options.cases)
    if not 1 <= options.looks <= _MOST_LOOKS:
        raise DriftgateError(f"looks must be from 1 to {_MOST_LOOKS:,}, not {options.looks}.")
    if not 0 <= options.waited <= _LONGEST_WAITED:
        raise DriftgateError(f"waited must be from 0 to {_LONGEST_WAITED:,} seconds.")
    control = options.against_version
    if control is None:
        return
    validate_names(against_version=control)
    if options.baseline or options.cases is not None or options.only == "cases":
        raise DriftgateError(
            "--against-version compares two versions' metrics, so it takes no baseline or cases."
        )
    if ALL_VERSIONS in (control, selection.service_version):
        raise DriftgateError("--against-version compares one version with another, not with all.")
    if control == selection.service_version:
        raise DriftgateError(
            f"The candidate and the control are both {control!r}. They must differ."
        )


def required_project(selection: Selection) -> str:
    if selection.project is None:
        raise DriftgateError("Name a project with --project; `driftgate projects` lists them.")
    return selection.project


def has_time_flag(selection: Selection) -> bool:
    return bool(selection.period or selection.since or selection.until)


def named_version(selection: Selection) -> str | None:
    return None if selection.service_version == ALL_VERSIONS else selection.service_version


def selected_versions(sending: Iterable[str], selection: Selection) -> list[str]:
    """The version that is named, or else all those that are sending."""
    return [version] if (version := named_version(selection)) else sorted(sending)


def resolve_window(
    selection: Selection, now: int, default_end: int, default_period: str | None, waited: int = 0
) -> TimeRange:
    """The selected window. After a wait of `waited` seconds it has grown, and has not slid."""
    end, earlier = default_end, waited * SECOND
    if selection.until:
        end = _past_time("--until", selection.until, now)
    if selection.since:
        start = _past_time("--since", selection.since, now)
        if parse_length(selection.since) is not None:
            start = max(0, start - earlier)
        if start >= end:
            raise DriftgateError("--since must be earlier than --until.")
        return TimeRange(start, end)
    period = selection.period or default_period
    return TimeRange(period_start(period or "all", end - earlier), end, period)


def _past_time(flag: str, text: str, now: int) -> int:
    instant = parse_time(flag, text, now)
    if instant > now:
        raise DriftgateError(
            f"{flag} {text!r} is in the future: the time here is {moment(to_datetime(now))}."
        )
    return instant
