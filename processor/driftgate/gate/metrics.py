"""The metrics, as data: a new one is a row here, over a measure that spans yield."""

from dataclasses import dataclass
from typing import Literal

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


Statistic = Quantile | Rate | Mean
Unit = Literal["ms", "rate", "usd", "tokens", ""]


@dataclass(frozen=True)
class Metric:
    """For every metric, higher is worse."""

    name: str
    measure: str
    statistic: Statistic
    unit: Unit
    tolerance: Tolerance
    on_request: bool = False
    """Shown always, but gated only when the policy names it."""


METRICS = {
    metric.name: metric
    for metric in (
        Metric("latency_p50_ms", "latency", Quantile(0.50), "ms", Tolerance(relative=0.15)),
        Metric("latency_p95_ms", "latency", Quantile(0.95), "ms", Tolerance(relative=0.20)),
        Metric(
            "latency_p99_ms",
            "latency",
            Quantile(0.99),
            "ms",
            Tolerance(relative=0.25),
            on_request=True,
        ),
        Metric("error_rate", "failed", Rate(), "rate", Tolerance(relative=0.25, absolute=0.02)),
    )
}

PER_REQUEST = METRICS["error_rate"]
"""Every request reports it once, so its samples count the requests."""
