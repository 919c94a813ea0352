"""The config file. config/driftgate.yaml explains every key."""

import re
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from driftgate.clock import DAY, HOUR, parse_length
from driftgate.documents.source import normalise_url
from driftgate.errors import DriftgateError
from driftgate.gate.policy import PolicyConfig, resolve_policy
from driftgate.grant import Role
from driftgate.measure.settings import MeasureSettings, Name, Section
from driftgate.yaml_file import read_mapping

SHORTEST_SECRET = 16
_WORDS = re.compile(r"[a-z]+([_-][a-z]+)+")


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not (host and port.isascii() and port.isdigit() and int(port) < 65536):
        raise ValueError(f"give HOST:PORT, such as 127.0.0.1:4317, not {address!r}")
    return host.strip("[]"), int(port)


def _address(address: str) -> str:
    split_address(address)
    return address


def _url(url: str) -> str:
    try:
        return normalise_url(url)
    except DriftgateError as error:
        raise ValueError(str(error)) from None


def _retention(text: object) -> int:
    length = parse_length(str(text))
    if length is None or not HOUR <= length <= 3650 * DAY:
        raise ValueError(f"give a length from 1h to 3650d, such as 35d, not {text!r}")
    return length


Address = Annotated[str, AfterValidator(_address)]


class Token(Section):
    """Only `serve` looks the secret up, so other commands can use a config without having it."""

    env: Name | None = None
    file: Name | None = None
    token: SecretStr | None = None
    roles: list[Role] = Field(min_length=1)
    projects: list[Name] | None = Field(default=None, min_length=1)

    @model_validator(mode="after")
    def _has_one_secret(self) -> Self:
        if [self.env, self.file, self.token].count(None) != 2:
            raise ValueError("give its secret in exactly one of env, file and token")
        return self


class Tls(Section):
    cert_file: Name
    key_file: Name
    client_ca_file: Name | None = None


class Settings(MeasureSettings):
    model_config = ConfigDict(hide_input_in_errors=True)

    store: Name = "./driftgate.db"
    grpc: Address = "127.0.0.1:4317"
    http: Address = "127.0.0.1:4318"
    public_url: Annotated[str, AfterValidator(_url)] | None = None
    retention: Annotated[int, BeforeValidator(_retention)] = 35 * DAY
    policy: PolicyConfig = PolicyConfig()
    tokens: dict[Annotated[str, Field(pattern=r"^\w[\w.@/-]{0,63}$")], Token] = Field(default={})
    tls: Tls | None = None
    allow_anyone: bool = False

    @model_validator(mode="after")
    def _tolerances_fit_their_metrics(self) -> Self:
        for project in ("", *self.policy.projects):
            try:
                resolve_policy(self.policy, project, configured=self.definitions)
            except DriftgateError as error:
                where = f"policy.projects.{project}" if project else "policy"
                raise ValueError(f"{where}.tolerances: {error}") from None
        return self


def load_settings(path: Path | None, **overrides: str) -> Settings:
    written = read_mapping(path) if path else {}
    try:
        return Settings.model_validate(written | overrides)
    except ValidationError as error:
        faults = "; ".join(map(_explain, error.errors()))
        raise DriftgateError(f"Bad settings{f' in {path}' if path else ''}: {faults}.") from None


def _explain(fault: ErrorDetails) -> str:
    key = ".".join(map(str, _without_secrets(fault["loc"])))
    if fault["input"] == {} and fault["type"] not in ("value_error", "extra_forbidden", "missing"):
        return f"{key} has no value; give it one, or remove it"
    if fault["type"] != "extra_forbidden":
        message = fault["msg"].removeprefix("Value error, ").rstrip(".")
        return f"{key}: {message}" if key else message
    schema = Settings.model_json_schema()
    known = {name for part in (schema, *schema["$defs"].values()) for name in part["properties"]}
    guesses = get_close_matches(str(fault["loc"][-1]), known - {fault["loc"][-1]}, n=1)
    return f"unknown key {key}" + (f" (did you mean {guesses[0]}?)" if guesses else "")


def _without_secrets(place: tuple[str | int, ...]) -> list[str | int]:
    """`{token:abc}`, with no space, makes a key of the secret. So does using it as the name."""
    if place[:1] != ("tokens",):
        return list(place)
    return [
        part if len(str(part)) < SHORTEST_SECRET or _WORDS.fullmatch(str(part)) else "..."
        for part in place
    ]
