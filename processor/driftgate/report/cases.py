"""The sentences about an evaluation suite's cases."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from driftgate.cases.comparing import fails_more, passing, what_is_visible
from driftgate.documents.baseline import Baseline
from driftgate.documents.cases import Case, CaseComparison, CaseFinding, SuiteFinding
from driftgate.documents.figures import Source
from driftgate.documents.requests import CheckOptions
from driftgate.documents.result import CheckResult, Verdict
from driftgate.documents.wording import counted
from driftgate.report.escaping import command


class PartResult(NamedTuple):
    """The verdict on the metrics or on the cases."""

    verdict: Verdict
    wordings: list[str]
    """From the fullest to the briefest."""
    more_data_could_help: bool = False


def could_be_helped(parts: list[PartResult]) -> bool:
    """More data is of no use once a part has the worst verdict for good."""
    blocking = [each for each in parts if each.verdict != "pass"]
    if deciding := [each for each in blocking if each.verdict == "drift"] or blocking:
        return all(each.more_data_could_help for each in deciding)
    return any(each.more_data_could_help for each in parts)


def cases_in_words(comparison: CaseComparison) -> CaseComparison:
    return replace(
        comparison,
        findings=[replace(each, reason=_reason(each)) for each in comparison.findings],
        flips=[replace(each, reason=_reason(each)) for each in comparison.flips],
        totals=[replace(each, reason=_movement(each)) for each in comparison.totals],
    )


def _reason(finding: CaseFinding) -> str:
    before, after = finding.baseline_score, finding.current_score
    pinned, tries = finding.baseline_tries, finding.current_tries
    if finding.current in ("absent", "skipped"):
        return "it is now skipped" if finding.current == "skipped" else "it is not in the results"
    if finding.status == "unmeasured":
        return f"its score was {before:g}, and it has none now"
    if len(pinned) == len(tries) == 1 and finding.current == "fail":
        return "it now fails"
    said = []
    if fails_more(pinned, tries):
        said.append(f"it passed {_passes(pinned)} when pinned, and {_passes(tries)} now")
    if before is not None and after is not None and after < before:
        said.append(f"its score fell from {before:g} to {after:g}")
    return "; ".join(said)


def _passes(tries: str) -> str:
    return f"{tries.count('P'):,} of {len(tries):,}"


def figure_name(total: SuiteFinding) -> str:
    return total.figure.replace("_", " ")


def _movement(total: SuiteFinding) -> str:
    form = ".1%" if total.figure == "pass_rate" else ".3g"
    ending = {
        "ok": "",
        "noise": ", within the noise",
        "insufficient": ", on too few tries to judge",
        "drift": ", beyond the noise",
    }
    verb = "went" if total.status == "ok" else "fell"
    move = f"{verb} from {total.baseline:{form}} to {total.current:{form}}"
    return f"the {figure_name(total)} {move}{ending[total.status]}"


def sight(comparison: CaseComparison) -> list[str]:
    """What a flaky suite's gate can see."""
    said = []
    for total in comparison.totals:
        if (fall := total.visible_fall) is None:
            said.append(
                f"The tries are too few to be sure of any fall in the {figure_name(total)}."
            )
        else:
            size = f"{fall * 100:.1f} points" if total.figure == "pass_rate" else f"{fall:.2g}"
            said.append(f"A fall of about {size} in the {figure_name(total)} can be seen.")
    if count := comparison.failures_to_prove:
        said.append(f"A case that always passed blocks after {counted(count, 'failure')} in a row.")
    return said


def pinned_sight(cases: Mapping[str, Case]) -> list[str]:
    said = sight(what_is_visible(cases))
    lead = "The pinned tries disagree, so a flip alone does not block. In a check of one run:"
    return [lead, *said] if said else []


def cases_notes(comparison: CaseComparison, baseline: Baseline) -> list[str]:
    if not baseline.cases:
        return ["The baseline has no cases; pin them with --cases."]
    return [" ".join(["The suite is flaky.", *sight(comparison)])] if comparison.totals else []


