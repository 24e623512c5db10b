"""Who may call: the optional API key, and the origins that browsers may call from."""

import hashlib
import hmac

from fastapi import Request, Response
from fastapi.middleware.cors import CORSMiddleware
from starlette.datastructures import Headers
from starlette.types import ASGIApp

from scoreline.server.errors import HttpError, error_response
from scoreline.settings import Settings


def require_key(request: Request, settings: Settings) -> None:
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


class CrossOrigin(CORSMiddleware):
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
        return error_response(HttpError(("header", "origin"), message, "cors_refused"))
