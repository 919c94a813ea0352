"""JSON that people wrote or edited, read strictly."""

import json
from collections.abc import Iterator
from typing import Any, NoReturn

import msgspec

from driftgate.errors import MalformedError


def parse_json(data: bytes) -> Any:
    try:
        text = data.decode("utf-8-sig")
        # Only json shows a repeated key, and only msgspec refuses half a character, or 1e999.
        written = json.loads(text, object_pairs_hook=_keep_every_key, parse_constant=_refuse_number)
        msgspec.json.decode(text)
        return written
    except UnicodeDecodeError:
        raise MalformedError("It is not UTF-8 text.") from None
    except RecursionError:
        raise MalformedError("It is nested too deeply.") from None
    except (ValueError, msgspec.DecodeError) as error:
        fault = f"is not valid JSON: {error}" if data.strip() else "is empty"
        raise MalformedError(f"It {fault}.") from None


def _keep_every_key(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A repeated case becomes a list of its tries. Any other repeat would lose a value."""
    mapping = dict(pairs)
    if len(mapping) == len(pairs):
        return mapping
    repeats: dict[str, list[Any]] = {}
    for key, value in pairs:
        repeats.setdefault(key, []).append(value)
    for key, values in repeats.items():
        if len(values) > 1:
            if not all(isinstance(value, dict) and "pass" in value for value in values):
                raise MalformedError(f"The key {key!r} is given more than once.")
            mapping[key] = values
    return mapping


def _refuse_number(word: str) -> NoReturn:
    raise MalformedError(f"JSON has no {word}; write null for a number that is missing.")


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
