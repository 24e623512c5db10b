"""The one JSON reader, for request bodies and for files.

A library does all the parsing, but its Python objects take up to 30 times the memory of the text. So a long
list is handed to it in runs. A run is as many whole elements as fit in a window, such as `0.1, 0.2, 0.3`.

Columns are nearly all of a body, so their runs go straight into NumPy arrays, with no Python object for each
row. The limits are checked after every run, so an oversized body is refused before the rest is read.

The standard library decides what is valid, so NaN and Infinity are numbers. No key may be given twice.
"""

import codecs
import json
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import reduce
from typing import Any

import msgspec
import numpy as np

from scoreline.core.arrays import Array, rank_rows
from scoreline.errors import InputError, Loc, Place, quote
from scoreline.schemas.columns import Coded, RawArray
from scoreline.settings import Limits

try:
    import simdjson
except ImportError:
    simdjson = None  # type: ignore[assignment,unused-ignore]

# In bytes. A window of this size stays in the processor's cache.
WINDOW = 2**18
# Under this many bytes, parsing a run is faster than setting up NumPy.
SHORT_RUN = 128
# Walking or parsing anything much deeper would exhaust Python's stack.
_DEEPEST = 200
_LONGEST_TOKEN = 128

_SPACE = re.compile(rb"[ \t\r\n]*+")
_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_SCALAR = re.compile(rb"%b|[-+.\w]*+" % _STRING, re.DOTALL)
_PLAIN_KEY = re.compile(rb'[ \t\r\n]*+"(\w++)": ?')
_KEY_OR_BRACE = re.compile(rb"(%b)(\s*+:)?|[{}]" % _STRING)
_FIRST_KEY = re.compile(rb'\{\s*+"[^"]*+"')
_END_OF_LISTS = re.compile(rb"\][ \t\r\n]*+\]")
_ESCAPED_COLON = re.compile(rb"\\u003[aA]")
_NO_VALUE = "expected a number, a string in double quotes, true, false or null"
_QUOTE, _COMMA, _COLON, _ZERO = b'",:0'
# Tables with an entry for each byte: whether it marks structure, and how it changes the depth.
_IS_MARK = bytes(byte in b'"[]{},' for byte in range(256))
_DEPTH_STEP = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)])
_BYTE_MASKS = np.array([2 ** (8 * size) - 1 for size in range(9)], np.uint64)
# 2^64 over the golden ratio, the usual multiplier for hashing.
_MIXER = np.uint64(0x9E3779B97F4A7C15)
# A simdjson parser keeps its buffers between uses, and serves one thread.
_parsers = threading.local()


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
            # The search is slow, and a list of numbers cannot end without a key or the text's end in sight.
            may_end = stop >= len(text) or text.find(b'"', start, stop) >= 0
            last = _END_OF_LISTS.search(text, start, stop) if may_end else None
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


def read_json(body: bytes, limits: Limits) -> Any:
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError((), "The body is in UTF-16. Save it as UTF-8.", "json_invalid")
    reader = _BodyReader(body, limits)
    if not reader.peek():
        raise InputError((), "The body is empty. Send a JSON object.", "json_invalid")
    value = reader.value(())
    if reader.peek():
        raise reader.invalid((), "more text follows the end. For JSON Lines, use the /file route")
    return value


