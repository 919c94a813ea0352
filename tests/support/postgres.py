"""A real PostgreSQL, in a temporary folder and on a loopback port that was free."""

import itertools
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import psycopg
import pytest

from tests.support.processes import free_addresses, wait_until

PASSWORD = "correct-horse-battery"
NOT_INSTALLED = "PostgreSQL's server is not installed: `initdb` was not found"

_serials = itertools.count(1)


@cache
def programs():
    """The folder of `initdb`. Debian, Red Hat and Homebrew each keep it off the PATH."""
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().parent
    places = "usr/lib/postgresql/*", "usr/pgsql-*", "opt/homebrew/opt/postgresql*"
    found = [each.parent for place in places for each in Path("/").glob(f"{place}/bin/initdb")]
    return max(found, default=None)


needs_postgres = pytest.mark.skipif(
    not programs() and os.environ.get("CI") != "true", reason=NOT_INSTALLED
)


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=needs_postgres)])
def backend(request):
    """Import this, and each test there that has a store runs on both databases."""
    return request.param


class Cluster:
    def __init__(self, folder):
        self._folder = folder
        (self.address,) = free_addresses(1)
        self._owner = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            self._owner |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        (folder / "password").write_text(PASSWORD)
        (folder / "password").chmod(0o644)
        options = "-D data -U admin --pwfile password -A password -E UTF8 --locale C --no-sync"
        command = [programs() / "initdb", *options.split()]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self._owner)

    def start(self, **settings):
        host, port = self.address.split(":")
        # A crash of the server alone loses nothing without fsync, and the tests are much quicker.
        settings = {"fsync": "off", "unix_socket_directories": "", **settings}
        command = [programs() / "postgres", "-D", "data", "-h", host, "-p", port]
        command += [f"--{name}={value}" for name, value in settings.items()]
        with (self._folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **self._owner)
        wait_until(self._answers, "PostgreSQL to start")

    def stop(self, *, crash=False):
        """After a crash there is no checkpoint, so the next start recovers from the log."""
        self.process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
        self.process.wait(60)

    def url(self, database, user="driftgate"):
        return f"postgresql://{user}:{PASSWORD}@{self.address}/{database}"

    def run(self, statement):
        with psycopg.connect(self.url("postgres", "admin"), autocommit=True) as connection:
            connection.execute(statement)

    @contextmanager
    def database(self, options=""):
        """The URL of a new database, as its owner, who is no superuser."""
        name = f"test_{next(_serials)}"
        self.run(f"CREATE DATABASE {name} OWNER driftgate {options}")
        try:
            yield self.url(name)
        finally:
            self.run(f"DROP DATABASE {name} WITH (FORCE)")

    def _answers(self):
        assert self.process.poll() is None, (self._folder / "log").read_text()
        try:
            self.run("SELECT")
        except psycopg.OperationalError:
            return False
        return True


@contextmanager
def running_postgres(**settings):
    if not programs():
        raise FileNotFoundError(NOT_INSTALLED)
    # Not under pytest's own folder, which only the user who runs the tests may enter.
    with tempfile.TemporaryDirectory(prefix="driftgate-postgres-") as folder:
        cluster = Cluster(Path(folder))
        cluster.start(**settings)
        try:
            cluster.run(f"CREATE ROLE driftgate LOGIN PASSWORD '{PASSWORD}'")
            yield cluster
        finally:
            cluster.stop(crash=True)
