"""Writes a verdict in one line: what was found, and what to do next."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from textwrap import shorten

from driftgate.documents.figures import UNSET, Window
from driftgate.documents.result import PASSING, Finding, RowFinding
from driftgate.documents.wording import change, counted, duration, first_few, listed
from driftgate.gate.findings import Judged
from driftgate.gate.judge import Judgement
from driftgate.report.causes import closing_words
from driftgate.report.sentences import Terms, say

LONGEST = 177
"""With the verdict before it, a closing line has at most 200 characters before its advice."""
_MOST_MOVES = 10


def in_words(judged: Judged, terms: Terms) -> Finding:
    if not (judged.reason or judged.explanation):
        return judged.finding
    return replace(
        judged.finding,
        reason=say(judged.reason, terms) if judged.reason else None,
        explanation=[say(each, terms) for each in judged.explanation],
    )


def summarise(judgement: Judgement, terms: Terms) -> str:
    """The fullest wording that fits. The findings hold whatever it leaves out."""
    verdict, release = judgement.verdict, _release(judgement.figures.window)
    if judgement.age and not judgement.doubts:
        release += f" (last seen {duration(judgement.age)} ago)"
    new = _new(judgement)
    findings = [in_words(each, terms) for each in judgement.decisive]
    undecided = [each for each in findings if each.status not in (*PASSING, "drift")]
    if verdict == "pass":
        limit = "tolerance or noise" if any(e.status == "noise" for e in findings) else "tolerance"
        wordings = [f"{counted(len(findings), 'metric')} compared{release}, and within {limit}."]
    elif verdict == "inconclusive" and judgement.doubts:
        doubt = say(judgement.doubts[0], terms)
        return f"No pass{release}. {doubt}"
    elif not findings:
        why = f"nothing was compared, because no metric is gated; turn one on{terms.or_again}"
        wordings = [f"Could not compare{release}: {why}.", f"Could not compare: {why}."]
    elif verdict == "inconclusive":
        wordings = list(_inconclusive(release, undecided))
    else:
        drifted = _drifted(findings)
        wordings = list(_drift(release, drifted, undecided, _places(judgement)))
        causes = closing_words(findings, judgement.figures.source)
        # A cause is worth more than the figures of every metric, but not more than the version.
        wordings[:0] = [each + cause for cause in causes for each in wordings[:-1]]
    fitting = (
        wording
        for wording in (*(each + new for each in wordings[:3]), *wordings)
        if len(wording) <= LONGEST
    )
    return next(fitting, shorten(wordings[-1], LONGEST, placeholder=" ..."))


def _places(judgement: Judgement) -> dict[str, str]:
    """For each metric, the row that it drifted in, where that is one of several."""
    rows = [each.finding for each in judgement.rows if isinstance(each.finding, RowFinding)]
    sizes = Counter((row.metric, row.dimension) for row in rows)
    blocking = [row for row in rows if row.blocks and row.status == "drift"]
    counts = Counter(row.metric for row in blocking)
    return {
        row.metric: f" in {row.name!r}"
        for row in blocking
        if counts[row.metric] == 1 and sizes[row.metric, row.dimension] > 1
    }


def _drifted(findings: Sequence[Finding]) -> list[Finding]:
    """A row that only repeats its total is left out."""
    drifted = [each for each in findings if each.status == "drift"]
    worse = {e.metric for e in drifted if not isinstance(e, RowFinding) and not e.improved}
    return [e for e in drifted if not (isinstance(e, RowFinding) and e.metric in worse)]


def _inconclusive(release: str, undecided: Sequence[Finding]) -> Iterator[str]:
    for most_names in (3, 1):
        yield f"Could not compare{release}: {'; '.join(_by_reason(undecided, most_names))}."
    yield f"Could not compare{release}: {_first(_by_reason(undecided, 1), 1)}."
    reasons = [*dict.fromkeys(each.reason or each.status for each in undecided)]
    yield f"Could not compare: {_first(reasons, 1)}."


def _drift(
    release: str,
    drifted: Sequence[Finding],
    undecided: Sequence[Finding],
    places: Mapping[str, str],
) -> Iterator[str]:
    def place(finding: Finding) -> str:
        return "" if isinstance(finding, RowFinding) else places.get(finding.metric, "")

    subjects = [*dict.fromkeys(map(_subject, undecided))]
    also = f" Not compared: {', '.join(subjects)}." if subjects else ""
    count = f" {len(subjects)} not compared." if subjects else ""
    # Regressions come first, and the largest of them.
    ranked = sorted(drifted, key=lambda each: (each.improved, -abs(each.delta or float("inf"))))
    full = "; ".join(f"{_mover(each)} {each.reason}{place(each)}" for each in drifted)
    yield f"Beyond tolerance{release}: {full}.{also}"
    moves = [f"{_mover(each)} {_move(each)}{place(each)}" for each in ranked]
    yield f"Beyond tolerance{release}: {'; '.join(moves)}.{also}"
    for most in range(min(len(moves), _MOST_MOVES), 0, -1):
        yield f"Beyond tolerance{release}: {_first(moves, most)}.{count}"
    yield f"Beyond tolerance: {_first(moves, 1)}.{count}"


def _first(parts: Sequence[str], most: int) -> str:
    hidden = len(parts) - most
    return "; ".join(parts[:most]) + (f"; and {hidden} more" if hidden > 0 else "")


def _new(judgement: Judgement) -> str:
    names = [row.name for row in judgement.new_rows if row.dimension != "tool"]
    return f" New: {first_few([*map(repr, names)], 2)}." if names else ""


def _release(window: Window) -> str:
    versions = window.service_versions
    if versions in ([], [UNSET]):
        return ""
    return f" for version{'s' if len(versions) > 1 else ''} {listed(versions, 2)}"


def _subject(finding: Finding) -> str:
    if isinstance(finding, RowFinding):
        return f"{finding.dimension} {finding.name!r}"
    return finding.metric if finding.metric.isidentifier() else repr(finding.metric)


def _mover(finding: Finding) -> str:
    of_row = f"{finding.metric} of " if isinstance(finding, RowFinding) else ""
    return of_row + _subject(finding)


def _by_reason(findings: Sequence[Finding], most_names: int) -> list[str]:
    """Says a reason once, however many metrics share it."""
    subjects: dict[str | None, dict[str, None]] = {}
    for finding in findings:
        subjects.setdefault(finding.reason, {})[_subject(finding)] = None
    return [
        f"{', '.join(names) if len(names) <= most_names else counted(len(names), 'metric')} ({why})"
        for why, names in subjects.items()
    ]


def _move(finding: Finding) -> str:
    if finding.typical and finding.typical.drifted:
        return f"typically {finding.typical.delta:+.1%}"
    return change(finding.baseline, finding.current, finding.unit)
