"""Failures that a user can act on. Each message names its cause, and needs no traceback."""


class DriftgateError(Exception):
    """An operation could not run. It ends a command with `exit_code`, or answers `http_status`."""

    exit_code = 5
    http_status = 400


class UnavailableError(DriftgateError):
    """The server or store has a problem that may be temporary, so a retry can help."""

    http_status = 503


class OverloadedError(UnavailableError):
    def __init__(self) -> None:
        super().__init__("driftgate is overloaded.")


class BugError(UnavailableError):
    """The server hit an unexpected exception, and logged the details."""

    def __init__(self) -> None:
        super().__init__("The server hit a bug. Its log has the details.")


class MalformedError(DriftgateError):
    """The input is not valid in its format, so a retry cannot help."""


class TooLargeError(DriftgateError):
    """The input exceeds a documented limit."""

    http_status = 413


class UnauthenticatedError(DriftgateError):
    """The caller sent no token, or one that the server does not know."""

    http_status = 401


class ForbiddenError(DriftgateError):
    """The caller is not allowed to do this."""

    http_status = 403


class NotPinnedError(DriftgateError):
    """A snapshot stored nothing: nothing could be gated, or it needs `--force`."""

    exit_code = 2
    http_status = 422


class SourceMismatchError(DriftgateError):
    """A baseline belongs to another source."""

    exit_code = 3
    http_status = 412


class NoBaselineError(DriftgateError):
    """No baseline is recorded, or its file does not exist."""

    exit_code = 4
    http_status = 404
