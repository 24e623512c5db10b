"""One worker's budget of memory, and each request's share of it."""

import gc
import sys
import threading

from scoreline.errors import InputError, TooLargeError
from scoreline.runtime import MMAP_THRESHOLD, release_freed_memory
from scoreline.server.capacity import DataLimit, resident_bytes
from scoreline.settings import MIB

# Memory is freed by other threads and by the event loop, so those who wait for it look this often.
POLL_SECONDS = 0.02
_WORTH_COLLECTING = _WORTH_WAITING = 16 * MIB


class Memory:
    def __init__(self, capacity: int, ceiling: int = sys.maxsize) -> None:
        self.capacity, self._ceiling = capacity, ceiling
        # The requests at work, the oldest first. Only that one waits for more, so none waits for another.
        self.working: list[Share] = []
        self.awaited = False
        self._limit: DataLimit | None = None
        self._held = self._most_held = self._left_behind = 0
        self._lock = threading.Lock()

    def enforce(self, limit: DataLimit) -> None:
        """For a worker that has its process to itself."""
        self._limit = limit
        limit.renew()

    def take(self, size: int, overdraft: int = 0) -> bool:
        with self._lock:
            if self._held + size > self.capacity + overdraft:
                return False
            self._held += size
            # The heap may still keep as much as was ever held, and a large array is mapped beside it.
            worthwhile = max(size, self._most_held - self._held) >= MMAP_THRESHOLD
            crowded = worthwhile and self._held + self._most_held > self.capacity
            self._most_held = self._held if crowded else max(self._most_held, self._held)
        if crowded:
            self._look(release=True)
        return True

    def is_exhausted(self) -> bool:
        """Grants rest on estimates. This looks at what the process really holds."""
        return self._look() > self._ceiling and self._look(release=True) > self._ceiling

    def _look(self, release: bool = False) -> int:
        if release:
            release_freed_memory()
        if self._limit:
            self._limit.renew()
        return resident_bytes()

    def is_shared(self, share: "Share") -> bool:
        """Whether others are at work, or hold bodies or answers worth waiting for."""
        return len(self.working) > 1 or self._held - share.size > _WORTH_WAITING

    def leave_behind(self, size: int) -> None:
        """An error's frames form cycles, which hold a finished request's arrays. The collector counts only
        objects, so it is told when there may be many bytes to free."""
        self._left_behind += size
        if self._left_behind > _WORTH_COLLECTING:
            self._left_behind = 0
            gc.collect()

    def adjust(self, size: int) -> None:
        with self._lock:
            self._held += size


class Share:
    """What one request holds, from its first byte until its answer has left."""

    def __init__(self, memory: Memory) -> None:
        self.memory, self.size = memory, 0

    def take(self, size: int, overdraft: int = 0) -> bool:
        if taken := self.memory.take(size, overdraft):
            self.size += size
        return taken

    def resize(self, size: int) -> None:
        """To what is in use already, so it cannot be refused."""
        self.memory.adjust(size - self.size)
        self.size = size

    def check_fits(self, size: int, error: type[InputError] = TooLargeError) -> None:
        """Refuses a request that would not fit even if it were alone."""
        if self.size + size > self.memory.capacity:
            message = (
                f"This request needs at least {-(-(self.size + size) // MIB)} MiB of memory, and "
                "SCORELINE_MAX_MEMORY_BYTES, or else the container's limit, leaves a worker "
                f"{self.memory.capacity // MIB} MiB. "
                "Ask for less, or send it in pieces as summaries and merge a few at a time."
            )
            raise error((), message, "limit_exceeded")
