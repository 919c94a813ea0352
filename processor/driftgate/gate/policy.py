"""How far each metric may move: the defaults, then the config, then a check's flags."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from types import MappingProxyType
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from driftgate.documents.figures import Definition, Figure
from driftgate.documents.result import Tolerance
from driftgate.errors import DriftgateError
from driftgate.gate.metrics import METRICS, Metric, Unit, user_defined

DEFAULT_MIN_SAMPLES = 20

_IGNORED = {name: "off" for name, metric in METRICS.items() if metric.by_operation}
_NONE: Mapping[str, Any] = MappingProxyType({})
_AMOUNT = re.compile(r"(\d{1,12}(?:\.\d+)?|\.\d+)\s*(%|[a-z]*)")
_ABSOLUTE_SUFFIXES: dict[Unit, dict[str, float]] = {
    "ms": {"ms": 1, "s": 1000},
    "rate": {"pt": 0.01},
    "usd": {"usd": 1},
    "tokens": {"tokens": 1},
    "": {"": 1},
}


@dataclass(frozen=True)
class Rule:
    metric: Metric
    tolerance: Tolerance
    off: bool = False
    named: bool = False
    """The config or a flag turned it on, so it is compared wherever that is possible."""
    required: bool = False
    """It was asked for outright, so a check that cannot compare it does not pass."""

    is_users: bool = False
    """The user gave its amounts, so a breach of them is never waved through as noise."""

    def allowance(self, pinned: float) -> float:
        return max((self.tolerance.relative or 0) * abs(pinned), self.tolerance.absolute or 0)

    def allows(self, pinned: float, current: float) -> bool:
        worsened = current - pinned if self.metric.worse == "higher" else pinned - current
        moved = worsened if self.tolerance.direction == "worse" else abs(worsened)
        allowed = self.allowance(pinned)
        # Exactly at the tolerance is within it, whichever way the floats round.
        return moved <= allowed or math.isclose(moved, allowed)


@dataclass(frozen=True)
class Policy:
    rules: dict[str, Rule]
    min_samples: int
    confidence: bool = True
    """Off is the plain rule: beyond tolerance is drift, even where it could be noise."""
    looks: int = 1
    """How many checks the caller will make of a growing window. They share the risk of one."""
    operations: dict[str, dict[str, Rule]] = field(default_factory=dict)
    """The rules that single operations have of their own, by name and then by metric."""

    def apart(self, metric: Metric) -> set[str]:
        """The operations that have their own rule for a metric, and so are no part of its total."""
        return {name for name, own in self.operations.items() if metric.name in own}

    @property
    def ignored(self) -> set[str]:
        """The operations for which every metric is off."""
        return {
            name
            for name, own in self.operations.items()
            if len(own) == len(_IGNORED) and all(rule.off for rule in own.values())
        }


def _as_text(setting: object) -> str:
    # YAML reads a bare `on` or `off` as a boolean.
    if isinstance(setting, bool):
        return "on" if setting else "off"
    return str(setting)


_Setting = Annotated[str, BeforeValidator(_as_text)]


class ProjectPolicyConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    min_samples: Annotated[int, Field(ge=1, strict=True)] | None = None
    confidence: bool | None = None
    tolerances: dict[str, _Setting] = {}
    """By metric, as `--tolerance` takes them."""
    operations: dict[str, Literal["ignore"] | dict[str, _Setting]] = {}
    """By name: `ignore`, or tolerances that apply to that operation alone."""


class PolicyConfig(ProjectPolicyConfig):
    """The config's `policy:` section."""

    projects: dict[str, ProjectPolicyConfig] = {}


def resolve_policy(
    config: PolicyConfig,
    project: str,
    tolerance_flags: Sequence[str] = (),
    min_samples_flag: int | None = None,
    *,
    configured: Mapping[str, Definition] = _NONE,
    figures: Mapping[str, Figure] = _NONE,
    looks: int = 1,
) -> Policy:
    """User-defined metrics are those `configured`, and any more that `figures` define."""
    if min_samples_flag is not None and min_samples_flag < 1:
        raise DriftgateError(f"--min-samples must be at least 1, not {min_samples_flag}.")
    metrics = [*METRICS.values(), *(user_defined(*each) for each in configured.items())]
    rules = {metric.name: Rule(metric, metric.tolerance) for metric in metrics}
    min_samples, confidence = DEFAULT_MIN_SAMPLES, True
    own: list[tuple[str, str, str]] = []
    for layer in (config, config.projects.get(project, ProjectPolicyConfig())):
        min_samples = layer.min_samples or min_samples
        confidence = confidence if layer.confidence is None else layer.confidence
        for name, setting in layer.tolerances.items():
            _amend(rules, name, setting, by_flag=False)
        for operation, settings in layer.operations.items():
            written = _IGNORED if settings == "ignore" else settings
            own += ((operation, name, setting) for name, setting in written.items())
    for name, figure in figures.items():
        if figure.definition:
            _adopt(rules, user_defined(name, figure.definition))
    for name, setting in _split_flags(tolerance_flags).items():
        operation, _, metric = name.rpartition(":")
        if setting.strip().lower() == "ignore":
            own += ((name, *each) for each in _IGNORED.items())
        elif operation:
            own.append((operation.strip(), metric.strip(), setting))
        else:
            _amend(rules, name, setting, by_flag=True)
    operations = _operation_rules(rules, own)
    return Policy(rules, min_samples_flag or min_samples, confidence, looks, operations)


