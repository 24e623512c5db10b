"""Starting and stopping the server: one process that runs uvicorn, or several under a supervisor."""

import errno
import logging.config
import math
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection as Pipe
from pathlib import Path
from types import FrameType
from typing import Any

import uvicorn

from scoreline.runtime import tune_for_serving
from scoreline.server.application import Application
from scoreline.server.connection import Connection
from scoreline.server.telemetry import Meters, log, log_config, shared_table
from scoreline.server.worker import Worker, start_fork_server
from scoreline.settings import Settings

# The exit code when the server cannot start, which is also uvicorn's.
_START_FAILED = 3
# Longer than the idle timeout of common proxies, so that a proxy never reuses a closing connection.
_KEEP_ALIVE_SECONDS = 75
# A server process whose event loop is silent for this long has hung.
_SILENCE_SECONDS = 60
# After the shutdown timeout, a server process gets this long to send its last 503s and exit.
_EXIT_SECONDS = 3
# Its lines are written at the level `warning` too.
_lifecycle = logging.getLogger("uvicorn.error")


def serve(settings: Settings) -> int:
    """Serves until SIGTERM or Ctrl-C, and returns the exit code."""
    logging.config.dictConfig(log_config(settings.log_level))
    # A new Python process must not import what happens to be in the current folder.
    os.environ["PYTHONSAFEPATH"] = "1"
    try:
        listeners = _listen(settings.host, settings.port)
    except OSError as error:
        log.error(f"Cannot listen on {settings.host}, port {settings.port}: {error}")
        return _START_FAILED
    with _folder_for_matplotlib():
        if settings.workers == 1:
            return _run(settings, listeners, Meters())
        return _supervise(settings, listeners)


def _listen(host: str, port: int) -> list[socket.socket]:
    """A socket for each of the host's addresses: `localhost` often has two, of which one may be unusable."""
    listeners, failure = [], OSError()
    for family, kind, protocol, _, address in dict.fromkeys(
        socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, proto=socket.IPPROTO_TCP)
    ):
        try:
            bound = socket.create_server(address, family=family)
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise
            failure = error
            continue
        # asyncio turns off Nagle's algorithm only on sockets that name their protocol.
        listeners.append(socket.socket(family, kind, protocol, bound.detach()))
        name, number = listeners[-1].getsockname()[:2]
        _lifecycle.info(f"Scoreline is running on http://{f'[{name}]' if ':' in name else name}:{number}")
    if not listeners:
        raise failure
    return listeners


@contextmanager
def _folder_for_matplotlib() -> Iterator[None]:
    """matplotlib keeps a list of fonts in MPLCONFIGDIR or the home folder, and fails if it has no folder."""
    with ExitStack() as stack:
        try:
            named = os.environ.get("MPLCONFIGDIR")
            folder = Path(named) if named else Path.home() / ".cache"
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except (OSError, RuntimeError):
            try:
                spare = tempfile.TemporaryDirectory(prefix="scoreline-", ignore_cleanup_errors=True)
                os.environ["MPLCONFIGDIR"] = stack.enter_context(spare)
            except OSError:
                log.error(
                    "HTML, SVG and PNG answers will fail: matplotlib needs a writable folder, and neither "
                    "the home folder nor the temporary folder is one. Set MPLCONFIGDIR to one."
                )
        yield


def _run(
    settings: Settings, listeners: list[socket.socket], meters: Meters, supervisor: Pipe | None = None
) -> int:
    """Runs one server process."""
    try:
        tune_for_serving()
        # This comes before any thread or connection, which a fork would not carry over safely.
        make_worker = partial(Worker, fork_server=start_fork_server(listeners))
        server = _Server(Application(settings, meters, make_worker), settings, meters)
        if supervisor:
            threading.Thread(target=server.obey, args=(supervisor,), daemon=True).start()
        server.run(listeners)
    except Exception as error:
        log.exception(f"The server could not start: {error}")
        return _START_FAILED
    return 0


