"""What every file format offers: names, and the cells of chosen columns a block of rows at a time."""

import codecs
import io
import unicodedata
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import IO, Any, TypeVar

from scoreline.core.arrays import cached_property
from scoreline.errors import InputError, Place
from scoreline.readers.json_reader import count
from scoreline.schemas.columns import FILL_OR_DROP
from scoreline.schemas.reports import Notice
from scoreline.settings import Limits

EMPTY_CELL = f"the cell is empty. {FILL_OR_DROP}"
CURL_HINT = "`curl -d @file` strips line breaks: use `--data-binary @file` or `-F file=@file`."
TOO_LARGE = "Score it with `scoreline score`, or in pieces."
# Objects that serve as maps can have any number of keys. Past this many, only fields asked for are listed.
_NESTED_FIELDS = 1000
# Undecided blocks are held in memory, so a file that never decides is refused after this many.
_MOST_WAITING = 200

T = TypeVar("T")
# The keys that lead to a column, or to a field inside one.
FieldPath = tuple[str, ...]


@dataclass(frozen=True)
class Block:
    # An Arrow array for each chosen column, by the column's place in `OpenTable.names`.
    cells: dict[int, Any]
    # Where each row is in the file, from 1.
    lines: Sequence[int]


class OpenTable:
    names: list[str]
    # What `Block.lines` counts: "line" or "row".
    unit = "row"
    # In a workbook, the name of the sheet that is read.
    sheet: str | None = None
    # None where each column has a type. A workbook has "": like text, it cannot tell a name from a number.
    delimiter: str | None = None

    def blocks(self, chosen: list[int]) -> Iterator[Block]:
        raise NotImplementedError


@dataclass(frozen=True)
class Hints:
    """What the caller knows of a file."""

    # Columns that it should have, which tell a header from a title and a row from a column.
    expected: Sequence[str] = ()
    encoding: str | None = None
    sheet: str | None = None
    # Whether the truth is one column with a list in each row.
    truth_in_lists: bool = False
    # The path of the list of rows inside a JSON object.
    rows: str | None = None
    # Whether the columns are only being listed, so that a fault in one of them does not matter yet.
    listing: bool = False
    # The places of the columns that are read only to be shown or searched, and so may have faults.
    optional: set[int] = field(default_factory=set)
    # Readers add here what the answer should say about the file.
    warnings: list[Notice] = field(default_factory=list)

    @cached_property
    def wanted(self) -> set[str]:
        return set(map(fold, self.expected))


def file_error(message: str, line: int | None = None, unit: str = "line") -> InputError:
    return InputError((), message, "file_invalid", Place(number=line, unit=unit))


class EmptyFileError(InputError):
    """A file with neither a header nor rows. As one part of a larger table, it is skipped."""


def empty_file(message: str) -> EmptyFileError:
    return EmptyFileError((), message, "file_invalid", Place())


class UndecidedError(InputError):
    """These rows can be read in two ways, but a later row may show which is meant."""


def once_decided(readings: Iterable[Callable[[], T]]) -> Iterator[T]:
    """The result of each reading, in order. One that is undecided waits until a later one has decided."""
    waiting = deque[Callable[[], T]]()
    for reading in readings:
        waiting.append(reading)
        try:
            if len(waiting) > 1:
                reading()
            while waiting:
                yield waiting[0]()
                waiting.popleft()
        except UndecidedError:
            if len(waiting) > _MOST_WAITING:
                break
    for reading in waiting:
        yield reading()


