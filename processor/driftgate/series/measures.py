"""The measures that are tallied from rows. Buckets store their codes, so never reuse a code."""

from dataclasses import dataclass

from driftgate.documents.figures import Dimension
from driftgate.measure.rows import (
    ANSWERED,
    CALL,
    CLIENT_ERROR,
    CUSTOM,
    EMBEDDING,
    FAILED,
    LLM,
    REQUEST,
    STT,
    TAIL_SAMPLED,
    TOOL,
    TTS,
    TURN,
    UNTIMED,
)

EVERY_ROW = 0
_NO_LATENCY = FAILED | CLIENT_ERROR | UNTIMED | TURN


@dataclass(frozen=True)
class Measure:
    """Tallies `column` over the rows that have any flag of `of` and none of `unless`.

    A row whose value is NaN was eligible to report the measure, and did not.
    """

    code: int
    name: str
    dimension: Dimension | None
    column: str
    of: int
    unless: int = FAILED
    sketched: bool = False


SPANS = Measure(0, "spans", None, "one", EVERY_ROW, unless=CUSTOM)
COST = Measure(15, "cost", "model", "cost", CALL)
COST_FROM_SPAN = Measure(16, "cost_from_span", "model", "cost_from_span", CALL)
USER_DEFINED = Measure(21, "", None, "value", CUSTOM, sketched=True)  # named by its label

MEASURES = (
    SPANS,
    Measure(1, "failed", "operation", "failed", REQUEST, unless=0),
    Measure(2, "latency", "operation", "value", REQUEST, unless=_NO_LATENCY, sketched=True),
    Measure(3, "response_speed", "operation", "value", TURN, sketched=True),
    Measure(4, "failed", "tool", "failed", TOOL, unless=0),
    Measure(5, "latency", "tool", "value", TOOL, sketched=True),
    Measure(6, "llm_failed", "model", "failed", LLM, unless=0),
    Measure(7, "llm_latency", "model", "duration_ms", LLM, sketched=True),
    Measure(8, "llm_ttft", "model", "first_token_ms", LLM, sketched=True),
    Measure(9, "tts_ttfb", "model", "first_token_ms", TTS, sketched=True),
    Measure(10, "stt_ttfb", "model", "first_token_ms", STT, sketched=True),
    Measure(11, "input_tokens", "model", "input", LLM),
    Measure(12, "output_tokens", "model", "output", LLM, unless=FAILED | EMBEDDING),
    Measure(13, "cached_tokens", "model", "cache_read", LLM),
    Measure(14, "cache_write_tokens", "model", "cache_write", LLM),
    COST,
    COST_FROM_SPAN,
    Measure(17, "failed_cost", "model", "failed_cost", CALL, unless=0),
    Measure(18, "unpriced", "model", "unpriced", CALL, unless=0),
    Measure(19, "stt_failed", "model", "failed", STT, unless=0),
    Measure(20, "tts_failed", "model", "failed", TTS, unless=0),
    USER_DEFINED,
    Measure(22, "half_priced", "model", "half_priced", LLM),
    Measure(23, "client_error", "operation", "client_error", ANSWERED, unless=0),
    Measure(24, "tail_sampled", None, "one", TAIL_SAMPLED, unless=0),
)

BY_CODE = {measure.code: measure for measure in MEASURES}
