"""The one JSON reader, for request bodies and for files.

A library does all the parsing, but its Python objects take up to 30 times the memory of the text. So a long
list is handed to it in runs. A run is as many whole elements as fit in a window, such as `0.1, 0.2, 0.3`.

The standard library decides what is valid, so NaN and Infinity are numbers. No key may be given twice.
"""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from scoreline.errors import InputError, Loc, Place, quote

# In bytes. A window of this size stays in the processor's cache.
WINDOW = 2**18
# Walking or parsing anything much deeper would exhaust Python's stack.
_DEEPEST = 200

_SPACE = re.compile(rb"[ \t\r\n]*+")
STRING = rb'"(?:[^"\\]++|\\.)*+"'
_KEY_OR_BRACE = re.compile(rb"(%b)(\s*+:)?|[{}]" % STRING)
_FIRST_KEY = re.compile(rb'\{\s*+"[^"]*+"')
_END_OF_LISTS = re.compile(rb"\][ \t\r\n]*+\]")
_ESCAPED_COLON = re.compile(rb"\\u003[aA]")
_NO_VALUE = "expected a number, a string in double quotes, true, false or null"
_QUOTE, _COMMA, _COLON = b'",:'
# Tables with an entry for each byte: whether it marks structure, and how it changes the depth.
_IS_MARK = bytes(byte in b'"[]{},' for byte in range(256))
_DEPTH_STEP = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)])


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise KeyError
    return fields


_STANDARD = json.JSONDecoder(object_pairs_hook=_without_repeats)


def _first_repeat(text: bytes) -> tuple[str, int]:
    """The first key that an object repeats, and its place. The standard library does not tell the place."""
    open_objects: list[set[str]] = []
    for token in _KEY_OR_BRACE.finditer(text):
        if token[0] == b"{":
            open_objects.append(set())
        elif token[0] == b"}":
            open_objects.pop()
        elif token[2]:
            if (key := json.loads(token[1])) in open_objects[-1]:
                return key, token.start()
            open_objects[-1].add(key)
    raise ValueError("No key is repeated")


def try_parse(text: bytes) -> Any:
    """What the standard library would give, but faster. None leaves the text to `JsonReader.parse`."""
    try:
        value = msgspec.json.decode(text)
        # msgspec keeps only the last of repeated keys. Written out again, the value then has fewer colons.
        colons = count(text, b":") if b":" in text else 0
        # An object of columns is the largest of all, and counting its keys spares that copy.
        objects = [value, *value.values()] if isinstance(value, dict) else []
        if colons == sum(len(each) for each in objects if isinstance(each, dict)):
            return value
        same_colons = count(msgspec.json.encode(value), b":") == colons
        return value if same_colons and not _ESCAPED_COLON.search(text) else None
    except (msgspec.MsgspecError, ValueError, RecursionError):
        # Python writes NaN and Infinity, and msgspec does not read them.
        with suppress(KeyError, ValueError, RecursionError):
            return _STANDARD.decode(text.decode()) if b"NaN" in text or b"Infinity" in text else None
    return None


def parse_elements(run: bytes) -> list[Any] | None:
    elements: list[Any] | None = try_parse(b"[%b]" % run)
    return elements


def count(text: bytes, byte: bytes) -> int:
    """Several times faster than `bytes.count`."""
    data, step = np.frombuffer(text, np.uint8), 2**22
    return sum(int(np.count_nonzero(data[at : at + step] == byte[0])) for at in range(0, len(data), step))


def most_keys(text: bytes) -> int:
    """An upper bound: every key's colon follows a quote or white space, and few colons in strings do."""
    data = np.frombuffer(text, np.uint8)
    return int(np.count_nonzero((data[1:] == _COLON) & (data[:-1] <= _QUOTE)))


def _find_ends(window: bytes) -> tuple[list[int], int]:
    """The place of the comma or closing bracket after each element, and the elements' greatest depth."""
    if b"\\" in window:
        window = window.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    places = np.flatnonzero(np.frombuffer(window.translate(_IS_MARK), np.bool_))
    marks = np.frombuffer(window, np.uint8).take(places)
    outside_strings = ~np.logical_xor.accumulate(marks == _QUOTE)
    depths = (_DEPTH_STEP.take(marks) * outside_strings).cumsum()
    stop = int((depths < 0).argmax()) + 1 if depths.min(initial=0) < 0 else len(depths)
    is_end = (depths < 0) | ((depths == 0) & (marks == _COMMA) & outside_strings)
    return places[:stop][is_end[:stop]].tolist(), int(depths[:stop].max(initial=0))


