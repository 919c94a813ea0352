"""A model's rates: from the config, else from the price libraries' bundled data."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from importlib import import_module
from typing import Any

from driftgate.measure.labels import Rates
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

    def rates(self, served: str, asked: str) -> Rates | None:
        """Those of the model that answered, which after a fallback is not the one asked for."""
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


def _configured_rates(price: Price) -> Rates:
    given = price.model_dump(exclude_none=True)
    prices = {usage: dollars / _MILLION for usage, dollars in given.items()}
    if prices.pop("audio_minute", None) is not None:
        prices["audio_seconds"] = given["audio_minute"] / 60
    return Rates("config", prices)


def as_quoted(prices: Mapping[str, float]) -> dict[str, float]:
    """Prices for one unit, in the config's terms: for a million, or for a minute of audio."""
    quoted = {usage: price * _MILLION for usage, price in prices.items()}
    if quoted.pop("audio_seconds", None) is not None:
        quoted["audio_minute"] = prices["audio_seconds"] * 60
    return quoted


def _spellings(model: str, provider: str) -> Iterator[tuple[str, str | None]]:
    """Providers come as `openai.chat`, `aws.bedrock`, `Anthropic`, or a proxy's address."""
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


def _library_rates(listed: Any) -> Rates | None:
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
    return Rates("library", prices_above(-1), tuple((n, prices_above(n)) for n in starts))
