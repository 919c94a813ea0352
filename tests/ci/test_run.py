import json
import os
import pty
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from junitparser import Failure, JUnitXml

from driftgate.cli.trial import exporting_to
from tests.ci.conftest import SUITE
from tests.support.processes import free_addresses

DRIFTGATE = [sys.executable, "-m", "driftgate"]
LEAVES_A_MARK = ["touch", "ran"]
URL = "http://127.0.0.1:1"
_pinned = {}


@pytest.fixture
def baseline(cli):
    file = Path("baseline.json")
    if not _pinned:
        assert cli("run", "-o", file, "--", *SUITE).code == 0
        _pinned["bytes"] = file.read_bytes()
    file.write_bytes(_pinned["bytes"])
    return file


def then(script):
    return ["sh", "-c", f'"$@" && {script}', "sh", *SUITE]


def writing(path, passed):
    return then(f"echo '{json.dumps({'cases': {'greets': {'pass': passed}}})}' > {path}")


def test_a_pin_is_local_and_of_the_only_project(baseline):
    pinned = json.loads(baseline.read_text())
    assert pinned["source"] == {
        "kind": "local",
        "url": None,
        "project": "shop",
        "environment": None,
    }
    assert pinned["metrics"]["latency_p50_ms"]["samples"] == 60


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_either_exporter_delivers_a_burst_whatever_was_set(cli, baseline, monkeypatch, protocol):
    elsewhere = f"http://{free_addresses(1)[0]}"
    inherited = {
        "OTEL_SDK_DISABLED": "true",
        "OTEL_TRACES_SAMPLER": "always_off",
        "OTEL_EXPORTER_OTLP_ENDPOINT": elsewhere,
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": elsewhere + "/v1/traces" * (protocol == "http"),
        "OTEL_EXPORTER_OTLP_HEADERS": "authorization=Bearer%20other",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
        "DRIFTGATE_URL": elsewhere,
        "http_proxy": elsewhere,
        "https_proxy": elsewhere,
        "no_proxy": "",
        "NO_PROXY": "",
    }
    for name, value in inherited.items():
        monkeypatch.setenv(name, value)
    suite = [*SUITE, "--protocol", protocol, "--spans", 5_000]
    outcome = cli("run", "-b", baseline, "--format", "json", "--", *suite)

    assert (outcome.code, outcome.json["findings"][0]["current_samples"]) == (0, 5_000)
    assert "the suite ran" in outcome.err


def test_drift_is_a_failure_in_a_report_that_the_command_does_not_corrupt(cli, baseline):
    outcome = cli("run", "-b", baseline, "--format", "junit", "--", *SUITE, "--ms", 200)
    (suite,) = JUnitXml.fromstring(outcome.out.encode())

    assert outcome.code == 1
    assert isinstance(next(iter(suite)).result[0], Failure)
    assert "driftgate run -p shop -o baseline.json -- " in outcome.err


def test_a_config_gives_its_policy_and_not_its_store(cli, baseline):
    policy = {"tolerances": {"latency_p50_ms": "150%", "latency_p95_ms": "150%"}}
    config = {"store": "live.db", "public_url": "http://127.0.0.1:1", "policy": policy}
    Path("c.yaml").write_text(json.dumps(config))
    outcome = cli("run", "-b", baseline, "--config", "c.yaml", "--", *SUITE, "--ms", 200)

    assert outcome.code == 0
    assert outcome.out.startswith("the suite ran\n")
    assert not Path("live.db").exists()


@pytest.mark.parametrize(
    ("script", "cause"), [("exit 1", "exited with 1"), ("kill -9 $$", "killed by signal 9")]
)
def test_a_command_that_fails_pins_nothing(cli, script, cause):
    outcome = cli("run", "-o", "new.json", "--format", "json", "--", *then(script))
    assert (outcome.code, outcome.json["verdict"]) == (5, "error")
    assert cause in outcome.json["summary"]
    assert not Path("new.json").exists()


