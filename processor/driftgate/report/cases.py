"""Evaluation cases as text, which stays short however many there are."""

from collections.abc import Mapping

from driftgate.documents.cases import Case, CaseComparison
from driftgate.gate.wording import listed
from driftgate.report import parts
from driftgate.report.page import Page

_TITLE = ("Cases    ", "bold")


def print_pinned_cases(page: Page, cases: Mapping[str, Case]) -> None:
    if cases:
        failing = [name for name, case in cases.items() if not case["pass"]]
        ungated = f", {len(failing):,} failing and not gated ({listed(failing, 3)})"
        page.line()
        page.line(_TITLE, f"{len(cases) - len(failing):,} passing", ungated if failing else "")


def print_cases(page: Page, comparison: CaseComparison | None) -> None:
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
