"""Progress bars, for work that takes over a second on a terminal."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

from scoreline.core.progress import Watcher

T = TypeVar("T")
# Loops within loops, such as the resamples of each check. Deeper ones would only flicker.
_DEPTH = 2


class ProgressBars(Watcher):
    def __init__(self) -> None:
        self._open = 0 if sys.stderr.isatty() else _DEPTH

    def track(self, steps: Iterable[T], unit: str, total: int | None) -> Iterator[T]:
        if self._open >= _DEPTH:
            yield from steps
            return
        self._open += 1
        try:
            yield from tqdm(steps, desc=unit, total=total, unit="", delay=1, leave=False)
        finally:
            self._open -= 1


def say(message: str) -> None:
    tqdm.write(f"scoreline: {message}", file=sys.stderr)
