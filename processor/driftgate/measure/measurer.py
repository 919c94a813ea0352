"""Turns an export request into rows. Python runs only for new shapes and spans that carry JSON."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from driftgate.clock import HOUR
from driftgate.measure import conventions
from driftgate.measure.extract import REASONS, Columns, extract
from driftgate.measure.names import templated
from driftgate.measure.nesting import merge_nested
from driftgate.measure.plans import ANY_CASE, FLAGS, HOUR_START, STREAM, Plan, Planner
from driftgate.measure.quotas import Quotas, shortened
from driftgate.measure.rows import CALL_SAMPLE, CASE, SAMPLE, Rows
from driftgate.measure.sampling import Sampled, Sampler
from driftgate.measure.settings import MeasureSettings
from driftgate.otlp import keys
from driftgate.otlp.keys import ABSENT, KeyTable, Wanted
from driftgate.otlp.scan import Spans, scan

_KINDS = {
    keys.SERVER: "server",
    keys.CLIENT: "client",
    keys.PRODUCER: "producer",
    keys.CONSUMER: "consumer",
}
_READS_JSON = attrgetter("json")
_MAY_BE_NESTED = attrgetter("may_be_nested")
_MAX_PLANS = 30_000
_MAX_VARIANTS = 64
_LONGEST_FACT = 1024  # Plans and price look-ups are cached under facts, which may be any size.
_PLAN_LIFETIME = HOUR  # After it, names that the store has let go are free again.


@dataclass(frozen=True)
class Batch:
    """The rows of one request, and the counts of its accepted and rejected spans."""

    rows: Rows
    plans: list[Plan]
    digest: int
    """A hash of the spans' ids, which a retry shares however it is encoded."""
    accepted: int
    rejected: dict[tuple[str, str, str | None, str], int]
    """By project, environment, version and reason."""
    sampled: Sampled | None
    """Its spans for the trace sample, if it has any."""
    case_hours: set[tuple[int, int]]
    """The stream and hour of each span that names a case."""


def _wanted(settings: MeasureSettings) -> Wanted:
    numbers = dict(conventions.NUMBERS)
    if settings.cost_attribute:
        numbers["reported_cost"] = {settings.cost_attribute: 1.0} | numbers["reported_cost"]
    for name, metric in settings.metrics.items():
        if metric.attribute:
            numbers[f"metric {name}"] = {metric.attribute: 1.0}
    project_keys = [key for keys in settings.project_attributes for key in keys.split("/")]
    return Wanted(
        resource={
            "environment": ["deployment.environment.name", "deployment.environment"],
            "version": settings.version_attributes,
            **{f"resource {key}": [key] for key in project_keys},
        },
        names=conventions.NAMES,
        known_names=[metric.span for metric in settings.metrics.values() if metric.span],
        labels=conventions.LABELS,
        flags=conventions.FLAGS,
        paths=conventions.PATHS,
        known_paths=settings.health_probes,
        numbers=numbers,
        texts=conventions.TEXTS,
        events=conventions.EVENTS,
        markers=conventions.MARKERS,
        case=conventions.CASES,
        places={f"place {key}": [key] for key in settings.sample.resource_attributes},
    )


def _most_specific(tags: list[str]) -> str:
    """Of an image's tags, the one that best names a version: `1.4.2`, not `1.4` or `latest`."""
    return max(tags, key=lambda tag: (any(map(str.isdigit, tag)), len(tag), tag), default="")


def _at_path(document: Any, path: str) -> Any:
    for key in path.split("."):
        document = document.get(key) if isinstance(document, dict) else None
    return document


