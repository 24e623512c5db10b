"""The optional API key."""

import hashlib
import hmac

from fastapi import Request

from app.errors import InputError
from app.settings import Settings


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
        raise InputError(("header", "authorization"), message, "unauthorized", 401)
