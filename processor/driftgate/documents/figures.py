"""What a window of spans measured, and where it came from."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Literal

from annotated_types import Ge

UNSET = "unset"
"""The name, in selectors and lists, of a missing environment or service version."""

OVERFLOW = "(overflow)"
"""The breakdown row that holds every name past a project's limit."""

Count = Annotated[int, Ge(0)]
Dimension = Literal["operation", "model", "tool"]


@dataclass(frozen=True, kw_only=True)
class Source:
    kind: Literal["collector", "database", "local"]
    url: str | None = None
    project: str
    environment: str | None = None


@dataclass(frozen=True, kw_only=True)
class Window:
    """The edges that were really used. `start` is null for a window without a lower edge."""

    period: str | None = None
    start: datetime | None = None
    end: datetime
    service_versions: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Figure:
    """One metric's value, and the evidence behind it."""

    value: float | None
    samples: Count
    eligible: Count | None = None
    """How many spans could have reported it."""
    gated: bool = True
    reason: str | None = None
    """Why it is not gated, or has no value."""


ABSENT = Figure(value=None, samples=0, gated=False)
"""Stands in for a metric that a window does not have."""


@dataclass(frozen=True, kw_only=True)
class Row:
    """One operation, model or tool of the breakdown."""

    dimension: Dimension
    name: str
    count: Count
    metrics: dict[str, Figure]


@dataclass(frozen=True, kw_only=True)
class Centroid:
    m: float
    c: float


@dataclass(frozen=True, kw_only=True)
class Sketch:
    """A t-digest, as means and weights under the names that the `tdigest` package reads."""

    centroids: list[Centroid]


@dataclass(frozen=True, kw_only=True)
class Totals:
    spans: int = 0
    requests: int = 0


@dataclass(frozen=True, kw_only=True)
class Figures:
    source: Source
    window: Window
    metrics: dict[str, Figure]
    totals: Totals
    breakdown: list[Row] = field(default_factory=list)
    sketches: dict[str, Sketch] = field(default_factory=dict)
    """By measure."""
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
