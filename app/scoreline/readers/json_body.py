"""A JSON body as Python values, with its arrays as RawArrays.

Arrays are read a window at a time. That keeps memory flat, checks the limits as it goes, and never holds
the interpreter lock for long. The standard library judges all that the fast readers pass over.
"""

import codecs
import json
import re
from itertools import chain
from typing import Any

from scoreline.core.arrays import Array
from scoreline.core.progress import checkpoint, reserve
from scoreline.errors import InputError, Loc, quote
from scoreline.readers.json_runs import read_digits, read_floats, read_rows, read_tokens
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
# Summaries hold many small objects, whose fields one match reads several times faster than a walk.
_SHORT_FIELD = re.compile(
    rb"""[ \t\r\n]*+ "(\w++)": [ ]?+
    (?: (?: (null|true|false) | (0|[1-9][0-9]{0,17}) | "([^"]*+)" | \[ (\[[^"}]{0,4096}\]) \] ) [,}] )?""",
    re.VERBOSE,
)
_NAME, _WORD, _NUMBER, _TEXT, _TABLE = range(1, 6)
_NOT_SHORT = object()
_BRACE = ord("}")
_NEEDS_NO_ESCAPE = bytes(set(range(32, 127)) - set(b'"\\'))
_WORDS = {b"null": None, b"true": True, b"false": False}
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
        self._next_look = self._after(0)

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

    def _look(self, loc: Loc) -> None:
        """Once in many values, and at the first one too many."""
        advice = _advice(loc, "Send a list per column. For an object per row, use the /file route.")
        self.limits.check("max_json_values", self.values, loc, advice)
        checkpoint()
        self._expect_values(loc)
        self._next_look = self._after(self.values)

    def _after(self, values: int) -> int:
        return min(values + _VALUES_PER_CHECKPOINT, self.limits.max_json_values + 1)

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
        self.values += 1
        if self.values >= self._next_look:
            self._look(loc)
        head = self.peek()
        if head not in (b"{", b"["):
            return self._scalar(loc)
        self.limits.check("max_depth", len(loc) + 1, loc)
        self.at += 1
        if (first := self.peek()) == (b"}" if head == b"{" else b"]"):
            self.at += 1
            return {} if head == b"{" else []
        if head == b"{":
            return self._object(loc)
        return self._list(loc, in_column) if in_column or first == b"{" else self._column(loc)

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
        body = self.body
        while True:
            found = _SHORT_FIELD.match(body, self.at, self.at + WINDOW)
            name = found[_NAME].decode() if found else self._name(loc)
            if name in fields:
                raise InputError((*loc, name), f"{quote(name)} is given twice. Give it once.", "duplicate")
            if found and (value := self._short_value(found, loc, name)) is not _NOT_SHORT:
                fields[name], self.at = value, found.end()
                self.values += 1
                if self.values >= self._next_look:
                    self._look((*loc, name))
            else:
                if found:
                    self.at = found.end(_NAME) + 2
                else:
                    self.take(loc, b":")
                fields[name] = self.value((*loc, name))
                self.take(loc, b",", b"}")
            if body[self.at - 1] == _BRACE:
                return fields

    def _name(self, loc: Loc) -> str:
        if self.peek() != b'"':
            raise self.error(loc, "expected a field name in double quotes")
        name: str = self._scalar(loc)
        return name

    def _short_value(self, found: re.Match[bytes], loc: Loc, name: str) -> object:
        """A word, a whole number, plain text or a small table."""
        kind = found.lastindex
        if kind == _WORD:
            return _WORDS[found[_WORD]]
        if kind == _NUMBER:
            return int(found[_NUMBER])
        if kind == _TEXT:
            text = found[_TEXT]
            return _NOT_SHORT if text.translate(None, _NEEDS_NO_ESCAPE) else text.decode()
        if kind != _TABLE or len(loc) + 3 > self.limits.max_depth:
            return _NOT_SHORT
        rows = found[_TABLE]
        if (table := read_rows(rows)) is None:
            return _NOT_SHORT
        self._count_cells((*loc, name), len(table), table.size)
        # The copy lets go of the parser's buffer and two views, which outweigh a small table.
        return RawArray(len(table), [(table.copy(), Unparsed(rows))])

    def _list(self, loc: Loc, in_column: bool) -> list[Any]:
        elements: list[Any] = []
        while True:
            elements.append(self.value((*loc, len(elements)), in_column))
            if self.take(loc, b",", b"]") == b"]":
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
