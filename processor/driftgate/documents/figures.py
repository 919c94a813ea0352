"""What a window of spans measured, and where it came from."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import accumulate
from typing import Annotated, Literal

from annotated_types import Ge

from driftgate.clock import TimeRange, to_instant

UNSET = "unset"
"""The name, in selectors and lists, of a missing environment or service version."""

ALL_VERSIONS = "all"
"""The selector that blends every version."""

OVERFLOW = "(overflow)"
"""The breakdown row that holds every name past a project's limit."""

MAX_NAME_LENGTH = 256
"""In characters. A project and an environment together must fit in a PostgreSQL index."""

Count = Annotated[int, Ge(0)]
Dimension = Literal["operation", "model", "tool", "case"]
ADDS_TO_TOTALS: dict[Dimension, bool] = {
    "operation": True,
    "model": True,
    "tool": False,
    "case": False,
}
"""Whether a dimension's rows count in the overall metrics. A tool's time and failures do not,
because they are already part of some request's."""
StatisticName = Literal["mean", "p50", "p90", "p95", "p99"]
CaseFigures = dict[str, dict[str, list[float]]]
"""For each case that spans name, and each quantity, the value of every try in order."""
Worse = Literal["higher", "lower"]


@dataclass(frozen=True, order=True)
class Scope:
    """A project in one environment. Baselines and checks belong to one scope."""

    project: str
    environment: str
    """UNSET when there is none."""

    @property
    def stated_environment(self) -> str | None:
        """The environment as documents write it: null when there is none."""
        return None if self.environment == UNSET else self.environment


@dataclass(frozen=True, kw_only=True)
class Source:
    kind: Literal["collector", "database", "local"]
    url: str | None = None
    project: str
    environment: str | None = None

    @property
    def scope(self) -> Scope:
        return Scope(self.project, self.environment or UNSET)


@dataclass(frozen=True, kw_only=True)
class Window:
    """The edges that were really used. `start` is null for a window without a lower edge."""

    period: str | None = None
    start: datetime | None = None
    end: datetime
    service_versions: list[str] = field(default_factory=list)

    @property
    def range(self) -> TimeRange:
        start = to_instant(self.start) if self.start else 0
        return TimeRange(start, to_instant(self.end), self.period)


@dataclass(frozen=True, kw_only=True)
class Definition:
    """What a user-defined metric measures: a span's `attribute`, or without one its duration."""

    span: str | None = None
    attribute: str | None = None
    statistic: StatisticName
    worse: Worse


@dataclass(frozen=True, kw_only=True)
class Figure:
    """One metric's value, and the evidence behind it."""

    value: float | None
    samples: Count
    eligible: Count | None = None
    """How many spans could have reported it."""
    reported: Count | None = None
    """How many of those did, where samples are something else: cost is reported by calls."""
    unpriced: Count | None = None
    """Of a cost: how many calls it leaves out, because their model has no price."""
    effective: float | None = None
    """What they are worth as independent samples, if weights differ or calls share requests."""
    deviation: float | None = None
    """Of a mean or a cost: one sample's standard deviation."""
    typical: float | None = None
    """Of the first percentile of a timing: the geometric mean of its samples."""
    log_deviation: float | None = None
    """With `typical`: the standard deviation of the samples' logarithms."""
    request_deviation: float | None = None
    """Of pinned cost or tokens: how much one request varies within its operation, as a share."""
    wander: float | None = None
    """Of a pinned row: how far it moved by itself. See `History.wander`."""
    detectable: float | None = None
    """The smallest rise, in its unit, that one check would tell from noise."""
    gated: bool = True
    reason: str | None = None
    """Why it is not gated, or has no value."""
    definition: Definition | None = None

    @property
    def reporting(self) -> int:
        return self.samples if self.reported is None else self.reported


ABSENT = Figure(value=None, samples=0, gated=False)
"""Stands in for a metric that a window does not have."""


@dataclass(frozen=True, kw_only=True)
class Rates:
    origin: Literal["config", "library", "span"]
    above_input_tokens: Count | None = None
    """Set on a tier, which prices the calls that have more input than this."""
    usd: dict[str, float] = field(default_factory=dict)
    """By class of usage, for a million; `audio_minute` is for one. Empty if spans gave the cost."""


@dataclass(frozen=True, kw_only=True)
class Usage:
    """One model's calls. Counts are of real spans; tokens and cost carry sampling weights."""

    calls: Count
    errors: Count
    input_tokens: Count
    """Includes those read from and written to a cache."""
    cached_tokens: Count
    cache_write_tokens: Count
    output_tokens: Count
    cost_usd: float | None
    """Null when no call could be priced."""
    rates: list[Rates] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Row:
    """One operation, model or tool of the breakdown."""

    dimension: Dimension
    name: str
    count: Count
    usage: Usage | None = None
    metrics: dict[str, Figure]
    per_request: dict[str, float] = field(default_factory=dict)
    """Of a pinned operation: the mean calls, cost and tokens of its sampled requests."""
    ladders: dict[str, list[float]] = field(default_factory=dict)
    """By measure: a few dozen samples in order, at ranks that follow from their count."""


@dataclass(slots=True)  # A check makes thousands, and frozen ones take three times as long.
class Centroid:
    m: float
    c: float


@dataclass(frozen=True, kw_only=True)
class Sketch:
    """A t-digest, as means and weights under the names that the `tdigest` package reads."""

    centroids: list[Centroid]

    @cached_property
    def ranked(self) -> tuple[list[float], list[float]]:
        """The means in order, and for each the share of all samples that lie below its middle."""
        centroids = sorted((each.m, each.c) for each in self.centroids if each.c)
        ends = list(accumulate(weight for _, weight in centroids))
        shares = [(end - each[1] / 2) / ends[-1] for end, each in zip(ends, centroids, strict=True)]
        return [mean for mean, _ in centroids], shares


@dataclass(frozen=True, kw_only=True)
class Totals:
    """Counts are of real spans; tokens and cost carry sampling weights."""

    spans: int = 0
    requests: int = 0
    llm_calls: int = 0
    llm_errors: int = 0
    stt_calls: int = 0
    tts_calls: int = 0
    input_tokens: int = 0
    """Includes those read from and written to a cache."""
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    """Of the calls that could be priced; null when there were calls and none could."""
    unpriced_models: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Figures:
    source: Source
    window: Window
    metrics: dict[str, Figure]
    totals: Totals
    breakdown: list[Row] = field(default_factory=list)
    sketches: dict[str, Sketch] = field(default_factory=dict)
    """By measure."""
    case_figures: CaseFigures = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Project:
    """What one scope has been sending."""

    project: str
    environment: str | None
    spans: int
    last_span_at: datetime | None
    service_versions: list[str]
    """The most recently active first."""
    rejected: dict[str, int]
    """Spans that were not counted, by reason."""
    pinned_at: datetime | None = None
