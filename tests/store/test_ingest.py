from concurrent.futures import ThreadPoolExecutor

import pytest

from driftgate.clock import DAY, HOUR, MINUTE, SECOND
from driftgate.documents.requests import Selection
from driftgate.errors import UnavailableError
from driftgate.ingest.upkeep import Upkeep
from driftgate.store import rejections
from driftgate.store.rejections import Rejection
from tests.support.ingest import Ingest
from tests.support.reading import measured, span_count
from tests.support.spans import request, span


def test_spans_with_bad_times_are_rejected_and_the_rest_kept(database, ingest, service, clock):
    now = clock.now()
    odd = [
        span(now, start_time_unix_nano=now + 1),
        span(now, start_time_unix_nano=0),
        span(now, end_time_unix_nano=0),
        span(now, ms=0),
    ]
    body = request([span(now) for _ in range(100)] + odd)
    receipt = ingest.export(body)
    ingest.export(body)  # A retry adds nothing, rejections included.

    assert (receipt.accepted, receipt.rejected) == (101, {"bad_time": 3})
    latency = measured(database, clock).tallies.overall["latency"]
    assert (latency.count, latency.total) == (101, 100 * 100)
    assert service.projects()[0].rejected == {"bad_time": 3}


def test_a_retry_after_a_failed_write_leaves_no_rejection_uncounted(
    database, ingest, service, clock
):
    """Checks go by them: without, an earlier release could pass for one that was refused."""

    def rename(old, new):
        with database.write() as connection:
            connection.exec_driver_sql(f"ALTER TABLE {old} RENAME TO {new}")

    first, second = (request([span(clock.now()), span(clock.now() + DAY)]) for _ in range(2))
    ingest.export(first)
    rename("rejections", "elsewhere")
    with pytest.raises(UnavailableError):
        ingest.export(second)
    rename("elsewhere", "rejections")
    ingest.export(second)
    assert [(each.spans, each.rejected) for each in service.projects()] == [(2, {"future": 2})]


def stored_rejections(database):
    with database.read() as connection:
        return rejections.read(connection, "shop")


def test_rejections_are_counted_by_version_and_minute(database, ingest, service, clock):
    clock.advance(MINUTE - clock.now() % MINUTE)
    start = clock.now()
    for version in ("v1", "v1", "v2", "v2"):
        ingest.export(request([span(clock.now() + DAY)], version=version, environment="prod"))
        clock.advance(25 * SECOND)

    assert stored_rejections(database) == [
        Rejection("shop", "prod", version, "future", count, *(start + s * SECOND for s in seconds))
        for version, count, *seconds in [("v1", 2, 0, 25), ("v2", 1, 50, 50), ("v2", 1, 75, 75)]
    ]
    assert service.projects()[0].rejected == {"future": 4}


