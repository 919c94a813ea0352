"""A release gate for latency, cost and quality, fed by OpenTelemetry spans."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from driftgate.baselines.file import read_baseline as read_baseline
    from driftgate.baselines.file import write_baseline as write_baseline
    from driftgate.cases.reading import read_suite as read_suite
    from driftgate.client import Client as Client
    from driftgate.documents.requests import CheckOptions as CheckOptions
    from driftgate.documents.requests import Selection as Selection
    from driftgate.documents.requests import SnapshotOptions as SnapshotOptions
    from driftgate.errors import DriftgateError as DriftgateError

# Loaded on first use, so that importing any one module does not pay for these.
_HOMES = {
    "CheckOptions": "documents.requests",
    "Client": "client",
    "DriftgateError": "errors",
    "Selection": "documents.requests",
    "SnapshotOptions": "documents.requests",
    "read_baseline": "baselines.file",
    "read_suite": "cases.reading",
    "write_baseline": "baselines.file",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
