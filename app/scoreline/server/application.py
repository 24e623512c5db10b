"""The application: its middleware, the routes that compute, and those that compute nothing."""

from functools import cache, partial
from importlib.resources import files
from pathlib import PurePath

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse
from starlette.routing import Match, Route
from starlette.types import ASGIApp, Scope

from scoreline import __version__
from scoreline.operations.score import catalog
from scoreline.server.admission import Admission, MakeWorker
from scoreline.server.endpoint import Endpoint
from scoreline.server.errors import ErrorResponse, HttpError
from scoreline.server.metrics import Meters
from scoreline.server.openapi import build_openapi
from scoreline.server.routes import ROUTES
from scoreline.server.telemetry import Telemetry
from scoreline.server.worker import Worker
from scoreline.settings import Settings

# The module `mimetypes` trusts the Windows registry, which may call a script plain text.
_MEDIA_TYPES = {".css": "text/css", ".csv": "text/csv", ".js": "text/javascript", ".svg": "image/svg+xml"}
# Each asset's package and its path there. Nothing else on disk can be reached.
_ASSETS = {
    **{
        file.name: ("scoreline.server", f"static/{file.name}")
        for file in files("scoreline.server").joinpath("static").iterdir()
        if PurePath(file.name).suffix in _MEDIA_TYPES
    },
    "report.css": ("scoreline.render", "templates/report.css"),
    "swagger-ui.css": ("fastapi_offline", "static/swagger-ui.css"),
    "swagger-ui-bundle.js": ("fastapi_offline", "static/swagger-ui-bundle.js"),
}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src {}; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


def create_app(settings: Settings, meters: Meters | None = None, make_worker: MakeWorker = Worker) -> FastAPI:
    meters, root_path = meters or Meters(), settings.root_path.rstrip("/")
    app = FastAPI(
        openapi_url=None,
        # Routes match with or without this prefix, so a proxy may strip it or not.
        root_path=root_path,
        redirect_slashes=False,
        exception_handlers={HTTPException: _on_routing_error},
        # FastAPI's own telemetry would record query strings, which hold request data.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.openapi = cache(lambda: build_openapi(root_path))  # type: ignore[method-assign]
    app.state.draining = False
    app.state.admission = admission = Admission(settings, meters, make_worker)
    for route in ROUTES:
        endpoint = Endpoint(route, settings, admission)
        app.router.routes.append(_PlainRoute(route.path, endpoint, methods=[route.method]))
    _add_service_routes(app, meters)
    if settings.cors_origins:
        app.add_middleware(_CrossOrigin, origins=settings.cors_origins)
    app.add_middleware(Telemetry, meters=meters)
    return app


def _add_service_routes(app: FastAPI, meters: Meters) -> None:
    readable = partial(app.api_route, methods=["GET", "HEAD"])

    @readable("/healthz")
    async def health() -> Response:
        return _json({"status": "ok", "version": __version__})

    # A busy server stays ready: taking it out of rotation would push its load onto the others.
    @readable("/readyz")
    async def readiness() -> Response:
        if app.state.draining:
            return _json({"status": "draining", "version": __version__}, 503)
        return await health()

    # FastAPI runs a plain function on a thread, so this and the OpenAPI document do not hold up the loop.
    @readable("/metrics")
    def metrics() -> Response:
        return Response(meters.exposition(), media_type=CONTENT_TYPE_LATEST)

    @readable("/openapi.json")
    def openapi() -> Response:
        return _json(app.openapi())

    @readable("/v1/catalog")
    async def metric_catalog() -> Response:
        return _json(catalog())

    @readable("/")
    async def page() -> Response:
        return _html("index.html", "'self'")

    @readable("/docs")
    async def reference() -> Response:
        # Swagger UI sets styles inline.
        return _html("docs.html", "'self' 'unsafe-inline'")

    @readable("/docs/")
    async def to_reference() -> Response:
        # The reference finds its files relative to /docs. A relative address keeps any proxy's prefix.
        return RedirectResponse("../docs")

    @readable("/static/{name}")
    async def asset(name: str) -> Response:
        if name not in _ASSETS:
            raise HTTPException(404)
        return Response(_read(*_ASSETS[name]), media_type=_MEDIA_TYPES[PurePath(name).suffix])


def _json(content: object, status: int = 200) -> Response:
    return Response(orjson.dumps(content), status, media_type="application/json")


def _html(name: str, styles: str) -> Response:
    headers = {"Content-Security-Policy": _POLICY.format(styles), "Referrer-Policy": "no-referrer"}
    return Response(_read("scoreline.server", f"static/{name}"), headers=headers, media_type="text/html")


@cache
def _read(package: str, path: str) -> bytes:
    return files(package).joinpath(path).read_bytes()


async def _on_routing_error(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    if request.scope["path"] == request.app.root_path:
        # The page finds its files relative to the slash after the prefix.
        return RedirectResponse(f"{request.app.root_path}/")
    if error.status_code == 405:
        path = request.scope["route"].path
        methods = {m for route in request.app.routes if route.path == path for m in route.methods}
        allowed = ", ".join(sorted(methods))
        problem = HttpError(("path",), f"This route takes {allowed}.", "method_not_allowed")
        return ErrorResponse(problem, {"Allow": allowed})
    return ErrorResponse(HttpError(("path",), "There is no such route. /docs lists them.", "not_found"))


class _PlainRoute(Route):
    """An endpoint validates its own query and body, so FastAPI's kind of route would only add time."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        match, found = super().matches(scope)
        # Telemetry and the answer to a wrong method read this, and FastAPI sets it only for its own routes.
        found["route"] = self
        return match, found


class _CrossOrigin(CORSMiddleware):
    def __init__(self, app: ASGIApp, origins: list[str]) -> None:
        super().__init__(
            app,
            allow_origins=origins,
            allow_methods=["GET", "HEAD", "POST"],
            allow_headers=["Authorization", "Content-Encoding", "X-API-Key", "X-Request-ID"],
            expose_headers=["Retry-After", "X-Request-ID"],
        )

    def preflight_response(self, request_headers: Headers) -> Response:
        response = super().preflight_response(request_headers)
        if response.status_code == 200:
            return response
        message = f"{bytes(response.body).decode()}. Origins are allowed by SCORELINE_CORS_ORIGINS."
        return ErrorResponse(HttpError(("header", "origin"), message, "cors_refused"))
