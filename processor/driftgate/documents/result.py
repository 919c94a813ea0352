"""The answer to a check. Every verdict has this one shape."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from driftgate.documents.cases import CaseComparison
from driftgate.documents.causes import Cause, Example, Place
from driftgate.documents.figures import Dimension, Source, Window, Worse
from driftgate.errors import DriftgateError

Verdict = Literal["pass", "drift", "inconclusive", "source_mismatch", "no_baseline", "error"]
Status = Literal["ok", "noise", "drift", "unmeasured", "insufficient", "zero_baseline"]
PASSING: tuple[Status, ...] = ("ok", "noise")
Part = Literal["metrics", "cases"]

VERDICTS: tuple[Verdict, ...] = (
    "pass",
    "drift",
    "inconclusive",
    "source_mismatch",
    "no_baseline",
    "error",
)
"""In the order of their exit codes."""


@dataclass(frozen=True, kw_only=True)
class Tolerance:
    """With both parts set, the larger allowance holds."""

    relative: float | None = None
    absolute: float | None = None
    direction: Literal["both", "worse"] = "both"


@dataclass(frozen=True, kw_only=True)
class Typical:
    """A quantity's change on a log scale, like with like."""

    delta: float
    interval: tuple[float | None, float | None]
    by: Literal["case", "operation", "total"]
    drifted: bool = False
    """Whether it is this, and not the figure itself, that makes the finding a drift."""


@dataclass(frozen=True, kw_only=True)
class Finding:
    metric: str
    status: Status
    unit: str
    """`ms`, `rate`, `usd`, `tokens`, or empty."""
    baseline: float | None
    current: float | None
    delta: float | None
    """Relative: 0.4 is +40%."""
    interval: tuple[float | None, float | None] | None = None
    """Of `delta`. An end is null where there is no bound, as from a pinned zero."""
    absolute_interval: tuple[float | None, float | None] | None = None
    """The same, of `current - baseline`."""
    typical: Typical | None = None
    """On the first figure of each timing, and on costs that are compared case by case."""
    detectable: float | None = None
    """The smallest rise, in its unit, that this check could have told from noise."""
    tolerance: Tolerance
    worse: Worse = "higher"
    baseline_samples: int
    current_samples: int
    samples_needed: int | None = None
    """About how many more window samples would decide it. Null if decided, or if none would."""
    reason: str | None = None
    explanation: list[str] = field(default_factory=list)
    """Of drift: where it comes from."""
    causes: list[Cause] = field(default_factory=list)
    """Of a timing or a cost that got worse: the steps that rose, the largest first."""
    places: list[Place] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)
    """Up to three traces that show the drift."""
    baseline_example: Example | None = None
    """A usual trace of the baseline, to compare them with."""

    @property
    def improved(self) -> bool:
        if self.typical and self.typical.drifted:
            return (self.typical.delta < 0) == (self.worse == "higher")
        if self.baseline is None or self.current is None:
            return False
        return (
            self.current < self.baseline if self.worse == "higher" else self.current > self.baseline
        )


@dataclass(frozen=True, kw_only=True)
class RowFinding(Finding):
    dimension: Dimension
    name: str
    blocks: bool
    """Whether it counts toward the verdict; most rows only explain."""


@dataclass(frozen=True, kw_only=True)
class NewRow:
    dimension: Dimension
    name: str
    count: int
    metrics: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class CheckResult:
    verdict: Verdict
    exit_code: int
    summary: str
    """One line: what was found, and what to do next."""
    source: Source | None = None
    window: Window | None = None
    baseline_window: Window | None = None
    findings: list[Finding] = field(default_factory=list)
    breakdown: list[RowFinding] = field(default_factory=list)
    causes: list[Cause] = field(default_factory=list)
    """Those of the first finding that has any. The summary names the first."""
    began_at: datetime | None = None
    """When the drift began, if that was partway through the window."""
    cases: CaseComparison | None = None
    """Null unless results were given and judged."""
    only: Part | None = None
    """The half of the baseline that was checked, if not both."""
    against_version: str | None = None
    """The control, which then stands for the baseline in every other field."""
    new: list[NewRow] = field(default_factory=list)
    """The operations, models and tools that the baseline does not have, the busiest first."""
    doubts: list[str] = field(default_factory=list)
    """Why it is not a pass whatever the findings say, such as silence or rejected spans."""
    next_step: str | None = None
    """Of an inconclusive check: what to do to get a decision."""
    next_flags: list[str] = field(default_factory=list)
    """The flags that the next step names."""
    accept_command: str | None = None
    """Of a drift from a baseline: the command that pins what was judged."""
    not_gated: dict[str, str] = field(default_factory=dict)
    """Pinned metrics that were left out, each with the reason."""
    notes: list[str] = field(default_factory=list)
    more_data_could_help: bool = False
    """Whether it is inconclusive, and a longer window could change that."""
    is_borderline: bool = False
    """Whether it passed with something beyond its tolerance but within noise."""
    page_url: str | None = None
    """The server's page for this window. Null without a server, or if no window was read."""

    @property
    def decisive(self) -> list[Finding]:
        """The findings that count toward the verdict."""
        return [*self.findings, *(row for row in self.breakdown if row.blocks)]


@dataclass(frozen=True, kw_only=True)
class Problem:
    verdict: Verdict
    exit_code: int
    summary: str


def as_problem(error: DriftgateError) -> Problem:
    return Problem(verdict=VERDICTS[error.exit_code], exit_code=error.exit_code, summary=str(error))


def as_check_result(error: DriftgateError) -> CheckResult:
    return CheckResult(**vars(as_problem(error)))


Action = Literal["promote", "hold", "rollback"]


@dataclass(frozen=True, kw_only=True)
class Decision:
    action: Action
    verdict: Verdict
    summary: str
    page_url: str | None


def decide(result: CheckResult) -> Decision:
    """An improvement may be real, or a sign that work is skipped, so it waits for a person."""
    action: Action = "promote" if result.verdict == "pass" else "hold"
    if any(each.status == "drift" and not each.improved for each in result.decisive):
        action = "rollback"
    return Decision(
        action=action, verdict=result.verdict, summary=result.summary, page_url=result.page_url
    )
