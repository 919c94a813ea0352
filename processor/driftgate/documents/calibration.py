"""What the gate would have done with a scope's own history."""

from dataclasses import dataclass, field

from driftgate.documents.figures import Source, Window


@dataclass(frozen=True, kw_only=True)
class Alarms:
    """How many checks did not pass."""

    checks: int
    drift: int
    inconclusive: int
    drift_rate: float
    inconclusive_rate: float

    @property
    def red_rate(self) -> float:
        return self.drift_rate + self.inconclusive_rate


@dataclass(frozen=True, kw_only=True)
class Catch:
    """What one quantity's findings were, once the windows had been made worse."""

    quantity: str
    worse_by: float
    """0.4 is 40%."""
    drift_rate: float
    pass_rate: float


@dataclass(frozen=True, kw_only=True)
class Cause:
    """A metric that kept checks from passing."""

    metric: str
    dimension: str | None
    name: str | None
    """Of the operation, model, tool or case. Null for the total."""
    checks: int


@dataclass(frozen=True, kw_only=True)
class Change:
    """A red window of a version that was not pinned, which may be a real change."""

    before: Window
    after: Window
    description: str


@dataclass(frozen=True, kw_only=True)
class Calibration:
    source: Source
    pinned: Window
    history: Window
    """From the first window replayed to the last."""
    window: str | None
    """Such as `10m`. Null when each window is one run of a suite."""
    current: Alarms
    """The checks of the pinned versions."""
    other_versions: Alarms
    catches: list[Catch]
    causes: list[Cause]
    """The most frequent first."""
    changes: list[Change] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)
    """What to do, if the gate was red too often."""
    policy: str | None = None
    """YAML for the config. Null unless it is needed, helps, and leaves the gate able to see."""
    proposed: Alarms | None = None
    """The checks of `current` again, under `policy`."""
    notes: list[str] = field(default_factory=list)