@pytest.mark.parametrize(
    ("flags", "code", "cause"),
    [
        ([], 5, "either -b FILE"),
        (["-b", "baseline.json", "-o", "new.json"], 5, "either -b FILE"),
        (["-b", "absent.json"], 4, "driftgate run -o absent.json"),
        (["-b", "corrupt.json"], 5, "Cannot use corrupt.json"),
        (["-b", "remote.json"], 3, "a run's source is local"),
        (["-b", "baseline.json", "-p", "other"], 3, "'other'"),
        (["-b", "baseline.json", "--tolerance", "latncy=5%"], 5, "latncy"),
        (["-b", "baseline.json", "--period", "soon"], 5, "soon"),
        (["-b", "baseline.json", "--cases", ""], 5, "--cases is empty"),
        (["-b", "baseline.json", "--config", "absent.yaml"], 5, "absent.yaml"),
        (["-b", "baseline.json", "stray"], 5, "'stray'"),
        (["-o", "corrupt.json"], 5, "--force"),
        (["-o", "."], 5, "Cannot write"),
        (["-o", "corrupt.json/new.json"], 5, "Cannot write"),
        (["-o", "new.json", "--min-samples", "0"], 5, "min"),
        (["-o", "new.json", "--period", "soon"], 5, "soon"),
        (["-o", "new.json", "--repeat", "0"], 5, "--repeat must be from 1"),
        (["-o", "new.json", "--only", "cases"], 5, "use -b"),
    ],
)
def test_a_mistake_is_told_before_the_command_runs(cli, baseline, flags, code, cause):
    Path("corrupt.json").write_text("{")
    remote = json.loads(baseline.read_text())
    remote["source"] |= {"kind": "collector", "url": URL}
    Path("remote.json").write_text(json.dumps(remote))
    outcome = cli("run", "--format", "json", *flags, "--", *LEAVES_A_MARK)

    assert (outcome.code, outcome.json["exit_code"]) == (code, code)
    assert cause in outcome.json["summary"]
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["true"], "Put the command last"),
        (["--"], "Put the command last"),
        (["--", "a b"], "sh -c"),
    ],
)
def test_a_missing_command_is_an_error(cli, baseline, words, cause):
    outcome = cli("run", "-b", baseline, *words)
    assert outcome.code == 5
    assert cause in outcome.err


def test_the_commands_own_words_reach_it_untouched(cli, baseline):
    words = ["--format", "json", "", "--", "-h", "-b"]
    outcome = cli("run", "-b", baseline, "--", "sh", "-c", 'printf "[%s]" "$@"; false', "-", *words)
    assert (outcome.code, outcome.out) == (5, "[--format][json][][--][-h][-b]")


def test_cases_are_this_runs_and_silence_never_passes(cli):
    pin, check = (("run", flag, "b.json", "--cases", "c.json") for flag in ("-o", "-b"))
    assert cli(*pin, "--", *writing("c.json", True)).code == 0

    stale = cli(*check, "--", *SUITE)
    assert stale.code == 5
    assert "did not write c.json" in stale.err
    assert cli(*check, "--", *writing("c.json", True)).code == 0

    for only in ([], ["--only", "cases"]):
        silent = cli(*check, *only, "--", "touch", "c.json")
        assert silent.code == 2
        assert "sent no spans" in silent.out
    assert cli(*pin, "--force", "--", "touch", "c.json").code == 2
    assert cli(*check, "--", *writing("c.json", False)).code == 1


def taking_turns(*runs):
    """A suite that writes the next of these results each time, and then the last one again."""
    Path("turns").write_text(
        "".join(
            json.dumps({"cases": {name: {"pass": name not in failing} for name in "abc"}}) + "\n"
            for failing in runs
        )
    )
    Path("ran").write_text("")
    return then('echo >> ran && head -n "$(wc -l < ran)" turns | tail -n 1 > c.json')


def runs_made():
    return len(Path("ran").read_text())


