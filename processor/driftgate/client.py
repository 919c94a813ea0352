"""The Python client of a running server. The command line uses this for `--url`."""

import re
import ssl
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypedDict, TypeVar, Unpack

import httpx
import msgspec

from driftgate.clock import Clock
from driftgate.documents.baseline import Baseline, Deleted, Pinned, Revision
from driftgate.documents.calibration import Calibration
from driftgate.documents.cases import Suite, validate_cases
from driftgate.documents.figures import Figures, Project
from driftgate.documents.loading import SAVED_RECORDS, LoadedRecord
from driftgate.documents.requests import CheckOptions, Selection, SnapshotOptions
from driftgate.documents.result import VERDICTS, CheckResult, Problem
from driftgate.errors import (
    DriftgateError,
    NoBaselineError,
    NotPinnedError,
    SourceMismatchError,
    UnavailableError,
)
from driftgate.tls import File, present, trust
from driftgate.waiting import wait_for_verdict

DEFAULT_URL = "http://127.0.0.1:4318"

_ERRORS = {kind.exit_code: kind for kind in (NotPinnedError, SourceMismatchError, NoBaselineError)}
_HUNG_UP = (httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError)
_CONNECT_SECONDS = 10
_RETRY_SECONDS = (0.25, 0.5, 1, 2, 4)

Document = TypeVar("Document")


class Selectors(TypedDict, total=False):
    """Keywords that choose a window. Each takes the same values as the flag of that name."""

    environment: str
    service_version: str
    period: str
    since: str
    until: str


class Checked(CheckResult):
    """A result that is true only for a pass, so that `assert gate.check(...)` works."""

    def __bool__(self) -> bool:
        return self.verdict == "pass"


class _OtlpStatus(msgspec.Struct):
    message: str


