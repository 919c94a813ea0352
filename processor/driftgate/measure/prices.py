"""Finds a model's prices in the config or the bundled lists, and works out what calls cost."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np

from driftgate.kernels.compiling import Array, kernel
from driftgate.kernels.hashing import numbered
from driftgate.measure.labels import UnitPrices
from driftgate.measure.rows import USAGE
from driftgate.measure.settings import Price

_MILLION = 1e6
_TOKENS = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cache_read": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "audio_input": "input_audio_mtok",
    "audio_output": "output_audio_mtok",
    "audio_cache_read": "cache_audio_read_mtok",
}
# For each class of usage: a library's field, and how many units that field prices.
_LIBRARY_FIELDS = [
    *((usage, name, _MILLION) for usage, name in _TOKENS.items()),
    ("characters", "input_kchars", 1e3),
    ("audio_seconds", "input_audio_kseconds", 1e3),
    ("audio_seconds", "output_audio_kseconds", 1e3),
    ("call", "requests_kcount", 1e3),
]
_DATE = re.compile(r"[-@](20\d\d-\d\d-\d\d|20\d{6})$")
# Models that the libraries cannot place by their name alone.
_USUAL_PROVIDERS = {"text-embedding-": "openai"}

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


def undated(model: str) -> str:
    return _DATE.sub("", model)


def plain_name(model: str) -> str:
    """Without its vendor and date, on which instrumentations differ."""
    return undated(model.rpartition("/")[2]).lower()


@dataclass(frozen=True)
class Pricing:
    configured: Mapping[str, Price]
    provider: str
    at: datetime
    speech: bool

    def rates(self, served: str, asked: str) -> UnitPrices | None:
        """The prices of the model that answered, which may be a fallback for the one asked for."""
        answering, wanted = self._listed(served), self._listed(asked)
        is_same = plain_name(served) == plain_name(asked) or answering is wanted
        # A name that no price list knows is the user's own, for a deployment or a route.
        for model in (served, asked) if is_same or wanted is None else (served,):
            bare = model.rpartition("/")[2]
            for name in (model, undated(model), bare, undated(bare)):
                if name in self.configured:
                    return _configured_rates(self.configured[name])
        listed = answering or (wanted if is_same else None)
        return listed and _library_rates(listed.get_prices(self.at))

    def _listed(self, model: str) -> Any:
        names = (model, undated(model))
        found = (_library_model(name, self.provider, self.speech) for name in names)
        return next(filter(None, found), None)


def _configured_rates(price: Price) -> UnitPrices:
    given = price.model_dump(exclude_none=True)
    prices = {usage: dollars / _MILLION for usage, dollars in given.items()}
    if prices.pop("audio_minute", None) is not None:
        prices["audio_seconds"] = given["audio_minute"] / 60
    return UnitPrices("config", prices)


def as_quoted(prices: Mapping[str, float]) -> dict[str, float]:
    """Prices for one unit, in the config's terms: for a million, or for a minute of audio."""
    quoted = {usage: price * _MILLION for usage, price in prices.items()}
    if quoted.pop("audio_seconds", None) is not None:
        quoted["audio_minute"] = prices["audio_seconds"] * 60
    return quoted


def _spellings(model: str, provider: str) -> Iterator[tuple[str, str | None]]:
    """Yields the model and provider names to look up, most specific first.

    Providers come as `openai.chat`, `aws.bedrock`, `Anthropic`, or a proxy's address.
    """
    for candidate in (provider, provider.partition(".")[0]):
        if candidate:
            yield model, candidate.lower()
    yield model, None
    vendor, _, bare = model.partition("/")
    if bare:
        yield bare, vendor
        yield bare, None
    for prefix, usual in _USUAL_PROVIDERS.items():
        if model.startswith(prefix):
            yield model, usual


@lru_cache(maxsize=4096)
def _library_model(name: str, provider: str, speech: bool) -> Any:
    # Imported on first use: a service that calls no model need not hold the price lists.
    library = import_module(f"{'voice' if speech else 'genai'}_prices.data_snapshot")
    # A snapshot remembers every name that it was asked for, so each lookup gets its own.
    catalogue = library.DataSnapshot(library.get_snapshot().providers, from_auto_update=False)
    for model, provider_id in _spellings(name, provider):
        try:
            return catalogue.find_provider_model(model, None, provider_id, None)[1]
        except LookupError:
            continue
    return None


def _library_rates(listed: Any) -> UnitPrices | None:
    fields = [
        (usage, price, units)
        for usage, name, units in _LIBRARY_FIELDS
        if (price := vars(listed).get(name)) is not None
    ]

    def prices_above(tokens: int) -> dict[str, float]:
        prices = {}
        for usage, price, units in fields:
            reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= tokens]
            prices[usage] = float([getattr(price, "base", price), *reached][-1]) / units
        return prices

    if not fields:
        return None
    starts = sorted({tier.start for _, price, _ in fields for tier in getattr(price, "tiers", ())})
    return UnitPrices("library", prices_above(-1), tuple((n, prices_above(n)) for n in starts))


def _rate(prices: dict[str, float], usage: str) -> float:
    if usage not in prices and usage in _CONTAINED_IN:
        return _rate(prices, _CONTAINED_IN[usage])
    return prices.get(usage, np.nan)


def call_costs(calls: Array, rates_of_call: Array, rates: Sequence[UnitPrices | None]) -> Array:
    """Each call's cost: at configured prices, else as reported, else at listed prices, else NaN."""
    tiers: list[list[float]] = []
    first_tier = [0]
    # Many labels share one object, whose rows are then made once.
    shared = {id(entry): entry for entry in rates}
    number_of_rates, _ = numbered(list(map(id, rates)))
    for entry in shared.values():
        if entry is not None:
            tiers += (
                [*(_rate(prices, usage) for usage in _CLASSES), start, entry.origin == "config"]
                for start, prices in ((-1, entry.prices), *entry.tiers)
            )
        first_tier.append(len(tiers))
    table = np.array(tiers, np.float64).reshape(-1, _CONFIGURED + 1)
    costs = np.empty(len(calls))
    _price(calls, number_of_rates[rates_of_call], np.array(first_tier), table, costs)
    return costs


@kernel
def _at_rates(usage: Array, rate: Array) -> float:
    """One call's cost. It is NaN, and not zero, if nothing that the call used has a price."""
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
