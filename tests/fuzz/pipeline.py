"""The server's steps from a request to figures, without a store."""

import json
from collections import defaultdict
from functools import partial

import msgspec

from driftgate.clock import to_datetime
from driftgate.config import Settings
from driftgate.documents.figures import Source, Window
from driftgate.errors import MalformedError
from driftgate.gate.gating import mark_gated
from driftgate.gate.policy import resolve_policy
from driftgate.measure.measurer import Measurer
from driftgate.measure.quotas import Quotas
from driftgate.series.figures import make_figures
from driftgate.series.fold import Unfolded, cells_of
from driftgate.series.tallies import summarise
from tests.support.clock import NOON

SETTINGS = Settings(
    prices={"own": {"input": 3, "output": 15}, "voice": {"characters": 15, "audio_minute": 1}},
    metrics={
        "score": {"attribute": "app.score", "statistic": "mean"},
        "score_p95": {"span": "judge", "attribute": "app.score", "statistic": "p95"},
        "judging": {"span": "judge"},
    },
    limits={"projects": 2, "environments": 2, "versions": 2, "operations": 4, "models": 3},
)


def policy_for(figures, settings=SETTINGS):
    return resolve_policy(settings.policy, "", configured=settings.definitions, figures=figures)


def figures_of(request, settings=SETTINGS, repeats=1):
    """For each scope. Nothing is kept between requests, so that a fault repeats from its input."""
    quotas = partial(Quotas, settings.limits, [], lambda project: ([], []))
    try:
        batch = Measurer(settings, quotas).measure(request, NOON, NOON - settings.retention)
    except MalformedError:
        return []
    assert batch.rows.spans() == batch.accepted
    labels = {label.id: label for plan in batch.plans for label in plan.unsaved}
    if not batch.accepted:
        return []
    unfolded = Unfolded.of(batch.rows, lambda ids: labels)
    _, waiting = unfolded.fold(NOON, lambda start, end: {}, arrived_by=NOON)
    assert len(waiting) == len(batch.rows.calls)
    buckets, _ = unfolded.fold(NOON, lambda start, end: {})
    scopes = defaultdict(list)
    for bucket in buckets:
        assert bucket.start <= bucket.first <= bucket.last < bucket.end
        scopes[bucket.stream.project, bucket.stream.environment].append(bucket)
    found = []
    for (project, environment), held in scopes.items():
        source = Source(kind="local", project=project, environment=environment)
        tallies = summarise(cells_of(held * repeats), lambda ids: labels)
        figures = make_figures(tallies, source, Window(end=to_datetime(NOON)))
        found.append(mark_gated(figures, policy_for(figures.metrics, settings)))
    return found


def strict_json(document):
    """msgspec alone would write NaN as null, and hide it."""
    return json.dumps(msgspec.to_builtins(document), allow_nan=False, ensure_ascii=False).encode()
