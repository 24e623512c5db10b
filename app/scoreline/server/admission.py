"""Overload: bounds on the bytes held and the work running, a short queue, and then 503."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from starlette.types import Receive

from scoreline.errors import InputError
from scoreline.server.capacity import worker_capacity, worker_ceiling
from scoreline.server.errors import overloaded
from scoreline.server.memory import POLL_SECONDS, Memory, Share
from scoreline.server.watchers import Job
from scoreline.settings import MIB, Settings

T = TypeVar("T")

# A body up to this size may be that of a small request, which takes a few milliseconds.
SMALL_BODY = 2**18
# Small bodies may overdraw the budget by this much, so that large requests cannot lock them out.
_SMALL_OVERDRAFT = 32 * MIB
_CLIENT_LEFT = "The client left before its answer was ready."


class Admission:
    """One process's capacity. Only the event loop touches it, so it needs no lock."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.memory = Memory(worker_capacity(settings), worker_ceiling(settings))
        self._bytes_in_flight = 0
        self._turn = asyncio.Lock()
        self._slots = asyncio.Semaphore(settings.max_concurrent)
        self._threads = ThreadPoolExecutor(settings.max_concurrent, "scoreline")
        self._small = self._waiting = 0

    async def run_small(self, work: Callable[[], T]) -> T:
        """On the event loop: a thread would cost a third more, and it never queues behind a large request."""
        if self._small > self._settings.max_queue:
            raise overloaded("MAX_QUEUE")
        self._small += 1
        try:
            # One per turn of the loop, so probes and uploads get in between, and the wait can be counted.
            async with self._turn:
                await asyncio.sleep(0)
                return work()
        finally:
            self._small -= 1

    async def run_large(self, work: Callable[[], T], share: Share, receive: Receive) -> T:
        """On a thread, so that the event loop stays free for probes and uploads."""
        job = Job(self._settings, share)
        watch = asyncio.create_task(_stop_when_client_leaves(job, receive))
        try:
            await self._take_slot()
            try:
                return await asyncio.get_running_loop().run_in_executor(self._threads, job.run, work)
            finally:
                self._slots.release()
        finally:
            # At shutdown the request is cancelled, which its thread would not notice.
            watch.cancel()
            job.stop(InputError((), _CLIENT_LEFT, "disconnected"))

    async def _take_slot(self) -> None:
        if self._slots.locked() and self._waiting >= self._settings.max_queue:
            raise overloaded("MAX_QUEUE")
        self._waiting += 1
        try:
            async with asyncio.timeout(self._settings.queue_timeout):
                await self._slots.acquire()
        except TimeoutError:
            raise overloaded("MAX_CONCURRENT") from None
        finally:
            self._waiting -= 1

    def check_room(self, size: int) -> None:
        if self._bytes_in_flight + size > self._settings.max_bytes_in_flight:
            raise overloaded("MAX_BYTES_IN_FLIGHT")

    @contextmanager
    def holding(self, share: Share) -> Iterator[Callable[[int], Awaitable[None]]]:
        """Yields a function that claims bytes as they arrive, so announcing a size locks nobody out."""
        claimed = 0

        async def claim(size: int) -> None:
            nonlocal claimed
            await self._make_room(share, size)
            self.check_room(size)
            claimed += size
            self._bytes_in_flight += size

        try:
            yield claim
        finally:
            self._bytes_in_flight -= claimed

    async def _make_room(self, share: Share, size: int) -> None:
        if share.size + size <= SMALL_BODY and share.take(size, _SMALL_OVERDRAFT):
            return
        share.check_fits(size)
        now = asyncio.get_running_loop().time
        deadline = now() + self._settings.queue_timeout
        while self.memory.awaited or not share.take(size):
            if now() > deadline:
                raise overloaded("MAX_MEMORY_BYTES")
            await asyncio.sleep(POLL_SECONDS)


async def _stop_when_client_leaves(job: Job, receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    job.stop(InputError((), _CLIENT_LEFT, "disconnected"))
