"""Spark's vectors: all the values, or a size with the indices and values of those that are not 0."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scoreline.core.progress import reserve
from scoreline.errors import InputError
from scoreline.settings import Limits

_FIELDS = pa.struct(
    {"size": pa.int64(), "indices": pa.list_(pa.int64()), "values": pa.list_(pa.float64())}.items()
)
_FAULTY = "this is not a valid vector: each value needs an index of its own, below the size."


def is_vector(names: Iterable[str]) -> bool:
    """From the names of a struct's or an object's fields. JSON leaves out those that are null."""
    return {"type", *names} in ({"type", "values"}, {"type", *_FIELDS.names})


def may_be_sparse(names: Collection[str]) -> bool:
    """Then its `values` mean nothing without its other fields."""
    return "indices" in names and is_vector(names)


def dense_lists(rows: list[Any], limits: Limits) -> list[Any]:
    """The rows, with each vector among them as a list."""
    places = [place for place, row in enumerate(rows) if isinstance(row, dict) and is_vector(row)]
    if not places:
        return rows
    try:
        vectors = dense(pa.array([rows[place] for place in places], _FIELDS), limits)
    except InputError as error:
        raise error.at(tuple(places[int(row)] for row in error.loc)) from None
    lists = dict(zip(places, vectors.to_pylist(), strict=True))
    return [lists.get(place, row) for place, row in enumerate(rows)]


def dense(vectors: Any, limits: Limits) -> Any:
    """Arrow structs as Arrow lists."""
    values = pc.struct_field(vectors, "values")
    if "size" not in vectors.type.names or not (size := pc.struct_field(vectors, "size")).drop_null():
        return values
    indices, sparse = pc.struct_field(vectors, "indices"), size.is_valid().to_numpy(zero_copy_only=False)
    given, indexed = (pc.list_value_length(each).fill_null(0).to_numpy() for each in (values, indices))
    lengths = np.where(sparse, size.fill_null(0).to_numpy(), given).astype(np.int64)
    if (faulty := (lengths < given) | (indexed != np.where(sparse, given, 0))).any():
        raise InputError((int(faulty.argmax()),), _FAULTY)
    limits.check("max_classes", lengths.max(), (int(lengths.argmax()),))
    limits.check("max_cells", lengths.sum(), ())
    reserve(8 * int(lengths.sum()))

    rows = np.repeat(np.arange(len(vectors)), given)
    columns = np.arange(len(rows)) - (given.cumsum() - given)[rows]
    columns[sparse[rows]] = indices.flatten().fill_null(-1).to_numpy()
    starts = np.append(0, lengths.cumsum())
    places = starts[rows] + columns
    # Spark keeps the indices in rising order.
    if (faulty := (columns < 0) | (columns >= lengths[rows]) | (np.diff(places, prepend=-1) <= 0)).any():
        raise InputError((int(rows[faulty.argmax()]),), _FAULTY)
    flat = np.zeros(starts[-1])
    flat[places] = values.flatten().to_numpy(zero_copy_only=False)
    return pa.LargeListArray.from_arrays(starts, flat, mask=values.is_null())
