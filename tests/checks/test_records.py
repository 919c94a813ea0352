from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from driftgate.documents.requests import Selection, SnapshotOptions
from driftgate.errors import DriftgateError, NoBaselineError, NotPinnedError, SourceMismatchError
from tests.support.postgres import backend  # noqa: F401

EAST, WEST = "https://east.example.com", "https://west.example.com"


def actions(shop):
    return [(each.revision, each.action) for each in shop.service.history("shop", None)]


def adopt(shop, baseline, project=None, *, rebind=False, force=False):
    return shop.service.import_baseline(baseline, project, None, rebind=rebind, force=force)


def test_nothing_is_stored_when_nothing_could_be_gated(shop):
    shop.send(5)
    with pytest.raises(NotPinnedError, match="only 5 samples, of the 20 needed"):
        shop.pin()
    assert shop.service.baselines() == []
    assert shop.pin(min_samples=5).revision == 1


def test_a_file_and_the_record_never_stand_in_for_each_other(shop):
    shop.send()
    in_file = shop.pin(record=False)
    assert in_file.revision is None
    shop.send(ms=300)
    assert shop.check().verdict == "no_baseline"
    shop.pin(period="1s")
    shop.send(ms=300)
    assert shop.check().verdict == "pass"
    assert shop.check(baseline=in_file.baseline).verdict == "drift"


def test_replacing_a_baseline_says_what_changed(pinned_shop):
    pinned_shop.send(ms=150, version="2")
    pinned = pinned_shop.pin(service_version="2")
    assert pinned.revision == 2
    assert pinned.changes[:2] == [
        "service versions: from '1' to '2'",
        "latency_p50_ms: +50.0% (100 ms to 150 ms)",
    ]


def test_losing_a_gated_metric_needs_force(pinned_shop):
    old = pinned_shop.service.baseline("shop", None, None)
    pinned_shop.send(failed=True, version="2")
    with pytest.raises(NotPinnedError, match=r"stop checking latency_p50_ms.*--force"):
        pinned_shop.pin(service_version="2")
    with pytest.raises(NotPinnedError, match="--force"):
        pinned_shop.service.snapshot(
            Selection(project="shop", service_version="2"),
            SnapshotOptions(record=False, replaces=old),
        )
    assert actions(pinned_shop) == [(1, "snapshot")]
    forced = pinned_shop.pin(service_version="2", force=True)
    assert any("latency_p50_ms: no longer gated" in line for line in forced.changes)


def test_losing_the_cases_needs_force(pinned_shop):
    plain = pinned_shop.service.baseline("shop", None, None)
    adopt(pinned_shop, replace(plain, cases={"greets": {"pass": True}}))
    assert pinned_shop.service.baselines()[0].cases == 1
    with pytest.raises(DriftgateError, match="stop checking 1 case") as refusal:
        adopt(pinned_shop, plain)
    assert refusal.value.exit_code == 5


def test_history_keeps_what_was_replaced_or_deleted(pinned_shop):
    service = pinned_shop.service
    first = service.baseline("shop", None, None)
    pinned_shop.send(ms=300)
    pinned_shop.pin()
    assert service.delete("shop", None).existed
    assert not service.delete("shop", None).existed
    assert (service.baselines(), pinned_shop.check().exit_code) == ([], 4)
    for revision in (3, 10**30):
        with pytest.raises(NoBaselineError, match="These do: 1, 2"):
            service.restore("shop", None, revision, force=False)

    service.restore("shop", None, 1, force=False)
    assert service.baseline("shop", None, None) == first
    assert service.baseline("shop", None, 2) != first
    assert actions(pinned_shop) == [(4, "restore"), (3, "delete"), (2, "snapshot"), (1, "snapshot")]


def test_writers_at_once_each_get_their_own_revision(pinned_shop):
    baseline = pinned_shop.service.baseline("shop", None, None)
    with ThreadPoolExecutor(4) as pool:
        revisions = pool.map(lambda _: adopt(pinned_shop, baseline).revision, range(8))
    assert sorted(revisions) == list(range(2, 10))


