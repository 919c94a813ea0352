"""Compares two profiles of an operation, and finds the steps that explain its rise."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from driftgate.documents.causes import Profile, Step, StepKind
from driftgate.documents.reasons import Reason, because

Unit = Literal["ms", "usd"]

FEWEST_REQUESTS = 5
LEAST_SHARE = 0.1
"""A cause accounts for at least this much of the rise."""

_LEAST_RISE = 0.03
_STANDARD_ERRORS = 2
_ALIKE = 0.05
_LOST = 0.02


@dataclass(frozen=True)
class Rise:
    before: Step
    after: Step
    is_known: bool
    """Whether the baseline would have kept the step, had it been there."""
    amount: float
    """What is left of its rise, after allowing for spans that only one side has."""
    of_request: float

    @property
    def is_provider(self) -> bool:
        pairs = (
            (getattr(self.before, name), getattr(self.after, name))
            for name in ("count", "input_tokens", "output_tokens")
        )
        is_alike = all(abs(after - before) <= _ALIKE * before for before, after in pairs)
        return self.after.kind == "model" and self.before.output_tokens > 0 and is_alike


def has_steps(profile: Profile) -> bool:
    """Whether its traces tell more than the request's own duration does."""
    return len(profile.steps) > 1 or any(each.kind == "model" for each in profile.steps)


def rises(pinned: Profile, current: Profile, unit: Unit) -> Iterator[Rise]:
    if min(pinned.requests, current.requests) < FEWEST_REQUESTS:
        return
    was, now = (_total(side, unit) for side in (pinned, current))
    if now - was <= _LEAST_RISE * was or not (has_steps(pinned) or has_steps(current)):
        return
    before = {step.key: step for step in pinned.steps}
    after = {step.key: step for step in current.steps}
    # The time of a missing span looks like its parent's own. So a parent is not blamed for time
    # that vanished with other steps, nor a step that appeared for time that left a parent.
    vanished = freed = 0.0
    for key, old in before.items():
        new = after.get(key) or _absent(old)
        if new.count < old.count * (1 - _LOST):
            vanished += old.ms * (1 - new.count / old.count)
        elif new.has_children:
            freed += max(old.ms - new.ms, 0)

    for key, new in after.items():
        old = before.get(key) or _absent(new)
        if unit == "usd":
            amount = (new.cost_usd - old.cost_usd) * (new.project is None)
            deviations = old.cost_deviation, new.cost_deviation
        else:
            has_grown = new.count > old.count * (1 + _LOST)
            amount = new.ms - old.ms - freed * has_grown
            amount -= vanished * (old.has_children or new.has_children or not old.count)
            deviations = old.ms_deviation, new.ms_deviation
        error = math.hypot(
            deviations[0] / pinned.requests**0.5, deviations[1] / current.requests**0.5
        )
        if amount > max(LEAST_SHARE * (now - was), _STANDARD_ERRORS * error):
            yield Rise(old, new, key in before or not pinned.is_cut, amount, now - was)


def agent_time(operation: str, pinned: Profile, current: Profile) -> Reason | None:
    """How an agent's time is divided among models, tools and other code, on each side."""

    def both(kind: StepKind, field: str) -> tuple[float, ...]:
        return tuple(
            sum(getattr(step, field) for step in side.steps if step.kind == kind)
            for side in (pinned, current)
        )

    calls = both("model", "count")
    if not any(calls) or len(current.steps) == 1:
        return None
    return because(
        "agent_time",
        operation=operation,
        models=(*both("model", "ms"), "ms"),
        tools=(*both("tool", "ms"), "ms"),
        rest=(*both("code", "ms"), "ms"),
        calls=(*calls, ""),
    )


def _total(profile: Profile, unit: Unit) -> float:
    if unit == "ms":
        return profile.ms
    return sum(step.cost_usd for step in profile.steps if step.project is None)


def _absent(step: Step) -> Step:
    return Step(name=step.name, project=step.project, kind=step.kind, model=step.model)