class _BodyReader(JsonReader):
    """Applies the limits, and locates an error by its field and row."""

    def __init__(self, body: bytes, limits: Limits) -> None:
        super().__init__(body, len(codecs.BOM_UTF8) if body.startswith(codecs.BOM_UTF8) else 0)
        self._limits, self._values, self._cells = limits, 0, 0

    def error(self, loc: Loc, message: str, kind: str = "json_invalid") -> InputError:
        return InputError(loc, message, kind)

    def invalid(self, loc: Loc, cause: str) -> InputError:
        line, column = self.text.count(b"\n", 0, self.at) + 1, self.at - self.text.rfind(b"\n", 0, self.at)
        cause = f"{cause}." if self.at < len(self.text) else "the body ends too early. Was it cut short?"
        return self.error(loc, f"Invalid JSON at line {line}, byte {column}: {cause}")

    def check_depth(self, loc: Loc, depth: int) -> None:
        self._limits.check("max_depth", len(loc) + depth, loc)

    def _count(self, loc: Loc, values: int = 0, cells: int = 0, rows: int = 0) -> None:
        self._values, self._cells, limits = self._values + values, self._cells + cells, self._limits
        if self._values > limits.max_json_values or rows > limits.max_rows or self._cells > limits.max_cells:
            as_columns = "Send a list per column. For an object per row, use the /file route."
            in_pieces = "Score it in pieces with /summarize and /merge."
            if loc[:1] == ("summaries",):
                as_columns = in_pieces = "Merge in steps: a merged summary merges again."
            limits.check("max_json_values", self._values, loc, as_columns)
            limits.check("max_rows", rows, loc, in_pieces)
            limits.check("max_cells", self._cells, loc, in_pieces)

    def value(self, loc: Loc) -> Any:
        self._count(loc, values=1)
        if (head := self.peek()) not in (b"{", b"["):
            return self._scalar(loc)
        self.check_depth(loc, 1)
        if head == b"{":
            return self._object(loc)
        if not self.has_more(loc, b"]", 0):
            return []
        return self._objects(loc) if self.peek() == b"{" else self._column(loc)

    def _scalar(self, loc: Loc) -> Any:
        return self.parse(loc, _SCALAR.match(self.text, self.at).end() - self.at)  # type: ignore[union-attr]

    def _key(self, loc: Loc) -> str:
        if plain := _PLAIN_KEY.match(self.text, self.at):
            self.at = plain.end()
            return plain[1].decode()
        if self.peek() != b'"':
            raise self.invalid(loc, "expected a field name in double quotes")
        key: str = self._scalar(loc)
        self.take(loc, b":")
        return key

    def _object(self, loc: Loc) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        while self.has_more(loc, b"}", len(fields)):
            if (key := self._key(loc)) in fields:
                raise self.repeated(loc, key)
            fields[key] = self.value((*loc, key))
        return fields

    def _objects(self, loc: Loc) -> list[Any]:
        """A list of small objects, such as summaries, is parsed in runs. Models hold columns: walk them."""
        elements: list[Any] = []
        while not elements or self.has_more(loc, b"]", len(elements)):
            start = self.at
            if loc != ("models",) and (run := self.run(loc, len(elements), parse_elements)):
                keys = most_keys(text := self.text[start : self.at])
                self._count(loc, values=keys + len(run), cells=max(0, count(text, b",") + 1 - keys))
                elements += run
            else:
                elements.append(self.value((*loc, len(elements))))
        return elements

    def _column(self, loc: Loc) -> RawArray:
        parts: list[tuple[Array | Coded | None, memoryview]] = []
        rows = 0
        while not rows or self.has_more((*loc, rows), b"]", rows):
            nested, start = self.peek() == b"[", self.at
            self.check_depth(loc, 1 + nested)
            if (run := self.run(loc, rows, _read_run)) is None:
                # One element is longer than a window. It will become Python objects, so it counts as such.
                run = [self.value((*loc, rows))]
                self._count(loc, values=self.text.count(b",", start, self.at))
            # A run of Python objects is dropped, and parsed again from its text when it is needed.
            parts.append((None if isinstance(run, list) else run, memoryview(self.text)[start : self.at]))
            rows += len(run)
            cells = run.size if isinstance(run, np.ndarray) else len(run)
            if nested and isinstance(run, list):
                cells = self.text.count(b",", start, self.at) + 1
            self._count(loc, cells=cells, rows=rows)
        return RawArray(rows, parts)


def _read_run(run: bytes) -> Array | Coded | list[Any] | None:
    """By the first reader that suits it. Each gives exactly what the standard library would, or None."""
    nested = run.startswith(b"[")
    if len(run) >= SHORT_RUN and (nested or (b"[" not in run and b"{" not in run)):
        for read in (_read_floats,) if nested else (_read_digits, _read_nulls, _read_floats, _read_tokens):
            if (piece := read(run)) is not None:
                return piece
    return parse_elements(run)


def _read_digits(run: bytes) -> Coded | None:
    """One-digit numbers at even spacing, the usual labels, read straight off the bytes."""
    if run[1:2] != b",":
        return None
    run, separator = run.rstrip(b" \t\r\n"), b", " if run[2:3] == b" " else b","
    data, step = np.frombuffer(run, np.uint8), len(separator) + 1
    if len(run) % step != 1 or any((data[at::step] != byte).any() for at, byte in enumerate(separator, 1)):
        return None
    digits = data[::step] - _ZERO
    if (highest := digits.max()) > 9:
        return None
    if highest == 1 and digits.min() == 0:
        return Coded([0, 1], digits)
    codes, examples = rank_rows([digits], len(digits))
    return Coded(digits[examples].tolist(), codes.astype(np.uint8))


