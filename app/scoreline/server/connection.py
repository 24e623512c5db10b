"""One client's connection, with what uvicorn's own connection lacks.

It declines an upgrade, and gives up on a client that stalls. It extends uvicorn's internals, and is the
reason why uvicorn is held to one minor version.
"""

import asyncio
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle

from scoreline.server.responses import HttpError, refusal
from scoreline.settings import MIB, Settings

# httptools sets no limit of its own. It allows a URL 64 kB.
_MAX_HEAD_BYTES = MIB


class Connection(HttpToolsProtocol):
    _running: RequestResponseCycle | None = None
    _head_timer: asyncio.TimerHandle | None = None
    _answer_timer: asyncio.TimerHandle | None = None
    _answer_deadline: float | None = None
    _head_bytes = 0

    def __init__(self, settings: Settings, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._settings = settings

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # With no buffer allowed, any unsent byte calls `pause_writing`, which starts the answer's timer.
        transport.set_write_buffer_limits(0)
        self._await_head()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        for timer in (self._head_timer, self._answer_timer, self.timeout_keep_alive_task):
            if timer:
                timer.cancel()
        # uvicorn tells only the last of several pipelined requests, which is not the one at work.
        if self._running and not self._running.response_complete:
            self._running.disconnected = True
            self._running.message_event.set()

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        size, cycle = len(data), self.cycle
        try:
            while data:
                data = self._parse(data)
        except httptools.HttpParserError:
            self._refuse("This is not an HTTP/1.1 request.", "http_invalid")
            return
        if self.cycle is cycle and (cycle is None or not cycle.more_body or cycle.response_complete):
            self._head_bytes += size
            if self._head_bytes > _MAX_HEAD_BYTES:
                self._refuse(f"The headers are over {_MAX_HEAD_BYTES} bytes.", "http_invalid")
            elif cycle is None or cycle.response_complete:
                self._await_head()

    def _parse(self, data: bytes) -> bytes:
        """Returns what has to be parsed again.

        httptools skips the body of a request that offers an upgrade, as Java and `curl --http2` do. So a
        fresh parser gets that request without the offer. h11 would do too, but slows every request.
        """
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            method, version = self.parser.get_method(), self.parser.get_http_version().encode()
            if method == b"CONNECT":
                raise httptools.HttpParserError from None
            lines = [b"%s: %s\r\n" % header for header in self.headers if header[0] != b"upgrade"]
            self.parser = httptools.HttpRequestParser(self)
            self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
            head = b"%s %s HTTP/%s\r\n%s\r\n" % (method, self.url, version, b"".join(lines))
            return head + data[upgrade.args[0] :]
        return b""

    def on_headers_complete(self) -> None:
        if self.parser.should_upgrade():
            return
        if self._head_timer:
            self._head_timer.cancel()
        self._head_timer, self._head_bytes = None, 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if self.cycle.body or self.cycle.response_complete:
            super().on_body(body)
            return
        # uvicorn would copy each piece into a buffer and out again, which slows a large request.
        self.cycle.body = body  # type: ignore[assignment]
        # With nothing to add, this only wakes the reader and applies flow control.
        super().on_body(b"")

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._running, self._answer_deadline = cycle, None
        super()._start_asgi_task(cycle, app)

    def _await_head(self) -> None:
        """Times the whole head. If each byte restarted the timer, a slow client could stay for ever."""
        if self._head_timer is None:
            cause = "The headers stalled (SCORELINE_STALL_TIMEOUT). Send the request again."
            self._head_timer = self.loop.call_later(
                self._settings.stall_timeout, self._refuse, cause, "timeout"
            )

    def _refuse(self, cause: str, kind: str) -> None:
        # A client that has sent nothing, or is being answered, would take this for another request's answer.
        answering = self._running and self._running.response_started and not self._running.response_complete
        if (kind != "timeout" or self._head_bytes) and not answering and not self.transport.is_closing():
            response = refusal(HttpError(("header",), cause, kind))
            head = b"content-type: application/json\r\ncontent-length: %d\r\nconnection: close\r\n\r\n"
            self.transport.write(STATUS_LINE[response.status] + head % len(response.body) + response.body)
        self.transport.close()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._answer_deadline = self._answer_deadline or self.loop.time() + self._settings.upload_timeout
        self._await_reader(None)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._answer_timer:
            self._answer_timer.cancel()

    def _await_reader(self, unsent_before: int | None) -> None:
        """Drops a client that has stopped reading its answer, or that takes longer than an upload may."""
        unsent = self.transport.get_write_buffer_size()
        late = self._answer_deadline is not None and self.loop.time() > self._answer_deadline
        if late or unsent == unsent_before:
            self.transport.abort()
        else:
            self._answer_timer = self.loop.call_later(
                self._settings.stall_timeout, self._await_reader, unsent
            )
