"""The config file. config/driftgate.yaml explains every key."""

from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import AfterValidator, BeforeValidator, ValidationError, model_validator
from pydantic_core import ErrorDetails

from driftgate.clock import DAY, HOUR
from driftgate.errors import DriftgateError
from driftgate.gate.periods import parse_length
from driftgate.gate.policy import PolicyConfig, resolve_policy
from driftgate.gate.source import normalise_url
from driftgate.measure.settings import MeasureSettings, Name

_MOST_VALUES = 1_000_000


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


class Settings(MeasureSettings):
    store: Name = "./driftgate.db"
    grpc: Address = "127.0.0.1:4317"
    http: Address = "127.0.0.1:4318"
    public_url: Annotated[str, AfterValidator(_url)] | None = None
    retention: Annotated[int, BeforeValidator(_retention)] = 35 * DAY
    policy: PolicyConfig = PolicyConfig()

    @model_validator(mode="after")
    def _tolerances_fit_their_metrics(self) -> Self:
        for project in ("", *self.policy.projects):
            try:
                resolve_policy(self.policy, project, configured=self.definitions)
            except DriftgateError as error:
                where = f"policy.projects.{project}" if project else "policy"
                raise ValueError(f"{where}.tolerances: {error}") from None
        return self


class _Loader(yaml.SafeLoader):
    def __init__(self, text: bytes) -> None:
        super().__init__(text)
        self._values = 0
        self._sizes: dict[yaml.Node, int] = {}

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        """Aliases of aliases let a few lines stand for more than memory holds."""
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
        """YAML would keep the last of two equal keys, and drop the first without a word."""
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} is set twice", key.start_mark)
            seen.add(str(key.value))
        mapping = super().construct_mapping(node, deep)
        # A heading with everything under it commented out is an empty section.
        return {key: {} if value is None else value for key, value in mapping.items()}


def load_settings(path: Path | None, **overrides: str) -> Settings:
    written = _read(path) if path else {}
    try:
        return Settings.model_validate(written | overrides)
    except ValidationError as error:
        faults = "; ".join(map(_explain, error.errors()))
        raise DriftgateError(f"Bad settings{f' in {path}' if path else ''}: {faults}.") from None


def _read(path: Path) -> dict[str, Any]:
    try:
        # Text copied from a web page is often indented with no-break spaces.
        written = yaml.load(path.read_bytes().replace("\xa0".encode(), b" "), _Loader)
    except OSError as error:
        raise DriftgateError(f"Cannot read the config {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        # Not the whole message, which quotes the line, and a line may hold a secret.
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise DriftgateError(f"{path}{line} is not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        cause = str(error).partition("\n")[0]
        raise DriftgateError(f"{path} is not YAML in UTF-8: {cause}.") from None
    if not isinstance(written, dict | None):
        raise DriftgateError(f"{path} must hold settings, each as `key: value`.")
    return written or {}


def _explain(fault: ErrorDetails) -> str:
    key = ".".join(map(str, fault["loc"]))
    if fault["input"] == {} and fault["type"] not in ("value_error", "extra_forbidden"):
        return f"{key} has no value; give it one, or remove it"
    if fault["type"] != "extra_forbidden":
        message = fault["msg"].removeprefix("Value error, ").rstrip(".")
        return f"{key}: {message}" if key else message
    schema = Settings.model_json_schema()
    known = {name for part in (schema, *schema["$defs"].values()) for name in part["properties"]}
    guesses = get_close_matches(str(fault["loc"][-1]), known - {fault["loc"][-1]}, n=1)
    return f"unknown key {key}" + (f" (did you mean {guesses[0]}?)" if guesses else "")
