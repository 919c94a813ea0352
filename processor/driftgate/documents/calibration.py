"""Tolerances measured from a project's own history."""

from dataclasses import dataclass, field

from driftgate.documents.figures import Source, Window
from driftgate.documents.result import Tolerance


@dataclass(frozen=True, kw_only=True)
class Alarms:
    """How many checks of unchanged traffic did not pass."""

    checks: int
    drift: int
    inconclusive: int
    drift_rate: float
    inconclusive_rate: float


@dataclass(frozen=True, kw_only=True)
class Proposal:
    metric: str
    unit: str
    samples: int
    """In the median window."""
    current: Tolerance
    proposed: Tolerance
    drifts: int
    """Checks in which it, or one of its breakdown rows, drifted under the current tolerance."""
    widened_for: str | None = None
    """The breakdown row that wanders most, when it is rows that set the proposed tolerance."""


@dataclass(frozen=True, kw_only=True)
class Change:
    """A move far beyond the usual, which widens no tolerance."""

    before: Window
    after: Window
    description: str


@dataclass(frozen=True, kw_only=True)
class Calibration:
    source: Source
    history: Window
    """From the first window replayed to the last."""
    window: str | None
    """Such as `10m`. Null when each window is the whole of one service version."""
    current: Alarms
    proposed: Alarms
    """Cross-validated: each check ran under tolerances measured without its two windows."""
    metrics: list[Proposal]
    changes: list[Change] = field(default_factory=list)
    policy: str | None = None
    """YAML for the config. Null when no tolerance needs to change."""
    notes: list[str] = field(default_factory=list)
