"""Makes a source of tables and a spec: the rows, with each model's own table joined to them.

No two rows may share an id, and in a join every row has exactly one partner. Otherwise the request is
refused, so that no row is left out. This module also lists a file's columns, for a user to choose from.
"""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, count
from typing import Any

import numpy as np
import pyarrow as pa

from scoreline.core.arrays import Array, starts_of_runs
from scoreline.data.columns import Columns, first_difference
from scoreline.data.dataset import Source
from scoreline.data.values import OWN_ID
from scoreline.errors import InputError, Loc, Place, listing, quote
from scoreline.progress import tracked
from scoreline.readers.arrow_types import MIXED, pc, to_values
from scoreline.readers.cells import as_label, valid_text
from scoreline.readers.chunks import (
    IDS,
    TRUTH,
    Chunk,
    ChunkReader,
    Selection,
    Wanted,
    distinct_warnings,
    id_column,
    join_chunks,
    output_columns,
    shared_columns,
)
from scoreline.readers.inputs import Input, Inputs
from scoreline.readers.json_reader import hashed, words_in
from scoreline.readers.table import Hints
from scoreline.schemas.base import Model, marked
from scoreline.schemas.columns import ColumnType, Kind, group_name
from scoreline.schemas.reports import FileColumn, FileColumns
from scoreline.schemas.requests import Truth
from scoreline.schemas.specs import NamesOf, ReadingOptions, TableOptions, model_roles, models_in
from scoreline.settings import Limits

# Rows of up to this many columns count as one against the rows to hold; wider rows count as more.
_NARROW = 3
_ADVICE = "Score it with the `scoreline` command, or in pieces."
_LISTED_ROWS, _LISTED_CELLS, _LISTED_VALUES = 5000, 200_000, 12
_EXAMPLES = 5
# This is enough for a SHA-256 in hex.
_FINGERPRINT_BYTES = 64


