"""The replies that OTLP over HTTP and gRPC share, and the statuses that failures map to."""

import logging
from dataclasses import dataclass

from google.protobuf.any_pb2 import Any as Detail
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from grpc import StatusCode
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceResponse,
)

from driftgate.errors import BugError, DriftgateError
from driftgate.ingest.pipeline import Receipt

RETRY_SECONDS = 1
"""Short, because a sender drops at once what it cannot retry within its own time limit."""
RETRY_INFO = RetryInfo(retry_delay={"seconds": RETRY_SECONDS})

# Senders retry UNAVAILABLE and 503, and drop on the others.
_GRPC_CODES = {
    401: StatusCode.UNAUTHENTICATED,
    403: StatusCode.PERMISSION_DENIED,
    404: StatusCode.UNIMPLEMENTED,
    413: StatusCode.RESOURCE_EXHAUSTED,
    503: StatusCode.UNAVAILABLE,
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ErrorReply:
    http_status: int
    message: str

    @staticmethod
    def of(error: Exception) -> "ErrorReply":
        """The reply to an error. An unexpected one is logged, and may be retried."""
        if not isinstance(error, DriftgateError):
            log.error("An export failed", exc_info=error)
            error = BugError()
        return ErrorReply(error.http_status, str(error))

    @property
    def grpc_code(self) -> StatusCode:
        return _GRPC_CODES.get(self.http_status, StatusCode.INVALID_ARGUMENT)

    @property
    def retryable(self) -> bool:
        return self.grpc_code == StatusCode.UNAVAILABLE

    def status(self) -> Status:
        status = Status(code=self.grpc_code.value[0], message=self.message)
        if self.retryable:
            detail = Detail()
            detail.Pack(RETRY_INFO)
            status.details.append(detail)
        return status


def response_to(receipt: Receipt) -> ExportTraceServiceResponse:
    if not receipt.rejected:
        return ExportTraceServiceResponse()
    reasons = ", ".join(f"{reason}: {spans}" for reason, spans in sorted(receipt.rejected.items()))
    return ExportTraceServiceResponse(
        partial_success=ExportTracePartialSuccess(
            rejected_spans=sum(receipt.rejected.values()),
            error_message=f"driftgate rejected spans ({reasons})",
        )
    )
