"""Python's values as the request's: columns from any library, and options in JSON's few types."""

import sys
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from scoreline.core.arrays import Array, rank_values
from scoreline.data.columns import Column, read_values
from scoreline.data.missing import Missing
from scoreline.schemas.base import Model
from scoreline.schemas.columns import NUMBER_KINDS, ColumnType
from scoreline.schemas.fields import is_dict, marked
from scoreline.schemas.raw import Coded
from scoreline.schemas.specs import model_fields_of
from scoreline.settings import Limits

_SCALARS = frozenset({str, int, float, bool, type(None)})


def is_frame(value: object) -> bool:
    """Of pandas, polars or Arrow, or anything else that hands over named columns as Arrow does."""
    # In this order: a lazy frame of polars warns when asked for its columns.
    return hasattr(value, "__arrow_c_stream__") and (hasattr(value, "columns") or hasattr(value, "schema"))


def plain(value: Any) -> Any:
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


def with_plain_options(request: type[Model], fields: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords as a request. Columns stay as they are, to be read without a copy."""

    def model(output: type[Model], value: object) -> object:
        if isinstance(value, list | tuple):
            return [model(output, each) for each in value]
        return with_plain_options(output, value) if isinstance(value, Mapping) else value

    data: dict[str, Any] = {}
    for name, value in fields.items():
        if output := model_fields_of(request).get(name):
            data[name] = model(output, value)
        elif name not in marked(request, ColumnType):
            data[name] = plain(value)
        elif is_dict(request.model_fields[name]) and is_frame(value):
            from scoreline.readers.frames import columns_of

            data[name] = columns_of(value)
        else:
            data[name] = dict(value) if isinstance(value, Mapping) else value
    return data


def read_column(column: ColumnType, value: Any, missing: Missing, limits: Limits) -> Column:
    if hasattr(value, "__arrow_c_stream__") or hasattr(value, "__arrow_c_array__"):
        # Imported here, so that lists and NumPy do not wait for pyarrow.
        from scoreline.readers.frames import columns_of, read_series

        parts = list(columns_of(value).values()) if is_frame(value) else [value]
        return read_series(column, parts, missing, limits)
    if isinstance(value, Set | Mapping | str):
        # These have no order of rows, or no rows.
        return read_values(column.kind, value, missing, limits)
    if hasattr(value, "toarray"):
        value = value.toarray()
    if hasattr(value, "__array__") and not np.ma.is_masked(value):
        return read_values(column.kind, _from_array(column, np.asarray(value)), missing, limits)
    return read_values(column.kind, plain(value), missing, limits)


def _from_array(column: ColumnType, array: Array) -> object:
    if not column.wide and array.shape[1:] == (1,):
        array = array[:, 0]
    if not array.ndim or array.dtype.kind not in "biufU" or not array.size:
        return plain(array)
    if column.kind in NUMBER_KINDS:
        return array if array.dtype.kind in "iuf" else array.tolist()
    if column.kind == "label_sets" and array.dtype.kind != "U":
        return array.astype(np.float32)
    if array.ndim > 1:
        return array.tolist()
    codes, size = rank_values(array)
    examples = np.empty(size, np.intp)
    examples[codes] = np.arange(len(codes))
    if array.dtype.kind != "f":
        return Coded(array[examples].tolist(), codes)
    return Coded([None if value != value else value for value in plain(array[examples])], codes)
