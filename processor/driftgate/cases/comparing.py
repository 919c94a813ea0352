"""An evaluation suite's results against its pinned state, and their part in a verdict."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from textwrap import shorten

from driftgate.documents.baseline import Baseline
from driftgate.documents.cases import Case, CaseComparison, CaseFinding, CaseResult, Outcome
from driftgate.documents.figures import Source
from driftgate.documents.result import VERDICTS, CheckResult, Part, Verdict
from driftgate.gate.summary import LONGEST
from driftgate.wording import counted, listed

LARGEST_SCORE_DROP = 0.05

_GRAVITY: list[Verdict] = ["drift", "inconclusive", "pass"]
_Part = tuple[Verdict, list[str]]
"""One half's verdict, and its wordings from the fullest to the briefest."""


def pinnable(results: Mapping[str, CaseResult]) -> dict[str, Case]:
    """Without those skipped, and sorted, so that the order of a run does not show in a diff."""
    return {
        name: {"pass": passed, "score": results[name].get("score")}
        for name in sorted(results)
        if (passed := results[name]["pass"]) is not None
    }


def passing(cases: Mapping[str, Case]) -> int:
    return sum(case["pass"] for case in cases.values())


def describe_change(old: Mapping[str, Case], new: Mapping[str, Case]) -> str:
    kinds: dict[str, list[str]] = {}
    for name in {**old, **new}:
        before, after = old.get(name), new.get(name)
        if before is None or after is None:
            kind = "added" if before is None else "dropped"
        elif before["pass"] != after["pass"]:
            kind = "now passing" if after["pass"] else "now failing"
        elif before.get("score") != after.get("score"):
            kind = "with another score"
        else:
            continue
        kinds.setdefault(kind, []).append(name)
    details = (f"; {len(names):,} {kind} ({listed(names, 3)})" for kind, names in kinds.items())
    return f"from {len(old):,} to {len(new):,}{''.join(details)}"


def compare_cases(pinned: Mapping[str, Case], results: Mapping[str, CaseResult]) -> CaseComparison:
    findings = [
        finding
        for name, case in pinned.items()
        if case["pass"] and (finding := _judge(name, case, results.get(name)))
    ]
    failed = [name for name, case in pinned.items() if not case["pass"]]
    passes = {name for name, result in results.items() if result["pass"]}
    return CaseComparison(
        ok=passing(pinned) - len(findings),
        findings=sorted(
            findings, key=lambda each: (each.status != "drift", each.current != "fail")
        ),
        new=[name for name in pinnable(results) if name not in pinned],
        fixed=[name for name in failed if name in passes],
        already_failing=[name for name in failed if name not in passes],
    )


def with_cases(
    metrics: CheckResult | None,
    baseline: Baseline,
    source: Source,
    results: Mapping[str, CaseResult] | None,
    only: Part | None,
) -> CheckResult:
    """The whole check. `metrics` is the other half's result, if that was judged."""
    result = metrics or CheckResult(verdict="inconclusive", exit_code=2, summary="", source=source)
    notes, comparison = list(result.notes), None
    if only:
        notes.append(f"Only the {only} were checked, as asked.")
    if results is not None and only != "metrics":
        comparison = compare_cases(baseline.cases, results)
        if not baseline.cases:
            notes.append("The baseline has no cases; pin them with `driftgate snapshot --cases`.")

    parts: list[_Part] = []
    if only != "metrics" and (count := passing(baseline.cases)):
        parts.append(_cases_part(comparison) if comparison else _not_given(count))
    can_wait = not parts or parts[0][0] == "pass"
    # With no metric gated, the cases decide alone.
    if metrics and (metrics.findings or not parts):
        parts.append((metrics.verdict, [metrics.summary]))
    if not parts:
        lacks = "no passing case" if only else "no metric and no passing case"
        empty = f"Could not compare: nothing was compared, because the baseline has {lacks}."
        parts.append(("inconclusive", [empty]))

    parts.sort(key=lambda part: _GRAVITY.index(part[0]))
    verdict = parts[0][0]
    return replace(
        result,
        verdict=verdict,
        exit_code=VERDICTS.index(verdict),
        summary=_summary(parts, only),
        cases=comparison,
        only=only,
        notes=notes,
        more_data_could_help=result.more_data_could_help and can_wait,
    )


def _judge(name: str, pinned: Case, result: CaseResult | None) -> CaseFinding | None:
    before, after = pinned.get("score"), result.get("score") if result else None
    outcomes: dict[bool | None, Outcome] = {True: "pass", False: "fail", None: "skipped"}
    outcome = outcomes[result["pass"]] if result else "absent"
    if outcome == "absent":
        drifted, reason = False, "it is not in the results"
    elif outcome != "pass":
        drifted, reason = True, "it now fails" if outcome == "fail" else "it is now skipped"
    elif before is None:
        return None
    elif after is None:
        drifted, reason = False, f"its score was {before:g}, and it has none now"
    elif round(before - after, 9) > LARGEST_SCORE_DROP:
        drifted, reason = True, f"its score fell from {before:g} to {after:g}"
    else:
        return None
    return CaseFinding(
        case=name,
        status="drift" if drifted else "unmeasured",
        current=outcome,
        baseline_score=before,
        current_score=after,
        reason=reason,
    )


def _not_given(count: int) -> _Part:
    advice = "pass --cases FILE, or --only metrics."
    return "inconclusive", [
        f"No results were given for the baseline's {counted(count, 'passing case')}; {advice}",
        f"No cases were given; {advice}",
    ]


def _cases_part(comparison: CaseComparison) -> _Part:
    if not comparison.findings:
        return "pass", [f"{counted(comparison.ok, 'case')} compared, and none regressed."]
    counts = Counter(each.status for each in comparison.findings)
    first = comparison.findings[0]
    count = counts[first.status]
    what = "regressed" if first.status == "drift" else "could not be compared"
    brief = f"{counted(count, 'case')} {what}"
    more = f", and {count - 1:,} more" if count > 1 else ""
    wordings = [f"{brief}: {first.case!r} ({first.reason}){more}.", f"{brief}."]
    return "drift" if first.status == "drift" else "inconclusive", wordings


def _summary(parts: list[_Part], only: Part | None) -> str:
    """The gravest half first. One that passed is mentioned only if both did."""
    told = [wordings for verdict, wordings in parts if verdict != "pass" or parts[0][0] == "pass"]
    lead = [f"Only {only}:"] if only else []
    for choice in (0, -1):
        line = " ".join([*lead, *(wordings[choice] for wordings in told)])
        if len(line) <= LONGEST:
            return line
    briefest = sorted((wordings[-1] for wordings in told), key=len)
    return shorten(" ".join([*lead, *briefest]), LONGEST, placeholder=" ...")
