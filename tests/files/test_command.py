import json
import os
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import pytest

from driftgate.clock import DAY, HOUR, MINUTE
from driftgate.config import Settings
from driftgate.documents.loading import MAX_RECORDS, SAVED_RECORDS
from driftgate.store import journal
from tests.files.forms import lines, prefixed, requests
from tests.support.clock import NOON
from tests.support.collector import BINARY, ROOT, needs_collector
from tests.support.processes import free_addresses, listening
from tests.support.spans import request, span

PUBLIC = ROOT.parent / "shared" / "data" / "otlp"
EXPECTED = json.loads((PUBLIC / "expected.json").read_text()) if PUBLIC.exists() else {}


def counts(outcome):
    (file,) = outcome.json["files"]
    return file["records"], file["accepted"], file["already_loaded"], file["bad_records"]


class TestPublicFiles:
    @pytest.fixture
    def settings(self, store):
        return Settings(store=store, grpc="127.0.0.1:0", http="127.0.0.1:0", retention="3650d")

    @pytest.mark.parametrize("name", EXPECTED)
    def test_each_loads_with_its_counts(self, command, name):
        expected = EXPECTED[name]
        unique, copies = expected["unique_spans"], expected["spans"] - expected["unique_spans"]
        outcome = command("ingest", PUBLIC / name)
        assert outcome.code == 0, outcome.err
        assert counts(outcome) == (expected["documents"], unique, copies, 0)
        spans = sorted(project["spans"] for project in command("projects").json)
        assert spans == ([unique] if copies else sorted(expected["services"].values()))


def test_a_file_counts_once_hours_later_and_adds_only_what_it_gained(load, clock, upkeep, stored):
    messages = requests(5)
    assert counts(load(lines(messages[:3]))) == (3, 6, 0, 0)
    clock.advance(5 * HOUR)
    upkeep.run()
    again = load(lines(messages[:3]))
    assert (again.code, counts(again)) == (0, (3, 0, 6, 0))
    assert counts(load(prefixed(messages))) == (5, 4, 6, 0)
    assert stored() == 10


def test_identical_records_count_once(load, stored):
    assert counts(load(lines(requests(1) * 2))) == (2, 2, 2, 0)
    assert stored() == 2


def test_more_records_than_one_commit_holds_are_all_loaded(load, stored):
    count = MAX_RECORDS + 5
    assert counts(load(prefixed(requests(count, spans=1)))) == (count, count, 0, 0)
    assert stored() == count


def test_lone_spans_count_once_whether_loaded_together_or_apart(load, clock, upkeep, stored):
    messages = requests(90, spans=1)
    assert counts(load(prefixed([*messages[:40], *requests(1)]))) == (41, 42, 0, 0)
    assert counts(load(prefixed(messages[40:41]))) == (1, 1, 0, 0)
    clock.advance(5 * HOUR)
    upkeep.run()
    assert counts(load(prefixed(messages[:3]))) == (3, 0, 3, 0)
    assert counts(load(prefixed(messages[40:70]))) == (30, 29, 1, 0)
    assert counts(load(prefixed(messages[70:] * 2))) == (40, 20, 20, 0)
    assert stored() == 92


def test_lone_spans_are_not_joined_across_a_fault(load, stored):
    cut, *good = requests(41, spans=1)
    assert counts(load(prefixed([*good[:20], cut[:-9], cut[-9:]]))) == (20, 20, 0, 2)
    outcome = load(prefixed([*good[20:], request([span(NOON + DAY)])]))
    assert counts(outcome) == (21, 20, 0, 0)
    assert outcome.json["files"][0]["rejected"] == {"future": 1}
    assert stored() == 40


def test_bad_lines_are_named_and_the_good_ones_kept(load, stored):
    bad = b'[INFO] started\n{"resourceLogs": []}\n\n{"resourceSpans": 3}\n'
    outcome = load(lines(requests(1)) + bad + lines(requests(2))[:-20])
    assert (outcome.code, counts(outcome), stored()) == (5, (2, 4, 0, 4), 4)
    assert [fault["line"] for fault in outcome.json["files"][0]["faults"]] == [2, 3, 5, 7]
    assert "traces, line 3, record 3" in outcome.err
    assert outcome.json["complete"] is False


def test_a_bad_message_is_named_by_number_and_offset(load, stored):
    first, last = requests(2)
    outcome = load(prefixed([first, b"not protobuf", last]))
    assert (outcome.code, stored()) == (5, 4)
    assert f"traces, record 2 at byte {len(first) + 4}: not valid OTLP protobuf" in outcome.err


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no spans"),
        (b"\n\n", "no spans"),
        (b"[]", "no spans"),
        (b'{"data": [{"traceID": "1"}]}', "not OTLP traces"),
        (b"name,duration\n", "not OTLP traces"),
        (b"\0" * 100, "not OTLP traces"),
        ("{}".encode("utf-16"), "UTF-16"),
        (b"\x1f\x8b" + b"x" * 50, "damaged"),
    ],
)
def test_a_file_with_no_traces_is_an_error(into_store, content, cause):
    Path("traces").write_bytes(content)
    outcome = into_store("ingest", "traces")
    assert outcome.code == 5
    assert cause in outcome.err


