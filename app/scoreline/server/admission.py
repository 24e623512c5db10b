"""Overload: bounds on the bytes held and the work running, a short queue, and then 503."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from scoreline.errors import InputError
from scoreline.server.errors import unavailable
from scoreline.settings import Settings

T = TypeVar("T")


def _overloaded(setting: str) -> InputError:
    return unavailable(f"The server is at capacity (SCORELINE_{setting}).")


class Lane:
    """Threads that compute, so that the event loop stays free for probes and uploads."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._slots = asyncio.Semaphore(settings.max_concurrent)
        self._threads = ThreadPoolExecutor(settings.max_concurrent, "scoreline")
        self._waiting = 0

    async def run(self, work: Callable[[], T]) -> T:
        if self._slots.locked() and self._waiting >= self._settings.max_queue:
            raise _overloaded("MAX_QUEUE")
        self._waiting += 1
        try:
            async with asyncio.timeout(self._settings.queue_timeout):
                await self._slots.acquire()
        except TimeoutError:
            raise _overloaded("MAX_CONCURRENT") from None
        finally:
            self._waiting -= 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, work)
        finally:
            self._slots.release()


class Admission:
    """One process's capacity. Only the event loop touches it, so it needs no lock."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._held = 0
        self._turn = asyncio.Lock()
        self._small = 0
        self.run_heavy = Lane(settings).run

    async def run_small(self, work: Callable[[], T]) -> T:
        """On the event loop: a thread would cost a third more, and it never queues behind a large request."""
        if self._small > self._settings.max_queue:
            raise _overloaded("MAX_QUEUE")
        self._small += 1
        try:
            # One per turn of the loop, so probes and uploads get in between, and the wait can be counted.
            async with self._turn:
                await asyncio.sleep(0)
                return work()
        finally:
            self._small -= 1

    def check_room(self, size: int) -> None:
        if self._held + size > self._settings.max_bytes_in_flight:
            raise _overloaded("MAX_BYTES_IN_FLIGHT")

    @contextmanager
    def holding(self) -> Iterator[Callable[[int], None]]:
        """Yields a function that claims bytes until the request is answered.

        Bytes are claimed as they arrive: a client cannot lock others out by merely announcing a size.
        """
        claimed = 0

        def claim(size: int) -> None:
            nonlocal claimed
            self.check_room(size)
            claimed += size
            self._held += size

        try:
            yield claim
        finally:
            self._held -= claimed
