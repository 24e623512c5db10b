"""A request that computes, from top to bottom: key, headers, query, body, work and answer."""

import asyncio
import gc
import hashlib
import hmac
import re
from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from scoreline.errors import InputError, quote
from scoreline.server.admission import SMALL_BODY, Admission
from scoreline.server.errors import ErrorResponse, HttpError, overloaded, unavailable
from scoreline.server.routes import Job, OperationRoute, Route, answer
from scoreline.server.worker import WorkerDiedError
from scoreline.settings import MIB, Settings

# A request is small if its operation is listed here, its JSON body has at most this many bytes and none of
# these fields, and it keeps within the limits below. Most small requests take a few milliseconds, and the
# largest about a tenth of a second. Clusters multiply the work, and a tuned threshold resamples.
_ONE_MODEL = SMALL_BODY, (b'"cluster_id"',)
_SEVERAL_MODELS = 2**13, (b'"cluster_id"', b'"at"', b"cost")
_SMALL_BODIES = {
    "score": _ONE_MODEL,
    "summarize": _ONE_MODEL,
    "merge": _ONE_MODEL,
    "threshold": _ONE_MODEL,
    "compare": _SEVERAL_MODELS,
    "gate": _SEVERAL_MODELS,
}
_SMALL_LIMITS = {
    "max_json_values": 200,
    "max_cells": 40_000,
    "max_classes": 20,
    "max_slices": 2,
    "max_models": 3,
    "max_checks": 8,
    "max_bootstrap": 0,
    "max_answer_values": 20_000,
}
_QUICK_FORMATS = ("json", "text", "csv", "prometheus")
# A binary report may have more slices. Other requests score each slice once for every class or check.
_SLICES_OF_A_BINARY_REPORT = 8
# A long answer is sent in pieces of this size. Sent whole, it would be copied into the connection's buffer.
_PIECE = 2**18
# Beside JSON's own type: no type at all, curl's default, and the default of a browser's fetch.
_READ_AS_JSON = ("", "application/json", "application/x-www-form-urlencoded", "text/plain")
# An offer of gzip, unless its quality is 0.
_GZIP_OFFER = re.compile(r"\bgzip\b(?! *; *q=0(?:\.0*)? *(?:,|$))", re.IGNORECASE)
_TOO_LARGE = "Compress it with gzip, or score it in pieces with /summarize and /merge."
_AFTER_A_DEATH = (
    "Send the request again. If it fails again, it may need more memory than there is "
    "(SCORELINE_MAX_MEMORY_BYTES)."
)


