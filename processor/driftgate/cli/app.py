"""The commands, and how their failures are reported."""

import itertools
import re
import sys
import traceback
from typing import Annotated

import typer
from typer.core import TyperGroup

from driftgate.cli import baseline, calibrate, gate, ingest, serve
from driftgate.cli.output import print_json
from driftgate.cli.parsing import add_command
from driftgate.documents.problem import as_check_result
from driftgate.errors import DriftgateError
from driftgate.report.page import Page

_CREDENTIALS = re.compile(r"(?<=://)\S*@")

app = typer.Typer()


@app.callback(invoke_without_command=True)
def driftgate(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Pin a good window of OpenTelemetry traffic, and fail when a later one drifts."""
    if context.invoked_subcommand:
        if version:
            raise DriftgateError("--version takes no command. Did you mean --service-version?")
    elif version:
        from importlib import metadata

        print(f"driftgate {metadata.version('driftgate')}")
    else:
        typer.echo(context.get_help())
        raise DriftgateError("Name a command.")


def demo() -> None:
    """Pin, pass, drift and refuse, on a throwaway server."""
    from driftgate.cli.demo import tell_story

    tell_story(run)


for command in (serve.serve, gate.snapshot, gate.check, gate.show, gate.projects, demo):
    add_command(app, command)
add_command(app, ingest.ingest)
add_command(app, calibrate.calibrate)
add_command(app, gate.snapshot, name="pin", summary="Another name for snapshot.")
app.add_typer(baseline.app, name="baseline")


def run(arguments: list[str]) -> int:
    """Runs one command line, and returns its exit code."""
    try:
        return _dispatch(arguments)
    except DriftgateError as error:
        failure = error
    except typer.TyperException as error:
        path = error.ctx.command_path if getattr(error, "ctx", None) else "driftgate"  # type: ignore[attr-defined]
        reason = " ".join(error.format_message().split()).rstrip(".")
        failure = DriftgateError(f"{reason}. See `{path} --help`.")
    except SystemExit as error:
        # Shell completion exits 0. Libraries exit 1 on a closed pipe, which would read as drift.
        return DriftgateError.exit_code if error.code else 0
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        failure = DriftgateError(
            f"Unexpected {type(error).__name__} at {place.filename}:{place.lineno}: {error}"
        )
    failure.args = (_CREDENTIALS.sub("", str(failure)),)
    if _is_json_check(arguments):
        print_json(as_check_result(failure))
    else:
        _print_failure(failure)
    return failure.exit_code


def _dispatch(arguments: list[str]) -> int:
    """Straight to the named command: parsing a group's own flags would load pydantic."""
    command, path, rest = typer.main.get_command(app), "driftgate", list(arguments)
    while isinstance(command, TyperGroup) and rest and rest[0] in command.commands:
        name = rest.pop(0)
        command, path = command.commands[name], f"{path} {name}"
    code = command.main(rest, path, standalone_mode=False, help_option_names=["-h", "--help"])
    return int(code or 0)


def _is_json_check(arguments: list[str]) -> bool:
    """Read from the raw words, since it must be known even when they do not parse."""
    asked = "--format=json" in arguments or ("--format", "json") in itertools.pairwise(arguments)
    return asked and arguments[0] == "check"


def _print_failure(failure: DriftgateError) -> None:
    Page(sys.stderr).line((f"ERROR (exit {failure.exit_code})", "bold red"), f": {failure}")
