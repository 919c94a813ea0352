"""What a rollout should do about a check."""

from dataclasses import dataclass
from typing import Literal

from driftgate.documents.result import CheckResult, Verdict

Action = Literal["promote", "hold", "rollback"]


@dataclass(frozen=True, kw_only=True)
class Decision:
    action: Action
    verdict: Verdict
    summary: str
    page_url: str | None


def decide(result: CheckResult) -> Decision:
    """An improvement may be real, or a sign that work is skipped, so it waits for a person."""
    action: Action = "promote" if result.verdict == "pass" else "hold"
    if any(each.status == "drift" and not each.improved for each in result.decisive):
        action = "rollback"
    return Decision(
        action=action, verdict=result.verdict, summary=result.summary, page_url=result.page_url
    )
