"""The last step of a check: judgements become the `CheckResult`, with its sentences."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime
from textwrap import shorten
from typing import NamedTuple
from urllib.parse import urlencode

from driftgate.cases.comparing import JudgedCases, passing
from driftgate.documents.baseline import Baseline
from driftgate.documents.cases import CaseComparison
from driftgate.documents.figures import ALL_VERSIONS, UNSET, Source
from driftgate.documents.requests import CheckOptions, Selection
from driftgate.documents.result import VERDICTS, CheckResult, Part, RowFinding, Verdict
from driftgate.documents.wording import counted
from driftgate.gate.judge import Judgement
from driftgate.report.sentences import OF_BASELINE, Terms, say
from driftgate.report.summary import LONGEST, in_words, summarise

_WORST_FIRST: list[Verdict] = ["drift", "inconclusive", "pass"]


class _Told(NamedTuple):
    """The verdict on the metrics or on the cases."""

    verdict: Verdict
    wordings: list[str]
    """From the fullest to the briefest."""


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
        not_gated={name: say(why, terms) for name, why in judgement.not_gated.items()},
        notes=[*judgement.figures.notes, *(say(each, terms) for each in judgement.notes)],
        more_data_could_help=judgement.more_data_could_help,
    )


def nothing_compared(why: str) -> CheckResult:
    return CheckResult(
        verdict="inconclusive",
        exit_code=VERDICTS.index("inconclusive"),
        summary=f"Nothing was compared. {why}",
        more_data_could_help=True,
    )


def with_cases(
    metrics: CheckResult | None,
    cases: JudgedCases | None,
    baseline: Baseline,
    source: Source,
    only: Part | None,
) -> CheckResult:
    """Joins the verdicts on the metrics and on the cases. Either may not have been judged."""
    result = metrics or CheckResult(verdict="inconclusive", exit_code=2, summary="", source=source)
    notes, comparison = list(result.notes), None
    if cases:
        pairs = zip(cases.comparison.findings, cases.reasons, strict=True)
        findings = [replace(finding, reason=say(reason)) for finding, reason in pairs]
        comparison = replace(cases.comparison, findings=findings)
        if not baseline.cases:
            notes.append("The baseline has no cases; pin them with `driftgate snapshot --cases`.")

    parts: list[_Told] = []
    if only != "metrics" and (count := passing(baseline.cases)):
        parts.append(_cases_part(comparison) if comparison else _not_given(count))
    can_wait = not parts or parts[0].verdict == "pass"
    # With no metric gated, the cases decide alone.
    if metrics and (metrics.findings or not metrics.window or not parts):
        parts.append(_Told(metrics.verdict, [metrics.summary]))
    if not parts:
        lacks = "no passing case" if only else "no metric and no passing case"
        empty = f"Could not compare: nothing was compared, because the baseline has {lacks}."
        parts.append(_Told("inconclusive", [empty]))
    parts.sort(key=lambda part: _WORST_FIRST.index(part.verdict))
    return replace(
        result,
        verdict=parts[0].verdict,
        exit_code=VERDICTS.index(parts[0].verdict),
        summary=_summary(parts, only),
        cases=comparison,
        only=only,
        notes=[*notes, *[f"Only the {only} were checked, as asked."] * bool(only)],
        more_data_could_help=result.more_data_could_help and can_wait,
    )


def _not_given(count: int) -> _Told:
    advice = "pass --cases FILE, or --only metrics."
    fully = f"No results were given for the baseline's {counted(count, 'passing case')}; {advice}"
    return _Told("inconclusive", [fully, f"No cases were given; {advice}"])


def _cases_part(comparison: CaseComparison) -> _Told:
    if not comparison.findings:
        return _Told("pass", [f"{counted(comparison.ok, 'case')} compared, and none regressed."])
    first = comparison.findings[0]
    count = Counter(each.status for each in comparison.findings)[first.status]
    what = "regressed" if first.status == "drift" else "could not be compared"
    brief = f"{counted(count, 'case')} {what}"
    more = f", and {count - 1:,} more" if count > 1 else ""
    wordings = [f"{brief}: {first.case!r} ({first.reason}){more}.", f"{brief}."]
    return _Told("drift" if first.status == "drift" else "inconclusive", wordings)


def _summary(parts: list[_Told], only: Part | None) -> str:
    """The worse verdict comes first. One that passed is mentioned only if both did."""
    told = [each.wordings for each in parts if each.verdict != "pass" or parts[0].verdict == "pass"]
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
