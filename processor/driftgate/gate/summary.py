"""A verdict in one line: what was found, and what to do next."""

from collections.abc import Sequence

from driftgate.documents.figures import UNSET, Window
from driftgate.documents.result import Finding, RowFinding, Verdict
from driftgate.gate.wording import counted, listed


def summarise(
    verdict: Verdict, findings: Sequence[Finding], gaps: Sequence[str], window: Window
) -> str:
    release = _release(window)
    if verdict == "pass":
        return f"{counted(len(findings), 'metric')} compared{release}, and within tolerance."
    undecided = [each for each in findings if each.status not in ("ok", "drift")]
    obstacles = "; ".join([*_by_reason(undecided), *gaps])
    if verdict == "inconclusive":
        return f"Could not compare{release}: {obstacles}.{_next_step(undecided)}"
    drifted = [each for each in findings if each.status == "drift"]
    moves = "; ".join(f"{_subject(each)} {each.reason}" for each in drifted)
    also = f" Not compared: {obstacles}." if obstacles else ""
    advice = (
        "That is an improvement: if it is real, pin it with `driftgate snapshot`."
        if all(each.improved for each in drifted)
        else "Fix the regression, or accept it with `driftgate snapshot`."
    )
    return f"Beyond tolerance{release}: {moves}.{also} {advice}"


def _release(window: Window) -> str:
    versions = window.service_versions
    if versions in ([], [UNSET]):
        return ""
    return f" for version{'s' if len(versions) > 1 else ''} {listed(versions)}"


def _subject(finding: Finding) -> str:
    if isinstance(finding, RowFinding):
        return f"{finding.dimension} {finding.name!r}"
    return finding.metric if finding.metric.isidentifier() else repr(finding.metric)


def _by_reason(findings: Sequence[Finding]) -> list[str]:
    """Says a reason once, however many metrics share it."""
    subjects: dict[str | None, dict[str, None]] = {}
    for finding in findings:
        subjects.setdefault(finding.reason, {})[_subject(finding)] = None
    return [f"{', '.join(names)} ({reason})" for reason, names in subjects.items()]


def _next_step(undecided: Sequence[Finding]) -> str:
    if not undecided:
        return ""
    if any(each.status == "insufficient" for each in undecided):
        return " Check again once there are enough samples."
    if any(each.status == "unmeasured" for each in undecided):
        return " Send the missing traffic and check again; if it is gone for good, pin again."
    return ""
