"""Watching a request's work: it stops when nobody waits for it, and takes only the memory it is granted."""

import gc
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from scoreline.core.progress import Watcher, watching
from scoreline.errors import InputError
from scoreline.server.errors import overloaded
from scoreline.server.memory import POLL_SECONDS, Share
from scoreline.settings import MIB, Settings

T = TypeVar("T")


class StoppedError(BaseException):
    """Like KeyboardInterrupt, it passes the handlers that turn a library's failure into an InputError."""

    def __init__(self, cause: InputError) -> None:
        self.cause = cause


class PostponedError(BaseException):
    """The work is to start again, where there is more room for it."""


class Brief(Watcher):
    """Work on the event loop, which has to leave it as soon as it proves not to be small."""

    # Ten times what the largest small request takes, so that a collection of garbage does not count.
    _SECONDS, _BYTES = 0.05, 16 * MIB

    def __init__(self) -> None:
        self._deadline, self._held = time.thread_time() + self._SECONDS, 0

    def checkpoint(self) -> None:
        if time.thread_time() > self._deadline:
            raise PostponedError

    def reserve(self, size: int) -> None:
        self._held += size
        if size > 0 and self._held > self._BYTES:
            raise PostponedError


class Job(Watcher):
    """Work on a thread."""

    def __init__(self, settings: Settings, share: Share) -> None:
        self._settings, self._share, self._memory = settings, share, share.memory
        self._cause: InputError | None = None
        self._deadline, self._next_look = float("inf"), 0.0

    def stop(self, cause: InputError) -> None:
        """From any thread. The work ends at its next checkpoint."""
        self._cause = cause

    def run(self, work: Callable[[], T]) -> T:
        self._memory.working.append(self._share)
        body_size = self._share.size
        try:
            with watching(self):
                with suppress(PostponedError):
                    return self._attempt(work)
                # Its frames form cycles, which would hold on to its arrays.
                gc.collect()
                self._share.resize(body_size)
                self._wait(self._is_oldest, self._settings.queue_timeout)
                return self._attempt(work)
        except StoppedError as stopped:
            cause = stopped.cause.with_traceback(None)
            cause.__context__ = None
        except MemoryError:
            cause = self._out_of_memory()
        finally:
            self._memory.leave_behind(self._share.size)
            self._memory.working.remove(self._share)
        raise cause

    def _attempt(self, work: Callable[[], T]) -> T:
        self._deadline = time.monotonic() + self._settings.max_seconds
        self.checkpoint()
        return work()

    def checkpoint(self) -> None:
        if self._cause:
            raise StoppedError(self._cause)
        now = time.monotonic()
        if now > self._next_look:
            self._next_look = now + POLL_SECONDS
            if self._memory.is_exhausted():
                raise StoppedError(self._out_of_memory())
        if now > self._deadline:
            message = (
                f"The work was stopped after the {self._settings.max_seconds:g} seconds that "
                "SCORELINE_MAX_SECONDS allows. Ask for fewer resamples or slices, or score it in pieces."
            )
            raise StoppedError(InputError((), message, "limit_exceeded"))

    def _out_of_memory(self) -> InputError:
        """A retry helps only if others hold the memory."""
        if self._memory.is_shared(self._share):
            return overloaded("MAX_MEMORY_BYTES")
        message = (
            "This request needs more memory than the server has (SCORELINE_MAX_MEMORY_BYTES). Ask for less."
        )
        return InputError((), message, "limit_exceeded")

    def reserve(self, size: int) -> None:
        if size <= 0:
            self._share.resize(self._share.size + size)
            return
        self.checkpoint()
        try:
            self._share.check_fits(size, InputError)
        except InputError as error:
            raise StoppedError(error) from None
        if self._share.take(size):
            return
        if not self._is_oldest():
            raise PostponedError
        self._memory.awaited = True
        try:
            # By then, the bodies in the queue and the answers that nobody reads have gone.
            patience = self._settings.queue_timeout + self._settings.stall_timeout
            self._wait(lambda: self._share.take(size), patience)
        finally:
            self._memory.awaited = False

    def _is_oldest(self) -> bool:
        return self._memory.working[0] is self._share

    def _wait(self, condition: Callable[[], bool], seconds: float) -> None:
        """Waiting is not computing: it ends in a 503, and leaves the work its time."""
        started = time.monotonic()
        while not condition():
            if self._cause or time.monotonic() > started + seconds:
                raise StoppedError(self._cause or overloaded("MAX_MEMORY_BYTES"))
            time.sleep(POLL_SECONDS)
        self._deadline += time.monotonic() - started