def test_an_unreadable_file_does_not_stop_the_others(into_store, stored):
    Path("good").write_bytes(lines(requests(1)))
    outcome = into_store("ingest", "absent", ".", "good")
    assert (outcome.code, stored()) == (5, 2)
    assert "absent: The file cannot be read: No such file" in outcome.err


def test_rejected_spans_are_counted_by_reason(load, stored):
    outcome = load(request([span(NOON - MINUTE), span(NOON + DAY), span(NOON, span_id=b"")]))
    assert (outcome.code, stored()) == (5, 1)
    assert outcome.json["files"][0]["rejected"] == {"future": 1, "bad_id": 1}


def test_old_spans_need_the_store_which_folds_and_keeps_them(into_server, into_store, stored):
    Path("old").write_bytes(lines(requests(2, end=NOON - 400 * DAY)))
    refused = into_server("ingest", "old")
    assert (refused.code, stored()) == (5, 0)
    assert "--store" in refused.err
    assert counts(into_store("ingest", "old")) == (2, 4, 0, 0)


def test_loading_leaves_no_backlog_and_expires_nothing(into_store, database, stored):
    for name in ("first", "second"):
        Path(name).write_bytes(lines(requests(2, end=NOON - 400 * DAY)))
        assert into_store("ingest", name).code == 0
    with database.read() as connection:
        assert journal.backlog(connection).size == 0
    assert stored() == 8


def test_a_pipe_loads_into_a_new_store_with_progress_on_a_terminal(tmp_path):
    screen, terminal = os.openpty()
    done = subprocess.run(
        [sys.executable, "-m", "driftgate", "ingest", "-", "--store", tmp_path / "new.db"],
        input=lines(requests(3, end=10**18)),
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
    )
    os.close(terminal)
    with os.fdopen(screen, "rb", buffering=0) as shown:
        assert b"bytes" in shown.read(1 << 16)
    assert done.returncode == 0
    assert done.stdout.splitlines()[1].split() == [b"-", b"3", b"6", b"0", b"0", b"0"]


def test_a_busy_server_is_tried_again(cli, server, stored):
    busy = [503]

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            headers = {"Content-Type": self.headers["Content-Type"]}
            reply = httpx.post(server.url + self.path, content=body, headers=headers)
            self.send_response(busy.pop() if busy else reply.status_code)
            self.end_headers()
            self.wfile.write(reply.content)

    Path("traces").write_bytes(lines(requests(2)))
    with HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        outcome = cli("ingest", "traces", "--url", f"http://127.0.0.1:{proxy.server_port}")
        proxy.shutdown()
    assert (outcome.code, busy, stored()) == (0, [], 4)


def test_the_server_refuses_a_body_that_is_not_records(server):
    headers = {"Content-Type": SAVED_RECORDS}
    reply = httpx.post(f"{server.url}/v1/traces", content=b"\x91\x01", headers=headers)
    assert reply.status_code == 400


@needs_collector
@pytest.mark.parametrize("native", [False, True])
def test_what_the_file_exporter_writes_loads(cli, tmp_path, native):
    exporters = {
        f"file/{form}{compression}": {
            "path": str(tmp_path / f"{form}{compression}.out"),
            "format": form,
            **({"compression": compression} if compression else {}),
        }
        for form in ("json", "proto")
        for compression in ("", "zstd")
    }
    (address,) = free_addresses(1)
    config = {
        "receivers": {"otlp": {"protocols": {"http": {"endpoint": address}}}},
        "exporters": exporters,
        "service": {"pipelines": {"traces": {"receivers": ["otlp"], "exporters": [*exporters]}}},
    }
    Path("collector.yaml").write_text(json.dumps(config))
    gate = f"--feature-gates={'+' if native else '-'}exporter.file.nativeCompression"
    messages = requests(3, end=time.time_ns())
    flags = ["--config=collector.yaml", "--set=service.telemetry.metrics.level=none", gate]
    with listening([BINARY, *flags], [address]):
        for message in messages:
            headers = {"Content-Type": "application/x-protobuf"}
            httpx.post(f"http://{address}/v1/traces", content=message, headers=headers)
        Path("traces").write_bytes(lines(messages))
        misdirected = cli("ingest", "traces", "--url", f"http://{address}")
    assert misdirected.code == 5
    assert "Collector" in misdirected.err
    assert Path("jsonzstd.out").read_bytes().startswith(b"\x28\xb5") == native
    for path in (exporter["path"] for exporter in exporters.values()):
        outcome = cli("ingest", path, "--store", f"{path}.db", "--format", "json")
        assert (outcome.code, counts(outcome)) == (0, (3, 6, 0, 0)), path
