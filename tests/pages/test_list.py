"""The list of projects, in Chromium."""

from driftgate.server.pages.views import PAGE_SIZE
from driftgate.service.verdicts import AT_ONCE


def rows(page):
    badges = page.locator(".projects .badge").all_inner_texts()
    return list(zip(page.locator(".projects a").all_inner_texts(), badges, strict=True))


def test_an_empty_server_shows_how_to_send_to_it(visit, server):
    assert f"OTEL_EXPORTER_OTLP_ENDPOINT={server.url}\n" in visit("/").inner_text("main")


def test_the_worst_come_first_and_only_a_comparison_passes(sender, visit):
    for project in ("good", "slow", "thin", "split"):
        sender.now(project, "1", 200)
        sender.pin(project)
    sender.pin_cases("evals")
    sender.send("good", "2", count=200)
    sender.now("slow", "2", 200, slower=2)
    sender.now("thin", "2", 3)
    sender.now("split", "1")
    sender.now("split", "2")
    sender.now("new", "1")

    page = visit("/", width=360, charts=True)
    assert rows(page) == [
        ("slow", "✕ drift"),
        ("thin", "? inconclusive"),
        ("good", "✓ pass"),
        ("split", "✓ pass"),
        ("evals", "\N{EN DASH} not judged here"),
        ("new", "\N{EN DASH} no baseline"),
    ]
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_role("link", name="Drift 1").click()
    assert rows(page) == [("slow", "✕ drift")]


def test_a_long_list_is_paged_and_searched(sender, visit):
    for number in range(PAGE_SIZE + 2):
        sender.now(f"team/app-{number:03}", "1", 1)
    page = visit("/")
    assert len(rows(page)) == PAGE_SIZE
    page.get_by_role("link", name="Next").click()
    assert [name for name, _ in rows(page)] == ["team/app-100", "team/app-101"]
    page.get_by_role("searchbox").fill("APP-007")
    page.get_by_role("button", name="Find").click()
    page.wait_for_url("**/?name=APP-007")
    page.get_by_role("link", name="team/app-007").click()
    assert page.inner_text("h1") == "team/app-007"


def test_a_project_that_waits_its_turn_has_no_verdict(sender, visit):
    for number in range(AT_ONCE + 2):
        sender.now(f"app-{number}", "1", 25)
        sender.pin(f"app-{number}")
    page = visit("/")
    assert "2 projects not checked yet" in page.inner_text(".notice")
    assert [badge for _, badge in rows(page)].count("… not checked yet") == 2
