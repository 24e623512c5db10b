"""One request and its response, as the messages of ASGI, which is the protocol of uvicorn."""

import asyncio
import time
from collections.abc import Coroutine
from contextlib import suppress

from starlette.types import Receive, Scope, Send

from scoreline.errors import InputError
from scoreline.server.responses import Response
from scoreline.settings import Settings

# A long answer is sent in pieces of this size. Sent whole, it would be copied into the connection's buffer.
_PIECE = 2**18
# The longest silence of a refused client that is still sending. nginx's lingering close waits as long.
_PATIENCE_SECONDS = 5


class Exchange:
    def __init__(self, scope: Scope, receive: Receive, send: Send, settings: Settings) -> None:
        self._receive, self._send, self._settings = receive, send, settings
        self.method: str = scope["method"]
        self.path: str = scope["path"]
        self.query: str = scope["query_string"].decode("latin-1")
        # The names are in lower case. Of a repeated header, the first counts.
        self.headers: dict[str, str] = {
            name.decode("latin-1"): value.decode("latin-1") for name, value in reversed(scope["headers"])
        }
        self.started, self.received, self._asked = time.perf_counter(), 0, False
        # Whether more of the body is to come.
        self.is_sending = "content-length" in self.headers or "transfer-encoding" in self.headers

    async def receive(self) -> bytes:
        """The next piece of the body."""
        stall, left = self._settings.stall_timeout, self._time_left()
        # If this wait is given up, the client has stalled, and nothing more will come.
        self._asked, self.is_sending = True, False
        try:
            async with asyncio.timeout(min(stall, left)):
                message = await self._receive()
        except TimeoutError:
            name = "STALL_TIMEOUT" if stall < left else "UPLOAD_TIMEOUT"
            cause = f"The upload stalled or took too long (SCORELINE_{name}). Send it again."
            raise InputError((), cause, "timeout") from None
        if message["type"] != "http.request":
            raise InputError((), "The client left before the body was complete.", "disconnected")
        piece: bytes = message.get("body", b"")
        self.is_sending, self.received = message.get("more_body", False), self.received + len(piece)
        return piece

    def _time_left(self) -> float:
        return self.started + self._settings.upload_timeout - time.perf_counter()

    async def while_connected(self, work: Coroutine[None, None, Response]) -> Response:
        """The result of the work, which is cancelled as soon as the client leaves."""
        working, leaving = asyncio.create_task(work), asyncio.create_task(self._until_the_client_leaves())
        try:
            await asyncio.wait((working, leaving), return_when=asyncio.FIRST_COMPLETED)
            if working.done():
                return working.result()
            raise InputError((), "The client left before its answer was ready.", "disconnected")
        finally:
            working.cancel()
            leaving.cancel()

    async def _until_the_client_leaves(self) -> None:
        while (message := await self._receive())["type"] != "http.disconnect":
            self.is_sending = message.get("more_body", False)

    async def send(self, response: Response) -> None:
        body, headers = response.body, response.headers | {"content-length": str(len(response.body))}
        if "expect" in self.headers and not self._asked:
            # This client may keep its body back, and its next request would be read as that body.
            headers["connection"] = "close"
        encoded = [(name.encode(), value.encode("latin-1")) for name, value in headers.items()]
        await self._send({"type": "http.response.start", "status": response.status, "headers": encoded})
        for start in range(0, max(len(body), 1), _PIECE):
            piece, more = body[start : start + _PIECE], start + _PIECE < len(body) or self.is_sending
            await self._send({"type": "http.response.body", "body": piece, "more_body": more})

    async def finish(self) -> None:
        """Ends a response that was sent early, once the rest of the request's body has been thrown away.

        Closing a socket with unread bytes resets it, and the reset overtakes the answer (RFC 9112, 9.6).
        """
        if not self.is_sending:
            return
        # Only shutdown cancels a request, and the answer has been sent.
        with suppress(TimeoutError, asyncio.CancelledError):
            while self.is_sending:
                async with asyncio.timeout(min(_PATIENCE_SECONDS, self._time_left())):
                    self.is_sending = (await self._receive()).get("more_body", False)
        await self._send({"type": "http.response.body"})
