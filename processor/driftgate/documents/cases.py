"""An evaluation suite's results, its accepted state, and how the two compare."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

# pydantic, which describes these in the API's schema, refuses typing's before Python 3.12.
from typing_extensions import TypedDict

from driftgate.errors import MalformedError


class _Details(TypedDict, total=False):
    score: float | None
    tries: str
    """If it was tried several times: `P` for each pass and `F` for each failure, as in `PPF`."""
    scores: list[float]
    """Each try's score, if it has several. `score` is their mean."""


# Mappings, since `pass` cannot name an attribute.
_Accepted = TypedDict("_Accepted", {"pass": bool})
_Observed = TypedDict("_Observed", {"pass": bool | None})


class Case(_Accepted, _Details):
    """One case's accepted state."""


class CaseResult(_Observed, _Details):
    """What one case did. `pass` is null if it was skipped."""


CaseState = Literal["pass", "fail", "skipped", "absent"]


@dataclass(frozen=True, kw_only=True)
class Suite:
    """The results of an evaluation suite."""

    cases: dict[str, CaseResult]
    at: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class CaseFinding:
    """A case that passed when it was pinned, and did worse or cannot be compared."""

    case: str
    status: Literal["drift", "unmeasured", "noise"]
    current: CaseState
    baseline_score: float | None
    current_score: float | None
    reason: str
    baseline_tries: str = ""
    current_tries: str = ""


@dataclass(frozen=True, kw_only=True)
class SuiteFinding:
    """A figure of the whole suite, which is judged where the pinned tries disagreed."""

    figure: Literal["pass_rate", "mean_score"]
    status: Literal["ok", "noise", "insufficient", "drift"]
    baseline: float
    current: float
    visible_fall: float | None
    """The fall that would be drift about nine times in ten. Null if none would."""
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class CaseComparison:
    ok: int
    """How many passed when they were pinned, and still do at no worse a score."""
    findings: list[CaseFinding] = field(default_factory=list)
    """The cases that block."""
    flips: list[CaseFinding] = field(default_factory=list)
    """The cases that did worse, but within the noise. They do not block."""
    totals: list[SuiteFinding] = field(default_factory=list)
    failures_to_prove: int | None = None
    """In a flaky suite, how many failures in a row make drift of a case that always passed."""
    new: list[str] = field(default_factory=list)
    fixed: list[str] = field(default_factory=list)
    already_failing: list[str] = field(default_factory=list)
    another_run_could_help: bool = False
    """Under `driftgate run`: whether a run that is still allowed could change the verdict."""


def tries_of(case: Case | CaseResult) -> str:
    return case.get("tries") or {True: "P", False: "F", None: ""}[case["pass"]]


def scores_of(case: Case | CaseResult) -> list[float]:
    score = case.get("score")
    return case.get("scores") or ([] if score is None else [score])


def case_fault(name: str, case: Case | CaseResult) -> str | None:
    score, scores, tries = case.get("score"), case.get("scores", []), case.get("tries", "")
    if not all(map(math.isfinite, [score or 0, *scores])):
        return f"score of case {name!r} must be finite"
    if scores and (score is None or not min(scores) <= score <= max(scores)):
        return f"score of case {name!r} must be the mean of its `scores`"
    if tries.strip("PF"):
        return f"tries of case {name!r} must be a P for each pass and an F for each failure"
    if tries and (case["pass"] is None or "FP"[case["pass"]] not in tries):
        return f"tries of case {name!r} contradict its `pass`"
    return None


def validate_cases(cases: Mapping[str, CaseResult | list[CaseResult]] | None) -> None:
    for name, given in (cases or {}).items():
        for result in given if isinstance(given, list) else [given]:
            if fault := case_fault(name, result):
                raise MalformedError(f"The {fault}.")
