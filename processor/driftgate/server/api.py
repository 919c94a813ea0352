"""Defines the `/api/v1` routes, each of which hands one request to `Operations`."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from starlette.exceptions import HTTPException

from driftgate.documents.baseline import Baseline, Deleted, Pinned, Revision
from driftgate.documents.calibration import Calibration
from driftgate.documents.figures import Figures, Project
from driftgate.documents.requests import Operations
from driftgate.documents.result import CheckResult, Problem, Verdict
from driftgate.server import api_inputs as inputs
from driftgate.server.api_route import PREFIX, StrictRoute, refuse_unrouted, reply

VERDICT_STATUS: dict[Verdict, int] = {
    "pass": 200,
    "drift": 409,
    "inconclusive": 422,
    "source_mismatch": 412,
    "no_baseline": 404,
    "error": 400,
}

_Responses = dict[int | str, dict[str, Any]]
_CHECK_RESPONSES: _Responses = {
    status: {"model": CheckResult, "description": f"Verdict `{verdict}`"}
    for verdict, status in [
        *VERDICT_STATUS.items(),
        *(("error", each) for each in (401, 403, 413, 503)),
    ]
}
_PROBLEM_RESPONSES: _Responses = {
    "4XX": {"model": Problem, "description": "Refused; `summary` says why"},
    503: {"model": Problem, "description": "Trouble on the server; worth a retry"},
}
_TAKES_JUNIT = {"requestBody": {"content": {"application/xml": {"schema": {"type": "string"}}}}}

checks = APIRouter(route_class=StrictRoute, responses=_CHECK_RESPONSES)
records = APIRouter(route_class=StrictRoute, responses=_PROBLEM_RESPONSES)


def add_api(app: FastAPI, service_for: Callable[[Request], Operations]) -> None:
    app.state.service_for = service_for
    app.router.redirect_slashes = False  # `curl -f` would treat a redirect as success.
    app.add_exception_handler(HTTPException, refuse_unrouted)
    app.include_router(checks, prefix=PREFIX)
    app.include_router(records, prefix=PREFIX)


def _service(request: Request) -> Operations:
    service: Operations = request.app.state.service_for(request)
    return service


Service = Annotated[Operations, Depends(_service)]
NoQuery = Annotated[inputs.Input, Query()]
ScopeQuery = Annotated[inputs.ScopeQuery, Query()]
WindowQuery = Annotated[inputs.WindowQuery, Query()]
CheckQuery = Annotated[inputs.CheckQuery, Query()]


@checks.get("/check", response_model=CheckResult)
def check(service: Service, query: CheckQuery) -> Response:
    """Compare a window with the recorded baseline. Only a pass is 2xx."""
    return check_with(service, query, inputs.CheckBody())


@checks.post("/check", response_model=CheckResult, openapi_extra=_TAKES_JUNIT)
def check_with(service: Service, query: CheckQuery, body: inputs.CheckBody) -> Response:
    """The same check, with a baseline, cases or overrides in the body."""
    result = service.check(query.selection(), query.options(body))
    return reply(result, VERDICT_STATUS[result.verdict])


@records.get("/figures", response_model=Figures)
def figures(service: Service, query: WindowQuery) -> Response:
    """A window's figures."""
    return reply(service.figures(query.selection()))


@records.get("/calibration", response_model=Calibration)
def calibration(service: Service, query: Annotated[inputs.CalibrationQuery, Query()]) -> Response:
    """Tolerances measured from a project's history."""
    return reply(service.calibrate(query.selection(), query.window))


@records.get("/projects", response_model=list[Project])
def projects(service: Service, query: NoQuery) -> Response:
    """What is being received."""
    return reply(service.projects())


@records.get("/baselines", response_model=list[Revision])
def baselines(service: Service, query: NoQuery) -> Response:
    """The current record of every scope."""
    return reply(service.baselines())


@records.post("/baselines", response_model=Pinned, openapi_extra=_TAKES_JUNIT)
def snapshot(
    service: Service, query: Annotated[inputs.SnapshotQuery, Query()], body: inputs.SnapshotBody
) -> Response:
    """Pin a window."""
    return reply(service.snapshot(query.selection(), body.options(query)))


@records.delete("/baselines", response_model=Deleted)
def delete_baseline(service: Service, query: ScopeQuery) -> Response:
    """Delete a record. Its history stays."""
    return reply(service.delete(query.project, query.environment))


@records.get("/baselines/export", response_model=Baseline)
def export_baseline(service: Service, query: Annotated[inputs.RevisionQuery, Query()]) -> Response:
    """One baseline, whole."""
    return reply(service.baseline(query.project, query.environment, query.revision))


@records.get("/baselines/history", response_model=list[Revision])
def baseline_history(service: Service, query: ScopeQuery) -> Response:
    """Every revision of a record."""
    return reply(service.history(query.project, query.environment))


@records.post("/baselines/import", response_model=Pinned, openapi_extra=_TAKES_JUNIT)
def import_baseline(
    service: Service, query: Annotated[inputs.ImportQuery, Query()], body: inputs.ImportBody
) -> Response:
    """Record a baseline that was kept in a file, or a suite's results alone."""
    rebind, force = body.rebind or query.rebind, body.force or query.force
    return reply(
        service.import_baseline(
            body.document(), query.project, query.environment, rebind=rebind, force=force
        )
    )


@records.post("/baselines/restore", response_model=Pinned)
def restore_baseline(service: Service, query: ScopeQuery, body: inputs.RestoreBody) -> Response:
    """Make an earlier revision the record again."""
    return reply(service.restore(query.project, query.environment, body.revision, force=body.force))
