"""Two long NumPy calls at once. NumPy lets go of the interpreter in them, so a thread uses a second core."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")

# Under this many values, starting a thread takes about as long as it saves.
MANY_VALUES = 100_000


def side_by_side(first: Callable[[], A], second: Callable[[], B], values: int) -> tuple[A, B]:
    """Neither may change what the other reads."""
    if values < MANY_VALUES:
        return first(), second()
    with ThreadPoolExecutor(1) as pool:
        # The context holds the watcher, and what NumPy is to do about 0 / 0.
        try:
            started = pool.submit(copy_context().run, first)
        except RuntimeError:
            # The system has no thread to spare.
            return first(), second()
        own = second()
        return started.result(), own
