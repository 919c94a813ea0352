"""The metrics, as data: a new one is a row here, over a measure that spans yield."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import msgspec

from driftgate.documents.figures import ABSENT, Definition, Figure, StatisticName, Worse
from driftgate.documents.result import Tolerance


@dataclass(frozen=True)
class Quantile:
    rank: float


@dataclass(frozen=True)
class Rate:
    """The share of samples that are 1, of a measure that is 0 or 1."""


@dataclass(frozen=True)
class Mean:
    pass


@dataclass(frozen=True)
class Spend:
    """What all calls cost, divided by the samples of the measure `per`."""

    per: str


Statistic = Quantile | Rate | Mean | Spend
Unit = Literal["ms", "rate", "usd", "tokens", ""]


@dataclass(frozen=True)
class Metric:
    name: str
    measure: str
    statistic: Statistic
    unit: Unit
    tolerance: Tolerance
    on_request: bool = False
    """Shown always, but gated only when the policy names it."""
    stands_in_for: tuple[str, ...] = ()
    """It is gated by default only when none of these is."""
    definition: Definition | None = None
    """Of a user-defined metric."""

    @property
    def is_timing(self) -> bool:
        return self.unit == "ms"

    @property
    def is_tail(self) -> bool:
        return isinstance(self.statistic, Quantile) and self.statistic.rank > 0.5

    @property
    def quantity(self) -> str:
        """What it is a figure of. The percentiles of one timing share a quantity."""
        return self.measure if self.is_timing and not self.definition else self.name

    @property
    def holds_typical(self) -> bool:
        """Whether its figure also holds the typical value of its quantity."""
        return self.is_timing and typical_holder(self).name == self.name

    @property
    def is_on_log_scale(self) -> bool:
        """Rates are often zero and attributes may be negative, so they move by amounts."""
        return self.unit in ("ms", "usd", "tokens")

    @property
    def by_operation(self) -> bool:
        """Whether it measures requests, each of which belongs to one operation."""
        return self.measure in ("latency", "response_speed", "failed", "client_error")

    @property
    def worse(self) -> Worse:
        return self.definition.worse if self.definition else "higher"


_STATISTICS: dict[StatisticName, tuple[Statistic, Tolerance]] = {
    "mean": (Mean(), Tolerance(relative=0.10)),
    "p50": (Quantile(0.50), Tolerance(relative=0.15)),
    "p90": (Quantile(0.90), Tolerance(relative=0.20)),
    "p95": (Quantile(0.95), Tolerance(relative=0.20)),
    "p99": (Quantile(0.99), Tolerance(relative=0.25)),
}
_TENTH = Tolerance(relative=0.10)
_ERRORS = Tolerance(relative=0.25, absolute=0.02)
_COST = ("cost_per_call_usd", "cost_per_request_usd")
_FIRST_TOKEN = ("llm_ttft_p95_ms",)


def _timing(measure: str, percentile: StatisticName) -> Metric:
    statistic, tolerance = _STATISTICS[percentile]
    return Metric(f"{measure}_{percentile}_ms", measure, statistic, "ms", tolerance)


def _tokens(measure: str) -> Metric:
    return Metric(f"{measure}_per_call", measure, Mean(), "tokens", _TENTH, stands_in_for=_COST)


METRICS = {
    metric.name: metric
    for metric in (
        _timing("latency", "p50"),
        _timing("latency", "p95"),
        replace(_timing("latency", "p99"), on_request=True),
        _timing("response_speed", "p50"),
        _timing("response_speed", "p95"),
        _timing("llm_ttft", "p95"),
        _timing("tts_ttfb", "p95"),
        _timing("stt_ttfb", "p95"),
        replace(_timing("llm_latency", "p50"), stands_in_for=_FIRST_TOKEN),
        replace(_timing("llm_latency", "p95"), stands_in_for=_FIRST_TOKEN),
        Metric("cost_per_call_usd", "cost", Spend(per="cost"), "usd", _TENTH),
        Metric("cost_per_request_usd", "cost", Spend(per="failed"), "usd", _TENTH),
        _tokens("input_tokens"),
        _tokens("output_tokens"),
        Metric("error_rate", "failed", Rate(), "rate", _ERRORS),
        Metric("llm_error_rate", "llm_failed", Rate(), "rate", _ERRORS),
        Metric("client_error_rate", "client_error", Rate(), "rate", _ERRORS),
    )
}

_NOTABLE_CLIENT_ERRORS = 0.005
_FIRST_OF = {metric.quantity: metric for metric in reversed(METRICS.values())}

USAGE_RATIOS = {
    "cost_per_request_usd": ("cost_usd", None),
    "cost_per_call_usd": ("cost_usd", "calls"),
    "input_tokens_per_call": ("input_tokens", "calls"),
    "output_tokens_per_call": ("output_tokens", "calls"),
}
"""What each of these divides by what, in the keys of `Row.per_request`. None is the request."""

SHORTEST_MS = 0.001
"""A shorter time counts as this on a log scale."""

PER_REQUEST = METRICS["error_rate"]
"""Every request reports it once, so its samples count the requests."""


def typical_holder(metric: Metric) -> Metric:
    """The metric whose figure holds the typical value of this one's quantity."""
    return _FIRST_OF.get(metric.quantity, metric)


def has_client_errors(figures: Mapping[str, Figure]) -> bool:
    """Whether enough requests were refused to move a timing that included them."""
    return (figures.get("client_error_rate", ABSENT).value or 0) > _NOTABLE_CLIENT_ERRORS


def user_defined(name: str, definition: Definition) -> Metric:
    """Its measure spells out the definition, so a store is read without a config."""
    measure = msgspec.json.encode((name, definition)).decode()
    statistic, tolerance = _STATISTICS[definition.statistic]
    unit: Unit = "" if definition.attribute else "ms"
    return Metric(name, measure, statistic, unit, tolerance, definition=definition)


def metric_of_measure(measure: str) -> Metric | None:
    """The user-defined metric that this is the measure of, if any."""
    if measure.isidentifier():
        return None
    return user_defined(*msgspec.json.decode(measure, type=tuple[str, Definition]))


def metric_of(name: str, figure: Figure) -> Metric | None:
    return user_defined(name, figure.definition) if figure.definition else METRICS.get(name)


def unit_of(name: str, figure: Figure) -> Unit:
    metric = metric_of(name, figure)
    return metric.unit if metric else ""