class _Server(uvicorn.Server):
    def __init__(self, app: Application, settings: Settings, meters: Meters) -> None:
        self._app, self._meters = app, meters
        config = uvicorn.Config(
            app,
            workers=settings.workers,
            log_config=None,
            # uvicorn's access log holds the query, and so the caller's labels and counts.
            access_log=False,
            server_header=False,
            proxy_headers=False,
            lifespan="off",
            http=partial(Connection, settings),  # type: ignore[arg-type]
            ws="none",
            # uvloop takes one new connection per turn, so under load a probe waits behind a burst of them.
            loop="asyncio",
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_lame_duck=settings.drain_seconds,
            timeout_graceful_shutdown=settings.shutdown_timeout,
        )
        super().__init__(config)

    def run(self, sockets: list[socket.socket] | None = None) -> None:
        try:
            super().run(sockets)
        finally:
            self._app.admission.kill_idle_workers()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await self._app.admission.start_a_worker()
        await super().startup(sockets)
        _lifecycle.info("Application startup complete.")

    async def on_tick(self, counter: int) -> bool:
        """uvicorn calls this ten times a second."""
        self._meters["heartbeat"] = time.monotonic()
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._app.draining = True
        log.info("Draining: /readyz now answers 503.")
        await super().shutdown(sockets)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """SIGTERM drains the server and lets running requests finish. Ctrl-C gives them a 503 at once."""
        self.should_exit = True
        # A process under a supervisor hears Ctrl-C twice: from the terminal and from the supervisor.
        if sig == signal.SIGINT and not self.force_exit:
            self.force_exit, self.config.timeout_graceful_shutdown = True, 0
            for task in list(self.server_state.tasks):
                task.get_loop().call_soon_threadsafe(task.cancel)

    def obey(self, supervisor: Pipe) -> None:
        """Takes signals over a pipe, which works on Windows too, and which closes if the supervisor dies."""
        with suppress(EOFError, OSError):
            while True:
                self.handle_exit(supervisor.recv(), None)
        self.handle_exit(signal.SIGINT, None)


def _run_supervised(
    settings: Settings, listeners: list[socket.socket], table: Any, row: int, supervisor: Pipe
) -> None:
    logging.config.dictConfig(log_config(settings.log_level))
    sys.exit(_run(settings, listeners, Meters(table, row), supervisor))


class _Supervised:
    """The supervisor's side of one server process."""

    def __init__(self, settings: Settings, listeners: list[socket.socket], table: Any, row: int) -> None:
        self._meters = Meters(table, row)
        self._meters.clear_gauges()
        context = multiprocessing.get_context("spawn")
        theirs, self._pipe = context.Pipe(duplex=False)
        self.process = context.Process(target=_run_supervised, args=(settings, listeners, table, row, theirs))
        with theirs:
            self.process.start()

    @property
    def failed_to_start(self) -> bool:
        code = self.process.exitcode or 0
        return code == _START_FAILED or (code > 0 and not self._meters["heartbeat"])

    @property
    def is_well(self) -> bool:
        heartbeat = self._meters["heartbeat"]
        return self.process.is_alive() and (not heartbeat or time.monotonic() - heartbeat < _SILENCE_SECONDS)

    def stop(self, number: int) -> None:
        if not self._meters["heartbeat"]:
            # It is still starting, so it has no requests, and would only keep the port open.
            self.process.kill()
        with suppress(OSError):
            self._pipe.send(number)


def _supervise(settings: Settings, listeners: list[socket.socket]) -> int:
    """Replaces server processes that die or hang, until a signal comes or one of them cannot start."""
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, frame: signals.append(number))
    start = partial(_Supervised, settings, listeners, shared_table(settings.workers))
    servers, code = [start(row) for row in range(settings.workers)], 0
    while not signals:
        for row, server in enumerate(servers):
            if server.failed_to_start:
                log.error("A server process could not start, so the server stops.")
                signals.append(signal.SIGINT)
                code = _START_FAILED
            elif not server.is_well and not signals:
                log.warning(f"Server process {server.process.pid} died or hung, and is replaced.")
                server.process.kill()
                server.process.join()
                servers[row] = start(row)
        time.sleep(0.1)
    # While any process holds a listener, the kernel takes connections that nobody will answer.
    for listener in listeners:
        listener.close()
    deadline = math.inf
    while any(server.process.is_alive() for server in servers):
        if signals:
            received = signals.pop(0)
            grace = 0 if received == signal.SIGINT else settings.drain_seconds + settings.shutdown_timeout
            deadline = min(deadline, time.monotonic() + grace + _EXIT_SECONDS)
            for server in servers:
                server.stop(received)
        if time.monotonic() > deadline:
            # A process that is paused or hung never leaves by itself.
            for server in servers:
                server.process.kill()
        time.sleep(0.05)
    return code
