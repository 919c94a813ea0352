"""`driftgate run`: a throwaway server around one command."""

import math
import os
import sys
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from driftgate.baselines.file import read_baseline, read_replaced, write_baseline
from driftgate.cli import flags
from driftgate.cli.flags import WindowFlags, settings_from
from driftgate.cli.output import emit, emit_check
from driftgate.clock import Clock, next_second
from driftgate.documents.requests import CheckOptions, Operations, Selection, SnapshotOptions
from driftgate.documents.result import VERDICTS, CheckResult, as_check_result
from driftgate.documents.source import describe_source
from driftgate.documents.wording import listed
from driftgate.errors import DriftgateError, NoBaselineError, NotPinnedError, SourceMismatchError
from driftgate.report.baselines import print_pinned
from driftgate.report.cases import why_repeat
from driftgate.report.terminal import Terminal

if TYPE_CHECKING:
    from driftgate.cli.trial import Trial

_MOST_RUNS = 100
_NO_SPANS = (
    "The command sent no spans. It must export OTLP to OTEL_EXPORTER_OTLP_ENDPOINT, and flush "
    "before it exits. For cases alone, use `driftgate snapshot` and `driftgate check` instead."
)


def run(
    *,
    command: Annotated[
        list[str], Argument(metavar="-- COMMAND...", help="What sends the spans: a test suite.")
    ],
    baseline: Annotated[
        Path | None, Option("--baseline", "-b", metavar="FILE", help="Check against this file.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Pin to this file instead.")
    ] = None,
    project: Annotated[
        str | None, Option("--project", "-p", metavar="NAME", help="Needed to pin one of several.")
    ] = None,
    window: WindowFlags,
    cases: flags.Cases = None,
    repeat: Annotated[
        int | None,
        Option(metavar="N", help="Pin N runs. A check takes up to N, or as many as were pinned."),
    ] = None,
    only: flags.Only = None,
    tolerance: flags.Tolerances = None,
    min_samples: flags.MinSamples = None,
    force: flags.Force = False,
    config: Annotated[
        str | None, Option(metavar="FILE", help="Policy, prices and metrics. Or DRIFTGATE_CONFIG.")
    ] = None,
    form: flags.CheckFormat = "text",
) -> int:
    """Run a command against a throwaway server, then check or pin its spans.

    Exits as `check` does with -b, and as `snapshot` does with -o. A command that fails is exit 5.
    """
    if bool(baseline) == bool(output):
        raise DriftgateError("Give either -b FILE to check, or -o FILE to pin.")
    if output and (only or tolerance or form in ("markdown", "junit")):
        raise DriftgateError("--only, --tolerance, markdown and junit are for a check: use -b.")
    if baseline and force:
        raise DriftgateError("--force is for pinning: use -o.")
    if repeat is not None and not 1 <= repeat <= _MOST_RUNS:
        raise DriftgateError(f"--repeat must be from 1 to {_MOST_RUNS}, not {repeat}.")

    from driftgate.cli.trial import Trial

    trial = Trial(command, cases or [], settings_from(config), quiet=form != "text")
    # Every span is this run's, whatever its version, and none may go unpinned or unjudged.
    selection = replace(window.select(project), service_version=window.service_version or "all")
    if output:
        options = SnapshotOptions(min_samples=min_samples, force=force, record=False)
        _pin(trial, selection, options, output, repeat or 1, form)
        return 0
    assert baseline
    asked = CheckOptions(
        only=only,
        min_samples=min_samples,
        tolerances=tolerance or [],
        pin_flags=[*flags.file_words(baseline, cases), *(["--config", config] if config else [])],
        run_command=command,
    )
    try:
        result = _check(trial, selection, asked, baseline, repeat)
    except (NoBaselineError, SourceMismatchError) as refusal:
        result = as_check_result(refusal)
    emit_check(result, form)
    return result.exit_code


