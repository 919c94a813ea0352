"""The example in docs/python.md."""

import re
from functools import partial
from pathlib import Path

import pytest

from driftgate import Client
from tests.ci.conftest import ROOT
from tests.support.traffic import release  # noqa: F401

EXAMPLE = re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)[1]


@pytest.fixture
def run_example(server, release):  # noqa: F811
    def run(ms):
        release("1.4.0", project="checkout")
        deploy = partial(release, ms=ms, project="checkout")
        exec(EXAMPLE.replace("http://127.0.0.1:4318", server.url), {"deploy": deploy})

    return run


def test_the_example_passes_an_unchanged_release(run_example, capfd):
    run_example(ms=100)
    assert "latency_p95_ms ok 0.0" in capfd.readouterr().out
    assert Path("baseline.json").exists()


def test_the_example_stops_a_slower_release(run_example):
    with pytest.raises(AssertionError, match=r"latency_p50_ms \+100"):
        run_example(ms=200)


def test_a_check_that_compared_nothing_is_false(server, clock):
    with Client(server.url) as gate:
        assert not gate.check("checkout")
        assert not gate.wait("checkout", up_to="1s", clock=clock)