def rows_to_hold(chunk: Chunk) -> int:
    return max(chunk.columns.rows, chunk.columns.cells // _NARROW)


class TableReader:
    def __init__(self, task: str, spec: Model, limits: Limits) -> None:
        assert isinstance(spec, TableOptions)
        self._task, self._spec, self._limits = task, spec, limits
        self._outputs = output_columns(spec)
        self._cells = 0
        # The runs of one sample may share an id, if the spec names that column as the cluster too.
        self._has_runs = (
            isinstance(spec, Truth) and spec.clusters_are_runs and spec.id == (spec.cluster_id or "")
        )

    def chunks(self, parts: Sequence[Input]) -> Iterator[Chunk]:
        """Streams a table that holds every column."""
        chunks = self._chunks(parts, self._selection(self._outputs) | id_column(self._spec))
        return chunks if self._has_runs else (replace(chunk, ids=None) for chunk in with_distinct_ids(chunks))

    def read(self, inputs: Inputs, exact_rows: int = sys.maxsize) -> Source:
        own = self._own_tables(inputs)
        tables = [(parts, self._outputs[loc]) for loc, parts in own.items()]
        beside_truth = self._selection(loc for loc in self._outputs if loc not in own)
        if inputs.rows:
            tables.insert(0, (inputs.rows, beside_truth))
        else:
            # The first model's table must have the truth, and the others may.
            truth = (
                {TRUTH: replace(beside_truth[TRUTH], field=(), by_default=True)}
                if TRUTH in beside_truth
                else {}
            )
            (first, output), *others = tables
            tables = [(first, truth | output | beside_truth)]
            tables += [(parts, truth | output) for parts, output in others]
        ids, joined = id_column(self._spec), len(tables) > 1 and not self._spec.same_order
        # One at a time, so that a model's ids are freed before the next is read.
        read = (
            self._whole(parts, selection | ids if joined or not number else selection, joined, exact_rows)
            for number, (parts, selection) in enumerate(tables)
        )
        rows = next(read)
        if self._has_runs and joined:
            return self.source(rows, *aligned(map(_with_run_numbers, read), _with_run_numbers(rows)))
        return self.source(rows, *aligned(read, rows))

    def source(self, rows: Chunk, *models: Chunk) -> Source:
        columns, origins = Columns(rows.columns), dict(rows.origins)
        for model in models:
            _require_same_truth(model, rows)
            columns.update({loc: column for loc, column in model.columns.items() if loc != TRUTH})
            origins.update({loc: origin for loc, origin in model.origins.items() if loc != TRUTH})
        origins.pop(IDS, None)
        warnings = distinct_warnings(chunk.warnings for chunk in (rows, *models))
        # Only an operation that names rows has `id` as a column of its own.
        ids = rows.ids if "id" in marked(type(self._spec), NamesOf) else None
        return Source(self._task, self._spec, columns, origins, {}, warnings, ids, list(rows.others))

    def _selection(self, models: Iterable[Loc]) -> Selection:
        shared = shared_columns(self._spec)
        outputs = {loc: wanted for model in models for loc, wanted in self._outputs[model].items()}
        return {loc: wanted for loc, wanted in shared.items() if loc == TRUTH} | outputs | shared

    def _own_tables(self, inputs: Inputs) -> dict[Loc, Sequence[Input]]:
        own: dict[Loc, Sequence[Input]] = {}
        for role, field in model_roles(type(self._spec)).items():
            places = (loc for loc in models_in(self._spec) if field is None or loc[0] == field)
            own |= dict(
                zip(places, (model.parts for model in inputs.models if model.role == role), strict=False)
            )
        return own

    def _chunks(self, parts: Sequence[Input], selection: Selection) -> Iterator[Chunk]:
        return iter(tracked(ChunkReader(selection, self._spec, self._limits).read(parts), "blocks of rows"))

    def _whole(self, parts: Sequence[Input], selection: Selection, joined: bool, exact_rows: int) -> Chunk:
        chunks, rows, held = [], 0, 0
        # A join finds repeated ids while it matches them.
        for chunk in (
            self._chunks(parts, selection)
            if joined or self._has_runs
            else with_distinct_ids(self._chunks(parts, selection))
        ):
            chunks.append(chunk)
            rows += chunk.columns.rows
            held += rows_to_hold(chunk)
            self._cells += chunk.columns.cells + sum(each.rows * len(each.cells) for each in chunk.others)
            self._limits.check("max_rows", rows, (), _ADVICE)
            self._limits.check("max_cells", self._cells, (), _ADVICE)
            if held > exact_rows:
                message = (
                    f"This needs all the rows in memory, and there are more than `exact_rows` allows "
                    f"({exact_rows}; wide rows count more). Raise it."
                )
                raise InputError((), message, "limit_exceeded")
        return join_chunks(chunks)


def _require_same_truth(model: Chunk, rows: Chunk) -> None:
    if (
        TRUTH in model.columns
        and (row := first_difference(rows.columns[TRUTH], model.columns[TRUTH])) is not None
    ):
        there = rows.origins[TRUTH].place(row)
        where = f"{there.unit} {there.number} of {there.source}"
        message = f"the truth differs from that on {where}. The files must agree."
        raise InputError((), message, "truth_mismatch", model.origins[TRUTH].place(row))


def read_cost_table(parts: Sequence[Input], limits: Limits) -> list[dict[str, object]]:
    """A table with the columns actual, predicted and cost, as the entries of the field `costs`."""
    kinds: dict[str, Kind] = {"actual": "labels", "predicted": "labels", "cost": "costs"}
    selection: Selection = {
        (name,): Wanted(ColumnType(kind, {}), [name], ("costs",)) for name, kind in kinds.items()
    }
    entries: list[dict[str, object]] = []
    for chunk in ChunkReader(selection, TableOptions.model_construct(), limits).read(parts):
        limits.check("max_json_values", len(kinds) * (len(entries) + chunk.columns.rows), ("costs",))
        columns: list[Any] = [chunk.columns[loc] for loc in selection]
        names = ([labels.names[code] for code in labels.codes] for labels in columns[:2])
        entries += [
            dict(zip(kinds, row, strict=True)) for row in zip(*names, columns[2].tolist(), strict=True)
        ]
    return entries


def list_columns(upload: Input, options: ReadingOptions, limits: Limits) -> FileColumns:
    """A file's columns, each with a few of its values."""
    hints = Hints(["y_true"], options.encoding, options.sheet, rows=options.rows)
    with upload.open(hints, limits) as table:
        limits.check("max_classes", len(table.names) // 4, (), "The file has too many columns to list.")
        first = {name: index for index, name in reversed(list(enumerate(table.names))) if name}
        chosen = sorted(first.values())
        hints.optional.update(chosen)
        block = next(table.blocks(chosen), None) if chosen else None
    rows = max(_LISTED_VALUES, min(_LISTED_ROWS, _LISTED_CELLS // max(len(chosen), 1)))
    columns: list[FileColumn] = [
        {
            "name": valid_text(table.names[index]),
            "values": _some_values(block.cells[index][:rows], limits) if block else [],
        }
        for index in chosen
    ]
    return {"columns": columns}


def _some_values(cells: Any, limits: Limits) -> list[str]:
    names: dict[str, None] = {}
    for cell in to_values(cells) if cells.type == MIXED else cells:
        try:
            value = as_label(cell.as_py() if hasattr(cell, "as_py") else cell)
            name = group_name(value)
        except (ValueError, OverflowError):
            continue
        if name is None:
            continue
        if len(name) > limits.max_label_length or len(names) == _LISTED_VALUES:
            break
        names[name] = None
    return list(names)


def with_distinct_ids(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Passes the chunks on. After the last one, an id that occurs twice is refused."""
    held, keys = [], []
    for chunk in chunks:
        if chunk.ids is not None:
            held.append(Chunk(Columns(), {IDS: chunk.origins[IDS]}, chunk.ids))
            keys.append(_fingerprints(chunk.ids))
        yield chunk
    if held and not starts_of_runs(np.sort(np.concatenate(keys))).all():
        _refuse_repeats(join_chunks(held))


def _with_run_numbers(chunk: Chunk) -> Chunk:
    """Makes the ids distinct, so that a join pairs each sample's first runs, its second runs, and so on."""
    runs = defaultdict[str, Iterator[int]](lambda: count(1))
    ids = [f"{name} (run {next(runs[name])})" for name in chunk.ids.to_pylist()]
    return replace(chunk, ids=pa.array(ids, pa.large_string()))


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
        order = np.asarray(found)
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
