"""What calls cost, from their usage and the rates in their labels."""

from collections.abc import Sequence

import numpy as np

from driftgate.kernels.compiling import Array, kernel
from driftgate.measure.labels import Rates
from driftgate.measure.rows import USAGE

_CLASSES = (*USAGE, "call")
_INPUT, _OUTPUT, _READ, _WRITE, _AUDIO_IN, _AUDIO_OUT, _AUDIO_READ = range(7)
_CHARACTERS, _SECONDS, _CALL, _THRESHOLD, _CONFIGURED = range(7, 12)

# A class without a rate of its own is billed as the class that contains it.
_CONTAINED_IN = {
    "cache_read": "input",
    "cache_write": "input",
    "audio_input": "input",
    "audio_output": "output",
    "audio_cache_read": "cache_read",
}


def _rate(prices: dict[str, float], usage: str) -> float:
    if usage not in prices and usage in _CONTAINED_IN:
        return _rate(prices, _CONTAINED_IN[usage])
    return prices.get(usage, np.nan)


def call_costs(calls: Array, rates_of_call: Array, rates: Sequence[Rates | None]) -> Array:
    """Dollars: at configured rates, else as the span says, else at library rates, else NaN."""
    tiers: list[list[float]] = []
    first_tier = [0]
    for entry in rates:
        if entry is not None:
            tiers += (
                [*(_rate(prices, usage) for usage in _CLASSES), start, entry.origin == "config"]
                for start, prices in ((-1, entry.prices), *entry.tiers)
            )
        first_tier.append(len(tiers))
    table = np.array(tiers, np.float64).reshape(-1, _CONFIGURED + 1)
    costs = np.empty(len(calls))
    _price(calls, rates_of_call, np.array(first_tier), table, costs)
    return costs


@kernel
def _at_rates(usage: Array, rate: Array) -> float:
    """NaN unless a rate applies to something that was used: no price is not a price of zero."""
    audio_read = min(usage[_AUDIO_READ], usage[_READ])
    audio_input = usage[_AUDIO_IN] - min(audio_read, usage[_AUDIO_IN])
    billed = (
        usage[_INPUT] - usage[_READ] - usage[_WRITE] - audio_input,
        usage[_OUTPUT] - usage[_AUDIO_OUT],
        usage[_READ] - audio_read,
        usage[_WRITE],
        audio_input,
        usage[_AUDIO_OUT],
        audio_read,
        usage[_CHARACTERS],
        usage[_SECONDS],
        np.float32(1),
    )
    total, priced = 0.0, False
    for index in range(_CALL + 1):
        if billed[index] > 0 and not np.isnan(rate[index]):
            total += billed[index] * rate[index]
            priced = True
    return total if priced else np.nan


@kernel
def _price(calls: Array, rates: Array, first_tier: Array, table: Array, costs: Array) -> None:
    for call in range(len(costs)):
        usage, reported = calls[call]["usage"], calls[call]["reported_cost"]
        costs[call] = reported
        tier, end = first_tier[rates[call]], first_tier[rates[call] + 1]
        if tier == end or np.isnan(usage[_INPUT]):
            continue
        while tier + 1 < end and usage[_INPUT] > table[tier + 1, _THRESHOLD]:
            tier += 1
        if table[tier, _CONFIGURED] or np.isnan(reported):
            cost = _at_rates(usage, table[tier])
            costs[call] = reported if np.isnan(cost) else cost
