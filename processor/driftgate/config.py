"""Defines the settings, and reads them from YAML. config/driftgate.yaml explains every key."""

import re
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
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

SHORTEST_SECRET = 16
_WORDS = re.compile(r"[a-z]+([_-][a-z]+)+")

_MOST_VALUES = 1_000_000
# A value that starts with * or ! is read as an alias or a tag, which the parser would quote.
_QUOTED_NAME = re.compile(r"(alias|anchor|tag|handle) ['\"].*")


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


def _trace_url(template: str) -> str:
    if not re.fullmatch(r"https?://\S*\{trace_id\}\S*", template):
        raise ValueError("give an http or https URL that has {trace_id} in it, and no spaces")
    return template


def _retention(text: object) -> int:
    length = parse_length(str(text))
    if length is None or not HOUR <= length <= 3650 * DAY:
        raise ValueError(f"give a length from 1h to 3650d, such as 35d, not {text!r}")
    return length


Address = Annotated[str, AfterValidator(_address)]


class Token(Section):
    """A token's settings. Only `serve` reads the secret, so other commands work without it."""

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
    trace_url: Annotated[str, AfterValidator(_trace_url)] | None = None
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
    written = _read_mapping(path) if path else {}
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
    """Hide the keys under `tokens` in an error's path, since a typo can make a secret a key."""
    if place[:1] != ("tokens",):
        return list(place)
    return [
        part if len(str(part)) < SHORTEST_SECRET or _WORDS.fullmatch(str(part)) else "..."
        for part in place
    ]


class _Loader(yaml.SafeLoader):
    def __init__(self, text: bytes) -> None:
        super().__init__(text)
        self._values = 0
        self._sizes: dict[yaml.Node, int] = {}

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        """Count values as aliases expand, since nested aliases could otherwise fill memory."""
        before, event = self._values, self.peek_event()  # type: ignore[no-untyped-call]
        node = super().compose_node(parent, index)
        self._values += self._sizes.get(node, 1)
        self._sizes.setdefault(node, self._values - before)
        if self._values > _MOST_VALUES:
            problem = f"it expands to over {_MOST_VALUES:,} values"
            raise yaml.MarkedYAMLError(None, None, problem, event.start_mark)
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (AttributeError, LookupError, OverflowError, ValueError):
            problem = f"a value is not a valid {node.tag.rpartition(':')[2]}"
            raise yaml.MarkedYAMLError(None, None, problem, node.start_mark) from None

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Refuse a repeated key, where PyYAML would silently keep the last value."""
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} is set twice", key.start_mark)
            seen.add(str(key.value))
        mapping = super().construct_mapping(node, deep)
        # A heading with everything under it commented out is an empty section.
        return {key: {} if value is None else value for key, value in mapping.items()}


def _read_mapping(path: Path) -> dict[str, Any]:
    try:
        # Text copied from a web page is often indented with no-break spaces.
        written = yaml.load(path.read_bytes().replace("\xa0".encode(), b" "), _Loader)
    except OSError as error:
        raise DriftgateError(f"Cannot read the config {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        # PyYAML's full message quotes the line, which may hold a secret.
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = _QUOTED_NAME.sub(r"\1", str(error.problem))
        raise DriftgateError(f"{path}{line} is not valid YAML: {problem}.") from None
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        cause = str(error).partition("\n")[0]
        raise DriftgateError(f"{path} is not YAML in UTF-8: {cause}.") from None
    if not isinstance(written, dict | None):
        raise DriftgateError(f"{path} must hold settings, each as `key: value`.")
    return written or {}
