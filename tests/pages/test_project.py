"""The page of one project, in Chromium."""

import json
import subprocess
from urllib.parse import urlencode

import httpx
import pytest

from driftgate.clock import HOUR
from driftgate.config import Settings
from driftgate.documents.requests import Selection, SnapshotOptions
from driftgate.service.service import Service
from tests.pages.traffic import CASES
from tests.support.spans import request, span

SHOP = "/project?project=shop"
NASTY = "<a href=//x.invalid>a</a><img src=x>|**b**/'\"&amp;%{y}\x1b[31m\n::error::"
SPELT = NASTY.replace("\x1b", "\\x1b").replace("\n", "\\n")


def state(page):
    return page.locator(".verdict").get_attribute("data-state")


def figure(page, metric):
    return json.loads(page.locator(f"[data-metric={metric}] .chart").get_attribute("data-figure"))


def test_drift_is_named_first_and_drawn_against_its_band(shop, visit, service):
    shop.send("shop", "2", hours=3, slower=1.6)
    page = visit(SHOP, charts=True)

    assert page.locator(".verdict h2").inner_text().split() == ["✕", "Drift"]
    assert page.locator(".why b").first.inner_text() == "llm_ttft_p95_ms"
    card = page.locator("[data-metric]").first
    assert card.get_attribute("data-metric") == "llm_ttft_p95_ms"
    assert card.locator(".annotation-text").all_text_contents() == ["2", "1"]
    assert card.locator(".point").count() >= 6

    pinned = service.baseline("shop", None, None).metrics["llm_ttft_p95_ms"].value
    drawn = figure(page, "llm_ttft_p95_ms")
    band, line = drawn["layout"]["shapes"][:2]
    assert (band["y0"], line["y0"], band["y1"]) == pytest.approx(
        (pinned * 0.8, pinned, pinned * 1.2)
    )
    assert all(value > band["y1"] for value in drawn["data"][-1]["y"] if value)

    assert page.locator("[data-measure=llm_ttft] .trace").count() == 2
    assert "gpt-4o-mini" in page.locator("#breakdown details[open]").first.inner_text()
    assert "1 snapshot" in page.locator("#history").inner_text()


def test_a_distribution_holds_all_of_each_side(shop, visit):
    shop.send("shop", "2", hours=2, slower=40)
    chart = visit(SHOP).locator("[data-measure=llm_ttft] .chart")
    pinned, current = json.loads(chart.get_attribute("data-figure"))["data"]
    assert (sum(pinned["y"]), sum(current["y"])) == pytest.approx((1, 1))
    assert not any(
        before and after for before, after in zip(pinned["y"], current["y"], strict=True)
    )


def test_a_pass_says_that_it_left_the_cases_out(shop, visit):
    shop.pin("shop", CASES)
    shop.send("shop", "2", hours=3)
    page = visit(SHOP)
    assert state(page) == "pass"
    assert "on metrics only" in page.locator(".verdict h2").inner_text()
    assert "refunds/abroad\tfailing\t0.4" in page.locator("#cases").inner_text()
    assert "cases are not judged here" in visit("/").inner_text(".projects")


def test_an_improvement_is_not_called_a_fault(shop, visit):
    shop.send("shop", "2", hours=3, slower=0.5)
    assert "If this improvement is real" in visit(SHOP).inner_text(".summary")


def test_a_project_whose_spans_were_all_rejected_says_so(ingest, clock, visit):
    ingest.export(request([span(clock.now() + 2 * HOUR)]))
    assert "1 rejected (future)" in visit(SHOP).inner_text("#rejected")


def test_thin_traffic_is_inconclusive(shop, visit):
    shop.send("shop", "2", count=5)
    page = visit(SHOP)
    assert state(page) == "inconclusive"
    assert "5 samples" in page.locator(".why").inner_text()
    assert "circle-open" in figure(page, "latency_p50_ms")["data"][-1]["marker"]["symbol"]


def test_a_silent_project_does_not_pass(shop, visit, clock):
    shop.send("shop", "2", hours=3)
    clock.advance(2 * HOUR)
    page = visit(SHOP)
    assert state(page) == "inconclusive"
    page.get_by_role("link", name="15m").click()
    assert state(page) == "inconclusive"
    assert "No samples in this period" in page.inner_text("main")


def test_of_several_live_versions_the_newest_is_judged_and_links_lead_to_each(shop, visit):
    shop.send("shop", "1", count=200)
    shop.now("shop", "2", 200, slower=2)
    page = visit(SHOP)
    assert state(page) == "drift"
    for version, verdict in (("1", "pass"), ("2", "drift")):
        page.get_by_label("Version").get_by_role("link", name=version, exact=True).click()
        assert state(page) == verdict


