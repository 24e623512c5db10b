"""What every file format offers: names, and the cells of chosen columns a block of rows at a time."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from scoreline.errors import InputError, Loc, Place, listing, quote

EMPTY_CELL = "the cell is empty. Fill it in or remove the row."
CURL_HINT = "`curl -d @file` strips line breaks: use `--data-binary @file` or `-F file=@file`."


@dataclass(frozen=True)
class Block:
    # For each chosen column, an Arrow array or a list of JSON values.
    cells: dict[int, Any]
    # Where each row is in the file, from 1.
    lines: Sequence[int]


class Table(Protocol):
    names: list[str]
    # What `Block.lines` counts: "line" or "row".
    unit: str
    delimiter: str | None

    def blocks(self, chosen: list[int]) -> Iterator[Block]: ...


def file_error(message: str, line: int | None = None) -> InputError:
    return InputError((), message, "file_invalid", Place(number=line))


def fold(name: str) -> str:
    """A column's name without the differences that people do not see, or do not mean."""
    return " ".join(unicodedata.normalize("NFC", name).split()).casefold()


def find_column(names: list[str], wanted: str, loc: Loc) -> int | None:
    folded = fold(wanted)
    matches = [i for i, name in enumerate(names) if name == wanted] or [
        i for i, name in enumerate(names) if fold(name) == folded
    ]
    if len(matches) > 1:
        places = " and ".join(str(index + 1) for index in matches[:2])
        raise InputError(
            loc, f"Columns {places} are both named {quote(wanted)}. Rename one.", "ambiguous_column"
        )
    return matches[0] if matches else None


def columns_found(names: list[str]) -> str:
    return f"The file's columns are {listing(filter(None, names), 25)}."
