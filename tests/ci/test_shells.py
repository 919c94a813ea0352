"""Help, and completion in real shells."""

import os
import pty
import select
import subprocess
import sys
from pathlib import Path

import pytest

from tests.ci.conftest import program

PROMPT = b"ready>"
COMPLETIONS = {
    "driftgate sna": "snapshot",
    "driftgate baseline hi": "history",
    "driftgate run --tol": "--tolerance",
    "driftgate check --format ju": "junit",
    "driftgate check -b pinn": "pinned.json",
}


@pytest.fixture(autouse=True)
def home(workspace, monkeypatch, tmp_path):
    Path("pinned.json").touch()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TERM", "dumb")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    for name in ("ZDOTDIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_the_tab_key_completes(shell):
    start_up = [f"PS1='{PROMPT.decode()}'", "set -o emacs"]
    start_up += ["autoload -U compinit; compinit -u"] if shell == "zsh" else []
    start_up += [f'eval "$(driftgate completion {shell})"']
    Path(f".{shell}rc").write_text("\n".join(start_up))
    keyboard, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with subprocess.Popen([program(shell), "-i"], start_new_session=True, **streams) as process:
        try:
            for typed in COMPLETIONS:
                screen = b""
                while PROMPT not in screen:
                    assert select.select([keyboard], [], [], 60)[0], screen
                    screen += os.read(keyboard, 4096)
                # Tab, then Ctrl-A, so that the completed line is echoed and not run.
                os.write(keyboard, f"{typed}\t\x01echo >> lines \n".encode())
            os.write(keyboard, b"exit\n")
            process.wait(60)
        finally:
            process.kill()
            os.close(keyboard)
            os.close(terminal)
    lines = Path("lines").read_text().splitlines()
    assert [line.split()[-1] for line in lines] == list(COMPLETIONS.values())


def test_fish_completes():
    asking = [f"complete -C '{typed}'" for typed in COMPLETIONS]
    script = "; ".join(["driftgate completion fish | source", *asking])
    done = subprocess.run([program("fish"), "-c", script], capture_output=True, text=True)
    assert [line.split("\t")[0] for line in done.stdout.splitlines()] == list(COMPLETIONS.values())


@pytest.mark.parametrize(
    "command", ["", "check", "run", "ingest", "snapshot", "baseline", "baseline import"]
)
def test_help_shows_no_python_types(cli, command):
    outcome = cli(*command.split(), "--help")
    assert outcome.code == 0
    assert f"driftgate {command}".strip() + " [OPTIONS]" in outcome.out
    assert not {"<", "{", "}"} & set(outcome.out)
