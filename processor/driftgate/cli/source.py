"""From `--url`, `--store` and their variables to the one object that answers commands."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from driftgate.clock import Clock
from driftgate.documents.loading import Load
from driftgate.documents.requests import Operations
from driftgate.errors import DriftgateError

if TYPE_CHECKING:
    from driftgate.client import Client
    from driftgate.config import Settings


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
        """`create` is for work on cases alone, which no `serve` or `ingest` comes before."""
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
            from driftgate.ingest.local import loading_into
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
    """A flag beats its variable, which beats the config file."""
    from driftgate.config import load_settings

    path = config or _variable("config")
    chosen = {name: value for name, flag in flags.items() if (value := flag or _variable(name))}
    return load_settings(Path(path) if path else None, **chosen)


def _variable(flag: str) -> str | None:
    """Empty is an error: falling back to the default would quietly change the source."""
    name = _variable_name(flag)
    value = os.environ.get(name)
    if value is not None and not value.strip():
        raise DriftgateError(f"{name} is set, but empty.")
    return value
