"""Every failure in the one error shape."""

from collections.abc import Mapping

import orjson
from fastapi import Request, Response
from starlette.exceptions import HTTPException

from scoreline.errors import InputError, Problem, printable
from scoreline.schemas.service import ErrorDetail

_MOST_BYTES = 3900
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    503: {"Retry-After": "1"},
}


def error_response(error: InputError, headers: Mapping[str, str] | None = None) -> Response:
    details = [_detail(problem) for problem in error.problems]
    while len(body := orjson.dumps({"detail": details})) > _MOST_BYTES and len(details) > 1:
        details.pop()
    return Response(
        body, error.status, {**_HEADERS.get(error.status, {}), **(headers or {})}, "application/json"
    )


def _detail(problem: Problem) -> ErrorDetail:
    # JSON may double each byte, so these cuts keep one problem under 4 kB. A path says most at its ends.
    steps = problem.loc if len(problem.loc) <= 10 else (*problem.loc[:6], *problem.loc[-4:])
    loc = [_cut(step, 64) if isinstance(step, str) else step for step in steps]
    return {"loc": loc, "msg": _cut(problem.msg, 1200), "type": problem.type}


def _cut(text: str, size: int) -> str:
    return printable(text[:size]).encode()[:size].decode(errors="ignore")


def unavailable(cause: str) -> InputError:
    return InputError((), f"{cause} Try again in a moment.", "overloaded", 503)


async def on_http_error(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    if error.status_code == 405:
        path = request.scope["route"].path
        methods = {m for route in request.app.routes if route.path == path for m in route.methods}
        allowed = ", ".join(sorted(methods))
        problem = InputError(("path",), f"This route takes {allowed}.", "method_not_allowed", 405)
        return error_response(problem, {"Allow": allowed})
    return error_response(
        InputError(("path",), "There is no such route. /docs lists them.", "not_found", 404)
    )
