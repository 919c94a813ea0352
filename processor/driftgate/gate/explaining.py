"""Why a metric drifted: the rows that carry it, a changed unit, or the parts of cost."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from driftgate.documents.baseline import Baseline
from driftgate.documents.figures import ABSENT, ADDS_TO_TOTALS, Figure, Figures, Rates, Row, Usage
from driftgate.documents.reasons import Reason, because
from driftgate.documents.result import Finding, RowFinding
from driftgate.gate.metrics import Metric
from driftgate.gate.policy import Rule

_UNIT_FACTORS = (1e3, 1e6, 1e9)
_UNIT_SLACK = 2
_LEAST_NEW_SHARE = 0.02
_PER_CALL, _PER_REQUEST = "cost_per_call_usd", "cost_per_request_usd"
_LEAST_FACTOR = 0.005
_LEAST_SHARE_MOVE = 0.02
_MOST_MODELS = 5


def explain(
    finding: Finding, rule: Rule, baseline: Baseline, figures: Figures, rows: Sequence[RowFinding]
) -> list[Reason]:
    own = [row for row in rows if row.metric == finding.metric]
    alike = [row for row in own if row.status == "drift" and row.improved == finding.improved]
    alike.sort(key=lambda row: -abs((row.current or 0) - (row.baseline or 0)) * row.current_samples)
    carriers = [row for row in alike if ADDS_TO_TOTALS[row.dimension]]
    lines = []
    if factor := unit_factor(finding):
        lines.append(because("changed_unit", factor=factor))
    if finding.unit == "usd":
        lines += split_cost(finding.metric, baseline, figures)
        lines += usage_move(baseline.metrics[finding.metric], figures.metrics[finding.metric])
    if carriers and sum(ADDS_TO_TOTALS[row.dimension] for row in own) > 1:
        lines.append(because("carried_by", rows=[*map(_row_move, carriers)]))
    # A tool's samples are no part of the totals, though it may be why they moved.
    if others := [row for row in alike if not ADDS_TO_TOTALS[row.dimension]]:
        lines.append(because("moved_with", rows=[*map(_row_move, others)]))
    if newcomers := _newcomers(rule.metric, finding, baseline.breakdown, figures.breakdown):
        lines.append(because("newcomers", rows=newcomers))
    return lines


def unit_factor(finding: Finding) -> float | None:
    """The power of a thousand that it moved by, if it did."""
    before, after = finding.baseline or 0, finding.current or 0
    if finding.unit == "rate" or min(before, after) <= 0:
        return None
    ratio = max(before, after) / min(before, after)
    return next((f for f in _UNIT_FACTORS if f / _UNIT_SLACK <= ratio <= f * _UNIT_SLACK), None)


def _row_move(row: RowFinding) -> Reason:
    move = row.baseline, row.current, row.unit
    return because("row_move", dimension=row.dimension, name=row.name, move=move)


def _newcomers(
    metric: Metric, finding: Finding, pinned: Sequence[Row], current: Sequence[Row]
) -> list[Reason]:
    """Rows with no pinned figure to compare, that pull the total the way it went."""
    known = {(row.dimension, row.name) for row in pinned}
    before, after = finding.baseline or 0, finding.current or 0
    shares = _shares(metric, current)
    new = [r for r in current if _is_part(metric, r) and (r.dimension, r.name) not in known]
    return [
        because("new_row", row=row, value=(value, metric.unit), share=share)
        for row in sorted(new, key=lambda row: -shares[row.name])
        if (share := shares[row.name]) >= _LEAST_NEW_SHARE
        if (value := row.metrics[metric.name].value) is not None
        if (value - before) / (after - before) >= 0.5
    ]


def _is_part(metric: Metric, row: Row) -> bool:
    return ADDS_TO_TOTALS[row.dimension] and row.metrics.get(metric.name, ABSENT).samples > 0


def _shares(metric: Metric, rows: Sequence[Row]) -> dict[str, float]:
    counts = {row.name: row.metrics[metric.name].samples for row in rows if _is_part(metric, row)}
    total = sum(counts.values())
    return {name: count / total for name, count in counts.items()}


@dataclass(frozen=True)
class _Bill:
    by_model: dict[str, Usage]

    @staticmethod
    def of(rows: Sequence[Row]) -> "_Bill":
        return _Bill({row.name: row.usage for row in rows if row.usage and row.usage.cost_usd})

    def total(self, field: str) -> float:
        return sum(getattr(usage, field) for usage in self.by_model.values())

    @property
    def tokens(self) -> float:
        return self.total("input_tokens") + self.total("output_tokens")

    @property
    def is_by_token(self) -> bool:
        """Speech is billed by the second or the character."""
        usages = self.by_model.values()
        return bool(usages) and all(each.input_tokens + each.output_tokens for each in usages)

    def call_share(self, model: str) -> float:
        calls = self.by_model[model].calls if model in self.by_model else 0
        return calls / max(self.total("calls"), 1)

    @property
    def cache_share(self) -> float:
        return self.total("cached_tokens") / max(self.total("input_tokens"), 1)

    @property
    def output_share(self) -> float:
        return self.total("output_tokens") / max(self.tokens, 1)


def split_cost(metric: str, baseline: Baseline, figures: Figures) -> Iterator[Reason]:
    def ratio(name: str) -> float:
        before, after = (side.metrics.get(name, ABSENT).value for side in (baseline, figures))
        return after / before if before and after else 0

    per_call = ratio(_PER_CALL)
    if not per_call:
        return
    before, after = _Bill.of(baseline.breakdown), _Bill.of(figures.breakdown)
    factors = {"calls_per_request": ratio(metric) / per_call} if metric == _PER_REQUEST else {}
    if before.is_by_token and after.is_by_token:
        price = _price_ratio(before, after)
        factors |= {"tokens_per_call": per_call / price, "price_per_token": price}
    else:
        price = factors["cost_per_call"] = per_call
    causes = [*_price_causes(before, after)]
    if repriced := rate_changes(baseline.breakdown, figures.breakdown):
        causes.append(because("new_rates", models=list(repriced)))
    parts = [
        because("factor", name=name, change=factor - 1)
        if abs(factor - 1) >= _LEAST_FACTOR
        else because("same_factor", name=name)
        for name, factor in factors.items()
    ]
    has_causes = causes and abs(price - 1) >= _LEAST_FACTOR
    yield because("factors_and_causes" if has_causes else "factors", factors=parts, causes=causes)
    if before.is_by_token and after.is_by_token and len(before.by_model | after.by_model) > 1:
        requests = [side.metrics.get(_PER_REQUEST, ABSENT).samples for side in (baseline, figures)]
        yield from _by_model(before, after, requests, repriced)


def _price_ratio(before: _Bill, after: _Bill) -> float:
    """The change in a token's price that is not due to longer or shorter calls.

    Each model's tokens a call are held as they were. Otherwise, longer calls to a dear model would
    look like a higher price.
    """
    cost = tokens = 0.0
    for model, usage in after.by_model.items():
        old = before.by_model.get(model, usage)
        held = _tokens(old) / max(old.calls, 1) * max(usage.calls, 1)
        cost += (usage.cost_usd or 0) / _tokens(usage) * held
        tokens += held
    return cost / tokens / (before.total("cost_usd") / before.tokens)


def _by_model(
    before: _Bill, after: _Bill, requests: Sequence[int], repriced: Collection[str]
) -> Iterator[Reason]:
    """What changed within each model that both sides called, the dearest first."""
    both = [model for model in after.by_model if model in before.by_model]
    both.sort(key=lambda model: -(after.by_model[model].cost_usd or 0))
    for model in both[:_MOST_MODELS]:
        old, new = before.by_model[model], after.by_model[model]
        calls = max(new.calls, 1) / max(old.calls, 1)
        ratios = {"calls_per_request": calls * requests[0] / requests[1]} if all(requests) else {}
        ratios["tokens_per_call"] = _tokens(new) / _tokens(old) / calls
        parts = [
            because("factor", name=name, change=ratio - 1)
            for name, ratio in ratios.items()
            if abs(ratio - 1) >= _LEAST_FACTOR
        ]
        parts += _price_causes(_Bill({model: old}), _Bill({model: new}))
        if model in repriced:
            yield because("in_model", model=model, factors=[*parts, because("other_price")])
        elif parts:
            yield because("in_model", model=model, factors=[*parts, because("same_rates")])


def _tokens(usage: Usage) -> int:
    return usage.input_tokens + usage.output_tokens


def usage_move(before: Figure, after: Figure) -> Iterator[Reason]:
    """Spend that was not reported on one side looks like a change in cost."""
    if before.eligible and after.eligible:
        was, now = before.reporting / before.eligible, after.reporting / after.eligible
        if abs(now - was) >= _LEAST_SHARE_MOVE:
            yield because("usage_moved", shares=(was, now))


def _price_causes(before: _Bill, after: _Bill) -> Iterator[Reason]:
    def gain(model: str) -> float:
        return after.call_share(model) - before.call_share(model)

    grown = max(after.by_model, key=gain, default="")
    shares = {
        "calls_to": (before.call_share(grown), after.call_share(grown)),
        "cache_hits": (before.cache_share, after.cache_share),
        "output_share": (before.output_share, after.output_share),
    }
    for code, (was, now) in shares.items():
        if abs(now - was) >= _LEAST_SHARE_MOVE:
            yield because(code, model=grown, shares=(was, now))


def rate_changes(pinned: Sequence[Row], current: Sequence[Row]) -> dict[str, list[Reason]]:
    """How the rates differ, for each model that was priced on both sides."""
    before = {row.name: row.usage.rates for row in pinned if row.usage and row.usage.rates}
    return {
        row.name: _difference(before[row.name], row.usage.rates)
        for row in current
        if row.usage and row.usage.rates and row.name in before
        if _prices(before[row.name]) != _prices(row.usage.rates)
    }


def _prices(rates: Sequence[Rates]) -> set[object]:
    return {(each.above_input_tokens, frozenset(each.usd.items())) for each in rates}


def _difference(before: Sequence[Rates], after: Sequence[Rates]) -> list[Reason]:
    old = next((each for each in before if each not in after), before[0])
    new = next((each for each in after if each not in before), after[0])
    found = [
        because("rate_moved", usage=usage, before=(price, "usd"), after=(new.usd[usage], "usd"))
        for usage, price in old.usd.items()
        if new.usd.get(usage, price) != price
    ]
    if old.origin != new.origin:
        found.append(because("rate_origin", before=old.origin, after=new.origin))
    return found or [because("other_rates")]
