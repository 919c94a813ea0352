"""Every other feature, through each interface, at a usual size and at ten times it.

    uv run --group bench python -m benchmarks.features [--only files fleet]

Commands are timed as whole processes. The pages' charts need chromium.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.features import ci, files, fleet, project
from benchmarks.timing import duration, print_table, use_bytecode

SCALES = (1, 10)
SECTIONS = {
    "files": (files.TITLE, files.measure),
    "operations": (project.OPERATIONS_TITLE, project.many_operations),
    "versions": (project.VERSIONS_TITLE, project.many_versions),
    "fleet": (fleet.TITLE, fleet.measure),
    "cases": (ci.CASES_TITLE, ci.cases),
    "run": (ci.RUN_TITLE, ci.run_overhead),
}


def rows(names: list[str]) -> Iterator[tuple[str, ...]]:
    for name in names:
        title, measure = SECTIONS[name]
        times = []
        for scale in SCALES:
            with TemporaryDirectory() as folder:
                times.append(dict(measure(Path(folder), scale)))
        usual, large = times
        yield f"**{title}**", "", "", ""
        for feature, seconds in usual.items():
            if feature in large:
                growth = f"{large[feature] / seconds:.1f}x"
                yield feature, duration(seconds), duration(large[feature]), growth
            else:
                yield feature, duration(seconds), "", ""


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    names = parser.parse_args(arguments).only
    use_bytecode()
    print_table(("Feature", "Usual size", "Ten times", "Growth"), rows(names))
