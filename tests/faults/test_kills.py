"""`kill -9` at random moments, under senders that retry: the totals come out exact."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress

import pytest

from driftgate.client import Client
from driftgate.store import journal
from driftgate.store.database import Database
from tests.faults.senders import RetryableError, connect
from tests.support.calls import IN_A_RUN, call
from tests.support.postgres import PASSWORD, needs_postgres, running_postgres
from tests.support.processes import wait_until
from tests.support.server import serving
from tests.support.spans import request, span

pytestmark = pytest.mark.slow

KILLS = 20
LONGEST_LIFE = 2.4  # In seconds. A fold begins at the start, and again after two.


class Replica:
    """One place for a server, which is filled again after each kill."""

    def __init__(self, folder, store):
        self._folder, self._store = folder, store
        self._stack = ExitStack()
        self.server = None

    def start(self):
        self.server = self._stack.enter_context(serving(self._folder, "--store", self._store))

    def kill(self):
        if self.server:
            self.server.process.kill()
        self.server = None
        self._stack.close()


class Sender:
    """It either fails over with the same request, or regroups its spans for the same replica."""

    def __init__(self, seed, transport, replicas, *, regroups):
        self._rng, self._transport, self._regroups = random.Random(seed), transport, regroups
        self._replicas, self._place = replicas, seed
        self._pending = []
        self.sent, self.retries, self.abandoned = Counter(), 0, False

    def run(self, finish):
        while not self.abandoned:
            if server := self._replicas[self._place % len(self._replicas)].server:
                with suppress(RetryableError), connect(self._transport, server) as send:
                    self._send_until(finish, send)
                    return
                self.retries += 1
                if self._regroups:
                    self._regroup()
            self._place += not self._regroups
            time.sleep(0.02)

    def _send_until(self, finish, send):
        while (self._pending or not finish.is_set()) and not self.abandoned:
            self._pending = self._pending or [self._new_spans()]
            send(request(self._pending[0]))
            if self._rng.random() > 0.1:  # Or else the acknowledgement was lost.
                del self._pending[0]

    def _new_spans(self):
        now = time.time_ns()
        usage = [(self._rng.randrange(1, 5000), self._rng.randrange(1, 500)) for _ in range(10)]
        spans = [span(now) for _ in range(30)] + [call(now, each, **IN_A_RUN) for each in usage]
        inputs, outputs = map(sum, zip(*usage, strict=True))
        self.sent.update(
            spans=40, requests=30, llm_calls=10, input_tokens=inputs, output_tokens=outputs
        )
        return spans

    def _regroup(self):
        spans = [each for batch in self._pending for each in batch]
        self._rng.shuffle(spans)
        self._pending = [spans[::2], spans[1::2]]


@contextmanager
def under_traffic(replicas):
    """Yields the totals sent, once they are known. On leaving, each replica must report them."""
    kinds = [("grpc", False), ("http", False), ("grpc", True), ("http", True)]
    senders = [
        Sender(seed, transport, replicas, regroups=regroups)
        for seed, (transport, regroups) in enumerate(kinds)
    ]
    finish, sent = threading.Event(), Counter()
    with ThreadPoolExecutor(len(senders)) as pool:
        running = [pool.submit(sender.run, finish) for sender in senders]
        try:
            yield sent
            finish.set()
            for each in running:
                each.result(120)
        finally:
            for sender in senders:
                sender.abandoned = True

    for sender in senders:
        sent.update(sender.sent)
    retries = sum(sender.retries for sender in senders)
    print(f"{dict(sent)}, with {retries} retries")
    assert retries >= KILLS
    assert all(sender.sent for sender in senders)
    for replica in replicas:
        assert_counted(replica, sent)


def assert_counted(replica, sent):
    with Client(replica.server.url) as client:
        totals = client.figures("shop", period="all").totals
    assert {name: getattr(totals, name) for name in sent} == sent


def test_a_server_that_is_killed_again_and_again_counts_exactly(tmp_path):
    rng, replica = random.Random(1), Replica(tmp_path, tmp_path / "store.db")
    with ExitStack() as stack:
        stack.callback(replica.kill)
        replica.start()
        with under_traffic([replica]):
            for _ in range(KILLS):
                time.sleep(rng.uniform(0, LONGEST_LIFE))
                replica.kill()
                replica.start()


@needs_postgres
def test_two_replicas_and_their_database_are_killed_and_count_exactly(tmp_path):
    with ExitStack() as stack:
        postgres = stack.enter_context(running_postgres())
        store = stack.enter_context(postgres.database())
        replicas = [Replica(tmp_path, store), Replica(tmp_path, store)]
        for replica in replicas:
            stack.callback(replica.kill)

        def keep_killing(replica, rng):
            for _ in range(KILLS // 4):
                time.sleep(rng.uniform(0, LONGEST_LIFE))
                replica.kill()
                replica.start()

        rngs, rng = [random.Random(seed) for seed in (2, 3)], random.Random(4)
        pool = stack.enter_context(ThreadPoolExecutor(2))
        list(pool.map(Replica.start, replicas))  # They race to create the tables.
        with under_traffic(replicas) as sent:
            for _ in range(2):
                list(pool.map(keep_killing, replicas, rngs))
                for crash in (True, False, True):
                    time.sleep(rng.uniform(0, LONGEST_LIFE))
                    postgres.stop(crash=crash)
                    postgres.start()

        replicas[0].kill()
        with closing(Database(store, create=False)) as database:

            def all_folded():
                with database.read() as connection:
                    return not len(journal.read(connection))

            wait_until(all_folded, "the survivor to fold")
        assert_counted(replicas[1], sent)

    for log in tmp_path.glob("*.log"):
        assert PASSWORD not in log.read_text()
        assert "Traceback" not in log.read_text()
