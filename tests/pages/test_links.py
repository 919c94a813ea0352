"""A check links to a page of the same window, which never passes another verdict off as its own."""

import io

import pytest

from driftgate.clock import HOUR, MINUTE
from driftgate.config import Settings
from driftgate.documents.requests import CheckOptions, Selection
from driftgate.report.check import print_check
from driftgate.report.terminal import Terminal
from driftgate.service.service import Service
from tests.pages.test_project import state
from tests.pages.traffic import CASES


@pytest.fixture
def served(database, settings, clock, server):
    return Service(database, settings, clock, caller_url=server.url)


@pytest.fixture
def check(served, clock):
    def check(version=None, **options):
        selection = Selection(project="shop", service_version=version)
        result = served.check(selection, CheckOptions(**options))
        clock.advance(MINUTE)
        return result

    return check


def test_the_link_keeps_to_its_window_version_and_baseline(shop, check, visit):
    shop.send("shop", "2", hours=2, slower=2)
    result = check()
    printed = io.StringIO()
    print_check(Terminal(printed), result)
    assert f" {result.page_url}\n" in printed.getvalue()

    shop.send("shop", "2", hours=2)
    shop.send("shop", "3")
    shop.pin("shop", service_version="2")
    page = visit(result.page_url)
    assert (result.verdict, state(page)) == ("drift", "drift")
    assert result.findings[0].current_samples in (119, 120)
    assert "120 samples, against 180" in page.inner_text("[data-metric=llm_ttft_p95_ms]")
    assert "revision 1" in page.inner_text("#replaced")
    assert page.locator("#reported").count() == 0


def test_the_link_carries_overrides(shop, check, visit):
    shop.send("shop", "2", count=15)
    loose = ["latency_p95_ms=90%", "llm_ttft_p95_ms=90%", "cost_per_call_usd=off"]
    result = check(tolerances=[*loose, "cost_per_request_usd=off"], min_samples=10)
    assert (result.verdict, state(visit(result.page_url))) == ("pass", "pass")


def test_a_check_of_a_file_is_not_judged_by_the_record(shop, check, visit, served):
    file = served.baseline("shop", None, None)
    shop.send("shop", "2", hours=2, slower=2)
    shop.pin("shop", service_version="2")
    shop.send("shop", "3", hours=2, slower=2)
    assert check().verdict == "pass"
    page = visit(check("3", baseline=file).page_url)
    assert state(page) == "not_judged"
    assert "drift" in page.inner_text("#reported")
    assert page.locator(".badge").count() == 0


def test_a_check_against_a_control_is_shown_against_it(shop, check, visit):
    shop.send("shop", "2", count=200, slower=2)
    shop.now("shop", "3", 200, slower=2)
    assert check("3").verdict == "drift"
    page = visit(check("3", against_version="2").page_url)
    assert state(page) == "pass"
    assert "against version 2" in page.inner_text(".verdict h2")


@pytest.mark.parametrize("cause", ["cases", "silence"])
def test_a_page_that_comes_to_another_verdict_says_so(shop, check, visit, clock, cause):
    shop.pin("shop", CASES if cause == "cases" else None)
    shop.send("shop", "2", hours=3)
    clock.advance(2 * HOUR if cause == "silence" else 0)
    result = check()
    page = visit(result.page_url)
    assert (result.verdict, state(page)) == ("inconclusive", "pass")
    assert "inconclusive. The verdict below is not that check's" in page.inner_text("#reported")


def test_the_link_works_at_once(shop, served, visit):
    shop.send("shop", "2", hours=2, slower=2)
    result = served.check(Selection(project="shop"), CheckOptions())
    assert state(visit(result.page_url)) == "drift"


def test_an_empty_window_has_a_page(shop, check, visit):
    assert state(visit(check().page_url)) == "inconclusive"


def test_the_public_url_is_preferred_and_a_store_has_no_page(shop, service, database, clock):
    public = Settings(public_url="https://gate.example/drift/")
    served = Service(database, public, clock, caller_url="http://127.0.0.1:1")
    asked = Selection(project="shop"), CheckOptions()
    assert served.check(*asked).page_url.startswith("https://gate.example/drift/project?")
    assert service.check(*asked).page_url is None
