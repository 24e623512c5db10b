"""What happens to every request: it gets an id and a route, is answered or refused, and is recorded."""

import asyncio
import re
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache, partial
from importlib.resources import files
from pathlib import Path

import orjson
from fastapi import FastAPI, Request
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from scoreline import __version__
from scoreline.errors import InputError
from scoreline.operations.score import catalog
from scoreline.server.admission import Admission, MakeWorker
from scoreline.server.endpoint import Endpoint
from scoreline.server.exchange import Exchange
from scoreline.server.openapi import build_openapi
from scoreline.server.responses import HttpError, Response, overloaded, refusal, respond, unavailable
from scoreline.server.routes import ROUTES
from scoreline.server.telemetry import Meters, log, record
from scoreline.server.worker import WorkerDiedError
from scoreline.settings import Settings

Handler = Callable[[Exchange], Awaitable[Response]]

_SAFE_ID = re.compile(r"[A-Za-z0-9._-]{1,64}")
_STATIC = Path(__file__).with_name("static")
# The module `mimetypes` trusts the Windows registry, which may call a script plain text.
_MEDIA_TYPES = {".css": "text/css", ".csv": "text/csv", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src {}; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_AFTER_A_DEATH = (
    "Send the request again. If it fails again, it may need more memory than there is "
    "(SCORELINE_MAX_MEMORY_BYTES)."
)
_PREFLIGHT = {
    "access-control-allow-methods": "GET, HEAD, POST",
    "access-control-allow-headers": (
        "Accept, Accept-Language, Authorization, Content-Encoding, Content-Language, Content-Type, "
        "X-API-Key, X-Request-ID"
    ),
    "access-control-max-age": "600",
}


class Application(FastAPI):
    """FastAPI finds the route. The routes read and write the bytes themselves, through an `Exchange`."""

    def __init__(self, settings: Settings, meters: Meters, make_worker: MakeWorker) -> None:
        super().__init__(
            openapi_url=None,
            redirect_slashes=False,
            exception_handlers={HTTPException: self._unrouted},  # type: ignore[dict-item]
            # FastAPI's own telemetry would record query strings, which hold request data.
            telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        )
        # Routes match with or without this prefix, so a proxy may strip it or not.
        self.root_path = settings.root_path.rstrip("/")
        self._settings, self._meters = settings, meters
        self.admission, self.draining = Admission(settings, meters, make_worker), False
        openapi = cache(lambda: orjson.dumps(build_openapi(self.root_path)))
        readable: dict[str, Handler] = {
            "/healthz": self._probe,
            "/readyz": self._probe,
            "/metrics": _on_a_thread(lambda: respond(meters.exposition(), CONTENT_TYPE_LATEST)),
            "/openapi.json": _on_a_thread(lambda: respond(openapi())),
            "/v1/catalog": _on_a_thread(lambda: respond(orjson.dumps(catalog()))),
            "/": _on_a_thread(partial(_page, "index.html", "'self'")),
            # Swagger UI sets styles inline.
            "/docs": _on_a_thread(partial(_page, "docs.html", "'self' 'unsafe-inline'")),
            # The reference finds its files relative to /docs. A relative address keeps any proxy's prefix.
            "/docs/": _on_a_thread(partial(_redirect, "../docs")),
            "/static/{name}": _asset,
        }
        # The router tries the paths in turn, so the reports come first.
        by_path: dict[str, dict[str, Handler]] = {}
        for route in ROUTES:
            by_path.setdefault(route.path, {})[route.method] = Endpoint(route, settings, self.admission)
        by_path |= {path: {"GET": handler} for path, handler in readable.items()}
        for path, handlers in by_path.items():
            self.add_route(path, _Resource(self, path, handlers), list(handlers))  # type: ignore[arg-type]

    async def serve(self, pattern: str, handler: Handler, scope: Scope, receive: Receive, send: Send) -> None:
        """`pattern` is the route's path as the log and the meters name it."""
        exchange = Exchange(scope, receive, send, self._settings)
        offered = exchange.headers.get("x-request-id", "")
        request_id = offered if _SAFE_ID.fullmatch(offered) else secrets.token_hex(8)
        response = await _answer(handler, exchange, request_id)
        response.headers |= {"x-request-id": request_id, "x-content-type-options": "nosniff"}
        if self._settings.cors_origins:
            self._share_with_origin(exchange, response.headers)
        self.admission.hold(len(response.body))
        try:
            await exchange.send(response)
        finally:
            self.admission.hold(-len(response.body))
        record(self._meters, request_id, pattern, exchange, response)
        await exchange.finish()

    async def _unrouted(self, request: Request, error: HTTPException) -> "_Resource":
        """The router found no such path, or a path that does not take this method."""
        allowed = sorted((error.headers or {}).get("Allow", "").replace(",", " ").split())
        pattern = request.scope["endpoint"].pattern if allowed else "other"
        return _Resource(self, pattern, {request.method: partial(self._refuse, ", ".join(allowed))})

    async def _refuse(self, allowed: str, exchange: Exchange) -> Response:
        asks_ahead = exchange.headers.keys() >= {"origin", "access-control-request-method"}
        if self._settings.cors_origins and exchange.method == "OPTIONS" and asks_ahead:
            if not self._allowed_origin(exchange):
                message = "This origin is not allowed. Origins are allowed by SCORELINE_CORS_ORIGINS."
                raise HttpError(("header", "origin"), message, "cors_refused")
            return Response(b"", dict(_PREFLIGHT))
        if exchange.path == self.root_path:
            # The page finds its files relative to the slash after the prefix.
            return _redirect(f"{self.root_path}/")
        if not allowed:
            raise _not_found()
        response = refusal(HttpError(("path",), f"This route takes {allowed}.", "method_not_allowed"))
        response.headers["allow"] = allowed
        return response

    def _allowed_origin(self, exchange: Exchange) -> str | None:
        origins, origin = self._settings.cors_origins, exchange.headers.get("origin")
        return "*" if "*" in origins else origin if origin in origins else None

    def _share_with_origin(self, exchange: Exchange, headers: dict[str, str]) -> None:
        headers["vary"] = f"{headers['vary']}, Origin" if "vary" in headers else "Origin"
        if origin := self._allowed_origin(exchange):
            headers["access-control-allow-origin"] = origin
            headers["access-control-expose-headers"] = "Retry-After, X-Request-ID"

    async def _probe(self, exchange: Exchange) -> Response:
        # A busy server stays ready: taking it out of rotation would push its load onto the others.
        if self.draining and exchange.path.endswith("/readyz"):
            return respond(orjson.dumps({"status": "draining", "version": __version__}), status=503)
        return respond(orjson.dumps({"status": "ok", "version": __version__}))


@dataclass
class _Resource:
    """The ASGI application of one path, with the handler of each of its methods."""

    application: Application
    pattern: str
    handlers: dict[str, Handler]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A HEAD request is answered as a GET is, and uvicorn leaves out the body.
        handler = self.handlers.get(scope["method"]) or self.handlers["GET"]
        await self.application.serve(self.pattern, handler, scope, receive, send)


async def _answer(handler: Handler, exchange: Exchange, request_id: str) -> Response:
    """Turns every failure into the error shape."""
    try:
        return await handler(exchange)
    except InputError as error:
        return refusal(error)
    except WorkerDiedError as death:
        return refusal(HttpError((), f"{death} {_AFTER_A_DEATH}", "worker_died"))
    except MemoryError:
        return refusal(overloaded("MAX_MEMORY_BYTES"))
    except asyncio.CancelledError:
        # Only the shutdown deadline cancels a request. A 503 lets the caller try another replica.
        return refusal(unavailable("The server is shutting down."))
    except Exception:
        log.exception("unexpected error", extra={"fields": {"request_id": request_id}})
        cause = "Scoreline failed on this request. Please report it, with the X-Request-ID header."
        return refusal(HttpError((), cause, "internal_error"))


def _on_a_thread(make: Callable[[], Response]) -> Handler:
    """For a response that takes a while to make or to read, and must not hold up the event loop."""
    return lambda exchange: asyncio.to_thread(make)


def _not_found() -> HttpError:
    return HttpError(("path",), "There is no such route. /docs lists them.", "not_found")


def _redirect(address: str) -> Response:
    return Response(b"", {"location": address}, 307)


def _page(name: str, styles: str) -> Response:
    response = respond((_STATIC / name).read_bytes(), "text/html")
    response.headers |= {"content-security-policy": _POLICY.format(styles), "referrer-policy": "no-referrer"}
    return response


async def _asset(exchange: Exchange) -> Response:
    if (file := _assets().get(exchange.path.rpartition("/")[2])) is None:
        raise _not_found()
    return respond(await asyncio.to_thread(file.read_bytes), _MEDIA_TYPES[file.suffix])


@cache
def _assets() -> dict[str, Path]:
    """The files under /static, by name. Nothing else on disk can be reached."""
    swagger = Path(str(files("fastapi_offline") / "static"))
    others = [swagger / "swagger-ui.css", swagger / "swagger-ui-bundle.js"]
    found = [*_STATIC.iterdir(), _STATIC.parents[1] / "render/templates/report.css", *others]
    return {file.name: file for file in found if file.suffix in _MEDIA_TYPES}
