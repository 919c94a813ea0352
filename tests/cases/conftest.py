import itertools
import json

import pytest

from tests.cli.conftest import cli, gate  # noqa: F401
from tests.support.traffic import release  # noqa: F401


@pytest.fixture
def results(tmp_path):
    """Writes a cases file. Each case is its `pass`, or a pair of that and its score."""
    serials = itertools.count()

    def write(**cases):
        path = tmp_path / f"results-{next(serials)}.json"
        pairs = {name: v if isinstance(v, tuple) else (v, None) for name, v in cases.items()}
        written = {name: {"pass": passed, "score": n} for name, (passed, n) in pairs.items()}
        path.write_text(json.dumps({"cases": written}))
        return path

    return write
