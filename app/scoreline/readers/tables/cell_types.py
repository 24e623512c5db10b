"""Arrow cells as the plain values, lists and arrays that the readers of columns take."""

import datetime
import decimal
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scoreline.core.arrays import Array
from scoreline.core.precision import as_written
from scoreline.schemas.labels import label_from_text
from scoreline.schemas.raw import Coded

# 1.0 as a spreadsheet with decimal commas writes it. With three zeros it could be a thousand.
_WHOLE_WITH_COMMA = re.compile(r"(-?[0-9]+),00?")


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
    if isinstance(value, datetime.timedelta):
        # As a workbook's durations are named, and not as pandas' subclass prints them.
        return datetime.timedelta.__str__(value)
    return None if isinstance(value, float) and value != value else value


def is_text(kind: Any) -> bool:
    checks = (pa.types.is_string, pa.types.is_large_string, pa.types.is_binary, pa.types.is_large_binary)
    return any(check(kind.value_type if pa.types.is_dictionary(kind) else kind) for check in checks)


def is_list(kind: Any) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def is_number(kind: Any) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind))


def distinct(cells: Any) -> Coded:
    """Each distinct cell becomes a Python value once."""
    if (flags := _zeros_and_ones(cells)) is not None:
        return Coded([0, 1], flags)
    if not pa.types.is_dictionary(cells.type):
        # Arrow has no dictionaries of float16, but has of their bits.
        half = cells.type == pa.float16()
        cells = (cells.view(pa.uint16()) if half else cells).dictionary_encode()
        found = cells.dictionary.view(pa.float16()) if half else cells.dictionary
    else:
        found = cells.dictionary
    if pa.types.is_floating(found.type):
        values = as_written(floats(found)).tolist()
    else:
        values = (found.cast(pa.string()) if is_text(found.type) else found).to_pylist()
    if not cells.indices.null_count:
        return Coded(values, cells.indices.cast(pa.int32()).to_numpy())
    return Coded([*values, None], cells.indices.cast(pa.int32()).fill_null(len(values)).to_numpy())


def _zeros_and_ones(cells: Any) -> Array | None:
    """The usual labels need no hashing."""
    if cells.null_count or not len(cells) or not pa.types.is_integer(cells.type):
        return None
    values = cells.to_numpy()
    # Without a sign, negative numbers are the largest.
    flags: Array | None = values.astype(np.uint8) if values.view(f"u{values.itemsize}").max() <= 1 else None
    return flags


def floats(cells: Any) -> Array:
    """Numbers in their own width, with NaN for null. Floats without nulls are not copied."""
    if pa.types.is_decimal(cells.type):
        # Through text, 0.3 becomes the same float as in any other format.
        cells = cells.cast(pa.string())
    if not pa.types.is_floating(cells.type):
        cells = cells.cast(pa.float64(), safe=False)
    values: Array = cells.to_numpy(zero_copy_only=False)
    return values


def matrix(cells: Any) -> Array | None:
    """Equally long lists of numbers, with NaN for a null list. None for any other lists."""
    flat, lengths = cells.flatten(), pc.list_value_length(cells).drop_null().to_numpy()
    if not is_number(flat.type) or not len(lengths) or not lengths[0] or (lengths != lengths[0]).any():
        return None
    rows = floats(flat).reshape(len(lengths), lengths[0])
    if not cells.null_count:
        return rows
    filled = np.full((len(cells), lengths[0]), np.nan, rows.dtype)
    filled[cells.is_valid().to_numpy(zero_copy_only=False)] = rows
    return filled


def lists(cells: Any) -> list[Any]:
    flat = distinct(cells.flatten())
    values = [flat.values[code] for code in flat.codes.tolist()]
    lengths = pc.list_value_length(cells).to_pylist()
    ends = np.cumsum([length or 0 for length in lengths]).tolist()
    return [
        None if length is None else values[end - length : end]
        for length, end in zip(lengths, ends, strict=True)
    ]
