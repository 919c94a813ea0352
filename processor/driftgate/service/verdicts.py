"""Where every scope stands: the check that `driftgate check --only metrics` would make of it."""

from collections.abc import Callable
from dataclasses import dataclass

from driftgate.documents.baseline import Revision
from driftgate.documents.problem import as_check_result
from driftgate.documents.requests import Selection
from driftgate.documents.result import CheckResult
from driftgate.errors import DriftgateError
from driftgate.gate.policy import Policy
from driftgate.service.checking import check_traffic
from driftgate.service.reading import Reading
from driftgate.service.records import Records, document_scope
from driftgate.service.traffic import Traffic


@dataclass(frozen=True)
class Standing:
    record: Revision
    """The scope, and which of its baselines was compared."""
    result: CheckResult
    checked_at: int


def judge(
    record: Revision,
    records: Records,
    reading: Reading,
    resolve_policy: Callable[..., Policy],
    now: int,
) -> Standing:
    """A check that cannot run is a verdict too, so that one scope does not hide the others."""
    try:
        baseline = records.checkable(record)
        scope = document_scope(baseline, None, None)
        selection = Selection(project=scope.project, environment=scope.environment)
        policy = resolve_policy(scope.project, figures=baseline.metrics)
        traffic = Traffic(reading, scope)
        result = check_traffic(
            traffic, baseline.source, baseline, selection, policy, now, from_file=False
        )
    except DriftgateError as error:
        result = as_check_result(error)
    return Standing(record, result, now)
