"""A model's own table, put into the order of the rows. Every row has exactly one partner, or none is used."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from scoreline.core.arrays import Array, starts_of_runs
from scoreline.errors import InputError, Place, listing, quote
from scoreline.readers.tables.chunks import IDS, Chunk
from scoreline.readers.tables.ids import fingerprints

_EXAMPLES = 5


def aligned(models: Iterable[Chunk], rows: Chunk) -> Iterator[Chunk]:
    by_fingerprint = None if rows.ids is None else _sorted(rows.ids)
    for model in models:
        if model.ids is None:
            _require_same_length(model, rows)
            yield model
            continue
        order = _partners_by_sorting(model.ids, rows.ids, by_fingerprint)
        if order is None:
            order = _partners(model, rows)
        origins = {loc: replace(origin, order=order) for loc, origin in model.origins.items()}
        yield Chunk(model.columns.take(order), origins)


def _sorted(ids: Any) -> Array | None:
    """The rows by their ids' fingerprints; None if two share one."""
    keys = fingerprints(ids)
    order = keys.argsort()
    return order if starts_of_runs(keys.take(order)).all() else None


def _partners_by_sorting(ids: Any, wanted: Any, wanted_sorted: Array | None) -> Array | None:
    """As `_partners`, but three times as fast as Arrow's hash table. None leaves the case to that."""
    if wanted_sorted is None or len(ids) != len(wanted):
        return None
    order = np.empty(len(ids), np.intp)
    order[wanted_sorted] = fingerprints(ids).argsort()
    return order if ids.take(order).equals(wanted) else None


def _require_same_length(model: Chunk, rows: Chunk) -> None:
    if model.columns.rows != rows.columns.rows:
        message = (
            f"it has {model.columns.rows} rows and {_name(rows)} has {rows.columns.rows}, so they cannot be "
            "in the same order. Join them on `id`."
        )
        raise InputError((), message, "length_mismatch", Place(model.table))


def _partners(model: Chunk, rows: Chunk) -> Array:
    """For each row, the model's row with its id."""
    found = pc.index_in(rows.ids, value_set=model.ids)
    if len(model.ids) == len(rows.ids) and not found.null_count:
        order: Array = found.to_numpy()
        if np.bincount(order, minlength=len(order)).all():
            return order
    for side in rows, model:
        _refuse_repeats(side)
    raise _unmatched(model, rows)


def _refuse_repeats(side: Chunk) -> None:
    first = pc.index_in(side.ids, value_set=side.ids).to_numpy()
    (again,) = (first != np.arange(len(first))).nonzero()
    if len(again):
        repeated = side.ids.take(np.unique(first[again]))
        earlier = side.origins[IDS].place(int(first[again[0]]))
        message = (
            f"the id {quote(side.ids[again[0]].as_py())} is also on {earlier.unit} {earlier.number}. "
            f"{_count(repeated)} repeated: {_examples(repeated)}. Each row needs an id of its own."
        )
        raise InputError((), message, "duplicate_id", side.origins[IDS].place(int(again[0])))


def _unmatched(model: Chunk, rows: Chunk) -> InputError:
    sentences = []
    for having, lacking in (rows, model), (model, rows):
        absent = having.ids.filter(pc.invert(pc.is_in(having.ids, value_set=lacking.ids)))
        if len(absent):
            sentences.append(
                f"{_count(absent)} in {_name(having)} but not in {_name(lacking)}: {_examples(absent)}."
            )
    message = f"{' '.join(sentences)} Both need the same ids, spelt alike, so that no row is left out."
    return InputError((), message, "missing_id")


def _name(side: Chunk) -> str:
    return side.table or "the table"


def _count(ids: Any) -> str:
    return "1 id is" if len(ids) == 1 else f"{len(ids)} ids are"


def _examples(ids: Any) -> str:
    return listing(ids[: _EXAMPLES + 1].to_pylist(), _EXAMPLES)