class Measurer:
    """Scans requests, and caches the plan for each shape of span. Threads may share it."""

    def __init__(self, settings: MeasureSettings, load_quotas: Callable[[], Quotas]) -> None:
        self._settings = settings
        self._load_quotas = load_quotas
        self._wanted = _wanted(settings)
        self._table = KeyTable(self._wanted)
        columns = self._table.columns
        custom = [
            columns.get(f"metric {name}", 0) * (1 if metric.span else -1)
            for name, metric in settings.metrics.items()
        ]
        self._layout = np.array([*(columns[name] for name in Columns._fields), *custom])
        self._labels = [(n, columns[n]) for n in (*self._wanted.resource, *self._wanted.labels)]
        self._names = [(n, columns[n]) for n in self._wanted.names]
        self._flags = [(n, columns[n]) for n in (*self._wanted.flags, *self._wanted.paths)]
        self._planning = threading.Lock()
        self._planner: Planner | None = None
        self._plans: dict[Hashable, Plan] = {}
        self._stale_at = 0
        self.sampler = Sampler(self._table, settings.sample.resource_attributes)

    def measure(
        self, request: bytes, now: int, oldest: int, projects: frozenset[str] | None = None
    ) -> Batch:
        """Rejects spans that ended before `oldest`, and those outside `projects` if it is given."""
        spans = scan(request, self._table)
        plans = self._plans_for(spans, now, projects)
        if any(map(_READS_JSON, plans)):
            self._read_json(spans, plans, now)

        count = len(spans.columns)
        width = -1 if plans else 0
        table = np.frombuffer(b"".join([plan.row for plan in plans]), np.int64)
        table = table.reshape(len(plans), width)
        labels = np.zeros(count, np.int64)
        if any(map(_MAY_BE_NESTED, plans)):
            merge_nested(spans.columns, table, labels)
        samples = np.empty(count * (1 + len(self._settings.metrics)), SAMPLE)
        calls = np.empty(count, CALL_SAMPLE)
        counts = np.zeros((len(plans), len(REASONS)), np.int64)
        has_cases = any(plan.flags & CASE for plan in plans)
        picked = np.empty((count, 2), np.int64)
        sample_count, call_count, picked_count, accepted, digest = extract(
            spans.data,
            spans.columns,
            table,
            labels,
            self._layout,
            now,
            oldest,
            samples,
            calls,
            counts,
            self.sampler.thinned,
            self.sampler.note_cases(table) if has_cases else self.sampler.with_cases,
            np.empty((len(plans), 2), np.int64),
            picked,
        )
        rejected: dict[tuple[str, str, str | None, str], int] = {}
        if accepted < count:
            for shape, column in np.argwhere(counts).tolist():
                plan, reason = plans[shape], REASONS[column]
                reason = plan.refusal if plan.refusal and reason == "limit" else reason
                key = (*plan.scope, plan.version, reason)
                rejected[key] = rejected.get(key, 0) + int(counts[shape, column])
        rows = Rows(samples[:sample_count], calls[:call_count])
        sampled = None
        if picked_count:
            sampled = self.sampler.take(spans, table, rows, picked[:picked_count])
        case_hours: set[tuple[int, int]] = set()
        if has_cases:  # A span with a bad time must not leave its hour behind.
            sent = np.bincount(spans.columns[:, keys.SHAPE], minlength=len(plans))
            marked = table[(table[:, FLAGS] & CASE != 0) & (sent > counts.sum(1))]
            case_hours.update(map(tuple, marked[:, [STREAM, HOUR_START]].tolist()))
        return Batch(rows, plans, digest, accepted, rejected, sampled, case_hours)

    def _plans_for(self, spans: Spans, now: int, projects: frozenset[str] | None) -> list[Plan]:
        if now >= self._stale_at:
            self._planner, self._plans, self._stale_at = None, {}, now + _PLAN_LIFETIME
        shapes = spans.shapes.tolist()
        if projects is not None:  # What one sender may send, another may not.
            shapes = [(shape, projects) for shape in shapes]
        try:
            return list(map(self._plans.__getitem__, shapes))
        except KeyError:
            return self._with_new_plans(spans, shapes, now, projects)

    def _with_new_plans(
        self, spans: Spans, shapes: list[Hashable], now: int, projects: frozenset[str] | None
    ) -> list[Plan]:
        plans = []
        for shape, example in zip(shapes, spans.examples.tolist(), strict=True):
            if (plan := self._plans.get(shape)) is None:
                row = spans.columns[example].tolist()
                plan = self._plan(self._facts(spans, row), row[keys.END], now, projects)
                if len(self._plans) >= _MAX_PLANS:
                    self._plans = {}
                self._plans[shape] = plan
            plans.append(plan)
        return plans

    def _plan(
        self, facts: dict[str, str], end: int, now: int, projects: frozenset[str] | None = None
    ) -> Plan:
        with self._planning:
            self._planner = planner = self._planner or Planner(self._settings, self._load_quotas())
            return planner.plan(facts, end if end > 0 else now, projects)

    def _facts(self, spans: Spans, row: list[int]) -> dict[str, str]:
        case = row[self._table.columns["case"]]
        facts = {
            "name": ANY_CASE.join(map(self._name, spans.around_case(row[keys.NAME], case))),
            "scope": shortened(spans.text(row[keys.SCOPE]), _LONGEST_FACT),
            "kind": _KINDS.get(row[keys.KIND], "internal"),
            "root": "" if row[keys.PARENT_ID] else "yes",
        }
        if case != ABSENT:
            facts["case"] = "yes"
        for name, column in self._labels:
            if row[column] != ABSENT:
                extent = row[column]
                text = (
                    _most_specific(spans.items(extent))
                    if name == "version"
                    else spans.label(extent)
                )
                facts[name] = shortened(text, _LONGEST_FACT)
        for name, column in self._names:
            if row[column] != ABSENT:
                facts[name] = self._name(spans.label(row[column]))
        for name, column in self._flags:
            if row[column] != ABSENT:
                facts[name] = "yes"
        return facts

    def _name(self, sent: str) -> str:
        """Replaces a name's ids unless the config spells it out, as the scanner does."""
        wanted = self._wanted
        is_known = sent in wanted.known_names or sent.rpartition(" ")[2] in wanted.known_paths
        return shortened(sent if is_known else templated(sent), _LONGEST_FACT)

    def _read_json(self, spans: Spans, plans: list[Plan], now: int) -> None:
        """Fill in what only a span's JSON holds. A model found there gives the span a new shape."""
        columns, numbers = self._table.columns, spans.columns.view(np.float64)
        shapes, extents = spans.columns[:, keys.SHAPE], spans.columns[:, columns["json"]]
        reads_json = np.array([plan.json is not None for plan in plans])
        added: dict[Plan, int] = {}
        for index in np.flatnonzero(reads_json[shapes] & (extents != ABSENT)).tolist():
            plan = plans[shapes[index]]
            assert plan.json
            try:
                document = msgspec.json.decode(spans.raw(extents[index]))
            except (ValueError, RecursionError, msgspec.DecodeError):
                continue  # An attribute length limit cuts JSON short; the span still counts.
            for name, (path, scale) in plan.json.numbers.items():
                value = _at_path(document, path)
                known = type(value) in (int, float) and abs(value) < 2**63
                if known and spans.columns[index, columns[name]] == ABSENT:
                    numbers[index, columns[name]] = value * scale
            found = {
                fact: shortened(value.replace("\0", "\ufffd"), _LONGEST_FACT)
                for fact, path in plan.json.labels.items()
                if fact not in plan.facts and isinstance(value := _at_path(document, path), str)
            }
            if found:
                variant = self._variant(plan, found, int(spans.columns[index, keys.END]), now)
                shapes[index] = added.setdefault(variant, len(plans) + len(added))
        plans += added

    def _variant(self, plan: Plan, found: dict[str, str], end: int, now: int) -> Plan:
        key = (*found, *found.values())
        variant = plan.variants.get(key) or self._plan({**plan.facts, **found}, end, now)
        if len(plan.variants) < _MAX_VARIANTS:
            plan.variants[key] = variant
        return variant
