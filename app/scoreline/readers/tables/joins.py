"""Row ids: no two rows may share one, and they put a model's own table into the order of the rows.

In a join every row has exactly one partner. Otherwise the request is refused, so that no row is left out.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from scoreline.core.arrays import Array, starts_of_runs
from scoreline.data.columns import Columns
from scoreline.data.label_columns import OWN_ID
from scoreline.errors import InputError, Place, listing, quote
from scoreline.readers.tables.chunks import IDS, Chunk, join_chunks

_EXAMPLES = 5
# This is enough for a SHA-256 in hex.
_FINGERPRINT_BYTES = 64
_LAST_BYTES = np.array([2**64 - 2 ** (64 - 8 * size) for size in range(9)], np.uint64)
# 2^64 over the golden ratio, the usual multiplier for hashing.
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def with_distinct_ids(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """The chunks without their ids. After the last one, an id that occurs twice is refused."""
    held, keys = [], []
    for chunk in chunks:
        if chunk.ids is not None:
            held.append(Chunk(Columns(), {IDS: chunk.origins[IDS]}, chunk.ids))
            keys.append(_fingerprints(chunk.ids))
        yield replace(chunk, ids=None)
    if held and not starts_of_runs(np.sort(np.concatenate(keys))).all():
        _refuse_repeats(join_chunks(held))


def aligned(models: Iterable[Chunk], rows: Chunk) -> Iterator[Chunk]:
    """Each model's table in the order of the rows: by id, or by position if it has no ids."""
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
        yield replace(model, columns=model.columns.take(order), origins=origins, ids=None)


def _fingerprints(ids: Any) -> Array:
    """A number for each id, from its length and its last bytes. Equal ids get equal numbers."""
    _, offsets, data = ids.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(ids) + 1, 8 * ids.offset)
    ends, lengths = bounds[1:], np.diff(bounds)
    padded = bytes(_FINGERPRINT_BYTES) + (data.to_pybytes() if data else b"")
    # Steps of one byte make every position the start of a 64-bit word.
    words_at = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    keys = lengths.astype(np.uint64)
    for back in range(0, min(int(lengths.max(initial=0)), _FINGERPRINT_BYTES), 8):
        word = words_at[ends + (_FINGERPRINT_BYTES - 8 - back)] & _LAST_BYTES.take(
            lengths - back, mode="clip"
        )
        keys = (keys ^ (keys >> np.uint64(29))) * _MIXER + word
    return keys


def _sorted(ids: Any) -> Array | None:
    """The rows by their ids' fingerprints; None if two share one."""
    keys = _fingerprints(ids)
    order = keys.argsort()
    return order if starts_of_runs(keys.take(order)).all() else None


def _partners_by_sorting(ids: Any, wanted: Any, wanted_sorted: Array | None) -> Array | None:
    """As `_partners`, but three times as fast as Arrow's hash table. None leaves the case to that."""
    if wanted_sorted is None or len(ids) != len(wanted):
        return None
    order = np.empty(len(ids), np.intp)
    order[wanted_sorted] = _fingerprints(ids).argsort()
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
        place = side.origins[IDS].place(int(again[0]))
        where = f"{earlier.unit} {earlier.number}" + f" of {earlier.source}" * (
            earlier.source != place.source
        )
        message = (
            f"the id {quote(side.ids[again[0]].as_py())} is also on {where}. "
            f"{_count(repeated)} repeated: {_examples(repeated)}. {OWN_ID}"
        )
        raise InputError((), message, "duplicate_id", place)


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
