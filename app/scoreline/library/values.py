"""Converts what Python callers pass, from any library, into columns, tables and plain options.

Data frames say more than their values: which row is which, and the names and order of the classes. The
second half of this file reads that.
"""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from typing import Any, TypeGuard

import numpy as np

from scoreline.core.arrays import Array, rank_rows
from scoreline.data.class_columns import match_classes
from scoreline.data.columns import Column, Columns, Labels
from scoreline.data.dataset import Source
from scoreline.data.missing import Missing
from scoreline.data.values import read_values
from scoreline.errors import InputError, Loc, path_of, quote
from scoreline.readers.inputs import Input, InputFiles
from scoreline.schemas.columns import NUMBER_KINDS, Coded, ColumnType, label_from_text, label_name
from scoreline.settings import Limits

_SCALARS = frozenset({str, int, float, bool, type(None)})
_TORCH_ONLY = ("torch.bfloat16", "torch.float8")


def is_frame(value: object) -> bool:
    """Of pandas, polars or Arrow, or anything else that hands over named columns as Arrow does."""
    # In this order: a lazy frame of polars warns when asked for its columns.
    return hasattr(value, "__arrow_c_stream__") and (hasattr(value, "columns") or hasattr(value, "schema"))


def _without_tensor(value: Any) -> Any:
    """A tensor of PyTorch, JAX or TensorFlow as a NumPy array. Any other value is returned as it is."""
    if hasattr(type(value), "detach") and hasattr(type(value), "cpu"):
        # PyTorch converts no tensor that has gradients, is on a GPU, is sparse or has a type NumPy lacks.
        value = value.detach().cpu().to_dense()
        return np.asarray(value.float() if str(value.dtype).startswith(_TORCH_ONLY) else value)
    if hasattr(type(value), "__dlpack__") and not isinstance(value, np.ndarray) and not _is_arrow(value):
        value = np.asarray(value)
    # JAX and TensorFlow add bfloat16 and float8 to NumPy with this library. A float32 holds them exactly.
    if isinstance(value, np.ndarray) and value.dtype.type.__module__ == "ml_dtypes":
        return value.astype(np.float32)
    return value


def _is_arrow(value: object) -> bool:
    return hasattr(value, "__arrow_c_stream__") or hasattr(value, "__arrow_c_array__")


def plain(value: Any) -> Any:
    """The value in JSON's types: text, numbers, booleans, None, lists and dictionaries."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, np.floating):
        # A float32 of 0.7 means 0.7.
        return float(str(value))
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return {plain(key): plain(each) for key, each in value.items()}
    if isinstance(value, str):
        return str.__str__(value)
    if hasattr(value, "to_pylist"):
        return value.to_pylist()
    value = _without_tensor(value)
    if isinstance(value, np.ndarray) and not value.ndim:
        return None if value is np.ma.masked else plain(value[()])
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        values = sorted(value, key=str) if isinstance(value, Set) else list(value)
        return values if _SCALARS.issuperset(map(type, values)) else [plain(each) for each in values]
    pandas = sys.modules.get("pandas")
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return None
    if pandas and isinstance(value, pandas.Period | pandas.Interval):
        return str(value)
    return value.isoformat() if hasattr(value, "isoformat") else value


def columns_by_name(table: Any) -> dict[str, Any]:
    """The columns of a dictionary or a frame."""
    if isinstance(table, Mapping):
        return dict(table)
    # The readers of frames are imported late, so that lists and NumPy do not wait for pyarrow.
    from scoreline.readers.frames import columns_of

    return columns_of(table)


def _as_column(value: Any) -> Any:
    """What Arrow takes as it is, or else a NumPy array, or else a list. What has no rows stays as it is."""
    value = _without_tensor(value)
    if _is_arrow(value) or isinstance(value, Set | Mapping | str):
        return value
    if hasattr(value, "toarray"):
        value = value.toarray()
    return np.asarray(value) if hasattr(value, "__array__") and not np.ma.is_masked(value) else plain(value)


def read_column(column: ColumnType, value: Any, missing: Missing, limits: Limits) -> Column:
    if _is_arrow(value := _as_column(value)):
        from scoreline.readers.frames import read_series

        parts = list(columns_by_name(value).values()) if is_frame(value) else [value]
        return read_series(column, parts, missing, limits)
    value = _from_array(column, value) if isinstance(value, np.ndarray) else value
    return read_values(column.kind, value, missing, limits)


def _from_array(column: ColumnType, array: Array) -> object:
    if (not column.wide or column.kind == "classes") and array.shape[1:] == (1,):
        array = array[:, 0]
    if not array.ndim or array.dtype.kind not in "biufU" or not array.size:
        return plain(array)
    if column.kind in NUMBER_KINDS:
        return array if array.dtype.kind in "iuf" else array.tolist()
    if column.kind == "label_sets" and array.dtype.kind != "U":
        return array.astype(np.float32)
    if array.ndim > 1:
        return array.tolist()
    if array.dtype.kind == "f" and (absent := np.isnan(array)).any():
        # NaN is slow to sort, and may be nearly all of a truth.
        distinct, codes = np.unique(array[~absent], return_inverse=True)
        all_codes = np.full(len(array), len(distinct), np.min_scalar_type(len(distinct) + 1))
        all_codes[~absent] = codes
        return Coded([*plain(distinct), None], all_codes)
    if array.dtype.kind != "U" and ((ones := array == 1) | (array == 0)).all():
        # The usual labels, 0 and 1, are their own codes.
        return Coded([0, 1], ones.view(np.uint8))
    codes, examples = rank_rows([array], len(array))
    return Coded(plain(array[examples]) if array.dtype.kind == "f" else array[examples].tolist(), codes)


def is_path(value: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(value, str | os.PathLike)


def is_table(value: object) -> bool:
    """A path or a frame. Dictionaries are not told from a model's fields, so they do not count."""
    return is_path(value) or is_frame(value) or _is_lazy(value)


