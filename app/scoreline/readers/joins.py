"""Puts sources together: the parts of a table one below the other, and models' tables side by side.

No two rows may share an id, and in a join every row has exactly one partner. Otherwise the request is
refused, so that no row is left out.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, count
from typing import Any

import numpy as np
import pyarrow as pa

from scoreline.core.arrays import Array, starts_of_runs
from scoreline.data.columns import TRUTH, Columns, concatenate, first_difference
from scoreline.data.dataset import Origin, Source, locating
from scoreline.data.values import OWN_ID
from scoreline.errors import InputError, Loc, Place, listing, quote, within
from scoreline.readers.arrow_types import pc
from scoreline.readers.json_reader import hashed, words_in
from scoreline.schemas.reports import Notice, without_repeats

# Where a source keeps the origin of its ids until they are checked. No field has this name.
IDS: Loc = ("(id)",)
_EXAMPLES = 5
# This is enough for a SHA-256 in hex.
_FINGERPRINT_BYTES = 64


def stack(chunks: Sequence[Source]) -> Source:
    """The chunks one below the other."""
    first = chunks[0]
    names = [{loc: origin.names for loc, origin in chunk.origins.items()} for chunk in chunks]
    for chunk, own in zip(chunks, names, strict=True):
        if own != names[0]:
            raise other_columns(chunk.table, first.table)
    origins = {
        loc: Origin(origin.names, [lines for chunk in chunks for lines in chunk.origins[loc].lines])
        for loc, origin in first.origins.items()
    }
    columns = Columns()
    for loc in first.columns:
        with locating(origins), within(*loc):
            columns[loc] = concatenate([chunk.columns[loc] for chunk in chunks])
    ids = None if first.ids is None else pa.concat_arrays([chunk.ids for chunk in chunks])
    others = [cells for chunk in chunks for cells in chunk.others]
    return Source(first.task, first.request, columns, origins, {}, _warnings(chunks), ids, others)


def other_columns(table: str | None, first: str | None) -> InputError:
    message = f"{table} has other columns than {first}. Name those to use, such as `y_score`."
    return InputError((), message, "unknown_column")


def _warnings(sources: Iterable[Source]) -> list[Notice]:
    return without_repeats(each for source in sources for each in source.warnings)


def with_distinct_ids(chunks: Iterable[Source]) -> Iterator[Source]:
    """Passes the chunks on. After the last one, an id that occurs twice is refused."""
    held, keys = [], []
    for chunk in chunks:
        if chunk.ids is not None:
            held.append(replace(chunk, columns=Columns(), origins={IDS: chunk.origins[IDS]}, others=[]))
            keys.append(_fingerprints(chunk.ids))
        yield chunk
    if held and not starts_of_runs(np.sort(np.concatenate(keys))).all():
        _refuse_repeats(stack(held))


def join(rows: Source, models: Iterable[Source]) -> Source:
    """The rows with the columns of each model beside them. The models are in the order of the rows."""
    for model in models:
        _require_same_truth(model, rows)
        columns = Columns(rows.columns | {loc: each for loc, each in model.columns.items() if loc != TRUTH})
        origins = {**rows.origins} | {loc: each for loc, each in model.origins.items() if loc != TRUTH}
        rows = replace(rows, columns=columns, origins=origins, warnings=_warnings([rows, model]))
    return rows


def _require_same_truth(model: Source, rows: Source) -> None:
    if (
        TRUTH in model.columns
        and (row := first_difference(rows.columns[TRUTH], model.columns[TRUTH])) is not None
    ):
        there = rows.origins[TRUTH].place(row)
        where = f"{there.unit} {there.number} of {there.source}"
        message = f"the truth differs from that on {where}. The files must agree."
        raise InputError((), message, "truth_mismatch", model.origins[TRUTH].place(row))


def by_position(model: Source, rows: Source) -> Source:
    if model.columns.rows != rows.columns.rows:
        message = (
            f"it has {model.columns.rows} rows and {_name(rows)} has {rows.columns.rows}, so they cannot be "
            "in the same order. Join them on `id`."
        )
        raise InputError((), message, "length_mismatch", Place(model.table))
    return model


def by_id(models: Iterable[Source], rows: Source, has_runs: bool) -> Iterator[Source]:
    """Each model's table in the order of the rows. With `has_runs`, the runs of a sample share its id."""
    if has_runs:
        models, rows = map(_with_run_numbers, models), _with_run_numbers(rows)
    keys = _fingerprints(rows.ids)
    by_fingerprint = keys.argsort()
    if not starts_of_runs(keys.take(by_fingerprint)).all():
        _refuse_repeats(rows)
    for model in models:
        order = _partners(model, rows, by_fingerprint)
        origins = {loc: replace(origin, order=order) for loc, origin in model.origins.items()}
        yield replace(model, columns=model.columns.take(order), origins=origins, ids=None)


