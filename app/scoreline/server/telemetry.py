"""A request id, a log line and Prometheus metrics for every request. None of them holds request data."""

import logging
import os
import re
import secrets
import time

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
    multiprocess,
)
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from scoreline.server.errors import HttpError, error_response

log = logging.getLogger("scoreline")

_METHODS = frozenset({"GET", "HEAD", "POST", "OPTIONS"})
_SAFE_ID = re.compile(rb"[A-Za-z0-9._-]{1,64}")
_QUIET_ROUTES = frozenset({"/healthz", "/readyz", "/metrics"})
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Meters:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self.requests = Counter(
            "scoreline_requests", "Requests answered.", ["method", "route", "status"], registry=registry
        )
        self.seconds = Histogram(
            "scoreline_request_duration_seconds",
            "Time to answer.",
            ["route"],
            buckets=_BUCKETS,
            registry=registry,
        )
        self.received = Counter(
            "scoreline_request_bytes", "Bytes of bodies received.", ["route"], registry=registry
        )
        ProcessCollector(registry=registry)

    def exposition(self) -> bytes:
        if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
            return generate_latest(self._registry)
        # Each worker writes its own files; whichever is asked adds them all up.
        everyone = CollectorRegistry()
        multiprocess.MultiProcessCollector(everyone)  # type: ignore[no-untyped-call]
        return generate_latest(everyone)


class Telemetry:
    """The outermost layer, so it also turns an unexpected exception into the error shape."""

    def __init__(self, app: ASGIApp, meters: Meters) -> None:
        self._app, self._meters = app, meters

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        offered = next((value for name, value in scope["headers"] if name == b"x-request-id"), b"")
        request_id = offered if _SAFE_ID.fullmatch(offered) else secrets.token_hex(8).encode()
        started, status, received = time.perf_counter(), 0, 0

        async def counting_receive() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            return message

        async def marking_send(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                extra = [(b"x-request-id", request_id), (b"x-content-type-options", b"nosniff")]
                message["headers"] = [*message.get("headers", ()), *extra]
            await send(message)

        try:
            await self._app(scope, counting_receive, marking_send)
        except Exception:
            log.exception("unexpected error", extra={"fields": {"request_id": request_id.decode()}})
            if not status:
                cause = "Scoreline failed on this request. Please report it, with the X-Request-ID header."
                await error_response(HttpError((), cause, "internal_error"))(scope, receive, marking_send)
        self._record(scope, request_id.decode(), status, time.perf_counter() - started, received)

    def _record(self, scope: Scope, request_id: str, status: int, seconds: float, received: int) -> None:
        # The route's pattern, never the path or the query: those are the caller's text, and unbounded.
        route = getattr(scope.get("route"), "path", "other")
        method = scope["method"] if scope["method"] in _METHODS else "other"
        self._meters.requests.labels(method, route, status).inc()
        self._meters.seconds.labels(route).observe(seconds)
        self._meters.received.labels(route).inc(received)
        fields = {
            "request_id": request_id,
            "method": method,
            "route": route,
            "status": status,
            "duration_ms": round(seconds * 1000, 2),
            "request_bytes": received,
        }
        log.log(
            logging.DEBUG if route in _QUIET_ROUTES else logging.INFO, "request", extra={"fields": fields}
        )
