"""The pieces that several reports share."""

from collections.abc import Iterable, Mapping

from driftgate.documents.cases import Case, CaseComparison
from driftgate.documents.figures import UNSET, Source, Window
from driftgate.report import parts
from driftgate.report.terminal import Terminal
from driftgate.wording import amount, first_few, listed, moment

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


def heading(page: Terminal, source: Source | None, windows: Mapping[str, Window | None]) -> None:
    if source:
        scope = f" in {source.environment}" if source.environment else ""
        origin = f"{source.kind} {source.url or 'store'}"
        page.line(("Project  ", "bold"), f"{source.project}{scope}, from {origin}")
    for label, window in windows.items():
        if window:
            names = window.service_versions
            releases = f", version{'s' * (len(names) > 1)} {versions(names)}" if names else ""
            page.line((f"{label:<9}", "bold"), edges(window), releases)


def section(page: Terminal, title: str, lines: Iterable[str]) -> None:
    if entries := list(lines):
        page.line()
        page.line((title, "bold"))
        for entry in entries:
            page.entry(entry)


def hidden_rows(page: Terminal, count: int) -> None:
    if count > 0:
        page.line(f"And {count:,} more; --format json has them all.")


_TITLE = ("Cases    ", "bold")


def print_pinned_cases(page: Terminal, cases: Mapping[str, Case]) -> None:
    if cases:
        failing = [name for name, case in cases.items() if not case["pass"]]
        ungated = f", {len(failing):,} failing and not gated ({listed(failing, 3)})"
        page.line()
        page.line(_TITLE, f"{len(cases) - len(failing):,} passing", ungated if failing else "")


def print_cases(page: Terminal, comparison: CaseComparison | None) -> None:
    if comparison is None:
        return
    blocking = {
        title: [each for each in comparison.findings if each.status == status]
        for title, status in (("regressed", "drift"), ("not compared", "unmeasured"))
    }
    counts = {
        **{title: len(findings) for title, findings in blocking.items()},
        "new": len(comparison.new),
        "fixed": len(comparison.fixed),
        "already failing": len(comparison.already_failing),
    }
    page.line()
    others = (f", {count:,} {title}" for title, count in counts.items() if count)
    page.line(_TITLE, f"{comparison.ok:,} ok", *others)
    for title, findings in blocking.items():
        lines = (f"{each.case}: {each.reason}" for each in findings[: parts.MOST_ROWS])
        parts.section(page, f"Cases {title}", lines)
        parts.hidden_rows(page, len(findings) - parts.MOST_ROWS)
