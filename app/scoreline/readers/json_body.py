"""A JSON body as Python values, with its arrays as RawArrays.

Arrays are read a window at a time. That keeps memory flat, checks the limits as it goes, and never holds
the interpreter lock for long. The standard library judges all that the fast readers pass over.
"""

import codecs
import json
import re
from contextlib import suppress
from itertools import chain
from typing import Any

from scoreline.core.arrays import Array
from scoreline.core.progress import checkpoint, reserve
from scoreline.errors import InputError, Loc, quote
from scoreline.readers.json_objects import find_run
from scoreline.readers.json_runs import read_digits, read_floats, read_rows, read_tokens
from scoreline.readers.json_text import parse_fast
from scoreline.schemas.raw import Coded, RawArray, Unparsed
from scoreline.settings import Limits

# Small enough to stay in the processor's cache.
WINDOW = 2**18
# Under this many bytes, the standard library is faster than setting up NumPy.
SHORT_RUN = 128
# A float; and a Python object with its key and its validated copy.
_CELL_BYTES, _VALUE_BYTES = 8, 550
_VALUES_PER_CHECKPOINT = 2**12

_SPACE = re.compile(rb"[ \t\r\n]*+")
_SCALAR = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[-+.\w]++', re.DOTALL)
_ROWS_END = re.compile(rb"\][ \t\r\n]*+\]")
# Lists of the many small objects of a summary, which hold no columns.
_STORED_LISTS = (("summaries",), ("slices",), ("scores",))
_PLAIN_NAME = re.compile(rb'"(\w++)"')
_DECODER = json.JSONDecoder()


def read_json(body: bytes, limits: Limits) -> Any:
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError((), "The body is in UTF-16. Save it as UTF-8.", "json_invalid")
    reader = _Reader(body, limits)
    if not reader.peek():
        raise InputError((), "The body is empty. Send a JSON object.", "json_invalid")
    value = reader.value(())
    if reader.peek():
        raise reader.error((), "more text follows the end. For JSON Lines, use the /file route")
    return value


