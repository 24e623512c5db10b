"""Running uvicorn, in one process or several, so that it stops and recovers without delay."""

import os
import signal
import sys
import time
from contextlib import suppress
from functools import cached_property
from types import FrameType

import uvicorn
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import multiprocess

from scoreline.server.logs import log_config
from scoreline.settings import Settings

# Longer than the idle timeout of common proxies, so that they, not we, close a connection they might reuse.
_KEEP_ALIVE_SECONDS = 75
# A worker that is this long silent has hung. A loaded machine can take many seconds to start one.
_SILENCE_SECONDS = 60
# For a worker to send its last 503s and leave, once its requests have had their time.
_EXIT_SECONDS = 3


class _Server(uvicorn.Server):
    _interrupted = False

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """SIGTERM lets running requests finish. Ctrl-C does not."""
        if self.config.workers > 1 and not self.started:
            # It has no requests, and would hold the shared socket open until it had loaded.
            signal.signal(sig, signal.SIG_DFL)
            signal.raise_signal(sig)
        if sig == signal.SIGINT:
            # A worker hears it twice: from the terminal and from its supervisor.
            if self._interrupted:
                return
            self._interrupted, self.config.timeout_graceful_shutdown = True, 0
            if self.should_exit:
                # The wait has begun. uvicorn would end it by leaving the requests unanswered.
                for task in list(self.server_state.tasks):
                    task.get_loop().call_soon_threadsafe(task.cancel)
                return
        super().handle_exit(sig, frame)


class _Worker(multiprocess.Process):
    _asked_at: float | None = None

    @cached_property
    def server(self) -> uvicorn.Server:
        return _Server(self.config)

    def is_alive(self, timeout: float = _SILENCE_SECONDS) -> bool:
        """Never waits for the reply: the supervisor would meanwhile notice neither a death nor a signal."""
        while self.parent_conn.poll():
            self.parent_conn.recv()
            self._asked_at = None
        if self._asked_at is None:
            self.parent_conn.send(b"ping")
            self._asked_at = time.monotonic()
        return self.process.is_alive() and time.monotonic() - self._asked_at < timeout


class _Supervisor(multiprocess.Multiprocess):
    _interrupted = False

    def handle_int(self) -> None:
        super().handle_int()
        self._interrupted = True
        for worker in self.processes:
            if worker.pid and worker.exitcode is None:
                os.kill(worker.pid, signal.SIGINT)

    def terminate_all(self) -> None:
        # While any process holds the socket, the kernel takes connections that nobody will answer.
        for listener in self.sockets:
            listener.close()
        super().terminate_all()

    def join_all(self) -> None:
        """A worker that is paused or hung never leaves by itself."""
        started, grace = time.monotonic(), self.config.timeout_graceful_shutdown or 0
        while any(worker.exitcode is None for worker in self.processes):
            if signal.SIGINT in self.signal_queue:
                self.signal_queue.clear()
                self.handle_int()
            if time.monotonic() - started > _EXIT_SECONDS + (0 if self._interrupted else grace):
                for worker in self.processes:
                    worker.kill()
            time.sleep(0.05)


def serve(settings: Settings) -> None:
    config = uvicorn.Config(
        "scoreline.server.application:create_worker",
        factory=True,
        host=settings.host,
        port=settings.port,
        workers=settings.workers,
        log_config=log_config(settings.log_level),
        # uvicorn's access log holds the query, and so the caller's labels and counts.
        access_log=False,
        server_header=False,
        http="scoreline.server.connection:Connection",
        ws="none",
        # uvloop takes one new connection per turn, so under load a probe waits behind a burst of them.
        loop="asyncio",
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=settings.shutdown_timeout,
        timeout_worker_healthcheck=_SILENCE_SECONDS,
    )
    if settings.workers > 1:
        # The supervisor builds its workers in several places, and has no setting for their class.
        multiprocess.Process = _Worker  # type: ignore[misc]
        _Supervisor(config, [config.bind_socket()]).run()
        return
    server = _Server(config)
    with suppress(KeyboardInterrupt):
        server.run()
    if not server.started:
        sys.exit(STARTUP_FAILURE)
