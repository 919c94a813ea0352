"""The sentences about an evaluation suite's cases."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from driftgate.cases.comparing import passing
from driftgate.documents.baseline import Baseline
from driftgate.documents.cases import CaseComparison, CaseFinding
from driftgate.documents.result import Verdict
from driftgate.documents.wording import counted


class PartResult(NamedTuple):
    """The verdict on the metrics or on the cases."""

    verdict: Verdict
    wordings: list[str]
    """From the fullest to the briefest."""


def cases_in_words(comparison: CaseComparison) -> CaseComparison:
    findings = [replace(each, reason=_reason(each)) for each in comparison.findings]
    return replace(comparison, findings=findings)


def _reason(finding: CaseFinding) -> str:
    before, after = finding.baseline_score, finding.current_score
    if finding.current != "pass":
        states = {
            "absent": "is not in the results",
            "fail": "now fails",
            "skipped": "is now skipped",
        }
        return f"it {states[finding.current]}"
    if after is None:
        return f"its score was {before:g}, and it has none now"
    return f"its score fell from {before:g} to {after:g}"


def cases_notes(comparison: CaseComparison, baseline: Baseline) -> list[str]:
    if baseline.cases:
        return []
    return ["The baseline has no cases; pin them with `driftgate snapshot --cases`."]


def cases_parts(comparison: CaseComparison | None, baseline: Baseline) -> list[PartResult]:
    """The verdict on the cases, or nothing if the baseline gates none."""
    if not (count := passing(baseline.cases)):
        return []
    return [_cases_part(comparison) if comparison else _not_given(count)]


def _not_given(count: int) -> PartResult:
    advice = "pass --cases FILE, or --only metrics."
    fully = f"No results were given for the baseline's {counted(count, 'passing case')}; {advice}"
    return PartResult("inconclusive", [fully, f"No cases were given; {advice}"])


def _cases_part(comparison: CaseComparison) -> PartResult:
    if not comparison.findings:
        return PartResult(
            "pass", [f"{counted(comparison.ok, 'case')} compared, and none regressed."]
        )
    first = comparison.findings[0]
    count = Counter(each.status for each in comparison.findings)[first.status]
    what = "regressed" if first.status == "drift" else "could not be compared"
    brief = f"{counted(count, 'case')} {what}"
    more = f", and {count - 1:,} more" if count > 1 else ""
    wordings = [f"{brief}: {first.case!r} ({first.reason}){more}.", f"{brief}."]
    return PartResult("drift" if first.status == "drift" else "inconclusive", wordings)
