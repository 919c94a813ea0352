"""The one door of the HTTP port. It comes before routing, so a new route is closed from birth."""

import asyncio

import msgspec
from starlette.requests import Request
from starlette.types import Message, Receive, Scope

from driftgate.config import Settings
from driftgate.errors import UnauthenticatedError
from driftgate.grant import EVERYTHING, Grant, Role
from driftgate.server.access.browsers import BrowserRules
from driftgate.server.access.tokens import Tokens
from driftgate.server.api_route import PREFIX

_PROBES = ("/healthz", "/readyz")
_FLAGGER = f"{PREFIX}/flagger/"
_LARGEST_HOOK = 64 << 10
_HOOK_SECONDS = 10


class _Metadata(msgspec.Struct):
    token: str


class _Hook(msgspec.Struct):
    metadata: _Metadata


def role_for(method: str, path: str) -> Role | None:
    """None for the probes, and for the styles and scripts, which a refusal's page needs too."""
    if method in ("GET", "HEAD"):
        return None if path in _PROBES or path.startswith("/static/") else "read"
    if path.startswith("/v1/"):
        return "ingest"
    return "pin" if path.startswith(f"{PREFIX}/baselines") else "read"


class Guard:
    def __init__(self, settings: Settings, tokens: Tokens | None) -> None:
        self._browsers, self._tokens = BrowserRules(settings), tokens

    async def admit(self, scope: Scope, receive: Receive) -> Receive:
        """Sets the scope's `auth` to a `Grant`, or raises. Returns where to read the body."""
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
    """Flagger can send no header, so this much of a stranger's body is read."""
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
