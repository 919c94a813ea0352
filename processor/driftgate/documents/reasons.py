"""Why a check ended as it did, as data. `report/sentences.py` has the sentence for each code."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Reason:
    code: str
    facts: dict[str, Any] = field(default_factory=dict)
    """The names, counts and times that the sentence mentions. A fact may be a reason too."""


def because(code: str, **facts: Any) -> Reason:
    return Reason(code, facts)
