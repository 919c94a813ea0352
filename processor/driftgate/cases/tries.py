"""An id has one result, however many times it is reported."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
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


def join(suites: Iterable[Mapping[str, CaseResult]]) -> dict[str, CaseResult]:
    """Tests that share an id across suites are not tries of one, so none can outvote a failure."""
    namesakes: dict[str, list[CaseResult]] = defaultdict(list)
    for suite in suites:
        for name, result in suite.items():
            namesakes[name].append(result)
    return {name: each[0] if len(each) == 1 else _all_of(each) for name, each in namesakes.items()}


def _all_of(results: Sequence[CaseResult]) -> CaseResult:
    joined = settle(results)
    if any(each["pass"] is False for each in results):
        joined["pass"] = False
    return joined
