"""The last step of a check: judgements become the `CheckResult`, with its sentences."""

from dataclasses import replace
from datetime import UTC, datetime
from textwrap import shorten
from urllib.parse import urlencode

from driftgate.clock import to_datetime
from driftgate.documents.baseline import Baseline
from driftgate.documents.cases import CaseComparison
from driftgate.documents.figures import ALL_VERSIONS, UNSET, Source
from driftgate.documents.requests import CheckOptions, Selection
from driftgate.documents.result import VERDICTS, CheckResult, NewRow, Part, RowFinding, Verdict
from driftgate.documents.wording import moment
from driftgate.gate.explaining import unit_factor
from driftgate.gate.judge import Judgement
from driftgate.report.cases import (
    PartResult,
    cases_in_words,
    cases_notes,
    cases_parts,
    could_be_helped,
)
from driftgate.report.escaping import command
from driftgate.report.sentences import OF_BASELINE, Terms, say
from driftgate.report.summary import LONGEST, in_words, summarise

_WORST_FIRST: list[Verdict] = ["drift", "inconclusive", "pass"]


def describe(judgement: Judgement, terms: Terms = OF_BASELINE) -> CheckResult:
    rows = (in_words(each, terms) for each in judgement.rows)
    return CheckResult(
        verdict=judgement.verdict,
        exit_code=VERDICTS.index(judgement.verdict),
        summary=summarise(judgement, terms),
        source=judgement.figures.source,
        window=judgement.figures.window,
        baseline_window=judgement.baseline_window,
        findings=[in_words(each, terms) for each in judgement.totals],
        breakdown=[row for row in rows if isinstance(row, RowFinding)],
        causes=next(filter(None, (each.finding.causes for each in judgement.decisive)), []),
        new=[
            NewRow(
                dimension=row.dimension,
                name=row.name,
                count=row.count,
                metrics={name: f.value for name, f in row.metrics.items() if f.value is not None},
            )
            for row in judgement.new_rows
        ],
        doubts=[say(each, terms) for each in judgement.doubts],
        not_gated={name: say(why, terms) for name, why in judgement.not_gated.items()},
        notes=[*judgement.figures.notes, *(say(each, terms) for each in judgement.notes)],
        more_data_could_help=judgement.more_data_could_help,
        is_borderline=judgement.is_borderline,
    )


def accept_command(
    selection: Selection, options: CheckOptions, judgement: Judgement, since: int | None
) -> str | None:
    """The command that pins exactly what drifted. `since` is None for all of a version."""
    if judgement.verdict != "drift":
        return None
    source, window = judgement.figures.source, judgement.figures.window
    words = ["-p", source.project]
    if source.environment or selection.environment:
        words += ["--environment", source.environment or UNSET]
    last = options.pin_flags or (["-o", "FILE"] if options.baseline else [])
    if options.run_command:
        return command("run", *words, *last, "--", *options.run_command)
    versions = window.service_versions
    if versions != [UNSET] or judgement.baseline_window.service_versions != [UNSET]:
        words += ["--service-version", versions[0] if len(versions) == 1 else ALL_VERSIONS]
    if since is not None:
        words += ["--since", moment(to_datetime(since))] if since else ["--period", "all"]
    words += ["--until", moment(window.end)] if selection.until else []
    return command("snapshot", *words, *last)


def with_advice(result: CheckResult, terms: Terms) -> CheckResult:
    """Ends a summary with what to do. It comes last, so that a command is never cut."""
    sentence = result.next_step if result.verdict == "inconclusive" else advice(result, terms)
    return replace(result, summary=f"{result.summary} {sentence}") if sentence else result


def advice(result: CheckResult, terms: Terms) -> str | None:
    drifted = [each for each in result.decisive if each.status == "drift"]
    if not drifted:
        return None
    sentence = terms.better if all(each.improved for each in drifted) else terms.worse
    if any(map(unit_factor, drifted)):
        sentence = terms.other_unit
    return sentence.format(accept=result.accept_command)


