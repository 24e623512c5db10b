"""What happens to a request that computes: key, query, body, a turn on a thread, and the answer."""

import asyncio
import gc
from collections.abc import Awaitable, Callable

from fastapi import Request, Response

from app.api.access import require_key
from app.api.admission import Admission
from app.api.body import announced_size, is_gzipped, receive_body, require_json, uploaded_file
from app.api.errors import error_response, unavailable
from app.api.routes import Route
from app.errors import InputError
from app.readers.compression import gunzip
from app.readers.json_body import read_json
from app.render import MEDIA_TYPES, render
from app.schemas.base import Model, validate
from app.schemas.queries import FormatQuery, GateQuery, validate_query
from app.settings import Settings

_SMALL_BODY = 2**18
# A report is a document to look at: it may style itself and hold pictures, and nothing more.
_REPORT_HEADERS = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:"}


def endpoint_for(
    route: Route, settings: Settings, admission: Admission
) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        try:
            return await _serve(request, route, settings, admission)
        except InputError as error:
            return error_response(error)
        except asyncio.CancelledError:
            # Only the shutdown deadline cancels a request. A 503 lets the caller try another replica.
            return error_response(unavailable("The server is shutting down."))

    return endpoint


async def _serve(request: Request, route: Route, settings: Settings, admission: Admission) -> Response:
    require_key(request, settings)
    query = validate_query(route.query, request.query_params.multi_items(), settings)
    if isinstance(route.body, type):
        require_json(request)
    gzipped, content_type = is_gzipped(request), request.headers.get("content-type", "")
    admission.check_room(announced_size(request, settings))
    with admission.holding() as claim:
        body = b"" if route.body is None else await receive_body(request, settings, claim)
        quick = not gzipped and _is_quick(route, query, body)

        def compute() -> Response:
            try:
                return _answer(
                    route, query, gunzip(body, settings) if gzipped else body, content_type, settings
                )
            except InputError as error:
                refusal = error_response(error)
            except MemoryError:
                refusal = error_response(unavailable("The server is out of memory."))
            if gzipped or len(body) > _SMALL_BODY:
                # An exception's frames form cycles, which would hold on to the body and its arrays.
                gc.collect()
            return refusal

        return await (admission.quick if quick else admission.heavy).run(compute)


def _is_quick(route: Route, query: Model, body: bytes) -> bool:
    """A guess, used only to pick the queue."""
    plain = route.body != "file" and getattr(query, "format", "json") in ("json", "text")
    resamples = route.query is GateQuery or getattr(query, "bootstrap", None)
    return plain and len(body) <= _SMALL_BODY and not resamples and b'"bootstrap"' not in body


def _answer(route: Route, query: Model, body: bytes, content_type: str, settings: Settings) -> Response:
    if route.body is None:
        answer = route.run(query, settings)
    elif route.body == "file":
        answer = route.run(query, uploaded_file(body, content_type), settings)
    else:
        answer = route.run(validate(route.body, read_json(body, settings), settings), settings)
    written_as = query.format if isinstance(query, FormatQuery) else "json"
    status = query.fail_status if isinstance(query, GateQuery) and answer["verdict"] != "pass" else 200
    headers = _REPORT_HEADERS if written_as in ("html", "svg") else None
    return Response(render(answer, written_as), status, headers, MEDIA_TYPES[written_as])
