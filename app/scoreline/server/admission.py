"""Decides when a request may compute. It bounds the bytes held and the queue, and answers 503 past them."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import psutil

from scoreline.errors import InputError, TooLargeError
from scoreline.runtime import address_limits, release_freed_memory
from scoreline.server.responses import Response, overloaded
from scoreline.server.routes import Job
from scoreline.server.telemetry import Meters
from scoreline.server.worker import Worker, WorkerDiedError
from scoreline.settings import MIB, Limits, Settings

# A body up to this size may be that of a small request.
SMALL_BODY = 2**18
# Small bodies may exceed the memory for bodies by this much, so that large ones cannot lock them out.
_ROOM_FOR_SMALL_BODIES = 32 * MIB
# What a server process and its fork server hold while idle.
_RESTING_BYTES = 160 * MIB
# The rest of a container is left for sockets, small requests and the code of libraries.
_USABLE = 0.9
# pyarrow, matplotlib and BLAS together map about 90 MiB as they load.
_LEAST_FOR_A_WORKER = 128 * MIB
_IN_PIECES = "Ask for less, or score it in pieces with /summarize and /merge."

MakeWorker = Callable[[Limits, int, bool], Worker]


def memory_for_requests(settings: Settings) -> int:
    """The bytes that one server process and its workers may use for requests."""
    if settings.max_memory_bytes:
        return settings.max_memory_bytes // settings.workers
    shared = min([psutil.virtual_memory().total, *container_limits(Path("/"))]) // settings.workers
    return memory_in_container(min([shared, *address_limits()]))


def memory_in_container(size: int) -> int:
    """What a container of this size, with one server process, leaves for requests."""
    return max(int(_USABLE * size) - _RESTING_BYTES, _LEAST_FOR_A_WORKER)


def container_limits(root: Path) -> Iterator[int]:
    """The memory limits of this process's control group and those above it, in version 2 or 1."""
    groups = root / "proc/self/cgroup"
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers in ("", "memory"):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            group = Path(path.lstrip("/"))
            for folder in (group, *group.parents):
                # A container sees only its own part of the tree, and no limit is written as "max".
                with suppress(OSError, ValueError):
                    yield int((root / "sys/fs/cgroup" / controllers / folder / name).read_text())