def _with_run_numbers(chunk: Source) -> Source:
    """Makes the ids distinct, so that a join pairs each sample's first runs, its second runs, and so on."""
    runs = defaultdict[str, Iterator[int]](lambda: count(1))
    ids = [f"{name} (run {next(runs[name])})" for name in chunk.ids.to_pylist()]
    return replace(chunk, ids=pa.array(ids, pa.large_string()))


def _fingerprints(ids: Any) -> Array:
    """A number for each id, from its length and its last bytes. Equal ids get equal numbers."""
    _, offsets, data = ids.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(ids) + 1, 8 * ids.offset)
    lengths = np.diff(bounds)
    seen = np.minimum(lengths, _FINGERPRINT_BYTES)
    words = words_in(data.to_pybytes() if data else b"", bounds[1:] - seen, seen)
    return hashed(chain(words, [lengths.astype(np.uint64)]))


def _partners(model: Source, rows: Source, by_fingerprint: Array) -> Array:
    """For each row, the model's row with its id. The rows' own ids are distinct."""
    if len(model.ids) == len(rows.ids):
        # Sorting is three times as fast as Arrow's hash table, but fails if two ids share a fingerprint.
        order: Array = np.empty(len(model.ids), np.intp)
        order[by_fingerprint] = _fingerprints(model.ids).argsort()
        if model.ids.take(order).equals(rows.ids):
            return order
        if not (found := pc.index_in(rows.ids, value_set=model.ids)).null_count:
            return np.asarray(found)
    _refuse_repeats(model)
    sentences = [
        _some_ids(absent, f"in {_name(having)} but not in {_name(lacking)}")
        for having, lacking in ((rows, model), (model, rows))
        if len(absent := having.ids.filter(pc.invert(pc.is_in(having.ids, value_set=lacking.ids))))
    ]
    message = f"{' '.join(sentences)} Both need the same ids, spelt alike, so that no row is left out."
    raise InputError((), message, "missing_id")


def _refuse_repeats(side: Source) -> None:
    first = pc.index_in(side.ids, value_set=side.ids).to_numpy()
    if len(again := np.flatnonzero(first != np.arange(len(first)))):
        earlier, place = (side.origins[IDS].place(int(row)) for row in (first[again[0]], again[0]))
        elsewhere = f" of {earlier.source}" if earlier.source != place.source else ""
        message = (
            f"the id {quote(side.ids[again[0]].as_py())} is also on {earlier.unit} {earlier.number}"
            f"{elsewhere}. {_some_ids(side.ids.take(np.unique(first[again])), 'repeated')} {OWN_ID}"
        )
        raise InputError((), message, "duplicate_id", place)


def _name(side: Source) -> str:
    return side.table or "the table"


def _some_ids(ids: Any, state: str) -> str:
    subject = "1 id is" if len(ids) == 1 else f"{len(ids)} ids are"
    return f"{subject} {state}: {listing(ids[: _EXAMPLES + 1].to_pylist(), _EXAMPLES)}."
