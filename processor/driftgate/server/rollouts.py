"""The check in the terms of Argo Rollouts, which reads a body, and Flagger, which reads a status.

Every route is a POST with a body of its own, so a mistyped URL cannot land on a page's 200.
"""

import logging
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field, SecretStr

from driftgate.documents.figures import MAX_NAME_LENGTH
from driftgate.documents.requests import CheckOptions, Selection
from driftgate.documents.result import Action, Decision, decide
from driftgate.server.api import NoQuery, records
from driftgate.server.api_inputs import Name, Positive, ScopeQuery
from driftgate.server.api_route import PREFIX, StrictRoute, reply

_NOT_NOW = 409  # Flagger would retry a 5xx.

log = logging.getLogger(__name__)

Revision = Annotated[Name, Field(max_length=MAX_NAME_LENGTH)]


class Candidate(ScopeQuery):
    """Numbers may be written as strings, as both tools send them."""

    service_version: Name
    """The `service.version` that is being rolled out."""
    revision: Revision | None = None
    """The controller's hash of what is rolled out. A version belongs to the first that asks."""
    against_version: Name | None = None
    """A control version, compared over the same time in place of the baseline."""
    since: Name | None = None
    """RFC 3339, or an age such as `10m`. By default, the start of the candidate's run."""
    looks: Positive = 60
    """How many times the caller may ask."""
    min_samples: Positive | None = None
    tolerances: Name | None = None
    """`METRIC=25%`, with commas between several."""


class FlaggerMetadata(Candidate):
    token: SecretStr | None = None
    """For a server that has tokens, since Flagger cannot send a header."""


class FlaggerHook(BaseModel):
    """Flagger's other keys are ignored: it adds some from one release to the next."""

    metadata: Annotated[FlaggerMetadata, Field(description="From the Canary's webhook")]
    checksum: Revision | None = None

    def candidate(self) -> Candidate:
        revision = self.metadata.revision or self.checksum
        return self.metadata.model_copy(update={"revision": revision})


class _LoggedRoute(StrictRoute):
    """Neither tool shows the body of every reply, so the reason has to be in our log."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_and_log(request: Request) -> Response:
            response = await handle(request)
            project = getattr(request.state, "rollout_project", None)
            log.info("%s for %a: %a", self.name, project, bytes(response.body).decode())
            return response

        return handle_and_log


router = APIRouter(prefix=PREFIX, route_class=_LoggedRoute, responses=records.responses)
_HOOK_RESPONSES: dict[int | str, dict[str, Any]] = {
    _NOT_NOW: {"model": Decision, "description": "Not now; `summary` says why"}
}


@router.post("/argo/check", response_model=Decision)
def argo_check(request: Request, query: NoQuery, candidate: Candidate) -> Response:
    """For an AnalysisTemplate. Every decision is 200, so its conditions must read `action`."""
    return reply(_decision(request, candidate))


@router.post("/flagger/confirm-promotion", response_model=Decision, responses=_HOOK_RESPONSES)
def flagger_confirm_promotion(request: Request, query: NoQuery, hook: FlaggerHook) -> Response:
    """For a `confirm-promotion` hook: 200 only if the candidate passes."""
    return _ok_only_for("promote", _decision(request, hook.candidate()))


@router.post("/flagger/rollback", response_model=Decision, responses=_HOOK_RESPONSES)
def flagger_rollback(request: Request, query: NoQuery, hook: FlaggerHook) -> Response:
    """For a `rollback` hook, which fires on success: 200 only if the candidate got worse."""
    return _ok_only_for("rollback", _decision(request, hook.candidate()))


def _ok_only_for(action: Action, decision: Decision) -> Response:
    return reply(decision, 200 if decision.action == action else _NOT_NOW)


def _decision(request: Request, candidate: Candidate) -> Decision:
    request.state.rollout_project = candidate.project
    selection = Selection(
        project=candidate.project,
        environment=candidate.environment,
        service_version=candidate.service_version,
        since=candidate.since,
    )
    tolerances = candidate.tolerances.split(",") if candidate.tolerances else []
    options = CheckOptions(
        only="metrics",
        against_version=candidate.against_version,
        looks=candidate.looks,
        min_samples=candidate.min_samples,
        tolerances=[each.strip() for each in tolerances],
    )
    service = request.app.state.service_for(request)
    return decide(service.check_rollout(selection, options, candidate.revision))