def cases_parts(comparison: CaseComparison | None, baseline: Baseline) -> list[PartResult]:
    """The verdict on the cases, or nothing if the baseline gates none."""
    if not (count := passing(baseline.cases)):
        return []
    if comparison is None:
        return [_not_given(count, has_metrics=bool(baseline.metrics))]
    part = _cases_part(comparison)
    return [part._replace(more_data_could_help=comparison.another_run_could_help)]


def _not_given(count: int, *, has_metrics: bool) -> PartResult:
    advice = f"pass --cases FILE{', or --only metrics' * has_metrics}."
    fully = f"No results were given for the baseline's {counted(count, 'passing case')}; {advice}"
    return PartResult("inconclusive", [fully, f"No cases were given; {advice}"])


def _cases_part(comparison: CaseComparison) -> PartResult:
    totals = {each.status: each for each in reversed(comparison.totals)}
    if "drift" in totals:
        return _of_total("drift", totals["drift"])
    if comparison.findings:
        first = comparison.findings[0]
        count = sum(each.status == first.status for each in comparison.findings)
        what = "regressed" if first.status == "drift" else "could not be compared"
        brief = f"{counted(count, 'case')} {what}"
        more = f", and {count - 1:,} more" if count > 1 else ""
        wordings = [f"{brief}: {first.case!r} ({first.reason}){more}.", f"{brief}."]
        return PartResult("drift" if first.status == "drift" else "inconclusive", wordings)
    if "insufficient" in totals:
        return _of_total("inconclusive", totals["insufficient"])
    flips = len(comparison.flips)
    ending = f"{flips:,} did worse, within the noise" if flips else "none regressed"
    return PartResult("pass", [f"{counted(comparison.ok + flips, 'case')} compared, and {ending}."])


def _of_total(verdict: Verdict, total: SuiteFinding) -> PartResult:
    brief = f"The cases' {figure_name(total)} fell."
    return PartResult(verdict, [f"The cases' {total.reason.removeprefix('the ')}.", brief])


def with_cases_advice(
    result: CheckResult, baseline: Baseline, options: CheckOptions
) -> CheckResult:
    """Ends the summary with the step to take, if it is the cases that block."""
    if result.source is None or options.only == "metrics" or result.accept_command:
        return result
    pin, step = _pin_command(result.source, options), None
    if not passing(baseline.cases):
        if options.only or not baseline.metrics:
            step = f"Pin results in which a case passes, with `{pin}`."
    elif (cases := result.cases) and _cases_part(cases).verdict == result.verdict != "pass":
        if result.verdict == "drift":
            result = replace(result, accept_command=pin)
            step = f"Fix it, or accept it with `{pin}`." if options.run_command else None
        elif cases.findings:
            step = f"Bring back what is missing, or pin without it: `{pin}`."
        elif (runs := cases.failures_to_prove) and options.run_command:
            step = f"Check again with --repeat {runs}."
        elif runs:
            step = f"Check again with the results of {runs} runs, each with its own --cases."
        else:
            step = "Pin more runs of the suite."
    return replace(result, summary=f"{result.summary} {step}") if step else result


def _pin_command(source: Source, options: CheckOptions) -> str:
    words = ["-p", source.project]
    words += ["--environment", source.environment] if source.environment else []
    words += options.pin_flags or (["-o", "FILE"] if options.baseline else [])
    words += [] if "--cases" in words else ["--cases", "FILE"]
    if options.run_command:
        return command("run", *words, "--", *options.run_command)
    return command("snapshot", *words)


def why_repeat(result: CheckResult) -> str:
    """Why `driftgate run` is about to run its command again."""
    cases = result.cases
    if cases and cases.another_run_could_help:
        first = (cases.findings or cases.flips)[0]
        return f"case {first.case!r} flipped ({first.reason}), which may be chance"
    if result.verdict == "pass":
        return "a figure is beyond its tolerance, but within the noise"
    return "the runs so far are too few for a verdict"
