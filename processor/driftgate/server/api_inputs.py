"""The query strings and bodies of `/api/v1`. Names go in the query, since they may hold a `/`."""

from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from driftgate.baselines.validation import require_known_version
from driftgate.cases.reading import cases_from
from driftgate.documents.baseline import Baseline
from driftgate.documents.cases import CaseResult, Suite
from driftgate.documents.requests import CheckOptions, Selection, SnapshotOptions
from driftgate.documents.result import Part
from driftgate.errors import DriftgateError


def _of_a_known_version(written: Any) -> Any:
    """Check the version first, since a newer document may differ in every other field."""
    if isinstance(written, dict) and isinstance(written.get("version"), int):
        require_known_version(written["version"])
    return written


Name = Annotated[str, Field(min_length=1)]
Positive = Annotated[int, Field(ge=1, lt=2**31)]
KnownBaseline = Annotated[Baseline, BeforeValidator(_of_a_known_version)]
Cases = Annotated[dict[str, CaseResult], BeforeValidator(cases_from)]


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


class CalibrationQuery(WindowQuery):
    window: Name | None = None
    """How much traffic a check will read, such as `10m`."""


class SuiteBody(Input):
    """The keys of a cases file, so that one can be posted as it is."""

    cases: Cases = Field(default=None)  # type: ignore[arg-type]
    """An evaluation suite's results, by id. A JUnit XML body gives these too."""
    at: datetime | None = None
    """When the suite ran. Only an import keeps it."""


class BaselineBody(Input):
    """A baseline file can be posted as it is, too."""

    @model_validator(mode="before")
    @classmethod
    def _wrap_a_file(cls, written: Any) -> Any:
        is_file = isinstance(written, dict) and "version" in written
        return {"baseline": written} if is_file else written


class CheckSettings(Input):
    """Each may be in the query or the body."""

    min_samples: Positive | None = None
    only: Part | None = None
    """Check one half of the baseline."""
    against_version: Name | None = None
    """A control version, compared over the same time in place of a baseline."""
    looks: Positive | None = None
    """How many times the caller may take a verdict from this window as it grows."""
    waited: Annotated[int, Field(ge=0)] | None = None
    """Seconds since the first look. A relative window starts where it did then."""

    def given(self) -> dict[str, Any]:
        return self.model_dump(include=set(CheckSettings.model_fields), exclude_none=True)


class CheckBody(CheckSettings, SuiteBody, BaselineBody):
    # Not nullable: a script that failed to load its file must not be judged against the record.
    baseline: KnownBaseline = Field(default=None)  # type: ignore[assignment]
    """Compared in place of the record."""
    tolerances: list[Name] = []
    """Each as `METRIC=25%`."""
    pin_flags: Annotated[list[str], Field(max_length=32)] | None = None
    """Words to add to the `driftgate snapshot` command that a drift advises."""


class CheckQuery(CheckSettings, WindowQuery):
    tolerance: list[Name] = []
    """`METRIC=25%`; may be repeated."""

    def options(self, body: CheckBody) -> CheckOptions:
        if twice := sorted(self.given().keys() & body.given().keys()):
            raise DriftgateError(f"{twice[0]} is in both the query and the body; give it once.")
        return CheckOptions(
            baseline=body.baseline,
            cases=body.cases,
            pin_flags=body.pin_flags,
            tolerances=self.tolerance + body.tolerances,
            **self.given(),
            **body.given(),
        )


class Replacing(Input):
    """In the query as well as the body, since a posted file has no room for it."""

    force: bool = False
    """Go ahead even if a gated metric or the cases would be lost."""


class Importing(Replacing):
    rebind: bool = False
    """Accept a baseline from another source."""


class SnapshotQuery(Replacing, WindowQuery):
    pass


class ImportQuery(Importing, OptionalScopeQuery):
    pass


class SnapshotBody(Replacing, SuiteBody):
    min_samples: Positive | None = None
    record: bool = True
    """False returns the baseline and leaves the record alone."""
    replaces: KnownBaseline | None = None
    """What the caller's file holds now, so that changes and losses are reported."""

    def options(self, query: SnapshotQuery) -> SnapshotOptions:
        given = {name: value for name, value in self if name != "at"}
        return replace(SnapshotOptions(**given), force=self.force or query.force)


class ImportBody(Importing, SuiteBody, BaselineBody):
    baseline: KnownBaseline | None = None

    def document(self) -> Baseline | Suite:
        has_cases = "cases" in self.model_fields_set
        if has_cases == bool(self.baseline):
            raise DriftgateError("The body needs either a `baseline` or a `cases` mapping.")
        return self.baseline or Suite(cases=self.cases, at=self.at)


class RestoreBody(Replacing):
    revision: Positive
