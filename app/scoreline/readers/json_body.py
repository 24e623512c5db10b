"""A request's JSON as Python values, with its lists of numbers and labels as RawArrays.

Columns are nearly all of a body, so their runs go straight into NumPy arrays, with no Python object for each
row. The limits are checked after every run, so an oversized body is refused before the rest is read.
"""

import codecs
import json
import re
import threading
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any

import numpy as np

from scoreline.core.arrays import Array, rank_rows
from scoreline.errors import InputError, Loc
from scoreline.readers.json_reader import STRING, JsonReader, count, most_keys, parse_elements
from scoreline.schemas.raw import Coded, RawArray
from scoreline.settings import Limits

try:
    import simdjson
except ImportError:
    simdjson = None  # type: ignore[assignment,unused-ignore]

# Under this many bytes, parsing a run is faster than setting up NumPy.
SHORT_RUN = 128

_SCALAR = re.compile(rb"%b|[-+.\w]*+" % STRING, re.DOTALL)
_PLAIN_KEY = re.compile(rb'"(\w++)":')
_parsers = threading.local()
_COMMA, _ZERO = b",0"
_NOT_STRUCTURE = bytes(set(range(256)) - set(b"[],"))
_LONGEST_TOKEN = 128
_BYTE_MASKS = np.array([2 ** (8 * size) - 1 for size in range(9)], np.uint64)
# 2^64 over the golden ratio, the usual multiplier for hashing.
_MIXER = np.uint64(0x9E3779B97F4A7C15)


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
        if self.peek() != b'"':
            raise self.invalid(loc, "expected a field name in double quotes")
        if plain := _PLAIN_KEY.match(self.text, self.at):
            self.at = plain.end()
            return plain[1].decode()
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
            cells = self.text.count(b",", start, self.at) + 1 if nested else len(run)
            self._count(loc, cells=cells, rows=rows)
        return RawArray(rows, parts)


def _read_run(run: bytes) -> Array | Coded | list[Any] | None:
    """By the first reader that suits it. Each gives exactly what the standard library would, or None."""
    nested = run.startswith(b"[")
    if len(run) >= SHORT_RUN and (nested or (b"[" not in run and b"{" not in run)):
        for read in (_read_rows,) if nested else (_read_digits, _read_floats, _read_tokens):
            if (piece := read(run)) is not None:
                return piece
    return parse_elements(run)


def _read_digits(run: bytes) -> Coded | None:
    """One-digit numbers at even spacing, the usual labels, read straight off the bytes."""
    if run[1:2] != b",":
        return None
    run = run.rstrip(b" \t\r\n")
    separator = b", " if run[2:3] == b" " else b","
    step = len(separator) + 1
    if len(run) % step != 1:
        return None
    data = np.frombuffer(run, np.uint8)
    if any((data[offset::step] != byte).any() for offset, byte in enumerate(separator, 1)):
        return None
    digits = data[::step] - _ZERO
    highest = int(digits.max())
    if highest > 9:
        return None
    if highest == 1 and digits.min() == 0:
        return Coded([0, 1], digits)
    codes, examples = rank_rows([digits], len(digits))
    return Coded(digits[examples].tolist(), codes.astype(np.uint8))


def _read_floats(run: bytes) -> Array | None:
    """Numbers. The caller has seen to it that the run holds no array, which simdjson would flatten."""
    if simdjson is None or run.startswith(b'"'):
        return None
    # A parser keeps its buffers between uses, and serves one thread.
    if not hasattr(_parsers, "parser"):
        _parsers.parser = simdjson.Parser()
    try:
        return np.frombuffer(_parsers.parser.parse(b"[%b]" % run).as_buffer(of_type="d"))
    except (ValueError, TypeError, RuntimeError):
        return None


def _read_rows(run: bytes) -> Array | None:
    """Equally long lists of numbers."""
    structure = run.translate(None, _NOT_STRUCTURE)
    width = structure.find(b"]")
    rows = (len(structure) + 1) // (width + 2)
    if width < 1 or structure != b",".join([b"[%b]" % (b"," * (width - 1))] * rows):
        return None
    values = _read_floats(run)
    return values.reshape(rows, width) if values is not None and len(values) == rows * width else None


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