def test_a_steady_case_that_flips_is_tried_again_and_the_advice_accepts_it(cli):
    pin, check = (("run", flag, "b.json", "--cases", "c.json") for flag in ("-o", "-b"))
    assert cli(*pin, "--repeat", 3, "--", *taking_turns("")).code == 0
    pinned = json.loads(Path("b.json").read_text())
    assert (pinned["history"]["runs"], pinned["cases"]["a"]["tries"]) == (3, "PPP")
    assert pinned["metrics"]["latency_p50_ms"]["samples"] == 180

    only_cases = (*check, "--only", "cases")
    assert (cli(*only_cases, "--", *taking_turns("")).code, runs_made()) == (0, 1)
    once = cli(*check, "--", *taking_turns("a", ""))
    assert (once.code, runs_made()) == (0, 3)
    assert "Run 2 of up to 3, because case 'a' flipped" in once.err
    assert "a: it passed 3 of 3 when pinned, and 2 of 3 now" in once.out
    assert (cli(*check, "--repeat", 1, "--", *taking_turns("a", "")).code, runs_made()) == (1, 1)

    broken = cli(*check, "--format", "json", "--", *taking_turns("a"))
    assert (broken.code, runs_made()) == (1, 2)
    assert broken.json["accept_command"] in broken.json["summary"]
    assert cli(*shlex.split(broken.json["accept_command"])[1:]).code == 0
    assert runs_made() == 2 + 3
    assert cli(*check, "--", *taking_turns("a")).code == 0


def test_a_flaky_suite_repeats_until_a_flip_is_cleared_or_proven(cli):
    pin, check = (("run", flag, "b.json", "--cases", "c.json") for flag in ("-o", "-b"))
    assert cli(*pin, "--repeat", 3, "--", *taking_turns("", "c", "")).code == 0
    check += ("--only", "cases")

    assert (cli(*check, "--", *taking_turns("c")).code, runs_made()) == (0, 1)
    assert (cli(*check, "--", *taking_turns("a", "")).code, runs_made()) == (0, 2)
    assert (cli(*check, "--", *taking_turns("a")).code, runs_made()) == (1, 3)

    undecided = cli(*check, "--repeat", 1, "--", *taking_turns("abc"))
    assert undecided.code == 2
    advised = re.search(r"Check again with (--repeat \d+)", undecided.out)[1].split()
    assert cli(*check, *advised, "--", *taking_turns("abc")).code == 1


def test_a_repeat_that_sends_nothing_is_not_pinned_as_a_run(cli):
    cached = ["sh", "-c", '[ -e cache ] || { touch cache; "$@"; }', "sh", *SUITE]
    outcome = cli("run", "-o", "b.json", "--repeat", 2, "--", *cached)
    assert (outcome.code, Path("b.json").exists()) == (2, False)
    assert "A repeat of the command sent no new spans" in outcome.err

    Path("cache").unlink()
    assert cli("run", "-o", "b.json", "--repeat", 1, "--", *cached).code == 0


def test_a_small_suite_is_told_how_often_to_repeat_and_a_check_repeats_as_often(cli):
    small = ("--", *SUITE, "--spans", 8)
    refused = cli("run", "-o", "b.json", *small)
    assert refused.code == 2
    assert (
        cli("run", "-o", "b.json", *re.findall(r"(--repeat) (\d+)", refused.err)[0], *small).code
        == 0
    )

    outcome = cli("run", "-b", "b.json", *small)
    assert (outcome.code, outcome.out.count("the suite ran")) == (0, 3)
    assert "Run 3 of up to 3, because the runs so far are too few" in outcome.err


def test_one_stale_report_in_a_folder_is_refused(cli, baseline):
    Path("reports").mkdir()
    Path("reports/old.xml").write_text('<testsuite><testcase name="gone"/></testsuite>')
    copying = ["cp", "reports/old.xml", "reports/new.xml"]
    outcome = cli("run", "-b", baseline, "--cases", "reports", "--", *copying)
    assert outcome.code == 5
    assert "did not write reports/old.xml" in outcome.err


