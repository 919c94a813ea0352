"""JSON that people wrote or edited, read strictly."""

from collections.abc import Iterator
from typing import Any

import msgspec

from driftgate.errors import MalformedError


def parse_json(data: bytes) -> Any:
    try:
        return msgspec.json.decode(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise MalformedError("It is not UTF-8 text.") from None
    except RecursionError:
        raise MalformedError("It is nested too deeply.") from None
    except msgspec.DecodeError as error:
        raise MalformedError(f"{error}." if data.strip() else "It is empty.") from None


def refuse_unknown_keys(written: Any, document: object) -> None:
    """Decoding drops a misspelt key, which would quietly change what is gated."""
    if unknown := next(_unknown_keys(written, msgspec.to_builtins(document), "$"), None):
        raise MalformedError(f"Unknown key `{unknown}`.")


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
