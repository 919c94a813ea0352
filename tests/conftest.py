"""Which tests run, and in how many processes.

A bare `pytest` runs the quick tests on every core. Naming a path runs its slow tests too.
"""

import os
from pathlib import Path

import pytest

from tests.support.collector import needs_collector

# Before Numba is imported. A kernel that reads past an array's end then fails its test.
os.environ["NUMBA_BOUNDSCHECK"] = "1"
os.environ.setdefault("NUMBA_CACHE_DIR", str(Path(__file__).parents[1] / "build/checked-kernels"))

# Before gRPC is imported. It would restart its threads in each forked child, such as PostgreSQL's,
# and they can crash the child before it runs its program.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"

# Or the checks that tests expect to fail would annotate the job that runs them.
os.environ.pop("GITHUB_ACTIONS", None)

pytest_plugins = ["tests.support.fixtures", "tests.support.grpcio"]


def pytest_configure(config):
    if config.args_source is not pytest.Config.ArgsSource.ARGS and not config.option.markexpr:
        config.option.markexpr = "not slow"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that starts a browser or the Collector is slow, and need not say so."""
    for item in items:
        if "browser" in item.fixturenames or needs_collector.mark in item.iter_markers():
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers(config):
    """Files that are named run in this process, which starts sooner and can be debugged."""
    cores = yield
    return cores if any(map(os.path.isdir, config.args)) else 0


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session):
    """Compile the kernels once, while the workers collect, so that they only load them."""
    if session.config.pluginmanager.has_plugin("dsession"):
        from driftgate.ingest.warm_up import warm_up

        warm_up()