def check_width(columns: int, limits: Limits) -> None:
    """There is room for the truth and a few models, each with a column per class, and for the groups."""
    advice = f"There are {columns} columns to read. Give each model a file, or its scores as one list a row."
    limits.check("max_classes", (columns - limits.max_slices) // 4, (), advice)


def fold(name: str) -> str:
    """A column's name without the differences that people do not see, or do not mean."""
    return " ".join(unicodedata.normalize("NFC", name).split()).casefold()


def numbered_names(count: int) -> list[str]:
    """For a table without a header."""
    return [f"column_{number}" for number in range(1, count + 1)]


def with_nested(columns: Sequence[str], nested: Iterable[FieldPath], hints: Hints) -> list[FieldPath]:
    """The columns, then each field inside them whose dotted name no column has."""
    paths: list[FieldPath] = [(name,) for name in columns]
    taken = set(map(fold, columns))
    for path in dict.fromkeys(nested):
        name = fold(".".join(path))
        if name not in taken and (len(paths) < len(columns) + _NESTED_FIELDS or name in hints.wanted):
            paths.append(path)
    return paths


BLOCK_BYTES = 2**21
LONGEST_LINE = 2**24
# A table has too few words to tell one code page from another. Left to choose among them all, detectors
# misread half of the Windows-1252 tables in the tests, so any other code page must be named.
_UNICODE = "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"
_ENCODINGS = *_UNICODE, "cp1252"
_NAME_IT = "Save it as UTF-8, or name its `encoding`."


def _encoding_of(data: bytes, hints: Hints) -> str:
    import chardet

    encoding = chardet.detect(data, max_bytes=len(data), include_encodings=_ENCODINGS)["encoding"] or "utf-8"
    if not encoding.lower().startswith("utf"):
        message = (
            f"A file is not in Unicode, and was read as {encoding} (cp1252). "
            "If it was saved in another encoding, its letters are misread: name that in `encoding`."
        )
        hints.warnings.append({"code": "encoding_assumed", "message": message})
    return encoding


def as_utf8(stream: IO[bytes], hints: Hints) -> Iterator[bytes]:
    """The stream in pieces, as UTF-8.

    A stream cannot be read twice, and ASCII is the same in UTF-8 and Windows-1252. So the encoding is
    chosen on the first piece that holds anything else.
    """
    pieces, line = iter(lambda: stream.read(BLOCK_BYTES), b""), 1
    for first in pieces:
        if hints.encoding or not first.isascii() or b"\0" in first:
            break
        yield first
        line += count(first, b"\n")
    else:
        return
    # The next piece completes a character that the first one may end in.
    first += next(pieces, b"")
    encoding = hints.encoding or _encoding_of(first, hints)
    decoder = codecs.getincrementaldecoder(encoding)()
    for piece in chain([first], pieces, [b""]):
        try:
            text = decoder.decode(piece, final=not piece).encode()
        except UnicodeError as error:
            line += piece.count(b"\n", 0, getattr(error, "start", 0))
            raise file_error(f"this is not valid {codecs.lookup(encoding).name}. {_NAME_IT}", line) from None
        yield text
        line += count(text, b"\n")


class TextLines:
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        # The number of the next line to be handed out.
        self.line = 1
        self._rest = b""
        self._ready = io.BytesIO()

    def peek(self) -> bytes:
        """The next block, without using it up."""
        if not (block := self._ready.read()):
            block = self._next_block()
        self._ready = io.BytesIO(block)
        return block

    def block(self) -> bytes:
        """Whole lines; empty at the end of the file."""
        block = self._ready.read() or self._next_block()
        self.line += count(block, b"\n") + (block[-1:] not in (b"", b"\n"))
        return block

    def readline(self) -> str:
        if not (line := self._ready.readline()):
            self.peek()
            line = self._ready.readline()
        self.line += bool(line)
        return line.decode()

    def _next_block(self) -> bytes:
        data = self._rest
        for piece in self._pieces:
            data += piece
            # A final \r may be half of \r\n.
            end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
            if end and len(data) >= BLOCK_BYTES // 2:
                data, self._rest = data[:end], data[end:]
                break
            if len(data) > LONGEST_LINE:
                raise file_error(f"this line is over {LONGEST_LINE} bytes long. {CURL_HINT}", self.line)
        else:
            self._rest = b""
            # Old DOS tools close a file with Ctrl-Z.
            data = data.removesuffix(b"\x1a")
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if (nul := data.find(b"\0")) >= 0:
            raise file_error(f"this is not text. {_NAME_IT}", self.line + data.count(b"\n", 0, nul))
        if data.isascii():
            return data
        # Files joined with `cat` each bring their byte-order mark.
        return data.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
