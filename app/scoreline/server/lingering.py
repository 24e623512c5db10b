"""Letting an early refusal reach a client that reads nothing until it has sent everything."""

import asyncio
from contextlib import suppress

from starlette.types import ASGIApp, Message, Receive, Scope, Send

# The longest silence of a client that is still sending. nginx's lingering close waits as long.
_PATIENCE_SECONDS = 5


class Lingering:
    """Sends the whole answer at once, but ends it only after the rest of the body has been thrown away.

    Closing a socket with unread bytes resets it, and the reset overtakes the answer (RFC 9112, section 9.6).
    """

    def __init__(self, app: ASGIApp, seconds: float) -> None:
        self._app, self._seconds = app, seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        asked, sending, held_open = False, True, False

        async def noting_receive() -> Message:
            nonlocal asked, sending
            # If this wait is given up, the client has stalled, and there is nothing to linger for.
            asked, sending = True, False
            message = await receive()
            sending = message.get("more_body", False)
            return message

        async def holding_send(message: Message) -> None:
            nonlocal held_open
            if sending and message["type"] == "http.response.body":
                held_open, message = True, {**message, "more_body": True}
            elif not asked and any(name == b"expect" for name, _ in scope["headers"]):
                # This client may keep its body back, and its next request would be read as that body.
                message = {**message, "headers": [*message["headers"], (b"connection", b"close")]}
            await send(message)

        await self._app(scope, noting_receive, holding_send)
        if held_open:
            await self._discard_body(receive)
            await send({"type": "http.response.body"})

    async def _discard_body(self, receive: Receive) -> None:
        now = asyncio.get_running_loop().time
        deadline, sending = now() + self._seconds, True
        # Only shutdown cancels a request, and the answer has been sent.
        with suppress(TimeoutError, asyncio.CancelledError):
            while sending:
                async with asyncio.timeout_at(min(deadline, now() + _PATIENCE_SECONDS)):
                    sending = (await receive()).get("more_body", False)
