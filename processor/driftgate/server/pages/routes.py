"""Defines the pages' routes. Links are relative, so they work behind a proxy with a prefix."""

import gzip
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute

from driftgate.documents.wording import scope_name
from driftgate.errors import DriftgateError
from driftgate.server.api_route import explain_faults, vet_query
from driftgate.server.pages.query import ListQuery, ProjectQuery
from driftgate.server.pages.rendering import MEDIA_TYPES, SAFE_HEADERS, asset, render
from driftgate.server.pages.views import view_list, view_project
from driftgate.service.service import Service


class _PageRoute(APIRoute):
    """A route that shows its errors as an HTML page."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_as_page(request: Request) -> Response:
            try:
                return await handle(request)
            except RequestValidationError as error:
                return _problem(400, "This address is not valid", explain_faults(error))
            except DriftgateError as error:
                return _problem(error.http_status, "This page cannot be shown", str(error))

        return handle_as_page


pages = APIRouter(route_class=_PageRoute, include_in_schema=False)


@pages.get("/")
def projects(request: Request, query: Annotated[ListQuery, Query()]) -> Response:
    service: Service = request.app.state.service_for(request)
    view = view_list(service, query)
    template = "empty.html" if view.is_empty else "list.html"
    return render(template, view=view, query=query, url=service.url, token=request.auth.name)


@pages.get("/project")
def project(request: Request, query: Annotated[ProjectQuery, Query()]) -> Response:
    vet_query(request)
    service: Service = request.app.state.service_for(request)
    query = query.as_of(service.now())
    environments = service.environments(query.selection())
    if not environments or query.environment not in (None, *environments):
        name = scope_name(query.project, query.environment if environments else None)
        return _problem(404, "No such project", f"No span or baseline is known of {name}.")
    view = view_project(service, query, environments)
    return render(
        "project.html", view=view, query=query, environments=environments, url=service.url
    )


@pages.get("/static/{name}")
def static(request: Request, name: str) -> Response:
    if name not in MEDIA_TYPES:
        raise HTTPException(404)
    headers = {"Cache-Control": "public, max-age=31536000, immutable", "Vary": "Accept-Encoding"}
    content = asset(name).gzipped
    if "gzip" in request.headers.get("accept-encoding", ""):
        headers["Content-Encoding"] = "gzip"
    else:
        content = gzip.decompress(content)
    return Response(content, 200, headers | SAFE_HEADERS, MEDIA_TYPES[name])


def _problem(status: int, title: str, reason: str) -> Response:
    return render("problem.html", status, title=title, reason=reason)
