"""The worker process that answers a large request.

A thread can be neither killed nor given a memory limit, and a process can. So the code that reads and scores
knows nothing of time or memory: a worker that takes too much of either is killed and replaced.

The server and a worker talk over a pair of sockets, so a body never touches the disk. Each message is a
pickled head, and then the bytes of a body or an answer.
"""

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
import weakref
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.process import BaseProcess
from typing import Any, BinaryIO

# Loaded here, so that neither the first request nor each new worker waits for it.
import scipy.special  # noqa: F401
from starlette.responses import Response

from scoreline.runtime import become_expendable, limit_memory, tune_for_serving
from scoreline.server.errors import UnexpectedError
from scoreline.server.routes import Job, answer, lacked_memory
from scoreline.settings import MIB, Limits

# The lengths of a message's head and of its bytes.
_LENGTHS = struct.Struct("QQ")
# multiprocessing looks at every child whenever it starts one, and a child's exit code can be read only once.
_CHILDREN = threading.Lock()


class WorkerDiedError(Exception):
    """The worker ended without an answer. Its argument is the cause, such as "SIGKILL"."""

    @property
    def crashed(self) -> bool:
        """Some libraries crash when they are refused memory, so more memory may help."""
        return self.args == ("SIGSEGV",)

    def __str__(self) -> str:
        return f"A worker process was ended by {self.args[0]}."


class Worker:
    """The server's side of one worker process. The process starts on first use."""

    def __init__(self, limits: Limits, memory: int, alone: bool = False) -> None:
        """`alone` is for a worker that serves one request, which needs all the memory that it can get."""
        self._arguments = limits, memory, alone
        self._process: BaseProcess | None = None
        self._socket: socket.socket | None = None
        self._starting, self._killed = threading.Lock(), False

    def start(self) -> socket.socket:
        """Starts a process unless one is running, and waits until it is ready."""
        with self._starting:
            with _CHILDREN:
                if self._socket and self._process and self._process.is_alive():
                    return self._socket
                ours, theirs = socket.socketpair()
                weakref.finalize(self, ours.close)
                # With a larger buffer, the two processes take fewer turns. macOS refuses one over its limit.
                with suppress(OSError):
                    ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 * MIB)
                with theirs:
                    self._process, self._socket = _start_process(theirs, *self._arguments), ours
            if self._killed:
                self.kill()
            elif not ours.recv(1) and not self._killed:
                raise WorkerDiedError("an error as it started")
            return ours

    def run(self, job: Job, body: Sequence[bytes], seconds: float) -> Response:
        """Blocks until the answer is here. After an exception, the worker must be killed.

        Raises TimeoutError after `seconds`, MemoryError, WorkerDiedError, or UnexpectedError for a bug.
        """
        channel = self.start()
        channel.settimeout(seconds)
        try:
            _send(channel, job, body)
            with channel.makefile("rb") as stream:
                result, content = _receive(stream)
        except (EOFError, ConnectionError):
            raise self._cause_of_death() from None
        if isinstance(result, Exception):
            raise result
        assert isinstance(result, Response)
        result.body = content
        return result

    def kill(self) -> None:
        """May be called from any thread. It ends a `run` that is waiting."""
        self._killed = True
        if self._process and self._socket:
            self._process.kill()
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def _cause_of_death(self) -> Exception:
        assert self._process is not None
        with _CHILDREN:
            self._process.join(5)
            code = self._process.exitcode or 0
        # When they are refused memory, libraries in C++ and Rust abort, and some in C exit.
        if code > 0 or code == -signal.SIGABRT:
            return MemoryError()
        return WorkerDiedError(next((each.name for each in signal.Signals if each == -code), "a signal"))


def _start_process(*arguments: Any) -> BaseProcess:
    """A fork server has the modules loaded, so it makes a worker in milliseconds, and not in a second.

    Forking is safe only on Linux, and the fork server needs a temporary folder, which may be absent or lost.
    """
    if sys.platform == "linux":
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([__name__])
        with suppress(OSError, EOFError):
            forked = context.Process(target=_serve, args=arguments)
            forked.start()
            return forked
    spawned = multiprocessing.get_context("spawn").Process(target=_serve, args=arguments)
    spawned.start()
    return spawned


def _send(channel: socket.socket, head: object, pieces: Sequence[bytes | memoryview]) -> None:
    pickled = pickle.dumps(head)
    channel.sendall(_LENGTHS.pack(len(pickled), sum(map(len, pieces))) + pickled)
    for piece in pieces:
        channel.sendall(piece)


def _receive(stream: BinaryIO) -> tuple[Any, bytes]:
    def read(size: int) -> bytes:
        if len(data := stream.read(size)) < size:
            raise EOFError
        return data

    head_size, size = _LENGTHS.unpack(read(_LENGTHS.size))
    return pickle.loads(read(head_size)), read(size)


# The rest of this file runs in the worker process.


def _serve(channel: socket.socket, limits: Limits, memory: int, alone: bool) -> None:
    # A terminal or an init system signals the whole group, and the server decides when work stops.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_leave_with_the_server, daemon=True).start()
    become_expendable()
    tune_for_serving(frugal=alone)
    limit_memory(memory)
    with suppress(EOFError, ConnectionError), channel.makefile("rb") as stream:
        channel.sendall(b"!")
        while True:
            _serve_one(channel, stream, limits)
            # Reference cycles may hold large arrays, and the collector counts objects, not bytes.
            gc.collect(1)


def _serve_one(channel: socket.socket, stream: BinaryIO, limits: Limits) -> None:
    try:
        job, body = _receive(stream)
    except MemoryError:
        # The server is still sending, and would not read a reply.
        os._exit(1)
    try:
        response = answer(job, body, limits)
    # Rust libraries raise a BaseException when they panic.
    except BaseException as error:
        out_of_memory = lacked_memory(error) or _is_at_the_limit()
        _send(channel, MemoryError() if out_of_memory else UnexpectedError.of(error), ())
    else:
        content, response.body = response.body, b""
        _send(channel, response, [content])


def _is_at_the_limit() -> bool:
    """A lack of memory may show as another error, such as a thread or a library that cannot be loaded."""
    try:
        mmap.mmap(-1, 32 * MIB, access=mmap.ACCESS_COPY).close()
    except OSError:
        return True
    return False


def _leave_with_the_server() -> None:
    server = multiprocessing.parent_process()
    assert server is not None
    server.join()
    os._exit(0)
