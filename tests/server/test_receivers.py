import gzip
import json
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing

import grpc
import httpx
import pytest
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from driftgate.clock import Clock
from driftgate.ingest.grpc_calls import MAX_OPEN_CALLS
from driftgate.ingest.grpc_receiver import grpc_receiver
from driftgate.store.database import Database
from tests.support.grpcio import on_both_receivers
from tests.support.reading import span_count
from tests.support.server import serving
from tests.support.spans import request, span

EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
PROTOBUF = {"Content-Type": "application/x-protobuf"}
JSON = {"Content-Type": "application/json; charset=utf-8"}


def post(server, body, headers=PROTOBUF):
    return httpx.post(f"{server.url}/v1/traces", content=body, headers=headers, timeout=60)


def export(server, body, **options):
    with grpc.insecure_channel(server.grpc_address) as channel:
        call = channel.unary_unary(EXPORT)
        return call(body, timeout=60, **options)


def as_json(end):
    one = {"traceId": "ab" * 16, "spanId": "cd" * 8, "startTimeUnixNano": str(end - 1000)}
    spans = [{**one, "endTimeUnixNano": str(end)}, {**one, "spanId": "ef" * 8}]
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": "shop"}}]}
    return json.dumps({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]})


@on_both_receivers
def test_every_transport_counts_its_spans(server, database, clock):
    def body():
        return request([span(clock.now())])

    assert export(server, body()) == b""
    assert export(server, body(), compression=grpc.Compression.Gzip) == b""
    assert post(server, body()).content == b""
    post(server, gzip.compress(body()), PROTOBUF | {"Content-Encoding": "gzip"}).raise_for_status()
    post(server, iter([as_json(clock.now()).encode()]), JSON).raise_for_status()
    assert span_count(database, clock) == 5


@on_both_receivers
def test_an_empty_request_succeeds(server):
    assert export(server, b"") == b""
    assert (post(server, b"").status_code, post(server, b"{}", JSON).json()) == (200, {})


@on_both_receivers
def test_a_request_past_the_default_size_of_grpc_is_taken(server, database, clock):
    export(server, request([span(clock.now(), attributes={"prompt": "x" * (5 << 20)})]))
    assert span_count(database, clock) == 1


@on_both_receivers
def test_rejected_spans_are_a_partial_success(server, clock):
    reply = export(server, request([span(clock.now()), span(clock.now(), span_id=b"")]))
    partial = ExportTraceServiceResponse.FromString(reply).partial_success
    assert (partial.rejected_spans, "bad_id" in partial.error_message) == (1, True)

    response = post(server, as_json(clock.now()), JSON)
    assert response.headers["content-type"] == "application/json"
    assert response.json()["partialSuccess"]["rejectedSpans"] == "1"


@on_both_receivers
def test_malformed_bytes_get_a_status_that_is_not_retried(server, clock):
    cut = request([span(clock.now())])[:-3]
    with pytest.raises(grpc.RpcError) as refused:
        export(server, cut)
    assert refused.value.code() == grpc.StatusCode.INVALID_ARGUMENT

    response = post(server, cut)
    assert response.status_code == 400
    assert "not valid OTLP" in Status.FromString(response.content).message
    assert post(server, b"{", JSON).status_code == 400
    zipped = PROTOBUF | {"Content-Encoding": "gzip"}
    assert post(server, gzip.compress(b"")[:-4], zipped).status_code == 400
    assert post(server, b"", {"Content-Type": "text/plain"}).status_code == 415
    assert post(server, b"", PROTOBUF | {"Content-Encoding": "br"}).status_code == 415


@on_both_receivers
def test_store_trouble_gets_a_status_that_is_retried(server, database, clock):
    with database.write() as connection:
        connection.exec_driver_sql("ALTER TABLE receipts RENAME TO away")
    body = request([span(clock.now())])

    with pytest.raises(grpc.RpcError) as refused:
        export(server, body)
    assert refused.value.code() == grpc.StatusCode.UNAVAILABLE
    trailers = dict(refused.value.trailing_metadata())
    hint = RetryInfo.FromString(trailers["google.rpc.retryinfo-bin"])
    assert hint.retry_delay.seconds == 1
    assert Status.FromString(trailers["grpc-status-details-bin"]).details[0].Is(hint.DESCRIPTOR)

    response = post(server, body)
    assert (response.status_code, response.headers["retry-after"]) == (503, "1")


def test_the_probes_answer(server):
    assert [httpx.get(f"{server.url}/{path}").text for path in ("healthz", "readyz")] == [
        "ok\n"
    ] * 2


@pytest.mark.parametrize("flag", ["--grpc", "--http"])
def test_a_taken_port_is_a_clear_error(tmp_path, flag):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as holder:
        address = f"127.0.0.1:{holder.getsockname()[1]}"
        flags = {"--grpc": "127.0.0.1:0", "--http": "127.0.0.1:0", flag: address}
        command = [
            sys.executable,
            "-m",
            "driftgate",
            "serve",
            *(f"{k}={v}" for k, v in flags.items()),
        ]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 5
    assert address in done.stderr
    assert "Traceback" not in done.stderr
    assert list(tmp_path.iterdir()) == []


@on_both_receivers
def test_sigterm_finishes_the_request_under_way(tmp_path):
    body = request([span(time.time_ns()) for _ in range(50)])
    with serving(tmp_path) as server:

        def chunks():
            yield body[:100]
            httpx.get(f"{server.url}/healthz")  # By its answer, the first chunk has been read.
            server.process.send_signal(signal.SIGTERM)
            while "Finishing" not in server.log.read_text():
                time.sleep(0.02)
            yield body[100:]

        assert post(server, chunks()).status_code == 200
        assert server.process.wait(60) == 0
    with closing(Database(str(tmp_path / "store.db"), create=False)) as database:
        assert span_count(database, Clock()) == 50


@on_both_receivers
def test_other_signals_are_unimplemented(server):
    with grpc.insecure_channel(server.grpc_address) as channel:
        call = channel.unary_unary("/opentelemetry.proto.collector.logs.v1.LogsService/Export")
        with pytest.raises(grpc.RpcError) as refused:
            call(b"", timeout=60)
    assert refused.value.code() == grpc.StatusCode.UNIMPLEMENTED


@on_both_receivers
def test_cancelled_calls_leave_room_for_others(server, database, clock):
    release = threading.Event()

    def never_sent():
        release.wait()
        yield from ()

    with grpc.insecure_channel(server.grpc_address) as channel:
        stream = channel.stream_unary(EXPORT)
        for _ in range(MAX_OPEN_CALLS // 10 + 2):
            calls = [stream.future(never_sent()) for _ in range(10)]
            channel.unary_unary(EXPORT)(b"", timeout=60)
            for call in calls:
                call.cancel()
        release.set()
    export(server, request([span(clock.now())]))
    assert span_count(database, clock) == 1


def test_only_a_tested_grpcio_gets_the_private_receiver(grpc_layer):
    receiver = grpc_receiver(None, "127.0.0.1:0", None, None)
    receiver.start()
    receiver.close()
    receiver.drain(60)
    assert type(receiver).__name__ == f"{grpc_layer.title()}Receiver"
