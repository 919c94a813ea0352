"""SERVER spans as web frameworks send them, and short views of the figures that they give."""

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from tests.support.spans import span

HTTP_CODE, GRPC_CODE = "http.response.status_code", "rpc.grpc.status_code"


def served(end, ms=100.0, name="GET /items", attributes=None, **fields):
    return span(end, ms, name, attributes=attributes, **{"kind": Span.SPAN_KIND_SERVER} | fields)


def counts(figures, dimension="operation"):
    return {row.name: row.count for row in figures.breakdown if row.dimension == dimension}


def drifted(result):
    """The summary, and all that the findings which drifted say, as text."""
    return repr([result.summary, *(each for each in result.findings if each.status == "drift")])
