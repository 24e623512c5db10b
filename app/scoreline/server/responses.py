"""A response, and every failure in the one error shape, with its status and its place in the request."""

import traceback
from collections.abc import Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import orjson

from scoreline.errors import InputError, Loc, TooLargeError, printable
from scoreline.schemas.reports import ErrorDetail

JSON_TYPE = "application/json"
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
_HEADERS = {401: {"www-authenticate": "Bearer"}, 408: {"connection": "close"}, 503: {"retry-after": "1"}}


@dataclass
class Response:
    body: bytes | bytearray
    # The names are in lower case.
    headers: dict[str, str]
    status: int = 200
    # For a refusal, the kind of each problem.
    kinds: tuple[str, ...] = ()


def respond(body: bytes, media_type: str = JSON_TYPE, status: int = 200) -> Response:
    charset = "; charset=utf-8" if media_type.startswith("text/") and "charset" not in media_type else ""
    return Response(body, {"content-type": media_type + charset}, status)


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


def refusal(error: InputError) -> Response:
    details = [_detail(problem) for problem in (error, *error.others)]
    kinds = tuple(detail["type"] for detail in details)
    while len(body := orjson.dumps({"detail": details})) > _MOST_BYTES and len(details) > 1:
        details.pop()
    status = 413 if isinstance(error, TooLargeError) else STATUSES.get(error.kind, 422)
    return Response(body, {"content-type": JSON_TYPE, **_HEADERS.get(status, {})}, status, kinds)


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
