"""Lets the command show a progress bar for a long loop, while the loop knows nothing of terminals."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")
# It takes the arguments of `tracked`, and passes the steps on.
Tracker = Callable[[Iterable[Any], str, int | None], Iterable[Any]]

TRACKER: ContextVar[Tracker | None] = ContextVar("tracker", default=None)


def tracked(steps: Iterable[T], unit: str, total: int | None = None) -> Iterable[T]:
    """Returns the steps. `unit` names them in the plural, such as "slices"."""
    tracker = TRACKER.get()
    return steps if tracker is None else tracker(steps, unit, total)
