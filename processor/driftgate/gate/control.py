"""A candidate against a control that ran beside it, which stands where a pin would."""

import re
from dataclasses import replace
from typing import TypeVar

from driftgate.documents.baseline import Baseline
from driftgate.documents.figures import Figures
from driftgate.documents.result import CheckResult, Finding
from driftgate.gate.compare import compare
from driftgate.gate.pinning import baseline_of, mark_gated, why_incomparable
from driftgate.gate.policy import Policy

_PHRASES = {
    r"If this improvement is real, pin it with `[^`]*`": "The candidate is the better of the two",
    r"Fix it, or accept it with `[^`]*`": "The candidate is worse than the control",
    r" If it was meant, accept it with `[^`]*`\.": "",
    r"Pin more traffic of the good release": "Check again once both have more traffic",
    r"no number of samples in the window would help": "both need more traffic",
    r"new since the pin": "not in the control",
    r"[;,] (?:so |or )?pin [^.;)]*": "",
    r" \((?:as pinned|pin about [^)]*)\)": "",
    r"pinned at zero, and now": "the control is at zero, and the candidate at",
    r" since it was pinned": "",
    r"the baseline\b": "the control",
    r"the pinned\b": "the control's",
    r"the window has(?= \d)": "the candidate has",
}
"""The gate speaks of pins. Users' names are always quoted, and are left as they are."""
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_WORDING = re.compile("|".join([*(f"({phrase})" for phrase in _PHRASES), _QUOTED]))

AnyFinding = TypeVar("AnyFinding", bound=Finding)


def compare_with_control(control: Figures, candidate: Figures, policy: Policy) -> CheckResult:
    baseline = baseline_of(mark_gated(control, policy), control.window.end)
    # A pin names what it is too thin to gate, and a person accepts that. Nobody saw this control.
    thin = _too_thin(baseline, policy)
    required = {name: replace(policy.rules[name], required=True) for name in thin}
    result = compare(baseline, candidate, replace(policy, rules=policy.rules | required))
    findings = [
        replace(each, samples_needed=_shortfall(each, policy)) if each.metric in thin else each
        for each in result.findings
    ]
    return replace(
        result,
        summary=_reword(result.summary),
        findings=[_reworded(each) for each in findings],
        breakdown=[_reworded(each) for each in result.breakdown],
        not_gated={name: _reword(reason) for name, reason in result.not_gated.items()},
        notes=[_reword(note) for note in result.notes],
        # Unlike a pin, a control grows too.
        more_data_could_help=result.verdict == "inconclusive"
        and (result.more_data_could_help or any(f.status == "insufficient" for f in findings)),
    )


def _too_thin(baseline: Baseline, policy: Policy) -> list[str]:
    """The metrics that only the control's count keeps from being gated."""
    gated = {name for name, figure in baseline.metrics.items() if figure.gated}
    return [
        name
        for name, figure in baseline.metrics.items()
        if figure.value is not None and why_incomparable(figure, policy)
        if not (rule := policy.rules[name]).off
        if rule.named or not (rule.metric.on_request or gated & set(rule.metric.stands_in_for))
    ]


def _shortfall(finding: Finding, policy: Policy) -> int:
    """The candidate's share of the traffic that would fill the thinner side."""
    fewest = max(1, min(finding.baseline_samples, finding.current_samples))
    return max(1, finding.current_samples * policy.min_samples // fewest - finding.current_samples)


def _reworded(finding: AnyFinding) -> AnyFinding:
    return replace(
        finding,
        reason=finding.reason and _reword(finding.reason),
        explanation=[_reword(line) for line in finding.explanation],
    )


def _reword(text: str) -> str:
    replacements = list(_PHRASES.values())
    return _WORDING.sub(
        lambda found: replacements[found.lastindex - 1] if found.lastindex else found[0], text
    )
