"""How a person signs in, and what another site's page can do in their browser."""

import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.access.tokens import TOKENS, secret
from tests.pages.conftest import browser  # noqa: F401

OPEN, ANYONE = {}, {"allow_anyone": True}
PUBLIC = {"public_url": "https://gate.example.com/driftgate"}
PAGE = {"accept-language": "en"}


@pytest.mark.parametrize(
    ("access", "headers", "status"),
    [
        (OPEN, {"host": "localhost:9"}, 200),
        (OPEN, {"host": "[::1]:9"}, 200),
        (OPEN, {"host": "host.docker.internal:9"}, 200),
        (OPEN, {"host": "other.example"}, 403),
        (OPEN, {"host": "localhost.other.example"}, 403),
        (OPEN, {"host": "127.0.0.1.other.example"}, 403),
        (OPEN, {"host": "localhost:9", "origin": "http://localhost:9"}, 200),
        (OPEN, {"host": "localhost:9", "origin": "http://localhost:3000"}, 403),
        (OPEN, {"origin": "null"}, 403),
        (OPEN, {"sec-fetch-site": "cross-site", "sec-fetch-dest": "script"}, 403),
        (OPEN, {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}, 200),
        (PUBLIC, {"host": "Gate.example.com"}, 200),
        (PUBLIC, {"origin": "https://gate.example.com"}, 200),
        (PUBLIC, {"origin": "https://gate.example.com.other.example"}, 403),
        (ANYONE, {"host": "driftgate.driftgate:4318"}, 200),
        (ANYONE, {"host": "other.example", **PAGE}, 403),
        (ANYONE, {"host": "other.example", "origin": "http://other.example"}, 403),
        (ANYONE, {"host": "behind-tls.example", "sec-fetch-mode": "navigate", **PAGE}, 200),
        (ANYONE, {"origin": "https://other.example", "sec-fetch-mode": "cors"}, 403),
        ({"tokens": TOKENS}, {"host": "any.example", **PAGE}, 200),
        ({"tokens": TOKENS}, {"origin": "https://other.example"}, 403),
    ],
)
def test_host_and_origin(http, headers, status):
    http.headers.update(headers)
    http.auth = ("me", secret("admin"))
    for path in ("/", "/metrics", "/api/v1/projects"):
        assert http.get(path).status_code == status
    if "accept-language" not in headers:
        assert http.post("/v1/traces", json={}).status_code == status
        assert http.delete("/api/v1/baselines?project=shop").status_code == status
    assert http.get("/readyz").status_code == 200


def test_a_password_that_cannot_read_is_asked_for_again(http):
    reply = http.get("/", auth=("me", secret("only-ingest")))
    assert (reply.status_code, reply.headers["www-authenticate"][:5]) == (401, "Basic")


@pytest.fixture
def other_site():
    class Blank(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Blank) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{site.server_port}"
        site.shutdown()


@pytest.mark.parametrize("access", [OPEN, {"tokens": TOKENS}])
def test_another_site_can_link_to_a_page_but_cannot_pin(
    browser,  # noqa: F811
    pinned,
    server,
    other_site,
    service,
):
    signed_in = {"username": "me", "password": secret("shop-team")}
    with browser.new_context(http_credentials=signed_in) as context:
        page = context.new_page()
        assert page.goto(server.url).status == 200

        def follow(html):
            page.goto(other_site)
            page.set_content(html)
            with page.expect_navigation() as navigation:
                page.click("#go")
            return navigation.value.status

        assert follow(f'<a id="go" href="{server.url}/project?project=shop">go</a>') == 200
        # A plain-text form whose body is the JSON {"cases": {"=": {"pass": true}}}.
        form = f"""<form method="post" enctype="text/plain"
            action="{server.url}/api/v1/baselines/import?project=shop&force=true">
            <input name='{{"cases": {{"' value='": {{"pass": true}}}}}}'>
            <button id="go">go</button>"""
        assert follow(form) == 403
    assert len(service.history("shop", None)) == 1


@pytest.mark.parametrize("access", [OPEN, ANYONE])
def test_a_name_that_was_pointed_at_the_server_reads_nothing(browser, pinned, server):  # noqa: F811
    rule = "--host-resolver-rules=MAP other.test 127.0.0.1"
    with browser.browser_type.launch(
        executable_path=shutil.which("chromium"), args=[rule, "--no-proxy-server"]
    ) as misled:
        page = misled.new_page()
        page.goto(f"{server.url.replace('127.0.0.1', 'other.test')}/healthz")
        read = """async () => (await fetch("/api/v1/projects", {headers: {
            "Accept-Language": "", "User-Agent": "curl", "Sec-Fetch-Mode": "cors"}})).status"""
        assert page.evaluate(read) == 403
        page.goto(f"{server.url}/healthz")
        assert page.evaluate(read) == 200
