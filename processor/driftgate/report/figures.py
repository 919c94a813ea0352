"""What was measured and what was loaded, as text."""

from collections.abc import Mapping

from driftgate.documents.figures import ABSENT, Figure, Figures, Project, Rates, Row, Totals, Usage
from driftgate.documents.loading import Fault, Loaded, LoadedFile
from driftgate.documents.wording import amount, by_reason, change, counted, listed, moment
from driftgate.gate.metrics import METRICS, unit_of
from driftgate.report import parts
from driftgate.report.terminal import Terminal

_COLUMNS = 3


def print_figures(terminal: Terminal, figures: Figures) -> None:
    parts.heading(terminal, figures.source, {"Window": figures.window})
    _print_totals(terminal, figures.totals)
    print_metrics(terminal, figures.metrics)
    print_breakdown(terminal, figures.breakdown)
    parts.section(terminal, "Notes", figures.notes)


def _print_totals(terminal: Terminal, totals: Totals) -> None:
    counts = [counted(totals.spans, "span"), counted(totals.requests, "request")]
    if totals.llm_calls:
        counts.append(f"{counted(totals.llm_calls, 'LLM call')} ({totals.llm_errors:,} failed)")
    speech = {"STT call": totals.stt_calls, "TTS call": totals.tts_calls}
    counts += (counted(count, kind) for kind, count in speech.items() if count)
    terminal.line(("Totals   ", "bold"), ", ".join(counts))
    if totals.input_tokens or totals.output_tokens:
        terminal.line(
            ("Tokens   ", "bold"),
            f"{totals.input_tokens:,} in ({totals.cached_tokens:,} from cache, "
            f"{totals.cache_write_tokens:,} to cache), {totals.output_tokens:,} out",
        )
    if totals.llm_calls or any(speech.values()):
        spend = "unknown" if totals.cost_usd is None else amount(totals.cost_usd, "usd")
        unpriced = totals.unpriced_models
        terminal.line(
            ("Spend    ", "bold"), spend, f"; no price for {listed(unpriced)}" * bool(unpriced)
        )


def print_metrics(terminal: Terminal, metrics: Mapping[str, Figure]) -> None:
    if metrics:
        terminal.line()
        rows = [
            (name, _value(name, one), f"{one.samples:,}", _detectable(name, one))
            for name, one in metrics.items()
        ]
        terminal.table(
            ("metric", "value", "samples", "detectable change"), rows, numeric=range(1, 4)
        )
    if any(one.detectable for one in metrics.values()):
        terminal.line(
            "The detectable change is the smallest rise that one check can tell from noise."
        )
    for title, gated in (("Not gated", False), ("Why", True)):
        reasons = ((name, one.reason) for name, one in metrics.items() if one.gated == gated)
        parts.section(terminal, title, by_reason(reasons))


def print_breakdown(terminal: Terminal, breakdown: list[Row]) -> None:
    for dimension in dict.fromkeys(row.dimension for row in breakdown):
        rows = sorted((r for r in breakdown if r.dimension == dimension), key=lambda r: -r.count)
        busiest = rows[: parts.MOST_ROWS]
        _print_usage(terminal, {row.name: row.usage for row in busiest if row.usage})
        names = [
            name
            for name, metric in METRICS.items()
            if not metric.on_request and metric.unit != "tokens"
            if any(row.metrics.get(name, ABSENT).value is not None for row in busiest)
        ]
        for first in range(0, len(names), _COLUMNS):
            columns = names[first : first + _COLUMNS]
            cells = [
                [row.name, f"{row.count:,}", *(_value(n, row.metrics.get(n)) for n in columns)]
                for row in busiest
                if row.metrics.keys() & columns
            ]
            terminal.line()
            terminal.table((dimension, "count", *columns), cells, numeric=range(1, 2 + _COLUMNS))
        parts.hidden_rows(terminal, len(rows) - len(busiest))


def _print_usage(terminal: Terminal, by_model: Mapping[str, Usage]) -> None:
    if not by_model:
        return
    rows = []
    for model, used in by_model.items():
        tokens = (
            used.input_tokens,
            used.cached_tokens,
            used.cache_write_tokens,
            used.output_tokens,
        )
        counts = (f"{count:,}" for count in (used.calls, *tokens))
        rows.append([model, *counts, parts.value(used.cost_usd, "usd")])
    terminal.line()
    headings = ("model", "calls", "input", "from cache", "to cache", "output", "spend")
    terminal.table(headings, rows, numeric=range(1, 7))
    rates = (f"{model}: {_rates(each)}" for model, used in by_model.items() for each in used.rates)
    parts.section(terminal, "Rates (for a million tokens or characters)", rates)


def _rates(rates: Rates) -> str:
    prices = ", ".join(f"{usage} {amount(usd, 'usd')}" for usage, usd in rates.usd.items())
    above = rates.above_input_tokens
    tier = "" if above is None else f" above {above:,} input tokens"
    return f"{prices or 'cost'}{tier}, from the {rates.origin}"


def print_projects(terminal: Terminal, projects: list[Project]) -> None:
    if not projects:
        terminal.line("No spans have been received. Point an OTLP exporter at `driftgate serve`.")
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
    terminal.table(headings, rows, numeric=range(2, 3))
    rejections = (
        f"{one.project} ({parts.environment(one.environment)}): {count:,} {reason}"
        for one in projects
        for reason, count in one.rejected.items()
    )
    parts.section(terminal, "Rejected spans", rejections)


def _detectable(name: str, figure: Figure) -> str:
    if figure.value is None or figure.detectable is None:
        return parts.NOTHING
    return change(figure.value, figure.value + figure.detectable, unit_of(name, figure))


def _value(name: str, figure: Figure | None) -> str:
    return parts.value(figure.value, unit_of(name, figure)) if figure else parts.NOTHING


_HEADINGS = ["File", "Records", "Spans accepted", "Already loaded", "Rejected", "Bad records"]
_MEANINGS = {
    "bad_id": "an id is missing, or has the wrong length",
    "bad_time": "a time is unset, or the end is before the start",
    "future": "dated more than 5 minutes ahead",
    "forbidden_project": "of a project that the token is not for",
    "too_old": "older than the server's retention; --store takes files of any age",
}


def print_loaded(terminal: Terminal, loaded: Loaded) -> None:
    terminal.table(_HEADINGS, map(_row, loaded.files), numeric=range(1, len(_HEADINGS)))


def troubles(file: LoadedFile) -> list[str]:
    """One line for each thing that was not loaded."""
    lines = [f"{file.file}{_position(fault)}: {fault.error}" for fault in file.faults]
    if unlisted := file.bad_records - sum(fault.record is not None for fault in file.faults):
        lines.append(f"{file.file}: and {counted(unlisted, 'more bad record')}.")
    for reason, spans in sorted(file.rejected.items()):
        meaning = _MEANINGS.get(reason, "past one of the config's limits")
        lines.append(f"{file.file}: {counted(spans, 'span')} rejected as {reason}: {meaning}.")
    return lines


def _row(file: LoadedFile) -> list[str]:
    rejected = sum(file.rejected.values())
    counts = file.records, file.accepted, file.already_loaded, rejected, file.bad_records
    return [file.file, *(f"{count:,}" for count in counts)]


def _position(fault: Fault) -> str:
    if fault.record is None:
        return ""
    line = f", line {fault.line}" if fault.line else ""
    return f"{line}, record {fault.record} at byte {fault.byte}"
