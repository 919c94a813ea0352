"""Failures that a user can act on. Each message names its cause, and needs no traceback."""


class DriftgateError(Exception):
    """Something could not run. `exit_code` and `http_status` say so to a shell and to a caller."""

    exit_code = 5
    http_status = 400


class UnavailableError(DriftgateError):
    """Trouble on the serving side, which may pass: worth a retry."""

    http_status = 503


class OverloadedError(UnavailableError):
    def __init__(self) -> None:
        super().__init__("driftgate is overloaded.")


class BugError(UnavailableError):
    """What a caller is told of an exception that the server has logged."""

    def __init__(self) -> None:
        super().__init__("The server hit a bug. Its log has the details.")


class MalformedError(DriftgateError):
    """Bytes that are not what they claim to be: a retry cannot help."""


class TooLargeError(DriftgateError):
    """Input past a stated limit."""

    http_status = 413


class UnauthenticatedError(DriftgateError):
    """No token, or one that the server does not know."""

    http_status = 401


class ForbiddenError(DriftgateError):
    """A caller who may not do this."""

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
