"""Defines the flags that commands share, and opens the server or store that they name."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from driftgate.clock import Clock
from driftgate.documents.loading import Load
from driftgate.documents.requests import Operations, Selection
from driftgate.documents.result import Part
from driftgate.errors import DriftgateError

if TYPE_CHECKING:
    from driftgate.client import Client
    from driftgate.config import Settings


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
    Option(
        metavar="METRIC=25%",
        help="Override a tolerance. Also OPERATION:METRIC=25% and OPERATION=ignore. Repeatable.",
    ),
]
MinSamples = Annotated[
    int | None, Option(metavar="N", help="The fewest samples that a metric needs.")
]
Force = Annotated[
    bool, Option("--force", help="Go ahead even if a gated metric or the cases would be lost.")
]
Cases = Annotated[
    list[Path] | None,
    Option(
        "--cases",
        metavar="FILE",
        help="Evaluation results: JSON, JUnit XML or a folder. Give it once for each run.",
    ),
]


def _window(name: str, metavar: str, description: str) -> Any:
    return Option(name, metavar=metavar, help=description, rich_help_panel="Window")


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


def file_words(baseline: Path | None, cases: list[Path] | None) -> list[str]:
    """The flags that would pin to the files that a check read."""
    files = [("-o", baseline), *(("--cases", each) for each in cases or [])]
    return [word for flag, file in files if file for word in (flag, str(file))]


def _variable_name(flag: str) -> str:
    return f"DRIFTGATE_{flag.upper().replace('-', '_')}"


def connection_flag(name: str, metavar: str | None, description: str) -> Any:
    text = f"{description} Or {_variable_name(name)}."
    return Option(f"--{name}", metavar=metavar, help=text, rich_help_panel="Connection")


Store = Annotated[str | None, connection_flag("store", "STORE", "SQLite path or PostgreSQL URL.")]
Config = Annotated[str | None, connection_flag("config", "FILE", "YAML settings for the store.")]


@dataclass
class SourceFlags:
    url: Annotated[
        str | None, connection_flag("url", "URL", "A server; http://127.0.0.1:4318 by default.")
    ] = None
    token: Annotated[str | None, connection_flag("token", "TOKEN", "Sent as a bearer token.")] = (
        field(default=None, repr=False)
    )
    ca_file: Annotated[str | None, connection_flag("ca-file", "FILE", "A private CA to trust.")] = (
        None
    )
    cert_file: Annotated[
        str | None, connection_flag("cert-file", "FILE", "A client certificate.")
    ] = None
    key_file: Annotated[str | None, connection_flag("key-file", "FILE", "Its private key.")] = None
    store: Store = None
    config: Config = None

    @contextmanager
    def open(self, *, create: bool = False) -> Iterator[Operations]:
        """Open the server or store. `create` makes a missing store, for work on cases alone."""
        url, store = self._choose()
        if store:
            from driftgate.service.service import Service
            from driftgate.store.database import Database

            settings = settings_from(self.config, store=store)
            with closing(Database(store, create=create)) as database:
                yield Service(database, settings, Clock())
        else:
            with self._client(url) as client:
                yield client

    @contextmanager
    def open_for_loading(self) -> Iterator[Load]:
        url, store = self._choose()
        if store:
            from driftgate.ingest.saved import loading_into
            from driftgate.store.database import Database

            settings = settings_from(self.config, store=store)
            with (
                closing(Database(store, create=True)) as database,
                loading_into(database, settings, Clock()) as load,
            ):
                yield load
        else:
            with self._client(url) as client:
                yield client.load

    def words(self) -> list[str]:
        """These flags as they were typed, for advice. Any that holds a secret is left out."""
        given = {name: value for name, value in vars(self).items() if value and name != "token"}
        if self.url:
            given["url"] = re.sub(r"(?<=://).*@", "", self.url)
        if re.search(r"://[^/]*:.*@|password", self.store or "", re.IGNORECASE):
            given["store"] = "STORE"
        return [w for name, value in given.items() for w in (f"--{name.replace('_', '-')}", value)]

    def _client(self, url: str | None) -> "Client":
        if self.config:
            raise DriftgateError("--config needs --store: a server judges by its own config.")

        from driftgate.client import DEFAULT_URL, Client

        return Client(
            url or DEFAULT_URL,
            self.token or os.environ.get(_variable_name("token")),
            ca_file=self.ca_file or _variable("ca-file"),
            cert_file=self.cert_file or _variable("cert-file"),
            key_file=self.key_file or _variable("key-file"),
        )

    def _choose(self) -> tuple[str | None, str | None]:
        if self.url and self.store:
            raise DriftgateError("Give --url or --store, not both.")
        if self.url or self.store:
            return self.url, self.store
        url, store = _variable("url"), _variable("store")
        if url and store:
            raise DriftgateError(
                "DRIFTGATE_URL and DRIFTGATE_STORE are both set. Choose with --url or --store."
            )
        return url, store


def settings_from(config: str | None, **flags: str | None) -> "Settings":
    """Load the settings. A flag overrides its variable, which overrides the config file."""
    from driftgate.config import load_settings

    path = config or _variable("config")
    chosen = {name: value for name, flag in flags.items() if (value := flag or _variable(name))}
    return load_settings(Path(path) if path else None, **chosen)


def _variable(flag: str) -> str | None:
    """Read a flag's variable. An empty one is an error, since the default is another source."""
    name = _variable_name(flag)
    value = os.environ.get(name)
    if value is not None and not value.strip():
        raise DriftgateError(f"{name} is set, but empty.")
    return value
