"""What a caller asks for, and the operations that answer, over HTTP or straight from a store."""

from dataclasses import dataclass, field
from typing import Protocol

from driftgate.documents.baseline import Baseline, Deleted, Pinned, Revision
from driftgate.documents.calibration import Calibration
from driftgate.documents.cases import CaseResult, Suite
from driftgate.documents.figures import Figures, Project
from driftgate.documents.result import CheckResult, Part


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Which spans to read, as the user typed it. The service validates and resolves it."""

    project: str | None = None
    environment: str | None = None
    service_version: str | None = None
    period: str | None = None
    since: str | None = None
    until: str | None = None


@dataclass(frozen=True, kw_only=True)
class SnapshotOptions:
    min_samples: int | None = None
    force: bool = False
    record: bool = True
    """False leaves the record alone: the caller keeps the baseline in a file."""
    replaces: Baseline | None = None
    """What that file holds now, so that changes and losses are reported as for a record."""
    cases: dict[str, CaseResult] | None = None
    run_ends: list[int] | None = None
    """Under `driftgate run`: the instant that follows each run of the command."""


@dataclass(frozen=True, kw_only=True)
class CheckOptions:
    baseline: Baseline | None = None
    """Compared in place of the record."""
    min_samples: int | None = None
    tolerances: list[str] = field(default_factory=list)
    """Each as `METRIC=25%`."""
    cases: dict[str, CaseResult] | None = None
    only: Part | None = None
    against_version: str | None = None
    """A control version, compared over the same time in place of a baseline."""
    looks: int = 1
    """How many times the caller may take a verdict from this window as it grows."""
    waited: int = 0
    """Seconds since the first look. A relative window starts where it did then."""
    pin_flags: list[str] | None = None
    """What this caller would add to `driftgate snapshot`, for advice: its file and its address."""
    runs: int | None = None
    """Under `driftgate run`: how many runs of the command the window holds."""
    run_command: list[str] | None = None
    """The command that `driftgate run` wraps, if that is the caller."""


class Operations(Protocol):
    """Every method raises `DriftgateError`, except that `check` returns verdicts 0 to 4."""

    def projects(self) -> list[Project]: ...

    def figures(self, selection: Selection) -> Figures: ...

    def snapshot(self, selection: Selection, options: SnapshotOptions) -> Pinned: ...

    def check(self, selection: Selection, options: CheckOptions) -> CheckResult: ...

    def calibrate(self, selection: Selection, window: str | None) -> Calibration: ...

    def baselines(self) -> list[Revision]: ...

    def baseline(self, project: str, environment: str | None, revision: int | None) -> Baseline: ...

    def history(self, project: str, environment: str | None) -> list[Revision]: ...

    def import_baseline(
        self,
        baseline: Baseline | Suite,
        project: str | None,
        environment: str | None,
        *,
        rebind: bool,
        force: bool,
    ) -> Pinned: ...

    def restore(
        self, project: str, environment: str | None, revision: int, *, force: bool
    ) -> Pinned: ...

    def delete(self, project: str, environment: str | None) -> Deleted: ...
