"""A failure as JSON. It has the first three keys of a check's result, so one script reads both."""

from dataclasses import dataclass

from driftgate.documents.result import VERDICTS, CheckResult, Verdict
from driftgate.errors import DriftgateError


@dataclass(frozen=True, kw_only=True)
class Problem:
    verdict: Verdict
    exit_code: int
    summary: str


def as_problem(error: DriftgateError) -> Problem:
    return Problem(verdict=VERDICTS[error.exit_code], exit_code=error.exit_code, summary=str(error))


def as_check_result(error: DriftgateError) -> CheckResult:
    return CheckResult(**vars(as_problem(error)))
