import json
import os
from dataclasses import dataclass

import pytest

from driftgate.cli.app import run
from tests.support.traffic import release  # noqa: F401


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("DRIFTGATE_")]:
        monkeypatch.delenv(name)
    # So that a command which should have been refused cannot reach the default port.
    monkeypatch.setenv("DRIFTGATE_STORE", str(tmp_path / "absent.db"))

    def invoke(*arguments):
        capsys.readouterr()
        code = run([str(argument) for argument in arguments])
        return Outcome(code, *capsys.readouterr())

    return invoke


@pytest.fixture(params=["url", "store"])
def gate(request, cli, clock, database, monkeypatch):
    """The command line on the test's store, through each kind of source."""
    if request.param == "url":
        address = request.getfixturevalue("server").url
    else:
        monkeypatch.setattr("driftgate.cli.flags.Clock", lambda: clock)
        address = request.getfixturevalue("store")
    return lambda *arguments: cli(*arguments, f"--{request.param}", address)
