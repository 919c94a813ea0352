"""Puts two windows at one mix of operations, so that a change in the mix alone is not drift."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from driftgate.documents.baseline import Baseline
from driftgate.documents.figures import ABSENT, Figure, Figures, Row
from driftgate.documents.reasons import Reason, because
from driftgate.gate.evidence import Evidence, of_row, of_window
from driftgate.gate.metrics import PER_REQUEST, USAGE_RATIOS, Metric, Quantile

_FEWEST_PINNED = 5
"""Operations with fewer pinned samples are weighed together, as if they were one."""
LEAST_PAIRED_SHARE = 0.5
_LEAST_EFFECT, _LEAST_RATE_EFFECT = 0.02, 0.002
"""A mix that moves a figure by less than this is left as it is."""

Weights = Mapping[str, float]


@dataclass(frozen=True)
class Sides:
    pinned: Evidence
    current: Evidence
    note: Reason | None = None
    """Set if the mix had moved."""


def operations(metric: Metric, rows: Sequence[Row]) -> dict[str, Row]:
    """The operations that have samples of the metric, by name."""
    return {
        row.name: row
        for row in rows
        if row.dimension == "operation" and row.metrics.get(metric.name, ABSENT).samples
    }


def requests_by_operation(side: Baseline | Figures) -> dict[str, int]:
    return {row.name: row.count for row in side.breakdown if row.dimension == "operation"}


def at_one_mix(
    metric: Metric, baseline: Baseline, figures: Figures, left_out: Collection[str]
) -> Sides:
    """The metric's total on both sides, with the pinned operations in the window's proportions."""
    raw = Sides(
        of_window(metric, baseline.metrics.get(metric.name, ABSENT), baseline.sketches),
        of_window(metric, figures.metrics.get(metric.name, ABSENT), figures.sketches),
    )
    if None in (raw.pinned.figure.value, raw.current.figure.value):
        return raw
    if raw.pinned.figure.request_deviation is not None:
        return _usage_at_one_mix(metric, raw, baseline, figures)
    if not metric.by_operation:
        return raw
    before, after = operations(metric, baseline.breakdown), operations(metric, figures.breakdown)
    # An operation that comes and goes, and missed the pin, has nothing to be compared with.
    left_out = {*left_out, *(baseline.history.absences.keys() - before.keys())}
    pinned, current = _counts(metric, before, left_out), _counts(metric, after, left_out)
    is_whole = len(pinned) == len(before) and len(current) == len(after)
    # Rows do not add up to the total where names have changed since the pin.
    has_every_row = sum(_counts(metric, before, ()).values()) == raw.pinned.figure.samples
    if not has_every_row or (is_whole and len({*pinned, *current}) == 1):
        return raw
    if not (pinned and current):
        return Sides(raw.pinned, Evidence(ABSENT, 0))

    paired = {name: count for name, count in current.items() if name in pinned}
    is_paired = sum(paired.values()) >= LEAST_PAIRED_SHARE * sum(current.values())
    as_pinned = _blend(metric, raw.pinned, before, pinned)
    as_sent = _blend(metric, raw.current, after, current)
    if isinstance(metric.statistic, Quantile):
        expected = _blend(
            metric, raw.pinned, before, _like(pinned, paired) if is_paired else pinned
        )
        is_part = is_paired and len(paired) < len(current)
        found = _blend(metric, raw.current, after, paired) if is_part else as_sent
        # An operation that the scope never had may make the total worse, but cannot hide a rise.
        found = max(found, as_sent, key=_value)
        least = _LEAST_EFFECT * _value(as_pinned)
    else:
        # A new operation is held to the usual error rate.
        new = sum(current.values()) - sum(paired.values())
        like, total = _like(pinned, paired), sum(pinned.values())
        weights = {name: like.get(name, 0) + new * count / total for name, count in pinned.items()}
        expected = _blend(metric, raw.pinned, before, weights)
        found = as_sent
        least = _LEAST_RATE_EFFECT
    has_moved = abs(_value(expected) - _value(as_pinned)) > least
    has_moved |= abs(_value(found) - _value(as_sent)) > least
    if not has_moved:
        # The daily cycle is taken out of each operation more exactly than out of their total.
        return (
            raw
            if is_whole and metric.quantity not in baseline.history.cycle
            else Sides(as_pinned, found)
        )
    return Sides(expected, found, _mix_note(pinned, current))


def usage_factor(metric: Metric, pinned: Sequence[Row], counts: Weights) -> float:
    """What the pinned cost or tokens would be multiplied by, in these proportions of operations."""
    above, below = USAGE_RATIOS.get(metric.name, ("", None))
    known = {row.name: row for row in pinned if row.per_request}

    def mean(key: str | None, weights: Weights) -> float:
        """Any other operation is taken to be an average one."""
        if key is None:
            return 1
        own = {name: row.per_request.get(key, 0) for name, row in known.items()}
        usual = fmean(own.values(), [max(row.count, 1) for row in known.values()])
        return fmean([own.get(name, usual) for name in weights], list(weights.values()))

    if not above or len(known) < 2 or not sum(counts.values()):
        return 1
    as_pinned = {name: max(row.count, 1) for name, row in known.items()}
    means = [mean(key, weights) for key in (above, below) for weights in (counts, as_pinned)]
    return means[0] / means[1] * means[3] / means[2] if all(means) else 1


def _usage_at_one_mix(metric: Metric, raw: Sides, baseline: Baseline, figures: Figures) -> Sides:
    """Cost and tokens, where the pin knows what each operation's requests spend."""
    pinned, current = requests_by_operation(baseline), requests_by_operation(figures)
    before, after = raw.pinned.figure, raw.current.figure
    if not (pinned and current and before.value and after.value):
        return raw
    factor = usage_factor(metric, baseline.breakdown, current)
    factor = factor if abs(factor - 1) > _LEAST_EFFECT else 1
    # Requests vary as they did in the pin, or more if their calls now do.
    spreads = [(each.deviation or 0) / (each.value or 1) for each in (before, after)]
    widened = max(1, spreads[1] / spreads[0]) if spreads[0] else 1
    share = before.request_deviation or 0

    def evidence(side: Baseline | Figures, figure: Figure, value: float, share: float) -> Evidence:
        requests = of_row(PER_REQUEST, side.metrics.get(PER_REQUEST.name, ABSENT), None).count
        figure = replace(figure, value=float(f"{value:.6g}"), deviation=share * value)
        return Evidence(figure, requests)

    return Sides(
        evidence(baseline, before, before.value * factor, share),
        evidence(figures, after, after.value, share * widened),
        _mix_note(pinned, current) if factor != 1 else None,
    )


