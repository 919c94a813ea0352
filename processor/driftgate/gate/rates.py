"""Whether cost moved because prices did."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from driftgate.documents.figures import Rates, Row
from driftgate.documents.result import Finding
from driftgate.wording import amount, listed


def rate_changes(pinned: Sequence[Row], current: Sequence[Row]) -> dict[str, str]:
    """How the rates differ, for each model that was priced on both sides."""
    before = {row.name: row.usage.rates for row in pinned if row.usage and row.usage.rates}
    return {
        row.name: _difference(before[row.name], row.usage.rates)
        for row in current
        if row.usage and row.usage.rates and row.name in before
        if _prices(before[row.name]) != _prices(row.usage.rates)
    }


def with_rate_changes(finding: Finding, changes: dict[str, str]) -> Finding:
    if not changes or finding.unit != "usd" or finding.status != "drift":
        return finding
    return replace(finding, reason=f"{finding.reason}, as rates changed for {listed(changes, 2)}")


def _prices(rates: Sequence[Rates]) -> set[object]:
    return {(each.above_input_tokens, frozenset(each.usd.items())) for each in rates}


def _difference(before: Sequence[Rates], after: Sequence[Rates]) -> str:
    old = next((each for each in before if each not in after), before[0])
    new = next((each for each in after if each not in before), after[0])
    origin = [f"priced by the {new.origin}, not the {old.origin}"] * (old.origin != new.origin)
    return ", ".join([*_moves(old, new), *origin]) or "other classes or tiers are priced"


def _moves(old: Rates, new: Rates) -> Iterator[str]:
    for usage, price in old.usd.items():
        if new.usd.get(usage, price) != price:
            yield f"{usage} {amount(price, 'usd')} to {amount(new.usd[usage], 'usd')}"
