"""Tables and a spec as a source: the rows, with each model's own table joined to them."""

import sys
from collections.abc import Iterable, Iterator, Sequence

from scoreline.core.progress import tracked
from scoreline.core.rows import Task
from scoreline.data.columns import Columns, first_difference
from scoreline.data.source import Source
from scoreline.errors import InputError, Loc
from scoreline.readers.inputs import Input, Inputs
from scoreline.readers.tables.chunks import IDS, Chunk, join_chunks, read_chunks
from scoreline.readers.tables.joins import aligned
from scoreline.readers.tables.selection import TRUTH, Selection, if_present, output_columns, shared_columns
from scoreline.schemas.base import Model
from scoreline.schemas.specs import TableOptions, model_roles, models_in
from scoreline.settings import Limits

# Rows of up to this many columns count as one against the rows to hold; wider rows count as more.
_NARROW = 3
_ADVICE = "Score it with the `scoreline` command, or in pieces."


def rows_to_hold(chunk: Chunk) -> int:
    return max(chunk.columns.rows, chunk.columns.cells // _NARROW)


class TableReader:
    def __init__(self, task: Task, spec: Model, limits: Limits) -> None:
        assert isinstance(spec, TableOptions)
        self._task, self._spec, self._limits = task, spec, limits
        self._outputs = output_columns(spec)
        self._cells = 0

    def chunks(self, parts: Iterable[Input]) -> Iterator[Chunk]:
        """Of tables that hold every column, so that they can be read as a stream."""
        return self._chunks(parts, self._selection(self._outputs), with_ids=False)

    def read(self, inputs: Inputs, exact_rows: int = sys.maxsize) -> Source:
        own = self._own_tables(inputs)
        tables = [(parts, self._outputs[loc]) for loc, parts in own.items()]
        beside_truth = self._selection(loc for loc in self._outputs if loc not in own)
        if inputs.rows:
            tables.insert(0, (inputs.rows, beside_truth))
        else:
            truth = {TRUTH: if_present(beside_truth[TRUTH])}
            (first, output), *others = tables
            tables = [(first, {TRUTH: beside_truth[TRUTH]} | output | beside_truth)]
            tables += [(parts, truth | output) for parts, output in others]
        with_ids = len(tables) > 1 and not self._spec.same_order
        # One at a time, so that a model's ids are freed before the next is read.
        read = (self._whole(parts, selection, with_ids, exact_rows) for parts, selection in tables)
        rows = next(read)
        return self.source(rows, *aligned(read, rows))

    def source(self, rows: Chunk, *models: Chunk) -> Source:
        columns, origins = Columns(rows.columns), dict(rows.origins)
        for model in models:
            _require_same_truth(model, rows)
            columns.update({loc: column for loc, column in model.columns.items() if loc != TRUTH})
            origins.update({loc: origin for loc, origin in model.origins.items() if loc != TRUTH})
        origins.pop(IDS, None)
        return Source(self._task, self._spec, columns, origins)

    def _selection(self, models: Iterable[Loc]) -> Selection:
        shared = shared_columns(self._spec)
        outputs = {loc: wanted for model in models for loc, wanted in self._outputs[model].items()}
        return {TRUTH: shared[TRUTH]} | outputs | shared

    def _own_tables(self, inputs: Inputs) -> dict[Loc, Sequence[Input]]:
        own: dict[Loc, Sequence[Input]] = {}
        for role, field in model_roles(type(self._spec)).items():
            places = (loc for loc in models_in(self._spec) if field is None or loc[0] == field)
            own |= dict(
                zip(places, (model.parts for model in inputs.models if model.role == role), strict=False)
            )
        return own

    def _chunks(self, parts: Iterable[Input], selection: Selection, with_ids: bool) -> Iterator[Chunk]:
        chunks = (
            chunk
            for part in parts
            for chunk in read_chunks(part, selection, self._spec, self._limits, with_ids)
        )
        return tracked(chunks, "blocks of rows")

    def _whole(self, parts: Sequence[Input], selection: Selection, with_ids: bool, exact_rows: int) -> Chunk:
        chunks, rows, held = [], 0, 0
        for chunk in self._chunks(parts, selection, with_ids):
            chunks.append(chunk)
            rows, held, self._cells = (
                rows + chunk.columns.rows,
                held + rows_to_hold(chunk),
                self._cells + chunk.columns.cells,
            )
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
