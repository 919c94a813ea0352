"""A YAML file as a mapping, with errors that give the line but never quote it."""

import re
from pathlib import Path
from typing import Any

import yaml

from driftgate.errors import DriftgateError

_MOST_VALUES = 1_000_000
# A value that starts with * or ! is read as an alias or a tag, which the parser would quote.
_QUOTED_NAME = re.compile(r"(alias|anchor|tag|handle) ['\"].*")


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


def read_mapping(path: Path) -> dict[str, Any]:
    try:
        # Text copied from a web page is often indented with no-break spaces.
        written = yaml.load(path.read_bytes().replace("\xa0".encode(), b" "), _Loader)
    except OSError as error:
        raise DriftgateError(f"Cannot read the config {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        # Not the whole message, which quotes the line, and a line may hold a secret.
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = _QUOTED_NAME.sub(r"\1", str(error.problem))
        raise DriftgateError(f"{path}{line} is not valid YAML: {problem}.") from None
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        cause = str(error).partition("\n")[0]
        raise DriftgateError(f"{path} is not YAML in UTF-8: {cause}.") from None
    if not isinstance(written, dict | None):
        raise DriftgateError(f"{path} must hold settings, each as `key: value`.")
    return written or {}
