"""Numbers, times and users' names, as they read inside a one-line message."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from decimal import Decimal

from driftgate.clock import DAY, HOUR, MINUTE, SECOND
from driftgate.documents.figures import UNSET

_MOST_NAMES = 20
_UNITS = {"day": DAY, "hour": HOUR, "minute": MINUTE}


def amount(value: float, unit: str) -> str:
    if unit == "rate":
        return f"{_number(value * 100)}%"
    if unit == "usd":
        return f"${_number(value)}"
    return f"{_number(value)} {unit}".rstrip()


def change(before: float | None, after: float | None, unit: str) -> str:
    """Such as `+40.0%`. A rate moves in points, and a zero by an amount."""
    if before is None or after is None:
        return "-"
    if unit == "rate":
        return f"{(after - before) * 100:+.3g} points"
    if before == 0:
        return f"{'+' * (after > 0)}{amount(after, unit)}"
    return f"{(after - before) / abs(before):+.1%}"


def movement(before: float, after: float, unit: str) -> str:
    """Such as `+40.0% (100 ms to 140 ms)`."""
    return f"{change(before, after, unit)} ({amount(before, unit)} to {amount(after, unit)})"


def by_reason(reasons: Iterable[tuple[str, str | None]]) -> list[str]:
    """`a, b: reason`, so that a reason is said once however many names share it."""
    names: dict[str, list[str]] = {}
    for name, reason in reasons:
        if reason:
            names.setdefault(reason, []).append(name)
    return [f"{', '.join(sharing)}: {reason}" for reason, sharing in names.items()]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(length: int) -> str:
    """A length of time in its largest whole unit, such as `3 hours`."""
    name, size = next(
        ((n, size) for n, size in _UNITS.items() if length >= size), ("second", SECOND)
    )
    return counted(length // size, name)


def moment(when: datetime) -> str:
    return when.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def listed(names: Iterable[str], most: int = _MOST_NAMES) -> str:
    """Quoted and escaped, so that no name can break the line."""
    return first_few([*map(repr, sorted(set(names)))], most) or "none"


def first_few(items: Sequence[str], most: int) -> str:
    shown, hidden = ", ".join(items[:most]), len(items) - most
    return f"{shown} and {hidden:,} more" if hidden > 0 else shown


def scope_name(project: str, environment: str | None) -> str:
    if environment in (None, UNSET):
        return f"project {project!r}"
    return f"project {project!r} in environment {environment!r}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{Decimal(f'{value:.4g}'):f}"
