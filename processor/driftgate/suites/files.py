"""A suite's results on disk: one file, or a folder of JUnit reports."""

from pathlib import Path

from driftgate.documents.cases import CaseResult
from driftgate.errors import DriftgateError, MalformedError
from driftgate.suites.reading import read_suite
from driftgate.suites.tries import join


def read_cases(path: Path | None) -> dict[str, CaseResult] | None:
    """From a file, or from a folder of JUnit reports, which Maven and Gradle write per class."""
    if path is None:
        return None
    files = case_files(path)
    if not files:
        raise DriftgateError(f"Cannot use the folder {path} as cases. It holds no .xml file.")
    return join(map(_read_cases_file, files))


def case_files(path: Path) -> list[Path]:
    return sorted(path.glob("*.xml")) if path.is_dir() else [path]


def _read_cases_file(path: Path) -> dict[str, CaseResult]:
    try:
        return read_suite(path.read_bytes()).cases
    except OSError as error:
        raise DriftgateError(f"Cannot read {path}: {error.strerror}.") from None
    except MalformedError as error:
        raise MalformedError(f"Cannot use {path} as cases. {error}") from None