class Endpoint:
    """The ASGI application of one route."""

    def __init__(self, route: Route, settings: Settings, admission: Admission) -> None:
        self._route, self._settings, self._admission = route, settings, admission
        self._small_body, limits = -1, _SMALL_LIMITS
        self._costly_fields: tuple[bytes, ...] = ()
        if isinstance(route, OperationRoute) and route.body != "file":
            self._small_body, self._costly_fields = _SMALL_BODIES.get(route.operation.name, (-1, ()))
            if (route.task, route.operation.name) == ("binary", "score"):
                limits = limits | {"max_slices": _SLICES_OF_A_BINARY_REPORT}
        self._small_limits = settings.model_copy(
            update={name: min(limit, getattr(settings, name)) for name, limit in limits.items()}
        )
        self._refused_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        body: list[bytes] = []
        try:
            job = self._read_head(request)
            if self._route.body is not None:
                await self._receive_body(receive, body)
            response = await self._if_small(job, body) or await self._in_a_worker(job, body, receive)
        except InputError as error:
            response = ErrorResponse(error)
        except WorkerDiedError as death:
            response = ErrorResponse(HttpError((), f"{death} {_AFTER_A_DEATH}", "worker_died"))
        except MemoryError:
            response = ErrorResponse(overloaded("MAX_MEMORY_BYTES"))
        except asyncio.CancelledError:
            # Only the shutdown deadline cancels a request. A 503 lets the caller try another replica.
            response = ErrorResponse(unavailable("The server is shutting down."))
        finally:
            self._admission.hold(-sum(map(len, body)))
            body.clear()
        if len(response.body) <= _PIECE:
            await response(scope, receive, send)
        else:
            await self._send_in_pieces(response, send)

    def _read_head(self, request: Request) -> Job:
        """Refuses what it can before the body is received."""
        route, settings, headers = self._route, self._settings, request.headers
        _require_key(request, settings)
        query = request.query_params.multi_items() if request.scope["query_string"] else []
        if query and route.body is not None:
            route.read_query(query, settings)
        content_type = headers.get("content-type", "")
        kind = content_type.partition(";")[0].strip().lower()
        if route.body == "json" and kind not in _READ_AS_JSON and not kind.endswith("+json"):
            message = f"This route takes JSON, not {quote(kind)}. Files go to /v1/{{task}}/file."
            raise HttpError(("header", "content-type"), message, "unsupported_media_type")
        encoding = headers.get("content-encoding", "").strip().lower()
        if encoding not in ("", "identity", "gzip", "x-gzip"):
            message = f"The encoding {quote(encoding)} is not supported. Use gzip, or none."
            raise HttpError(("header", "content-encoding"), message, "unsupported_media_type")
        length = headers.get("content-length", "")
        size = int(length) if length.isascii() and length.isdigit() and len(length) < 30 else 0
        settings.check("max_body_bytes", size, (), _TOO_LARGE)
        self._admission.check_room(size, size)
        accepts_gzip = bool(_GZIP_OFFER.search(headers.get("accept-encoding", "")))
        return Job(route.operation_id, query, content_type, encoding.endswith("gzip"), accepts_gzip)

    async def _receive_body(self, receive: Receive, body: list[bytes]) -> None:
        """Adds the pieces to `body`. Bytes count when they arrive, so announcing a size locks nobody out."""
        settings, now, size = self._settings, asyncio.get_running_loop().time, 0
        deadline = now() + settings.upload_timeout
        try:
            async with asyncio.timeout(None) as timer:
                while True:
                    timer.reschedule(min(deadline, now() + settings.stall_timeout))
                    message = await receive()
                    if message["type"] != "http.request":
                        raise InputError((), "The client left before the body was complete.", "disconnected")
                    piece = message.get("body", b"")
                    size += len(piece)
                    settings.check("max_body_bytes", size, (), _TOO_LARGE)
                    self._admission.check_room(size, len(piece))
                    self._admission.hold(len(piece))
                    # A body that arrives byte by byte must not take a Python object for each byte.
                    body.append(body.pop() + piece if body and len(body[-1]) < 4096 else piece)
                    if not message.get("more_body"):
                        return
        except TimeoutError:
            name = "UPLOAD_TIMEOUT" if now() >= deadline - 0.01 else "STALL_TIMEOUT"
            cause = f"The upload stalled or took too long (SCORELINE_{name}). Send it again."
            raise InputError((), cause, "timeout") from None

    async def _if_small(self, job: Job, body: list[bytes]) -> Response | None:
        """Tries the request on the event loop. Limits are checked before work, so a large one fails fast."""
        size, drawn = sum(map(len, body)), dict(job.query).get("format", "json") not in _QUICK_FORMATS
        if size > self._small_body or job.gzipped or drawn:
            return None
        content = b"".join(body)
        if any(field in content for field in self._costly_fields):
            return None
        response = await self._admission.run_small(partial(answer, job, content, self._small_limits))
        if not isinstance(response, ErrorResponse):
            return response
        # An error's frames form cycles that hold the body, and the collector counts objects, not bytes.
        self._refused_bytes += size
        if self._refused_bytes > 4 * MIB:
            self._refused_bytes = 0
            gc.collect(1)
        return None if "limit_exceeded" in response.kinds else response

    async def _in_a_worker(self, job: Job, body: list[bytes], receive: Receive) -> Response:
        """Gives up the place in the queue, or kills the worker, as soon as the client leaves."""
        work = asyncio.create_task(self._admission.run_large(job, body))
        leaving = asyncio.create_task(_until_the_client_leaves(receive))
        try:
            await asyncio.wait((work, leaving), return_when=asyncio.FIRST_COMPLETED)
            if work.done():
                return work.result()
            raise InputError((), "The client left before its answer was ready.", "disconnected")
        finally:
            work.cancel()
            leaving.cancel()

    async def _send_in_pieces(self, response: Response, send: Send) -> None:
        content = response.body
        self._admission.hold(len(content))
        try:
            head = {"status": response.status_code, "headers": response.raw_headers}
            await send({"type": "http.response.start", **head})
            for start in range(0, len(content), _PIECE):
                piece, more = content[start : start + _PIECE], start + _PIECE < len(content)
                await send({"type": "http.response.body", "body": piece, "more_body": more})
        finally:
            self._admission.hold(-len(content))


def _require_key(request: Request, settings: Settings) -> None:
    if settings.api_key is None:
        return
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    offered = token.strip() if scheme.lower() == "bearer" else "", request.headers.get("x-api-key", "")
    # Digests are of one length, so the comparison's time tells nothing of the key, not even its size.
    expected = hashlib.sha256(settings.api_key.get_secret_value().encode()).digest()
    if not any(
        hmac.compare_digest(hashlib.sha256(key.encode("latin-1")).digest(), expected) for key in offered
    ):
        message = (
            "The API key is missing or wrong. Send it as `Authorization: Bearer KEY` or `X-API-Key: KEY`."
        )
        raise HttpError(("header", "authorization"), message, "unauthorized")


async def _until_the_client_leaves(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
