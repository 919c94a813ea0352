"""What instrumentation libraries put on the wire, as data. A new library is an entry here."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from driftgate.measure.rows import EMBEDDING, LLM, REQUEST, STT, TOOL, TTS, TURN, UNTIMED
from driftgate.otlp.keys import IN_EXCEPTION, IN_RESOURCE, IN_SCOPE, IN_SPAN, IN_STATUS, Marker

_MS_PER_SECOND = 1000.0

LABELS = {
    "operation": ["gen_ai.operation.name", "llm.request.type"],
    "role": ["openinference.span.kind", "traceloop.span.kind"],
    "request_model": ["gen_ai.request.model", "llm.request.model_name", "ai.model.id"],
    "response_model": [
        "gen_ai.response.model",
        "ai.response.model",
        "llm.model_name",
        "embedding.model_name",
    ],
    "provider": [
        "gen_ai.provider.name",
        "gen_ai.system",
        "llm.provider",
        "llm.system",
        "ai.model.provider",
    ],
}

# The labels that become part of an operation's or a tool's name. Their ids are replaced.
NAMES = {
    "route": ["http.route"],
    "agent": ["gen_ai.agent.name", "ai.telemetry.functionId"],
    "tool": ["gen_ai.tool.name", "tool.name", "ai.toolCall.name", "lk.function_tool.name"],
}

FLAGS = {
    "user_turn": ["lk.generation_id", "lk.user_input", "lk.pii.user_input"],
    "follow_up": ["lk.parent_generation_id"],
    "realtime": ["lk.realtime_model_metrics"],
    "database": ["db.system.name", "db.system"],
    "suite": ["test.suite.name", "pytest.span_type"],
}

CASES = [
    "test.case.name",
    "gen_ai.evaluation.case.name",
    "langfuse.experiment.item.id",
    "pytest.nodeid",
    "promptfoo.test.index",
]
"""The keys that name a case."""

PATHS = {"probe": ["http.route", "url.path", "http.target"]}

BARE_METHOD = r"(?:HTTP )?(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|CONNECT|TRACE|QUERY)|(HTTP)"
"""The name of an HTTP span that does not say its route."""

# A span's marks. MARKERS sets all but the last, which comes from the span's ancestors.
HAS_CODE = 1
SERVER_FAULT = 2
CALLER_FAULT = 4
OPEN_ENDED = 8  # It lasts as long as a connection or a poll.
PAUSED = 16  # It stopped to wait for a person.
SAMPLER = 32  # A tail sampler kept it.
NESTED = 64

# In the order of their numbers. The server's faults are those of OpenTelemetry's conventions.
_GRPC_CODES = {
    "OK": 0,
    "CANCELLED": CALLER_FAULT,
    "UNKNOWN": SERVER_FAULT,
    "INVALID_ARGUMENT": CALLER_FAULT,
    "DEADLINE_EXCEEDED": SERVER_FAULT,
    "NOT_FOUND": CALLER_FAULT,
    "ALREADY_EXISTS": CALLER_FAULT,
    "PERMISSION_DENIED": CALLER_FAULT,
    "RESOURCE_EXHAUSTED": CALLER_FAULT,
    "FAILED_PRECONDITION": CALLER_FAULT,
    "ABORTED": CALLER_FAULT,
    "OUT_OF_RANGE": CALLER_FAULT,
    "UNIMPLEMENTED": SERVER_FAULT,
    "INTERNAL": SERVER_FAULT,
    "UNAVAILABLE": SERVER_FAULT,
    "DATA_LOSS": SERVER_FAULT,
    "UNAUTHENTICATED": CALLER_FAULT,
}
_RPC_VALUES: dict[str | int, int] = {
    spelling: marks
    for number, (name, marks) in enumerate(_GRPC_CODES.items())
    for spelling in (number, name, name.lower(), name.title().replace("_", ""))
}
_SAMPLER_KEYS = [f"tailsampling.{key}" for key in ("policy", "composite_policy", "cached_decision")]


def _marking(marks: int, *values: str | int) -> dict[str | int, int]:
    return dict.fromkeys(values, marks)


MARKERS = (
    Marker(
        {IN_SPAN: ["http.response.status_code", "http.status_code"]},
        _marking(OPEN_ENDED, 101)
        | _marking(CALLER_FAULT, *range(400, 500))
        | _marking(SERVER_FAULT, *range(500, 600)),
        always=HAS_CODE,
    ),
    Marker(
        {
            IN_SPAN: [
                "rpc.response.status_code",
                "rpc.grpc.status_code",
                "rpc.connect_rpc.error_code",
                "grpc.status_code",
            ]
        },
        _RPC_VALUES | _marking(CALLER_FAULT, "canceled", "Canceled"),
        always=HAS_CODE,
    ),
    Marker(
        {
            IN_SPAN: [
                "url.scheme",
                "http.scheme",
                "network.protocol.name",
                "http.request.header.upgrade",
                "http.request.header.accept",
                "http.response.header.content-type",
                "http.response.header.content_type",
            ]
        },
        _marking(OPEN_ENDED, "ws", "wss", "websocket", "WebSocket", "text/event-stream"),
    ),
    Marker(
        {IN_SPAN: ["messaging.operation.type", "messaging.operation.name", "messaging.operation"]},
        _marking(OPEN_ENDED, "receive", "poll"),
    ),
    # LangGraph and pydantic-ai raise these to stop a run until a person answers.
    Marker(
        {IN_EXCEPTION: ["exception.type"], IN_SPAN: ["error.type"], IN_STATUS: [""]},
        _marking(PAUSED, "GraphInterrupt", "NodeInterrupt", "ApprovalRequired"),
    ),
    # The Collector's tail_sampling processor puts these on the scope. Others may move them.
    Marker(dict.fromkeys((IN_SCOPE, IN_RESOURCE, IN_SPAN), _SAMPLER_KEYS), always=SAMPLER),
)


def _counts(*keys: str) -> dict[str, float]:
    return dict.fromkeys(keys, 1.0)


# One number often stands under several keys: the first one found is taken, never their sum.
NUMBERS = {
    "input": _counts(
        "gen_ai.usage.input_tokens",
        "gen_ai.usage.prompt_tokens",
        "llm.token_count.prompt",
        "ai.usage.inputTokens",
        "ai.usage.promptTokens",
        "ai.usage.tokens",
    ),
    "output": _counts(
        "gen_ai.usage.output_tokens",
        "gen_ai.usage.completion_tokens",
        "llm.token_count.completion",
        "ai.usage.outputTokens",
        "ai.usage.completionTokens",
    ),
    "cache_read": _counts(
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "gen_ai.usage.input_cached_tokens",
        "gen_ai.usage.details.cache_read_tokens",
        "gen_ai.usage.details.cache_read_input_tokens",
        "llm.token_count.prompt_details.cache_read",
        "ai.usage.inputTokenDetails.cacheReadTokens",
        "ai.usage.cachedInputTokens",
    ),
    "cache_write": _counts(
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "gen_ai.usage.details.cache_write_tokens",
        "gen_ai.usage.details.cache_creation_input_tokens",
        "llm.token_count.prompt_details.cache_write",
        "ai.usage.inputTokenDetails.cacheWriteTokens",
    ),
    "audio_input": _counts(
        "gen_ai.usage.audio.input_tokens",
        "gen_ai.usage.input_audio_tokens",
        "gen_ai.usage.details.input_audio_tokens",
        "llm.token_count.prompt_details.audio",
    ),
    "audio_output": _counts(
        "gen_ai.usage.audio.output_tokens",
        "gen_ai.usage.output_audio_tokens",
        "gen_ai.usage.details.output_audio_tokens",
        "llm.token_count.completion_details.audio",
    ),
    "audio_cache_read": _counts("gen_ai.usage.audio.cache_read.input_tokens"),
    "characters": _counts("metrics.character_count"),
    "audio_seconds": _counts("metrics.audio_seconds"),
    "first_token_ms": {
        "gen_ai.response.time_to_first_chunk": _MS_PER_SECOND,
        "gen_ai.client.operation.time_to_first_chunk": _MS_PER_SECOND,
        "ai.response.msToFirstChunk": 1.0,
        "metrics.ttfb": _MS_PER_SECOND,
    },
    "transcription_ms": {"lk.transcription_delay": _MS_PER_SECOND},
    "response_ms": {
        "turn.user_bot_latency_seconds": _MS_PER_SECOND,
        "lk.e2e_latency": _MS_PER_SECOND,
    },
    "reported_cost": _counts("operation.cost", "llm.cost.total", "gen_ai.usage.cost"),
    "tool_failed": _counts("lk.function_tool.is_error"),
}

TEXTS = {
    "response_id": ["gen_ai.response.id", "ai.response.id"],
    "reply": ["output.value"],  # only for an id at the head of its JSON
    "json": [
        "lk.llm_metrics",
        "lk.tts_metrics",
        "lk.realtime_model_metrics",
        "llm.invocation_parameters",
        "embedding.invocation_parameters",
    ],
}

EVENTS = {
    "first_token_at": [
        "gen_ai.content.completion.chunk",
        "llm.content.completion.chunk",
        "First Token Stream Event",
        "ai.stream.firstChunk",
    ]
}


@dataclass(frozen=True)
class JsonFields:
    """Dotted paths into a span's JSON attribute. Reading it costs Python work for that span."""

    labels: Mapping[str, str]
    numbers: Mapping[str, tuple[str, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class SpanPattern:
    """Gives `flags` to a span whose facts each match a regular expression in full.

    The facts are the labels, names and flags above, and `scope`, `name`, `kind`, `root` and `case`.
    One that a span lacks is the empty string.
    """

    flags: int
    when: Mapping[str, str]
    json: JsonFields | None = None
    input_excludes_cache: bool = False
    is_guess: bool = False
    """Whether a run could match too. Such a span is not a call if it is the parent of one."""


_ANY, _NONE = ".+", ""
_LIVEKIT, _PIPECAT = r"livekit[-.]agents.*", r"pipecat(\..*)?"
_LIVEKIT_MODEL = {"request_model": "metadata.model_name", "provider": "metadata.model_provider"}
_LIVEKIT_LLM = JsonFields(
    _LIVEKIT_MODEL,
    {
        "first_token_ms": ("ttft", _MS_PER_SECOND),
        "input": ("prompt_tokens", 1),
        "output": ("completion_tokens", 1),
        "cache_read": ("prompt_cached_tokens", 1),
        "cache_write": ("cache_creation_tokens", 1),
    },
)
_LIVEKIT_REALTIME = JsonFields(
    _LIVEKIT_MODEL,
    {
        "first_token_ms": ("ttft", _MS_PER_SECOND),
        "input": ("input_tokens", 1),
        "output": ("output_tokens", 1),
        "cache_read": ("input_token_details.cached_tokens", 1),
        "audio_input": ("input_token_details.audio_tokens", 1),
        "audio_output": ("output_token_details.audio_tokens", 1),
        "audio_cache_read": ("input_token_details.cached_tokens_details.audio_tokens", 1),
    },
)
_LIVEKIT_TTS = JsonFields(
    _LIVEKIT_MODEL,
    {
        "first_token_ms": ("ttfb", _MS_PER_SECOND),
        "characters": ("characters_count", 1),
        "audio_seconds": ("audio_duration", 1),
        "input": ("input_tokens", 1),
        "output": ("output_tokens", 1),
    },
)

# The first pattern that matches says what a span does. Runs and steps get no flags, so the tokens
# that they repeat from their calls are never read. Stored labels hold these names: add patterns
# anywhere, but rename one only with a migration.
ROLES = {
    "livekit-llm": SpanPattern(LLM, {"scope": _LIVEKIT, "name": "llm_request"}, _LIVEKIT_LLM),
    "livekit-realtime": SpanPattern(LLM, {"scope": _LIVEKIT, "realtime": _ANY}, _LIVEKIT_REALTIME),
    "livekit-tts": SpanPattern(TTS, {"scope": _LIVEKIT, "name": "tts_request"}, _LIVEKIT_TTS),
    "livekit-stt": SpanPattern(STT, {"scope": _LIVEKIT, "name": "user_turn"}),
    "livekit-tool": SpanPattern(TOOL, {"scope": _LIVEKIT, "name": "function_tool"}),
    "livekit-other": SpanPattern(0, {"scope": _LIVEKIT}),
    "pipecat-anthropic": SpanPattern(
        LLM,
        {"scope": _PIPECAT, "operation": "chat", "provider": "(?i)anthropic"},
        input_excludes_cache=True,
    ),
    "pipecat-llm": SpanPattern(LLM, {"scope": _PIPECAT, "name": "llm_response"}),
    "vercel-llm": SpanPattern(LLM, {"name": r"ai\.\w+\.do(Generate|Stream|Embed)( .*)?"}),
    "openinference-json-model": SpanPattern(
        LLM,
        {"role": "LLM|EMBEDDING", "request_model": _NONE, "response_model": _NONE},
        JsonFields({"request_model": "model"}),
    ),
    "openinference-llm": SpanPattern(LLM, {"role": "LLM|EMBEDDING"}),
    "tool-role": SpanPattern(TOOL, {"role": "TOOL|tool"}),
    "run-role": SpanPattern(0, {"role": "CHAIN|AGENT|workflow|agent"}),
    "genai-llm": SpanPattern(
        LLM, {"operation": "chat|generate_content|(text_)?completion|embeddings?"}
    ),
    "genai-stt": SpanPattern(STT, {"operation": "stt"}),
    "genai-tts": SpanPattern(TTS, {"operation": "tts"}),
    "genai-named-tool": SpanPattern(TOOL, {"operation": "execute_tool|", "tool": _ANY}),
    "genai-tool": SpanPattern(TOOL, {"operation": "execute_tool"}),
    "vercel-other": SpanPattern(0, {"name": r"ai\..*"}),
    # The GenAI conventions, from before they had an operation name.
    "genai-early-llm": SpanPattern(
        LLM,
        {"operation": _NONE, "request_model": _ANY, "agent": _NONE, "kind": "client|internal"},
        is_guess=True,
    ),
}

# Which LLM calls are not expected to report output tokens.
EMBEDDINGS = (
    SpanPattern(EMBEDDING, {"role": "EMBEDDING"}),
    SpanPattern(EMBEDDING, {"operation": "embeddings?"}),
    SpanPattern(EMBEDDING, {"name": "(?i).*embed.*"}),
    SpanPattern(EMBEDDING, {"request_model": "(?i).*embed.*"}),
)

# The first pattern that matches says whether a span is a request.
REQUESTS = (
    SpanPattern(
        REQUEST | TURN,
        {"scope": _LIVEKIT, "name": "agent_turn", "user_turn": _ANY, "follow_up": _NONE},
    ),
    SpanPattern(REQUEST | TURN, {"scope": _PIPECAT, "name": "turn"}),
    SpanPattern(0, {"probe": _ANY}),
    SpanPattern(0, {"case": _ANY, "name": r"\{case\}::(setup|call|teardown)"}),
    SpanPattern(REQUEST, {"case": _ANY}),
    SpanPattern(0, {"scope": f"{_LIVEKIT}|{_PIPECAT}|pytest-opentelemetry"}),
    SpanPattern(REQUEST, {"root": _ANY}),
    SpanPattern(REQUEST, {"kind": "server|consumer"}),
)

# Requests that only their name shows to be a connection or a poll. MARKERS finds the others.
WAITS = (
    SpanPattern(UNTIMED, {"name": "(?i)(wss?|websocket)( /.*)?"}),
    SpanPattern(UNTIMED, {"kind": "consumer", "name": r"(receive|poll)( \S+)?|\S+ receive"}),
)

TRUSTED_SCOPES = (r"com\.anthropic\.sdk\..*", r"opentelemetry\.instrumentation\.genai\..*")
"""Whose numbers win when copies of a call disagree: those closest to the provider, best first."""
