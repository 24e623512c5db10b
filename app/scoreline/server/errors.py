"""Every failure in the one error shape, with its status and its place in the HTTP request."""

import traceback
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager

import orjson
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from scoreline.errors import InputError, Loc, TooLargeError, printable
from scoreline.schemas.reports import ErrorDetail

_MOST_BYTES = 3900
# By an error's kind. Any other is a 422.
STATUSES = {
    "cors_refused": 400,
    "gzip_invalid": 400,
    "http_invalid": 400,
    "multipart_invalid": 400,
    "unauthorized": 401,
    "not_found": 404,
    "method_not_allowed": 405,
    "timeout": 408,
    "unsupported_media_type": 415,
    # Nobody receives this one. It is nginx's code for a client that left, and keeps those apart in the logs.
    "disconnected": 499,
    "internal_error": 500,
    "worker_died": 500,
    "overloaded": 503,
}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    503: {"Retry-After": "1"},
}


class HttpError(InputError):
    """An error whose `loc` starts at a part of the HTTP request. Any other is about the body."""


class UnexpectedError(Exception):
    """What may be logged of a bug: the exception's type and frames. Its text may quote the request."""

    def __init__(self, name: str, frames: list[str]) -> None:
        super().__init__(name, frames)
        self.name, self.frames = name, frames

    @classmethod
    def of(cls, error: BaseException) -> "UnexpectedError":
        if isinstance(error, UnexpectedError):
            return error
        frames = traceback.extract_tb(error.__traceback__)
        return cls(type(error).__name__, [f"{each.filename}:{each.lineno} in {each.name}" for each in frames])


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


class ErrorResponse(Response):
    def __init__(self, error: InputError, headers: Mapping[str, str] | None = None) -> None:
        details = [_detail(problem) for problem in (error, *error.others)]
        self.kinds = [detail["type"] for detail in details]
        while len(body := orjson.dumps({"detail": details})) > _MOST_BYTES and len(details) > 1:
            details.pop()
        status = 413 if isinstance(error, TooLargeError) else STATUSES.get(error.kind, 422)
        super().__init__(body, status, {**_HEADERS.get(status, {}), **(headers or {})}, "application/json")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The request's log line reads it.
        scope["error_type"] = self.kinds[0]
        await super().__call__(scope, receive, send)


def _loc(error: InputError) -> Loc:
    if isinstance(error, HttpError):
        return error.loc
    if place := error.place:
        return ("body", *(step for step in (place.source, place.number, place.column) if step is not None))
    return ("body", *error.loc)


def _detail(error: InputError) -> ErrorDetail:
    # JSON may double each byte, so this keeps one problem under 4 kB. A long path loses its middle.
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
