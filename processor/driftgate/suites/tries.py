"""A case that was tried several times in one run has one result."""

from collections.abc import Sequence
from statistics import mean

from driftgate.documents.cases import CaseResult


def settle(tries: Sequence[CaseResult]) -> CaseResult:
    """The majority, where a tie fails, and the mean score. Skipped tries have no say."""
    ran = [each for each in tries if each["pass"] is not None]
    if not ran:
        return {"pass": None, "score": None}
    passes = sum(each["pass"] is True for each in ran)
    scores = [score for each in ran if (score := each.get("score")) is not None]
    score = None if not scores else scores[0] if len(scores) == 1 else mean(scores)
    return {"pass": 2 * passes > len(ran), "score": score}