def _operation_rules(
    rules: Mapping[str, Rule], settings: Sequence[tuple[str, str, str]]
) -> dict[str, dict[str, Rule]]:
    """Applies each (operation, metric, setting) in turn, starting from the project's rule."""
    operations: dict[str, dict[str, Rule]] = {}
    for operation, name, setting in settings:
        own = operations.setdefault(operation, {})
        amended = {**rules, **own}
        _amend(amended, name, setting, by_flag=False)
        if name not in _IGNORED:
            raise DriftgateError(
                f"{name} is not measured for each operation, so {operation!r} cannot have its own "
                f"tolerance for it. These are: {', '.join(_IGNORED)}."
            )
        own[name] = amended[name]
    return operations


def _adopt(rules: dict[str, Rule], metric: Metric) -> None:
    """A figure's own definition outranks the config's, whose tolerance holds if the unit does."""
    rule = rules.get(metric.name, Rule(metric, metric.tolerance))
    tolerance = (
        rule.tolerance if rule.named and rule.metric.unit == metric.unit else metric.tolerance
    )
    rules[metric.name] = replace(rule, metric=metric, tolerance=tolerance)


def _split_flags(flags: Sequence[str]) -> dict[str, str]:
    settings: dict[str, str] = {}
    for flag in flags:
        name, equals, setting = flag.rpartition("=")
        name = name.strip()
        if not equals:
            raise DriftgateError(f"--tolerance takes METRIC=25%, not {flag!r}.")
        if name in settings:
            raise DriftgateError(f"--tolerance names {name!r} twice.")
        settings[name] = setting
    return settings


def _amend(rules: dict[str, Rule], name: str, setting: str, *, by_flag: bool) -> None:
    if name not in rules:
        guesses = get_close_matches(name, rules, n=1)
        hint = f" Did you mean {guesses[0]}?" if guesses else ""
        raise DriftgateError(f"Unknown metric {name!r}.{hint} The metrics are {', '.join(rules)}.")
    rule = rules[name]
    switch = setting.strip().lower()
    if switch == "off":
        rules[name] = Rule(rule.metric, rule.tolerance, off=True)
        return
    tolerance = rule.tolerance if switch == "on" else _parse_tolerance(rule, setting)
    is_users = rule.is_users or any(char.isdigit() for char in setting)
    required = by_flag or rule.metric.on_request
    rules[name] = Rule(rule.metric, tolerance, named=True, required=required, is_users=is_users)


def _parse_tolerance(rule: Rule, setting: str) -> Tolerance:
    """Reads `25%, 50ms, worse`. Any amount replaces both inherited ones; a direction is kept."""
    suffixes = _ABSOLUTE_SUFFIXES[rule.metric.unit]
    tolerance = rule.tolerance
    amounts: dict[str, float] = {}
    kinds = []
    for part in (part.strip() for part in setting.lower().split(",")):
        amount = _AMOUNT.fullmatch(part)
        if part in ("both", "worse"):
            kinds.append("direction")
            tolerance = replace(tolerance, direction="worse" if part == "worse" else "both")
        elif amount and amount[2] == "%":
            kinds.append("relative amount")
            amounts["relative"] = float(amount[1]) / 100
        elif amount and amount[2] in suffixes:
            kinds.append("absolute amount")
            amounts["absolute"] = float(amount[1]) * suffixes[amount[2]]
        else:
            raise DriftgateError(
                f"Cannot read {setting!r} as a tolerance for {rule.metric.name}. Give a share "
                f"(25%), an amount (2{next(iter(suffixes))}) or a direction (both, worse), "
                "joined by commas; or on, or off."
            )
        if kinds.count(kinds[-1]) > 1:
            raise DriftgateError(
                f"The tolerance {setting!r} for {rule.metric.name} has more than one {kinds[-1]}."
            )
    if not amounts:
        return tolerance
    return replace(tolerance, relative=amounts.get("relative"), absolute=amounts.get("absolute"))
