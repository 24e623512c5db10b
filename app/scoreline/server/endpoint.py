"""A request that computes, from top to bottom: key, headers, query, body, work and answer."""

import gc
import hashlib
import hmac
import re
from functools import partial
from urllib.parse import parse_qsl

from scoreline.errors import quote
from scoreline.server.admission import SMALL_BODY, Admission
from scoreline.server.exchange import Exchange
from scoreline.server.responses import HttpError, Response
from scoreline.server.routes import Job, OperationRoute, Route, answer
from scoreline.settings import Settings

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
# Beside JSON's own type: no type at all, curl's default, and the default of a browser's fetch.
_READ_AS_JSON = ("", "application/json", "application/x-www-form-urlencoded", "text/plain")
# An offer of gzip, unless its quality is 0.
_GZIP_OFFER = re.compile(r"\bgzip\b(?! *; *q=0(?:\.0*)? *(?:,|$))", re.IGNORECASE)
_TOO_LARGE = "Compress it with gzip, or score it in pieces with /summarize and /merge."


class Endpoint:
    """Answers the requests of one route."""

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

    async def __call__(self, exchange: Exchange) -> Response:
        job, body = self._read_head(exchange), list[bytes]()
        try:
            if self._route.body is not None:
                await self._receive_body(exchange, body)
            if response := await self._if_small(job, body):
                return response
            # A client that leaves gives up its place in the queue, or has its worker killed.
            return await exchange.while_connected(self._admission.run_large(job, body))
        finally:
            self._admission.hold(-sum(map(len, body)))
            body.clear()

    def _read_head(self, exchange: Exchange) -> Job:
        """Refuses what it can before the body is received."""
        route, settings, headers = self._route, self._settings, exchange.headers
        if settings.api_key is not None:
            _require_key(headers, settings.api_key.get_secret_value())
        query = parse_qsl(exchange.query, keep_blank_values=True) if exchange.query else []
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

    async def _receive_body(self, exchange: Exchange, body: list[bytes]) -> None:
        """Adds the pieces to `body`. Bytes count when they arrive, so announcing a size locks nobody out."""
        while exchange.is_sending:
            piece = await exchange.receive()
            self._settings.check("max_body_bytes", exchange.received, (), _TOO_LARGE)
            self._admission.check_room(exchange.received, len(piece))
            self._admission.hold(len(piece))
            # A body that arrives byte by byte must not take a Python object for each byte.
            body.append(body.pop() + piece if body and len(body[-1]) < 4096 else piece)

    async def _if_small(self, job: Job, body: list[bytes]) -> Response | None:
        """Tries the request on the event loop. Limits are checked before work, so a large one fails fast."""
        size, drawn = sum(map(len, body)), dict(job.query).get("format", "json") not in _QUICK_FORMATS
        if size > self._small_body or job.gzipped or drawn:
            return None
        content = b"".join(body)
        if any(field in content for field in self._costly_fields):
            return None
        response = await self._admission.run_small(partial(answer, job, [content], self._small_limits))
        if not response.kinds:
            return response
        # An error's frames form cycles that hold the body, and the collector counts objects, not bytes.
        gc.collect(0)
        return None if "limit_exceeded" in response.kinds else response


def _require_key(headers: dict[str, str], key: str) -> None:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    offered = token.strip() if scheme.lower() == "bearer" else "", headers.get("x-api-key", "")
    # Digests are of one length, so the comparison's time tells nothing of the key, not even its size.
    digests = (hashlib.sha256(each.encode("latin-1")).digest() for each in offered)
    if not any(hmac.compare_digest(each, hashlib.sha256(key.encode()).digest()) for each in digests):
        message = (
            "The API key is missing or wrong. Send it as `Authorization: Bearer KEY` or `X-API-Key: KEY`."
        )
        raise HttpError(("header", "authorization"), message, "unauthorized")
