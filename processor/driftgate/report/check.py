"""A check's result as text: the evidence first, and the verdict on the last line."""

from driftgate.documents.result import CheckResult, Finding, NewRow, RowFinding
from driftgate.documents.wording import by_reason, change, counted
from driftgate.gate.metrics import METRICS
from driftgate.report import parts
from driftgate.report.causes import print_causes
from driftgate.report.parts import print_cases
from driftgate.report.terminal import Cell, Terminal

_HEADINGS = ("delta", "allowed", "samples", "status")
_NUMERIC = range(1, 6)
_STYLES = {
    "pass": "green",
    "ok": "green",
    "noise": "green",
    "drift": "bold red",
    "error": "bold red",
}
_UNDECIDED = "yellow"
_MOST_MOVERS = 6
_OF_A_NEW_ROW = ("latency_p50_ms", "llm_latency_p50_ms", "cost_per_call_usd", "error_rate")


def print_check(terminal: Terminal, result: CheckResult) -> None:
    print_evidence(terminal, result)
    if result.source or result.findings or result.notes:
        terminal.line()
    style = _STYLES.get(result.verdict, _UNDECIDED)
    terminal.line((verdict_title(result), style), f": {result.summary}")


def verdict_title(result: CheckResult) -> str:
    return f"{result.verdict.replace('_', ' ').upper()} (exit {result.exit_code})"


def print_evidence(terminal: Terminal, result: CheckResult) -> None:
    before, after = ("control", "canary") if result.against_version else ("pinned", "current")
    headings = ("metric", before, after, *_HEADINGS)
    windows = {before.capitalize(): result.baseline_window, after.capitalize(): result.window}
    parts.heading(terminal, result.source, windows)
    if result.page_url:
        terminal.link("Charts", result.page_url)
    if result.findings:
        terminal.line()
        rows = [[finding.metric, *finding_cells(finding)] for finding in result.findings]
        terminal.table(headings, rows, numeric=_NUMERIC)
        for line in (typical_line(result), sensitivity_line(result)):
            if line:
                terminal.line(line)
    rows_apart = _unlike_totals(result)
    _print_movers(terminal, rows_apart, headings)
    _print_explanations(terminal, result.findings)
    print_causes(terminal, result)
    parts.section(terminal, "New", map(new_row_line, result.new[: parts.MOST_ROWS]))
    parts.hidden_rows(terminal, len(result.new) - parts.MOST_ROWS)
    parts.section(terminal, "No pass is possible", result.doubts)
    parts.section(terminal, "Why", _reasons(result))
    _print_undecided(terminal, rows_apart)
    print_cases(terminal, result.cases)
    parts.section(terminal, "Not gated", by_reason(result.not_gated.items()))
    parts.section(terminal, "Notes", result.notes)


def typical_line(result: CheckResult) -> str | None:
    found = {each.metric: each.typical for each in result.findings if each.typical}
    changes = [f"{_quantity(name)} {typical.delta:+.1%}" for name, typical in found.items()]
    how = " (case against case)" * any(typical.by == "case" for typical in found.values())
    return f"Typical change{how}: {', '.join(changes)}." if changes else None


def sensitivity_line(result: CheckResult) -> str | None:
    """The smallest rise of each quantity that this check could have told from noise."""
    least: dict[str, float] = {}
    for each in result.findings:
        if each.baseline and each.detectable is not None:
            name, share = _quantity(each.metric), each.detectable / abs(each.baseline)
            least[name] = min(least.get(name, share), share)
    sizes = [f"{max(share, 0.01):.0%} in {name}" for name, share in least.items()]
    return f"This check can tell from noise a rise of {', '.join(sizes)}." if sizes else None


def _quantity(metric: str) -> str:
    return METRICS[metric].quantity if metric in METRICS else metric


def new_row_line(row: NewRow) -> str:
    shown = [name for name in _OF_A_NEW_ROW if row.metrics.get(name)]
    figures = (f"{name} {parts.value(row.metrics[name], METRICS[name].unit)}" for name in shown)
    return ", ".join([f"{row.dimension} {row.name}: {counted(row.count, 'sample')}", *figures])


def _unlike_totals(result: CheckResult) -> list[RowFinding]:
    """A project's only operation or model would say everything twice."""

    def figures(each: Finding) -> tuple[object, ...]:
        return each.metric, each.baseline, each.current, each.baseline_samples, each.current_samples

    totals = {*map(figures, result.findings)}
    return [row for row in result.breakdown if figures(row) not in totals]