def _is_lazy(value: object) -> bool:
    """As polars' LazyFrame. The type is asked, since a frame may have a column of any name."""
    return hasattr(type(value), "collect") and hasattr(type(value), "collect_schema")


def parts_of_table(data: Any, files: InputFiles, name: str | None = None) -> list[Input]:
    if is_path(data):
        return [*files.at(os.fspath(data))]
    from scoreline.readers.frames import Frame

    if is_table(data):
        return [Frame(data.collect() if _is_lazy(data) else data, name)]
    if isinstance(data, Mapping) and data:
        return [Frame({str(key): _cells(str(key), column) for key, column in data.items()}, name)]
    if isinstance(data, list | tuple) and data:
        if isinstance(data[0], Mapping):
            return [Frame([_row(row, number) for number, row in enumerate(data)], name)]
        if all(map(is_table, data[:9])):
            return [part for each in data for part in parts_of_table(each, files)]
    message = (
        "The first argument is a data frame, a path, a dictionary of columns or a list of dictionaries, "
        "one for each row. Or pass columns by keyword, as in y_true=y, y_score=p."
    )
    raise InputError((), message, "list_type")


def _row(row: object, number: int) -> dict[str, object]:
    if not isinstance(row, Mapping):
        raise InputError((), f"Row {number} is {quote(row)}. Give a dictionary for each row.", "object_type")
    return {str(key): plain(cell) for key, cell in row.items()}


def _cells(name: str, column: Any) -> Any:
    """What Arrow takes as it is, or else a list."""
    if hasattr(column, "categories") and not _is_arrow(column):
        # A bare Categorical, or its index, keeps its order as a Series.
        return sys.modules["pandas"].Series(column)
    cells = _as_column(np.asarray(column) if is_frame(column) else column)
    if isinstance(cells, np.ndarray):
        cells = cells[:, 0] if cells.shape[1:] == (1,) else cells
        if cells.ndim == 1 and cells.dtype.kind in "biuf" and cells.dtype.isnative:
            return cells
        cells = plain(cells)
    if not isinstance(cells, list) and not _is_arrow(cells):
        message = f"The column {quote(name)} is {quote(column)}. Give a list with an element per row."
        raise InputError((), message, "list_type")
    return cells


# A column as the caller passed it, with its place in the request and its type.
Passed = tuple[Loc, ColumnType, object]


def require_one_row_order(columns: Iterable[tuple[Loc, object]]) -> None:
    """Refuses pandas columns that have the same index in different orders.

    Rows are matched by position here and by index in pandas. The two readings give different answers, and
    either may be meant: one column may have been sorted, or made afresh from a shuffled frame.
    """
    if (pandas := sys.modules.get("pandas")) is None:
        return
    seen: list[tuple[Loc, Any]] = []
    for loc, column in columns:
        if not isinstance(column, pandas.Series | pandas.DataFrame):
            continue
        if any(column.index.equals(index) for _, index in seen):
            continue
        for other, index in seen:
            if _same_entries(column.index, index):
                message = (
                    f"This has the same pandas index as {path_of(other)}, but in another order. To match "
                    "rows by index, call .sort_index() on both. To match them by position, pass .to_numpy()."
                )
                raise InputError(loc, message, "index_mismatch")
        seen.append((loc, column.index))


