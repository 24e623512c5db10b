"""Receiving a body within the limits of size and time, and unwrapping it."""

import asyncio
import io
from collections.abc import Awaitable, Callable

from fastapi import Request

from scoreline.errors import InputError, quote
from scoreline.server.errors import HttpError
from scoreline.settings import Settings

# No type at all, curl's default, and that of a browser's fetch.
_READ_AS_JSON = ("", "application/json", "application/x-www-form-urlencoded", "text/plain")
_TOO_LARGE = "Compress it with gzip, or score it in pieces with /summarize and /merge."


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def require_json(request: Request) -> None:
    kind = media_type(request)
    if kind not in _READ_AS_JSON and not kind.endswith("+json"):
        message = f"This route takes JSON, not {quote(kind)}. Files go to /v1/{{task}}/file."
        raise HttpError(("header", "content-type"), message, "unsupported_media_type")


def is_gzipped(request: Request) -> bool:
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if encoding not in ("", "identity", "gzip", "x-gzip"):
        message = f"The encoding {quote(encoding)} is not supported. Use gzip, or none."
        raise HttpError(("header", "content-encoding"), message, "unsupported_media_type")
    return encoding.endswith("gzip")


def announced_size(request: Request, settings: Settings) -> int:
    length = request.headers.get("content-length", "")
    size = int(length) if length.isascii() and length.isdigit() and len(length) < 30 else 0
    settings.check("max_body_bytes", size, (), _TOO_LARGE)
    return size


async def receive_body(
    request: Request, settings: Settings, claim: Callable[[int], Awaitable[None]]
) -> bytes:
    loop, body = asyncio.get_running_loop(), io.BytesIO()
    deadline = loop.time() + settings.upload_timeout
    try:
        async with asyncio.timeout(None) as timer:
            while True:
                timer.reschedule(min(deadline, loop.time() + settings.stall_timeout))
                message = await request.receive()
                if message["type"] != "http.request":
                    raise InputError((), "The client left before the body was complete.", "disconnected")
                chunk = message.get("body", b"")
                settings.check("max_body_bytes", body.tell() + len(chunk), (), _TOO_LARGE)
                # Waiting for memory is not the client's stall.
                timer.reschedule(None)
                await claim(len(chunk))
                body.write(chunk)
                if not message.get("more_body"):
                    return body.getvalue()
    except TimeoutError:
        name = "UPLOAD_TIMEOUT" if loop.time() >= deadline - 0.01 else "STALL_TIMEOUT"
        cause = f"The upload stalled or took too long (SCORELINE_{name}). Send it again."
        raise InputError((), cause, "timeout") from None
