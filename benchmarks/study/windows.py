"""Arrays of requests as the figures that the gate compares, without a store between."""

from datetime import UTC, datetime

import numpy as np

from driftgate.baselines.pinning import pin
from driftgate.documents.figures import Source, Window
from driftgate.gate.judge import judge
from driftgate.gate.metrics import SHORTEST_MS
from driftgate.gate.policy import PolicyConfig, resolve_policy
from driftgate.gate.quantities import with_detectable
from driftgate.report.result import describe
from driftgate.series.cells import digest_of
from driftgate.series.figures import make_figures
from driftgate.series.measures import MEASURES
from driftgate.series.tallies import Tallies, Tally

NOW = datetime(2027, 1, 1, tzinfo=UTC)
_SKETCHED = {measure.name for measure in MEASURES if measure.sketched}
_BY_OPERATION = ("latency", "failed")


def policy(*flags, confidence=True, looks=1, min_samples=20):
    config = PolicyConfig(confidence=confidence)
    return resolve_policy(config, "study", flags, min_samples, looks=looks)


def figures_of(requests):
    """`requests` has an array for each measure, with NaN where a request does not report it.

    It may also have `operation` and `weight`. `cost` may have a column for each call.
    """
    measures = dict(requests)
    operations, weights = measures.pop("operation", None), measures.pop("weight", None)
    if weights is None:
        weights = np.ones(len(next(iter(measures.values()))))
    if operations is not None or "cost" in measures:
        measures.setdefault("failed", np.zeros(len(weights)))
    overall = {name: _tally(name, values, weights) for name, values in measures.items()}
    rows = {}
    for operation in () if operations is None else np.unique(operations):
        own = operations == operation
        rows["operation", f"route{operation}"] = {
            name: _tally(name, measures[name][own], weights[own]) for name in _BY_OPERATION
        }
    source = Source(kind="local", project="study")
    return make_figures(Tallies(overall, rows), source, Window(end=NOW))


def baseline_of(requests, min_samples=20):
    rules = policy(min_samples=min_samples)
    return with_detectable(pin(figures_of(requests), rules, NOW), rules)


def compare(baseline, figures, policy):
    return describe(judge(baseline, figures, policy))


def _tally(name, values, weights):
    reported = ~np.isnan(values)
    values, weights = values[reported], weights[np.nonzero(reported)[0]]
    is_sketched = name in _SKETCHED and len(values)
    return Tally(
        count=len(values),
        eligible=len(values),
        weight=float(weights.sum()),
        weight_squares=float((weights**2).sum()),
        total=float((weights * values).sum()),
        squares=float((weights * values**2).sum()),
        digest=digest_of(np.column_stack((values, weights))) if is_sketched else None,
        logs=_logs(values, weights) if is_sketched else None,
    )


def _logs(values, weights):
    logs = np.log(np.maximum(values, SHORTEST_MS))
    mean = np.average(logs, weights=weights)
    return mean, np.average((logs - mean) ** 2, weights=weights)
