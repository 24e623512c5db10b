"""What every file format offers: names, and the cells of chosen columns a block of rows at a time.

The formats that are text also share the step from bytes to whole lines of UTF-8, which is at the end.
"""

import codecs
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import IO, Any, NamedTuple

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
BLOCK_BYTES = 2**21
LONGEST_LINE = 2**24
# A table has too few words to tell one code page from another. Left to choose among them all, detectors
# misread half of the Windows-1252 tables in the tests, so any other code page must be named.
_UNICODE = "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"
_ENCODINGS = *_UNICODE, "cp1252"
_NAME_IT = "Save it as UTF-8, or name its `encoding`."

# The keys that lead to a column, or to a field inside one.
FieldPath = tuple[str, ...]


class Block(NamedTuple):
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
    # In Parquet, the size of each row group and the groups to read. A cluster gives each task some of them.
    group_rows: Sequence[int] = ()
    groups = range(0)

    def blocks(self, chosen: list[int]) -> Iterator[Block]:
        """The rows in order, with the columns at these places. Only a table's sole block may be empty."""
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
    # The places of the columns that are read only to be listed, shown or searched, and so may have faults.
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


def whole_lines(pieces: Iterable[bytes]) -> Iterator[tuple[bytes, range]]:
    """The text in blocks that end where a line does, each with the numbers of its lines."""
    rest, first = b"", 1
    for piece, following in pairwise(chain(filter(None, pieces), [b""])):
        if not following:
            # Old DOS tools close a file with Ctrl-Z.
            data = (rest + piece).removesuffix(b"\x1a")
        # A final \r may be half of \r\n.
        elif end := max(piece.rfind(b"\n"), piece.rfind(b"\r", 0, -1)) + 1:
            data, rest = rest + memoryview(piece)[:end], piece[end:]
        elif len(rest := rest + piece) > LONGEST_LINE:
            raise file_error(f"this line is over {LONGEST_LINE} bytes long. {CURL_HINT}", first)
        else:
            continue
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if (nul := data.find(b"\0")) >= 0:
            raise file_error(f"this is not text. {_NAME_IT}", first + data.count(b"\n", 0, nul))
        if not data.isascii():
            # Files joined with `cat` each bring their byte-order mark.
            data = data.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
        yield data, range(first, first := first + count(data, b"\n") + (data[-1:] not in b"\n"))
