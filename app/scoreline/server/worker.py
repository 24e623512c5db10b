"""The worker process that answers a large request.

A thread can be neither killed nor given a memory limit, and a process can. So the code that reads and scores
knows nothing of time or memory: a worker that takes too much of either is killed and replaced.

The server has two sockets for each worker. Requests and answers go over the *channel*, so a body never
touches the disk. The *leash* leads to the worker's parent, which reports the worker's exit code, and kills
the worker when the leash closes. That also happens when the server itself is killed.
"""

import asyncio
import gc
import mmap
import multiprocessing
import os
import pickle
import signal
import socket
import struct
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any, BinaryIO

# Loaded here, so that neither the first request nor each new worker waits for it.
import scipy.special  # noqa: F401

from scoreline.runtime import become_expendable, limit_memory, tune_for_serving
from scoreline.server.responses import Response, UnexpectedError
from scoreline.server.routes import Job, answer, lacked_memory
from scoreline.settings import MIB, Limits

# A message on the channel is these two lengths, a pickled head, and the bytes of a body or an answer.
_LENGTHS = struct.Struct("QQ")


class WorkerDiedError(Exception):
    """The worker ended without an answer. Its argument is the cause, such as "SIGKILL"."""

    @property
    def crashed(self) -> bool:
        """Some libraries crash when they are refused memory, so more memory may help."""
        return self.args == ("SIGSEGV",)

    def __str__(self) -> str:
        return f"A worker process was ended by {self.args[0]}."


class Worker:
    """The server's side of one worker process."""

    _channel: socket.socket
    _leash: socket.socket

    def __init__(
        self, limits: Limits, memory: int, alone: bool = False, fork_server: socket.socket | None = None
    ) -> None:
        """`alone` is for a worker that serves one request, which needs all the memory that it can get."""
        self._fork_server, self._arguments, self._running = fork_server, (limits, memory, alone), False

    async def start(self) -> None:
        """Starts a process unless one is running, and waits until it is ready."""
        # The channel of an idle worker has something to read only if the worker has died.
        if self._running and not wait([self._channel], 0):
            return
        self.kill()
        (self._channel, channel), (self._leash, leash) = socket.socketpair(), socket.socketpair()
        self._running = True
        self._channel.setblocking(False)
        self._leash.setblocking(False)
        # With a larger buffer, the two processes take fewer turns. macOS refuses one over its limit.
        with suppress(OSError):
            self._channel.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 * MIB)
        _start_process(self._fork_server, channel, leash, self._arguments)
        if not await asyncio.get_running_loop().sock_recv(self._channel, 1):
            raise WorkerDiedError("an error as it started")

    async def run(self, job: Job, body: Sequence[bytes]) -> Response:
        """Raises MemoryError, WorkerDiedError, or UnexpectedError for a bug. Kill the worker after that."""
        try:
            for piece in (_head(job, sum(map(len, body))), *body):
                await asyncio.get_running_loop().sock_sendall(self._channel, piece)
            head_size, size = _LENGTHS.unpack(await self._read(_LENGTHS.size))
            result: Response | Exception = pickle.loads(await self._read(head_size))
            content = await self._read(size)
        except ConnectionError:
            raise await self._cause_of_death() from None
        if isinstance(result, Exception):
            raise result
        result.body = content
        return result

    def kill(self) -> None:
        if self._running:
            self._running = False
            self._leash.close()
            self._channel.close()

    async def _read(self, size: int) -> bytearray:
        rest = memoryview(data := bytearray(size))
        while rest:
            if not (count := await asyncio.get_running_loop().sock_recv_into(self._channel, rest)):
                raise ConnectionResetError
            rest = rest[count:]
        return data

    async def _cause_of_death(self) -> Exception:
        code = int(await asyncio.get_running_loop().sock_recv(self._leash, 16) or 0)
        # When they are refused memory, libraries in C++ and Rust abort, and some in C exit.
        if code > 0 or code == -signal.SIGABRT:
            return MemoryError()
        return WorkerDiedError(next((each.name for each in signal.Signals if each == -code), "a signal"))


