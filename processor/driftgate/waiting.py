"""Checking again until there is enough data for a verdict.

Every look at a growing window is another chance for noise to read as drift. So a wait polls often,
but takes a verdict from at most `MOST_LOOKS` of its polls, and each allows for that many. Which
polls those are depends on the time and on sample counts, never on what the poll measured.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from driftgate.clock import DAY, MINUTE, SECOND, Clock, parse_length
from driftgate.documents.requests import CheckOptions, Operations, Selection
from driftgate.documents.result import CheckResult
from driftgate.documents.wording import counted
from driftgate.errors import DriftgateError, UnavailableError

MOST_LOOKS = 10

_SHORTEST_PAUSE, _LONGEST_PAUSE = 2 * SECOND, 20 * SECOND
_LONGEST_WAIT = DAY
_LONGEST_OUTAGE = MINUTE


@dataclass(frozen=True)
class _Look:
    at: int
    number: int
    result: CheckResult


def wait_for_verdict(
    operations: Operations,
    selection: Selection,
    options: CheckOptions,
    wait: str,
    clock: Clock,
    progress: Callable[[str], None],
) -> CheckResult:
    length = _length(wait, selection)
    began = answered = clock.now()
    deadline = began + length
    options = replace(options, looks=options.looks * MOST_LOOKS)
    look: _Look | None = None
    told = None
    while True:
        now = clock.now()
        try:
            result = operations.check(selection, replace(options, waited=(now - began) // SECOND))
        except UnavailableError as outage:
            if now >= min(deadline, answered + _LONGEST_OUTAGE):
                silence = (clock.now() - answered) // SECOND
                raise UnavailableError(f"Gave up after {silence}s of retries. {outage}") from outage
            state = f"retrying. {outage}"
        else:
            answered = clock.now()
            if look is None or now >= deadline or _is_next_look(look, result, now, deadline):
                look = _Look(now, look.number + 1 if look else 1, result)
                if not result.more_data_could_help:
                    return result
                if now >= deadline:
                    return replace(result, notes=[*result.notes, f"Waited {wait} for more data."])
            state = _awaited(look.result, result)
        if state != told:
            progress(f"Waiting, {max(0, deadline - now) // SECOND}s left: {state}")
            told = state
        clock.sleep_until(min(deadline, clock.now() + _pause(now - began)))


def _pause(waited: int) -> int:
    """A twentieth of the wait so far, so that a long one floods neither the server nor the log."""
    return min(max(waited // 20, _SHORTEST_PAUSE), _LONGEST_PAUSE)


def _length(wait: str, selection: Selection) -> int:
    length = parse_length(wait)
    if not length or length > _LONGEST_WAIT:
        raise DriftgateError(f"--wait takes a length from 1s to 1d, such as 5m; not {wait!r}.")
    if selection.until:
        raise DriftgateError("--wait cannot go with --until: a closed window does not grow.")
    return length


def _is_next_look(last: _Look, poll: CheckResult, now: int, deadline: int) -> bool:
    if poll.verdict in ("no_baseline", "source_mismatch"):
        return True
    left = MOST_LOOKS - last.number
    counts = _counts(poll)
    if left == 1 or counts == _counts(last.result):  # The last look is kept for the deadline.
        return False
    goals = _goals(last.result)
    arrived = not last.result.findings or any(counts.get(n, 0) >= goals[n] for n in goals)
    return arrived or now >= last.at + (deadline - last.at) // left


def _counts(result: CheckResult) -> dict[str, int]:
    return {finding.metric: finding.current_samples for finding in result.findings}


def _goals(result: CheckResult) -> dict[str, int]:
    """For each undecided metric, the count at which another look is worth its price."""
    return {
        each.metric: each.current_samples + each.samples_needed
        for each in result.findings
        if each.samples_needed
    }


def _awaited(look: CheckResult, poll: CheckResult) -> str:
    counts, goals = _counts(poll), _goals(look)
    if not goals:
        return look.summary
    name = max(goals, key=lambda each: goals[each] - counts.get(each, 0))
    others = f", and {counted(len(goals) - 1, 'other metric')} undecided" * (len(goals) > 1)
    return f"{name} has {counts.get(name, 0):,} of about {goals[name]:,} samples{others}."
