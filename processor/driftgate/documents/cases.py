"""An evaluation suite's results, its accepted state, and how the two compare."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NotRequired

# pydantic, which describes these in the API's schema, refuses typing's before Python 3.12.
from typing_extensions import TypedDict

from driftgate.errors import MalformedError

# Mappings, since `pass` cannot name an attribute.
Case = TypedDict("Case", {"pass": bool, "score": NotRequired[float | None]})
"""One case's accepted state."""

CaseResult = TypedDict("CaseResult", {"pass": bool | None, "score": NotRequired[float | None]})
"""One case in one run. `pass` is null if it was skipped."""

CaseState = Literal["pass", "fail", "skipped", "absent"]


@dataclass(frozen=True, kw_only=True)
class Suite:
    """One run of an evaluation suite."""

    cases: dict[str, CaseResult]
    at: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class CaseFinding:
    """A case that passed when it was pinned, and has regressed or cannot be compared."""

    case: str
    status: Literal["drift", "unmeasured"]
    current: CaseState
    baseline_score: float | None
    current_score: float | None
    reason: str


@dataclass(frozen=True, kw_only=True)
class CaseComparison:
    ok: int
    """How many passed when they were pinned, and still do at no worse a score."""
    findings: list[CaseFinding] = field(default_factory=list)
    new: list[str] = field(default_factory=list)
    fixed: list[str] = field(default_factory=list)
    already_failing: list[str] = field(default_factory=list)


def validate_scores(cases: Mapping[str, CaseResult] | None) -> None:
    for name, result in (cases or {}).items():
        if not math.isfinite(result.get("score") or 0):
            raise MalformedError(f"The score of case {name!r} must be finite.")
