"""What a caller who was turned away is told, in the form that its route would have answered in."""

import logging
from collections.abc import Callable

from starlette.requests import Request
from starlette.responses import Response

from driftgate.errors import DriftgateError
from driftgate.grant import MissingRoleError
from driftgate.server.api_route import PREFIX, refuse
from driftgate.server.pages.rendering import render

_BEARER = 'Bearer realm="driftgate"'
_BASIC = 'Basic realm="driftgate: any user name, and a token as the password"'
_SIGN_IN = "Reload, and give any user name, with a token that has the role read as the password."
_ROLLOUTS = (f"{PREFIX}/argo/", f"{PREFIX}/flagger/")

_Refuse = Callable[[Request, DriftgateError], Response]

log = logging.getLogger(__name__)


def turn_away(request: Request, error: DriftgateError, refuse_export: _Refuse) -> Response:
    path = request.scope["path"]
    if path.startswith(_ROLLOUTS):  # Their controllers do not always show why.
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