def test_environments_are_chosen_and_never_blended(sender, visit):
    sender.send("shop", "1", environment="prod")
    sender.send("shop", "1", environment="staging")
    page = visit(SHOP)
    assert (state(page), page.locator(".chart").count()) == ("error", 0)
    page.get_by_role("link", name="staging").click()
    assert state(page) == "no_baseline"
    assert "snapshot -p shop --environment staging" in page.inner_text(".verdict")
    assert page.locator(".chart").count() > 0


def test_a_deleted_baseline_is_no_baseline_and_keeps_its_history(shop, visit, service):
    service.delete("shop", None)
    page = visit(SHOP)
    assert state(page) == "no_baseline"
    assert "2 delete" in page.inner_text("#history")


def test_a_baseline_of_another_source_is_not_drawn(sender, visit, database, clock):
    sender.send("shop", "1")
    elsewhere = Settings(public_url="https://gate.example")
    pinner = Service(database, elsewhere, clock, caller_url="http://127.0.0.1")
    pinner.snapshot(Selection(project="shop"), SnapshotOptions())
    page = visit(SHOP)
    assert state(page) == "source_mismatch"
    assert "pinned" not in page.inner_text("#metrics")


def test_cases_alone_are_not_judged(sender, visit):
    sender.pin_cases("shop")
    page = visit(SHOP)
    assert state(page) == "not_judged"
    assert "2 passing" in page.inner_text("#cases")


def test_a_voice_agent_on_a_phone_follows_the_colour_scheme(sender, visit):
    sender.send("shop", "1", hours=2, spans=sender.voice)
    sender.pin("shop", CASES)
    sender.send("shop", "2", hours=2, spans=sender.voice, slower=2)
    page = visit(SHOP, charts=True, width=360, color_scheme="dark")
    assert page.locator("[data-metric]").first.get_attribute("data-metric") == "tts_ttfb_p95_ms"
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    backdrop = "getComputedStyle(document.querySelector('.main-svg')).backgroundColor"
    assert page.evaluate(backdrop) == "rgb(24, 29, 38)"
    page.emulate_media(color_scheme="light")
    page.wait_for_function(f"() => {backdrop} == 'rgb(255, 255, 255)'")


def test_names_stay_text(sender, visit):
    names = {"name": NASTY, "model": NASTY, "environment": NASTY}
    sender.send(NASTY, "1", hours=2, **names)
    sender.pin(NASTY, {NASTY: {"pass": True}})
    sender.send(NASTY, NASTY, hours=2, slower=3, **names)

    page = visit("/", charts=True)
    page.get_by_role("link", name=SPELT).click()
    assert state(page) == "drift"
    for place in ("h1", ".choosers", ".legend", "#breakdown", "#cases"):
        assert SPELT in page.locator(place).first.inner_text()
    label = page.locator(".annotation-text").first
    assert label.text_content() == f"{SPELT[:13]}…"
    label.hover(force=True)
    assert page.locator(".hovertext").text_content() == SPELT
    assert page.locator("main img, main a[href^='//'], svg a").count() == 0

    script = f"driftgate() {{ printf '%s\\0' \"$@\"; }}; {page.text_content('#command')}"
    words = subprocess.check_output(["bash", "-c", script], text=True).split("\0")
    assert words[:5] == ["check", "-p", NASTY, "--environment", NASTY]


@pytest.mark.parametrize(
    ("query", "status", "says"),
    [
        (urlencode({"project": NASTY}), 404, "<img src=x>"),
        ("project=shop&environment=moon", 404, "environment 'moon'"),
        ("project=shop&period=fortnight", 400, "Unknown period 'fortnight'"),
        ("project=shop&service_version=", 400, "service_version"),
        ("project=shop&period=1h&period=6h", 400, "more than once"),
        ("project=shop&version=1", 400, "Unknown query parameter version"),
        ("project=shop&baseline=0001-01-01T00:00:00%2B10:00", 400, "baseline"),
        ("project=shop&baseline=9999-12-31T23:59:59-10:00", 400, "baseline"),
        ("", 400, "project"),
    ],
)
def test_a_bad_address_says_why(sender, visit, query, status, says):
    sender.now("shop", "1", 1)
    assert says in visit(f"/project?{query}", status=status).inner_text("main")


def test_every_reply_confines_the_browser(server):
    for address in ("/", "/project?project=nobody"):
        headers = httpx.get(server.url + address).headers
        assert headers["content-security-policy"].startswith(
            "default-src 'none'; script-src 'self';"
        )
        assert "unsafe" not in headers["content-security-policy"]
        assert headers["x-content-type-options"] == "nosniff"
    plain = httpx.get(f"{server.url}/static/charts.js", headers={"accept-encoding": "identity"})
    assert "Plotly.react" in plain.text
    assert httpx.get(f"{server.url}/static/routes.py").status_code == 404
