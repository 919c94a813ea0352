"""Calls, tokens and spend: of a whole window, or of one model."""

from collections.abc import Iterator, Mapping, Sequence

from driftgate.documents.figures import Rates, Totals, Usage
from driftgate.measure import labels
from driftgate.measure.prices import as_quoted
from driftgate.windows.tally import NOTHING, Tallies, Tally

_KINDS = ("llm", "stt", "tts")
_DIGITS = 12
"""Drops only the noise of adding floats."""


def spend(by_measure: Mapping[str, Tally]) -> float:
    """A call that failed may still have been billed."""
    return sum(by_measure.get(name, NOTHING).total for name in ("cost", "failed_cost"))


def make_totals(tallies: Tallies) -> Totals:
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


def make_usage(by_measure: Mapping[str, Tally], rates: Sequence[labels.Rates | None]) -> Usage:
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
        cost_usd=_exact(spend(by_measure)) if priced or not calls else None,
        rates=[tier for each in rates for tier in _tiers(each)],
    )


def _failures(by_measure: Mapping[str, Tally], kind: str) -> int:
    """Real spans: every call that succeeded is eligible to report a first token or byte."""
    succeeded = by_measure.get("llm_ttft" if kind == "llm" else f"{kind}_ttfb", NOTHING).eligible
    return by_measure.get(f"{kind}_failed", NOTHING).count - succeeded


def _tiers(rates: labels.Rates | None) -> Iterator[Rates]:
    if rates is None:
        yield Rates(origin="span")
        return
    for above, prices in ((None, rates.prices), *rates.tiers):
        usd = {usage: _exact(price) for usage, price in as_quoted(prices).items()}
        yield Rates(origin=rates.origin, above_input_tokens=above, usd=usd)


def _exact(value: float) -> float:
    return float(f"{value:.{_DIGITS}g}")