def _print_movers(
    terminal: Terminal, breakdown: list[RowFinding], headings: tuple[str, ...]
) -> None:
    """Rows that vanished, then the largest movers."""
    blocking = [row for row in breakdown if row.blocks and row.status != "drift"]
    moved = [row for row in breakdown if row.status == "drift"]
    moved.sort(key=lambda row: (not row.blocks, -abs(row.delta or 0) * row.current_samples))
    groups: dict[tuple[str, str], list[RowFinding]] = {}
    for row in blocking + moved[:_MOST_MOVERS]:
        groups.setdefault((row.dimension, row.name), []).append(row)
    for (dimension, name), rows in groups.items():
        aside = "" if any(row.blocks for row in rows) else " (not blocking)"
        terminal.line()
        terminal.line((f"{dimension.capitalize()} ", "bold"), name, aside)
        cells = [[row.metric, *finding_cells(row)] for row in rows]
        terminal.table(headings, cells, numeric=_NUMERIC)
    parts.hidden_rows(terminal, len(moved) - _MOST_MOVERS)


def _print_undecided(terminal: Terminal, breakdown: list[RowFinding]) -> None:
    """One line a row, for its largest move."""
    lines: dict[tuple[str, str], str] = {}
    for row in sorted(breakdown, key=lambda row: -abs(row.delta or 0)):
        if not row.blocks and row.status not in ("ok", "drift") and row.baseline is not None:
            why = f"{row.status} ({row.metric}: {row.reason})" if row.reason else row.status
            lines.setdefault((row.dimension, row.name), f"{row.dimension} {row.name}: {why}")
    parts.section(terminal, "Not decided, and not blocking", [*lines.values()][: parts.MOST_ROWS])
    parts.hidden_rows(terminal, len(lines) - parts.MOST_ROWS)


def _print_explanations(terminal: Terminal, findings: list[Finding]) -> None:
    for each in findings:
        if each.status == "drift":
            parts.section(terminal, f"Drift in {each.metric}", [*each.explanation, *_surely(each)])


def _surely(finding: Finding) -> list[str]:
    """The end of its interval that is nearest to no change."""
    low, high = finding.absolute_interval or (None, None)
    if finding.typical and finding.typical.drifted:
        low, high = ((end or 0) * (finding.baseline or 0) for end in finding.typical.interval)
    least = low if (low or 0) > 0 else high if (high or 0) < 0 else None
    if least is None or finding.baseline is None:
        return []
    moved = change(finding.baseline, finding.baseline + least, finding.unit)
    way = "up" if least > 0 else "down"
    return [f"{way} by at least {moved.lstrip('+-')}, allowing for noise"]


def _reasons(result: CheckResult) -> list[str]:
    """Why each was not compared; the summary explains drift. A shared reason is said once."""
    return by_reason(
        [
            *((each.metric, each.reason) for each in result.findings if each.status != "drift"),
            *(
                (f"{row.metric} of {row.name}", row.reason)
                for row in result.breakdown
                if row.blocks and row.status != "drift"
            ),
        ]
    )


def finding_cells(finding: Finding) -> list[Cell]:
    return [
        parts.value(finding.baseline, finding.unit),
        parts.value(finding.current, finding.unit),
        delta_cell(finding),
        tolerance_cell(finding),
        f"{finding.baseline_samples:,}/{finding.current_samples:,}",
        (finding.status, _STYLES.get(finding.status, _UNDECIDED)),
    ]


def delta_cell(finding: Finding) -> str:
    if finding.unit == "rate" and finding.baseline is not None and finding.current is not None:
        return f"{(finding.current - finding.baseline) * 100:+.2f}pt"
    return parts.NOTHING if finding.delta is None else f"{finding.delta:+.1%}"


def tolerance_cell(finding: Finding) -> str:
    tolerance, unit = finding.tolerance, finding.unit
    limits = []
    if (absolute := tolerance.absolute) is not None:
        limits.append(f"{absolute * 100:g}pt" if unit == "rate" else parts.value(absolute, unit))
    if tolerance.relative is not None:
        limits.append(f"{tolerance.relative * 100:g}%")
    worse = "+" if finding.worse == "higher" else "-"
    return ("±" if tolerance.direction == "both" else worse) + "/".join(limits)
