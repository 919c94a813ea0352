"""A pinned window. The file and the stored record are this one document."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from driftgate.documents.cases import Case
from driftgate.documents.causes import Profiles
from driftgate.documents.figures import CaseFigures, Count, Figure, Row, Sketch, Source, Window

Action = Literal["snapshot", "import", "rebind", "restore", "delete"]


@dataclass(frozen=True, kw_only=True)
class History:
    """How the scope behaved before the pin, which tells a change from its usual ups and downs."""

    runs: Count = 0
    """How many runs of a suite were pinned. 0 for a service."""
    minutes: Count = 0
    """From the first span that was pinned to the last."""
    wander: dict[str, dict[str, float]] = field(default_factory=dict)
    """How far each metric and each `typical.TIMING` moved by itself, beyond sampling.

    It is a standard deviation between stretches such as `60m`, or between each `run`. It is of
    logarithms, except for rates and attributes.
    """
    cycle: dict[str, list[float]] = field(default_factory=dict)
    """Each UTC hour's level, as a multiple of the pin's: for a day, or for a week from Monday."""
    quietest: list[float | None] = field(default_factory=list)
    """For each hour of the day in UTC, the fewest requests a minute. Null if it was never seen."""
    stretch_minutes: Count = 0
    """How long a stretch must be for that rate to hold in it."""
    absences: dict[str, Count] = field(default_factory=dict)
    """For each operation that comes and goes, how many seconds it may stay away."""


@dataclass(frozen=True, kw_only=True)
class Baseline:
    version: Literal[1, 2]
    at: datetime
    source: Source
    window: Window
    metrics: dict[str, Figure]
    breakdown: list[Row] = field(default_factory=list)
    cases: dict[str, Case] = field(default_factory=dict)
    case_figures: CaseFigures = field(default_factory=dict)
    history: History = field(default_factory=History)
    profiles: Profiles = field(default_factory=Profiles)
    """The steps of sampled requests, from which a check finds the causes of a drift."""
    sketches: dict[str, Sketch] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Pinned:
    """The outcome of a snapshot, an import or a restore."""

    baseline: Baseline
    revision: int | None
    """Null when nothing was recorded, as for `snapshot -o`."""
    changes: list[str] = field(default_factory=list)
    """How it differs from the baseline that it replaced."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Revision:
    """One entry of a scope's history. The latest is the record, unless it is a deletion."""

    project: str
    environment: str | None
    revision: int
    action: Action
    recorded_at: datetime
    window: Window | None
    gated_metrics: int
    cases: int
    note: str | None = None
    actor: str | None = None
    """The name of the token that made this revision, if one did."""


@dataclass(frozen=True, kw_only=True)
class Deleted:
    project: str
    environment: str | None
    existed: bool
