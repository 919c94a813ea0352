"""A change in cost, as the factors that multiply to it: calls, tokens and price per token."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from driftgate.documents.baseline import Baseline
from driftgate.documents.figures import ABSENT, Figure, Figures, Rates, Row, Usage
from driftgate.documents.reasons import Reason, because

_PER_CALL, _PER_REQUEST = "cost_per_call_usd", "cost_per_request_usd"
_LEAST_FACTOR = 0.005
_LEAST_SHARE_MOVE = 0.02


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
        price = after.total("cost_usd") / after.tokens / (before.total("cost_usd") / before.tokens)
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
