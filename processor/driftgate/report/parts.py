"""The pieces that several reports share."""

from collections.abc import Iterable, Mapping

from driftgate.cases.comparing import is_flaky
from driftgate.documents.cases import Case, CaseComparison, tries_of
from driftgate.documents.figures import UNSET, Source, Window
from driftgate.documents.wording import amount, first_few, listed, moment
from driftgate.report.cases import pinned_sight
from driftgate.report.terminal import Terminal

NOTHING = "-"
MOST_ROWS = 10
"""How many rows of a breakdown a report shows. JSON output has them all."""

_MOST_VERSIONS = 5
_CASES = ("Cases    ", "bold")


def value(number: float | None, unit: str) -> str:
    return NOTHING if number is None else amount(number, unit)


def environment(name: str | None) -> str:
    return UNSET if name is None else name


def versions(names: list[str]) -> str:
    return first_few(names, _MOST_VERSIONS) or NOTHING


def edges(window: Window) -> str:
    return f"{moment(window.start) if window.start else 'the start'} to {moment(window.end)}"


def heading(
    terminal: Terminal, source: Source | None, windows: Mapping[str, Window | None]
) -> None:
    if source:
        scope = f" in {source.environment}" if source.environment else ""
        origin = f"{source.kind} {source.url or 'store'}"
        terminal.line(("Project  ", "bold"), f"{source.project}{scope}, from {origin}")
    for label, window in windows.items():
        if window:
            names = window.service_versions
            releases = f", version{'s' * (len(names) > 1)} {versions(names)}" if names else ""
            terminal.line((f"{label:<9}", "bold"), edges(window), releases)


def section(terminal: Terminal, title: str, lines: Iterable[str]) -> None:
    if entries := list(lines):
        terminal.line()
        terminal.line((title, "bold"))
        for entry in entries:
            terminal.entry(entry)


def hidden_rows(terminal: Terminal, count: int) -> None:
    if count > 0:
        terminal.line(f"And {count:,} more; --format json has them all.")


def print_pinned_cases(terminal: Terminal, cases: Mapping[str, Case]) -> None:
    if not cases:
        return
    kinds = {
        "flaky": [name for name, case in cases.items() if is_flaky(case)],
        "failing and not gated": [name for name in cases if "P" not in tries_of(cases[name])],
    }
    steady = len(cases) - sum(map(len, kinds.values()))
    others = (f", {len(ids):,} {kind} ({listed(ids, 3)})" for kind, ids in kinds.items() if ids)
    terminal.line()
    terminal.line(_CASES, f"{steady:,} passing", *others)
    for sentence in pinned_sight(cases):
        terminal.entry(sentence)


def print_cases(terminal: Terminal, comparison: CaseComparison | None) -> None:
    if comparison is None:
        return
    kinds = {
        title: [each for each in comparison.findings if each.status == status]
        for title, status in (("regressed", "drift"), ("not compared", "unmeasured"))
    }
    # The flips are no noise once the suite as a whole has fallen, though no one of them is proven.
    has_fallen = any(each.status in ("drift", "insufficient") for each in comparison.totals)
    kinds["doing worse" if has_fallen else "flipped within the noise"] = comparison.flips
    counts = {
        **{title: len(findings) for title, findings in kinds.items()},
        "new": len(comparison.new),
        "fixed": len(comparison.fixed),
        "already failing": len(comparison.already_failing),
    }
    terminal.line()
    others = (f", {count:,} {title}" for title, count in counts.items() if count)
    terminal.line(_CASES, f"{comparison.ok:,} ok", *others)
    for total in comparison.totals:
        terminal.entry(f"{total.reason.capitalize()}.")
    for title, findings in kinds.items():
        lines = (f"{each.case}: {each.reason}" for each in findings[:MOST_ROWS])
        section(terminal, f"Cases {title}", lines)
        hidden_rows(terminal, len(findings) - MOST_ROWS)