def test_old_rejections_are_joined_into_hours_and_days(database, settings, ingest, clock):
    clock.advance(DAY - clock.now() % DAY)
    start, upkeep = clock.now(), Upkeep(database, settings, clock)
    for minute in (0, 30, 90):
        clock.advance(start + minute * MINUTE - clock.now())
        for version in ("v1", "v2"):
            ingest.export(request([span(clock.now() + DAY)], version=version))

    for wait, expected in [
        (6 * HOUR, [(1, 0, 0), (1, 30, 30), (1, 90, 90)]),
        (3 * HOUR, [(2, 0, 30), (1, 90, 90)]),
        (2 * DAY, [(3, 0, 90)]),
    ]:
        clock.advance(wait)
        upkeep.expire()
        assert expected == [
            (each.count, (each.first_at - start) // MINUTE, (each.last_at - start) // MINUTE)
            for each in stored_rejections(database)
            if each.version == "v2"
        ]


def test_each_kind_of_bad_span_has_its_reason(ingest, clock):
    now = clock.now()
    spans = [
        span(now, trace_id=bytes(16)),
        span(now, span_id=b"short"),
        span(now + 6 * MINUTE),
        span(now, end_time_unix_nano=2**64 - 1),
        span(now - 36 * DAY),
    ]
    assert ingest.export(request(spans)).rejected == {"bad_id": 2, "future": 2, "too_old": 1}


def test_a_span_slightly_ahead_counts_as_of_its_arrival(ingest, service, clock):
    ingest.export(request([span(clock.now() + 4 * MINUTE, ms=70)]))
    assert service.figures(Selection(project="shop")).metrics["latency_p50_ms"].value == 70
    assert service.projects()[0].last_span_at.minute == 0


def test_requests_are_roots_servers_and_consumers_but_not_probes(database, ingest, clock):
    now, child = clock.now(), {"parent_span_id": b"12345678"}
    spans = [
        span(now, name="root"),
        span(now, name="zero parent", parent_span_id=bytes(8)),
        span(now, name="server", kind=2, **child),
        span(now, name="consumer", kind=5, **child),
        span(now, name="client", kind=3, **child),
        span(now, name="GET /healthz"),
        span(now, name="GET", attributes={"http.target": "/readyz?verbose"}),
        span(now, name="grpc.health.v1.Health/Check", kind=2),
    ]
    ingest.export(request(spans))
    tallies = measured(database, clock).tallies
    assert {name for _, name in tallies.rows} == {"root", "zero parent", "server", "consumer"}
    assert tallies.overall["spans"].count == len(spans)


@pytest.mark.parametrize(
    ("resource", "project"),
    [
        ({"driftgate.project": "mine", "service.namespace": "eu"}, "mine"),
        ({"service.namespace": "eu"}, "eu/shop"),
        ({"service.namespace": ""}, "shop"),
        ({"service.name": None}, "unknown_service"),
        ({"service.name": "caf\u00e9\0"}, "caf\u00e9\ufffd"),
    ],
)
def test_the_project_comes_from_the_resource(ingest, service, clock, resource, project):
    ingest.export(request([span(clock.now())], version=7, resource=resource))
    assert [(p.project, p.service_versions) for p in service.projects()] == [(project, ["7"])]


def test_regrouped_spans_count_once(database, ingest, upkeep, clock):
    spans = [span(clock.now()) for _ in range(100)]
    for size in (100, 30, 7):
        for first in range(0, 100, size):
            ingest.export(request(spans[first : first + size]))
        clock.advance(3 * MINUTE)
        upkeep.run()
    assert span_count(database, clock) == 100

    ingest.export(request([span(clock.now(), span_id=spans[0].span_id)]))
    assert span_count(database, clock) == 101


@pytest.mark.parametrize("folded", [False, True])
def test_a_restart_forgets_no_span(database, ingest, upkeep, settings, clock, folded):
    spans = [span(clock.now()) for _ in range(10)]
    ingest.export(request(spans))
    if folded:
        upkeep.run()
    restarted = Ingest(database, settings, clock)
    assert restarted.export(request(spans[:4])).repeated == 4
    assert restarted.export(request(spans)).repeated == 10
    assert span_count(database, clock) == 10


def test_a_retry_that_reaches_another_process_counts_once(database, ingest, settings, clock):
    other = Ingest(database, settings, clock)
    body = request([span(clock.now()) for _ in range(10)])
    assert [ingest.export(body).repeated, other.export(body).repeated] == [0, 10]
    assert span_count(database, clock) == 10


def test_a_failed_write_marks_nothing_as_seen(database, ingest, clock):
    def rename(old, new):
        with database.write() as connection:
            connection.exec_driver_sql(f"ALTER TABLE {old} RENAME TO {new}")

    body = request([span(clock.now()) for _ in range(10)])
    rename("journal", "away")
    with pytest.raises(UnavailableError):
        ingest.export(body)
    rename("away", "journal")
    assert ingest.export(body).repeated == 0
    assert span_count(database, clock) == 10


def test_concurrent_senders_and_folds_lose_and_double_nothing(database, ingest, upkeep, clock):
    bodies = [request([span(clock.now() - n * SECOND) for _ in range(20)]) for n in range(100)]
    with ThreadPoolExecutor(8) as pool:
        work = [pool.submit(ingest.export, body) for body in bodies for _ in range(2)]
        while not all(each.done() for each in work):
            upkeep.step()
    assert sum(each.result().accepted - each.result().repeated for each in work) == 2000
    assert span_count(database, clock) == 2000


def test_a_span_with_reused_ids_and_other_times_is_another_span(database, ingest, clock):
    ids = {"trace_id": b"a seeded program", "span_id": b"repeats."}
    for _ in range(3):
        clock.advance(SECOND)
        ingest.export(request([span(clock.now(), **ids)]))
    assert span_count(database, clock) == 3


def test_a_record_rejected_in_part_gives_its_other_spans_later(database, settings, upkeep, clock):
    body = request([span(clock.now()), span(clock.now() - 40 * DAY)])
    counts = []
    for any_age in (False, False, True, True):
        upkeep.step()
        loader = Ingest(database, settings, clock)
        clock.advance(30 * MINUTE)  # Past what fingerprints alone would remember.
        (receipt,) = loader.commit([loader.measure(body, any_age=any_age)], saved=True)
        counts.append((receipt.accepted - receipt.repeated, span_count(database, clock)))
    assert counts == [(1, 1), (0, 1), (1, 2), (0, 2)]


def test_a_file_of_spans_that_were_sent_live_is_remembered_as_a_file(
    database, ingest, upkeep, clock
):
    body = request([span(clock.now())])
    ingest.export(body)
    for _ in range(2):
        ingest.export(body, saved=True)
        clock.advance(DAY)
        upkeep.run()
    assert span_count(database, clock) == 1
