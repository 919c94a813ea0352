"""Load or compile every kernel, so that no sender or check has to wait for that."""

from functools import partial

import msgspec

from driftgate.clock import DAY
from driftgate.ingest.receipts import hold_one_span, one_span_digests
from driftgate.ingest.seen import Seen
from driftgate.measure.measurer import Measurer
from driftgate.measure.quotas import Quotas
from driftgate.measure.settings import MeasureSettings, Price
from driftgate.otlp.files import read_records
from driftgate.otlp.from_json import json_to_protobuf
from driftgate.otlp.keys import SERVER
from driftgate.series.fold import Unfolded
from driftgate.store.journal import REMEMBERED_FOR, condense


def _every_kind_of_row() -> bytes:
    """A case's call that is reported twice, a request near it, and one of another service."""
    keys = "gen_ai.request.model", "test.case.name"
    attributes = [{"key": key, "value": {"stringValue": "model"}} for key in keys]
    resource = {
        "attributes": [{"key": "service.version", "value": {"arrayValue": {"values": [{}]}}}]
    }
    span = {"traceId": "1" * 32, "startTimeUnixNano": 1, "endTimeUnixNano": DAY}
    call = {**span, "attributes": attributes}
    scopes = [
        {"scope": {"name": "one"}, "spans": [{**call, "spanId": "1" * 16}]},
        {"scope": {"name": "other"}, "spans": [{**call, "spanId": "2" * 16}]},
        {"spans": [{**span, "spanId": "3" * 16, "parentSpanId": "4" * 16, "kind": SERVER}]},
    ]
    plain = {
        "resource": {"attributes": [{"key": "service.name", "value": {"stringValue": "plain"}}]},
        "scopeSpans": [{"spans": [{**span, "traceId": "2" * 32, "spanId": "5" * 16}]}],
    }
    resources = [{"resource": resource, "scopeSpans": scopes}, plain]
    return json_to_protobuf(msgspec.json.encode({"resourceSpans": resources}))


def warm_up() -> None:
    settings = MeasureSettings(prices={"model": Price(input=0, output=0)})
    quotas = partial(Quotas, settings.limits, [], lambda project: ([], []))
    batch = Measurer(settings, quotas).measure(_every_kind_of_row(), now=DAY, oldest=0)
    labels = {label.id: label for plan in batch.plans for label in plan.unsaved}
    Unfolded.of(batch.rows, lambda ids: labels).fold(DAY, lambda start, end: {})
    assert batch.sampled
    batch.sampled.ranks()
    condense([batch.rows.samples])
    list(read_records(iter([b"{}"])))
    hold_one_span([])
    one_span_digests(batch.rows)
    seen = Seen()
    for now, room in ((DAY, 20_000), (DAY + 2 * REMEMBERED_FOR, 3)):
        with seen.admitting(now, room) as admission:
            admission.unseen(batch.rows)
