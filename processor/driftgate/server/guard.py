"""Decides who may use the HTTP port, and answers those who may not.

The guard runs before routing, so a new route is protected without any further code.
"""

import asyncio
import logging
import re
from collections.abc import Callable, Mapping
from urllib.parse import urlsplit

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope

from driftgate.config import Settings, split_address
from driftgate.errors import DriftgateError, ForbiddenError, UnauthenticatedError
from driftgate.grant import EVERYTHING, Grant, MissingRoleError, Role
from driftgate.server.api_route import PREFIX, refuse
from driftgate.server.pages.rendering import render
from driftgate.server.tokens import Tokens

_PROBES = ("/healthz", "/readyz")
_FLAGGER = f"{PREFIX}/flagger/"
_LARGEST_HOOK = 64 << 10
_HOOK_SECONDS = 10

# IP addresses and names that nobody can register. Any other name could be used for DNS rebinding.
_SAFE_HOSTS = r"[0-9.]+|\[[0-9a-f:.]+\]|([\w.-]+\.)?localhost|[\w.-]+\.internal"
_OTHER_SITES = (b"cross-site", b"same-site")

_BEARER = 'Bearer realm="driftgate"'
_BASIC = 'Basic realm="driftgate: any user name, and a token as the password"'
_SIGN_IN = "Reload, and give any user name, with a token that has the role read as the password."
_ROLLOUTS = (f"{PREFIX}/argo/", _FLAGGER)

_Refuse = Callable[[Request, DriftgateError], Response]

log = logging.getLogger(__name__)


class _Metadata(msgspec.Struct):
    token: str


class _Hook(msgspec.Struct):
    metadata: _Metadata


def role_for(method: str, path: str) -> Role | None:
    """Return the role that a request needs. Health probes and static files need none."""
    if method in ("GET", "HEAD"):
        return None if path in _PROBES or path.startswith("/static/") else "read"
    if path.startswith("/v1/"):
        return "ingest"
    return "pin" if path.startswith(f"{PREFIX}/baselines") else "read"


class Guard:
    def __init__(self, settings: Settings, tokens: Tokens | None) -> None:
        self._browsers, self._tokens = BrowserRules(settings), tokens

    async def admit(self, scope: Scope, receive: Receive) -> Receive:
        """Set the scope's `auth` to a `Grant`, or raise. Return how to read the body."""
        role = role_for(scope["method"], scope["path"])
        if role is None:
            return receive
        headers = dict(scope["headers"])
        self._browsers.vet(scope["method"], headers)
        if self._tokens is None:
            grant = EVERYTHING
        elif b"authorization" not in headers and scope["path"].startswith(_FLAGGER):
            grant, receive = await _from_hook(self._tokens, Request(scope, receive))
        else:
            grant = self._tokens.for_header(headers.get(b"authorization", b""))
        grant.require_role(role)
        scope["auth"] = grant
        return receive


async def _from_hook(tokens: Tokens, request: Request) -> tuple[Grant, Receive]:
    """Read the token from a webhook's body, within limits, because Flagger cannot set headers."""
    body = bytearray()
    try:
        async with asyncio.timeout(_HOOK_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > _LARGEST_HOOK:
                    raise ValueError
        secret = msgspec.json.decode(body, type=_Hook).metadata.token
    except (ValueError, RecursionError, TimeoutError, msgspec.DecodeError):
        raise UnauthenticatedError(
            "This server needs a token, as `token` in the webhook's metadata, in a JSON body of "
            f"at most {_LARGEST_HOOK >> 10} KiB."
        ) from None
    unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

    async def again() -> Message:
        return unread.pop() if unread else await request.receive()

    return tokens.for_secret(secret.encode()), again


class BrowserRules:
    def __init__(self, settings: Settings) -> None:
        public = urlsplit(settings.public_url or "")
        self._public_origin = f"{public.scheme}://{public.netloc}".encode()
        own = filter(None, [public.hostname, split_address(settings.http)[0]])
        names = "|".join([_SAFE_HOSTS, *map(re.escape, own)])
        self._is_own_host = re.compile(rf"({names})\.?(:\d+)?".encode(), re.IGNORECASE).fullmatch
        # Tokens already stop DNS rebinding, because the attacking page has none.
        self._checks_host = not settings.tokens
        self._allows_anyone = settings.allow_anyone

    def vet(self, method: str, headers: Mapping[bytes, bytes]) -> None:
        host = headers.get(b"host", b"localhost")
        is_strange = self._checks_host and not self._is_own_host(host)
        if is_strange and (not self._allows_anyone or _may_be_a_page(method, headers)):
            raise ForbiddenError(
                f"This server has no tokens, so it does not answer to {host.decode('latin-1')!a}. "
                "Use its IP address, set its public_url to that name, or give it tokens."
            )
        origin = headers.get(b"origin")
        if origin is None:
            # Other sites may link here, but a script or an image could leak the response status.
            is_foreign = (
                headers.get(b"sec-fetch-site") in _OTHER_SITES
                and headers.get(b"sec-fetch-dest") != b"document"
            )
        else:
            is_foreign = origin != self._public_origin and origin.partition(b"://")[2] != host
        if is_foreign:
            raise ForbiddenError("A page of another site may not call this server.")


def _may_be_a_page(method: str, headers: Mapping[bytes, bytes]) -> bool:
    """Detect a browser by headers that scripts cannot change and that exporters never send."""
    if b"sec-fetch-mode" in headers:  # Browsers send this to a name only if TLS verified it.
        return False
    return b"origin" in headers or (method in ("GET", "HEAD") and b"accept-language" in headers)


def turn_away(request: Request, error: DriftgateError, refuse_export: _Refuse) -> Response:
    path = request.scope["path"]
    if path.startswith(_ROLLOUTS):  # Argo and Flagger do not always show the reason.
        log.warning("%.80a was refused: %.300s", path, error)
    if request.method == "GET" and not path.startswith(("/api/", "/metrics")):
        return _page(request, error)
    response = (refuse_export if path.startswith("/v1/") else refuse)(request, error)
    if response.status_code == 401:
        response.headers["WWW-Authenticate"] = _BEARER
    return response


def _page(request: Request, error: DriftgateError) -> Response:
    # After a 403, a browser would keep sending the same password, and never ask for another.
    was_typed = request.headers.get("authorization", "").startswith("Basic ")
    if error.http_status == 401 or (was_typed and isinstance(error, MissingRoleError)):
        response = render("problem.html", 401, title="Sign in", reason=_SIGN_IN)
        response.headers["WWW-Authenticate"] = _BASIC
        return response
    return render("problem.html", error.http_status, title="Not allowed", reason=str(error))
