"""Compares an evaluation suite's results with its pinned state."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from driftgate.cases import noise
from driftgate.documents.cases import (
    Case,
    CaseComparison,
    CaseFinding,
    CaseResult,
    CaseState,
    SuiteFinding,
    scores_of,
    tries_of,
)
from driftgate.documents.wording import listed

LARGEST_SCORE_DROP = 0.05
TOTALS_RISK = 0.02
"""How often an unchanged flaky suite may be drift by its pass rate or its mean score."""
CASES_RISK = 0.03
"""How often it may be drift by the tries of a single case."""

_STATES: dict[bool | None, CaseState] = {True: "pass", False: "fail", None: "skipped"}


def pinnable(results: Mapping[str, CaseResult]) -> dict[str, Case]:
    """Without those skipped, and sorted, so that the order of a run does not show in a diff."""
    cases: dict[str, Case] = {}
    for name, result in sorted(results.items()):
        if (passed := result["pass"]) is not None:
            cases[name] = {"pass": passed, "score": result.get("score")}
            if len(tries := tries_of(result)) > 1:
                cases[name]["tries"] = "".join(sorted(tries, reverse=True))
            if len(scores := scores_of(result)) > 1:
                cases[name]["scores"] = sorted(scores)
    return cases


def passing(cases: Mapping[str, Case]) -> int:
    """How many passed a try, and so could regress."""
    return sum("P" in tries_of(case) for case in cases.values())


def is_flaky(case: Case) -> bool:
    return len(set(tries_of(case))) > 1


def _has_noisy_score(case: Case) -> bool:
    scores = scores_of(case)
    return bool(scores) and _is_drop(max(scores), min(scores))


def _is_drop(before: float, after: float) -> bool:
    return round(before - after, 9) > LARGEST_SCORE_DROP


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
        elif tries_of(before) != tries_of(after):
            kind = "with other tries"
        else:
            continue
        kinds.setdefault(kind, []).append(name)
    details = (f"; {len(names):,} {kind} ({listed(names, 3)})" for kind, names in kinds.items())
    return f"from {len(old):,} to {len(new):,}{''.join(details)}"


@dataclass
class _Evidence:
    """What the tries say about passing, or about scores. It is empty if the pinned ones agreed."""

    total: SuiteFinding | None = None
    is_proven: dict[str, bool] = field(default_factory=dict)
    """For each case that was tried several times, whether its own tries prove a fall."""
    failures_to_prove: int | None = None


def judge_cases(
    pinned: Mapping[str, Case],
    results: Mapping[str, CaseResult],
    runs: int | None = None,
    looks: int = 1,
) -> CaseComparison:
    """Under `driftgate run`, the results are of `runs` runs, and there may be up to `looks`."""
    looks = looks if runs else 1  # A wait looks at the same results each time.
    ran = {
        name: (case, results[name])
        for name, case in pinned.items()
        if name in results and results[name]["pass"] is not None
    }
    passes_vary = any(map(is_flaky, pinned.values()))
    scores_vary = any(map(_has_noisy_score, pinned.values()))
    shares = max(1, passes_vary + scores_vary)
    risks = TOTALS_RISK / shares, CASES_RISK / shares
    passes = _weigh_passes(ran, *risks, looks) if passes_vary else _Evidence()
    scores = _weigh_scores(ran, *risks, looks) if scores_vary else _Evidence()

    judged = [
        found
        for name, case in pinned.items()
        if "P" in tries_of(case) and (found := _judge(name, case, results, passes, scores))
    ]
    judged.sort(key=lambda each: (each.status != "drift", not _broke(each), each.current != "fail"))
    failed = [name for name, case in pinned.items() if "P" not in tries_of(case)]
    comparison = CaseComparison(
        ok=passing(pinned) - len(judged),
        findings=[each for each in judged if each.status != "noise"],
        flips=[each for each in judged if each.status == "noise"],
        totals=[each.total for each in (passes, scores) if each.total],
        failures_to_prove=passes.failures_to_prove,
        new=[name for name in pinnable(results) if name not in pinned],
        fixed=[name for name in failed if name in ran and results[name]["pass"]],
        already_failing=[name for name in failed if not (name in ran and results[name]["pass"])],
    )
    if runs is None or runs >= looks:
        return comparison
    proven = {name for each in (passes, scores) for name, yes in each.is_proven.items() if yes}
    could_help = _is_open(comparison, proven, runs, looks)
    return replace(comparison, another_run_could_help=could_help)


def what_is_visible(pinned: Mapping[str, Case]) -> CaseComparison:
    """Compares the pin with one try of each case, for the falls that such a check can see."""
    one_run: dict[str, CaseResult] = {
        name: {"pass": case["pass"], "score": case.get("score")} for name, case in pinned.items()
    }
    return judge_cases(pinned, one_run)


def _weigh_passes(
    ran: Mapping[str, tuple[Case, CaseResult]], total_risk: float, case_risk: float, looks: int
) -> _Evidence:
    pairs = {
        name: (noise.tally(tries_of(case)), noise.tally(tries_of(result)))
        for name, (case, result) in ran.items()
        if len(tries_of(case)) > 1
    }
    if not pairs:
        return _Evidence()
    tallies = list(pairs.values())
    flaky = max(1, noise.flaky_cases([before for before, _ in tallies]))
    # An unbroken row of failures is one event however often it is looked at.
    broken = {name for name, (a, b) in pairs.items() if not a.failures and not b.pass_rate}
    is_proven = {
        name: after.pass_rate < before.pass_rate
        and flaky * noise.chance_of_case(before, after) * (1 if name in broken else looks)
        <= case_risk
        for name, (before, after) in pairs.items()
    }
    was, now = (noise.mean([pair[side].pass_rate for pair in tallies]) for side in (0, 1))
    fell = round(was - now, 9) > 0
    fewest = min(before.tries for before, _ in tallies)
    total = SuiteFinding(
        figure="pass_rate",
        status="noise" if fell else "ok",
        baseline=was,
        current=now,
        visible_fall=noise.visible_pass_rate_fall(tallies, total_risk / looks),
    )
    if fell and noise.chance_of_pass_rate(tallies) <= total_risk / looks:
        total = replace(total, status="drift")
    elif broken and now <= was / 2 and not any(is_proven.values()):
        # A very small suite can collapse without proof, and that is no pass.
        total = replace(total, status="insufficient")
    return _Evidence(total, is_proven, noise.failures_to_prove(fewest, flaky, case_risk))


def _weigh_scores(
    ran: Mapping[str, tuple[Case, CaseResult]], total_risk: float, case_risk: float, looks: int
) -> _Evidence:
    pairs = {
        name: (scores_of(case), scores_of(result))
        for name, (case, result) in ran.items()
        if len(scores_of(case)) > 1 and scores_of(result)
    }
    if not pairs:
        return _Evidence()
    scores = list(pairs.values())
    was, now = (noise.mean([noise.mean(pair[side]) for pair in scores]) for side in (0, 1))
    total = SuiteFinding(
        figure="mean_score",
        status="ok",
        baseline=was,
        current=now,
        visible_fall=noise.visible_score_fall(scores, total_risk / looks),
    )
    if round(was - now, 9) > 0:
        is_drift = noise.mean_score_fell(scores, total_risk / looks)
        total = replace(total, status="drift" if is_drift else "noise")
    is_proven = zip(pairs, noise.scores_that_fell(scores, case_risk / looks), strict=True)
    return _Evidence(total, dict(is_proven))


def _judge(
    name: str, pinned: Case, results: Mapping[str, CaseResult], passes: _Evidence, scores: _Evidence
) -> CaseFinding | None:
    result = results.get(name)
    status = _status(name, pinned, result, passes, scores) if result else "unmeasured"
    if status is None:
        return None
    return CaseFinding(
        case=name,
        status=status,
        current=_STATES[result["pass"]] if result else "absent",
        baseline_score=pinned.get("score"),
        current_score=result.get("score") if result else None,
        baseline_tries=tries_of(pinned),
        current_tries=tries_of(result) if result else "",
        reason="",
    )


def _status(
    name: str, pinned: Case, result: CaseResult, passes: _Evidence, scores: _Evidence
) -> Literal["drift", "unmeasured", "noise"] | None:
    """A case that has no evidence of noise is held to the plain rule: any fall is drift."""
    if result["pass"] is None or passes.is_proven.get(name, not result["pass"]):
        return "drift"
    before, after = pinned.get("score"), result.get("score")
    dropped = before is not None and after is not None and _is_drop(before, after)
    # A failure that is put down to noise may take its score with it.
    if dropped and scores.is_proven.get(name, result["pass"]):
        return "drift"
    if before is not None and after is None and result["pass"]:
        return "unmeasured"
    return "noise" if dropped or fails_more(tries_of(pinned), tries_of(result)) else None


def fails_more(before: str, after: str) -> bool:
    return after.count("F") * len(before) > before.count("F") * len(after)


def _broke(finding: CaseFinding) -> bool:
    """Whether it passed every pinned try, and has failed every try since."""
    return "F" not in finding.baseline_tries and set(finding.current_tries) == {"F"}


def _is_open(comparison: CaseComparison, proven: set[str], runs: int, most_runs: int) -> bool:
    """Whether more runs could clear what blocks, or else confirm a flip."""

    def could_clear(finding: CaseFinding) -> bool:
        if finding.case in proven or finding.current == "skipped":
            return False
        tries = finding.current_tries
        return 2 * tries.count("F") * runs < len(tries) * most_runs

    statuses = {each.status for each in comparison.totals}
    if "drift" in statuses:
        return False
    if drifted := [each for each in comparison.findings if each.status == "drift"]:
        return all(map(could_clear, drifted))
    return not comparison.findings and any(map(_broke, comparison.flips))
