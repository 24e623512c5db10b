"""What happens to a request that computes: key, query, body, a turn on a thread, and the answer."""

import asyncio
from functools import partial

from fastapi import Request, Response
from starlette import routing
from starlette.types import Receive, Scope, Send

from scoreline.core.progress import watching
from scoreline.errors import InputError
from scoreline.readers.compression import gunzip
from scoreline.schemas.base import Model
from scoreline.schemas.queries import validate_query
from scoreline.server.access import require_key
from scoreline.server.admission import SMALL_BODY, Admission
from scoreline.server.body import announced_size, is_gzipped, receive_body, require_json
from scoreline.server.errors import error_response, fields_in, overloaded, unavailable
from scoreline.server.memory import Share
from scoreline.server.routes import Route
from scoreline.server.watchers import Brief, PostponedError
from scoreline.settings import Settings

# A longer answer is sent in pieces of this size.
_PIECE = 2**18
# Within these, a request takes a few milliseconds.
_SMALL_LIMITS = {
    "max_json_values": 200,
    "max_work": 300_000,
    "max_answer_values": 20_000,
    "max_cells": 40_000,
}
# A report is a document to look at: it may style itself and hold pictures, and nothing more.
_REPORT_HEADERS = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:"}


class PlainRoute(routing.Route):
    """An endpoint validates its own query and body, so FastAPI's kind of route would only add time."""

    def matches(self, scope: Scope) -> tuple[routing.Match, Scope]:
        match, found = super().matches(scope)
        # Telemetry and the answer to a wrong method read it.
        found["route"] = self
        return match, found


class Endpoint:
    def __init__(self, route: Route, settings: Settings, admission: Admission) -> None:
        self._route, self._settings, self._admission = route, settings, admission
        self._small_limits = settings.model_copy(
            update={name: min(limit, getattr(settings, name)) for name, limit in _SMALL_LIMITS.items()}
        )

    async def handle(self, request: Request) -> Response:
        try:
            return await self._serve(request)
        except InputError as error:
            # Its frames refer back to it, and that cycle would keep the body long after its grant ended.
            return error_response(error.with_traceback(None))
        except MemoryError:
            return error_response(overloaded("MAX_MEMORY_BYTES"))
        except asyncio.CancelledError:
            # Only the shutdown deadline cancels a request. A 503 lets the caller try another replica.
            return error_response(unavailable("The server is shutting down."))

    async def _serve(self, request: Request) -> Response:
        route, settings, admission = self._route, self._settings, self._admission
        require_key(request, settings)
        pairs = request.query_params.multi_items() if request.scope["query_string"] else ()
        with fields_in("query"):
            query = validate_query(route.query, pairs, settings)
        if route.body == "json":
            require_json(request)
        gzipped = is_gzipped(request)
        admission.check_room(announced_size(request, settings))
        share = Share(admission.memory)
        try:
            with admission.holding(share) as claim:
                body = b"" if route.body is None else await receive_body(request, settings, claim)
                response = await self._compute(request, query, body, gzipped, share)
        finally:
            share.resize(0)
        return response if len(response.body) <= _PIECE else _LongAnswer(response, share)

    async def _compute(
        self, request: Request, query: Model, body: bytes, gzipped: bool, share: Share
    ) -> Response:
        plain = self._route.body != "file" and getattr(query, "format", "json") in ("json", "text")
        if plain and not gzipped and len(body) <= SMALL_BODY:
            response = await self._admission.run_small(partial(self._if_small, query, body))
            if response is not None:
                return response
        work = partial(self._in_full, query, body, gzipped, request.headers.get("content-type", ""))
        return await self._admission.run_large(work, share, request.receive)

    def _if_small(self, query: Model, body: bytes) -> Response | None:
        """Tight limits prove that a request is small before its work is done. A watcher catches the rest."""
        try:
            with watching(Brief()):
                return _answer(self._route, query, body, "", self._small_limits)
        except PostponedError:
            return None
        except InputError as error:
            self._admission.memory.leave_behind(len(body))
            over_limit = any(problem.kind == "limit_exceeded" for problem in (error, *error.others))
            return None if over_limit else error_response(error)

    def _in_full(self, query: Model, body: bytes, gzipped: bool, content_type: str) -> Response:
        try:
            content = gunzip(body, self._settings) if gzipped else body
            return _answer(self._route, query, content, content_type, self._settings)
        except InputError as error:
            return error_response(error)


class _LongAnswer(Response):
    """It counts as memory until it has left. Sent whole, it would be copied into the connection's buffer."""

    def __init__(self, response: Response, share: Share) -> None:
        super().__init__(response.body, response.status_code, response.headers)
        self._share = share

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._share.resize(len(self.body))
        try:
            await send(
                {"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers}
            )
            for start in range(0, len(self.body), _PIECE):
                more = start + _PIECE < len(self.body)
                await send(
                    {
                        "type": "http.response.body",
                        "body": self.body[start : start + _PIECE],
                        "more_body": more,
                    }
                )
        finally:
            self._share.resize(0)


def _answer(route: Route, query: Model, body: bytes, content_type: str, settings: Settings) -> Response:
    reply = route.reply(query, body, content_type, settings)
    headers = _REPORT_HEADERS if reply.media_type in ("text/html", "image/svg+xml") else None
    return Response(reply.content, reply.status, headers, reply.media_type)
