"""Past a limit on names, everyone is told, totals stay right, and nothing passes in its place."""

import tracemalloc

import httpx
import pytest

from driftgate.clock import DAY, HOUR, MINUTE, SECOND
from driftgate.config import Settings
from driftgate.documents.figures import MAX_NAME_LENGTH, OVERFLOW
from driftgate.documents.requests import CheckOptions, Selection, SnapshotOptions
from driftgate.errors import DriftgateError
from driftgate.measure import plans
from tests.support.calls import IN_A_RUN, call
from tests.support.ingest import Ingest
from tests.support.postgres import backend  # noqa: F401
from tests.support.spans import request, span
from tests.support.traffic import release  # noqa: F401

SHOP = Selection(project="shop")
LIMITS = {"projects": 2, "environments": 2, "versions": 2, "operations": 3, "models": 2, "tools": 2}


@pytest.fixture
def settings(settings):
    metrics = {"retrieval_ms": {"span": "retrieve"}}
    given = settings.model_dump(include={"store", "grpc", "http"})
    return Settings(**given, limits=LIMITS, metrics=metrics)


def rows(figures, dimension="operation"):
    return {row.name: row.count for row in figures.breakdown if row.dimension == dimension}


@pytest.fixture
def refused(release, service):  # noqa: F811
    """A pinned release, a good one, and a slow one that is past the limit."""
    release("1")
    service.snapshot(SHOP, SnapshotOptions())
    release("2")
    assert service.check(SHOP, CheckOptions()).verdict == "pass"
    release("3", ms=900)


@pytest.mark.usefixtures("refused")
@pytest.mark.parametrize("version", [None, "all", "3"])
def test_an_earlier_release_does_not_pass_for_one_that_was_refused(service, version):
    result = service.check(Selection(project="shop", service_version=version), CheckOptions())
    assert result.verdict == "inconclusive"
    assert "limits.versions" in result.summary
    assert "new versions were refused" in result.summary


@pytest.mark.usefixtures("refused")
def test_a_version_that_was_let_in_is_still_judged_by_name(service, release):  # noqa: F811
    result = service.check(Selection(project="shop", service_version="2"), CheckOptions())
    assert "50.0% of the spans were rejected (too_many_versions)" in result.summary
    release("2", count=5000)
    result = service.check(Selection(project="shop", service_version="2"), CheckOptions())
    assert result.verdict == "pass"
    assert any("limits.versions" in note for note in service.figures(SHOP).notes)


@pytest.mark.usefixtures("refused")
def test_checks_pass_again_once_the_limit_is_raised(database, service, clock):
    clock.advance(SECOND)
    spans = [span(clock.now()) for _ in range(50)]
    Ingest(database, Settings(), clock).export(request(spans, version="4"))
    assert service.check(SHOP, CheckOptions()).verdict == "pass"


def test_another_version_is_not_taken_for_a_canary_that_was_refused(ingest, service, clock):
    def send(*versions):
        for version in versions:
            ingest.export(request([span(clock.now()) for _ in range(50)], version=version))
        return service.check(SHOP, CheckOptions(against_version="stable"))

    assert send("stable", "older").verdict == "pass"
    result = send("canary")
    assert (result.verdict, "limits.versions" in result.summary) == ("inconclusive", True)


@pytest.mark.parametrize("kind", ["project", "environment"])
def test_a_refused_scope_is_explained_to_its_sender_and_its_reader(ingest, service, clock, kind):
    def names(name):
        return {"project": "shop", kind: name}

    receipts = [ingest.export(request([span(clock.now())], **names(name))) for name in "abca"]
    assert [each.rejected for each in receipts] == [{}, {}, {f"too_many_{kind}s": 1}, {}]
    with pytest.raises(DriftgateError, match=f"raise the config's limits.{kind}s"):
        service.figures(Selection(**names("c")))
    assert service.figures(Selection(**names("a"))).totals.spans == 2


def test_one_projects_limits_are_not_anothers(ingest, service, clock):
    for project in ("noisy", "shop"):
        for version in range(5 if project == "noisy" else 2):
            spans = [span(clock.now(), name=f"{project} v{version}")]
            ingest.export(request(spans, project, str(version)))
    figures = service.figures(SHOP)
    assert (rows(figures), figures.notes) == ({"shop v0": 1, "shop v1": 1}, [])


