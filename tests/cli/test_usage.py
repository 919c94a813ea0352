"""Whatever goes wrong, the exit code is not a verdict's."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

DRIFTGATE = [sys.executable, "-m", "driftgate"]


@pytest.fixture
def silent_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        yield listener, f"http://127.0.0.1:{listener.getsockname()[1]}"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--perod", "1h"], "--perod"),
        (["--period"], "--period"),
        (["--period", ""], "--period is empty"),
        (["--environment=  "], "--environment is empty"),
        (["--service-version", "--period=1h"], "--service-version is empty"),
        (["-b", ""], "--baseline is empty"),
        (["--tolerance", ""], "--tolerance is empty"),
        (["--project", "other"], "--project is given more than once"),
        (["--min-samples", "many"], "--min-samples"),
        (["--url", "http://127.0.0.1:0", "--store", "a.db"], "not both"),
        (["--url", "http://127.0.0.1:0", "--config", "a.yaml"], "--config needs --store"),
        (["--url", "127.0.0.1:0"], "http or https"),
        (["stray"], "stray"),
        (["-b", "."], "Cannot read"),
    ],
)
def test_bad_usage_exits_5_and_names_the_cause(cli, arguments, cause):
    text = cli("check", "-p", "shop", *arguments)
    document = cli("check", "--format=json", "-p", "shop", *arguments)

    assert (text.code, text.out, document.code) == (5, "", 5)
    assert cause in text.err
    assert document.json["verdict"] == "error"
    assert cause in document.json["summary"]


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["chek"],
        ["baseline"],
        ["show"],
        ["baseline", "import"],
        ["projects", "--format", "xml"],
        ["--version", "check"],
    ],
)
def test_an_incomplete_command_is_no_pass(cli, arguments):
    outcome = cli(*arguments)
    assert outcome.code == 5
    assert "Unexpected" not in outcome.err
    assert "absent.db" not in outcome.err


def test_an_empty_variable_does_not_fall_back_to_the_default(cli, monkeypatch):
    monkeypatch.setenv("DRIFTGATE_URL", "")
    assert "DRIFTGATE_URL is set, but empty" in cli("projects").err


def test_only_serve_creates_a_store(cli):
    outcome = cli("check", "-p", "shop", "--store", "typo.db")
    assert outcome.code == 5
    assert "typo.db" in outcome.err
    assert not Path("typo.db").exists()


def test_a_stray_url_is_echoed_without_its_password(cli):
    outcome = cli("check", "http://ci:hunter2@127.0.0.1:0")
    assert "127.0.0.1" in outcome.err
    assert "hunter2" not in outcome.err


def test_a_bug_exits_5(cli, monkeypatch):
    monkeypatch.setattr("driftgate.cli.commands.read_baseline", lambda path: 1 / 0)
    outcome = cli("check", "-b", "base.json", "--format", "json")
    assert (outcome.code, outcome.json["verdict"]) == (5, "error")


def test_version_is_printed(cli):
    outcome = cli("--version")
    assert outcome.code == 0
    assert outcome.out.startswith("driftgate 0.")


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_closed_pipe_exits_5(tmp_path, unbuffered):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*DRIFTGATE, "check", "-b", tmp_path / "absent.json"]
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, env=environment)
    os.close(writer)
    assert done.returncode == 5
    assert b"Traceback" not in done.stderr


def test_an_interrupted_check_exits_130(silent_port):
    listener, url = silent_port
    with (
        subprocess.Popen(
            [*DRIFTGATE, "check", "-p", "shop", "--url", url],
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process,
        listener.accept()[0],
    ):
        # Python can miss a signal that arrives just as it starts to block, so press it again.
        for _ in range(4):
            process.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
        assert process.returncode == 130


def test_a_client_command_imports_nothing_heavy(server):
    command = [sys.executable, "-X", "importtime", *DRIFTGATE[1:], "check", "-p", "shop"]
    done = subprocess.run([*command, "--url", server.url], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}

    assert done.returncode == 4
    assert "httpx" in imported
    assert not imported & {"numpy", "numba", "sqlalchemy", "fastapi", "grpc", "yaml"}
