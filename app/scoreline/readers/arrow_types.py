"""Reduces Arrow's many types, and Python's values, to the few that the converter reads.

Those are numbers, booleans, text, times, dictionaries, lists and `MIXED`.
"""

import datetime
import decimal
import importlib
import json
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import _compute

from scoreline.errors import InputError
from scoreline.readers.table import FieldPath, Hints
from scoreline.settings import Limits

# The type of a column whose cells differ in type. Each cell is then kept as its JSON text.
MIXED = pa.json_()
_SCALAR_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
_FAULTY_VECTOR = "this is not a valid vector: each value needs an index of its own, below the size."
_WEEK_ENDS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]
# NumPy's unit for each frequency of pandas, in its present and its earlier spelling.
_PERIOD_UNITS = {"M": "M", "D": "D", "h": "h", "H": "h", "min": "m", "T": "m", "s": "s", "S": "s"}
_PERIOD_UNITS |= {"ms": "ms", "L": "ms", "us": "us", "U": "us", "ns": "ns", "N": "ns"}


class _Compute:
    """Stands for pyarrow.compute until one of its functions is used.

    That module wraps hundreds of functions as it loads, which takes longer than scoring a small file. A plain
    table needs only two of them, so `cast` and `as_dictionary` call those without their wrappers.
    """

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module("pyarrow.compute"), name)


pc = _Compute()


def cast(cells: Any, kind: Any, safe: bool = True) -> Any:
    options = (_compute.CastOptions.safe if safe else _compute.CastOptions.unsafe)(kind)
    return _compute.call_function("cast", [cells], options)


def is_text(kind: Any) -> bool:
    checks = (pa.types.is_string, pa.types.is_large_string, pa.types.is_binary, pa.types.is_large_binary)
    return any(check(kind.value_type if pa.types.is_dictionary(kind) else kind) for check in checks)


def is_list(kind: Any) -> bool:
    return hasattr(kind, "value_field") and not pa.types.is_map(kind)


def is_number(kind: Any) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind))


def as_dictionary(cells: Any) -> Any:
    """Most labels are single digits, which are their own indices and so need no hashing."""
    if pa.types.is_dictionary(cells.type):
        return cells
    if cells.type == pa.string() and len(cells) and not cells.null_count:
        _, offsets, data = cells.buffers()
        bounds = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
        size = bounds[-1] - bounds[0]
        if 0 < size <= len(cells) and size == np.count_nonzero(filled := bounds[1:] != bounds[:-1]):
            characters = np.frombuffer(data, np.uint8, size, bounds[0])
            low, high = int(characters.min()), int(characters.max())
            if ord("0") <= low <= high <= ord("9"):
                digits, codes = list(map(chr, range(low, high + 1))), characters - low
                if size < len(cells):
                    # The other cells are empty, as in a truth that few rows have.
                    digits, codes = [*digits, ""], np.full(len(cells), len(digits), np.uint8)
                    codes[filled] = characters - low
                return pa.DictionaryArray.from_arrays(codes, digits, safe=False)
    return _compute.call_function("dictionary_encode", [cells])


def from_values(values: Sequence[Any]) -> Any:
    """An Arrow array of any Python values. No value is changed to fit the type of its neighbours."""
    if (array := _of_one_type(values)) is not None:
        return array
    encode = json.JSONEncoder(default=json_value).encode
    return pa.array([None if value is None else encode(value) for value in values], MIXED)