def _counts(metric: Metric, rows: Mapping[str, Row], left_out: Collection[str]) -> dict[str, float]:
    return {n: row.metrics[metric.name].samples for n, row in rows.items() if n not in left_out}


def _like(pinned: Weights, current: Weights) -> dict[str, float]:
    """Weights for the pinned operations that give them the current proportions."""
    rare = {name: count for name, count in pinned.items() if count < _FEWEST_PINNED}
    scale = sum(current.get(name, 0) for name in rare) / (sum(rare.values()) or 1)
    weights = {**current, **{name: count * scale for name, count in rare.items()}}
    return {name: weight for name, weight in weights.items() if weight}


def _blend(metric: Metric, whole: Evidence, rows: Mapping[str, Row], weights: Weights) -> Evidence:
    """The evidence that these operations give together, each with the given weight."""
    total = sum(weights.values())
    parts = [of_row(metric, rows[name].metrics[metric.name], rows[name]) for name in weights]
    shares = [weight / total for weight in weights.values()]
    count = 1 / sum(share**2 / part.count for share, part in zip(shares, parts, strict=True))
    samples = sum(part.figure.samples for part in parts)

    def figure(value: float) -> Figure:
        lost = whole.figure.samples - samples
        eligible = whole.figure.eligible and whole.figure.eligible - lost
        return replace(
            whole.figure, value=float(f"{value:.6g}"), samples=samples, eligible=eligible
        )

    if not isinstance(metric.statistic, Quantile):
        return Evidence(figure(fmean(map(_value, parts), shares)), max(count, 1))
    if not all(part.values for part in parts):
        return whole
    values = np.concatenate([part.values for part in parts])
    masses = np.concatenate([s * part.masses() for s, part in zip(shares, parts, strict=True)])
    order = np.argsort(values)
    values, middles = values[order], np.cumsum(masses[order]) - masses[order] / 2
    value = float(np.interp(metric.statistic.rank, middles, values))
    return Evidence(figure(value), max(count, 1), values.tolist(), middles.tolist())


def _value(evidence: Evidence) -> float:
    return evidence.figure.value or 0


def _mix_note(pinned: Weights, current: Weights) -> Reason:
    totals = sum(pinned.values()), sum(current.values())

    def shares(name: str) -> tuple[float, float]:
        return pinned.get(name, 0) / totals[0], current.get(name, 0) / totals[1]

    grown = max(current, key=lambda name: shares(name)[1] - shares(name)[0])
    return because("mix_moved", name=grown, shares=shares(grown))
