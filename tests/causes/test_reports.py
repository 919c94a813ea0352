"""Causes and their traces reach every form of a check's result."""

import re

import cmarkgfm
import httpx
import pytest

from driftgate.config import Settings, load_settings
from driftgate.errors import DriftgateError
from driftgate.report.check import print_check
from driftgate.report.ci import as_junit
from driftgate.report.markdown import as_markdown
from driftgate.report.summary import LONGEST
from tests.causes.conftest import Work, called, served
from tests.support.printing import text

CAUSE = "SELECT items in cart: 1 -> 25 a request, +48 ms of the +48 ms"
LINKS = "https://traces.example.com/"


@pytest.fixture
def settings(store):
    url = LINKS + '{trace_id}?range={"from":{start_ms},"to":{end_s}}'
    return Settings(store=store, grpc="127.0.0.1:0", http="127.0.0.1:0", trace_url=url)


def drift(system, step="SELECT items", project="cart"):
    for version, queries in (("1", 1), ("2", 25)):
        callee = called(project, "GET /cart", 5, *[Work(step, 2)] * queries)
        system.send(served("GET /items", 10, callee), version=version, sigma=0)
        if version == "1":
            system.pin()
    return system.check()


def test_text_markdown_and_junit_have_the_cause_and_its_links(system, clock):
    result = drift(system)
    example = result.causes[0].examples[0]
    start_ms, end_s = re.fullmatch(r'.*\?range={"from":(\d+),"to":(\d+)}', example.url).groups()
    assert example.url.startswith(LINKS + example.trace_id)
    assert int(start_ms) * 10**6 < clock.now() < int(end_s) * 10**9

    printed = text(print_check, result)
    assert printed.count(f"  {CAUSE} of GET /items; it had no release (still version '1')\n") == 1
    assert f"Trace    {example.url}\n" in printed
    assert f"Pinned   {LINKS}" in printed
    assert CAUSE in printed.splitlines()[-1]
    html = cmarkgfm.github_flavored_markdown_to_html(as_markdown(result))
    assert "<li>" + CAUSE.replace(">", "&gt;") in html
    assert f'<a href="{LINKS}{example.trace_id}' in html
    assert example.trace_id in as_junit(result)


def test_json_the_page_and_a_rollout_have_the_cause(system, server):
    drift(system)
    with httpx.Client(base_url=server.url, trust_env=False, timeout=120) as http:
        page = http.get("/project", params={"project": "shop"}).text
        candidate = {"project": "shop", "service_version": "2"}
        decision = http.post("/api/v1/argo/check", json=candidate).json()
        cause = http.get("/api/v1/check", params={"project": "shop"}).json()["causes"][0]
    assert (cause["project"], cause["step"], cause["current_count"]) == ("cart", "SELECT items", 25)
    assert CAUSE.replace(">", "&gt;") in page
    assert f'<a href="{LINKS}{cause["examples"][0]["trace_id"]}' in page
    assert decision["action"] == "rollback"
    assert CAUSE in decision["summary"]


def test_long_and_odd_names_stay_text_and_fit_the_closing_line(system):
    result = drift(system, "<b>\x1b" + "s" * 90, "@team " + "p" * 200)
    closing = result.summary.partition(" Fix it")[0]
    assert "Cause: <b>\\x1bsss" in closing
    assert len(closing) <= LONGEST
    assert "\x1b" not in text(print_check, result)
    assert "raw HTML" not in cmarkgfm.github_flavored_markdown_to_html(as_markdown(result))


@pytest.mark.parametrize("url", ["https://example.com/trace/{id}", "javascript:{trace_id}"])
def test_a_trace_url_must_be_a_link_with_the_id_in_it(url):
    with pytest.raises(DriftgateError, match="trace_url: give an http or https URL"):
        load_settings(None, trace_url=url)
