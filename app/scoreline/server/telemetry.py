"""A request id, a log line and a count for every request. None of them holds request data."""

import logging
import re
import secrets
import time
from datetime import UTC, datetime
from typing import Any

import orjson
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from scoreline.server.errors import ErrorResponse, HttpError, UnexpectedError
from scoreline.server.metrics import METHODS, Meters

log = logging.getLogger("scoreline")

_SAFE_ID = re.compile(rb"[A-Za-z0-9._-]{1,64}")
_QUIET_ROUTES = frozenset({"/healthz", "/readyz", "/metrics"})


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
                await ErrorResponse(HttpError((), cause, "internal_error"))(scope, receive, marking_send)
        self._record(scope, request_id.decode(), status, time.perf_counter() - started, received)

    def _record(self, scope: Scope, request_id: str, status: int, seconds: float, received: int) -> None:
        # The route's pattern, never the path or the query: those are the caller's text, and unbounded.
        route = getattr(scope.get("route"), "path", "other")
        method = scope["method"] if scope["method"] in METHODS else "other"
        self._meters.record(method, route, status, seconds, received)
        fields = {
            "request_id": request_id,
            "method": method,
            "route": route,
            "status": status,
            "duration_ms": round(seconds * 1000, 2),
            "request_bytes": received,
        }
        if "error_type" in scope:
            fields["error_type"] = scope["error_type"]
        log.log(
            logging.DEBUG if route in _QUIET_ROUTES else logging.INFO, "request", extra={"fields": fields}
        )


class JsonFormatter(logging.Formatter):
    """Writes one JSON object per line."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[1]:
            error = UnexpectedError.of(record.exc_info[1])
            line["exception"], line["traceback"] = error.name, error.frames
        return orjson.dumps(line).decode()


def log_config(level: str) -> dict[str, Any]:
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"json": {"()": JsonFormatter}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {
            "scoreline": {"level": level.upper()},
            "uvicorn.error": {"level": "ERROR" if level == "error" else "INFO"},
            # These quote the bytes they stumble on.
            "python_multipart": {"level": "CRITICAL"},
            "matplotlib": {"level": "CRITICAL"},
        },
    }
