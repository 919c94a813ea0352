"""Numbers, times and users' names, as they read inside a one-line message."""

from collections.abc import Iterable
from datetime import UTC, datetime

from driftgate.documents.figures import UNSET

_MOST_NAMES = 20


def amount(value: float, unit: str) -> str:
    if unit == "rate":
        return f"{_number(value * 100)}%"
    if unit == "usd":
        return f"${_number(value)}"
    return f"{_number(value)} {unit}".rstrip()


def movement(before: float, after: float, unit: str) -> str:
    """Such as `+40.0% (100 ms to 140 ms)`. A rate moves in points."""
    values = f"{amount(before, unit)} to {amount(after, unit)}"
    if unit == "rate":
        return f"{(after - before) * 100:+.3g} points ({values})"
    if before == 0:
        return f"from {values}"
    return f"{after / before - 1:+.1%} ({values})"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def moment(when: datetime) -> str:
    return when.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def listed(names: Iterable[str]) -> str:
    """Quoted and escaped, so that no name can break the line."""
    ordered = sorted(set(names))
    shown = ", ".join(map(repr, ordered[:_MOST_NAMES])) or "none"
    hidden = len(ordered) - _MOST_NAMES
    return f"{shown} and {hidden:,} more" if hidden > 0 else shown


def scope_name(project: str, environment: str | None) -> str:
    if environment in (None, UNSET):
        return f"project {project!r}"
    return f"project {project!r} in environment {environment!r}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
