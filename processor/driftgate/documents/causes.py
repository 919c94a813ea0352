"""What a baseline keeps of its traces, and what a check says about the causes of a drift."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

from driftgate.documents.figures import Count

StepKind = Literal["code", "model", "tool"]


@dataclass(frozen=True, kw_only=True)
class Step:
    """The spans of one name within an operation. Each amount is a mean for one request."""

    name: str
    project: str | None = None
    """Null for the baseline's own project."""
    kind: StepKind = "code"
    """`tool` includes the steps inside a tool."""
    model: str | None = None
    count: float = 0
    ms: float = 0
    """Its own time, which is its duration less what its children cover."""
    ms_deviation: float = 0
    has_children: bool = False
    callees: dict[str, float] = field(default_factory=dict)
    """How many milliseconds it waited for each other project."""
    cost_usd: float = 0
    cost_deviation: float = 0
    input_tokens: float = 0
    output_tokens: float = 0

    @property
    def key(self) -> tuple[str | None, str, StepKind, str | None]:
        return self.project, self.name, self.kind, self.model


@dataclass(frozen=True, kw_only=True)
class Profile:
    """The steps of one operation's sampled requests that succeeded."""

    requests: Count
    ms: float
    """A request's mean duration."""
    slow_ms: float
    """Nine requests in ten took no longer than this."""
    trace_id: str
    """The trace of a usual request, which ended `at`."""
    at: datetime
    is_cut: bool = False
    """Whether its smallest steps were left out."""
    steps: list[Step]


@dataclass(frozen=True, kw_only=True)
class Profiles:
    operations: dict[str, Profile] = field(default_factory=dict)
    callees: dict[str, list[str]] = field(default_factory=dict)
    """The other projects that the requests reached, and the versions that answered."""

    def limited_to(self, is_allowed: Callable[[str], bool]) -> "Profiles":
        """Without the other projects. Their time goes to the steps that called them."""

        def folded(step: Step) -> Step:
            kept = {project: ms for project, ms in step.callees.items() if is_allowed(project)}
            hidden = sum(ms for project, ms in step.callees.items() if project not in kept)
            return replace(step, ms=step.ms + hidden, callees=kept)

        def limited(profile: Profile) -> Profile:
            steps = [e for e in profile.steps if e.project is None or is_allowed(e.project)]
            return replace(profile, steps=[*map(folded, steps)])

        return Profiles(
            operations={name: limited(each) for name, each in self.operations.items()},
            callees={name: each for name, each in self.callees.items() if is_allowed(name)},
        )


@dataclass(frozen=True, kw_only=True)
class Example:
    trace_id: str
    url: str | None
    """From the config's `trace_url`."""


@dataclass(frozen=True, kw_only=True)
class Cause:
    """A step that takes more time or money than it did. Each amount is a mean for one request."""

    project: str
    step: str
    operation: str
    kind: StepKind
    model: str | None
    unit: Literal["ms", "usd"]
    """Whether it is a cause of time or of cost."""
    baseline_count: float | None
    """Null if the step was either absent or too small for the baseline to keep."""
    current_count: float
    baseline_ms: float
    current_ms: float
    baseline_usd: float
    current_usd: float
    request_rise: float
    """How much the whole request rose, in `unit`. Steps that run in parallel can add up to more."""
    is_provider: bool
    """Whether a model took longer over the same calls and tokens."""
    versions: list[str]
    """Of another project: the versions that answered."""
    released_at: datetime | None
    """When the latest of those began, if the baseline did not meet it."""
    examples: list[Example]

    @property
    def rise(self) -> float:
        if self.unit == "ms":
            return self.current_ms - self.baseline_ms
        return self.current_usd - self.baseline_usd


@dataclass(frozen=True, kw_only=True)
class Place:
    """A value of a resource attribute, such as a pod, where slow or failed requests gather."""

    project: str
    attribute: str
    value: str
    trouble: Literal["slow", "failed"]
    requests: int
    """How many of the sampled requests it served."""
    share: float
    """How many of those had the trouble, from 0 to 1."""
    share_elsewhere: float
