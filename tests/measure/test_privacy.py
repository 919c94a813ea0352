import json
import logging

import httpx
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from driftgate.clock import MINUTE
from tests.support.calls import call
from tests.support.spans import key_values, request, span

MARKER = "my-secret-7f3a9"


def talkative_requests(now):
    keys = "gen_ai.input.messages gen_ai.output.messages gen_ai.prompt.0.content input.value"
    keys += " ai.prompt ai.response.text lk.user_input gen_ai.tool.call.arguments url.path"
    text = dict.fromkeys(keys.split(), MARKER)
    text["output.value"] = json.dumps({"content": MARKER})
    said = {"exception.message": MARKER, "exception.stacktrace": MARKER}
    noise = {
        "events": [
            Span.Event(name=name, time_unix_nano=now, attributes=key_values(said))
            for name in ("exception", "gen_ai.content.completion.chunk", MARKER)
        ],
        "status": Status(code=2, message=MARKER),
    }
    parameters = json.dumps({"model": "model-in-json", "messages": MARKER})
    for blob in (parameters, parameters[:-3]):
        in_json = {"openinference.span.kind": "LLM", "llm.invocation_parameters": blob}
        yield request([span(now, attributes=text | in_json, **noise)], scope="openinference")
    yield request([call(now, attributes=text, **noise), span(now, attributes=text, **noise)])
    yield request([call(now, attributes=text, start_time_unix_nano=0, **noise)])
    yield request([call(now, attributes=text, **noise)])[:-3]


def test_free_text_reaches_neither_the_store_nor_the_logs(
    server, upkeep, clock, tmp_path, caplog, capfd
):
    caplog.set_level(logging.DEBUG)

    def stored():
        files = sorted(tmp_path.glob("store.db*"))
        assert "store.db-wal" in [file.name for file in files]
        return b"".join(file.read_bytes() for file in files)

    with httpx.Client(base_url=server.url, trust_env=False, timeout=300) as http:
        headers = {"content-type": "application/x-protobuf"}
        replies = [
            http.post("/v1/traces", content=body, headers=headers)
            for body in talkative_requests(clock.now())
        ]
        assert [reply.status_code for reply in replies] == [200, 200, 200, 200, 400]
        journalled = stored()
        clock.advance(MINUTE)
        upkeep.run()
        shown = http.get("/api/v1/figures", params={"project": "shop"})

    assert shown.json()["totals"]["spans"] == 4
    for content in (journalled, stored(), shown.content):
        assert b"model-in-json" in content
        assert MARKER.encode() not in content
    assert MARKER not in caplog.text + "".join(capfd.readouterr())