class _Reader:
    def __init__(self, body: bytes, limits: Limits) -> None:
        self.body, self.view, self.limits = body, memoryview(body), limits
        self.at = len(codecs.BOM_UTF8) if body.startswith(codecs.BOM_UTF8) else 0
        self.values = self.expected = self.cells = 0
        # A run of objects up to here did not parse in one call.
        self._walk_until = 0

    def peek(self) -> bytes:
        """Skips white space, and returns the next byte."""
        if (head := self.body[self.at : self.at + 1]) > b" ":
            return head
        space = _SPACE.match(self.body, self.at)
        assert space
        self.at = space.end()
        return self.body[self.at : self.at + 1]

    def error(self, loc: Loc, cause: str) -> InputError:
        line, column = self.body.count(b"\n", 0, self.at) + 1, self.at - self.body.rfind(b"\n", 0, self.at)
        if self.at >= len(self.body):
            cause = "the body ends too early. Was it cut short?"
        message = f"Invalid JSON at line {line}, byte {column}: {cause}"
        return InputError(loc, message if cause.endswith("?") else f"{message}.", "json_invalid")

    def take(self, loc: Loc, *expected: bytes) -> bytes:
        found = self.peek()
        if found not in expected:
            raise self.error(loc, "expected " + " or ".join(f"`{mark.decode()}`" for mark in expected))
        self.at += 1
        return found

    def _count_values(self, loc: Loc, more: int = 1) -> None:
        self.values += more
        if self.values > self.limits.max_json_values:
            advice = _advice(loc, "Send a list per column. For an object per row, use the /file route.")
            self.limits.check("max_json_values", self.values, loc, advice)
        if self.values % _VALUES_PER_CHECKPOINT < more:
            checkpoint()
            self._expect_values(loc)

    def _expect_values(self, loc: Loc) -> None:
        """Summaries are nearly all named values, so a merge too large is refused before it is read."""
        expected = self.values
        if loc[:1] == ("summaries",) and not self.expected:
            expected = max(expected, self.body.count(b'":'))
            self.limits.check("max_json_values", expected, loc[:1], _advice(loc, ""))
        if expected > self.expected:
            reserve(_VALUE_BYTES * (expected - self.expected))
            self.expected = expected

    def _count_cells(self, loc: Loc, rows: int, more_cells: int) -> None:
        self.cells += more_cells
        if rows > self.limits.max_rows or self.cells > self.limits.max_cells:
            advice = _advice(loc, "Score it in pieces with /summarize and /merge.")
            self.limits.check("max_rows", rows, loc, advice)
            self.limits.check("max_cells", self.cells, loc, advice)

    def value(self, loc: Loc, in_column: bool = False) -> Any:
        self._count_values(loc)
        head = self.peek()
        if head not in (b"{", b"["):
            return self._scalar(loc)
        self.limits.check("max_depth", len(loc) + 1, loc)
        self.at += 1
        if self.peek() == (b"}" if head == b"{" else b"]"):
            self.at += 1
            return {} if head == b"{" else []
        if head == b"{":
            return self._object(loc)
        return self._list(loc, in_column) if in_column or self.peek() == b"{" else self._column(loc)

    def _scalar(self, loc: Loc) -> Any:
        token = _SCALAR.match(self.body, self.at)
        try:
            value = json.loads(token[0].decode() if token else "")
        except UnicodeDecodeError:
            raise self.error(loc, "this text is not UTF-8. Save the body as UTF-8") from None
        except ValueError:
            cause = "expected a number, a string in double quotes, true, false or null"
            raise self.error(loc, cause) from None
        assert token
        self.at = token.end()
        return value

    def _object(self, loc: Loc) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        while True:
            name = self._name(loc)
            if name in fields:
                raise InputError((*loc, name), f"{quote(name)} is given twice. Give it once.", "duplicate")
            self.take(loc, b":")
            fields[name] = self.value((*loc, name))
            if self.take(loc, b",", b"}") == b"}":
                return fields

    def _name(self, loc: Loc) -> str:
        if self.peek() != b'"':
            raise self.error(loc, "expected a field name in double quotes")
        if plain := _PLAIN_NAME.match(self.body, self.at):
            self.at = plain.end()
            return plain[1].decode()
        name: str = self._scalar(loc)
        return name

    def _list(self, loc: Loc, in_column: bool) -> list[Any]:
        elements: list[Any] = []
        while True:
            stored = loc[-1:] in _STORED_LISTS and not in_column
            run = self._objects((*loc, len(elements))) if stored else None
            elements += run or [self.value((*loc, len(elements)), in_column)]
            if self.take(loc, b",", b"]") == b"]":
                return elements

    def _objects(self, loc: Loc) -> list[Any] | None:
        """As many elements as a window holds, in one call. None leaves the next one to the walk."""
        if self.at < self._walk_until or self.peek() != b"{":
            return None
        self._expect_values(loc)
        window = self.body[self.at : self.at + WINDOW]
        run, start = find_run(window), self.at
        checkpoint()
        if run is None:
            return None
        elements: list[Any] | None = None
        if len(loc) + run.depth <= self.limits.max_depth:
            reserve(run.memory)
            with suppress(UnicodeDecodeError):
                elements = parse_fast(f"[{window[: run.length].decode()}]")
        if elements is None:
            self._walk_until = start + run.length
            return None
        self.at += run.length
        self._count_values(loc, run.fields + len(elements))
        self._count_cells(loc, 0, run.cells)
        return elements

    def _column(self, loc: Loc) -> RawArray:
        parts: list[tuple[Array | Coded | None, Unparsed]] = []
        length = 0
        while True:
            head, start = self.peek(), self.at
            if head == b"]":
                raise self.error((*loc, length), "a comma must be followed by a value")
            if head == b"[":
                self.limits.check("max_depth", len(loc) + 2, loc)
            fast = self._fast_run(head)
            elements = (
                len(fast) if fast is not None else self._plain_run(head) or self._walked_run(loc, length)
            )
            parts.append((fast, Unparsed(self.view[start : self.at])))
            length += elements
            cells = self.body.count(b",", start, self.at) + 1 if head == b"[" else elements
            self._count_cells(loc, length, cells)
            # Once in pieces, and once joined.
            reserve(2 * _CELL_BYTES * cells)
            if self.take((*loc, length), b",", b"]") == b"]":
                return RawArray(length, parts)

    def _guess_end(self, head: bytes) -> int:
        """Where the last whole element of this window seems to end. Only a run that parses proves it."""
        body, start, stop = self.body, self.at, self.at + WINDOW
        if head == b"[":
            last = _ROWS_END.search(body, start, stop)
            return last.start() + 1 if last else body.rfind(b"]", start, stop) + 1
        end = body.find(b"]", start, stop)
        if end >= 0:
            return end
        return body.rfind(b'",', start, stop) + 1 if head == b'"' else body.rfind(b",", start, stop)

    def _fast_run(self, head: bytes) -> Array | Coded | None:
        end = self._guess_end(head)
        if end - self.at < SHORT_RUN:
            return None
        run = self.body[self.at : end]
        if head != b"[" and (b"[" in run or b"{" in run):
            return None
        for read in (read_rows,) if head == b"[" else (read_digits, read_floats, read_tokens):
            if (piece := read(run)) is not None:
                self.at = end
                return piece
        return None

    def _plain_run(self, head: bytes) -> int:
        """Checks elements with the standard library, and returns how many; 0 if it cannot."""
        # If the guess fell on a bracket inside a string, these may mark the end of an element.
        others = (self.body.rfind(mark, self.at, self.at + WINDOW) + 1 for mark in (b'",', b"],", b'"', b"]"))
        for end in chain([self._guess_end(head)], others):
            if end <= self.at:
                continue
            try:
                text = f"[{self.body[self.at : end].decode()}]"
                elements, used = _DECODER.raw_decode(text)
            except (ValueError, RecursionError):
                continue
            if not _plain(elements, text):
                return 0
            self.at += len(text[1 : used - 1].encode())
            return len(elements)
        return 0

    def _walked_run(self, loc: Loc, first: int) -> int:
        """Reads a window element by element, which finds the exact place of a fault."""
        stop, count = self.at + WINDOW, 0
        while True:
            self.value((*loc, first + count), in_column=True)
            count += 1
            if self.at >= stop or self.peek() != b",":
                return count
            self.at += 1


def _advice(loc: Loc, for_rows: str) -> str:
    return "Merge in steps: a merged summary merges again." if loc[:1] == ("summaries",) else for_rows


def _plain(elements: list[Any], text: str) -> bool:
    """No object and no list within a row: only the walk checks keys and nesting."""
    if "{" not in text and text.count("[") == 1:
        return True
    cells = (cell for element in elements for cell in (element if type(element) is list else (element,)))
    return {dict, list}.isdisjoint(map(type, cells))
