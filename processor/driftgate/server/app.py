"""Everything on the HTTP port."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version

from fastapi import FastAPI, Request
from fastapi.responses import PlainTextResponse
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from driftgate.clock import Clock
from driftgate.config import Settings
from driftgate.errors import DriftgateError
from driftgate.ingest.http_receiver import HttpReceiver
from driftgate.ingest.intake import Counts
from driftgate.server import rollouts
from driftgate.server.api import add_api
from driftgate.server.guard import Guard, turn_away
from driftgate.server.metrics import add_metrics
from driftgate.server.openapi import complete_schema
from driftgate.server.pages.routes import pages
from driftgate.service.service import Service
from driftgate.service.verdicts import Standings
from driftgate.store.database import Database

_NOT_READY = {"description": "Why not", "content": {"text/plain": {"schema": {"type": "string"}}}}


@dataclass(frozen=True)
class App:
    guard: Guard
    receiver: HttpReceiver
    api: FastAPI

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_export = scope["path"] == "/v1/traces" and scope["method"] == "POST"
        answer: ASGIApp = self.receiver if is_export else self.api
        try:
            receive = await self.guard.admit(scope, receive)
        except DriftgateError as error:
            answer = turn_away(Request(scope), error, self.receiver.refuse)
        except ClientDisconnect:
            return
        await answer(scope, receive, send)


def build_api(
    database: Database,
    settings: Settings,
    clock: Clock,
    trouble: Callable[[], str | None],
    counts: Counts,
    standings: Standings,
) -> FastAPI:
    # No interactive docs: their pages load scripts from another host.
    api = FastAPI(
        title="driftgate",
        version=version("driftgate"),
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )

    def service_for(request: Request) -> Service:
        caller_url = request.headers.get("driftgate-url") or str(request.base_url)
        return Service(
            database,
            settings,
            clock,
            caller_url=caller_url,
            standings=standings,
            grant=request.auth,
        )

    add_api(api, service_for)
    api.include_router(rollouts.router)
    add_metrics(api, database, clock, counts, trouble)
    api.include_router(pages)
    complete_schema(api)

    @api.get("/healthz", response_class=PlainTextResponse)
    async def healthz() -> str:
        """The process is alive."""
        return "ok\n"

    @api.get("/readyz", response_class=PlainTextResponse, responses={503: _NOT_READY})
    async def readyz() -> PlainTextResponse:
        """The store is taking writes."""
        cause = trouble()
        if cause and settings.tokens:  # Anyone may ask, and the cause names the store.
            cause = "The store is not taking writes."
        return PlainTextResponse(f"{cause or 'ok'}\n", 503 if cause else 200)

    return api
