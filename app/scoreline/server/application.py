"""The application factory."""

from functools import cache

from fastapi import FastAPI
from starlette.exceptions import HTTPException

from scoreline.runtime import tune_for_serving
from scoreline.server.access import CrossOrigin
from scoreline.server.admission import Admission
from scoreline.server.capacity import DataLimit
from scoreline.server.dispatch import Endpoint, PlainRoute
from scoreline.server.errors import on_http_error
from scoreline.server.openapi import build_openapi
from scoreline.server.prefix import PathPrefix
from scoreline.server.routes import ROUTES
from scoreline.server.service import add_service_routes
from scoreline.server.telemetry import Meters, Telemetry
from scoreline.settings import Settings, load_settings


def create_app(settings: Settings | None = None) -> FastAPI:
    settings = settings or load_settings()
    root_path = settings.root_path.rstrip("/")
    app = FastAPI(
        openapi_url=None,
        redirect_slashes=False,
        exception_handlers={HTTPException: on_http_error},
        # FastAPI's own telemetry would record query strings, which hold request data.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.openapi = cache(lambda: build_openapi(root_path))  # type: ignore[method-assign]
    admission, meters = Admission(settings), Meters()
    app.state.memory = admission.memory
    for route in ROUTES:
        handle = Endpoint(route, settings, admission).handle
        app.router.routes.append(PlainRoute(route.path, handle, methods=[route.method]))
    add_service_routes(app, meters)
    if root_path:
        app.add_middleware(PathPrefix, prefix=root_path)
    if settings.cors_origins:
        app.add_middleware(CrossOrigin, origins=settings.cors_origins)
    app.add_middleware(Telemetry, meters=meters)
    return app


def create_worker() -> FastAPI:
    """The application in a process of its own, which may therefore be tuned for it."""
    settings = load_settings()
    app = create_app(settings)
    tune_for_serving()
    app.state.memory.enforce(DataLimit(settings))
    return app
