"""How long work lets its caller look in: the server to stop it, the command to show how far it is.

Any loop that can run for more than a moment goes through `tracked`, or calls `checkpoint`. Any step whose
memory can far exceed that of its input calls `reserve` first.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")


class Watcher:
    def checkpoint(self) -> None:
        """May raise, which ends the work."""

    def reserve(self, size: int) -> None:
        """May wait for the memory, or raise. A negative size gives it back."""

    def track(self, steps: Iterable[T], unit: str, total: int | None) -> Iterator[T]:
        for step in steps:
            self.checkpoint()
            yield step


_UNWATCHED = Watcher()
_watcher = ContextVar("watcher", default=_UNWATCHED)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def checkpoint() -> None:
    _watcher.get().checkpoint()


def tracked(steps: Iterable[T], unit: str, total: int | None = None) -> Iterator[T]:
    """The steps, with a checkpoint before each. `unit` names them in the plural, such as "slices"."""
    return _watcher.get().track(steps, unit, total)


def reserve(size: int) -> None:
    """Call before taking this many bytes that stay in use until the work ends."""
    _watcher.get().reserve(size)


@contextmanager
def reserved(size: int) -> Iterator[None]:
    """Around a step that takes this many bytes and frees them again."""
    reserve(size)
    try:
        yield
    finally:
        reserve(-size)
