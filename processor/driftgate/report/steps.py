"""The one step that gets a decision from an inconclusive check, in a form that works as printed."""

import math
from typing import NamedTuple

from driftgate.clock import DAY, HOUR, MINUTE, SECOND
from driftgate.documents.requests import CheckOptions, Selection
from driftgate.documents.result import PASSING, RowFinding
from driftgate.documents.wording import counted
from driftgate.gate.findings import Judged
from driftgate.gate.judge import Judgement
from driftgate.report.escaping import quoted

MOST_REPEATS = 10
_MOST_FLAGS = 12
_MARGIN = 10
"""An estimate from a thin window is rough, and a wait ends as soon as it can decide."""


class Step(NamedTuple):
    next_step: str | None
    next_flags: list[str]


def next_step(judgement: Judgement, options: CheckOptions, selection: Selection) -> Step:
    undecided = [each for each in judgement.decisive if each.finding.status not in PASSING]
    if judgement.verdict != "inconclusive" or judgement.doubts or not undecided:
        return Step(None, [])  # A doubt names its own step.
    # An operation that is surely gone will not be brought back by waiting.
    growing = [e for e in undecided if e.finding.samples_needed and not e.is_gone]
    more = _get_more(judgement, growing, options, selection) if growing else None
    stuck = [each for each in undecided if not (more and each in growing)]
    if more and not stuck:
        return more
    thin = [
        each for each in stuck if each.reason and each.reason.code in ("thin_window", "thin_pin")
    ]
    fewest = min(
        (min(e.finding.baseline_samples, e.finding.current_samples) for e in thin), default=0
    )
    settings = list(dict.fromkeys(filter(None, map(_setting, stuck))))
    has_pin = not judgement.is_against_control
    if not judgement.figures.metrics or len(settings) > _MOST_FLAGS or not (settings or fewest):
        advice = (
            "If that is expected, pin again." if has_pin else "Send both versions like traffic."
        )
        return Step(advice, [])
    flags = [word for setting in settings for word in ("--tolerance", setting)]
    flags += ["--min-samples", str(fewest)] if fewest else []
    flags += more.next_flags if more else []
    if any(each.finding.status == "unmeasured" for each in stuck):
        return _step(f"Fix that. If it is expected, {'pin again, or ' * has_pin}check with", flags)
    verb = "Pin" if has_pin else "Send"
    return _step(f"{verb} more traffic, or settle for what this much can show with", flags)


def _get_more(
    judgement: Judgement, growing: list[Judged], options: CheckOptions, selection: Selection
) -> Step | None:
    """How to get the samples that are needed. None if that would take too long."""
    findings = [each.finding for each in growing]
    if not any(each.current_samples for each in findings):
        if options.run_command or selection.until:
            return None
        return _step("Send it traffic, and wait for that with", ["--wait", "10m"])
    growth = max((each.samples_needed or 0) / max(each.current_samples, 1) for each in findings)
    if options.run_command:
        repeats = math.ceil((options.runs or 1) * (1 + growth))
        return _step("Run it with", ["--repeat", str(repeats)]) if repeats <= MOST_REPEATS else None
    wait = max(
        _MARGIN * growth * max(judgement.active.end - judgement.active.start, SECOND), MINUTE
    )
    if judgement.age or selection.until or wait > _MARGIN * DAY:
        return None
    length = (
        f"{math.ceil(wait / MINUTE)}m" if wait < 2 * HOUR else f"{min(24, math.ceil(wait / HOUR))}h"
    )
    needed = counted(max(each.samples_needed or 0 for each in findings), "more sample")
    return _step(f"Check again after about {needed}, or wait for them with", ["--wait", length])


def _setting(judged: Judged) -> str | None:
    finding = judged.finding
    if judged.flag is None:
        return None
    if not isinstance(finding, RowFinding):
        return f"{finding.metric}={judged.flag}"
    place = finding.name if judged.is_gone else f"{finding.name}:{finding.metric}"
    return f"{place}={judged.flag}"


def _step(words: str, flags: list[str]) -> Step:
    return Step(f"{words} {' '.join(map(quoted, flags))}", flags)
