"""What was measured, as text."""

from collections.abc import Mapping

from driftgate.documents.figures import Figure, Figures, Project, Row
from driftgate.gate.metrics import METRICS
from driftgate.gate.wording import counted, moment
from driftgate.report import parts
from driftgate.report.page import Page

_COLUMNS = 4


def print_figures(page: Page, figures: Figures) -> None:
    parts.heading(page, figures.source, {"Window": figures.window})
    totals = (
        f"{counted(figures.totals.spans, 'span')}, {counted(figures.totals.requests, 'request')}"
    )
    page.line(("Totals   ", "bold"), totals)
    print_metrics(page, figures.metrics)
    print_breakdown(page, figures.breakdown)
    parts.section(page, "Notes", figures.notes)


def print_metrics(page: Page, metrics: Mapping[str, Figure]) -> None:
    if metrics:
        page.line()
        rows = [(name, _value(name, one), f"{one.samples:,}") for name, one in metrics.items()]
        page.table(("metric", "value", "samples"), rows, numeric=range(1, 3))
    reasons = [(name, one) for name, one in metrics.items() if one.reason]
    parts.section(page, "Not gated", (f"{n}: {one.reason}" for n, one in reasons if not one.gated))
    parts.section(page, "Why", (f"{n}: {one.reason}" for n, one in reasons if one.gated))


def print_breakdown(page: Page, breakdown: list[Row]) -> None:
    for dimension in dict.fromkeys(row.dimension for row in breakdown):
        rows = sorted((r for r in breakdown if r.dimension == dimension), key=lambda r: -r.count)
        busiest = rows[: parts.MOST_ROWS]
        names = list(dict.fromkeys(name for row in busiest for name in row.metrics))
        names = [name for name in names if name not in METRICS or not METRICS[name].on_request]
        for first in range(0, max(len(names), 1), _COLUMNS):
            columns = names[first : first + _COLUMNS]
            cells = [
                [row.name, f"{row.count:,}", *(_value(n, row.metrics.get(n)) for n in columns)]
                for row in busiest
            ]
            page.line()
            page.table((dimension, "count", *columns), cells, numeric=range(1, 2 + _COLUMNS))
        parts.hidden_rows(page, len(rows) - len(busiest))


def print_projects(page: Page, projects: list[Project]) -> None:
    if not projects:
        page.line("No spans have been received. Point an OTLP exporter at `driftgate serve`.")
        return
    rows = [
        (
            one.project,
            parts.environment(one.environment),
            f"{one.spans:,}",
            moment(one.last_span_at) if one.last_span_at else parts.NOTHING,
            parts.versions(one.service_versions),
            "yes" if one.pinned_at else "no",
        )
        for one in projects
    ]
    headings = ("project", "environment", "spans", "last span", "versions", "pinned")
    page.table(headings, rows, numeric=range(2, 3))
    rejections = (
        f"{one.project} ({parts.environment(one.environment)}): {count:,} {reason}"
        for one in projects
        for reason, count in one.rejected.items()
    )
    parts.section(page, "Rejected spans", rejections)


def _value(name: str, figure: Figure | None) -> str:
    unit = METRICS[name].unit if name in METRICS else ""
    return parts.value(figure.value if figure else None, unit)
