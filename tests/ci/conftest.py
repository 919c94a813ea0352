import os
import shutil
import sys
from pathlib import Path

import pytest

from driftgate.cli.app import run
from tests.cli.conftest import Outcome

ROOT = Path(__file__).parents[2]
SUITE = [sys.executable, str(Path(__file__).with_name("suite.py"))]


def program(name):
    found = shutil.which(name, path=f"{ROOT / 'build/tools'}{os.pathsep}{os.environ['PATH']}")
    if not found:
        missing = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        missing(f"{name} is not installed: see .ci/run")
    return found


@pytest.fixture(autouse=True)
def workspace(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith(("DRIFTGATE_", "OTEL_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("OTEL_SERVICE_NAME", "shop")


@pytest.fixture
def cli(capfd):
    """With what a wrapped command prints, too."""

    def invoke(*arguments):
        capfd.readouterr()
        code = run([str(argument) for argument in arguments])
        return Outcome(code, *capfd.readouterr())

    return invoke
