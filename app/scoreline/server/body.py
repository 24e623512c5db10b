"""Receiving a body within the limits of size and time, and unwrapping it."""

import asyncio
import io
from collections.abc import Callable
from typing import Any

from fastapi import Request
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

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


async def receive_body(request: Request, settings: Settings, claim: Callable[[int], None]) -> bytes:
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
                claim(len(chunk))
                body.write(chunk)
                if not message.get("more_body"):
                    return body.getvalue()
    except TimeoutError:
        name = "UPLOAD_TIMEOUT" if loop.time() >= deadline - 0.01 else "STALL_TIMEOUT"
        cause = f"The upload stalled or took too long (SCORELINE_{name}). Send it again."
        raise InputError((), cause, "timeout") from None


def uploaded_file(body: bytes, content_type: str) -> bytes:
    """The field `file` of a form, or else the body itself. Nothing touches the disk."""
    kind, parameters = parse_options_header(content_type)
    if kind.lower() != b"multipart/form-data":
        return body
    form = _Form()
    try:
        parser = MultipartParser(parameters.get(b"boundary", b""), form.callbacks)
        # In slices, so that other threads get the interpreter between them.
        for start in range(0, len(body), 2**20):
            parser.write(body[start : start + 2**20])
    except FormParserError:
        form.complete = False
    if not form.complete or not form.parts:
        message = "The form is cut short or malformed. With curl, send it as -F file=@predictions.csv."
        raise InputError((), message, "multipart_invalid")
    return form.file.getvalue()


class _Form:
    def __init__(self) -> None:
        self.file, self.parts, self.complete = io.BytesIO(), 0, False
        self._header, self._name = b"", b""
        self.callbacks: Any = {
            "on_header_value": self._on_header_value,
            "on_header_end": self._on_header_end,
            "on_headers_finished": self._on_headers_finished,
            "on_part_data": lambda data, start, end: self.file.write(data[start:end]),
            "on_end": lambda: setattr(self, "complete", True),
        }

    def _on_header_value(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _on_header_end(self) -> None:
        value, parameters = parse_options_header(self._header)
        if value.lower() == b"form-data":
            self._name = parameters.get(b"name", b"")
        self._header = b""

    def _on_headers_finished(self) -> None:
        self.parts += 1
        if self._name != b"file" or self.parts > 1:
            name = self._name.decode(errors="replace")
            message = (
                f"The form takes one field, `file`, and also has {quote(name)}. Options go in the query."
            )
            raise InputError((name,), message, "unknown_field")
        self._name = b""
