"""Row ids as exact text, whatever type a file gave them: 007 is not 7, and no digit is rounded away."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from scoreline.errors import InputError, within
from scoreline.schemas.labels import label_name

_NO_ID = "the id is empty. Fill it in or remove the row."


def ids_of(cells: Any) -> Any:
    """An error's `loc` is the row."""
    if not isinstance(cells, list) and pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if isinstance(cells, list) or not _casts_exactly(cells.type):
        values = cells if isinstance(cells, list) else cells.to_pylist()
        cells = pa.array([_text(value, row) for row, value in enumerate(values)], pa.large_string())
    ids = pc.utf8_trim_whitespace(cells.cast(pa.large_string()).fill_null(""))
    if (row := pc.index(pc.binary_length(ids), 0).as_py()) >= 0:
        raise InputError((row,), _NO_ID, "label_type")
    return ids


def _casts_exactly(kind: Any) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_string(kind) or pa.types.is_large_string(kind))


def _text(value: object, row: int) -> str | None:
    if value is None or value != value:
        return None
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, float) and not value.is_integer():
        return repr(value)
    with within(row):
        # This refuses a float too large to have kept its digits.
        return label_name(value) if isinstance(value, str | int | float | list | dict) else str(value)


def join_ids(parts: Sequence[Any]) -> Any:
    return pa.concat_arrays(list(parts))
