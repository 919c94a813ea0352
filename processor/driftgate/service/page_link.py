"""The address of the page that shows a check: the same scope, version, window and baseline."""

from datetime import UTC, datetime
from urllib.parse import urlencode

from driftgate.documents.figures import UNSET
from driftgate.documents.requests import CheckOptions, Selection
from driftgate.documents.result import CheckResult
from driftgate.releases.selectors import ALL_VERSIONS


def page_url(
    server: str | None, selection: Selection, options: CheckOptions, result: CheckResult
) -> str | None:
    """None without a server, or if the check did not read a window."""
    window, pinned = result.window, result.baseline_window
    if server is None or result.source is None or window is None:
        return None
    versions = window.service_versions
    query: dict[str, object] = {
        "project": result.source.project,
        "environment": result.source.environment or UNSET,
        "service_version": versions[0] if len(versions) == 1 else selection.service_version,
        "against_version": result.against_version,
    }
    if len(versions) > 1:
        query["service_version"] = ALL_VERSIONS
    if window.start != window.end:
        query |= {"since": _exact(window.start)} if window.start else {"period": "all"}
        query["until"] = _exact(window.end)
    if options.baseline:
        query["baseline"] = "file"
    elif pinned and not result.against_version:
        query["baseline"] = _exact(pinned.end)
    query |= {
        "tolerance": options.tolerances,
        "min_samples": options.min_samples,
        "looks": options.looks if options.looks > 1 else None,
        # So that the page can say so, should it come to another verdict.
        "reported": result.verdict,
    }
    given = {name: value for name, value in query.items() if value is not None}
    return f"{server}/project?{urlencode(given, doseq=True, safe=':')}"


def _exact(when: datetime) -> str:
    return when.astimezone(UTC).isoformat().replace("+00:00", "Z")
