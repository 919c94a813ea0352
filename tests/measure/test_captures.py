"""Real libraries' exports, against what the mock provider that they called counted."""

import gzip
import json
import random
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from driftgate.clock import SECOND
from driftgate.documents.requests import Selection
from driftgate.otlp.from_json import json_to_protobuf

FOLDER = Path(__file__).parent / "captures"
CAPTURES = json.loads((FOLDER / "expected.json").read_text())["captures"]
TOKENS = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens")
NO_FIRST_TOKEN = {
    "openinference_langchain",
    "openllmetry_anthropic_2025",
    "otel_openai_v2",
    "pydantic_ai_v1",
}


def batches(name):
    lines = gzip.decompress((FOLDER / f"{name}.jsonl.gz").read_bytes()).splitlines()
    return [json_to_protobuf(line) for line in lines]


def single_spans(name):
    for batch in batches(name):
        for group in ExportTraceServiceRequest.FromString(batch).resource_spans:
            for scoped in group.scope_spans:
                for span in scoped.spans:
                    message = ExportTraceServiceRequest()
                    alone = message.resource_spans.add(resource=group.resource)
                    alone.scope_spans.add(scope=scoped.scope, spans=[span])
                    yield span.end_time_unix_nano, message.SerializeToString()


@pytest.fixture(params=["as recorded", "shuffled"])
def figures(request, name, clock, ingest, upkeep, service):
    spans = list(single_spans(name))
    clock.instant = max(end for end, _ in spans) + SECOND
    if request.param == "as recorded":
        for batch in batches(name):
            ingest.export(batch)
    else:
        random.Random(name).shuffle(spans)
        for sent, (_, message) in enumerate(spans):
            ingest.export(message)
            clock.advance(9 * SECOND / len(spans))
            if sent % 5 == 0:
                upkeep.run()
    (project,) = service.projects()
    selection = Selection(project=project.project, period="all")
    at_once = service.figures(selection)
    clock.advance(30 * SECOND)
    upkeep.run()
    folded = service.figures(selection)
    assert folded.totals == at_once.totals
    return folded


@pytest.mark.parametrize("name", CAPTURES)
def test_a_capture_gives_what_the_provider_counted(name, figures):
    capture = CAPTURES[name]
    differs = capture.get("wire_differs", {})
    truth, totals = capture["truth"] | differs, figures.totals
    probes = sum(line.startswith("/health ") for line in truth.get("requests", []))

    assert totals.spans == capture["spans"]
    assert totals.requests == truth["top_level_runs"] - probes
    assert (totals.llm_calls, totals.llm_errors) == (truth["model_calls"], truth["failed_calls"])
    assert (totals.stt_calls, totals.tts_calls) == (
        truth.get("stt_calls", 0),
        truth.get("tts_calls", 0),
    )
    assert [getattr(totals, key) for key in TOKENS] == [truth.get(key, 0) for key in TOKENS]
    assert totals.unpriced_models == []

    models = {row.name: row.usage for row in figures.breakdown if "llm_error_rate" in row.metrics}
    assert sorted(models) == truth["models"]
    for model, expected in truth.get("by_model", {}).items():
        usage = models[model]
        found = {"model_calls": usage.calls, "failed_calls": usage.errors}
        found |= {key: getattr(usage, key) for key in TOKENS}
        for key in found.keys() - differs.keys():
            assert found[key] == expected[key], (model, key)
        assert usage.cost_usd > 0

    if "http_5xx" in truth:
        assert figures.metrics["error_rate"].value == truth["http_5xx"] / totals.requests
    else:
        assert_first_tokens(name, truth, figures)
    if "conversations" in truth:
        assert_voice_timings(name, figures)
        spend = {row.name: row.usage.cost_usd for row in figures.breakdown if row.usage}
        assert spend["tts-1"] == pytest.approx(truth["tts_characters"] * 15 / 1e6)
        if seconds := truth["stt_audio_seconds"]:
            assert spend["whisper-1"] == pytest.approx(seconds * 0.006 / 60)


@pytest.mark.parametrize(
    ("name", "dropped", "differs"),
    [
        ("stacked_langchain_openinference_openai", "openinference.instrumentation.langchain", {}),
        ("stacked_openinference_anthropic_sdk", "com.anthropic.sdk.python", {}),
        ("stacked_openllmetry_anthropic_sdk", "com.anthropic.sdk.python", {"output_tokens": 899}),
        ("stacked_pydantic_ai_openinference", "pydantic-ai", {}),
    ],
)
def test_one_layer_of_a_stack_gives_the_same_calls(name, dropped, differs, clock, ingest, service):
    spans = list(single_spans(name))
    clock.instant = max(end for end, _ in spans) + SECOND
    for _, message in spans:
        (group,) = ExportTraceServiceRequest.FromString(message).resource_spans
        if group.scope_spans[0].scope.name != dropped:
            ingest.export(message)
    figures = service.figures(Selection(project=service.projects()[0].project))
    truth, totals = CAPTURES[name]["truth"] | differs, figures.totals

    assert totals.spans < len(spans)
    assert (totals.llm_calls, totals.llm_errors) == (truth["model_calls"], truth["failed_calls"])
    assert [getattr(totals, key) for key in TOKENS] == [truth[key] for key in TOKENS]
    assert [row.name for row in figures.breakdown if row.usage] == truth["models"]


def assert_first_tokens(name, truth, figures):
    """The mock's first chunk comes after 200 ms, and its last after 350 ms."""
    if name in NO_FIRST_TOKEN:
        assert figures.metrics["llm_ttft_p95_ms"].value is None
        return
    times = sorted(centroid.m for centroid in figures.sketches["llm_ttft"].centroids)
    assert 0 < len(times) <= truth["streamed_calls"]
    assert 200 <= times[len(times) // 2] < 350, times


def assert_voice_timings(name, figures):
    metrics = figures.metrics
    assert "latency_p50_ms" not in metrics
    assert 100 <= metrics["tts_ttfb_p95_ms"].value < 350
    assert 120 <= metrics["stt_ttfb_p95_ms"].value < 1000
    if name != "livekit_agents_v1_3":
        assert 420 <= metrics["response_speed_p50_ms"].value < 2000
