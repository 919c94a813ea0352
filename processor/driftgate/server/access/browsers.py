"""Keeps other sites' pages from using a browser's place in the network, or its saved password."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from driftgate.config import Settings, split_address
from driftgate.errors import ForbiddenError

# Addresses, and names that nobody can register. A page can point any other name at this server.
_NOBODYS = r"[0-9.]+|\[[0-9a-f:.]+\]|([\w.-]+\.)?localhost|[\w.-]+\.internal"
_OTHER_SITES = (b"cross-site", b"same-site")


class BrowserRules:
    def __init__(self, settings: Settings) -> None:
        public = urlsplit(settings.public_url or "")
        self._public_origin = f"{public.scheme}://{public.netloc}".encode()
        own = filter(None, [public.hostname, split_address(settings.http)[0]])
        names = "|".join([_NOBODYS, *map(re.escape, own)])
        self._is_own_host = re.compile(rf"({names})\.?(:\d+)?".encode(), re.IGNORECASE).fullmatch
        # A page that borrows this server for its own name has no token, saved or otherwise.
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
            # A link may lead here from anywhere. A script or an image would learn the status.
            is_foreign = (
                headers.get(b"sec-fetch-site") in _OTHER_SITES
                and headers.get(b"sec-fetch-dest") != b"document"
            )
        else:
            is_foreign = origin != self._public_origin and origin.partition(b"://")[2] != host
        if is_foreign:
            raise ForbiddenError("A page of another site may not call this server.")


def _may_be_a_page(method: str, headers: Mapping[bytes, bytes]) -> bool:
    """By headers that a script cannot add or remove. Exporters and curl send none of them."""
    if b"sec-fetch-mode" in headers:  # Sent to a name only over TLS, which has vouched for it.
        return False
    return b"origin" in headers or (method in ("GET", "HEAD") and b"accept-language" in headers)
