"""A table's other columns: those that hold neither the truth, a model's output nor the ids.

They stay as the file has them, and are converted only if a diagnosis searches them or shows a row's cells.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from scoreline.core.arrays import Array
from scoreline.data.columns import Column, concatenate
from scoreline.data.missing import Missing
from scoreline.errors import InputError
from scoreline.readers.tables.cells import Converter, distinct
from scoreline.schemas.columns import ColumnType, Kind

# A table with more, such as the dimensions of an embedding, has only its first ones kept.
_MOST_COLUMNS = 100


def other_places(names: list[str], taken: set[int]) -> dict[str, int]:
    """Of nested fields, only the innermost count."""
    outer = {name.rpartition(".")[0] for name in names}
    places = [place for place, name in enumerate(names) if place not in taken and name not in outer]
    # A key in JSON may hold half a surrogate pair, which UTF-8 cannot.
    return {_valid(names[place]): place for place in places[:_MOST_COLUMNS]}


def _valid(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


@dataclass(frozen=True)
class OtherCells:
    """The other columns of one block of rows, as Arrow arrays."""

    rows: int
    cells: dict[str, Any]
    converter: Converter


def texts_at(blocks: list[OtherCells], rows: Array) -> dict[str, list[str | None]]:
    """Each column's cells in these rows. A cell that is empty, or holds a list or an object, is None."""
    found: dict[str, list[str | None]] = {}
    start = 0
    for block in blocks:
        wanted = np.flatnonzero((rows >= start) & (rows < start + block.rows))
        for name, cells in block.cells.items():
            if pa.types.is_nested(cells.type):
                continue
            column = found.setdefault(name, [None] * len(rows))
            with suppress(pa.ArrowException, ValueError, OverflowError):
                coded = distinct(cells.take(rows[wanted] - start))
                texts = [_text(value) for value in coded.values]
                for place, code in zip(wanted.tolist(), coded.codes.tolist(), strict=True):
                    column[place] = texts[code]
        start += block.rows
    return found


def _text(value: object) -> str | None:
    return (
        None
        if value is None or value != value or isinstance(value, list | dict)
        else _valid(str(value)) or None
    )


def read_other(blocks: list[OtherCells], name: str, kind: Kind, missing: Missing) -> Column | None:
    """A whole column, or None if it is not of that kind."""
    with suppress(InputError, KeyError):
        return concatenate(
            [each.converter.read(ColumnType(kind, {}), [each.cells[name]], missing) for each in blocks]
        )
    return None