def test_a_check_finds_its_project_only_when_there_is_no_doubt(shop):
    assert shop.check(project=None).exit_code == 4
    shop.send()
    shop.send(project="search")
    in_file = shop.pin("search", record=False).baseline
    shop.pin()
    assert shop.check(project=None).source.project == "shop"
    assert shop.check(project=None, baseline=in_file).source.project == "search"
    shop.pin("search")
    with pytest.raises(DriftgateError, match="have a baseline: 'search', 'shop'"):
        shop.check(project=None)


def test_projects_lists_each_scope_with_its_versions_and_pin(pinned_shop):
    pinned_shop.send(5, version="2")
    pinned_shop.send(7, environment="staging", version=None)
    assert [
        (each.environment, each.spans, each.service_versions, each.pinned_at is not None)
        for each in pinned_shop.service.projects()
    ] == [("staging", 7, ["unset"], False), (None, 105, ["2", "1"], True)]


def test_a_file_is_refused_by_any_other_source_naming_both_sides(reach, database):
    east = reach(EAST)
    east.send()
    baseline = east.pin(record=False).baseline
    east.send()
    assert reach("HTTPS://EAST.example.com:443/").check(baseline=baseline).verdict == "pass"
    for result, other_side in [
        (reach(WEST).check(baseline=baseline), WEST),
        (reach().check(baseline=baseline), database.url or "a local store"),
        (east.check(baseline=baseline, project="search"), "'search'"),
        (east.check(baseline=baseline, environment="prod"), "'prod'"),
    ]:
        assert (result.verdict, result.exit_code, result.findings) == ("source_mismatch", 3, [])
        assert f"project 'shop' on the collector at '{EAST}'" in result.summary
        assert other_side in result.summary


@pytest.mark.parametrize("address", [EAST, WEST, None])
def test_a_record_and_its_export_work_through_any_address_of_the_store(reach, address):
    east = reach(EAST)
    east.send()
    east.pin()
    east.send()
    shop = reach(address)
    assert shop.check().verdict == "pass"
    assert shop.check(baseline=shop.service.baseline("shop", None, None)).verdict == "pass"


def test_a_public_url_is_the_source_whichever_address_was_used(reach):
    inside = reach("http://gate.cluster.internal:4318", public_url=EAST)
    inside.send()
    baseline = inside.pin().baseline
    inside.send()
    assert baseline.source.url == EAST
    assert reach("http://localhost:9000", public_url=EAST).check(baseline=baseline).exit_code == 0
    assert reach().check().exit_code == 0


@pytest.mark.parametrize("public_url", [WEST, None])
def test_a_store_restored_under_another_public_url_needs_a_rebind(reach, public_url):
    east = reach(EAST, public_url=EAST)
    east.send()
    east.pin()
    east.send()
    west = reach(WEST, public_url=public_url)
    assert west.check().exit_code == 3
    assert EAST in west.check().summary
    with pytest.raises(SourceMismatchError):
        west.service.restore("shop", None, 1, force=False)

    exported = west.service.baseline("shop", None, None)
    with pytest.raises(SourceMismatchError, match=f"{EAST}.*{WEST}"):
        adopt(west, exported)
    assert adopt(west, exported, rebind=True).baseline.source.url == WEST
    assert west.check().verdict == "pass"
    latest = west.service.history("shop", None)[0]
    assert latest.action == "rebind"
    assert EAST in latest.note


def test_importing_under_another_project_needs_a_rebind(pinned_shop):
    baseline = pinned_shop.service.baseline("shop", None, None)
    with pytest.raises(SourceMismatchError):
        adopt(pinned_shop, baseline, "search")
    adopt(pinned_shop, baseline, "search", rebind=True)
    assert pinned_shop.service.baseline("search", None, None).source.project == "search"
    assert actions(pinned_shop) == [(1, "snapshot")]
