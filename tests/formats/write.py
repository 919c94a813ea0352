"""`python -m tests.formats.write` adds the fixture of the store's present revision.

Its folder gets a store on each database, a baseline file, the config, and the requests that were
sent. It needs PostgreSQL, and refuses a revision that has a folder.
"""

import gzip
import shutil
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

from driftgate.baselines.file import write_baseline
from driftgate.clock import DAY, HOUR, MINUTE, SECOND
from driftgate.config import load_settings
from driftgate.documents.requests import CheckOptions, Selection, SnapshotOptions
from driftgate.grant import Grant
from driftgate.service.service import Service
from driftgate.store.database import Database
from driftgate.store.schema import HEAD
from tests.support.calls import IN_A_RUN, call
from tests.support.clock import NOON, FakeClock
from tests.support.ingest import Ingest, Upkeep
from tests.support.postgres import programs, running_postgres
from tests.support.spans import request, span

CONFIG = """\
public_url: https://driftgate.example
prices:
  house-1: {input: 2, output: 8}
metrics:
  retrieval_ms: {span: retrieve}
"""
CASES = {"refund": {"pass": True, "score": 0.9}, "größe": {"pass": False}}
SHOP = Selection(project="shop", environment="prod")
TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search"}


def calls(name, end):
    return [
        call(end, model="house-1", attributes={"gen_ai.response.id": f"{name} {i}"}, **IN_A_RUN)
        for i in range(41)
    ]


def batch(name, end, version, fastest_ms, *extra):
    """41 requests, a millisecond apart in duration. Each has a call, a tool and two steps."""
    spans = calls(name, end)
    for i in range(41):
        spans += [
            span(end, fastest_ms + i, "POST /ask"),
            span(end, 20, "execute_tool search", attributes=TOOL, **IN_A_RUN),
            span(end, 30, "retrieve", **IN_A_RUN),
            span(end, 1, "render", **IN_A_RUN),
        ]
    return request([*spans, *extra], "shop", version, "prod")


def requests():
    """By name: when it is sent, and its bytes."""
    skewed = [span(NOON + DAY) for _ in range(2)]
    plan = {
        "saved": (NOON - 3 * DAY, "1", 100),
        "earlier": (NOON - 5 * HOUR, "1", 100),
        "pinned": (NOON - 30 * MINUTE, "1", 100),
        "partial": (NOON - 2 * MINUTE, "2", 200, *skewed),
        "waiting": (NOON - 4 * SECOND, "2", 200),
        "unfolded": (NOON - SECOND, "2", 200),
    }
    sent = {name: (how[0], batch(name, *how)) for name, how in plan.items()}
    at, sampled = NOON - HOUR, {"trace_state": "ot=th:8"}
    priced = [*(call(at, **sampled) for _ in range(10)), call(at, None, failed=True)]
    sent["bot"] = at, request(priced, "bot")
    at = NOON - 4 * SECOND
    sent["copies"] = at, request(calls("waiting", at), "shop", "2", "prod", scope="other")
    return sent


def fill(store, folder, sent):
    settings, clock = load_settings(folder / "config.yaml", store=store), FakeClock(NOON - 3 * DAY)
    with closing(Database(store, create=True)) as database:
        ingest, upkeep = Ingest(database, settings, clock), Upkeep(database, settings, clock)

        def send(*names):
            for name in names:
                at, body = sent[name]
                clock.sleep_until(at)
                ingest.export(body, saved=name == "saved")
                if name != "unfolded":
                    upkeep.run()

        def caller(name):
            grant = Grant(name, frozenset({"read", "pin"}))
            return Service(database, settings, clock, caller_url=settings.public_url, grant=grant)

        send("saved", "earlier", "bot", "pinned")
        pinned = caller("ci").snapshot(SHOP, SnapshotOptions(cases=CASES))
        write_baseline(folder / "baseline.json", pinned.baseline)
        caller("admin").delete("shop", "prod")
        caller(None).restore("shop", "prod", 1, force=False)
        send("partial")
        candidate = Selection(project="shop", environment="prod", service_version="2")
        caller("argo").check_rollout(candidate, CheckOptions(only="metrics"), "first")
        send("waiting", "unfolded")  # The copies are left for a later release to receive.


def write(folder):
    def keep(name, content):
        (folder / f"{name}.gz").write_bytes(gzip.compress(content, mtime=0))

    (folder / "config.yaml").write_text(CONFIG)
    sent = requests()
    for name, (_, body) in sent.items():
        keep(f"{name}.pb", body)
    with tempfile.TemporaryDirectory() as scratch:
        fill(f"{scratch}/store.db", folder, sent)
        keep("store.db", Path(scratch, "store.db").read_bytes())
    with running_postgres() as cluster, cluster.database() as url:
        fill(url, folder, sent)
        keep("store.sql", subprocess.check_output([programs() / "pg_dump", "--no-owner", url]))


if __name__ == "__main__":
    folder = Path(__file__).with_name(HEAD)
    folder.mkdir()
    try:
        write(folder)
    except BaseException:
        shutil.rmtree(folder)
        raise
