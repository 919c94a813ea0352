"""Hypothesis strategies for export requests, and for damage to their bytes."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

quick = settings(
    max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)

_text = st.text(max_size=8)
_uint32 = st.integers(0, 2**32 - 1)
_uint64 = st.integers(0, 2**64 - 1)
_scalars = st.one_of(
    st.just({}),
    st.builds(dict, string_value=_text),
    st.builds(dict, bool_value=st.booleans()),
    st.builds(dict, int_value=st.integers(-(2**63), 2**63 - 1)),
    st.builds(dict, double_value=st.floats(allow_nan=False)),
)


def _message(**fields):
    return st.fixed_dictionaries({}, optional=fields)


def _few(items, most=2):
    return st.lists(items, min_size=1, max_size=most)


def _id(size):
    return st.binary(min_size=size, max_size=size)


def requests(keys=_text, extra_values=None):
    """Requests that use every field, with attribute keys drawn from `keys`."""
    values = st.one_of(
        _scalars,
        _scalars,
        st.builds(dict, array_value=_message(values=_few(_scalars))),
        st.builds(dict, kvlist_value=_message(values=_few(_message(key=keys, value=_scalars)))),
        *([] if extra_values is None else [extra_values]),
    )
    attributes = _few(st.builds(dict, key=keys, value=values), 4)
    span = st.fixed_dictionaries(
        {"trace_id": _id(16), "span_id": _id(8)},
        optional={
            "parent_span_id": _id(8),
            "trace_state": _text,
            "flags": _uint32,
            "name": _text,
            "kind": st.integers(0, 5),
            "start_time_unix_nano": _uint64,
            "end_time_unix_nano": _uint64,
            "attributes": attributes,
            "dropped_attributes_count": _uint32,
            "events": _few(_message(name=_text, time_unix_nano=_uint64, attributes=attributes)),
            "links": _few(_message(trace_id=_id(16), span_id=_id(8), attributes=attributes), 1),
            "status": _message(code=st.integers(0, 2), message=_text),
        },
    )
    scope = st.builds(
        dict, scope=_message(name=_text, version=_text, attributes=attributes), spans=_few(span, 3)
    )
    group = st.builds(
        dict, resource=_message(attributes=attributes), scope_spans=_few(scope), schema_url=_text
    )
    return st.builds(ExportTraceServiceRequest, resource_spans=_few(group))


def damaged(data, random, alphabet=bytes(range(256))):
    """`data` with a few runs of bytes replaced, removed or inserted."""
    data = bytearray(data)
    for _ in range(random.randint(1, 4)):
        at = random.randrange(len(data) + 1)
        data[at : at + random.randint(0, 3)] = random.choices(alphabet, k=random.randint(0, 3))
    return bytes(data)
