"""Each command, through `--url` and `--store` alike."""

import json
from pathlib import Path

import pytest

JSON = ("--format", "json")


@pytest.mark.parametrize(
    ("ms", "count", "code", "verdict"),
    [(105, 50, 0, "pass"), (140, 50, 1, "drift"), (100, 3, 2, "inconclusive")],
)
def test_check_exits_with_its_verdict(gate, release, ms, count, code, verdict):
    release("1")
    assert gate("snapshot", "-p", "shop").code == 0
    release("2", ms, count)

    text, document = gate("check", "-p", "shop"), gate("check", "-p", "shop", *JSON)

    assert (text.code, document.code, document.json["verdict"]) == (code, code, verdict)
    assert text.out.splitlines()[-1].startswith(f"{verdict.upper()} (exit {code}): ")
    assert f"50/{count}" in text.out


def test_flags_override_the_policy(gate, release):
    release("1")
    gate("pin", "-p", "shop")
    release("2", 140, count=5)
    wide = ("--tolerance", "latency_p50_ms=50%", "--tolerance", "latency_p95_ms=50%")

    assert gate("check", "-p", "shop", "--min-samples", 5).code == 1
    assert gate("check", "-p", "shop", "--min-samples", 5, *wide).code == 0
    assert gate("check", "-p", "shop", "--min-samples", 0).code == 5


def test_an_unknown_project_lists_the_known_ones(gate, release):
    release()
    outcome = gate("check", "-p", "shpo")
    assert outcome.code == 4
    assert "'shop'" in outcome.out


def test_a_file_and_the_record_never_stand_in_for_each_other(gate, release):
    release("1")
    assert gate("snapshot", "-p", "shop", "-o", "ci/base.json").code == 0
    release("2")
    assert gate("check", "-b", "ci/base.json").code == 0
    assert gate("check", "-p", "shop").code == 4

    gate("snapshot", "-p", "shop")
    missing = gate("check", "-p", "shop", "-b", "other.json", *JSON)
    assert (missing.code, missing.json["verdict"]) == (4, "no_baseline")


def test_a_file_from_another_source_is_refused_until_rebound(gate, release):
    release("1")
    gate("snapshot", "-p", "shop", "-o", "base.json")
    document = json.loads(Path("base.json").read_text())
    document["source"] |= {"kind": "collector", "url": "https://staging.example"}
    Path("base.json").write_text(json.dumps(document))
    release("2")

    assert gate("check", "-b", "base.json").code == 3
    assert gate("baseline", "import", "base.json").code == 3
    assert gate("baseline", "import", "base.json", "--rebind").code == 0
    assert gate("check", "-p", "shop").code == 0


def test_a_snapshot_that_gates_nothing_writes_nothing(gate, release):
    release(count=3)
    refused = gate("snapshot", "-p", "shop", "-o", "base.json")
    assert refused.code == 2
    assert refused.err.startswith("NOT PINNED (exit 2)")
    assert not Path("base.json").exists()


def test_snapshot_keeps_a_file_that_is_no_baseline_unless_forced(gate, release):
    release()
    Path("notes.txt").write_text("precious")

    assert gate("snapshot", "-p", "shop", "-o", "notes.txt").code == 5
    assert Path("notes.txt").read_text() == "precious"
    assert gate("snapshot", "-p", "shop", "-o", "notes.txt", "--force").code == 0


def test_a_record_is_exported_deleted_and_restored(gate, release):
    name = ("-p", "café/api")
    release(project="café/api")
    gate("snapshot", *name)
    assert "café/api" in gate("baseline", "list").out
    assert "100 ms" in gate("baseline", "show", *name).out
    exported = gate("baseline", "export", *name).json

    assert gate("baseline", "delete", *name, *JSON).json["existed"] is True
    assert gate("baseline", "show", *name).code == 4
    assert "nothing was deleted" in gate("baseline", "delete", *name).out
    assert gate("baseline", "restore", *name, "--revision", 1).code == 0

    assert gate("baseline", "show", *name, *JSON).json == exported
    history = gate("baseline", "history", *name, *JSON).json
    assert {entry["action"] for entry in history} == {"snapshot", "delete", "restore"}
    assert "restore" in gate("baseline", "history", *name).out


def test_show_and_projects_report_what_arrived(gate, release):
    release("7.1", 250, environment="prod")

    assert gate("show", "-p", "shop", *JSON).json["totals"]["requests"] == 50
    assert "250 ms" in gate("show", "-p", "shop").out
    assert gate("projects").out.splitlines()[1].split()[:3] == ["shop", "prod", "50"]


def test_a_config_sets_the_policy_of_a_store(cli, release, store, clock, monkeypatch):
    monkeypatch.setattr("driftgate.cli.flags.Clock", lambda: clock)
    Path("gate.yaml").write_text("policy: {min_samples: 3}")
    release(count=3)

    assert cli("snapshot", "-p", "shop", "--store", store).code == 2
    assert cli("snapshot", "-p", "shop", "--store", store, "--config", "gate.yaml").code == 0


def test_a_flag_beats_a_variable(cli, server, monkeypatch):
    assert cli("projects", "--url", server.url).code == 0
    monkeypatch.setenv("DRIFTGATE_URL", server.url)
    assert "both set" in cli("projects").err
    monkeypatch.delenv("DRIFTGATE_STORE")
    assert cli("projects").code == 0


def test_the_demo_tells_its_story_whatever_the_environment(cli, monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    monkeypatch.setenv("DRIFTGATE_CONFIG", "missing.yaml")
    outcome = cli("demo")

    assert outcome.code == 0, outcome.err
    closing = [line.split(" (exit")[0] for line in outcome.out.splitlines() if " (exit " in line]
    assert closing == ["PASS", "DRIFT", "SOURCE MISMATCH"]
    assert "Cause: chat gpt-4o-mini: +6" in outcome.out
    assert "support itself" not in outcome.out
    assert not list(Path().iterdir())
