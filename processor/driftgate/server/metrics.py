"""`/metrics`: the server's health, which needs no store, and every scope's verdict."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, PROCESS_COLLECTOR, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from driftgate.clock import SECOND, Clock
from driftgate.errors import UnavailableError
from driftgate.ingest.intake import Counts
from driftgate.report.escaping import printable
from driftgate.service.verdicts import ScopeVerdict
from driftgate.store import journal
from driftgate.store.database import Database

_SCOPE = ("project", "environment")


@dataclass(frozen=True)
class _Scrape:
    families: Sequence[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


def add_metrics(
    app: FastAPI,
    database: Database,
    clock: Clock,
    counts: Counts,
    trouble: Callable[[], str | None],
) -> None:
    @app.get("/metrics", response_class=PlainTextResponse)
    def metrics(request: Request) -> Response:
        """For Prometheus. While the store is down, it has only the server's health."""
        try:
            with database.read() as connection:
                backlog = journal.backlog(connection)
            current_verdicts = request.app.state.service_for(request).verdicts()
            now = clock.now()
            stored = [*_journal(backlog, now), *_verdicts(current_verdicts, now)]
        except UnavailableError:
            stored = []
        up = GaugeMetricFamily(
            "driftgate_store_up",
            "Whether the store is readable, and taking writes.",
            bool(stored) and trouble() is None,
        )
        errors = CounterMetricFamily(
            "driftgate_store_errors", "Reads and writes that the store failed.", database.errors
        )
        families = [*PROCESS_COLLECTOR.collect(), *_received(counts), up, errors, *stored]
        return Response(generate_latest(_Scrape(families)), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _received(counts: Counts) -> Iterator[Metric]:
    yield CounterMetricFamily(
        "driftgate_spans_accepted", "Spans taken in, without repeats.", counts.accepted
    )
    yield CounterMetricFamily(
        "driftgate_spans_repeated", "Spans that had been counted before.", counts.repeated
    )
    yield _counter_by("reason", "driftgate_spans_rejected", "Spans turned away.", counts.rejected)
    yield _counter_by(
        "status",
        "driftgate_requests_refused",
        "Whole OTLP requests turned away, by HTTP status or its gRPC counterpart.",
        counts.refused,
    )


def _counter_by(label: str, name: str, meaning: str, counts: Mapping[Any, int]) -> Metric:
    family = CounterMetricFamily(name, meaning, labels=[label])
    for value, count in sorted(counts.items()):
        family.add_metric([str(value)], count)
    return family


def _journal(backlog: journal.Backlog, now: int) -> Iterator[Metric]:
    yield GaugeMetricFamily(
        "driftgate_journal_lag_seconds",
        "Age of the oldest spans that are not yet folded into sketches.",
        max(0, now - (backlog.oldest or now)) / SECOND,
    )
    yield GaugeMetricFamily("driftgate_journal_bytes", "Size of those spans' rows.", backlog.size)


def _label(name: str) -> str:
    """Safe in a terminal or an alert. Backslashes are doubled, so that names stay distinct."""
    return printable(name.replace("\\", "\\\\"))


def _verdicts(current_verdicts: Sequence[ScopeVerdict], now: int) -> list[Metric]:
    verdicts = GaugeMetricFamily(
        "driftgate_verdict", "1 for a scope's present verdict.", labels=[*_SCOPE, "verdict"]
    )
    ages = GaugeMetricFamily(
        "driftgate_verdict_age_seconds", "Time since a scope was checked.", labels=_SCOPE
    )
    ratios = GaugeMetricFamily(
        "driftgate_baseline_ratio",
        "A metric's value over its pinned value.",
        labels=[*_SCOPE, "metric"],
    )
    drifts = GaugeMetricFamily(
        "driftgate_drift",
        "1 for a metric that drifted, in total or in a row of the breakdown.",
        labels=[*_SCOPE, "metric", "direction"],
    )
    for verdict in current_verdicts:
        record, result = verdict.record, verdict.result
        scope = [_label(record.project), _label(record.environment or "")]
        if verdict.checked_at is None:
            verdicts.add_metric([*scope, "pending"], 1)
            continue
        verdicts.add_metric([*scope, result.verdict], 1)
        ages.add_metric(scope, max(0, now - verdict.checked_at) / SECOND)
        for finding in result.findings:
            if finding.baseline and finding.current is not None and finding.status != "unmeasured":
                ratios.add_metric([*scope, finding.metric], finding.current / finding.baseline)
        drifted = {
            (each.metric, "better" if each.improved else "worse")
            for each in (*result.findings, *result.breakdown)
            if each.status == "drift"
        }
        for labels in sorted(drifted):
            drifts.add_metric([*scope, *labels], 1)
    return [verdicts, ages, ratios, drifts]