def nothing_compared(why: str, source: Source | None = None) -> CheckResult:
    return CheckResult(
        verdict="inconclusive",
        exit_code=VERDICTS.index("inconclusive"),
        summary=f"Nothing was compared. {why}",
        source=source,
        more_data_could_help=True,
    )


def with_cases(
    metrics: CheckResult | None,
    cases: CaseComparison | None,
    baseline: Baseline,
    source: Source,
    only: Part | None,
) -> CheckResult:
    """Joins the verdicts on the metrics and on the cases. Either may not have been judged."""
    result = metrics or CheckResult(verdict="inconclusive", exit_code=2, summary="", source=source)
    comparison = cases and cases_in_words(cases)
    notes = [*result.notes, *(cases_notes(comparison, baseline) if comparison else [])]
    parts = [] if only == "metrics" else cases_parts(comparison, baseline)
    # With no metric gated, the cases decide alone.
    if metrics and (metrics.decisive or metrics.doubts or not metrics.window or not parts):
        parts.append(PartResult(metrics.verdict, [metrics.summary], metrics.more_data_could_help))
    if not parts:
        lacks = "no passing case" if only else "no metric and no passing case"
        empty = f"Could not compare: nothing was compared, because the baseline has {lacks}."
        parts.append(PartResult("inconclusive", [empty]))
    parts.sort(key=lambda part: _WORST_FIRST.index(part.verdict))
    return replace(
        result,
        verdict=parts[0].verdict,
        exit_code=VERDICTS.index(parts[0].verdict),
        summary=_summary(parts, only),
        cases=comparison,
        only=only,
        notes=[*notes, *[f"Only the {only} were checked, as asked."] * bool(only)],
        more_data_could_help=could_be_helped(parts),
    )


def _summary(parts: list[PartResult], only: Part | None) -> str:
    """The worse verdict comes first. One that passed is mentioned only if both did."""
    told = [each.wordings for each in parts if each.verdict != "pass" or parts[0].verdict == "pass"]
    if not only and len(told) == len(told[0]) == 1:
        return told[0][0]
    lead = [f"Only {only}:"] if only else []
    for choice in (0, -1):
        line = " ".join([*lead, *(wordings[choice] for wordings in told)])
        if len(line) <= LONGEST:
            return line
    briefest = sorted((wordings[-1] for wordings in told), key=len)
    return shorten(" ".join([*lead, *briefest]), LONGEST, placeholder=" ...")


def page_url(
    server: str | None, selection: Selection, options: CheckOptions, result: CheckResult
) -> str | None:
    """The address of the page that shows this check. None if there is no server or no window."""
    window, pinned = result.window, result.baseline_window
    if server is None or result.source is None or window is None:
        return None
    versions = window.service_versions
    query: dict[str, object] = {
        "project": result.source.project,
        "environment": result.source.environment or UNSET,
        "service_version": versions[0] if len(versions) == 1 else selection.service_version,
        "against_version": result.against_version,
    }
    if len(versions) > 1:
        query["service_version"] = ALL_VERSIONS
    if window.start != window.end:
        query |= {"since": _exact(window.start)} if window.start else {"period": "all"}
        query["until"] = _exact(window.end)
    if options.baseline:
        query["baseline"] = "file"
    elif pinned and not result.against_version:
        query["baseline"] = _exact(pinned.end)
    query |= {
        "tolerance": options.tolerances,
        "min_samples": options.min_samples,
        "looks": options.looks if options.looks > 1 else None,
        # So that the page can say so, should it come to another verdict.
        "reported": result.verdict,
    }
    given = {name: value for name, value in query.items() if value is not None}
    return f"{server}/project?{urlencode(given, doseq=True, safe=':')}"


def _exact(when: datetime) -> str:
    return when.astimezone(UTC).isoformat().replace("+00:00", "Z")
