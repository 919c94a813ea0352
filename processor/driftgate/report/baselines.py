"""Baselines and their history, as text."""

from pathlib import Path

from driftgate.documents.baseline import Baseline, Deleted, Pinned, Revision
from driftgate.documents.wording import counted, moment, scope_name
from driftgate.report import parts
from driftgate.report.figures import print_breakdown, print_metrics
from driftgate.report.parts import print_pinned_cases
from driftgate.report.terminal import Terminal


def print_baseline(terminal: Terminal, baseline: Baseline) -> None:
    _print_head(terminal, baseline)
    print_breakdown(terminal, baseline.breakdown)
    print_pinned_cases(terminal, baseline.cases)


def print_pinned(terminal: Terminal, pinned: Pinned, file: Path | None = None) -> None:
    baseline = pinned.baseline
    _print_head(terminal, baseline)
    print_pinned_cases(terminal, baseline.cases)
    parts.section(terminal, "Changed from the previous baseline", pinned.changes)
    parts.section(terminal, "Notes", pinned.notes)
    metrics = sum(figure.gated for figure in baseline.metrics.values())
    counts = {"gated metric": metrics, "case": len(baseline.cases)}
    gated = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
    where = f"written to {file}" if file else f"recorded as revision {pinned.revision}"
    terminal.line()
    terminal.line(("PINNED", "green"), f": {gated or 'nothing'}, {where}.")


def _print_head(terminal: Terminal, baseline: Baseline) -> None:
    if baseline.metrics:
        parts.heading(terminal, baseline.source, {"Pinned": baseline.window})
        print_metrics(terminal, baseline.metrics)
    else:
        parts.heading(terminal, baseline.source, {})
        terminal.line(("Pinned   ", "bold"), moment(baseline.at))


def print_records(terminal: Terminal, records: list[Revision]) -> None:
    if not records:
        terminal.line("No baseline is recorded. Pin one with `driftgate snapshot -p PROJECT`.")
        return
    rows = [
        (
            record.project,
            parts.environment(record.environment),
            moment(record.recorded_at),
            str(record.revision),
            str(record.gated_metrics),
            str(record.cases),
        )
        for record in records
    ]
    headings = ("project", "environment", "recorded", "revision", "metrics", "cases")
    terminal.table(headings, rows, numeric=range(3, 6))


def print_history(terminal: Terminal, history: list[Revision]) -> None:
    has_actors = any(entry.actor for entry in history)
    rows = [
        (
            str(entry.revision),
            entry.action,
            moment(entry.recorded_at),
            parts.versions(entry.window.service_versions if entry.window else []),
            str(entry.gated_metrics),
            str(entry.cases),
            *([entry.actor or "-"] if has_actors else []),
        )
        for entry in history
    ]
    headings = ("revision", "action", "recorded", "versions", "metrics", "cases")
    terminal.table((*headings, "token") if has_actors else headings, rows, numeric=range(4, 6))
    parts.section(terminal, "Notes", (f"{one.revision}: {one.note}" for one in history if one.note))


def print_deleted(terminal: Terminal, deleted: Deleted) -> None:
    scope = scope_name(deleted.project, deleted.environment)
    if deleted.existed:
        terminal.line(
            f"Deleted the baseline of {scope}. `driftgate baseline restore` brings it back."
        )
    else:
        terminal.line(f"No baseline was recorded for {scope}, so nothing was deleted.")
