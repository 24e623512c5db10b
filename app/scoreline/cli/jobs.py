"""Runs an operation on files of any size.

Rows are held in memory while they fit, which gives the exact answer. Past that, each block of rows is
summarised and the summaries are merged, so memory stays flat.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from scoreline.cli.outputs import say
from scoreline.data.dataset import Source, locating
from scoreline.errors import InputError, Place, in_source
from scoreline.operations.operation import AnyOperation, Outcome
from scoreline.operations.registry import OPERATIONS
from scoreline.operations.summaries import SUMMARIZE
from scoreline.operations.summaries.batches import Batch, MismatchError, merge, summarize
from scoreline.readers.inputs import Inputs
from scoreline.readers.joins import other_columns, stack
from scoreline.readers.requests import validate_spec
from scoreline.readers.sources import TableReader, rows_to_hold
from scoreline.render.document import Context
from scoreline.schemas.base import Model
from scoreline.settings import Limits
from scoreline.tasks.registry import TASKS

_CELLS_PER_SUMMARY = 2_000_000
# The options that summaries cannot serve.
_NEED_ROWS = ("bootstrap", "cluster_id", "extras", "row_cost")


@dataclass(frozen=True)
class Partial:
    """A summary of some of the rows."""

    batch: Batch
    table: str | None
    columns: list[str]
    sheets: tuple[str, ...]


@dataclass(frozen=True)
class FileJob:
    """An operation with its files and options. It holds only plain values, so it can be sent to a cluster."""

    operation_name: str
    task: str
    fields: dict[str, Any]
    inputs: Inputs
    limits: Limits

    @property
    def operation(self) -> AnyOperation:
        return OPERATIONS[self.operation_name]

    def spec(self) -> Model:
        request = self.operation.schemas[self.task].request
        return validate_spec(request, self.task, self.fields, self.inputs, self.limits)

    def reader(self) -> TableReader:
        return TableReader(self.task, self.spec(), self.limits)

    def run(self, exact_rows: int) -> Outcome:
        reader = self.reader()
        if self.inputs.models or self.operation.from_batch is None:
            return self.operation.answer(reader.read(self.inputs, exact_rows), self.limits)
        chunks, held, load = reader.chunks(self.inputs.rows), list[Source](), 0
        while load <= exact_rows:
            if (chunk := next(chunks, None)) is None:
                source = stack(held)
                held.clear()
                return self.operation.answer(source, self.limits)
            held.append(chunk)
            # A label in a list takes as much memory as a row, so it counts as one. That applies only where
            # summaries can take over, so that no job is refused because of its lists.
            load += max(rows_to_hold(chunk), 0 if self._needing_rows() else chunk.columns.listed_labels)
        self.require_no_rows("raise `exact_rows`")
        if self.operation is not SUMMARIZE:
            say(
                "too many rows to hold (see --exact-rows), so turning to summaries: "
                "counts stay exact, and the AUC gets an error bound."
            )
        # Popping frees the held rows as they are summarised.
        return self.finish(self.summarize(chain((held.pop(0) for _ in range(len(held))), chunks)))

    def _needing_rows(self) -> str | None:
        estimating = "missing" if self.fields.get("missing") == "estimate" else None
        return next(filter(self.fields.get, _NEED_ROWS), estimating)

    def require_no_rows(self, advice: str) -> None:
        if name := self._needing_rows():
            raise InputError((), f"`{name}` needs all rows in memory. Leave it out, or {advice}.")

    def summarize(self, chunks: Iterable[Source]) -> Partial:
        so_far = list[Partial]()
        for source in _large_enough(chunks):
            request: Any = source.request
            with in_source(source.table), locating(source.origins):
                dataset = SUMMARIZE.load(TASKS[self.task], source, self.limits)
                batch = summarize(dataset, request)
            part = Partial(batch, source.table, dataset.models[0].columns, source.sheets)
            so_far = [self.merge([*so_far, part])]
        return so_far[0]

    def merge(self, parts: Sequence[Partial]) -> Partial:
        first = parts[0]
        if len(parts) == 1:
            return first
        for part in parts:
            if part.columns != first.columns:
                raise other_columns(part.table, first.table)
        try:
            batch = merge([part.batch for part in parts], self.limits)
        except MismatchError as error:
            raise InputError((), error.msg, error.kind, Place(parts[error.index].table)) from None
        sheets = tuple(dict.fromkeys(sheet for part in parts for sheet in part.sheets))
        return Partial(batch, first.table, first.columns, sheets)

    def finish(self, total: Partial) -> Outcome:
        operation, spec = self.operation, self.spec()
        assert operation.from_batch is not None
        tables = tuple(part.name for part in self.inputs.rows if part.name)
        answer = operation.from_batch(TASKS[self.task], total.batch, spec, total.columns, self.limits)
        return Outcome(operation, answer, Context[Any](self.task, spec, tables, sheets=total.sheets))


def _large_enough(chunks: Iterable[Source]) -> Iterator[Source]:
    """Chunks of one file, joined until they are worth a summary."""
    held: list[Source] = []
    cells = 0
    for chunk in chunks:
        if held and (cells >= _CELLS_PER_SUMMARY or chunk.table != held[0].table):
            yield stack(held)
            held, cells = [], 0
        held.append(chunk)
        cells += chunk.columns.cells
    yield stack(held)
