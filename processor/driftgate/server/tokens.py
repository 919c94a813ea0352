"""Loads the secrets of the configured tokens, and looks up what a caller's secret allows."""

import base64
import os
import re
from collections.abc import Mapping
from hashlib import blake2b
from pathlib import Path

from driftgate.config import SHORTEST_SECRET, Token
from driftgate.errors import DriftgateError, UnauthenticatedError
from driftgate.grant import Grant
from driftgate.measure.quotas import shortened

_LONGEST_SECRET = 4096
# RFC 6750's alphabet. It also keeps a placeholder such as ${env:TOKEN} from becoming the secret.
_SECRET = re.compile(r"[A-Za-z0-9._~+/-]+=*")
_ADVICE = "Make one with `openssl rand -hex 32`."


class Tokens:
    """Keeps only keyed hashes, so the time that a lookup takes says nothing of any secret."""

    def __init__(self, tokens: Mapping[str, Token]) -> None:
        self._key = os.urandom(32)
        self._grants: dict[bytes, Grant] = {}
        for name, token in tokens.items():
            digest = self._digest(_secret_of(name, token).encode())
            if twin := self._grants.get(digest):
                raise DriftgateError(f"The tokens {twin.name} and {name} have the same secret.")
            projects = frozenset(map(shortened, token.projects)) if token.projects else None
            self._grants[digest] = Grant(name, frozenset(token.roles), projects)

    def for_header(self, authorization: bytes) -> Grant:
        """Accept a bearer token or, for browsers, basic authentication with a token as password."""
        scheme, _, secret = authorization.partition(b" ")
        scheme = scheme.lower()
        if scheme == b"basic":
            try:
                secret = base64.b64decode(secret).partition(b":")[2]
            except ValueError:
                secret = b""
        elif scheme != b"bearer":
            raise UnauthenticatedError(
                "This server needs a token, as the header `Authorization: Bearer TOKEN`."
            )
        return self.for_secret(secret)

    def for_secret(self, secret: bytes) -> Grant:
        if grant := self._grants.get(self._digest(secret.strip())):
            return grant
        raise UnauthenticatedError("This server does not know that token.")

    def _digest(self, secret: bytes) -> bytes:
        return blake2b(secret, key=self._key).digest()


def _secret_of(name: str, token: Token) -> str:
    secret = _look_up(name, token).strip()
    if not secret:
        raise DriftgateError(f"The secret of the token {name} is empty.")
    if not _SECRET.fullmatch(secret):
        raise DriftgateError(
            f"The secret of the token {name} must be one word of letters, digits and -._~+/, "
            f"without quotes or a prefix. {_ADVICE}"
        )
    if not SHORTEST_SECRET <= len(secret) <= _LONGEST_SECRET:
        raise DriftgateError(
            f"The secret of the token {name} must have {SHORTEST_SECRET} to {_LONGEST_SECRET:,} "
            f"characters. {_ADVICE}"
        )
    return secret


def _look_up(name: str, token: Token) -> str:
    """Read a token's secret. Errors never quote `env` or `file`, which may hold it by mistake."""
    if token.token is not None:
        return token.token.get_secret_value()
    if token.env is not None:
        if token.env not in os.environ:
            raise DriftgateError(f"The variable that tokens.{name}.env names is not set.")
        return os.environ[token.env]
    assert token.file
    try:
        return Path(token.file).read_text("utf-8-sig")
    except OSError as error:
        raise DriftgateError(f"Cannot read tokens.{name}.file: {error.strerror}.") from None
    except ValueError:
        raise DriftgateError(f"Cannot read tokens.{name}.file: save it as UTF-8.") from None
