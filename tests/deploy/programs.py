"""The real clients, and the commands that the operations page gives for them."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
INSTALLED = ROOT / "build" / "deploy"
PAGE = (ROOT / "docs" / "operations.md").read_text()


def program(name, folder=None):
    """From `folder`, or else from the PATH."""
    if found := shutil.which(name, path=folder):
        return found
    stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    return stop(f"{name} is not installed: run tests/deploy/install")


def client(name):
    return program(name, INSTALLED / "clients" / "bin")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def documented(heading):
    """The shell blocks under a heading."""
    section = re.search(rf"^#+ {heading}\n(.*?)^#", PAGE, re.S | re.M)[1]
    return re.findall(r"```sh\n(.*?)```", section, re.S)


def shell(script, **options):
    return run("bash", "-euc", script, **options)
