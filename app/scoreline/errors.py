"""The one error that bad input raises, and helpers that keep its message short and safe."""

import difflib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

Loc = tuple[str | int, ...]


@dataclass(frozen=True)
class Problem:
    loc: Loc
    msg: str
    type: str


class InputError(ValueError):
    """A request that cannot be answered. `loc` leads to the cause, as in ("body", "y_score", 3)."""

    def __init__(
        self, loc: Loc, msg: str, kind: str = "value_error", status: int = 422, others: Sequence[Problem] = ()
    ) -> None:
        super().__init__(loc, msg, kind, status, others)
        self.loc, self.msg, self.kind, self.status = loc, msg, kind, status
        self.problems = [Problem(loc, msg, kind), *others]

    def __str__(self) -> str:
        return self.msg


def quote(value: Any, width: int = 40) -> str:
    """A user's value for a message: in JSON notation, cut short, with control characters escaped."""
    if isinstance(value, str):
        return f'"{printable(value[:width])}{"..." if len(value) > width else ""}"'
    if value is None or isinstance(value, bool | int | float):
        text = json.dumps(value)
        return text if len(text) <= width else f"{text[:width]}..."
    return "an object" if isinstance(value, dict) else "a list"


def printable(text: str) -> str:
    """Escapes what a terminal would act on, or UTF-8 cannot hold."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def listing(values: Iterable[Any], most: int = 8) -> str:
    shown = list(islice(values, most + 1))
    return ", ".join([quote(value) for value in shown[:most]] + ["..."] * (len(shown) > most)) or "none"


def nearest(name: str, known: Iterable[str]) -> str:
    """The known name most like `name`."""
    return max(known, key=lambda option: difflib.SequenceMatcher(None, name[:60].lower(), option).ratio())
