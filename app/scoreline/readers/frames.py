"""Data frames and their columns, from pandas, polars or Arrow. None of those is imported but pyarrow."""

from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from scoreline.data.columns import Column
from scoreline.data.missing import Missing
from scoreline.errors import InputError, quote
from scoreline.readers.arrow_types import field_at, from_values, nested_paths, plain
from scoreline.readers.cells import Converter
from scoreline.readers.json_files import JsonTable, RowGroup
from scoreline.readers.table import Block, Hints, OpenTable
from scoreline.readers.times import TimeReader
from scoreline.schemas.columns import ColumnType, RawArray, as_list
from scoreline.schemas.requests import Truth
from scoreline.settings import Limits


def _named_columns(frame: Any) -> list[tuple[str, Any]]:
    if isinstance(frame, dict) or hasattr(frame, "iloc"):
        # pandas' own conversion fails for the whole frame if any column, used or not, mixes types.
        return [(str(name), column) for name, column in frame.items()]
    if hasattr(frame, "get_columns"):
        return [(column.name, column) for column in frame.get_columns()]
    table = pa.table(frame)
    return list(zip(table.column_names, table.columns, strict=True))


def columns_of(frame: Any) -> dict[str, Any]:
    columns = _named_columns(frame)
    if len(dict(columns)) < len(columns):
        raise InputError((), "Two columns of this frame have one name. Rename one.", "ambiguous_column")
    return dict(columns)


def arrow_cells(column: Any, limits: Limits) -> Any:
    """A list, or a column of NumPy, pandas, polars or Arrow, as an Arrow array."""
    if isinstance(column, list):
        return from_values(column)
    if str(getattr(column, "dtype", "")).startswith("Sparse["):
        # Arrow takes no sparse column, and a list would widen its float32.
        column = column.sparse.to_dense().astype(column.dtype.subtype)
    try:
        streams = hasattr(column, "__arrow_c_stream__") and not hasattr(column, "iloc")
        array = (
            column if isinstance(column, pa.Array) else (pa.chunked_array if streams else pa.array)(column)
        )
    except (pa.ArrowException, OverflowError):
        return _objects(column)
    if pa.types.is_temporal(array.type) and str(getattr(column, "dtype", "")) == "object":
        # Arrow would read dates, times with a zone and times without one all as the first of them.
        kinds = {(type(cell), getattr(cell, "tzinfo", None) is None) for cell in column.dropna()}
        if len(kinds) > 1:
            return _objects(column)
    return plain(array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array, limits)


def _objects(column: Any) -> Any:
    """A column of Python objects that Arrow finds no one type for."""
    lacking = column.isna() if hasattr(column, "isna") else [False] * len(column)
    return from_values(
        [None if lacks else cell for cell, lacks in zip(column.to_list(), lacking, strict=True)]
    )


def read_times(value: Any, request: Truth, limits: Limits) -> Column:
    """The periods of a JSON array or of any of Python's columns. An error's `loc` is the row."""
    return TimeReader(request, limits).read(_time_cells(value, limits))


def _time_cells(value: Any, limits: Limits) -> Any:
    if isinstance(value, RawArray):
        # A piece at a time, since Python's strings take several times the memory of Arrow's.
        parts = [from_values(as_list(piece)) for piece in value.pieces(floats=False)]
        alike = len({part.type for part in parts}) == 1
        return pa.concat_arrays(parts) if alike else from_values(value.to_list())
    is_column = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | Set)
    if not is_column or hasattr(value, "columns") or getattr(value, "ndim", 1) != 1:
        raise InputError((), "Give one column, with a time for each row.", "list_type")
    if isinstance(value, np.ndarray) and value.dtype.kind == "M":
        return pa.array(np.ma.filled(value.astype("datetime64[s]"), np.datetime64("NaT", "s")))
    if hasattr(value, "__arrow_c_stream__") or hasattr(value, "__arrow_c_array__") or hasattr(value, "tz"):
        return arrow_cells(value, limits)
    return from_values(value.tolist() if isinstance(value, np.ndarray) else list(value))


def read_series(column: ColumnType, parts: list[Any], missing: Missing, limits: Limits) -> Column:
    if len(parts) > 1 and not column.wide:
        raise InputError((), f"This frame has {len(parts)} columns. Give one of them.", "list_type")
    try:
        cells = [arrow_cells(part, limits) for part in parts]
        return Converter(limits, verbatim=True).read(column, cells, missing)
    except InputError as error:
        raise error.at(error.loc if len(parts) > 1 else error.loc[:1]) from None


class _FrameTable(OpenTable):
    """Only the columns that are read are converted."""

    def __init__(self, frame: Any, hints: Hints, limits: Limits) -> None:
        self._columns, self._hints, self._limits = _named_columns(frame), hints, limits
        # The named levels of a pandas index are often the rows' ids. A column of the same name wins.
        for level, name in enumerate(frame.index.names if hasattr(frame, "iloc") else ()):
            if name is not None and name not in frame.columns:
                self._columns.append((str(name), frame.index.get_level_values(level).to_series()))
        lacking = set(hints.expected).difference(dict(self._columns))
        for name, column in self._columns.copy():
            if any(each.startswith(f"{name}.") for each in lacking):
                cells, taken = arrow_cells(column, limits), dict(self._columns)
                for path in dict.fromkeys(nested_paths(cells.type, (name,), hints)):
                    if ".".join(path) not in taken:
                        self._columns.append((".".join(path), field_at(cells, path[1:], limits)))
        self.names = [name for name, _ in self._columns]

    def blocks(self, chosen: list[int]) -> Iterator[Block]:
        cells = {index: arrow_cells(self._columns[index][1], self._limits) for index in chosen}
        rows = len(cells[chosen[0]])
        # Only a dictionary can have columns of other lengths. One that is not needed is taken as empty.
        for index in [index for index in chosen if len(cells[index]) != rows]:
            if index not in self._hints.optional:
                message = (
                    f"The column {quote(self.names[index])} has {len(cells[index])} rows and "
                    f"{quote(self.names[chosen[0]])} has {rows}. Give one value for each row."
                )
                raise InputError((), message, "length_mismatch")
            cells[index] = pa.nulls(rows)
        # From 0, as Python counts.
        yield Block(cells, range(rows))


@dataclass(frozen=True)
class Frame:
    """A data frame, a dictionary of columns, or a list with a dictionary of JSON's types for each row."""

    frame: Any
    name: str | None = None
    verbatim = True

    def open(self, hints: Hints, limits: Limits) -> AbstractContextManager[OpenTable]:
        if isinstance(self.frame, list):
            return nullcontext(JsonTable([RowGroup(self.frame, range(len(self.frame)))], "row", hints))
        return nullcontext(_FrameTable(self.frame, hints, limits))
