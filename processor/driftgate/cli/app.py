"""The commands, and how their failures are reported."""

import itertools
import re
import sys
import traceback
from typing import Annotated

import typer

from driftgate.cli import baseline, commands, ingest
from driftgate.cli.output import emit_check, publish
from driftgate.cli.parsing import Group, WrappingCommand, add_command, completion, own_words
from driftgate.cli.run import run as run_around
from driftgate.documents.result import as_check_result
from driftgate.errors import DriftgateError
from driftgate.report.terminal import Terminal

_FAILURES = {2: "NOT PINNED", 3: "SOURCE MISMATCH", 4: "NO BASELINE", 5: "ERROR"}
_CREDENTIALS = re.compile(r"(?<=://)\S*@")

app = typer.Typer(
    cls=Group, add_completion=False, context_settings={"help_option_names": ["-h", "--help"]}
)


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


add_command(app, commands.serve)
add_command(app, commands.snapshot)
add_command(app, commands.check)
add_command(app, run_around, kind=WrappingCommand)
for command in (
    commands.show,
    commands.projects,
    ingest.ingest,
    commands.calibrate,
    demo,
    completion,
):
    add_command(app, command)
add_command(app, commands.snapshot, name="pin", summary="Another name for snapshot.")
app.add_typer(baseline.app, name="baseline", cls=Group)


def run(arguments: list[str]) -> int:
    """Runs one command line, and returns its exit code."""
    try:
        command = typer.main.get_command(app)
        return int(command.main(arguments, "driftgate", standalone_mode=False) or 0)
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
    form = _form_of_check(arguments)
    if form in ("json", "markdown", "junit"):
        emit_check(as_check_result(failure), form)
    else:
        _print_failure(failure)
        if form:
            publish(as_check_result(failure))
    return failure.exit_code


def _form_of_check(arguments: list[str]) -> str | None:
    """Read from the raw words, since it must be known even when they do not parse."""
    if arguments[:1] not in (["check"], ["run"]):
        return None
    words = [part for word in own_words(arguments) for part in word.split("=", 1)]
    return dict(itertools.pairwise(words)).get("--format") or "text"


def _print_failure(failure: DriftgateError) -> None:
    label = f"{_FAILURES[failure.exit_code]} (exit {failure.exit_code})"
    Terminal(sys.stderr).line((label, "bold red"), f": {failure}")
