"""Every failure in the one error shape, with its status and its place in the HTTP request."""

from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager

import orjson
from fastapi import Request, Response
from starlette.exceptions import HTTPException

from scoreline.errors import InputError, Loc, TooLargeError, printable
from scoreline.schemas.service import ErrorDetail

_MOST_BYTES = 3900
# By an error's kind. Any other is a 422.
_STATUSES = {
    "cors_refused": 400,
    "disconnected": 400,
    "gzip_invalid": 400,
    "http_invalid": 400,
    "multipart_invalid": 400,
    "unauthorized": 401,
    "not_found": 404,
    "method_not_allowed": 405,
    "timeout": 408,
    "unsupported_media_type": 415,
    "internal_error": 500,
    "overloaded": 503,
}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    503: {"Retry-After": "1"},
}


class HttpError(InputError):
    """An error whose `loc` starts at a part of the HTTP request. Any other is about the body."""


@contextmanager
def fields_in(*part: str, only: Container[object] | None = None) -> Iterator[None]:
    """An error about a field is about that part of the HTTP request, unless it lies in a file's rows."""

    def located(error: InputError) -> HttpError:
        others = [located(other) for other in error.others]
        return HttpError((*part, *error.loc), error.msg, error.kind, error.place, others)

    try:
        yield
    except InputError as error:
        in_rows = error.place is not None and error.place.number is not None
        if (
            isinstance(error, HttpError)
            or in_rows
            or not error.loc
            or (only is not None and error.loc[0] not in only)
        ):
            raise
        raise located(error) from None


def error_response(error: InputError, headers: Mapping[str, str] | None = None) -> Response:
    details = [_detail(problem) for problem in (error, *error.others)]
    while len(body := orjson.dumps({"detail": details})) > _MOST_BYTES and len(details) > 1:
        details.pop()
    status = 413 if isinstance(error, TooLargeError) else _STATUSES.get(error.kind, 422)
    return Response(body, status, {**_HEADERS.get(status, {}), **(headers or {})}, "application/json")


def _loc(error: InputError) -> Loc:
    if isinstance(error, HttpError):
        return error.loc
    if place := error.place:
        return ("body", *(step for step in (place.source, place.number, place.column) if step is not None))
    return ("body", *error.loc)


def _detail(error: InputError) -> ErrorDetail:
    # JSON may double each byte, so these cuts keep one problem under 4 kB. A path says most at its ends.
    steps = _loc(error)
    steps = steps if len(steps) <= 11 else (*steps[:7], *steps[-4:])
    loc = [_cut(step, 64) if isinstance(step, str) else step for step in steps]
    return {"loc": loc, "msg": _cut(str(error), 1200), "type": error.kind}


def _cut(text: str, size: int) -> str:
    return printable(text[:size]).encode()[:size].decode(errors="ignore")


def unavailable(cause: str) -> HttpError:
    return HttpError((), f"{cause} Try again in a moment.", "overloaded")


def overloaded(setting: str) -> HttpError:
    return unavailable(f"The server is at capacity (SCORELINE_{setting}).")


async def on_http_error(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    if error.status_code == 405:
        path = request.scope["route"].path
        methods = {m for route in request.app.routes if route.path == path for m in route.methods}
        allowed = ", ".join(sorted(methods))
        problem = HttpError(("path",), f"This route takes {allowed}.", "method_not_allowed")
        return error_response(problem, {"Allow": allowed})
    return error_response(HttpError(("path",), "There is no such route. /docs lists them.", "not_found"))
