"""Turns a window's tallies into the figures that are shown, pinned and compared."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
from fastdigest import TDigest

from driftgate.documents.figures import (
    ABSENT,
    OVERFLOW,
    Centroid,
    Dimension,
    Figure,
    Figures,
    Rates,
    Row,
    Sketch,
    Source,
    Totals,
    Usage,
    Window,
)
from driftgate.documents.wording import counted, listed
from driftgate.gate.evidence import sample_ranks, sketch_name
from driftgate.gate.metrics import (
    METRICS,
    PER_REQUEST,
    Mean,
    Metric,
    Quantile,
    Spend,
    metric_of_measure,
)
from driftgate.measure.labels import UnitPrices
from driftgate.measure.prices import as_quoted
from driftgate.series.tallies import NOTHING, Tallies, Tally

SIGNIFICANT_DIGITS = 6
"""Far finer than a sketch's error, and short enough to read in a diff."""
_SPREAD_DIGITS = 4
_FEWER, _MORE = 0.6, 0.1
"""How far the number of calls may be below or above the number of requests, in square roots of the
latter, and still mean one call a request. Requests that loop rarely come this close by chance."""
_USUAL_LOOP = 3  # The calls assumed of a request that loops.
_MOST_ALIKE = 10  # The most calls that are counted as one sample.
_LEAST_EVIDENCE = 20
"""Grouping calls never leaves fewer samples, or a batch job under one root span would be one."""
_KINDS = ("llm", "stt", "tts")
_DOLLAR_DIGITS = 12
"""Rounding to this many digits removes only the error of adding floats."""


def make_figures(tallies: Tallies, source: Source, window: Window) -> Figures:
    """Builds a window's metrics, totals, breakdown, sketches and notes."""
    overall, totals = tallies.overall, make_totals(tallies)
    breakdown = _breakdown(tallies, totals.requests)
    custom = _custom(overall)
    return Figures(
        source=source,
        window=window,
        metrics=overall_metrics(tallies, totals),
        totals=totals,
        breakdown=breakdown,
        sketches={
            sketch_name(custom[measure]) if measure in custom else measure: _sketch(digest)
            for measure, tally in sorted(overall.items())
            if (digest := tally.digest) is not None and tally.count
        },
        notes=_notes(overall, breakdown, totals.unpriced_models),
    )


def block_metrics(tallies: Tallies, row: tuple[Dimension, str] | None) -> dict[str, Figure]:
    """The metrics of one operation, model or tool, or without one the totals."""
    if row is None:
        return overall_metrics(tallies, make_totals(tallies))
    requests = tallies.overall.get(PER_REQUEST.measure, NOTHING).count
    return _built_in(tallies.rows.get(row, {}), [row[1]], requests)


def overall_metrics(tallies: Tallies, totals: Totals) -> dict[str, Figure]:
    """The built-in and user-defined metrics of the whole window."""
    overall = tallies.overall
    built_in = _built_in(overall, totals.unpriced_models, totals.requests)
    return built_in | _user_defined(overall, _custom(overall), totals.requests)


def _custom(overall: Mapping[str, Tally]) -> dict[str, Metric]:
    """The user-defined metrics that the window has, by the name of their measure."""
    return {key: metric for key in sorted(overall) if (metric := metric_of_measure(key))}


def _notes(
    overall: Mapping[str, Tally], breakdown: Sequence[Row], unpriced: Sequence[str]
) -> list[str]:
    notes = [
        f"Too many {row.dimension} names: {counted(row.count, 'sample')} count in the totals, "
        f"and are listed together as {OVERFLOW}. Keep ids out of names."
        for row in breakdown
        if row.name == OVERFLOW
    ]
    if kept := overall.get("tail_sampled", NOTHING).count:
        notes.append(
            f"A tail sampler chose {counted(kept, 'span')} and did not record their odds, so "
            "errors and slow requests may look more common than they are. Send spans to driftgate "
            "before the sampler."
        )
    spans = overall.get("spans", NOTHING)
    if spans.weight > spans.count:
        notes.append(
            f"Sampled: {counted(spans.count, 'span')} stand for {spans.weight:,.0f}. "
            "Metrics, tokens and cost are scaled up; counts are of real spans."
        )
    if unpriced:
        notes.append(f"Add {listed(unpriced)} to the config's `prices`, to price later calls.")
    return notes


