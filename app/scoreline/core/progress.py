"""Lets the command show a progress bar for a long loop, without the loop knowing of terminals."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol, TypeVar

T = TypeVar("T")


class Watcher(Protocol):
    def track(self, steps: Iterable[T], unit: str, total: int | None) -> Iterator[T]:
        """Yields the same steps, and shows how far they have got."""


_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def tracked(steps: Iterable[T], unit: str, total: int | None = None) -> Iterator[T]:
    """The steps, shown to the watcher if there is one. `unit` names them in the plural, such as "slices"."""
    watcher = _watcher.get()
    return iter(steps) if watcher is None else watcher.track(steps, unit, total)
