"""What Python callers pass as a table: paths, data frames, dictionaries of columns and lists of rows."""

import os
from collections.abc import Iterable, Mapping, Set
from typing import Any, TypeGuard

import numpy as np

from scoreline.errors import InputError, quote
from scoreline.library.values import is_frame, plain
from scoreline.readers.inputs import Input, files_at


def is_path(value: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(value, str | os.PathLike)


def is_table(value: object) -> bool:
    """A path or a frame. Dictionaries are not told from a model's fields, so they do not count."""
    return is_path(value) or is_frame(value) or _is_lazy(value)


def _is_lazy(value: object) -> bool:
    """As polars' LazyFrame. The type is asked, since a frame may have a column of any name."""
    return hasattr(type(value), "collect") and hasattr(type(value), "collect_schema")


def parts_of_table(data: Any, name: str | None = None) -> list[Input]:
    if is_path(data):
        return [*files_at(os.fspath(data))]
    # Imported here, so that lists and NumPy do not wait for pyarrow.
    from scoreline.readers.frames import Frame, RowDicts

    if is_table(data):
        return [Frame(data.collect() if _is_lazy(data) else data, name)]
    if isinstance(data, Mapping) and data:
        return [Frame(_columns(data), name)]
    if isinstance(data, list | tuple) and data:
        if isinstance(data[0], Mapping):
            return [RowDicts([_row(row, number) for number, row in enumerate(data)], name)]
        if all(map(is_table, data[:9])):
            return [part for each in data for part in parts_of_table(each)]
    message = (
        "The first argument is a data frame, a path, a dictionary of columns or a list of dictionaries, "
        "one for each row. Or pass columns by keyword, as in y_true=y, y_score=p."
    )
    raise InputError((), message, "list_type")


def _row(row: object, number: int) -> dict[str, object]:
    if not isinstance(row, Mapping):
        raise InputError((), f"Row {number} is {quote(row)}. Give a dictionary for each row.", "object_type")
    return {str(key): plain(cell) for key, cell in row.items()}


def _columns(data: Mapping[object, object]) -> dict[str, object]:
    columns = {str(name): _cells(str(name), column) for name, column in data.items()}
    first, *others = columns
    for name in others:
        if len(columns[name]) != len(columns[first]):
            message = (
                f"The column {quote(name)} has {len(columns[name])} rows and {quote(first)} has "
                f"{len(columns[first])}. Give one value for each row."
            )
            raise InputError((), message, "length_mismatch")
    return columns


def _cells(name: str, column: Any) -> Any:
    """What Arrow takes as it is, or else a list."""
    if is_frame(column):
        column = np.asarray(column)
    if hasattr(column, "__arrow_c_stream__") or hasattr(column, "__arrow_c_array__"):
        return column
    if hasattr(column, "__array__") and not np.ma.isMaskedArray(column):
        column = np.asarray(column)
        column = column[:, 0] if column.shape[1:] == (1,) else column
        if column.ndim == 1 and column.dtype.kind in "biuf" and column.dtype.isnative:
            return column
    ordered = isinstance(column, Iterable) and not isinstance(column, Set | Mapping)
    if not ordered or not isinstance(cells := plain(column), list):
        message = f"The column {quote(name)} is {quote(column)}. Give a list with an element per row."
        raise InputError((), message, "list_type")
    return cells
