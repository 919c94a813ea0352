"""A change in cost, as the factors that multiply to it: calls, tokens and price per token."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from driftgate.documents.baseline import Baseline
from driftgate.documents.figures import ABSENT, Figure, Figures, Row, Usage
from driftgate.gate.rates import rate_changes
from driftgate.wording import listed, share_move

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


def split_cost(metric: str, baseline: Baseline, figures: Figures) -> Iterator[str]:
    def ratio(name: str) -> float:
        before, after = (side.metrics.get(name, ABSENT).value for side in (baseline, figures))
        return after / before if before and after else 0

    per_call = ratio(_PER_CALL)
    if not per_call:
        return
    before, after = _Bill.of(baseline.breakdown), _Bill.of(figures.breakdown)
    factors = {"calls per request": ratio(metric) / per_call} if metric == _PER_REQUEST else {}
    if before.is_by_token and after.is_by_token:
        price = after.total("cost_usd") / after.tokens / (before.total("cost_usd") / before.tokens)
        factors |= {"tokens per call": per_call / price, "price per token": price}
    else:
        price = factors["cost per call"] = per_call
    causes = [*_price_causes(before, after)]
    if repriced := rate_changes(baseline.breakdown, figures.breakdown):
        causes.append(f"new rates for {listed(repriced, 2)}")
    line = ", ".join(f"{name} {_moved(factor)}" for name, factor in factors.items())
    yield f"{line} ({'; '.join(causes)})" if causes and abs(price - 1) >= _LEAST_FACTOR else line


def usage_move(before: Figure, after: Figure) -> Iterator[str]:
    """Spend that was not reported on one side looks like a change in cost."""
    if before.eligible and after.eligible:
        was, now = before.reporting / before.eligible, after.reporting / after.eligible
        if abs(now - was) >= _LEAST_SHARE_MOVE:
            yield f"calls that report all their usage went from {share_move(was, now)}"


def _moved(factor: float) -> str:
    return "unchanged" if abs(factor - 1) < _LEAST_FACTOR else f"{factor - 1:+.1%}"


def _price_causes(before: _Bill, after: _Bill) -> Iterator[str]:
    shares = {
        "cache hits": (before.cache_share, after.cache_share),
        "output's share of tokens": (before.output_share, after.output_share),
    }
    if after.by_model:
        grown = max(
            after.by_model, key=lambda name: after.call_share(name) - before.call_share(name)
        )
        shares = {
            f"calls to {grown!r}": (before.call_share(grown), after.call_share(grown))
        } | shares
    for name, (was, now) in shares.items():
        if abs(now - was) >= _LEAST_SHARE_MOVE:
            yield f"{name} {share_move(was, now)}"
