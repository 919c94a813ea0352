import numpy as np
import pytest

from driftgate.clock import MINUTE, SECOND
from tests.cli.conftest import cli, gate  # noqa: F401
from tests.support.spans import request, span


@pytest.fixture
def send(ingest, upkeep, clock):
    """A period of traffic for each level, in ms. A level may be a dict, by operation."""
    random = np.random.default_rng(0)

    def send(levels, *, every=MINUTE, lasting=None, count=300, spread=0.05, **resource):
        for level in levels:
            ends = np.linspace(0, (lasting or every) - SECOND, count).astype(int) + clock.now()
            spans = [
                span(int(end), ms * random.lognormal(0, spread), name)
                for name, ms in (level if isinstance(level, dict) else {"GET /": level}).items()
                for end in ends
            ]
            clock.advance(every)
            ingest.export(request(spans, **resource))
        upkeep.run()

    return send