def _breakdown(tallies: Tallies, requests: int) -> list[Row]:
    """A row for each operation, model and tool, sorted so that baselines are easy to diff."""
    rows = []
    for (dimension, name), by_measure in sorted(tallies.rows.items()):
        metrics = _built_in(by_measure, [name], requests)
        usage = (
            make_usage(by_measure, tallies.rates.get(name, ())) if dimension == "model" else None
        )
        # A turn inside a case is no request, and reports only its response speed.
        each = PER_REQUEST.measure if PER_REQUEST.measure in by_measure else "response_speed"
        count = usage.calls if usage else by_measure[each].count
        ladders = {
            measure: _rank_samples(tally.digest, tally.count)
            for measure, tally in sorted(by_measure.items())
            if tally.digest is not None and tally.count
        }
        rows.append(
            Row(
                dimension=dimension,
                name=name,
                count=count,
                usage=usage,
                metrics=metrics,
                ladders=ladders,
            )
        )
    return rows


def _built_in(
    by_measure: Mapping[str, Tally], unpriced: Sequence[str], requests: int
) -> dict[str, Figure]:
    figures = {}
    for name, metric in METRICS.items():
        tally = by_measure.get(metric.measure, NOTHING)
        if not tally.eligible:
            continue
        if not isinstance(metric.statistic, Spend):
            alike = (
                _assumed_calls_per_request(by_measure, tally, requests)
                if metric.unit == "tokens"
                else 1
            )
            figures[name] = _figure(metric, tally, requests, alike)
        elif (per := by_measure.get(metric.statistic.per, NOTHING)).eligible:
            figures[name] = _cost(by_measure, tally, per, unpriced, requests)
    return figures


def _user_defined(
    overall: Mapping[str, Tally], custom: Mapping[str, Metric], requests: int
) -> dict[str, Figure]:
    figures: dict[str, Figure] = {}
    for measure, metric in custom.items():
        figure = _figure(metric, overall[measure], requests)
        if metric.name in figures:
            reason = "its definition changed within the window; start later, with --since"
            figure = replace(ABSENT, reason=reason)
        figures[metric.name] = replace(figure, definition=metric.definition)
    return figures


def _figure(metric: Metric, tally: Tally, requests: int, least_alike: int = 1) -> Figure:
    """One metric's value and evidence. `least_alike` is explained in `_independent`."""
    if tally.count == 0:
        return _unreported(tally)
    if not isinstance(metric.statistic, Quantile):
        value = tally.total / tally.weight
    elif tally.digest is None:
        raise ValueError(f"{metric.name} is a quantile of {metric.measure}, which has no sketch")
    else:
        value = tally.digest.quantile(metric.statistic.rank)
    logs = tally.logs if metric.holds_typical else None
    return Figure(
        value=_rounded(value),
        samples=tally.count,
        eligible=tally.eligible,
        effective=_if_fewer(_independent(tally, requests, least_alike), tally.count),
        deviation=_deviation(_variance(tally)) if isinstance(metric.statistic, Mean) else None,
        typical=_rounded(math.exp(logs[0])) if logs else None,
        log_deviation=_deviation(logs[1] * tally.count / max(tally.count - 1, 1)) if logs else None,
    )


