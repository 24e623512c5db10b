"""The one error that bad input raises, and helpers that keep its message short and safe.

A message names a field in backticks, as in `y_score`, and a user's value with `quote`. It says nothing of
HTTP, flags or Python: each interface puts it into its own terms.
"""

import difflib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

# The way through a request to a model, a field and a row, as in ("models", 1, "y_score", 3).
Loc = tuple[str | int, ...]
_QUOTED_OR_TERM = re.compile(r'"(?:[^"\\]|\\.)*"|`\w+`|\w+')


@dataclass(frozen=True)
class Place:
    """Where in a table a fault lies, as far as that is known."""

    source: str | None = None
    # Counted in `unit`s, as the table's own tools count.
    number: int | None = None
    column: str | None = None
    unit: str = "line"

    def describe(self, message: str) -> str:
        steps = []
        if self.number is not None:
            steps.append(f"{self.unit.capitalize()} {self.number}")
        if self.column is not None:
            steps.append(f"column {quote(self.column)}")
        return ": ".join(filter(None, [self.source, ", ".join(steps), message]))


class InputError(ValueError):
    """Input that cannot be scored. `loc` leads to the cause in the request, and `place` in a table."""

    def __init__(
        self,
        loc: Loc,
        msg: str,
        kind: str = "value_error",
        place: Place | None = None,
        others: Sequence["InputError"] = (),
    ) -> None:
        super().__init__(loc, msg, kind, place, others)
        self.loc, self.msg, self.kind, self.place, self.others = loc, msg, kind, place, others

    def __str__(self) -> str:
        return self.place.describe(self.msg) if self.place else self.msg

    def at(self, loc: Loc, place: Place | None = None) -> Self:
        """The same error, at another location."""
        return type(self)(loc, self.msg, self.kind, place or self.place, self.others)


class TooLargeError(InputError):
    """Input over a limit on its bytes."""


@contextmanager
def within(*loc: str | int) -> Iterator[None]:
    """Errors raised inside are about this part of the request."""
    try:
        yield
    except InputError as error:
        raise error.at((*loc, *error.loc)) from None


@contextmanager
def in_source(source: str | None) -> Iterator[None]:
    """Errors raised inside are about this file, unless they name another."""
    try:
        yield
    except InputError as error:
        place = error.place or Place()
        if source is None or place.source is not None:
            raise
        raise error.at(error.loc, replace(place, source=source)) from None


def reword(message: str, terms: Mapping[str, str]) -> str:
    """The message in an interface's terms, such as --y-score for `y_score`. Users' values are kept."""
    return _QUOTED_OR_TERM.sub(lambda match: terms.get(match[0], match[0]), message)


def path_of(loc: Loc) -> str:
    """Writes a location the way a program would, as in models[1].y_score[3]."""
    steps = (f".{step}" if str(step).isidentifier() else f"[{quote(step)}]" for step in loc)
    return "".join(steps).removeprefix(".")


def quote(value: Any, width: int = 40) -> str:
    """A user's value for a message: in JSON notation, cut short, with control characters escaped."""
    if isinstance(value, str):
        text = printable(value[:width].replace("\\", "\\\\").replace('"', '\\"'))
        return f'"{text}{"..." if len(value) > width else ""}"'
    if value is None or isinstance(value, bool | int | float):
        text = json.dumps(value)
        return text if len(text) <= width else f"{text[:width]}..."
    if isinstance(value, dict):
        return "an object"
    return "a list" if isinstance(value, Sequence) else f"a value of type {type(value).__name__}"


def printable(text: str) -> str:
    """Escapes what a terminal would act on, or UTF-8 cannot hold."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def listing(values: Iterable[Any], most: int = 8) -> str:
    shown = list(islice(values, most + 1))
    return ", ".join([quote(value) for value in shown[:most]] + ["..."] * (len(shown) > most)) or "none"


def nearest(name: str, known: Iterable[str]) -> str:
    """The known name most like `name`."""
    return max(known, key=lambda option: difflib.SequenceMatcher(None, name[:60].lower(), option).ratio())
