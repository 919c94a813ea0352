"""The operations page states the limits that the code has."""

import re

from driftgate.clock import DAY, MINUTE
from driftgate.config import Settings
from driftgate.documents.figures import MAX_NAME_LENGTH
from driftgate.ingest import grpc_calls, http_receiver, intake
from driftgate.ingest import upkeep as upkeep_module
from driftgate.measure import extract, quotas
from driftgate.otlp import compression, from_json, scan
from driftgate.series import fold
from driftgate.server import api_route
from driftgate.store import WAIT_SECONDS, database
from driftgate.traces import cases, stretches
from tests.deploy.programs import PAGE

UNITS = {"": 1, "s": 1, "MiB": 1 << 20, "min": MINUTE, "days": DAY}


def test_every_stated_limit_is_the_codes():
    settings = Settings()
    real = {f"`{name}`": limit for name, limit in settings.limits} | {
        "An OTLP request": compression.MAX_REQUEST_BYTES,
        "Spans in one": scan.MAX_SPANS,
        "Nesting": from_json.MAX_DEPTH,
        "Characters": MAX_NAME_LENGTH,
        "A span's end": extract.MAX_CLOCK_LEAD,
        "A span's age": settings.retention,
        "An API request": api_route.LARGEST_BODY,
        "Instrumentations": quotas._MAX_REPORTERS,
        "User-defined": Settings.model_json_schema()["properties"]["metrics"]["maxProperties"],
        "Requests waiting": intake.MAX_QUEUED_BYTES,
        "Journal": upkeep_module.MAX_BACKLOG,
        "Open gRPC": grpc_calls.MAX_OPEN_CALLS,
        "gRPC messages": grpc_calls.MAX_READING,
        "One of those stalled": grpc_calls.STALLED_SECONDS,
        "An HTTP upload": http_receiver.UPLOAD_SECONDS,
        "A wait": WAIT_SECONDS,
        "Windows": database._READERS,
        "`sample.spans_an_hour`": settings.sample.spans_an_hour,
        "`sample.server_spans_an_hour`": settings.sample.server_spans_an_hour,
        "The smallest share": stretches.QUIET_SPANS,
        "`sample.spans`": settings.sample.spans,
        "Cases": cases.MAX_CASES,
        "Tries": cases.MAX_TRIES,
        "Calls waiting": fold.MAX_WAITING,
        "Those of one": fold.MAX_WAITING_IN_A_STREAM,
    }
    stated = {
        next(filter(what.startswith, real), what): int(number.replace(",", "")) * UNITS[unit]
        for what, number, unit in re.findall(r"(?m)^\| ([^|]+) \| ([\d,]+) ?(\w*) \|", PAGE)
    }
    assert stated == real
