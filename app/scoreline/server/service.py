"""The routes that compute nothing: probes, telemetry, the catalog, the page and the reference."""

import mimetypes
from functools import cache, partial
from importlib.resources import files

import orjson
from fastapi import FastAPI, Response
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException

from scoreline import __version__
from scoreline.operations.catalog import catalog
from scoreline.server.telemetry import Meters

# Each asset's package and its path there. Nothing else on disk can be reached.
_ASSETS = {
    **{
        file.name: ("scoreline.server", f"static/{file.name}")
        for file in files("scoreline.server").joinpath("static").iterdir()
        if not file.name.endswith(".html")
    },
    "report.css": ("scoreline.render", "templates/report.css"),
    "swagger-ui.css": ("fastapi_offline", "static/swagger-ui.css"),
    "swagger-ui-bundle.js": ("fastapi_offline", "static/swagger-ui-bundle.js"),
}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src {}; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


def _json(content: object) -> Response:
    return Response(orjson.dumps(content), media_type="application/json")


@cache
def _read(package: str, path: str) -> bytes:
    return files(package).joinpath(path).read_bytes()


def _html(name: str, styles: str) -> Response:
    headers = {"Content-Security-Policy": _POLICY.format(styles), "Referrer-Policy": "no-referrer"}
    return Response(_read("scoreline.server", f"static/{name}"), headers=headers, media_type="text/html")


def add_service_routes(app: FastAPI, meters: Meters) -> None:
    readable = partial(app.api_route, methods=["GET", "HEAD"])

    # A busy server stays ready: taking it out of rotation would push its load onto the others.
    @readable("/healthz")
    @readable("/readyz")
    async def probe() -> Response:
        return _json({"status": "ok", "version": __version__})

    @readable("/metrics")
    async def metrics() -> Response:
        return Response(meters.exposition(), media_type=CONTENT_TYPE_LATEST)

    @readable("/v1/catalog")
    async def metric_catalog() -> Response:
        return _json(catalog())

    @readable("/openapi.json")
    def openapi() -> Response:
        return _json(app.openapi())

    @readable("/")
    async def page() -> Response:
        return _html("index.html", "'self'")

    @readable("/docs")
    async def reference() -> Response:
        # Swagger UI sets styles inline.
        return _html("docs.html", "'self' 'unsafe-inline'")

    @readable("/static/{name}")
    async def asset(name: str) -> Response:
        if name not in _ASSETS:
            raise HTTPException(404)
        return Response(_read(*_ASSETS[name]), media_type=mimetypes.guess_type(name)[0])
