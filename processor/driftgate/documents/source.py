"""Where a window was measured: the names of a scope, and the address of its server or store."""

import re
from collections.abc import Collection
from dataclasses import replace
from urllib.parse import urlsplit

from driftgate.documents.figures import UNSET, Source
from driftgate.documents.wording import listed, scope_name
from driftgate.errors import DriftgateError, SourceMismatchError

_DEFAULT_PORTS = {"http": 80, "https": 443}
_LOOPBACK = "127.0.0.1"
_LOOPBACK_SPELLINGS = {"localhost", "::1", "0:0:0:0:0:0:0:1", "::ffff:127.0.0.1", "0.0.0.0", "::"}
_CREDENTIALS = re.compile(r"^(\w+://)?[^/]*@|password\s*=", re.IGNORECASE)


def is_usable_name(name: str) -> bool:
    """Whether it names something, in text that every store can hold."""
    return bool(name.strip()) and not any(c == "\0" or "\ud800" <= c <= "\udfff" for c in name)


def normalise_url(url: str) -> str:
    """One spelling for each address of a server, without credentials, query or fragment."""
    # The messages never repeat the URL, since it may hold a password.
    try:
        parts = urlsplit(url.strip())
        port = parts.port
    except ValueError:
        raise DriftgateError("The server's URL has an invalid host or port.") from None
    if parts.scheme not in _DEFAULT_PORTS or not parts.hostname:
        raise DriftgateError("The server's URL must start with http:// or https:// and a host.")
    host = normalise_host(parts.hostname)
    if port not in (None, _DEFAULT_PORTS[parts.scheme]):
        host = f"{host}:{port}"
    return f"{parts.scheme}://{host}{parts.path.rstrip('/')}"


def normalise_host(host: str) -> str:
    host = host.lower().removesuffix(".")
    if host in _LOOPBACK_SPELLINGS:
        return _LOOPBACK
    return f"[{host}]" if ":" in host else host


def normalise_source(source: Source) -> Source:
    url = normalise_url(source.url or "") if source.kind == "collector" else source.url
    if source.kind == "database" and _CREDENTIALS.search(url or ""):
        raise DriftgateError("A database's address must not hold a user or a password.")
    environment = None if source.environment == UNSET else source.environment
    return replace(source, url=url, environment=environment)


def only_environment(environments: Collection[str], holder: str) -> str | None:
    if len(environments) > 1:
        raise DriftgateError(
            f"{holder} in several environments: {listed(environments)}. "
            "Choose one with --environment."
        )
    return next(iter(environments), None)


def describe_source(source: Source) -> str:
    url = normalise_source(source).url
    place = "a local store" if source.kind == "local" else f"the {source.kind} at {url!r}"
    return f"{scope_name(source.project, source.environment)} on {place}"


def require_same_source(pinned: Source, current: Source) -> None:
    pinned, current = normalise_source(pinned), normalise_source(current)
    if pinned != current:
        raise SourceMismatchError(
            f"The baseline is of {describe_source(pinned)}, but this is "
            f"{describe_source(current)}. Use the baseline's own source, pin a new one here, "
            "or adopt it with `driftgate baseline import --rebind`."
        )
