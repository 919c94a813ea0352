"""Several processes' worth of connections and memory, on one store."""

import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from driftgate.clock import DAY, MINUTE, SECOND
from driftgate.documents.requests import CheckOptions, Selection, SnapshotOptions
from driftgate.errors import UnavailableError
from driftgate.series.bucket_table import mark_end
from driftgate.service.service import Service
from driftgate.store import journal
from driftgate.store.appender import Appender
from driftgate.store.database import Database
from driftgate.store.schema import HEAD, VERSION_TABLE
from tests.support.calls import IN_A_RUN, call
from tests.support.clock import FakeClock
from tests.support.ingest import Ingest, Upkeep
from tests.support.postgres import needs_postgres
from tests.support.reading import measured, span_count
from tests.support.spans import request, span

SHOP = Selection(project="shop")

only_postgresql = pytest.mark.parametrize(
    "backend", [pytest.param("postgresql", marks=needs_postgres)]
)

# Each line of its input names a store to open. Alembic's state is global, so threads cannot race.
OPENER = """
import sys, alembic.command
from driftgate.store.database import Database
print("ready", flush=True)
for store in sys.stdin:
    Database(store.strip(), create=True).close()
    print("opened", flush=True)
"""


class Replica:
    def __init__(self, settings, clock):
        self.database = Database(settings.store, create=True)
        self.export = Ingest(self.database, settings, clock).export
        self.upkeep = Upkeep(self.database, settings, clock)
        self.service = Service(self.database, settings, clock)

    def close(self):
        self.database.close()

    def totals(self):
        return self.service.figures(SHOP).totals


@pytest.fixture
def replica(settings, clock):
    with ExitStack() as stack:
        yield lambda clock=clock: stack.enter_context(closing(Replica(settings, clock)))


def test_processes_that_start_together_all_open_a_new_store(backend, tmp_path, request):
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [sys.executable, "-c", OPENER]
        racers = [stack.enter_context(subprocess.Popen(command, **pipes)) for _ in range(3)]
        assert [each.stdout.readline() for each in racers] == ["ready\n"] * 3
        for attempt in range(20 if backend == "sqlite" else 3):
            store = str(tmp_path / f"{attempt}.db")
            if backend == "postgresql":
                store = stack.enter_context(request.getfixturevalue("postgres").database())
            for each in racers:
                print(store, file=each.stdin, flush=True)
            assert [each.stdout.readline() for each in racers] == ["opened\n"] * 3
            with closing(Database(store, create=False)) as database, database.read() as connection:
                revisions = connection.exec_driver_sql(f"SELECT * FROM {VERSION_TABLE}").all()
            assert revisions == [(HEAD,)]


def test_a_replica_leaves_the_store_alone_once_a_newer_one_has_migrated(replica, clock):
    old, new = replica(), replica()
    old.export(request([span(clock.now())]))
    with new.database.write() as connection:
        connection.exec_driver_sql(f"UPDATE {VERSION_TABLE} SET version_num = '9000'")
    for attempt in (old.upkeep.step, lambda: old.export(request([span(clock.now())])), old.totals):
        with pytest.raises(UnavailableError, match="newer driftgate"):
            attempt()

    with new.database.add() as connection:
        connection.exec_driver_sql(f"UPDATE {VERSION_TABLE} SET version_num = '{HEAD}'")
    old.upkeep.step()
    assert old.totals().spans == 1


def test_what_a_dead_replica_acknowledged_is_seen_and_folded_by_another(replica, clock):
    dead, living = replica(), replica()
    dead.export(request([span(clock.now()), call(clock.now())]))
    dead.upkeep.run()  # The call is left waiting for its copies.
    dead.export(request([span(clock.now())]))
    dead.close()
    assert living.totals().spans == 3

    clock.advance(MINUTE)
    living.upkeep.run()
    with living.database.read() as connection:
        assert len(journal.read(connection)) == 0
    assert (living.totals().spans, living.totals().llm_calls) == (3, 1)