def _same_entries(a: Any, b: Any) -> bool:
    return (len(a), a.nlevels) == (len(b), b.nlevels) and bool(a.isin(b).all() and b.isin(a).all())


def shared_index_name(tables: Sequence[object]) -> str | None:
    """The name of the index, if all the tables are pandas frames whose indexes have that one name."""
    names = {
        getattr(getattr(table, "index", None), "name", None) if is_frame(table) else None for table in tables
    }
    return name if len(names) == 1 and isinstance(name := names.pop(), str) else None


def column_named(frame: Any, name: str) -> object:
    """The frame's column of exactly this name, or None."""
    if isinstance(frame, dict):
        return frame.get(name)
    if hasattr(type(frame), "column_names"):
        return frame[name] if frame.column_names.count(name) == 1 else None
    # Other frames than those of pandas and polars may have to run a query to give a column.
    known = hasattr(type(frame), "iloc") or hasattr(type(frame), "get_columns")
    return frame[name] if known and name in frame.columns else None


def with_classes_of_frames(source: Source, passed: Iterable[Passed]) -> Source:
    """Adds the names of each frame's columns, by which the dataset matches them to the labels."""
    labels, class_names = getattr(source.request, "labels", None), {}
    for loc, column, frame in passed:
        if not column.wide or not is_frame(frame):
            continue
        names = [label_from_text(each) for each in columns_by_name(frame)]
        if names != [str(number) for number in range(len(names))]:
            if len(set(names)) == len(names) > 1:
                class_names[loc] = names
        # pandas gives a RangeIndex to the columns that nobody named, and those go by position.
        elif type(getattr(frame, "columns", None)).__name__ != "RangeIndex":
            _require_one_reading(loc, names, labels)
    return replace(source, class_names=class_names) if class_names else source


def _require_one_reading(loc: Loc, numbers: list[str], labels: list[str] | None) -> None:
    if labels and labels != numbers and set(labels) == set(numbers):
        message = (
            "The columns are named 0, 1 and so on, which may be their classes or their positions in "
            "`labels`. Put the columns in the order of `labels`, or pass a matrix without names."
        )
        raise InputError(loc, message, "ambiguous_column")


def with_order_of_categories(source: Source, truth: object) -> Source:
    """An ordered categorical truth gives the order of `labels`, for a caller who gave none."""
    if source.task != "multiclass" or (categories := ordered_categories(truth)) is None:
        return source
    request: Any = source.request
    order = [name for name in categories if name not in (request.missing_values or ())]
    # A label outside the categories is a class too, and has no place in their order.
    labelled = ("y_true",) if request.unknown_predictions == "wrong" else ("y_true", "y_pred")
    for loc, column in source.columns.items():
        if loc[-1] in labelled and isinstance(column, Labels) and not {None, *order} >= set(column.present):
            return source
        # Scores without names may be in this order, or in the sorted one that scikit-learn gives them.
        if loc[-1] == "y_score" and _named_classes(source, loc) != set(order):
            return source
    return replace(source, request=request.model_copy(update={"labels": order or None}))


def _named_classes(source: Source, loc: Loc) -> set[str]:
    """The classes that the names of a matrix's columns hold."""
    names = source.origins[loc].names if loc in source.origins else source.class_names.get(loc, [])
    if len(names) < 2:
        return set()
    return set(match_classes({loc: names}, Columns(source.columns), None, names_are_labels=False) or ())


def ordered_categories(column: Any) -> list[str] | None:
    """The categories of pandas' ordered Categorical, polars' Enum or Arrow's ordered dictionary."""
    dtype = getattr(column, "dtype", None)
    if getattr(dtype, "ordered", False) or type(dtype).__name__ == "Enum":
        values = column.dtype.categories
    elif getattr(getattr(column, "type", None), "ordered", False):
        values = (column.combine_chunks() if hasattr(column, "chunks") else column).dictionary
    else:
        return None
    try:
        return list(dict.fromkeys(map(label_name, plain(values))))
    except InputError:
        # A category that no row has need not be a valid label.
        return None
