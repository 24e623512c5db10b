"""One block of a column as labels, numbers or lists. Errors are located by the row within the block."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scoreline.core.arrays import Array
from scoreline.core.progress import checkpoint, tracked
from scoreline.data.columns import Column, read_values
from scoreline.data.label_columns import read_answers
from scoreline.data.labels import Labels
from scoreline.data.missing import Missing
from scoreline.data.number_columns import in_one_type, read_numbers
from scoreline.errors import InputError, quote
from scoreline.readers.tables import cell_types as types
from scoreline.readers.tables.decimals import Decimals
from scoreline.readers.tables.printed_lists import LIST_START, parse_list
from scoreline.readers.tables.table import EMPTY_CELL
from scoreline.readers.tables.vectors import dense_lists
from scoreline.schemas.columns import NUMBER_KINDS, ColumnType, Kind
from scoreline.schemas.raw import Coded
from scoreline.settings import Limits


@dataclass(frozen=True)
class CellReader:
    """Reads the cells of one table."""

    decimals: Decimals
    limits: Limits
    # Text is taken as it is, as in JSON.
    verbatim: bool = False

    def read(self, column: ColumnType, parts: list[Any], missing: Missing) -> Column:
        """One column of the dataset from its parts side by side. An error's `loc` is (row, part)."""
        kind = column.kind
        if len(parts) == 1 and column.wide and self._holds_lists(parts[0], missing):
            with _in_part(0):
                return read_values(kind, self._lists(kind, parts[0], missing), missing, self.limits)
        if len(parts) == 1 and kind not in ("matrix", "label_sets"):
            with _in_part(0):
                return read_values(kind, self._values(kind, parts[0], missing), missing, self.limits)
        found = []
        for index, cells in enumerate(parts):
            checkpoint()
            with _in_part(index):
                found.append(self._side(kind, cells, missing))
        if len(found) == 1 and missing.allowed and np.isnan(found[0]).all():
            # Nothing shows whether these are lists, so they must not pass for a matrix of one column.
            return read_values(kind, found[0], missing, self.limits)
        return read_values(kind, np.stack(in_one_type(found), axis=1), missing, self.limits)

    def _values(self, kind: Kind, cells: Any, missing: Missing) -> object:
        if kind in NUMBER_KINDS:
            return self._numbers(cells, missing)
        labels = self._labels(cells, exact=kind == "ids")
        if kind in ("labels", "ids") and not missing.allowed:
            _refuse_empty(labels)
        return labels

    def _side(self, kind: Kind, cells: Any, missing: Missing) -> Array:
        """One class's scores or flags, with NaN where they are missing."""
        if kind != "label_sets":
            column = missing.read(self._numbers(cells, missing), lambda v: read_numbers(v, self.limits), True)
            return column if isinstance(column, np.ndarray) else np.full(len(column), np.nan)
        coded = self._labels(cells)
        if not missing.allowed:
            _refuse_empty(coded)
        labels = missing.read(coded, lambda values: read_answers(values, self.limits), False)
        assert isinstance(labels, Labels)
        flags = labels.recode(["0", "1", None])
        if (flags < 0).any():
            row = int(flags.argmin())
            message = (
                f"expected 0 or 1, not {quote(labels.names[labels.codes[row]])}. "
                'Give a 0/1 column per label, or one column of lists in brackets, such as ["a", "b"].'
            )
            raise InputError((row,), message)
        return np.array([0, 1, np.nan], np.float32).take(flags)

    def _label(self, value: Any, exact: bool = False) -> Any:
        if isinstance(value, str) and (self.verbatim or exact):
            return value if self.verbatim else value.strip() or None
        return types.as_label(value)

    def _labels(self, cells: Any, exact: bool = False) -> Coded:
        coded = Coded(cells, np.arange(len(cells))) if isinstance(cells, list) else types.distinct(cells)
        return Coded([self._label(value, exact) for value in coded.values], coded.codes)

    def _numbers(self, cells: Any, missing: Missing) -> object:
        if isinstance(cells, list):
            if not any(isinstance(cell, str) for cell in cells) or self.verbatim:
                return cells
            # As in a column that is all text, a number may be in quotes.
            cells = pa.array(cell if isinstance(cell, str | None) else quote(cell) for cell in cells)
        if types.is_text(cells.type):
            return self.decimals.read(_number_text(cells, missing))
        if pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
        if cells.null_count and not missing.allowed:
            raise InputError((pc.index(cells.is_null(), True).as_py(),), EMPTY_CELL)
        if not types.is_number(cells.type):
            message = f"expected numbers, and this column holds {quote(str(cells.type))}."
            raise InputError((0,), message, "number_type")
        return types.floats(cells)

    def _holds_lists(self, cells: Any, missing: Missing) -> bool:
        """The first cell that is not missing tells."""
        if not isinstance(cells, list) and not types.is_text(cells.type):
            return types.is_list(cells.type)
        values = cells if isinstance(cells, list) else (cell.as_py() for cell in cells)
        first = next((value for value in values if not missing.includes(self._label(value))), None)
        return isinstance(first, list | dict) or (
            isinstance(first, str) and bool(re.match(LIST_START, first))
        )

    def _lists(self, kind: Kind, cells: Any, missing: Missing) -> object:
        if isinstance(cells, list):
            rows = cells
        elif types.is_text(cells.type):
            rows = _parsed(types.distinct(cells))
        elif (cells.null_count and not missing.allowed) or (matrix := types.matrix(cells)) is None:
            rows = types.lists(cells)
        else:
            return matrix
        rows = dense_lists(rows, self.limits)
        if kind != "label_sets":
            return [row if isinstance(row, list) else self._label(row) for row in rows]
        # The same few names fill every row.
        of_text = cache(self._label)

        def label(name: Any) -> Any:
            return of_text(name) if isinstance(name, str) else self._label(name)

        return [list(map(label, row)) if isinstance(row, list) else label(row) for row in rows]


@contextmanager
def _in_part(index: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise error.at((error.loc[0], index) if error.loc else ()) from None
    except MemoryError:
        raise
    except (pa.ArrowException, ValueError, OverflowError):
        raise InputError(
            (0, index), "its type cannot be read as labels or numbers.", "file_invalid"
        ) from None


def _refuse_empty(labels: Coded) -> None:
    if None in labels.values:
        empty = np.array([value is None for value in labels.values]).take(labels.codes)
        if empty.any():
            raise InputError((int(empty.argmax()),), EMPTY_CELL, "label_type")


def _number_text(cells: Any, missing: Missing) -> Any:
    """With "nan" in place of each missing value."""
    if pa.types.is_dictionary(cells.type):
        # Spelling out a long text for each row that repeats it could take any amount of memory.
        cells = pc.utf8_slice_codeunits(cells.dictionary.cast(pa.string()), 0, 64).take(cells.indices)
    text = cells.cast(pa.string())
    if not missing.active:
        return text
    marks = pa.array(["", "NaN", *missing.values])
    return pc.if_else(pc.is_in(pc.utf8_trim_whitespace(text.fill_null("")), marks), "nan", text)


def _parsed(texts: Coded) -> list[Any]:
    parsed = []
    for code, text in enumerate(tracked(texts.values, "lists")):
        try:
            parsed.append(None if text is None else parse_list(text))
        except InputError as error:
            raise error.at((int((texts.codes == code).argmax()),)) from None
    return [parsed[code] for code in texts.codes.tolist()]
