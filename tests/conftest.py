"""Fixtures that every test may use."""

import os
from pathlib import Path

# Before Numba is imported. Its cache does not tell checked kernels from unchecked ones.
os.environ["NUMBA_BOUNDSCHECK"] = "1"
os.environ["NUMBA_CACHE_DIR"] = str(Path(__file__).parents[1] / "build" / "checked-kernels")

# Or the checks that tests expect to fail would annotate the job that runs them.
os.environ.pop("GITHUB_ACTIONS", None)

pytest_plugins = ["tests.support.fixtures"]
