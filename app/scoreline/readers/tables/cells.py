"""One block of a column as labels, numbers or lists. Errors are located by the row within the block."""

import datetime
import decimal
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scoreline.core.arrays import Array
from scoreline.data.columns import READERS, Column
from scoreline.data.label_columns import read_answers, refuse_nulls
from scoreline.data.number_columns import read_numbers
from scoreline.errors import InputError, quote
from scoreline.readers.tables.decimals import Decimals
from scoreline.readers.tables.table import EMPTY_CELL
from scoreline.schemas.columns import ColumnType, Kind
from scoreline.schemas.labels import Labels, label_from_text
from scoreline.schemas.raw import Coded
from scoreline.settings import Limits

# 1.0 as a spreadsheet with decimal commas writes it. With three zeros it could be a thousand.
_WHOLE_WITH_COMMA = re.compile(r"(-?[0-9]+),00?")
# A list of plain names as pandas writes it: ['a', 'b'].
_PYTHON_NAMES = re.compile(r"\[(?:'[^'\\]*+',? *+)++\]")


def as_label(value: Any) -> Any:
    """A cell as the JSON value that names the same label; None if the cell is empty."""
    if isinstance(value, str):
        text = value.strip()
        whole = _WHOLE_WITH_COMMA.fullmatch(text)
        return label_from_text(whole[1] if whole else text) if text else None
    if isinstance(value, decimal.Decimal):
        return int(value) if value == int(value) else float(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return None if isinstance(value, float) and value != value else value


def _is_text(kind: Any) -> bool:
    checks = (pa.types.is_string, pa.types.is_large_string, pa.types.is_binary, pa.types.is_large_binary)
    return any(check(kind.value_type if pa.types.is_dictionary(kind) else kind) for check in checks)


def _is_list(kind: Any) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def _is_number(kind: Any) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind))


def _distinct(cells: Any) -> Coded:
    """Each distinct cell becomes a Python value once."""
    if not pa.types.is_dictionary(cells.type):
        cells = (cells.cast(pa.float32()) if cells.type == pa.float16() else cells).dictionary_encode()
    values = (cells.dictionary.cast(pa.string()) if _is_text(cells.type) else cells.dictionary).to_pylist()
    return Coded([*values, None], cells.indices.cast(pa.int32()).fill_null(len(values)).to_numpy())


@dataclass(frozen=True)
class CellReader:
    """Reads the cells of one table."""

    decimals: Decimals
    limits: Limits
    # Text is taken as it is, as in JSON.
    verbatim: bool = False

    def read(self, column: ColumnType, parts: list[Any]) -> Column:
        """One column of the dataset from its parts side by side. An error's `loc` is (row, part)."""
        if not column.wide or (len(parts) == 1 and holds_lists(parts[0])):
            with _in_part(0):
                decoded = self._decode(column.kind, parts[0])
                # Plain numbers need no second reading, which would copy them.
                if column.kind == "numbers" and isinstance(decoded, np.ndarray):
                    return decoded
                return READERS[column.kind](decoded, self.limits)
        found = []
        for index, cells in enumerate(parts):
            with _in_part(index):
                found.append(self._numbers(cells) if column.kind == "matrix" else self._flags(cells))
        return np.stack(found, axis=1)

    def _decode(self, kind: Kind, cells: Any) -> object:
        match kind:
            case "labels" | "ids":
                return refuse_nulls(self._labels(cells, exact=kind == "ids"), message=EMPTY_CELL)
            case "answers" | "group":
                return self._labels(cells)
            case "label_sets":
                return _lists(cells) if self.verbatim else _label_lists(cells)
            case "matrix":
                return _matrix(cells)
            case _:
                return self._numbers(cells)

    def _labels(self, cells: Any, exact: bool = False) -> Labels:
        def label(value: Any) -> Any:
            if isinstance(value, str) and (self.verbatim or exact):
                return value if self.verbatim else value.strip() or None
            return as_label(value)

        if isinstance(cells, list):
            return read_answers([label(cell) for cell in cells], self.limits)
        coded = _distinct(cells)
        return read_answers(Coded([label(value) for value in coded.values], coded.codes), self.limits)

    def _flags(self, cells: Any) -> Array:
        labels = refuse_nulls(self._labels(cells), message=EMPTY_CELL)
        flags = labels.recode(["0", "1"])
        if (flags < 0).any():
            row = int(flags.argmin())
            raise InputError((row,), f"expected 0 or 1, not {quote(labels.names[labels.codes[row]])}.")
        return flags.astype(np.bool_)

    def _numbers(self, cells: Any) -> Array:
        return read_numbers(_floats(cells, self.decimals), self.limits)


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


def _floats(cells: Any, decimals: Decimals) -> Any:
    if isinstance(cells, list):
        return cells
    if _is_text(cells.type):
        if pa.types.is_dictionary(cells.type):
            # Spelling out a long text for each row that repeats it could take any amount of memory.
            cells = pc.utf8_slice_codeunits(cells.dictionary.cast(pa.string()), 0, 64).take(cells.indices)
        return decimals.read(cells.cast(pa.string()))
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if cells.null_count:
        raise InputError((pc.index(cells.is_null(), True).as_py(),), EMPTY_CELL)
    if not _is_number(cells.type):
        raise InputError(
            (0,), f"expected numbers, and this column holds {quote(str(cells.type))}.", "number_type"
        )
    if pa.types.is_decimal(cells.type):
        # Through text, 0.3 becomes the same float as in any other format.
        cells = cells.cast(pa.string())
    return cells.cast(pa.float64(), safe=False).to_numpy()


def holds_lists(cells: Any) -> bool:
    if not isinstance(cells, list) and not _is_text(cells.type):
        return _is_list(cells.type)
    first = cells[0] if isinstance(cells, list) else cells[0].as_py()
    return isinstance(first, list) or (isinstance(first, str) and first.lstrip().startswith("["))


def _lists(cells: Any) -> list[Any]:
    if isinstance(cells, list):
        return cells
    if _is_text(cells.type):
        coded = _distinct(cells)
        parsed = [_parse_list(value) for value in coded.values]
        return [parsed[code] for code in coded.codes.tolist()]
    flat = _distinct(cells.flatten())
    values = [flat.values[code] for code in flat.codes.tolist()]
    lengths = pc.list_value_length(cells).to_pylist()
    ends = np.cumsum([length or 0 for length in lengths]).tolist()
    return [
        None if length is None else values[end - length : end]
        for length, end in zip(lengths, ends, strict=True)
    ]


def _parse_list(text: str | None) -> Any:
    if text and _PYTHON_NAMES.fullmatch(text):
        return text.split("'")[1::2]
    try:
        return json.loads(text or "null")
    except (ValueError, RecursionError):
        return text


def _matrix(cells: Any) -> object:
    if not isinstance(cells, list) and _is_list(cells.type) and not cells.null_count:
        flat, lengths = cells.flatten(), pc.list_value_length(cells).to_numpy()
        if _is_number(flat.type) and not flat.null_count and (lengths == lengths[0]).all():
            return flat.cast(pa.float64(), safe=False).to_numpy().reshape(len(cells), lengths[0])
    return _lists(cells)


def _label_lists(cells: Any) -> list[Any]:
    return [
        [as_label(name) if isinstance(name, str) else name for name in row] if isinstance(row, list) else row
        for row in _lists(cells)
    ]
