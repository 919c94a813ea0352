"""A window's tallies become the figures that are shown, pinned and compared."""

from fastdigest import TDigest

from driftgate.documents.figures import (
    OVERFLOW,
    Centroid,
    Figure,
    Figures,
    Row,
    Sketch,
    Source,
    Totals,
    Window,
)
from driftgate.gate.metrics import METRICS, PER_REQUEST, Metric, Quantile
from driftgate.gate.wording import counted
from driftgate.windows.tally import Tallies, Tally

SIGNIFICANT_DIGITS = 6
"""Far finer than a sketch's error, and short enough to read in a diff."""


def make_figures(tallies: Tallies, source: Source, window: Window) -> Figures:
    overall = tallies.overall
    breakdown = _breakdown(tallies)
    return Figures(
        source=source,
        window=window,
        metrics=_metrics(overall),
        totals=Totals(
            spans=overall.get("spans", Tally()).count,
            requests=overall.get(PER_REQUEST.measure, Tally()).count,
        ),
        breakdown=breakdown,
        sketches={
            measure: _sketch(tally.digest)
            for measure, tally in sorted(overall.items())
            if tally.digest is not None and tally.count
        },
        notes=[
            f"Too many {row.dimension} names: {counted(row.count, 'sample')} count in the totals, "
            f"and are listed together as {OVERFLOW}. Keep ids out of names."
            for row in breakdown
            if row.name == OVERFLOW
        ],
    )


def _breakdown(tallies: Tallies) -> list[Row]:
    """In order of name, so that a row keeps its place from one baseline to the next."""
    rows = []
    for (dimension, name), by_measure in sorted(tallies.rows.items()):
        if metrics := _metrics(by_measure):
            count = max(figure.samples for figure in metrics.values())
            rows.append(Row(dimension=dimension, name=name, count=count, metrics=metrics))
    return rows


def _metrics(by_measure: dict[str, Tally]) -> dict[str, Figure]:
    return {
        name: _figure(metric, tally)
        for name, metric in METRICS.items()
        if (tally := by_measure.get(metric.measure)) and (tally.count or tally.eligible)
    }


def _figure(metric: Metric, tally: Tally) -> Figure:
    if tally.count == 0:
        reason = f"none of {counted(tally.eligible, 'span')} reports it"
        return Figure(value=None, samples=0, eligible=tally.eligible, gated=False, reason=reason)
    if not isinstance(metric.statistic, Quantile):
        value = tally.total / tally.weight
    elif tally.digest is None:
        raise ValueError(f"{metric.name} is a quantile of {metric.measure}, which has no sketch")
    else:
        value = tally.digest.quantile(metric.statistic.rank)
    return Figure(value=_rounded(value), samples=tally.count, eligible=tally.eligible)


def _sketch(digest: TDigest) -> Sketch:
    return Sketch(
        centroids=[Centroid(m=_rounded(mean), c=_rounded(mass)) for mean, mass in digest.centroids]
    )


def _rounded(value: float) -> float:
    return float(f"{value:.{SIGNIFICANT_DIGITS}g}")
