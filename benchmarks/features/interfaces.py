"""The ways to reach one store: its server's API and pages, and commands with either flag."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from benchmarks.timing import DRIFTGATE, Timings, run, typical
from tests.support.server import serving

_VERDICT_CODES, _VERDICT_STATUSES = (0, 1, 2), (409, 422)  # Whichever it is, it was compared.


class Interfaces:
    def __init__(self, folder: Path, url: str, client: httpx.Client) -> None:
        self.url, self._client = url, client
        self.sources = {"--url": url, "--store": folder / "store.db"}

    def request(self, path: str, body: bytes | None = None) -> str:
        response = self._client.request("GET" if body is None else "POST", path, content=body)
        if response.status_code not in _VERDICT_STATUSES:
            response.raise_for_status()
        return response.text

    def timings(
        self, name: str, path: str, *words: str | Path, body: bytes | None = None
    ) -> Timings:
        yield f"{name}, API", typical(self.request, f"/api/v1/{path}", body)
        codes = _VERDICT_CODES if words[0] == "check" else (0,)
        for flag, source in self.sources.items():
            yield f"{name}, `{flag}`", typical(run, DRIFTGATE, *words, flag, source, codes=codes)


@contextmanager
def served(folder: Path) -> Iterator[Interfaces]:
    with serving(folder) as server, httpx.Client(base_url=server.url, timeout=600) as client:
        yield Interfaces(folder, server.url, client)
