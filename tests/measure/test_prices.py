"""What calls cost, with the price libraries' own arithmetic as the reference."""

import genai_prices
import pytest

from driftgate.clock import to_datetime
from driftgate.config import Settings
from driftgate.documents.figures import Rates
from tests.support.calls import CACHE_READ, CACHE_WRITE, INPUT, call
from tests.support.spans import request, span

PRICES = {
    "house": {"input": 3, "output": 15, "cache_read": 0.3, "cache_write": 3.75},
    "gpt-4.1": {"input": 1, "output": 1},
    "free": {"input": 0, "output": 0},
    "house-stt": {"audio_minute": 0.6},
}


@pytest.fixture
def settings(store):
    return Settings(store=store, prices=PRICES, cost_attribute="app.cost")


@pytest.fixture
def priced(ingest, clock, show):
    def priced(*arguments, **fields):
        ingest.export(request([call(clock.now(), *arguments, **fields)]))
        return show()

    return priced


@pytest.mark.parametrize(
    ("model", "provider", "tokens", "read", "written"),
    [
        ("gpt-4o", "openai", 5000, 2048, 0),
        ("gpt-4o-2024-05-13", "openai.chat", 5000, 0, 0),
        ("gpt-4o-mini", "openai.responses", 5000, 1024, 0),
        ("gpt-4o-mini-2024-07-18", "127.0.0.1:8000", 5000, 1024, 0),
        ("claude-sonnet-4-5-20250929", "Anthropic", 5000, 3000, 1200),
        ("claude-sonnet-4-5", "anthropic.messages", 300_000, 100_000, 1200),
        ("gemini-2.5-pro", "gcp.gemini", 199_999, 0, 0),
        ("gemini-2.5-pro", "gcp.gemini", 200_000, 0, 0),
        ("gemini-2.5-pro", "gcp.gemini", 200_001, 50_000, 0),
    ],
)
def test_a_call_costs_what_the_library_says(priced, clock, model, provider, tokens, read, written):
    usage = genai_prices.Usage(
        input_tokens=tokens, output_tokens=700, cache_read_tokens=read, cache_write_tokens=written
    )
    price = genai_prices.calc_price(usage, model, genai_request_timestamp=to_datetime(clock.now()))
    attributes = {"gen_ai.provider.name": provider, CACHE_READ: read, CACHE_WRITE: written}
    cost = priced((tokens, 700), model, attributes).totals.cost_usd
    assert cost == pytest.approx(float(price.total_price), rel=1e-10)


def test_a_small_model_is_not_priced_as_the_one_whose_name_it_extends(priced):
    figures = priced((1_000_000, 0), "gpt-4o", {"gen_ai.response.model": "gpt-4o-mini-2024-07-18"})
    assert figures.totals.cost_usd == 0.15


@pytest.mark.parametrize(
    ("total", "read", "written"),
    [
        (INPUT, CACHE_READ, CACHE_WRITE),
        (INPUT, "gen_ai.usage.input_cached_tokens", "gen_ai.usage.cache_write.input_tokens"),
        (
            INPUT,
            "gen_ai.usage.details.cache_read_tokens",
            "gen_ai.usage.details.cache_write_tokens",
        ),
        (
            "gen_ai.usage.prompt_tokens",
            "gen_ai.usage.cache_read_input_tokens",
            "gen_ai.usage.cache_creation_input_tokens",
        ),
        (
            "llm.token_count.prompt",
            "llm.token_count.prompt_details.cache_read",
            "llm.token_count.prompt_details.cache_write",
        ),
        (
            "ai.usage.inputTokens",
            "ai.usage.inputTokenDetails.cacheReadTokens",
            "ai.usage.inputTokenDetails.cacheWriteTokens",
        ),
    ],
)
def test_cached_input_is_billed_once_under_every_spelling(priced, total, read, written):
    figures = priced(None, "house", {total: 130_213, read: 128_955, written: 1253})
    assert figures.totals.cost_usd == 0.04340025


def test_more_cache_than_input_means_that_input_left_it_out(priced):
    totals = priced((25, 0), "house", {CACHE_READ: 75}).totals
    assert (totals.input_tokens, totals.cost_usd) == (100, 0.0000975)


@pytest.mark.parametrize(
    ("model", "attributes", "cost", "origin"),
    [
        ("gpt-4.1-2025-04-14", {"operation.cost": 0.5}, 0.0011, "config"),
        ("free", {"operation.cost": 0.5}, 0, "config"),
        ("gpt-4o", {"operation.cost": 0.5}, 0.5, "span"),
        ("gpt-4o", {"operation.cost": 0.5, "app.cost": 0.25}, 0.25, "span"),
        ("unheard-of", {"llm.cost.total": 0.5}, 0.5, "span"),
        ("gpt-4o", {"gen_ai.usage.cost": 0.0}, 0.0035, "library"),
    ],
)
def test_the_config_outranks_the_span_and_then_the_library(priced, model, attributes, cost, origin):
    figures = priced((1000, 100), model, attributes)
    assert (figures.totals.cost_usd, figures.totals.unpriced_models) == (cost, [])
    assert [rates.origin for rates in figures.breakdown[0].usage.rates] == [origin]


def test_a_model_row_states_its_rates_as_the_config_does(priced):
    (rates,) = priced((1000, 100), "house").breakdown[0].usage.rates
    assert rates == Rates(origin="config", usd=PRICES["house"])


def test_a_model_without_a_price_is_named_and_never_free(priced):
    figures = priced((1000, 100), "unheard-of")
    assert (figures.totals.cost_usd, figures.totals.unpriced_models) == (None, ["unheard-of"])
    assert figures.metrics["cost_per_call_usd"].value is None


@pytest.mark.parametrize(
    ("operation", "model", "usage", "cost"),
    [
        ("tts", "tts-1", {"metrics.character_count": 2000}, 0.03),
        ("stt", "whisper-1", {"metrics.audio_seconds": 30.0}, 0.003),
        ("stt", "house-stt", {"metrics.audio_seconds": 30.0}, 0.3),
    ],
)
def test_speech_is_priced_by_the_character_or_minute(
    ingest, clock, show, operation, model, usage, cost
):
    attributes = {"gen_ai.operation.name": operation, "gen_ai.request.model": model, **usage}
    spoken = span(clock.now(), name=operation, attributes=attributes)
    ingest.export(request([spoken], scope="pipecat"))
    assert show().totals.cost_usd == pytest.approx(cost)


@pytest.mark.parametrize(
    ("asked", "served", "cost"),
    [
        ("gpt-4.1", "gpt-4o-mini", 0.15),
        ("gpt-4o-mini", "gpt-4.1-2025-04-14", 1),
        ("openai/gpt-4.1", None, 1),
        ("house", "gpt-4o-mini", 3),
    ],
)
def test_a_call_is_priced_as_the_model_that_answered(priced, asked, served, cost):
    figures = priced((1_000_000, 0), asked, {"gen_ai.response.model": served})
    assert figures.totals.cost_usd == cost


@pytest.mark.parametrize("asked", ["gpt-4o", "gpt-4.1"])
def test_a_fallback_to_a_model_without_a_price_names_that_model(priced, asked):
    totals = priced((1000, 100), asked, {"gen_ai.response.model": "unheard-of"}).totals
    assert (totals.cost_usd, totals.unpriced_models) == (None, ["unheard-of"])
