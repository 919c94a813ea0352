import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from driftgate import CheckOptions, Client, DriftgateError
from driftgate.errors import NoBaselineError, NotPinnedError, UnavailableError

PASS = b'{"verdict": "pass", "exit_code": 0, "summary": ""}'


@pytest.fixture
def stranger():
    """A server that is not driftgate. Set its `reply`; read the last `headers` that it saw."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            server.headers = self.headers
            status, body = server.reply
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.address = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_the_common_calls_need_only_a_name(server, release):
    release("1", project="team/a b&c")
    with Client(server.url) as gate:
        assert gate.snapshot("team/a b&c", period="1h").revision == 1
        release("2", 140, project="team/a b&c")

        assert gate.figures("team/a b&c", service_version="2").totals.requests == 50
        assert gate.check("team/a b&c").verdict == "drift"
        assert gate.check(options=CheckOptions(baseline=gate.baseline("team/a b&c"))).exit_code == 1


def test_failures_keep_their_kind_across_http(server):
    with Client(server.url) as gate:
        assert gate.check("shop").verdict == "no_baseline"
        with pytest.raises(NoBaselineError):
            gate.baseline("shop")
        with pytest.raises(NotPinnedError):
            gate.snapshot("shop")
        with pytest.raises(DriftgateError, match="fortnight"):
            gate.check("shop", period="fortnight")


@pytest.mark.parametrize("prefix", ["/wrong", "/api/v1"])
def test_an_unknown_route_is_not_a_missing_baseline(server, prefix):
    with Client(server.url + prefix) as gate:
        for call in (gate.check, gate.baseline):
            with pytest.raises(DriftgateError, match="Not Found") as caught:
                call("shop")
            assert caught.value.exit_code == 5


@pytest.mark.parametrize(
    "reply",
    [
        (200, b"<html>Sign in</html>"),
        (200, b"{}"),
        (200, b"\xff"),
        (200, PASS.replace(b"pass", b"drift")),
        (307, b""),
        (401, b""),
        (404, b"404 page not found"),
        (502, PASS),
    ],
)
def test_a_reply_that_is_not_driftgates_is_an_error(stranger, reply):
    stranger.reply = reply
    with Client(f"http://{stranger.address}") as gate, pytest.raises(DriftgateError) as caught:
        gate.check("shop")
    assert f"(HTTP {reply[0]}) is not driftgate's" in str(caught.value)
    assert caught.value.exit_code == 5


@pytest.mark.parametrize(("token", "sent"), [(None, "Basic Y2k6cHc="), ("abc\n", "Bearer abc")])
def test_credentials_are_sent_only_as_authorization(stranger, token, sent):
    stranger.reply = (200, PASS)
    with Client(f"http://ci:pw@{stranger.address}/", token) as gate:
        gate.check("shop")
    assert stranger.headers["Authorization"] == sent
    assert stranger.headers["Driftgate-Url"] == f"http://{stranger.address}"


def test_an_unreachable_server_is_named_without_its_password():
    with socket.socket() as unlistened:
        unlistened.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unlistened.getsockname()[1]}"
        with Client(f"http://ci:hunter2@{address}") as gate, pytest.raises(UnavailableError) as no:
            gate.projects()
    assert f"http://{address}" in str(no.value)
    assert "hunter2" not in str(no.value)


@pytest.mark.parametrize(
    "url", ["ci:hunter2@host", "http://ci:hunter2/x@host", "http://ci:1/hunter2@host", "http://"]
)
def test_a_bad_url_is_refused_without_being_echoed(url):
    with pytest.raises(DriftgateError, match="must look like") as caught:
        Client(url)
    assert "hunter2" not in str(caught.value)
