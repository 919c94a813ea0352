"""What Typer lacks: flags that commands share, and the refusal of doubtful ones."""

import inspect
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import is_dataclass
from itertools import takewhile
from typing import Annotated, Any, Literal

import typer
from typer import Argument
from typer import completion as shells
from typer.core import TyperArgument, TyperCommand, TyperGroup

from driftgate.errors import DriftgateError


class Group(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _hide_types(self.get_params(ctx))
        super().format_help(ctx, formatter)


class StrictCommand(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _hide_types(self.get_params(ctx))
        super().format_help(ctx, formatter)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [re.sub(r"{(.*)}\.*", r"\1", piece) for piece in super().collect_usage_pieces(ctx)]

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:
            values, extra, given = self.make_parser(ctx).parse_args(list(args))
            _refuse_doubtful(values, given)
            _refuse_stray_secrets(values, extra)
        return super().parse_args(ctx, args)


class WrappingCommand(StrictCommand):
    """Its argument is another command, whose words are not ours to judge."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        own = own_words(args)
        wrapped = args[len(own) + 1 :]
        if ctx.resilient_parsing or {"-h", "--help"} & {*own}:
            return super().parse_args(ctx, own)
        if not wrapped:
            raise DriftgateError(f"Put the command last: `{ctx.command_path} -b FILE -- COMMAND`.")
        rest = super().parse_args(ctx, [*own, "--", "COMMAND"])
        if stray := ctx.params["command"][:-1]:
            raise DriftgateError(f"{stray[0]!r} is neither a flag nor after `--`.")
        ctx.params["command"] = wrapped
        return rest


def own_words(arguments: list[str]) -> list[str]:
    return list(takewhile(lambda word: word != "--", arguments))


def _hide_types(flags: list[Any]) -> None:
    """Typer shows `<bool>` beside a switch, as if it took a value, and `<str>` by an argument."""
    for flag in flags:
        if isinstance(flag, TyperArgument) or flag.is_flag:
            flag.display_type_rich = lambda ctx: None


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


def _refuse_stray_secrets(values: dict[str, Any], extra: list[str]) -> None:
    """Taken for a file or a name, they would be repeated in whatever is said about that."""
    if str(values.get("token")).lower() == "bearer":
        raise DriftgateError("--token takes the token alone, without the word Bearer.")
    others = [value for name, value in values.items() if name not in ("store", "url")]
    for value in (extra, *others):
        for word in value if isinstance(value, list | tuple) else [value]:
            if re.match(r"postgres[\w+]*://", str(word)):
                raise DriftgateError("A database's URL goes right after --store.")


def add_command(
    app: typer.Typer,
    function: Callable[..., int | None],
    *,
    name: str | None = None,
    summary: str | None = None,
    kind: type[StrictCommand] = StrictCommand,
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
        name or function.__name__, cls=kind, help=summary or inspect.getdoc(function)
    )
    register(command)


shells.completion_init()  # type: ignore[attr-defined]


def completion(
    shell: Annotated[
        Literal["bash", "zsh", "fish"], Argument(metavar="SHELL", help="bash, zsh or fish.")
    ],
) -> None:
    """Print a shell's completion script.

    In bash, or in zsh after compinit: eval "$(driftgate completion SHELL)"

    In fish: driftgate completion fish | source
    """
    script = shells.get_completion_script(  # type: ignore[attr-defined]
        prog_name="driftgate", complete_var="_DRIFTGATE_COMPLETE", shell=shell
    )
    print(script)