def _of_one_type(values: Sequence[Any], inside_list: bool = False) -> Any:
    """None where no plain Arrow type holds all the values."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {list} and not inside_list:
        elements = _of_one_type(list(chain.from_iterable(filter(None, values))), inside_list=True)
        if elements is None:
            return None
        ends = pa.array(accumulate((len(row or ()) for row in values), initial=0), pa.int32())
        return pa.ListArray.from_arrays(ends, elements, mask=pa.array([row is None for row in values]))
    if kinds == {int, float}:
        # Arrow refuses an integer that a float cannot hold, so no digit is lost here.
        kinds = {float}
    kind = kinds.pop() if kinds else str
    try:
        return None if kinds or kind not in _SCALAR_TYPES else pa.array(values, _SCALAR_TYPES[kind])
    except (pa.ArrowException, OverflowError, UnicodeError):
        return None


def json_value(value: Any) -> Any:
    """What stands for a value of a type that JSON lacks."""
    if isinstance(value, decimal.Decimal):
        return int(value) if value.is_finite() and value == int(value) else float(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        # This is Python's spelling. pandas' subclass prints durations in another way.
        return datetime.timedelta.__str__(value)
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, np.datetime64):
        return str(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return sorted(value, key=str) if isinstance(value, set | frozenset) else str(value)


def to_values(cells: Any) -> list[Any]:
    """The cells as Python values. This undoes `from_values`."""
    if cells.type != MIXED:
        return list(cells.to_pylist())
    return list(json.loads(f"[{','.join(cells.storage.fill_null('null').to_pylist())}]"))


def field_at(cells: Any, path: FieldPath, limits: Limits, field: Any = None) -> Any:
    """The field that `path` leads to inside each cell, in a common type. `field` describes the cells."""
    for name in path:
        cells = cells.storage if isinstance(cells, pa.ExtensionArray) else cells
        if pa.types.is_map(cells.type):
            cells, field = pc.map_lookup(cells, name, "last"), cells.type.item_field
        elif is_list(cells.type):
            # A list that is too short gives null.
            lengths, index = pc.list_value_length(cells).fill_null(0).to_numpy(), int(name)
            places = pa.array(lengths.cumsum() - lengths + index, mask=lengths <= index)
            cells, field = cells.flatten().take(places), cells.type.value_field
        elif name != "values" or not may_be_sparse(cells.type.names):
            place = cells.type.get_all_field_indices(name)[0]
            cells, field = pc.struct_field(cells, [place]), cells.type.field(place)
    return plain(cells, limits, field and field.metadata)


def nested_paths(kind: Any, path: FieldPath, hints: Hints) -> Iterator[FieldPath]:
    kind = getattr(kind, "storage_type", kind)
    if pa.types.is_struct(kind):
        for field in kind:
            yield (*path, field.name)
            yield from nested_paths(field.type, (*path, field.name), hints)
    elif hasattr(kind, "value_field") or pa.types.is_map(kind):
        # A schema lists neither a map's keys nor a list's items, so only those that are asked for count.
        start = ".".join((*path, ""))
        for rest in (name.removeprefix(start) for name in hints.expected if name.startswith(start)):
            if pa.types.is_map(kind):
                if kind.key_type in (pa.string(), pa.large_string()):
                    yield (*path, rest)
            elif (item := rest.partition(".")[0]).isdecimal() and len(item) < 10:
                yield (*path, item)
                yield from nested_paths(kind.value_type, (*path, item), hints)


def plain(cells: Any, limits: Limits, metadata: dict[bytes, bytes] | None = None) -> Any:
    """The same cells in a common type. `metadata` is their field's, which names an unregistered extension."""
    kind, metadata = cells.type, metadata or {}
    if isinstance(cells, pa.ExtensionArray):
        details = kind.__arrow_ext_serialize__() if isinstance(kind, pa.ExtensionType) else b""
        return _extension(cells.storage, kind.extension_name, details, limits)
    if pa.types.is_dictionary(kind):
        # The field of pandas' categories names the type of their values.
        values = plain(cells.dictionary, limits, metadata)
        if pa.types.is_dictionary(values.type):
            return values.take(cells.indices)
        return (
            cells if values.type == kind.value_type else pa.DictionaryArray.from_arrays(cells.indices, values)
        )
    if name := metadata.get(b"ARROW:extension:name"):
        return _extension(cells, name.decode(), metadata.get(b"ARROW:extension:metadata", b""), limits)
    if pa.types.is_run_end_encoded(kind):
        return plain(pc.run_end_decode(cells), limits)
    if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):
        return cells.cast(pa.large_string())
    if pa.types.is_decimal(kind) and kind.bit_width < 128:
        return cells.cast(pa.decimal128(kind.precision, kind.scale))
    if pa.types.is_struct(kind) and is_vector(kind.names):
        if "size" in kind.names and pc.struct_field(cells, "size").drop_null():
            return pa.array(dense_lists(cells.to_pylist(), limits), pa.large_list(pa.float64()))
        return pc.struct_field(cells, "values")
    if pa.types.is_null(kind):
        return cells.cast(pa.string())
    if is_list(kind):
        flat = cells.flatten()
        elements = plain(flat, limits, kind.value_field.metadata)
        if elements is not flat or pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind):
            ends = pc.list_value_length(cells).fill_null(0).to_numpy().cumsum()
            return pa.LargeListArray.from_arrays(np.append(0, ends), elements, mask=cells.is_null())
    return cells


