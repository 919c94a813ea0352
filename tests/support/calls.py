"""Spans of model calls."""

from tests.support.spans import span

INPUT, OUTPUT = "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"
CACHE_READ = "gen_ai.usage.cache_read.input_tokens"
CACHE_WRITE = "gen_ai.usage.cache_creation.input_tokens"
FIRST_TOKEN = "gen_ai.response.time_to_first_chunk"
IN_A_RUN = {"parent_span_id": b"some run"}


def call(end, tokens=(1000, 100), model="gpt-4o", attributes=None, *, ms=500.0, **fields):
    """A chat call, which is a request too unless `fields` gives it a parent."""
    described = {"gen_ai.operation.name": "chat", "gen_ai.request.model": model}
    described |= dict(zip((INPUT, OUTPUT), tokens or (), strict=False))
    return span(end, ms, f"chat {model}", attributes=described | (attributes or {}), **fields)
