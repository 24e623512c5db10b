"""Row ids: no two rows may share one, and they put a model's own table into the order of the rows.

In a join every row has exactly one partner. Otherwise the request is refused, so that no row is left out.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow.compute as pc

from scoreline.core.arrays import Array, starts_of_runs
from scoreline.data.columns import Columns
from scoreline.data.label_columns import OWN_ID
from scoreline.errors import InputError, Place, listing, quote
from scoreline.readers.json_body import hashed, words_in
from scoreline.readers.tables.chunks import IDS, Chunk, join_chunks

_EXAMPLES = 5
# This is enough for a SHA-256 in hex.
_FINGERPRINT_BYTES = 64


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
        order = _partners(model, rows, by_fingerprint)
        origins = {loc: replace(origin, order=order) for loc, origin in model.origins.items()}
        yield replace(model, columns=model.columns.take(order), origins=origins, ids=None)


def _fingerprints(ids: Any) -> Array:
    """A number for each id, from its length and its last bytes. Equal ids get equal numbers."""
    _, offsets, data = ids.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(ids) + 1, 8 * ids.offset)
    lengths = np.diff(bounds)
    seen = np.minimum(lengths, _FINGERPRINT_BYTES)
    words = words_in(data.to_pybytes() if data else b"", bounds[1:] - seen, seen)
    return hashed(chain(words, [lengths.astype(np.uint64)]))


def _sorted(ids: Any) -> Array | None:
    """The rows by their ids' fingerprints; None if two share one."""
    keys = _fingerprints(ids)
    order = keys.argsort()
    return order if starts_of_runs(keys.take(order)).all() else None


def _require_same_length(model: Chunk, rows: Chunk) -> None:
    if model.columns.rows != rows.columns.rows:
        message = (
            f"it has {model.columns.rows} rows and {_name(rows)} has {rows.columns.rows}, so they cannot be "
            "in the same order. Join them on `id`."
        )
        raise InputError((), message, "length_mismatch", Place(model.table))


def _partners(model: Chunk, rows: Chunk, by_fingerprint: Array | None) -> Array:
    """For each row, the model's row with its id."""
    if by_fingerprint is not None and len(model.ids) == len(rows.ids):
        # Sorting both sides is three times as fast as Arrow's hash table.
        order: Array = np.empty(len(model.ids), np.intp)
        order[by_fingerprint] = _fingerprints(model.ids).argsort()
        if model.ids.take(order).equals(rows.ids):
            return order
    found = pc.index_in(rows.ids, value_set=model.ids)
    if len(model.ids) == len(rows.ids) and not found.null_count:
        order = found.to_numpy()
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
        elsewhere = f" of {earlier.source}" if earlier.source != place.source else ""
        where = f"{earlier.unit} {earlier.number}{elsewhere}"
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