class Client:
    """Calls a server. In place of a `Selection`, methods take a project's name and keywords:

        with Client("http://127.0.0.1:4318") as gate:
            gate.snapshot("shop", period="1h")
            result = gate.check("shop", service_version="1.4.0")

    Errors raise `DriftgateError`. A check that does not pass returns normally: read its `verdict`.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        token: str | None = None,
        *,
        timeout: float = 60,
        ca_file: File | None = None,
        cert_file: File | None = None,
        key_file: File | None = None,
    ) -> None:
        address = _parse_url(url)
        self.url = str(address.copy_with(userinfo=b"")).rstrip("/")
        """The URL has no credentials, so it is safe to print."""
        headers = {"Driftgate-Url": self.url}
        if token:
            headers["Authorization"] = _bearer(token)
        self._http = httpx.Client(
            base_url=f"{self.url}/api/v1",
            headers=headers,
            auth=(address.username, address.password) if address.userinfo and not token else None,
            timeout=httpx.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS)),
            # Plain http skips the slow loading of certificates. Redirects are never followed.
            verify=address.scheme == "https" and _tls(ca_file, cert_file, key_file),
        )

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def projects(self) -> list[Project]:
        return self._call("GET", "projects", list[Project], {})

    def figures(self, selection: Selection | str, **selectors: Unpack[Selectors]) -> Figures:
        return self._call("GET", "figures", Figures, _query(selection, selectors))

    def snapshot(
        self,
        selection: Selection | str,
        options: SnapshotOptions | None = None,
        **selectors: Unpack[Selectors],
    ) -> Pinned:
        body = vars(options or SnapshotOptions())
        return self._call("POST", "baselines", Pinned, _query(selection, selectors), body)

    def check(
        self,
        selection: Selection | str | None = None,
        options: CheckOptions | None = None,
        **selectors: Unpack[Selectors],
    ) -> Checked:
        body = vars(options or CheckOptions())
        response = self._send("POST", "check", _query(selection, selectors), body)
        result = self._decode(response, Checked)
        if result.verdict == "error":
            raise self._failure(response)
        agrees = result.exit_code == VERDICTS.index(result.verdict)
        if not agrees or response.is_success != (result.verdict == "pass"):
            raise self._foreign(response)
        return result

    def calibrate(
        self, selection: Selection | str, window: str | None = None, **selectors: Unpack[Selectors]
    ) -> Calibration:
        query = _query(selection, selectors) | {"window": window}
        return self._call("GET", "calibration", Calibration, query)

    def wait(
        self,
        selection: Selection | str | None = None,
        options: CheckOptions | None = None,
        *,
        up_to: str = "5m",
        progress: Callable[[str], None] = lambda line: None,
        clock: Clock | None = None,
        **selectors: Unpack[Selectors],
    ) -> Checked:
        """Run a check, and repeat it for as long as more data could change the verdict."""
        chosen = Selection(**_query(selection, selectors))
        options = options or CheckOptions()
        result = wait_for_verdict(self, chosen, options, up_to, clock or Clock(), progress)
        return Checked(**vars(result))

    def baselines(self) -> list[Revision]:
        return self._call("GET", "baselines", list[Revision], {})

    def baseline(
        self, project: str, environment: str | None = None, revision: int | None = None
    ) -> Baseline:
        query = {"project": project, "environment": environment, "revision": revision}
        return self._call("GET", "baselines/export", Baseline, query)

    def history(self, project: str, environment: str | None = None) -> list[Revision]:
        query = {"project": project, "environment": environment}
        return self._call("GET", "baselines/history", list[Revision], query)

    def import_baseline(
        self,
        baseline: Baseline | Suite,
        project: str | None = None,
        environment: str | None = None,
        *,
        rebind: bool = False,
        force: bool = False,
    ) -> Pinned:
        query = {"project": project, "environment": environment}
        document = vars(baseline) if isinstance(baseline, Suite) else {"baseline": baseline}
        body = {**document, "rebind": rebind, "force": force}
        return self._call("POST", "baselines/import", Pinned, query, body)

    def restore(
        self, project: str, environment: str | None, revision: int, *, force: bool = False
    ) -> Pinned:
        query = {"project": project, "environment": environment}
        body = {"revision": revision, "force": force}
        return self._call("POST", "baselines/restore", Pinned, query, body)

    def delete(self, project: str, environment: str | None = None) -> Deleted:
        query = {"project": project, "environment": environment}
        return self._call("DELETE", "baselines", Deleted, query)

    def load(self, records: Sequence[bytes]) -> list[LoadedRecord]:
        """Send saved protobuf requests. Each counts once, however often it is sent."""
        send = partial(
            self._request,
            "POST",
            f"{self.url}/v1/traces",
            content=msgspec.msgpack.encode(records),
            headers={"Content-Type": SAVED_RECORDS},
        )
        response = send()
        for pause in _RETRY_SECONDS:
            if response.status_code != 503:
                break
            time.sleep(pause)
            response = send()
        if not response.is_success:
            raise _error_for(response)(_said(response, self._decode(response, _OtlpStatus).message))
        outcomes = self._decode(response, list[LoadedRecord])
        if len(outcomes) != len(records):
            raise self._foreign(response)
        return outcomes

    def _call(
        self,
        method: str,
        route: str,
        answer: type[Document],
        query: Mapping[str, Any],
        body: Mapping[str, Any] | None = None,
    ) -> Document:
        response = self._send(method, route, query, body)
        if not response.is_success:
            raise self._failure(response)
        return self._decode(response, answer)

    def _send(
        self, method: str, route: str, query: Mapping[str, Any], body: Mapping[str, Any] | None
    ) -> httpx.Response:
        validate_cases((body or {}).get("cases"))  # JSON would turn a NaN into no score.
        return self._request(
            method,
            route,
            params=_given(query),
            content=None if body is None else msgspec.json.encode(_given(body)),
            headers=None if body is None else {"Content-Type": "application/json"},
        )

    def _request(self, method: str, route: str, **parts: Any) -> httpx.Response:
        try:
            return self._http.request(method, route, **parts)
        except httpx.HTTPError as error:
            raise self._unanswered(error) from error

    def _unanswered(self, error: httpx.HTTPError) -> DriftgateError:
        cause = str(error).rstrip(".") or type(error).__name__
        if untrusted := re.search(r"certificate verify failed: (.*?)\.? \(", cause):
            return DriftgateError(
                f"The certificate of {self.url} is not trusted: {untrusted[1]}. "
                "A private CA goes in --ca-file."
            )
        advice = "Is `driftgate serve` running, with its HTTP port there?"
        if "WRONG_VERSION_NUMBER" in cause:
            advice = "Does it speak http, without TLS?"
        elif isinstance(error, _HUNG_UP):
            needs = "--cert-file, signed by its CA" if self.url.startswith("https") else "https"
            advice += f" Does it need {needs}?"
        return UnavailableError(f"No answer from {self.url}: {cause}. {advice}")

    def _decode(self, response: httpx.Response, answer: type[Document]) -> Document:
        try:
            return msgspec.json.decode(response.content, type=answer)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise self._foreign(response) from error

    def _failure(self, response: httpx.Response) -> DriftgateError:
        """Choose the error from the response's body, because a proxy could also answer 404."""
        problem = self._decode(response, Problem)
        return _ERRORS.get(problem.exit_code, _error_for(response))(
            _said(response, problem.summary)
        )

    def _foreign(self, response: httpx.Response) -> DriftgateError:
        if response.status_code in (401, 403, 407):
            advice = "Something in front of it refused the request; check the credentials."
        elif response.is_redirect:
            advice = "Redirects are not followed; use the final address."
        else:
            advice = "Is that a proxy, or a Collector (which also defaults to port 4318)?"
        return _error_for(response)(
            f"The reply from {self.url} (HTTP {response.status_code}) is not driftgate's. {advice}"
        )


def _error_for(response: httpx.Response) -> type[DriftgateError]:
    return UnavailableError if response.is_server_error else DriftgateError


def _said(response: httpx.Response, reason: str) -> str:
    if response.status_code == 401 and "authorization" not in response.request.headers:
        return "This server needs a token. Give it in DRIFTGATE_TOKEN or --token."
    return reason


def _query(selection: Selection | str | None, selectors: Selectors) -> dict[str, Any]:
    if not isinstance(selection, Selection):
        selection = Selection(project=selection)
    return vars(replace(selection, **selectors))


def _given(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _parse_url(url: str) -> httpx.URL:
    # The message omits the URL, because a password cannot be removed from a malformed one.
    invalid = DriftgateError(
        f"The server's URL must look like {DEFAULT_URL}: http or https, a host, and no query. "
        "Percent-encode any password."
    )
    try:
        address = httpx.URL(url)
    except httpx.InvalidURL:
        raise invalid from None
    stray = address.query or address.fragment or "@" in address.path or (address.port or 0) > 65535
    if address.scheme not in ("http", "https") or not address.host or stray:
        raise invalid
    return address


def _tls(ca_file: File | None, cert_file: File | None, key_file: File | None) -> ssl.SSLContext:
    if ca_file:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        trust(context, ca_file)
    else:
        context = httpx.create_ssl_context()
    if cert_file:
        present(context, cert_file, key_file or cert_file)
    elif key_file:
        raise DriftgateError("--key-file needs --cert-file.")
    return context


def _bearer(token: str) -> str:
    token = token.removeprefix("\ufeff").strip()
    if not (token and token.isascii() and token.isprintable()):
        raise DriftgateError("The token must be printable ASCII, on one line.")
    return f"Bearer {token}"
