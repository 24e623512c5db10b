"""One block of a column as labels, numbers or lists. Errors are located by the row within the block."""

import datetime
import decimal
import json
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scoreline.core.arrays import Array
from scoreline.data.label_columns import read_answers, refuse_nulls
from scoreline.data.number_columns import read_matrix, read_numbers
from scoreline.errors import InputError, quote
from scoreline.readers.tables.decimals import Decimals
from scoreline.readers.tables.table import EMPTY_CELL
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


def labels_of(cells: Any, limits: Limits, required: bool) -> Labels:
    if isinstance(cells, list):
        labels = read_answers([as_label(cell) for cell in cells], limits)
    else:
        coded = _distinct(cells)
        labels = read_answers(Coded([as_label(value) for value in coded.values], coded.codes), limits)
    return refuse_nulls(labels, message=EMPTY_CELL) if required else labels


def flags_of(cells: Any, limits: Limits) -> Array:
    labels = labels_of(cells, limits, required=True)
    flags = labels.recode(["0", "1"])
    if (flags < 0).any():
        row = int(flags.argmin())
        raise InputError((row,), f"expected 0 or 1, not {quote(labels.names[labels.codes[row]])}.")
    return flags.astype(np.bool_)


def numbers_of(cells: Any, decimals: Decimals, limits: Limits) -> Array:
    if isinstance(cells, list):
        return read_numbers(cells, limits)
    if _is_text(cells.type):
        if pa.types.is_dictionary(cells.type):
            # Spelling out a long text for each row that repeats it could take any amount of memory.
            cells = pc.utf8_slice_codeunits(cells.dictionary.cast(pa.string()), 0, 64).take(cells.indices)
        return read_numbers(decimals.read(cells.cast(pa.string())), limits)
    if cells.null_count:
        raise InputError((pc.index(cells.is_null(), True).as_py(),), EMPTY_CELL)
    if not _is_number(cells.type):
        raise InputError(
            (0,), f"expected numbers, and this column holds {quote(str(cells.type))}.", "number_type"
        )
    if pa.types.is_decimal(cells.type):
        # Through text, 0.3 becomes the same float as in any other format.
        cells = cells.cast(pa.string())
    return read_numbers(cells.cast(pa.float64(), safe=False).to_numpy(), limits)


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


def matrix_of(cells: Any, limits: Limits) -> Array:
    if not isinstance(cells, list) and _is_list(cells.type) and not cells.null_count:
        flat, lengths = cells.flatten(), pc.list_value_length(cells).to_numpy()
        if _is_number(flat.type) and not flat.null_count and (lengths == lengths[0]).all():
            return read_matrix(
                flat.cast(pa.float64(), safe=False).to_numpy().reshape(len(cells), lengths[0]), limits
            )
    return read_matrix(_lists(cells), limits)


def label_lists_of(cells: Any) -> list[Any]:
    """Left as lists: only the whole column shows whether they hold names or 0/1 flags."""
    return [
        [as_label(name) if isinstance(name, str) else name for name in row] if isinstance(row, list) else row
        for row in _lists(cells)
    ]
