"""The flags that commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from driftgate.documents.requests import Selection
from driftgate.documents.result import Part


def _window(name: str, metavar: str, description: str) -> Any:
    return Option(name, metavar=metavar, help=description, rich_help_panel="Window")


_PROJECT = Option("--project", "-p", metavar="NAME", help="As `driftgate projects` lists it.")

Project = Annotated[str, _PROJECT]
OptionalProject = Annotated[str | None, _PROJECT]
Environment = Annotated[
    str | None,
    Option("--environment", metavar="NAME", help="Needed when the project has several."),
]
Format = Annotated[
    Literal["text", "json"], Option("--format", metavar="FORMAT", help="text or json.")
]
CheckFormat = Annotated[
    Literal["text", "json", "markdown", "junit"],
    Option("--format", metavar="FORMAT", help="text, json, markdown or junit."),
]
Only = Annotated[
    Part | None, Option("--only", metavar="HALF", help="Check only the metrics, or the cases.")
]
Tolerances = Annotated[
    list[str] | None,
    Option(metavar="METRIC=25%", help="Override one tolerance. May be repeated."),
]
MinSamples = Annotated[
    int | None, Option(metavar="N", help="The fewest samples that a metric needs.")
]
Force = Annotated[
    bool, Option("--force", help="Go ahead even if a gated metric or the cases would be lost.")
]
Cases = Annotated[
    Path | None,
    Option(
        "--cases",
        metavar="FILE",
        help="Evaluation results: JSON, JUnit XML, or a folder of the XML.",
    ),
]


@dataclass
class WindowFlags:
    environment: Environment = None
    period: Annotated[
        str | None, _window("--period", "PERIOD", "today, week, month, all, or 15m, 6h, 3d.")
    ] = None
    since: Annotated[str | None, _window("--since", "TIME", "RFC 3339, or an age: 10m.")] = None
    until: Annotated[str | None, _window("--until", "TIME", "RFC 3339, or an age: 10m.")] = None
    service_version: Annotated[
        str | None, _window("--service-version", "VERSION", "One service.version, or all.")
    ] = None

    def select(self, project: str | None) -> Selection:
        return Selection(project=project, **vars(self))