def _read_nulls(run: bytes) -> Coded | None:
    """Nulls with a few one-digit numbers among them, as where most rows have no label."""
    # The start of the run must be over half nulls, each of which has four bytes.
    if run.count(b"null", 0, SHORT_RUN) <= SHORT_RUN // 8:
        return None
    separator = b", " if b", " in run[:SHORT_RUN] else b","
    null, data = b"null" + separator, np.frombuffer(run.rstrip(b" \t\r\n") + separator, np.uint8)
    places = np.flatnonzero(data - _ZERO <= 9)
    # A digit is three bytes shorter than a null. With those added back, every row has the same width.
    rows, misplaced = np.divmod(places + 3 * np.arange(len(places)), len(null))
    if misplaced.any() or any((data[places + at] != byte).any() for at, byte in enumerate(separator, 1)):
        return None
    rest = np.delete(data, places[:, None] + np.arange(1 + len(separator)))
    # `startswith` compares the array's bytes without a copy.
    if not (null * (nulls := len(rest) // len(null))).startswith(rest.data):
        return None
    digits, ranks = np.unique(data[places] - _ZERO, return_inverse=True)
    codes = np.full(nulls + len(rows), len(digits), np.uint8)
    codes[rows] = ranks
    return Coded([*digits.tolist(), None], codes)


def _read_floats(run: bytes) -> Array | None:
    """Numbers, or equally long lists of them. The caller has seen to it that the two are not mixed."""
    if simdjson is None or run.startswith(b'"'):
        return None
    if not hasattr(_parsers, "parser"):
        _parsers.parser = simdjson.Parser()
    with suppress(ValueError, TypeError, RuntimeError):
        elements = _parsers.parser.parse(b"[%b]" % run)
        if not run.startswith(b"["):
            return np.frombuffer(elements.as_buffer(of_type="d"))
        # simdjson flattens lists of any lengths and depths, so those are checked first.
        if count(run, b"[") == len(elements) and len(set(map(len, elements))) == 1 and len(elements[0]):
            return np.frombuffer(elements.as_buffer(of_type="d")).reshape(len(elements), -1)
    return None


def words_in(data: bytes, starts: Array, lengths: Array) -> Iterator[Array]:
    """Spans of the data as 64-bit words, the last word first. Short spans are padded with zeros."""
    longest = int(lengths.max(initial=0))
    # Steps of one byte make every position the start of a word.
    words_at = np.ndarray(len(data) + longest + 1, "<u8", data + bytes(longest + 8), strides=(1,))
    for offset in reversed(range(0, longest, 8)):
        yield words_at[starts + offset] & _BYTE_MASKS.take(lengths - offset, mode="clip")


def hashed(words: Iterable[Array]) -> Array:
    """Leading zeros change nothing, so a span's hash does not depend on the length of the others."""
    return reduce(lambda keys, word: (keys ^ (keys >> np.uint64(29))) * _MIXER + word, words)


def _read_tokens(run: bytes) -> Coded | None:
    """Any short values: the text between commas is compared as bytes, and each distinct one parsed once."""
    ends = np.flatnonzero(np.frombuffer(run + b",", np.uint8) == _COMMA)
    starts = np.append(0, ends[:-1] + 1)
    lengths = ends - starts
    if not 0 < lengths.max() <= _LONGEST_TOKEN or b"\0" in run:
        return None
    words = list(words_in(run, starts, lengths))
    keys = hashed(words)
    ordered = np.sort(keys)
    distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    codes = np.searchsorted(distinct, keys)
    examples = np.empty(len(distinct), np.intp)
    examples[codes] = np.arange(len(codes))
    # Longer tokens were hashed, and two of them may have met.
    if len(words) > 1 and any((word[examples][codes] != word).any() for word in words):
        return None
    tokens = [
        run[start:end] for start, end in zip(starts[examples].tolist(), ends[examples].tolist(), strict=True)
    ]
    try:
        values = json.loads(f"[{b','.join(tokens).decode()}]")
    except (ValueError, RecursionError):
        return None
    # A comma inside a string or an object leaves fewer values than tokens.
    if len(values) != len(tokens):
        return None
    return Coded(values, codes.astype(np.uint8 if len(values) <= 256 else np.int32))
