"""Where compiled kernels are kept, in processes of their own that import a copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import driftgate

pytestmark = pytest.mark.slow

KERNEL = """
from driftgate.otlp import (
    added,
)
from driftgate.kernels.compiling import kernel

@kernel
def answer():
    return added.AMOUNT
"""
SCRIPT = "from driftgate.sum import answer as f; print(f(), len(f.stats.cache_misses))"


class Install:
    def __init__(self, folder):
        self.folder, self.package = folder, folder / "driftgate"
        self.beside, self.home = self.package / "__pycache__", folder / "home"
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(driftgate.__file__).parent, self.package, ignore=ignored)
        (self.package / "sum.py").write_text(KERNEL)
        (self.package / "otlp" / "added.py").write_text("from driftgate.amount import AMOUNT")
        (self.package / "amount.py").write_text("AMOUNT = 1")

    def start(self, **variables):
        """The kernel's answer, and whether it had to be compiled."""
        variables |= {"HOME": str(self.home), "PATH": os.defpath}
        command = [sys.executable, "-B", "-c", SCRIPT]
        done = subprocess.run(command, cwd=self.folder, env=variables, capture_output=True)
        assert done.returncode == 0, done.stderr
        self.said = done.stderr.decode()
        answer, compiled = map(int, done.stdout.split())
        return answer, bool(compiled)


@pytest.fixture
def install(tmp_path):
    return Install(tmp_path)


def test_an_upgrade_to_what_a_kernel_inlined_compiles_it_again(install):
    assert [install.start(), install.start()] == [(1, True), (1, False)]
    (install.package / "amount.py").write_text("AMOUNT = 2")
    assert [install.start(), install.start()] == [(2, True), (2, False)]


def test_an_install_that_takes_no_writes_uses_the_users_cache(install):
    install.beside.touch()  # A file in a folder's place stops root too.
    assert [install.start(), install.start()] == [(1, True), (1, False)]
    assert install.said == ""


def test_with_nowhere_to_write_it_runs_and_says_what_to_set(install):
    install.beside.touch()
    install.home.touch()
    assert install.start() == (1, True)
    assert "NUMBA_CACHE_DIR" in install.said
    chosen = {"NUMBA_CACHE_DIR": str(install.folder / "chosen")}
    assert [install.start(**chosen), install.start(**chosen)] == [(1, True), (1, False)]


def test_a_damaged_file_or_one_for_another_target_is_not_loaded(install):
    install.start()
    (file,) = install.beside.glob("*.nbc")
    file.write_bytes(file.read_bytes()[:-100])
    assert install.start() == (1, True)
    assert install.start(NUMBA_CPU_NAME="generic") == (1, True)
    assert install.start(NUMBA_BOUNDSCHECK="1") == (1, True)
    assert install.start() == (1, False)
