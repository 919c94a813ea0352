"""A check as a flat list of what passed and what did not, which is how CI systems take it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from driftgate.documents.result import CheckResult, Finding
from driftgate.gate.wording import counted
from driftgate.report.check import finding_cells, verdict_title

State = Literal["passed", "failure", "error", "skipped"]
"""In JUnit's words: drift is a failure, and whatever could not be compared is an error."""

_STATES: dict[str, State] = {"pass": "passed", "ok": "passed", "drift": "failure"}


@dataclass(frozen=True)
class Outcome:
    name: str
    """Free of measured values, so that it can be followed from run to run."""
    state: State
    message: str
    details: list[str] = field(default_factory=list)

    @property
    def blocks(self) -> bool:
        return self.state in ("failure", "error")


def outcomes(result: CheckResult) -> Iterator[Outcome]:
    """The verdict comes first, and always: a check that compared nothing still has a line."""
    message = f"{verdict_title(result)}: {result.summary}"
    details = [*result.notes, *filter(None, [result.page_url])]
    yield Outcome("verdict", _state(result.verdict), message, details)
    for finding in result.findings:
        yield _of_finding(f"metric {finding.metric}", finding)
    for row in result.breakdown:
        if row.blocks:
            yield _of_finding(f"metric {row.metric} of {row.dimension} {row.name}", row)
    for metric, reason in result.not_gated.items():
        yield Outcome(f"metric {metric}", "skipped", f"Not gated: {reason}")
    if result.cases:
        if result.cases.ok:
            yield Outcome("cases that held", "passed", counted(result.cases.ok, "case"))
        for case in result.cases.findings:
            yield Outcome(f"case {case.case}", _state(case.status), case.reason)


def _of_finding(name: str, finding: Finding) -> Outcome:
    before, after, delta, allowed, samples, _ = finding_cells(finding)
    message = (
        f"{finding.status}: {before} to {after} ({delta}), allowed {allowed}, samples {samples}"
    )
    details = [*filter(None, [finding.reason]), *finding.explanation]
    return Outcome(name, _state(finding.status), message, details)


def _state(status: str) -> State:
    return _STATES.get(status, "error")