def _extension(storage: Any, name: str, details: bytes, limits: Limits) -> Any:
    if name == "pandas.period":
        frequency = str(json.loads(details).get("freq"))
        return _named(storage, lambda ordinal: _period_name(ordinal, frequency))
    if name == "arrow.uuid":
        return _named(storage, lambda raw: str(uuid.UUID(bytes=raw)))
    if name == "pandas.interval":
        closed = json.loads(details).get("closed")
        opening = "[" if closed in ("left", "both") else "("
        closing = "]" if closed in ("right", "both") else ")"
        ends = [_named(pc.struct_field(storage, [side]), str).dictionary_decode() for side in (0, 1)]
        return pc.binary_join_element_wise(opening, ends[0], ", ", ends[1], closing, "")
    if name == "arrow.bool8":
        return pc.not_equal(storage, 0)
    # A tensor is stored as a list.
    return plain(storage, limits)


def _named(cells: Any, name_of: Callable[[Any], str]) -> Any:
    coded = cells.dictionary_encode()
    names = pa.array(map(name_of, coded.dictionary.to_pylist()), pa.string())
    return pa.DictionaryArray.from_arrays(coded.indices, names)


def _period_name(ordinal: int, frequency: str) -> str:
    """What pandas prints for a period, which it stores as a count from 1970. 2M also counts single months."""
    unit, _, anchor = frequency.lstrip("0123456789").partition("-")
    if unit in ("Y", "A"):
        return str(1970 + ordinal)
    if unit == "Q":
        return f"{1970 + ordinal // 4}Q{ordinal % 4 + 1}"
    # 1970 began on a Thursday, three days after a Monday and four after a Sunday.
    if unit == "W":
        last_day = 7 * ordinal - 4 + _WEEK_ENDS.index(anchor or "SUN")
        return f"{_time(last_day - 6, 'D')}/{_time(last_day, 'D')}"
    if unit == "B":
        weeks, weekday = divmod(ordinal + 3, 5)
        return _time(7 * weeks + weekday - 3, "D")
    if unit not in _PERIOD_UNITS:
        raise ValueError("Not a frequency of pandas")
    return _time(60 * ordinal, "m") if _PERIOD_UNITS[unit] == "h" else _time(ordinal, _PERIOD_UNITS[unit])


def _time(count: int, unit: str) -> str:
    return str(np.array(count, f"datetime64[{unit}]")).replace("T", " ")


def is_vector(names: Iterable[str]) -> bool:
    """Whether a struct with these fields is one of Spark's vectors. JSON leaves out fields that are null."""
    return {"type", *names} in ({"type", "values"}, {"type", "size", "indices", "values"})


def may_be_sparse(names: Collection[str]) -> bool:
    """A sparse vector's `values` mean nothing without its `size` and `indices`."""
    return "indices" in names and is_vector(names)


def dense_lists(rows: list[Any], limits: Limits) -> list[Any]:
    """The rows, with each of Spark's vectors as a list that has the zeros which a sparse one leaves out."""
    lists, cells = rows.copy(), 0
    for number, row in enumerate(rows):
        if not isinstance(row, dict) or not is_vector(row):
            continue
        size, indices, values = row.get("size"), row.get("indices") or [], row["values"]
        if size is None and not indices:
            lists[number] = values
            continue
        # Spark keeps the indices in rising order.
        bounds: list[Any] = (
            [-1, *indices, size] if isinstance(indices, list) and isinstance(values, list) else []
        )
        whole = set(map(type, bounds)) == {int}
        if not whole or len(indices) != len(values) or any(a >= b for a, b in pairwise(bounds)):
            raise InputError((number,), _FAULTY_VECTOR)
        limits.check("max_classes", bounds[-1], (number,))
        limits.check("max_cells", cells := cells + bounds[-1], ())
        lists[number] = [0.0] * bounds[-1]
        for index, value in zip(indices, values, strict=True):
            lists[number][index] = value
    return lists
