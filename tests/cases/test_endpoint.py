"""Files posted as they are, as `curl --data-binary @FILE` does."""

import http.client
import json
from contextlib import closing

import httpx
import pytest

from driftgate.server.api_route import LARGEST_BODY

PASSES = '<testsuite><testcase name="a"/></testsuite>'
FAILS = '<testsuite><testcase name="a"><failure/></testcase></testsuite>'


@pytest.fixture
def post(server):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    with httpx.Client(base_url=f"{server.url}/api/v1", trust_env=False) as client:
        yield lambda route, body, **query: client.post(
            route, content=body, params={"project": "shop", **query}, headers=form
        )


@pytest.mark.parametrize("route", ["baselines", "baselines/import"])
@pytest.mark.parametrize("pinned", [PASSES, '{"cases": {"a": {"pass": true}}}'])
def test_either_form_is_pinned_and_checked(post, route, pinned):
    assert post("check", PASSES).status_code == 404
    assert post(route, pinned).status_code == 200

    dated = '{"at": "2026-03-01T09:00:00Z", "cases": {"a": {"pass": true}}}'
    bodies = (PASSES, dated, FAILS, "<testsuite/>", "{}", "", '{"cases": null}', "<html/>")
    statuses = [post("check", body).status_code for body in bodies]
    assert statuses == [200, 200, 409, 422, 422, 400, 400, 400]


@pytest.mark.parametrize(("route", "refusal"), [("baselines", 422), ("baselines/import", 400)])
def test_force_goes_in_the_query_beside_a_file(post, release, clock, route, refusal):
    release()
    post("baselines", "{}")
    clock.advance(3600e9)
    window = {"period": "1m"} if route == "baselines" else {}

    assert post(route, PASSES, **window).status_code == refusal
    assert post(route, PASSES, force="true", **window).status_code == 200


def test_a_baseline_file_is_posted_as_it_is(post, release):
    release("1")
    file = json.dumps(post("baselines", '{"record": false}').json()["baseline"])
    release("2", 140)

    assert post("check", file).status_code == 409
    assert post("baselines/import", file, project="other").status_code == 412
    assert post("baselines/import", file, project="other", rebind="true").status_code == 200


def test_a_body_at_the_limit_is_read_and_a_streamed_one_past_it_is_not(post):
    post("baselines/import", PASSES)
    largest = PASSES.encode().ljust(LARGEST_BODY)

    assert post("check", largest).status_code == 200
    refused = post("check", iter([largest, b" "]))
    assert (refused.status_code, refused.json()["verdict"]) == (413, "error")
    assert "32 MiB" in refused.json()["summary"]


def test_a_body_declared_too_large_is_refused_before_it_is_sent(server):
    address = server.url.removeprefix("http://")
    with closing(http.client.HTTPConnection(address, timeout=30)) as connection:
        connection.request("POST", "/api/v1/check", headers={"Content-Length": LARGEST_BODY + 1})
        assert connection.getresponse().status == 413
