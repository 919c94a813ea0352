"""Compares an evaluation suite's results with its pinned state."""

from collections.abc import Mapping

from driftgate.documents.cases import Case, CaseComparison, CaseFinding, CaseResult, CaseState
from driftgate.documents.wording import listed

LARGEST_SCORE_DROP = 0.05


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


def judge_cases(pinned: Mapping[str, Case], results: Mapping[str, CaseResult]) -> CaseComparison:
    judged = [
        found
        for name, case in pinned.items()
        if case["pass"] and (found := _judge(name, case, results.get(name)))
    ]
    judged.sort(key=lambda each: (each.status != "drift", each.current != "fail"))
    failed = [name for name, case in pinned.items() if not case["pass"]]
    passes = {name for name, result in results.items() if result["pass"]}
    return CaseComparison(
        ok=passing(pinned) - len(judged),
        findings=judged,
        new=[name for name in pinnable(results) if name not in pinned],
        fixed=[name for name in failed if name in passes],
        already_failing=[name for name in failed if name not in passes],
    )


def _judge(name: str, pinned: Case, result: CaseResult | None) -> CaseFinding | None:
    before, after = pinned.get("score"), result.get("score") if result else None
    states: dict[bool | None, CaseState] = {True: "pass", False: "fail", None: "skipped"}
    state = states[result["pass"]] if result else "absent"
    if state != "pass":
        drifted = state != "absent"
    elif before is None:
        return None
    elif after is None:
        drifted = False
    elif round(before - after, 9) > LARGEST_SCORE_DROP:
        drifted = True
    else:
        return None
    return CaseFinding(
        case=name,
        status="drift" if drifted else "unmeasured",
        current=state,
        baseline_score=before,
        current_score=after,
        reason="",
    )