def test_of_several_projects_none_is_guessed(cli):
    outcome = cli("run", "-o", "new.json", "--", *then('OTEL_SERVICE_NAME=bank "$@"'))
    assert outcome.code == 5
    assert "'bank', 'shop'" in outcome.err


def test_every_version_that_the_command_sent_is_judged(cli, baseline):
    slow_first = 'OTEL_RESOURCE_ATTRIBUTES=service.version=old "$@" --ms 900 && "$@"'
    assert cli("run", "-b", baseline, "--", "sh", "-c", slow_first, "sh", *SUITE).code == 1


def test_another_projects_spans_do_not_vouch(cli, baseline, monkeypatch):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "bank")
    outcome = cli("run", "-b", baseline, "--", *SUITE)
    assert outcome.code == 2
    assert "only of 'bank'" in outcome.out

    monkeypatch.setenv("OTEL_SERVICE_NAME", re.search(r"service name to '(\w+)'", outcome.out)[1])
    assert cli("run", "-b", baseline, "--", *SUITE).code == 0


_COUNTS_SIGNALS = """
import signal, time
asked = {signal.SIGINT, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, asked)
print("ready", flush=True)
print(signal.Signals(signal.sigwait(asked)).name)
time.sleep(0.5)
print("again" if signal.sigpending() else "once")
"""


@pytest.mark.parametrize("sender", ["kill", "keyboard"])
def test_a_signal_reaches_the_command_once_and_its_clean_exit_is_no_success(sender):
    keyboard, terminal = pty.openpty()

    def own_the_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.close(os.open(os.ttyname(terminal), os.O_RDWR))

    command = [*DRIFTGATE, "run", "-o", "new.json", "--", sys.executable, "-c", _COUNTS_SIGNALS]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=own_the_terminal,
        env=os.environ | {"TMPDIR": str(Path.cwd())},
    ) as process:
        assert process.stdout.readline() == "ready\n"
        if sender == "kill":
            process.terminate()
        else:
            os.write(keyboard, b"\x03")
        said = process.communicate(timeout=60)[0]
    os.close(keyboard)
    os.close(terminal)

    assert said.split() == ["SIGTERM" if sender == "kill" else "SIGINT", "once"]
    assert process.returncode == 5
    assert not list(Path().iterdir())


def test_other_signals_keep_their_own_backend_or_are_turned_off():
    variables = exporting_to(
        URL,
        {
            "OTEL_EXPORTER_OTLP_HEADERS": "key=secret",
            "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
            "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT": "https://metrics.example",
            "OTEL_LOGS_EXPORTER": "otlp, console",
            "OTEL_TRACES_EXPORTER": "none",
            "NO_PROXY": ".example",
        },
    )
    assert variables == {
        "OTEL_EXPORTER_OTLP_ENDPOINT": URL,
        "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
        "OTEL_EXPORTER_OTLP_TRACES_INSECURE": "true",
        "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT": "https://metrics.example",
        "OTEL_EXPORTER_OTLP_METRICS_HEADERS": "key=secret",
        "OTEL_LOGS_EXPORTER": "console",
        "OTEL_TRACES_EXPORTER": "otlp",
        "OTEL_BSP_MAX_QUEUE_SIZE": "65536",
        "NO_PROXY": ".example,127.0.0.1",
        "no_proxy": ".example,127.0.0.1",
    }
    assert exporting_to(URL, {})["OTEL_METRICS_EXPORTER"] == "none"


def test_a_figure_beyond_tolerance_but_within_noise_gets_another_run(cli):
    assert cli("run", "-o", "b.json", "--repeat", 3, "--", *SUITE).code == 0
    Path("ran").write_text("")
    slow_once = 'echo >> ran; [ "$(wc -l < ran)" = 1 ] && ms=118 || ms=100; "$@" --ms $ms'
    outcome = cli("run", "-b", "b.json", "--", "sh", "-c", slow_once, "sh", *SUITE)
    assert (outcome.code, runs_made()) == (0, 2)
    assert "Run 2 of up to 3" in outcome.err
