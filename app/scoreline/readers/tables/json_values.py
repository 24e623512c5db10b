"""JSON values as Arrow columns."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, repeat
from typing import Any

import pyarrow as pa

from scoreline.readers.tables.table import FieldPath
from scoreline.readers.tables.vectors import may_be_sparse

_NULL = type(None)
_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
_DEEPEST_FIELD = 8


def nested_paths(value: Any, path: FieldPath) -> Iterator[FieldPath]:
    """The fields inside a cell, whose column is at `path`."""
    if isinstance(value, dict) and len(path) < _DEEPEST_FIELD:
        for key, inner in value.items():
            yield (*path, key)
            yield from nested_paths(inner, (*path, key))


def cells_at(values: list[Any], path: Iterable[str]) -> Any:
    """The field at `path` of each value, null where it has none."""
    for key in path:
        if key == "values" and any(isinstance(value, dict) and may_be_sparse(value) for value in values):
            continue
        try:
            values = list(map(dict.get, values, repeat(key)))
        except TypeError:
            values = [value.get(key) if isinstance(value, dict) else None for value in values]
    array = _as_arrow(values)
    return values if array is None else array


def _as_arrow(values: Sequence[Any], inside_list: bool = False) -> Any:
    """None where no Arrow type holds the values unchanged."""
    kinds = set(map(type, values)) - {_NULL}
    if kinds == {list} and not inside_list:
        return _lists_as_arrow(values)
    if kinds == {int, float}:
        # Arrow refuses an integer that a float cannot hold.
        kinds = {float}
    kind = kinds.pop() if kinds else str
    try:
        return None if kinds or kind not in _TYPES else pa.array(values, _TYPES[kind])
    except (pa.ArrowException, OverflowError, UnicodeError):
        return None


def _lists_as_arrow(rows: Sequence[list[Any] | None]) -> Any:
    elements = _as_arrow(list(chain.from_iterable(filter(None, rows))), inside_list=True)
    if elements is None:
        return None
    ends = pa.array(accumulate((len(row or ()) for row in rows), initial=0), pa.int32())
    return pa.ListArray.from_arrays(ends, elements, mask=pa.array([row is None for row in rows]))
