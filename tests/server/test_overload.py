"""Past a limit, the answer is quick and clear, memory stays bounded, and checks still answer."""

import re
import resource
import socket
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import httpx
import pytest
from opentelemetry.proto.common.v1.common_pb2 import KeyValue

from driftgate.ingest import grpc_calls, http_receiver, intake
from driftgate.ingest import upkeep as upkeep_module
from tests.server.test_receivers import EXPORT, JSON, PROTOBUF, export, post
from tests.support.grpcio import on_both_receivers
from tests.support.processes import wait_until
from tests.support.reading import span_count
from tests.support.server import serving
from tests.support.spans import request, span

MIB = 1 << 20
GZIP = {"Content-Encoding": "gzip"}

on_linux = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="it needs Linux's prlimit")


def status_of(server, body, **options):
    try:
        export(server, body, **options)
    except grpc.RpcError as error:
        return error.code()
    return grpc.StatusCode.OK


def megabytes(server, field):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+)", status)[1]) >> 10


def bomb():
    """A gigabyte of zeros, as one stream: a full flush makes every block alike."""
    packer = zlib.compressobj(9, wbits=31)
    first, block = (packer.compress(bytes(MIB)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + block * 1023


def nested_protobuf(depth):
    def wrapped(tag, content):
        size, prefix = len(content), b""
        while size > 0x7F:
            size, prefix = size >> 7, prefix + bytes([size & 0x7F | 0x80])
        return tag + prefix + bytes([size]) + content

    value = b""
    for _ in range(depth):
        value = wrapped(b"\x2a", wrapped(b"\x0a", value))
    attribute = KeyValue(key="deep").SerializeToString() + wrapped(b"\x12", value)
    one = span(time.time_ns()).SerializeToString() + wrapped(b"\x4a", attribute)
    return wrapped(b"\x0a", wrapped(b"\x12", wrapped(b"\x12", one)))


@on_linux
@on_both_receivers
def test_hostile_sizes_are_refused_under_a_memory_cap(tmp_path):
    deep_json = b'{"resourceSpans":[{"resource":{"attributes":[{"key":"a","value":'
    deep_json += b'{"arrayValue":{"values":[' * 500_000
    with serving(tmp_path) as server:
        post(server, request([span(time.time_ns())])).raise_for_status()
        before, cap = megabytes(server, "VmHWM"), (megabytes(server, "VmData") + 500) * MIB
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (cap, cap))

        zipped = bomb()
        with ThreadPoolExecutor(12) as pool:
            replies = pool.map(lambda _: post(server, zipped, PROTOBUF | GZIP), range(12))
            assert {reply.status_code for reply in replies} == {413}
        assert post(server, zipped, JSON | GZIP).status_code == 413
        assert post(server, (bytes(MIB) for _ in range(65))).status_code == 413
        too_large = grpc.StatusCode.RESOURCE_EXHAUSTED
        assert status_of(server, zipped) == too_large
        assert status_of(server, bytes(65 * MIB), compression=grpc.Compression.Gzip) == too_large
        assert status_of(server, bytes(65 * MIB)) == too_large
        assert "nested more than 200 deep" in post(server, deep_json, JSON).json()["message"]
        assert post(server, nested_protobuf(20_000)).status_code == 200  # It is skipped unread.

        assert megabytes(server, "VmHWM") - before < 250
        assert httpx.get(f"{server.url}/readyz").status_code == 200


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
@on_both_receivers
def test_grpc_messages_are_inflated(server, database, clock, compression):
    export(server, request([span(clock.now()) for _ in range(200)]), compression=compression)
    assert span_count(database, clock) == 200


@pytest.fixture
def held(monkeypatch):
    """Keeps the first commit from ending, until it is set."""
    entered, release = threading.Event(), threading.Event()
    commit = intake.Intake._commit

    def held_commit(self, batches):
        entered.set()
        release.wait(60)
        return commit(self, batches)

    monkeypatch.setattr(intake.Intake, "_commit", held_commit)
    yield entered, release
    release.set()


@on_both_receivers
def test_a_full_queue_sheds_exports_and_still_answers_checks(
    server, database, clock, monkeypatch, held
):
    entered, release = held
    monkeypatch.setattr(intake, "MAX_QUEUED_BYTES", 1000)
    first, second = (request([span(clock.now()) for _ in range(50)]) for _ in range(2))
    with ThreadPoolExecutor(1) as pool:
        queued = pool.submit(post, server, first)
        assert entered.wait(60)
        shed = post(server, second)
        assert (shed.status_code, shed.headers["retry-after"]) == (503, "1")
        assert status_of(server, second) == grpc.StatusCode.UNAVAILABLE
        check = httpx.get(f"{server.url}/api/v1/check", params={"project": "shop"})
        assert check.json()["verdict"] == "no_baseline"
        release.set()
        assert queued.result().status_code == 200
    export(server, second)
    assert span_count(database, clock) == 100


def test_exports_are_shed_until_the_fold_catches_up(server, database, clock, monkeypatch):
    folding = threading.Event()
    fold = upkeep_module.Upkeep.fold
    monkeypatch.setattr(upkeep_module.Upkeep, "fold", lambda self: folding.wait(60) and fold(self))
    monkeypatch.setattr(upkeep_module, "MAX_BACKLOG", 1000)
    first, second = (request([span(clock.now()) for _ in range(50)]) for _ in range(2))
    assert [post(server, body).status_code for body in (first, second)] == [200, 503]
    folding.set()
    wait_until(lambda: post(server, second).status_code == 200, "the fold")
    assert span_count(database, clock) == 100


@on_both_receivers
def test_stalled_grpc_senders_give_up_their_places(server, database, clock, monkeypatch):
    monkeypatch.setattr(grpc_calls, "STALLED_SECONDS", 0)
    release = threading.Event()

    def never_sent():
        release.wait()
        yield from ()

    with grpc.insecure_channel(server.grpc_address) as channel:
        channel.unary_unary(EXPORT)(b"", timeout=60)
        stream = channel.stream_unary(EXPORT)
        stalled = [stream.future(never_sent()) for _ in range(grpc_calls.MAX_READING)]
        try:
            channel.unary_unary(EXPORT)(request([span(clock.now())]), timeout=60)
            assert stalled[0].code() == grpc.StatusCode.CANCELLED
        finally:
            release.set()
    assert span_count(database, clock) == 1


def test_a_stalled_upload_is_told_to_retry(server, monkeypatch):
    monkeypatch.setattr(http_receiver, "UPLOAD_SECONDS", 0.05)
    url = httpx.URL(server.url)
    head = f"POST /v1/traces HTTP/1.1\r\nHost: {url.netloc.decode()}\r\nContent-Length: 9\r\n"
    with socket.create_connection((url.host, url.port), timeout=60) as connection:
        connection.sendall(f"{head}Content-Type: application/json\r\n\r\n{{".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 503")


@on_both_receivers
def test_a_call_past_the_limit_is_told_to_retry(server, clock, monkeypatch, held):
    entered, release = held
    monkeypatch.setattr(grpc_calls, "MAX_OPEN_CALLS", 1)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(status_of, server, request([span(clock.now())]))
        assert entered.wait(60)
        assert status_of(server, b"") == grpc.StatusCode.UNAVAILABLE
        release.set()
        assert first.result() == grpc.StatusCode.OK
