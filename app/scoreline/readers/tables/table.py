"""What every file format offers: names, and the cells of chosen columns a block of rows at a time."""

import unicodedata
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from scoreline.core.arrays import cached_property
from scoreline.errors import InputError, Place
from scoreline.schemas.labels import FILL_OR_DROP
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
