"""JSON that people wrote or edited, read strictly."""

from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from driftgate.errors import MalformedError

Document = TypeVar("Document")


def parse_json(data: bytes) -> Any:
    try:
        return msgspec.json.decode(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise MalformedError("it is not UTF-8 text") from None
    except RecursionError:
        raise MalformedError("it is nested too deeply") from None
    except msgspec.DecodeError as error:
        raise MalformedError(str(error) if data.strip() else "it is empty") from None


def decode(data: bytes, kind: type[Document]) -> Document:
    """Refuses unknown keys: dropping a misspelt one would quietly change what is gated."""
    written = parse_json(data)
    try:
        document = msgspec.convert(written, kind)
    except msgspec.ValidationError as error:
        raise MalformedError(str(error)) from None
    if unknown := next(_unknown_keys(written, msgspec.to_builtins(document), "$"), None):
        raise MalformedError(f"Unknown key `{unknown}`")
    return document


def _unknown_keys(written: Any, understood: Any, path: str) -> Iterator[str]:
    if isinstance(written, dict):
        for key, value in written.items():
            if key in understood:
                yield from _unknown_keys(value, understood[key], f"{path}.{key}")
            else:
                yield f"{path}.{key}"
    elif isinstance(written, list):
        for index, value in enumerate(written):
            yield from _unknown_keys(value, understood[index], f"{path}[{index}]")
