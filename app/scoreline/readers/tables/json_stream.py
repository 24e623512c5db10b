"""One JSON document of any length, read from front to back with a window of it in memory."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from scoreline.core.progress import checkpoint
from scoreline.errors import InputError, quote
from scoreline.readers.json_text import DECODER, RepeatedKeyError, parse_fast
from scoreline.readers.tables.table import file_error
from scoreline.readers.tables.text import LONGEST_LINE

# In characters. As Python objects a window can take 30 times as much, and every column read holds one.
WINDOW = 2**16
_SPACE = re.compile(r"[ \t\r\n]*+")
_CLOSING = {"[": "]", "{": "}"}


@dataclass(frozen=True)
class Stretch:
    """Consecutive elements of an array, or members of an object, as JSON of their own and as values."""

    text: str
    values: Any


class JsonStream:
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self._text, self._at = "", 0
        self._lines_before = 0

    def _fill(self, size: int) -> bool:
        """Whether there are that many characters ahead."""
        while len(self._text) - self._at < size:
            if (piece := next(self._pieces, None)) is None:
                return False
            self._lines_before += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + piece.decode(), 0
        return True

    def error(self, message: str) -> InputError:
        return file_error(message, self._lines_before + self._text.count("\n", 0, self._at) + 1)

    def _invalid(self, cause: str) -> InputError:
        near = self._text[self._at : self._at + 21]
        return self.error(
            f"invalid JSON at {quote(near, 20)} ({cause})." if near else "the JSON is cut short."
        )

    def peek(self) -> str:
        """Skips white space, and returns the next character; nothing at the end."""
        while self._fill(1):
            if space := _SPACE.match(self._text, self._at):
                self._at = space.end()
            if self._at < len(self._text):
                return self._text[self._at]
        return ""

    def take(self, *expected: str) -> str:
        if (found := self.peek()) not in expected:
            raise self._invalid(f"expected {' or '.join(expected)}")
        self._at += 1
        return found

    def finish(self) -> None:
        if self.peek() not in ("", "\x1a"):
            raise self.error("more text follows the end of the JSON. Give one array, or one object per line.")

    def value(self) -> Any:
        """One whole value, such as a row."""
        self.peek()
        size = WINDOW
        while True:
            more = self._fill(size)
            try:
                value, end = DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if not more or size > LONGEST_LINE:
                    self._at = error.pos
                    raise self._invalid(error.msg) from None
            except RepeatedKeyError as error:
                raise self.error(f"{quote(error.args[0])} is given twice.") from None
            except (ValueError, RecursionError):
                raise self.error("a number is too long, or lists are nested too deeply.") from None
            else:
                # A number may go on in the next piece, even after "1e+".
                if not more or end + 2 < len(self._text):
                    self._at = end
                    return value
            size *= 4

    def _key(self) -> str:
        if self.peek() != '"':
            raise self._invalid("expected a name in double quotes")
        key: str = self.value()
        self.take(":")
        return key

    def _steps(self, opening: str) -> Iterator[None]:
        """Stops before each element of a container. The caller reads one or more of them."""
        self.take(opening)
        if self.peek() == _CLOSING[opening]:
            self._at += 1
            return
        yield
        while self.take(",", _CLOSING[opening]) == ",":
            yield

    def keys(self) -> Iterator[str]:
        """The names in an object. After each, the caller reads its value."""
        return (self._key() for _ in self._steps("{"))

    def stretches(self) -> Iterator[Stretch]:
        """All of the array or the object that starts here."""
        opening = self.peek()
        for _ in self._steps(opening):
            checkpoint()
            self.peek()
            self._fill(WINDOW)
            yield self._guessed(opening) or self._walked(opening)

    def _guessed(self, opening: str) -> Stretch | None:
        """Up to where the window's last element seems to start. Only a stretch that parses proves it."""
        window = self._text[self._at : self._at + WINDOW]
        end = len(window)
        for _ in range(3):
            # Elements start alike, so the first shows what to look for after a comma.
            start = re.escape(window[:1]) if window[:1] in ('"', "[", "{") else ""
            found = re.compile(rf".*(,)\s*+{start}", re.DOTALL).match(window, 0, end)
            if not found or not (end := found.start(1)):
                return None
            text = f"{opening}{window[:end]}{_CLOSING[opening]}"
            try:
                values = parse_fast(text)
                values, used = DECODER.raw_decode(text) if values is None else (values, len(text))
            except (ValueError, RecursionError):
                continue
            if not values:
                return None
            # The container may have closed earlier in the window.
            self._at += used - 2
            return Stretch(text[:used], values)
        return None

    def _walked(self, opening: str) -> Stretch:
        """Element by element, which finds the exact place of a fault."""
        members: dict[int | str, Any] = {}
        size = 0
        while True:
            key = self._key() if opening == "{" else len(members)
            if key in members:
                raise self.error(f"{quote(key)} is given twice.")
            before = self._at
            members[key] = self.value()
            # After a refill the difference is negative, and the stretch ends.
            size += self._at - before if self._at > before else WINDOW
            if size >= WINDOW or self.peek() != ",":
                values = members if opening == "{" else list(members.values())
                return Stretch(json.dumps(values), values)
            self._at += 1