class JsonReader:
    """A position in a JSON text. `more` brings the rest of a stream, of which only a window is kept."""

    def __init__(
        self, text: bytes, at: int = 0, more: Iterable[bytes] = (), first_line: int = 1, window: int = 0
    ) -> None:
        self.text, self.at = text, at
        self._more, self._first_line = iter(more), first_line
        self._window = window or WINDOW

    def error(self, loc: Loc, message: str, kind: str = "file_invalid") -> InputError:
        """A fault at the reader's position. In a file its line locates it, and `loc` is of no use."""
        line = self._first_line + self.text.count(b"\n", 0, self.at)
        return InputError((), message, "file_invalid", Place(number=line))

    def invalid(self, loc: Loc, cause: str) -> InputError:
        near = self.ahead(80).decode(errors="ignore")
        message = f"invalid JSON at {quote(near, 20)}: {cause}." if near else "the JSON is cut short."
        return self.error(loc, message)

    def repeated(self, loc: Loc, key: str) -> InputError:
        return self.error((*loc, key), f"{quote(key)} is given twice. Give it once.", "duplicate")

    def check_depth(self, loc: Loc, depth: int) -> None:
        if len(loc) + depth > _DEEPEST:
            raise self.error(loc, f"lists and objects are nested more than {_DEEPEST} deep.")

    def _fill(self, size: int) -> None:
        while len(self.text) - self.at < size and (piece := next(self._more, None)) is not None:
            self._first_line += count(self.text[: self.at], b"\n")
            self.text, self.at = self.text[self.at :] + piece, 0

    def ahead(self, size: int) -> bytes:
        """The next bytes, without using them up. There are fewer only at the end of the text."""
        self._fill(size)
        return self.text[self.at : self.at + size]

    def peek(self) -> bytes:
        """Skips white space, and returns the next byte."""
        head = self.text[self.at : self.at + 1]
        while head <= b" " and (head := self.ahead(1)) and head in b" \t\r\n":
            self.at = _SPACE.match(self.text, self.at).end()  # type: ignore[union-attr]
        return head

    def take(self, loc: Loc, *expected: bytes) -> bytes:
        if (found := self.peek()) not in expected:
            raise self.invalid(loc, "expected " + " or ".join(f"`{mark.decode()}`" for mark in expected))
        self.at += 1
        return found

    def has_more(self, loc: Loc, closing: bytes, done: int) -> bool:
        """Moves to the next element of a list or an object, or past its end. `done` elements were read."""
        if done:
            return self.take(loc, b",", closing) == b","
        self.at += 1
        empty = self.peek() == closing
        self.at += empty
        return not empty

    def parse(self, loc: Loc, size: int) -> Any:
        """The value in the next bytes, by the standard library, which can say where a fault is."""
        text = self.text[self.at : self.at + size]
        try:
            value = _STANDARD.decode(text.decode())
        except UnicodeDecodeError:
            raise self.invalid(loc, "this text is not UTF-8. Save it as UTF-8") from None
        except json.JSONDecodeError as error:
            self.at += len(error.doc[: error.pos].encode())
            cause = _NO_VALUE if error.msg == "Expecting value" else error.msg.removesuffix(" at").lower()
            if self.text[: self.at].rstrip().endswith(b",") and self.ahead(1) in (b"]", b"}"):
                cause = "the last value must not be followed by a comma"
            raise self.invalid(loc, cause) from None
        except KeyError:
            key, place = _first_repeat(text)
            self.at += place
            raise self.repeated(loc, key) from None
        except (ValueError, RecursionError):
            raise self.invalid(loc, "a number is too long, or lists are nested too deeply") from None
        self.at += size
        return value

    def run(self, loc: Loc, done: int, parse: Callable[[bytes], Any], longest: int = 0) -> Any:
        """The next elements of a list, of which `done` were read, as `parse` gives them or else as a list.

        It is None if the next element is longer than both a window and `longest`.
        """
        head = self.peek()
        self._fill(self._window)
        start, end = self.at, self._guess_end(head)
        # A guess costs almost nothing, and if the run parses then it was right.
        if end > start and (values := parse(self.text[start:end])) is not None:
            self.at = end
            return values
        if not (ends := self._measure(loc, longest)):
            return None
        if (run := self.ahead(ends[-1])) and (values := parse(run)) is not None:
            self.at += len(run)
            return values
        # Parse the elements one by one, so that an error can name the faulty one.
        start, values = self.at, []
        for end in ends:
            self.at += bool(values)
            values.append(self.parse((*loc, done + len(values)), start + end - self.at))
        return values

    def _guess_end(self, head: bytes) -> int:
        """Where the last whole element of the window seems to end."""
        text, start, stop = self.text, self.at, self.at + self._window
        if head == b"{":
            # Objects in a list start alike, so the first shows what to look for.
            first_key = _FIRST_KEY.match(text, start, stop)
            return text.rfind(b",", start, text.rfind(first_key[0], start, stop)) if first_key else 0
        if head == b"[":
            last = _END_OF_LISTS.search(text, start, stop)
            return last.start() + 1 if last else text.rfind(b"]", start, stop) + 1
        if (end := text.find(b"]", start, stop)) >= 0:
            return end
        return text.rfind(b'",', start, stop) + 1 if head == b'"' else text.rfind(b",", start, stop)

    def _measure(self, loc: Loc, longest: int) -> list[int]:
        """Where each element of the window really ends, counted from here."""
        # Most lists that get here are nearly over, so start with a small window.
        size = min(2**12, self._window)
        while True:
            window = self.ahead(size)
            ends, depth = _find_ends(window)
            self.check_depth(loc, depth + 1)
            if len(window) < size:
                # With no end, the text is cut short or lacks a quote. Parsing it will tell which.
                return ends or [len(window)]
            if (ends and window[ends[-1]] != _COMMA) or size >= max(self._window, 0 if ends else longest):
                return ends
            size *= 8
