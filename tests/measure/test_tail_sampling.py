"""A tail sampler that does not record its odds skews every figure, so a window says so."""

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.spans import key_values, request, span


@pytest.mark.parametrize(("state", "noted"), [("", True), ("ot=th:0", False), ("ot=th:8", False)])
@pytest.mark.parametrize("place", ["scope", "resource", "span"])
def test_a_samplers_attribute_without_a_threshold_gets_a_note(
    ingest, upkeep, show, clock, place, state, noted
):
    message = ExportTraceServiceRequest.FromString(request([span(clock.now(), trace_state=state)]))
    group = message.resource_spans[0]
    scoped = group.scope_spans[0]
    holder = {"scope": scoped.scope, "resource": group.resource, "span": scoped.spans[0]}[place]
    holder.attributes.extend(key_values({"tailsampling.policy": "errors"}))
    if place != "resource":
        group.scope_spans.add(spans=[span(clock.now())])
    ingest.export(message.SerializeToString())
    upkeep.run()
    assert any("A tail sampler chose 1 span " in note for note in show().notes) == noted