def test_a_versions_place_is_free_again_after_retention(ingest, upkeep, settings, clock):
    def rejected(version):
        return ingest.export(request([span(clock.now())], version=version)).rejected

    assert [rejected(version) for version in "123"] == [{}, {}, {"too_many_versions": 1}]
    clock.advance(MINUTE)
    upkeep.run()
    clock.advance(settings.retention + 2 * DAY)
    upkeep.run()
    assert rejected("3") == {}


def test_operations_in_use_keep_their_rows_and_others_give_way_after_a_day(
    database, settings, ingest, service, clock
):
    def send(through, *names):
        clock.advance(2 * SECOND)
        through.export(request([span(clock.now(), name=name) for name in names]))
        return rows(service.figures(Selection(project="shop", since="1s")))

    assert send(ingest, "real", "rare1", "rare2", "new")[OVERFLOW] == 1
    clock.advance(20 * HOUR)
    restarted = Ingest(database, settings, clock)
    assert send(restarted, "rare3", "new", "real") == {"real": 1, OVERFLOW: 2}
    clock.advance(5 * HOUR)
    assert send(restarted, "new", "rare4", "rare5", "real").keys() == {
        "new",
        "rare4",
        OVERFLOW,
        "real",
    }


def test_models_and_tools_overflow_with_their_totals_right(ingest, service, clock):
    now = clock.now()
    models = ["gpt-4o", "gpt-4o-mini", "gpt-4.1", "gpt-4.1-mini"]
    tool = {"gen_ai.operation.name": "execute_tool"}
    ingest.export(
        request(
            [call(now, (1_000_000, 0), model, **IN_A_RUN) for model in models]
            + [span(now, name=f"tool{number}", attributes=tool, **IN_A_RUN) for number in range(5)]
        )
    )
    figures = service.figures(SHOP)
    assert rows(figures, "model") == {"gpt-4o": 1, "gpt-4o-mini": 1, OVERFLOW: 2}
    assert rows(figures, "tool") == {"tool0": 1, "tool1": 1, OVERFLOW: 3}
    assert (figures.totals.spans, figures.totals.input_tokens) == (9, 4_000_000)
    assert figures.totals.cost_usd == pytest.approx(2.5 + 0.15 + 2 + 0.4)


def test_a_slow_operation_in_the_overflow_row_drifts_and_is_shown(server, ingest, service, clock):
    def send(ms):
        clock.advance(2 * SECOND)
        ingest.export(request([span(clock.now(), ms, f"GET /v{ms}/page{n}") for n in range(100)]))

    send(100)
    service.snapshot(SHOP, SnapshotOptions())
    send(300)
    result = service.check(SHOP, CheckOptions())
    assert result.verdict == "drift"
    assert any(OVERFLOW in note for note in result.notes)
    assert OVERFLOW in httpx.get(f"{server.url}/project?project=shop").text


def test_countless_names_are_not_planned_one_by_one_and_hide_no_name_that_matters(
    ingest, service, clock, monkeypatch
):
    planned, new_plan = [], plans.Planner._new_plan
    monkeypatch.setattr(
        plans.Planner, "_new_plan", lambda *given: planned.append(1) or new_plan(*given)
    )
    now = clock.now()
    names = [f"GET /posts/slug{number}" for number in range(500)]
    steps = [f"SELECT table{number}" for number in range(500)]
    spans = [span(now, name=name) for name in (*names, "GET /healthz", names[0], "GET /other")]
    spans += [span(now, name=n, **IN_A_RUN) for n in (*steps, "retrieve", "ai.streamText.doStream")]
    ingest.export(request(spans))

    assert len(planned) < 10
    figures = service.figures(SHOP)
    assert rows(figures) == {names[0]: 2, names[1]: 1, names[2]: 1, OVERFLOW: 498}
    assert (figures.totals.llm_calls, figures.metrics["retrieval_ms"].samples) == (1, 1)


def test_huge_names_stay_distinct_and_are_not_held_in_memory(ingest, service, clock):
    def send(endings):
        for ending in endings:
            name = f"{'x' * 1_000_000}{ending}"
            ingest.export(request([span(clock.now(), name=name), call(clock.now(), model=name)]))

    send(range(2))
    assert sorted(map(len, rows(service.figures(SHOP), "model"))) == [MAX_NAME_LENGTH] * 2
    tracemalloc.start()
    try:
        send(range(2, 22))
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 1_000_000
