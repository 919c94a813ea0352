"""Decides what spans mean, once for each shape: the spans that share a name and labels."""

import re
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from driftgate.clock import HOUR, to_datetime
from driftgate.documents.figures import OVERFLOW, UNSET
from driftgate.gate.metrics import user_defined
from driftgate.measure import conventions
from driftgate.measure.conventions import JsonFields, SpanPattern
from driftgate.measure.labels import GUESSED, Detail, Label, Stream, stable_id
from driftgate.measure.names import step_name, templated, without_literals
from driftgate.measure.prices import Pricing, plain_name, undated
from driftgate.measure.quotas import Quotas, shortened
from driftgate.measure.rows import CALL, CASE, LLM, NEAR_CASES, REQUEST, TOOL, TURN
from driftgate.measure.settings import MeasureSettings
from driftgate.otlp.scan import SHAPE_PERIOD

Facts = Mapping[str, str]

# A plan as the extraction kernel reads it. One label for each user-defined metric follows.
LABEL, SALT, FLAGS, INPUT_EXCLUDES_CACHE, REFUSED, STREAM, LACKS_ROUTE, STEP = range(8)
HOUR_START, CUSTOM_LABELS = 8, 9

UNKNOWN = "unknown"
ANY_CASE = "{case}"
"""Stands for a case's name in a span's name, and is the operation of every case."""
FORBIDDEN = "forbidden_project"
_NO_ROLE = SpanPattern(0, {})
_MAX_ALIKE = 10_000
_BARE_METHOD = re.compile(conventions.BARE_METHOD)
_PATTERNS = (
    *conventions.ROLES.values(),
    *conventions.EMBEDDINGS,
    *conventions.REQUESTS,
    *conventions.WAITS,
)
_NAME_PATTERNS = [
    _BARE_METHOD,
    *(re.compile(pattern.when["name"], re.S) for pattern in _PATTERNS if "name" in pattern.when),
]


@dataclass(eq=False)
class Plan:
    """The labels and flags that every span of one shape gets, or the reason to reject them."""

    scope: tuple[str, str]
    """The project and environment under which rejected spans are counted."""
    row: bytes
    refusal: str | None = None
    """Why these spans are rejected."""
    version: str | None = None
    """The version under which rejected spans are counted. A refused name is not stored."""
    unsaved: list[Label] = field(default_factory=list)
    """Its labels, until a write that holds them has committed."""
    json: JsonFields | None = None
    facts: Facts = field(default_factory=dict)
    variants: dict[tuple[str, ...], "Plan"] = field(default_factory=dict)
    """Plans for the spans whose JSON adds labels, keyed by those labels."""
    flags: int = 0
    names: tuple[str, str, str] = ("", "", "")
    """Its operation, tool and step, which are all that the plan takes from the spans' name."""
    may_be_nested: bool = False
    """Whether its spans are SERVER spans that have a parent."""


def _matches(pattern: SpanPattern, facts: Facts) -> bool:
    return all(re.fullmatch(want, facts.get(fact, ""), re.S) for fact, want in pattern.when.items())


def _flags(patterns: Iterable[SpanPattern], facts: Facts) -> int:
    """The flags of the first pattern that matches, or 0."""
    return next((pattern.flags for pattern in patterns if _matches(pattern, facts)), 0)


def _routed(facts: Facts) -> str:
    """The span's name, or `GET /route` if that is a bare method and the span has a route."""
    bare, route = _BARE_METHOD.fullmatch(facts["name"]), facts.get("route")
    return f"{bare[1] or bare[2]} {route}" if bare and route else facts["name"]


def _plain(name: str, facts: Facts) -> str:
    return without_literals(name, of_database="database" in facts)


def _modelless(facts: Facts) -> str:
    """The span's name with its model removed, so that a swap is compared."""
    models = {facts[key] for key in ("request_model", "response_model") if key in facts}
    models |= set(map(templated, models))
    return " ".join(part for part in _plain(_routed(facts), facts).split(" ") if part not in models)


