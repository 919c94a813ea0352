"""What a page's address asks for, and the same request as another address or as a command."""

from typing import Annotated, Any, Literal, Self
from urllib.parse import urlencode

from pydantic import AwareDatetime, Field

from driftgate.clock import parse_time, to_datetime
from driftgate.documents.figures import UNSET
from driftgate.documents.result import Verdict
from driftgate.report.escaping import command
from driftgate.server.api_inputs import Input, Name, Positive, WindowQuery

State = Verdict | Literal["not_judged", "pending"]
"""A verdict; or that a page has nothing by which to reach one; or has not yet."""

_Moment = Annotated[AwareDatetime, Field(ge=to_datetime(0), le=to_datetime(2**63))]
_FLAGS = ("environment", "service_version", "against_version", "period", "since", "until")
_OF_ONE_CHECK = {"reported": None, "baseline": None, "looks": None}


class ListQuery(Input):
    name: str = ""
    verdict: State | None = None
    page: Annotated[int, Field(ge=1)] = 1

    def link(self, **changes: Any) -> str:
        asked = self.model_copy(update={"page": 1} | changes).model_dump(exclude_defaults=True)
        return f"./?{urlencode(asked)}".removesuffix("?")


class ProjectQuery(WindowQuery):
    project: Name
    against_version: Name | None = None
    tolerance: list[Name] = Field(default_factory=list)
    min_samples: Positive | None = None
    looks: Positive | None = None
    baseline: Literal["file"] | _Moment | None = None
    """From a check's link: that it read a file, or else where its baseline's window ended."""
    reported: Verdict | None = None
    """From a check's link: its verdict."""

    def link(self, **changes: Any) -> str:
        """Another view of the project, which is no longer that of the check that linked here."""
        asked = self.model_copy(update=_OF_ONE_CHECK | changes).model_dump(exclude_none=True)
        return f"project?{urlencode(asked, doseq=True)}"

    def as_of(self, now: int) -> Self:
        """A check's window ends at the next second, and its link may be opened before then."""
        if self.reported and self.until and parse_time("--until", self.until, now) > now:
            return self.model_copy(update={"until": None})
        return self

    def check_command(self, url: str) -> str:
        flags = [(name, getattr(self, name)) for name in (*_FLAGS, "min_samples")]
        flags += [("tolerance", each) for each in self.tolerance]
        words = [
            word
            for name, value in flags
            if value is not None
            for word in (f"--{name.replace('_', '-')}", str(value))
        ]
        words += ["-b", "FILE"] if self.baseline == "file" else []
        return command("check", "-p", self.project, *words, "--only", "metrics", "--url", url)


def project_link(project: str, environment: str | None) -> str:
    return f"project?{urlencode({'project': project, 'environment': environment or UNSET})}"
