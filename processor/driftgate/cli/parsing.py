"""What Typer lacks: flags shared between commands, refusing doubtful ones, and a quick start."""

import inspect
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import is_dataclass
from pathlib import Path
from types import NoneType
from typing import Any, Literal, get_args, get_origin, get_type_hints

import typer
from typer.core import TyperCommand

from driftgate.errors import DriftgateError


class StrictCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:
            values, extra, given = self.make_parser(ctx).parse_args(list(args))
            _refuse_doubtful(values, given)
            # Typer loads pydantic to convert even a string, which is a fifth of a check's run
            # time. So it sees only the lines that need it: for help, or to explain a mistake.
            with suppress(ValueError):
                if not extra and "help" not in values:
                    types = get_type_hints(self.callback)
                    ctx.params = {
                        flag.name: _convert(values.get(name, flag.default), types[name])
                        for flag in self.params
                        if (name := flag.name)
                    }
                    return []
        return super().parse_args(ctx, args)


def _refuse_doubtful(values: dict[str, Any], given: list[Any]) -> None:
    """An unset CI variable must not widen a window, nor a later flag quietly beat an earlier."""
    for flag, times in Counter(given).items():
        name, value = flag.opts[0], values.get(flag.name)
        if times > 1 and not flag.multiple:
            raise DriftgateError(f"{name} is given more than once.")
        for word in value if isinstance(value, list) else [value]:
            # Unquoted, an unset variable leaves the next flag to be read as the value.
            if isinstance(word, str) and (not word.strip() or word.startswith("--")):
                raise DriftgateError(f"{name} is empty. Is a variable unset?")


def _convert(value: Any, kind: Any) -> Any:
    """By type alone: ranges are the service's to check, for every caller."""
    if NoneType in get_args(kind):
        return None if value is None else _convert(value, get_args(kind)[0])
    if get_origin(kind) is Literal and value in get_args(kind):
        return value
    if value is not None and kind in (str, int, bool, Path, list[str]):
        return kind(value)
    raise ValueError(value)


def add_command(
    app: typer.Typer,
    function: Callable[..., int | None],
    *,
    name: str | None = None,
    summary: str | None = None,
) -> None:
    """A parameter whose type is a dataclass becomes that class's flags. Returns are exit codes."""
    groups: dict[str, tuple[Any, list[str]]] = {}
    flags: list[inspect.Parameter] = []
    for parameter in inspect.signature(function).parameters.values():
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation):
            members = inspect.signature(parameter.annotation).parameters
            groups[parameter.name] = (parameter.annotation, list(members))
            flags += members.values()
        else:
            flags.append(parameter)

    def command(**values: Any) -> int | None:
        gathered = {
            key: group(**{member: values.pop(member) for member in members})
            for key, (group, members) in groups.items()
        }
        return function(**values, **gathered)

    signature = inspect.Signature([flag.replace(kind=flag.KEYWORD_ONLY) for flag in flags])
    command.__signature__ = signature  # type: ignore[attr-defined]
    command.__annotations__ = {flag.name: flag.annotation for flag in flags}
    register = app.command(
        name or function.__name__, cls=StrictCommand, help=summary or inspect.getdoc(function)
    )
    register(command)