def _operation(facts: Facts, flags: int) -> str:
    """The span's name with its agent added. Cases share one, unless they are served or spoken."""
    if flags & (CASE | TURN) == CASE and facts["kind"] != "server":
        return ANY_CASE
    name = _modelless(facts)
    agent = facts.get("agent", "")
    if not flags & (CALL | TURN) and agent not in name:
        name = f"{name} {agent}"
    return name.strip() or UNKNOWN


def _trust(scope: str) -> int:
    """Ranks an instrumentation scope by TRUSTED_SCOPES. Higher is better, and 0 is unlisted."""
    trusted = [re.fullmatch(pattern, scope) for pattern in conventions.TRUSTED_SCOPES]
    return next((len(trusted) - rank for rank, found in enumerate(trusted) if found), 0)


def _with_step(plan: Plan, name: str) -> Plan:
    """The same plan for spans of another step, which is much cheaper than planning them."""
    assert plan.version
    step = Label(Stream(*plan.scope, plan.version), Detail(step=name))
    row = np.frombuffer(plan.row, np.int64).copy()
    row[STEP] = step.id
    names = (*plan.names[:2], name)
    return replace(plan, row=row.tobytes(), unsaved=[*plan.unsaved, step], names=names)


class Planner:
    def __init__(self, settings: MeasureSettings, quotas: Quotas) -> None:
        self._settings = settings
        self._quotas = quotas
        self._probes = frozenset(settings.health_probes)
        self._measured_names = {metric.span for metric in settings.metrics.values()}
        self._alike: dict[Hashable, Plan] = {}

    def plan(self, facts: Facts, at: int, projects: frozenset[str] | None = None) -> Plan:
        """The plan for spans with these facts.

        `at` is when they ended, which selects the prices. `projects` are those the sender may use.
        """
        # Free text in names makes each span a new shape. Planning each would hold up other senders.
        name = facts["name"]
        meaning = (
            *[each in self._measured_names and each for each in (name, _routed(facts))],
            self._is_probe(name),
            *[pattern.fullmatch(name) is None for pattern in _NAME_PATTERNS],
        )
        key = (projects, at // SHAPE_PERIOD, *{**facts, "name": meaning}.items())
        plan = self._alike.get(key)
        if plan and plan.refusal:
            return plan
        if plan and not plan.json:
            names = self._names(plan.scope, facts, plan.flags)
            if names == plan.names:
                return plan
            if names[:2] == plan.names[:2]:
                known = self._alike.get((key, names))
                return known or self._remember((key, names), _with_step(plan, names[2]))
        return self._remember(key, self._new_plan(facts, at, projects))

    def _remember(self, key: Hashable, plan: Plan) -> Plan:
        if len(self._alike) >= _MAX_ALIKE:
            self._alike.clear()
        self._alike[key] = plan
        return plan

    def _is_probe(self, name: str) -> bool:
        return name.rpartition(" ")[2] in self._probes

    def _new_plan(self, facts: Facts, at: int, projects: frozenset[str] | None) -> Plan:
        stream = self._stream(facts)
        salt = stable_id(stream.project, stream.environment)
        if projects is not None and stream.project not in projects:
            # This sender must not use up the project's quotas, or add to its rejections.
            return self._refused((OVERFLOW, UNSET), salt, FORBIDDEN)
        if refusal := self._quotas.refusal(stream):
            # A name that was refused is not stored with the rejections either.
            project = OVERFLOW if refusal == "projects" else stream.project
            environment = stream.environment if refusal == "versions" else UNSET
            return self._refused((project, environment), salt, f"too_many_{refusal}")

        matching = (each for each in conventions.ROLES.items() if _matches(each[1], facts))
        role_name, role = next(matching, ("", _NO_ROLE))
        flags = role.flags
        if flags & LLM:
            flags |= _flags(conventions.EMBEDDINGS, facts)
        if not self._is_probe(facts["name"]):
            flags |= _flags(conventions.REQUESTS, facts) | _flags(conventions.WAITS, facts)
        if "case" in facts:
            flags |= CASE | NEAR_CASES
        elif "suite" in facts and flags & REQUEST:
            flags |= NEAR_CASES
        scope = stream.project, stream.environment
        names = self._names(scope, facts, flags)
        label = Label(stream, self._detail(scope, facts, flags, role_name, at))
        step = Label(stream, Detail(step=names[2]))
        custom = [
            Label(stream, Detail(metric=user_defined(name, metric.definition).measure))
            if metric.span in (None, facts["name"], _routed(facts))
            else None
            for name, metric in self._settings.metrics.items()
        ]
        lacks_route = _BARE_METHOD.fullmatch(_routed(facts)) is not None
        cells = [
            label.id,
            salt,
            flags,
            role.input_excludes_cache,
            0,
            stream.id,
            lacks_route,
            step.id,
        ]
        cells.append(at // HOUR * HOUR)
        cells += (extra.id if extra else 0 for extra in custom)
        return Plan(
            scope,
            np.array(cells, np.int64).tobytes(),
            version=stream.version,
            unsaved=[label, step, *filter(None, custom)],
            json=role.json,
            facts=facts if role.json else {},
            flags=flags,
            names=names,
            may_be_nested=facts["kind"] == "server" and not facts["root"],
        )

    def _refused(self, scope: tuple[str, str], salt: int, reason: str) -> Plan:
        """A plan that rejects its spans. It keeps the salt, so that a retry is recognised."""
        row = np.zeros(CUSTOM_LABELS + len(self._settings.metrics), np.int64)
        row[SALT], row[REFUSED] = salt, 1
        return Plan(scope, row.tobytes(), reason)

    def _stream(self, facts: Facts) -> Stream:
        candidates = (
            [facts.get(f"resource {key}", "") for key in keys.split("/")]
            for keys in self._settings.project_attributes
        )
        project = next(("/".join(parts) for parts in candidates if all(parts)), "unknown_service")
        return Stream(
            shortened(project),
            shortened(facts.get("environment") or UNSET),
            shortened(facts.get("version") or UNSET),
        )

    def _names(self, scope: tuple[str, ...], facts: Facts, flags: int) -> tuple[str, str, str]:
        operation = _operation(facts, flags) if flags & REQUEST else ""
        tool = (facts.get("tool") or _plain(facts["name"], facts)) if flags & TOOL else ""
        step = step_name(_modelless(facts)) or UNKNOWN
        admitted = partial(self._quotas.name, scope[0], scope[1])
        return admitted("operation", operation), admitted("tool", tool), admitted("step", step)

    def _detail(
        self, scope: tuple[str, str], facts: Facts, flags: int, role: str, at: int
    ) -> Detail:
        def admitted(kind: str, name: str) -> str:
            return self._quotas.name(*scope, kind, name)

        operation, tool, _ = self._names(scope, facts, flags)
        if not flags & CALL:
            return Detail(operation, tool=tool)

        # Priced by the model that answered; listed under the one asked for, as failures are.
        models = [name for key in ("response_model", "request_model") if (name := facts.get(key))]
        served, asked = (models[0], models[-1]) if models else (UNKNOWN, UNKNOWN)
        pricing = Pricing(
            self._settings.prices, facts.get("provider", ""), to_datetime(at), not flags & LLM
        )
        rates = pricing.rates(served, asked)
        if rates is None and pricing.rates(asked, asked):
            asked = served  # The model that lacks a price is the one to name.
        return Detail(
            operation,
            model=admitted("model", undated(asked)),
            reporter=admitted("reporter", f"{facts['scope']} {role}"),
            served_model=admitted("served_model", plain_name(served)),
            trust=GUESSED if conventions.ROLES[role].is_guess else _trust(facts["scope"]),
            rates=rates,
        )
