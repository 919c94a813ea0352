import json
import logging

import httpx
import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from driftgate.clock import MINUTE
from driftgate.measure.names import step_name, templated, without_literals
from tests.support.calls import call
from tests.support.spans import key_values, request, span

MARKER = "my-secret-7f3a9"

# A span's name, whether it is of a database, and the step that the trace sample keeps.
TALKATIVE_NAMES = [
    (f"SELECT * FROM users WHERE name = '{MARKER}'", False, "SELECT users"),
    (f"select '{MARKER} from {MARKER}' from users", False, "select"),
    (f'/* {MARKER} */ UPDATE "shop"."users"\nSET name = "{MARKER}"', True, "UPDATE shop.users"),
    (f"INSERT INTO notes(body) VALUES ($${MARKER}$$)", False, "INSERT notes"),
    (f"GET {MARKER}", True, "GET"),
    (f"set session:{MARKER} {MARKER}", True, "set"),
    (f"GET /search?q={MARKER}", False, "GET /search"),
    (f"GET https://me:{MARKER}@example.com/a?key={MARKER}#{MARKER}", False, "GET example.com"),
]
TALKATIVE_STEPS = [
    (f"POST https://example.com/hooks/{MARKER}", False, "POST example.com"),
    (f"answer: {MARKER}", False, "answer"),
    (f"search(query={MARKER})", False, "search"),
    (f'lookup {{"name": "{MARKER}"}}', False, "lookup"),
    (f"mail {MARKER}@example.com", False, "mail"),
    (f"Why is {MARKER} not my password", False, "Why …"),
]
PLAIN_NAMES = [
    ("SELECT shop.items", True, "SELECT shop.items"),
    ("find users", True, "find users"),
    ("GET /orders/17", False, "GET /orders/{id}"),
    ("GET /users/:name", False, "GET /users/:name"),
    ("GET /users/{name}", False, "GET /users/{name}"),
    ("GET /blog/[slug]", False, "GET /blog/[slug]"),
    ("GET /items http send", False, "GET /items http send"),
    ("shop.Cart/AddItem", False, "shop.Cart/AddItem"),
    ("select plan from menu", False, "select plan from menu"),
    ("evaluator: {evaluator_name}", False, "evaluator: {evaluator_name}"),
]


@pytest.mark.parametrize(
    ("name", "of_database", "step"), [*TALKATIVE_NAMES, *TALKATIVE_STEPS, *PLAIN_NAMES]
)
def test_a_step_keeps_no_literals(name, of_database, step):
    assert step_name(without_literals(templated(name), of_database=of_database)) == step


def named_spans(now, names, **fields):
    return [
        span(now, name=name, attributes={"db.system": "any" if of_database else None}, **fields)
        for name, of_database, _ in names
    ]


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
    steps = named_spans(now, TALKATIVE_NAMES + TALKATIVE_STEPS, parent_span_id=b"some run")
    resource = {"process.command_line": MARKER, "k8s.pod.name": "listed-pod"}
    yield request([*named_spans(now, TALKATIVE_NAMES), *steps], resource=resource)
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
        assert [reply.status_code for reply in replies] == [200, 200, 200, 200, 200, 400]
        journalled = stored()
        clock.advance(MINUTE)
        upkeep.run()
        shown = http.get("/api/v1/figures", params={"project": "shop"})

    assert shown.json()["totals"]["spans"] == 4 + 2 * len(TALKATIVE_NAMES) + len(TALKATIVE_STEPS)
    assert b"listed-pod" in journalled
    for content in (journalled, stored(), shown.content):
        assert b"model-in-json" in content
        assert MARKER.encode() not in content
    assert MARKER not in caplog.text + "".join(capfd.readouterr())


def test_free_text_reaches_neither_a_baseline_nor_the_causes(days, ingest, clock):
    def send(version, ms):
        clock.advance(MINUTE)
        spans = []
        for _ in range(40):
            root = span(clock.now(), ms * 20)
            ids = {"trace_id": root.trace_id, "parent_span_id": root.span_id}
            steps = named_spans(clock.now(), TALKATIVE_NAMES + TALKATIVE_STEPS, **ids)
            steps[0].start_time_unix_nano = root.start_time_unix_nano
            spans += [root, *steps]
        ingest.export(request(spans, version=version, resource={"process.command_line": MARKER}))
        clock.advance(MINUTE)

    send("1", 10)
    pinned = days.pin()
    send("2", 30)
    result = days.check()
    assert result.causes[0].step == "SELECT users"
    assert "POST example.com" in repr(pinned)
    assert MARKER not in repr((pinned, result))