def _check(
    trial: "Trial", selection: Selection, options: CheckOptions, file: Path, repeat: int | None
) -> CheckResult:
    repin = f"Pin it with `driftgate run -o {file} --repeat 3 -- COMMAND`."
    try:
        baseline = read_baseline(file)
    except NoBaselineError:
        raise NoBaselineError(f"{file} does not exist. {repin}") from None
    if baseline.source.kind != "local":
        raise SourceMismatchError(
            f"{file} is of {describe_source(baseline.source)}, and a run's source is local. {repin}"
        )
    most_runs = repeat or baseline.history.runs or 1
    to_pin = baseline.history.runs if baseline.history.runs > 1 else most_runs
    pin_flags = [*(options.pin_flags or []), *(["--repeat", str(to_pin)] if to_pin > 1 else [])]
    options = replace(options, baseline=baseline, looks=most_runs, pin_flags=pin_flags)
    with trial.store() as operations:
        # A rehearsal on the empty store, so that a mistake does not cost a run of the command.
        rehearsal = operations.check(selection, options)
        if rehearsal.verdict == "source_mismatch":
            return rehearsal
        with trial.serving() as run_once:
            for runs in range(1, most_runs + 1):
                earlier = _spans(operations)
                run_once()
                result = operations.check(selection, replace(options, cases=trial.cases, runs=runs))
                silence = _why_silent(operations, baseline.source.project, earlier)
                is_borderline = result.verdict == "pass" and result.is_borderline
                if (
                    silence
                    or runs == most_runs
                    or not (result.more_data_could_help or is_borderline)
                ):
                    break
                _tell(f"Run {runs + 1} of up to {most_runs}, because {why_repeat(result)}.")
    if runs > 1:
        result = replace(result, notes=[*result.notes, f"The command was run {runs} times."])
    if silence and result.verdict != "drift":
        code = VERDICTS.index("inconclusive")
        return replace(result, verdict="inconclusive", exit_code=code, summary=silence)
    return replace(result, notes=[*result.notes, *filter(None, [silence])])


def _pin(
    trial: "Trial",
    selection: Selection,
    options: SnapshotOptions,
    file: Path,
    repeat: int,
    form: str,
) -> None:
    folder = next(parent for parent in file.resolve().parents if parent.exists())
    if (file.exists() and not file.is_file()) or not os.access(f"{folder}/.", os.W_OK):
        raise DriftgateError(f"Cannot write {file}: give a file in a folder that can be written.")
    options = replace(options, replaces=read_replaced(file, force=options.force))
    with trial.store() as operations:
        # A rehearsal, as for a check. It has the same flags, and it does not wait or store.
        named = replace(selection, project=selection.project or "any")
        operations.check(named, CheckOptions(min_samples=options.min_samples))
        clock, ends = Clock(), []
        with trial.serving() as run_once:
            for runs in range(1, repeat + 1):
                if repeat > 1:
                    _tell(f"Run {runs} of {repeat}.")
                earlier = _spans(operations)
                run_once()
                if silence := _why_silent(operations, selection.project, earlier):
                    raise NotPinnedError(f"Nothing was pinned. {silence}")
                project = selection.project or _only_project(operations)
                # The store tells time in seconds, so no two runs may share one.
                ends.append(next_second(clock.now()))
                if runs < repeat:
                    clock.sleep_until(ends[-1])
        options = replace(options, cases=trial.cases, run_ends=ends)
        selection = replace(selection, project=project)
        try:
            pinned = operations.snapshot(selection, options)
        except NotPinnedError as error:
            needed = trial.samples_needed(project, options.min_samples)
            figures = operations.figures(selection).metrics.values()
            if not 0 < (samples := max((each.samples for each in figures), default=0)) < needed:
                raise
            enough = math.ceil(repeat * needed / samples)
            if enough > _MOST_RUNS:
                raise
            raise NotPinnedError(f"{error} --repeat {enough} would send enough.") from None
    write_baseline(file, pinned.baseline)
    emit(pinned, form, partial(print_pinned, file=file))


def _tell(line: str) -> None:
    Terminal(sys.stderr).line(f"driftgate: {line}")


def _spans(operations: Operations) -> Counter[str]:
    counts: Counter[str] = Counter()
    for scope in operations.projects():
        counts[scope.project] += scope.spans
    return +counts


def _why_silent(operations: Operations, project: str | None, earlier: Counter[str]) -> str | None:
    """Why the last run added no spans of the project to the `earlier` ones, if it added none."""
    senders = _spans(operations) - earlier
    if senders and project in (None, *senders):
        return None
    if earlier:
        return (
            "A repeat of the command sent no new spans. Turn off its cache, so that every run "
            "does the work, or give --repeat 1."
        )
    if senders:
        return (
            f"The command sent no spans of project {project!r}, only of {listed(senders)}. "
            f"Set its service name to {project!r}, as with OTEL_SERVICE_NAME."
        )
    if rejected := {reason for each in operations.projects() for reason in each.rejected}:
        return (
            f"Every span that the command sent was rejected: {listed(rejected)}. "
            "Fix that in the command, and run it again."
        )
    return _NO_SPANS


def _only_project(operations: Operations) -> str:
    senders = set(_spans(operations))
    if len(senders) > 1:
        raise DriftgateError(
            f"The command sent spans of several projects: {listed(senders)}. Choose one with -p."
        )
    return senders.pop()
