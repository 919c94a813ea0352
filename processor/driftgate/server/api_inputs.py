"""The query strings and bodies of `/api/v1`. Names go in the query, since they may hold a `/`."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from driftgate.documents.baseline import Baseline
from driftgate.documents.requests import CheckOptions, Selection, SnapshotOptions
from driftgate.errors import DriftgateError

Name = Annotated[str, Field(min_length=1)]
Positive = Annotated[int, Field(ge=1, lt=2**31)]


class Input(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class ScopeQuery(Input):
    project: Name
    environment: Name | None = None


class RevisionQuery(ScopeQuery):
    revision: Positive | None = None
    """By default, the current record."""


class OptionalScopeQuery(Input):
    project: Name | None = None
    """May be left out when the body holds a baseline."""
    environment: Name | None = None


class WindowQuery(OptionalScopeQuery):
    service_version: Name | None = None
    """One `service.version`, or `all`."""
    period: Name | None = None
    """`today`, `week`, `month`, `all`, or a length such as `15m`."""
    since: Name | None = None
    """RFC 3339, or an age such as `10m`."""
    until: Name | None = None
    """RFC 3339, or an age such as `10m`."""

    def selection(self) -> Selection:
        return Selection(**self.model_dump(include=set(WindowQuery.model_fields)))


class CheckBody(Input):
    # Not nullable: a script that failed to load its file must not be judged against the record.
    baseline: Baseline = Field(default=None)  # type: ignore[assignment]
    """Compared in place of the record."""
    min_samples: Positive | None = None
    tolerances: list[Name] = []
    """Each as `METRIC=25%`."""


class CheckQuery(WindowQuery):
    tolerance: list[Name] = []
    """`METRIC=25%`; may be repeated."""
    min_samples: Positive | None = None

    def options(self, body: CheckBody) -> CheckOptions:
        if self.min_samples and body.min_samples:
            raise DriftgateError("min_samples is in both the query and the body; give it once.")
        return CheckOptions(
            baseline=body.baseline,
            min_samples=self.min_samples or body.min_samples,
            tolerances=self.tolerance + body.tolerances,
        )


class ReplacingBody(Input):
    force: bool = False
    """Go ahead even if a gated metric would be lost."""


class SnapshotBody(ReplacingBody):
    min_samples: Positive | None = None
    record: bool = True
    """False returns the baseline and leaves the record alone."""
    replaces: Baseline | None = None
    """What the caller's file holds now, so that changes and losses are reported."""

    def options(self) -> SnapshotOptions:
        return SnapshotOptions(**dict(self))


class ImportBody(ReplacingBody):
    baseline: Baseline
    rebind: bool = False
    """Accept a baseline from another source."""


class RestoreBody(ReplacingBody):
    revision: Positive