def _cost(
    by_measure: Mapping[str, Tally],
    calls: Tally,
    per: Tally,
    unpriced: Sequence[str],
    requests: int,
) -> Figure:
    """The money spent on `calls`, divided by `per`, which tallies either calls or requests."""
    left_out = by_measure.get("unpriced", NOTHING).count
    if calls.count == 0 and left_out:
        return replace(_unreported(calls), reason=f"no price for {listed(unpriced, 3)}")
    if calls.count == 0:
        return _unreported(calls)
    alike, spent = _assumed_calls_per_request(by_measure, calls, requests), spend(by_measure)
    # A call that reported only its input or its output looks too cheap, so it counts as unreported.
    partly_priced = by_measure.get("half_priced", NOTHING)
    whole = calls.count - partly_priced.count
    if per is calls and whole:
        per = calls = calls.without(partly_priced)
        spent -= partly_priced.total
    # A thousand requests that made three calls are three samples of cost.
    samples = min(calls.count, per.count)
    value = spent / per.weight
    effective = min(_independent(calls, requests, alike), _effective(per))
    # A request's calls may all be expensive together, so their number does not reduce the variance.
    variance = _variance(calls) + by_measure.get("failed_cost", NOTHING).squares / calls.weight
    variance *= (calls.weight / per.weight) ** 2
    # The cost of each request is not stored. Unless the calls divide evenly among the requests,
    # assume a geometric number of calls in each, as from an agent that loops until it is done.
    if calls.count % per.count:
        without_calls = 1 - effective / _effective(per)
        variance += value**2 * (1 + max(without_calls, effective / _effective(calls)))
    return Figure(
        value=_rounded(value),
        samples=samples,
        eligible=calls.eligible,
        reported=None if per is calls and whole == samples else whole,
        unpriced=left_out or None,
        effective=_if_fewer(effective, samples),
        deviation=_deviation(variance),
    )


def _effective(tally: Tally) -> float:
    """How many samples of equal weight the tally's weighted samples are worth (Kish's formula)."""
    return tally.weight**2 / tally.weight_squares


def _assumed_calls_per_request(by_measure: Mapping[str, Tally], calls: Tally, requests: int) -> int:
    """How many calls to assume that a request makes, if it makes any.

    Only totals are stored, so many requests with one call each look like a few that loop. This
    returns 1 if the calls divide evenly among the requests or are about as many. Otherwise it
    assumes a loop, which makes the evidence weaker.
    """
    if not requests or calls.count % requests == 0:
        return 1
    tried = by_measure.get("llm_failed", calls).count
    apart = ((n - requests) / math.sqrt(requests) for n in (calls.count, calls.eligible, tried))
    return 1 if any(-_FEWER <= each <= _MORE for each in apart) else _USUAL_LOOP


def _independent(tally: Tally, requests: int, least_alike: int) -> float:
    """How many independent samples the tally is worth.

    The calls of one request share a prompt and a moment, so together they count as one sample. A
    request is taken to make at least `least_alike` of them.
    """
    alike = min(max(tally.count / requests, least_alike), _MOST_ALIKE) if requests else 1
    effective = _effective(tally)
    return max(effective / alike, min(effective, _LEAST_EVIDENCE))


def _if_fewer(effective: float, samples: int) -> float | None:
    """The effective number of samples, rounded, or None if it is no less than the real number."""
    return max(round(effective, 1), 1) if round(effective, 1) < samples else None


def _variance(tally: Tally) -> float:
    mean, effective = tally.total / tally.weight, _effective(tally)
    return max(tally.squares / tally.weight - mean * mean, 0) * effective / max(effective - 1, 1)


def _deviation(variance: float) -> float | None:
    return _rounded(math.sqrt(variance), _SPREAD_DIGITS) if math.isfinite(variance) else None


def _rank_samples(digest: TDigest, samples: int) -> list[float]:
    """A few dozen quantiles, which stand for a row's distribution in a baseline."""
    shares = [rank / max(samples - 1, 1) for rank in sample_ranks(samples)]
    return sorted(_rounded(value, _SPREAD_DIGITS) for value in digest.quantile_vec(shares))