class Admission:
    """The capacity of one server process. Only the event loop touches it, so it needs no lock."""

    def __init__(self, settings: Settings, meters: Meters, make_worker: MakeWorker) -> None:
        self._settings, self._meters, self._make_worker = settings, meters, make_worker
        self._memory = memory = memory_for_requests(settings)
        # A quarter of the memory is for bodies and unsent answers, and the rest is for the workers.
        self._body_memory = min(memory // 4, settings.max_bytes_in_flight)
        self._worker_memory = (memory - self._body_memory) // settings.max_concurrent
        # The part of the memory for bodies that a request has borrowed while it runs alone.
        self._lent = 0
        meters["memory_limit_bytes"] = memory
        self._held = self._small = 0
        self._small_turn, self._head_of_queue = asyncio.Lock(), asyncio.Lock()
        self._slots = asyncio.Semaphore(settings.max_concurrent)
        self._idle: list[Worker] = []

    def check_room(self, size: int, more: int) -> None:
        """Refuses a body of `size` bytes, of which `more` are not yet held."""
        if size > self._body_memory:
            message = (
                f"The body has at least {size} bytes, and SCORELINE_MAX_MEMORY_BYTES, or else the "
                f"container's limit, leaves {self._body_memory} for bodies. {_IN_PIECES}"
            )
            raise TooLargeError((), message, "limit_exceeded")
        if self._held + more > self._settings.max_bytes_in_flight:
            raise overloaded("MAX_BYTES_IN_FLIGHT")
        room = self._body_memory - self._lent + (_ROOM_FOR_SMALL_BODIES if size <= SMALL_BODY else 0)
        if self._held + more > room:
            raise overloaded("MAX_MEMORY_BYTES")

    def hold(self, size: int) -> None:
        """Counts bytes of a body or of an unsent answer. A negative size gives them back."""
        self._held += size
        self._meters["held_bytes"] = self._held

    async def run_small(self, work: Callable[[], Response]) -> Response:
        """Runs on the event loop, which is quickest, and never queues behind a large request."""
        if self._small_turn.locked() and self._small >= self._settings.max_queue:
            raise overloaded("MAX_QUEUE")
        self._small += 1
        try:
            await self._small_turn.acquire()
        finally:
            self._small -= 1
        # One runs per turn of the loop, so that probes and uploads get in between.
        asyncio.get_running_loop().call_soon(self._small_turn.release)
        return work()

    async def run_large(self, job: Job, body: Sequence[bytes]) -> Response:
        """Runs in a worker with an equal part of the memory and, if that is too little, again with all of it.

        Cancelling this kills the worker.
        """
        settings = self._settings
        async with self._turn(alone=False):
            worker, started = self._idle.pop() if self._idle else self._shared_worker(), time.monotonic()
            try:
                response = await self._run(worker, job, body, settings.max_seconds)
            except MemoryError:
                pass
            except WorkerDiedError as death:
                if not death.crashed:
                    raise
            else:
                self._idle.append(worker)
                return response
            seconds_left = max(settings.max_seconds - (time.monotonic() - started), 0.001)
        async with self._turn(alone=True):
            return await self._run_alone(job, body, seconds_left)

    async def _run_alone(self, job: Job, body: Sequence[bytes], seconds: float) -> Response:
        """Runs in a new worker that has all the memory that bodies and answers do not hold now."""
        # Idle workers keep the memory that they have freed, and so does this process.
        self.kill_idle_workers()
        release_freed_memory()
        held_by_others = self._held - sum(map(len, body))
        worker = self._make_worker(self._settings, max(self._memory - self._held, _LEAST_FOR_A_WORKER), True)
        self._lent = max(self._body_memory - self._held, 0)
        try:
            return await self._run(worker, job, body, seconds)
        except MemoryError:
            # A retry can help only if others held a good part of the memory.
            if held_by_others > _ROOM_FOR_SMALL_BODIES:
                raise overloaded("MAX_MEMORY_BYTES") from None
            message = (
                f"This request needs more than the {self._memory // MIB} MiB of memory that "
                f"SCORELINE_MAX_MEMORY_BYTES, or else the container's limit, leaves for it. {_IN_PIECES}"
            )
            raise InputError((), message, "limit_exceeded") from None
        finally:
            self._lent = 0
            worker.kill()

    async def start_a_worker(self) -> None:
        """Saves the first large request the wait, and shows at start-up whether workers can start at all."""
        self._idle.append(worker := self._shared_worker())
        await worker.start()

    def kill_idle_workers(self) -> None:
        while self._idle:
            self._idle.pop().kill()

    def _shared_worker(self) -> Worker:
        return self._make_worker(self._settings, max(self._worker_memory, _LEAST_FOR_A_WORKER), False)

    async def _run(self, worker: Worker, job: Job, body: Sequence[bytes], seconds: float) -> Response:
        """Kills the worker unless it answers."""
        answered = False
        try:
            with self._meters.counting("running_requests"):
                await worker.start()
                async with asyncio.timeout(seconds):
                    response = await worker.run(job, body)
            answered = True
            return response
        except TimeoutError:
            message = (
                f"The work was stopped after the {self._settings.max_seconds:g} seconds that "
                "SCORELINE_MAX_SECONDS allows. Ask for fewer resamples or slices, or score it in pieces."
            )
            raise InputError((), message, "limit_exceeded") from None
        finally:
            if not answered:
                worker.kill()

    @asynccontextmanager
    async def _turn(self, alone: bool) -> AsyncIterator[None]:
        """Holds one of the slots, or all of them, after a wait in the queue."""
        settings, queued = self._settings, self._meters["queued_requests"]
        if not alone and self._slots.locked() and queued >= settings.max_queue:
            raise overloaded("MAX_QUEUE")
        async with AsyncExitStack() as slots:
            try:
                with self._meters.counting("queued_requests"):
                    # Without the lock, two requests could each take some slots and wait for the others.
                    async with asyncio.timeout(settings.queue_timeout), self._head_of_queue:
                        for _ in range(settings.max_concurrent if alone else 1):
                            await slots.enter_async_context(self._slots)
            except TimeoutError:
                raise overloaded("MAX_MEMORY_BYTES" if alone else "MAX_CONCURRENT") from None
            yield