def _head(value: object, size: int) -> bytes:
    pickled = pickle.dumps(value)
    return _LENGTHS.pack(len(pickled), size) + pickled


def start_fork_server(listeners: Iterable[socket.socket]) -> socket.socket | None:
    """Forks a copy of this process that makes workers, and returns the socket that takes its orders.

    A worker then starts in milliseconds, and shares the memory of all that is imported by now. The fork
    server of multiprocessing would import it all a second time. Forking is safe only on Linux.
    """
    if sys.platform != "linux":
        return None
    ours, orders = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with orders:
        _fork([ours, *listeners], _take_orders, orders)
    return ours


def _start_process(
    fork_server: socket.socket | None, channel: socket.socket, leash: socket.socket, arguments: object
) -> None:
    """If there is no fork server, or it was killed, this process is the parent of a worker that it spawns."""
    if fork_server:
        with suppress(ConnectionError):
            socket.send_fds(fork_server, [pickle.dumps(arguments)], [channel.fileno(), leash.fileno()])
            channel.close()
            leash.close()
            return
    threading.Thread(target=_be_the_parent, args=("spawn", channel, leash, arguments), daemon=True).start()


def _fork(to_close: Iterable[socket.socket], target: Callable[..., None], *arguments: object) -> None:
    if os.fork() == 0:
        try:
            _ignore_stop_signals()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for each in to_close:
                each.close()
            target(*arguments)
        finally:
            os._exit(0)


def _ignore_stop_signals() -> None:
    # A terminal or an init system signals the whole group, and the server decides when work stops.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)


def _take_orders(orders: socket.socket) -> None:
    # Linux then clears away the children that have ended.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while (order := socket.recv_fds(orders, MIB, 2))[0]:
        channel, leash = (socket.socket(fileno=number) for number in order[1])
        # If there is no room for another process, the server sees the sockets close.
        with channel, leash, suppress(OSError):
            _fork([orders], _be_the_parent, "fork", channel, leash, pickle.loads(order[0]))


def _be_the_parent(start_method: str, channel: socket.socket, leash: socket.socket, arguments: Any) -> None:
    context: Any = multiprocessing.get_context(start_method)
    with leash:
        with channel:
            (worker := context.Process(target=_serve, args=(channel, *arguments))).start()
        wait([leash, worker.sentinel])
        worker.kill()
        worker.join()
        with suppress(ConnectionError):
            leash.send(b"%d" % (worker.exitcode or 0))


# The rest of this file runs in the worker process.


def _serve(channel: socket.socket, limits: Limits, memory: int, alone: bool) -> None:
    _ignore_stop_signals()
    threading.Thread(target=_leave_with_the_parent, daemon=True).start()
    become_expendable()
    tune_for_serving(frugal=alone)
    limit_memory(memory)
    with suppress(ConnectionError), channel.makefile("rb") as stream:
        channel.sendall(b"!")
        while lengths := stream.read(_LENGTHS.size):
            _serve_one(channel, stream, lengths, limits)
            # Reference cycles may hold large arrays, and the collector counts objects, not bytes.
            gc.collect(1)


def _serve_one(channel: socket.socket, stream: BinaryIO, lengths: bytes, limits: Limits) -> None:
    head_size, size = _LENGTHS.unpack(lengths)
    try:
        job, body = pickle.loads(stream.read(head_size)), [stream.read(size)]
    except MemoryError:
        # The server is still sending, and would not read a reply.
        os._exit(1)
    try:
        response = answer(job, body, limits)
    # Rust libraries raise a BaseException when they panic.
    except BaseException as error:
        out_of_memory = lacked_memory(error) or _is_at_the_limit()
        channel.sendall(_head(MemoryError() if out_of_memory else UnexpectedError.of(error), 0))
    else:
        content, response.body = response.body, b""
        channel.sendall(_head(response, len(content)))
        channel.sendall(content)


def _is_at_the_limit() -> bool:
    """A lack of memory may show as another error, such as a thread or a library that cannot be loaded."""
    try:
        mmap.mmap(-1, 32 * MIB, access=mmap.ACCESS_COPY).close()
    except OSError:
        return True
    return False


def _leave_with_the_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(0)