def _unreported(tally: Tally) -> Figure:
    reason = f"none of {counted(tally.eligible, 'span')} reports it"
    return replace(ABSENT, eligible=tally.eligible, reason=reason)


def _sketch(digest: TDigest) -> Sketch:
    values = np.fromiter(chain.from_iterable(digest.centroids), np.float64)
    # Rounds all at once. Powers of ten are exact up to 1e22, so results print as short decimals.
    magnitudes = np.floor(np.log10(np.abs(values), where=values != 0, out=np.zeros_like(values)))
    places = np.minimum(SIGNIFICANT_DIGITS - 1 - magnitudes, 300)
    up, down = 10 ** np.maximum(places, 0), 10 ** np.maximum(-places, 0)
    rounded = (np.round(values * up / down) * down / up).tolist()
    return Sketch(centroids=list(map(Centroid, rounded[::2], rounded[1::2])))


def _rounded(value: float, digits: int = SIGNIFICANT_DIGITS) -> float:
    return float(f"{value:.{digits}g}")


def spend(by_measure: Mapping[str, Tally]) -> float:
    """The dollars spent, including those billed for calls that failed."""
    return sum(by_measure.get(name, NOTHING).total for name in ("cost", "failed_cost"))


def make_totals(tallies: Tallies) -> Totals:
    """Counts the window's spans, requests, calls, tokens and cost."""

    def count(measure: str) -> int:
        return tallies.overall.get(measure, NOTHING).count

    usage = make_usage(tallies.overall, ())
    return Totals(
        spans=count("spans"),
        requests=count("failed"),
        llm_calls=count("llm_failed"),
        llm_errors=_failures(tallies.overall, "llm"),
        stt_calls=count("stt_failed"),
        tts_calls=count("tts_failed"),
        input_tokens=usage.input_tokens,
        cached_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_tokens=usage.output_tokens,
        cost_usd=usage.cost_usd,
        unpriced_models=sorted(
            name for (_, name), row in tallies.rows.items() if row.get("unpriced", NOTHING).count
        ),
    )


def make_usage(by_measure: Mapping[str, Tally], rates: Sequence[UnitPrices | None]) -> Usage:
    """Counts the calls, tokens and cost of one model, or of the whole window."""

    def tally(measure: str) -> Tally:
        return by_measure.get(measure, NOTHING)

    calls = sum(tally(f"{kind}_failed").count for kind in _KINDS)
    priced = tally("cost").count + tally("failed_cost").count
    return Usage(
        calls=calls,
        errors=sum(_failures(by_measure, kind) for kind in _KINDS),
        input_tokens=round(tally("input_tokens").total),
        cached_tokens=round(tally("cached_tokens").total),
        cache_write_tokens=round(tally("cache_write_tokens").total),
        output_tokens=round(tally("output_tokens").total),
        cost_usd=_dollars(spend(by_measure)) if priced or not calls else None,
        rates=[tier for each in rates for tier in _tiers(each)],
    )


def _failures(by_measure: Mapping[str, Tally], kind: str) -> int:
    """Counts failed calls, without sampling weights.

    The calls that succeeded are exactly those eligible to report a first token or byte.
    """
    succeeded = by_measure.get("llm_ttft" if kind == "llm" else f"{kind}_ttfb", NOTHING).eligible
    return by_measure.get(f"{kind}_failed", NOTHING).count - succeeded


def _tiers(rates: UnitPrices | None) -> Iterator[Rates]:
    """Stored prices as documents show them, with one entry for each tier."""
    if rates is None:
        yield Rates(origin="span")
        return
    for above, prices in ((None, rates.prices), *rates.tiers):
        usd = {usage: _dollars(price) for usage, price in as_quoted(prices).items()}
        yield Rates(origin=rates.origin, above_input_tokens=above, usd=usd)


def _dollars(value: float) -> float:
    return float(f"{value:.{_DOLLAR_DIGITS}g}")
