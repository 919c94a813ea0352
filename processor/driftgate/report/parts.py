"""The pieces that several reports share."""

from collections.abc import Iterable, Mapping

from driftgate.documents.figures import UNSET, Source, Window
from driftgate.gate.wording import amount, first_few, moment
from driftgate.report.page import Page

NOTHING = "-"
MOST_ROWS = 10
"""Of a breakdown. JSON output has them all."""

_MOST_VERSIONS = 5


def value(number: float | None, unit: str) -> str:
    return NOTHING if number is None else amount(number, unit)


def environment(name: str | None) -> str:
    return UNSET if name is None else name


def versions(names: list[str]) -> str:
    return first_few(names, _MOST_VERSIONS) or NOTHING


def edges(window: Window) -> str:
    return f"{moment(window.start) if window.start else 'the start'} to {moment(window.end)}"


def heading(page: Page, source: Source | None, windows: Mapping[str, Window | None]) -> None:
    if source:
        scope = f" in {source.environment}" if source.environment else ""
        origin = f"{source.kind} {source.url or 'store'}"
        page.line(("Project  ", "bold"), f"{source.project}{scope}, from {origin}")
    for label, window in windows.items():
        if window:
            names = window.service_versions
            releases = f", version{'s' * (len(names) > 1)} {versions(names)}" if names else ""
            page.line((f"{label:<9}", "bold"), edges(window), releases)


def section(page: Page, title: str, lines: Iterable[str]) -> None:
    if entries := list(lines):
        page.line()
        page.line((title, "bold"))
        for entry in entries:
            page.entry(entry)


def hidden_rows(page: Page, count: int) -> None:
    if count > 0:
        page.line(f"And {count:,} more; --format json has them all.")
