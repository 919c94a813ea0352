import httpx
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from driftgate.server.api import add_api

SHOP = {"project": "shop"}


@pytest.fixture
def api(server):
    with httpx.Client(base_url=f"{server.url}/api/v1", trust_env=False) as client:
        yield client


@pytest.fixture
def baseline(api, release):
    release("1")
    return api.post("baselines", params=SHOP, json={}).json()["baseline"]


def answer(response):
    return response.status_code, response.json()["verdict"], response.json()["exit_code"]


@pytest.mark.parametrize(
    ("ms", "count", "expected"),
    [(100, 50, (200, "pass", 0)), (140, 50, (409, "drift", 1)), (100, 3, (422, "inconclusive", 2))],
)
def test_only_a_pass_is_2xx(api, baseline, release, ms, count, expected):
    release("2", ms, count)
    assert answer(api.get("check", params=SHOP)) == expected
    assert answer(api.post("check", json={"baseline": baseline})) == expected


def test_another_source_is_412_and_no_baseline_is_404(api, baseline):
    baseline["source"]["url"] = "https://staging.example"
    assert answer(api.post("check", json={"baseline": baseline})) == (412, "source_mismatch", 3)
    assert answer(api.get("check?project=other")) == (404, "no_baseline", 4)


def test_overrides_come_from_the_query_and_the_body(api, baseline, release):
    release("2", 140, count=5)
    p50, p95 = "latency_p50_ms=50%", "latency_p95_ms=50%"
    query = SHOP | {"min_samples": 5}

    assert api.get("check", params=query | {"tolerance": p50}).status_code == 409
    assert api.get("check", params=query | {"tolerance": [p50, p95]}).status_code == 200
    both = api.post("check", params=query | {"tolerance": p50}, json={"tolerances": [p95]})
    assert both.status_code == 200


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("project=", "project is empty"),
        ("project=a&environment", "environment is empty"),
        ("project=a&tolerance=+", "tolerance is empty"),
        ("project=a&period=1h&period=1h", "period is given more than once"),
        ("project=a&enviroment=prod", "Unknown query parameter enviroment"),
        ("project=a&min_samples=many", "min_samples"),
        ("project=a&period=fortnight", "fortnight"),
    ],
)
def test_a_doubtful_query_is_400_with_a_whole_result(api, query, cause):
    response = api.get(f"check?{query}")
    assert answer(response) == (400, "error", 5)
    assert cause in response.json()["summary"]
    assert response.json()["findings"] == []


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("", "empty"),
        ("null", "body"),
        ('{"baseline": null}', "baseline"),
        ('{"basline": {}}', "Unknown body key basline"),
        ('{"min_samples": NaN}', "no NaN"),
        ('{"tolerances": ["\\ud800"]}', "not valid JSON"),
    ],
)
def test_a_doubtful_body_is_400(api, body, cause):
    headers = {"Content-Type": "application/json"}
    response = api.post("check", params=SHOP, content=body, headers=headers)
    assert answer(response) == (400, "error", 5)
    assert cause in response.json()["summary"]


def test_an_unknown_key_deep_in_a_baseline_is_named(api, baseline):
    baseline["metrics"]["error_rate"]["gate"] = False
    summary = api.post("check", json={"baseline": baseline}).json()["summary"]
    assert summary == "Unknown body key baseline.metrics.error_rate.gate."


@pytest.mark.parametrize("route", ["projects", "baselines", "figures", "baselines/history"])
def test_every_route_refuses_an_unknown_parameter(api, route):
    response = api.get(route, params={"projet": "shop"})
    assert answer(response) == (400, "error", 5)
    assert "Unknown query parameter projet" in response.json()["summary"]


@pytest.mark.parametrize("route", ["check/", "chek", "baselines/"])
def test_an_unknown_route_is_an_error_and_never_a_redirect(api, route):
    assert answer(api.get(route, params=SHOP)) == (404, "error", 5)


def test_a_bug_is_503_without_internals(caplog):
    def broken(request):
        raise KeyError("internal detail")

    app = FastAPI()
    add_api(app, broken)
    response = TestClient(app).get("/api/v1/check", params=SHOP)

    assert answer(response) == (503, "error", 5)
    assert "internal detail" not in response.text
    assert "internal detail" in caplog.text


def test_the_schema_gives_every_verdict_one_shape(server):
    schema = httpx.get(f"{server.url}/openapi.json", trust_env=False).json()
    responses = schema["paths"]["/api/v1/check"]["get"]["responses"]

    assert set(responses) == {"200", "400", "401", "403", "404", "409", "412", "413", "422", "503"}
    shapes = {one["content"]["application/json"]["schema"]["$ref"] for one in responses.values()}
    assert shapes == {"#/components/schemas/CheckResult"}
    assert "HTTPValidationError" not in schema["components"]["schemas"]