@pytest.mark.parametrize("skew", [-SECOND, 0, SECOND])
def test_copies_of_a_call_meet_across_replicas(replica, clock, skew):
    other_clock = FakeClock(clock.now() + skew)
    one, other, ended = replica(), replica(other_clock), clock.now() - 2 * SECOND
    one.export(request([call(ended, **IN_A_RUN)], scope="framework"))
    for each in (clock, other_clock):
        each.advance(9 * SECOND)
    other.upkeep.run()
    other.export(request([call(ended, **IN_A_RUN)], scope="client library"))
    clock.advance(MINUTE)
    one.upkeep.run()
    assert (one.totals().spans, one.totals().llm_calls, one.totals().input_tokens) == (2, 1, 1000)


def test_a_replica_whose_clock_is_behind_sees_all_that_was_acknowledged(replica, clock):
    behind, ahead = replica(), replica(FakeClock(clock.now() + MINUTE))
    behind.export(request([span(clock.now()) for _ in range(50)]))
    behind.service.snapshot(SHOP, SnapshotOptions())
    ahead.export(request([span(clock.now() + 50 * SECOND, 200) for _ in range(50)]))
    ahead.upkeep.run()
    assert behind.totals().spans == 100
    assert behind.service.check(SHOP, CheckOptions()).verdict == "drift"


def test_a_label_that_another_replica_expired_is_saved_again(replica, clock):
    quiet, other = replica(), replica()
    quiet.export(request([span(clock.now())]))
    other.upkeep.run()
    clock.advance(40 * DAY)
    other.upkeep.run()
    quiet.export(request([span(clock.now())]))
    with other.database.read() as connection:
        # One label is of the operation, and the other of its step.
        assert connection.exec_driver_sql("SELECT count(*) FROM labels").scalar() == 2
    assert other.totals().spans == 1


def test_exports_folds_marks_and_reads_race_without_changing_a_count(replica, clock):
    rng, replicas = random.Random(3), [replica(), replica()]
    ends = [[clock.now() - rng.randrange(10 * MINUTE) for _ in range(20)] for _ in range(60)]
    bodies = [request(map(span, each)) for each in ends]
    acknowledged, marks = set(), []

    def send(to, order):
        for number in order:
            to.export(bodies[number])
            acknowledged.add(number)

    def fold(on):
        while len(acknowledged) < len(bodies):
            on.upkeep.step()
            instant = clock.now() - rng.randrange(10 * MINUTE)
            marks.append(mark_end(on.database, "shop", "unset", instant))
            least = 20 * len(acknowledged)
            count = span_count(on.database, clock)
            assert least <= count <= 20 * (len(acknowledged) + len(replicas))

    with ThreadPoolExecutor(4) as pool:
        work = [pool.submit(fold, each) for each in replicas]
        sending = [pool.submit(send, each, range(len(bodies))) for each in replicas]
        try:
            for each in sending:
                each.result()
        finally:
            acknowledged.update(range(len(bodies)))
        for each in work:
            each.result()

    clock.advance(DAY)
    replicas[0].upkeep.run()
    assert span_count(replicas[1].database, clock) == 1200
    assert marks
    for mark in marks[:10]:
        before = measured(replicas[1].database, clock, end=mark)
        assert before.end == mark
        count = getattr(before.tallies.overall.get("spans"), "count", 0)
        assert count == sum(end < mark for each in ends for end in each)


@only_postgresql
def test_regrouped_spans_count_once_on_another_replica_after_a_fold(replica, clock):
    one, other = replica(), replica()
    for done in (10, 20):
        spans = [span(clock.now()) for _ in range(10)]
        one.export(request(spans))
        one.upkeep.step()
        clock.advance(SECOND)
        assert other.export(request(spans[3:])).repeated == 7
        assert other.totals().spans == done


@only_postgresql
def test_a_commit_whose_reply_was_lost_is_not_counted_again(replica, clock, monkeypatch):
    one, commit = replica(), Appender.commit
    spans = [span(clock.now()) for _ in range(10)]

    def commit_unanswered(appender):
        commit(appender)
        raise UnavailableError("The connection was lost.")

    with monkeypatch.context() as patch:
        patch.setattr(Appender, "commit", commit_unanswered)
        with pytest.raises(UnavailableError):
            one.export(request(spans))
    assert [one.export(request(part)).repeated for part in (spans[:4], spans[4:])] == [4, 6]
    assert one.totals().spans == 10
