"""Makes a source of tables and a spec: finds the columns that the spec asks for, and converts them.

A table is read in chunks. Each is a source of some consecutive rows, and keeps the way back from a row to
its line, so that a later error can name it.
"""

import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa

from scoreline.data.columns import TRUTH, Columns, LabelLists, like_lists
from scoreline.data.dataset import Lines, Origin, Source, locating
from scoreline.data.missing import missing_in
from scoreline.data.values import in_column
from scoreline.errors import InputError, Loc, in_source, listing, quote
from scoreline.progress import tracked
from scoreline.readers.arrow_types import MIXED, to_values
from scoreline.readers.cells import Converter, OtherCells, as_label, exact_ids, valid_text
from scoreline.readers.inputs import Input, Inputs
from scoreline.readers.joins import IDS, by_id, by_position, join, stack, with_distinct_ids
from scoreline.readers.table import (
    TOO_LARGE,
    Block,
    EmptyFileError,
    Hints,
    check_width,
    fold,
)
from scoreline.readers.times import TimeReader, UndecidedError
from scoreline.schemas.base import Model, marked
from scoreline.schemas.columns import ColumnType, Kind, group_name
from scoreline.schemas.reports import FileColumn, FileColumns, Notice
from scoreline.schemas.requests import MAIN_OUTPUTS, Truth, ask_for_output
from scoreline.schemas.specs import (
    NamesOf,
    ReadingOptions,
    TableOptions,
    is_default_column,
    model_roles,
    models_in,
)
from scoreline.settings import Limits

# Rows of up to this many columns count as one against the rows to hold; wider rows count as more.
_NARROW = 3
# Undecided blocks are held in memory, so a file that never decides is refused after this many.
_MOST_WAITING = 200
# A table with more, such as the dimensions of an embedding, has only its first ones kept for a diagnosis.
_MOST_OTHERS = 100
_LISTED_ROWS, _LISTED_CELLS, _LISTED_VALUES = 5000, 200_000, 12


@dataclass(frozen=True)
class Wanted:
    """One column of the dataset, which a table may hold as several side by side."""

    column: ColumnType
    names: list[str]
    # The field of the spec that names it.
    field: Loc
    # Nobody named it: it is taken only if the table has a column of the default name.
    by_default: bool = False
    # The model whose output it is.
    model: Loc | None = None


Selection = dict[Loc, Wanted]
# Where each wanted column is in a header.
_Places = dict[Loc, list[int]]


def _named_in(holder: Model, loc: Loc) -> Selection:
    selection: Selection = {}
    for name, marker in marked(type(holder), NamesOf).items():
        value: str | list[str] | None = getattr(holder, name)
        names, field = [value] if isinstance(value, str) else value or [], (*loc, name)
        if marker.each:
            selection |= {(marker.field, each): Wanted(marker.column, [each], field) for each in names}
        elif names or is_default_column(name):
            selection[marker.field,] = Wanted(marker.column, names or [name], field, by_default=not names)
    return selection


def _output_columns(spec: Truth, model: Model, loc: Loc) -> Selection:
    """The columns that the model at `loc` names, or else those that the spec names, or else the defaults."""
    own, common = (
        {
            (*loc, *key): replace(wanted, model=loc)
            for key, wanted in named.items()
            if key[0] in spec.output_columns()
        }
        for named in (_named_in(model, loc), _named_in(spec, ()))
    )
    return _only_named(own) or _only_named(common) or common


def _only_named(selection: Selection) -> Selection:
    named = {loc: wanted for loc, wanted in selection.items() if not wanted.by_default}
    # A confidence goes with predictions and a proxy with grades, so either alone keeps their default column.
    if [loc[-1] for loc in named] in (["confidence"], ["proxy"]):
        named |= {loc: wanted for loc, wanted in selection.items() if loc[-1] in ("y_pred", "correct")}
    return named


def _find_columns(header: list[str], selection: Selection) -> _Places:
    """The places in the header of each wanted column that is there."""
    exact, folded = defaultdict(list), defaultdict(list)
    for place, name in enumerate(header):
        exact[name].append(place)
        folded[fold(name)].append(place)
    found: _Places = {}
    known = f"The file's columns are {listing(filter(None, header), 25)}."
    for loc, wanted in selection.items():
        places = [exact[name] or folded[fold(name)] for name in wanted.names]
        for name, each in zip(wanted.names, places, strict=True):
            if len(each) > 1:
                message = f"Columns {each[0] + 1} and {each[1] + 1} are both named {quote(name)}. Rename one."
                raise InputError(wanted.field, message, "ambiguous_column")
        if all(places):
            found[loc] = [each[0] for each in places]
        elif not wanted.by_default:
            message = f"There is no column {quote(wanted.names[places.index([])])}. {known}"
            raise InputError(wanted.field, message, "unknown_column")
        elif wanted.field == TRUTH:
            raise InputError(TRUTH, f"Name the column of actual labels with `y_true`. {known}", "missing")
    models = {wanted.model for wanted in selection.values()} - {None}
    if models - {selection[loc].model for loc in found}:
        main = sorted(MAIN_OUTPUTS.intersection(loc[-1] for loc in selection))
        message = f"Name the model's output with {ask_for_output(main)}. {known}"
        raise InputError((main[-1],), message, "missing")
    return found


class _ChunkReader:
    """Reads the same columns from each part of one table."""

    def __init__(self, task: str, spec: TableOptions, selection: Selection, limits: Limits) -> None:
        self._task, self._spec, self._selection, self._limits = task, spec, selection, limits
        self._times = TimeReader(spec, limits) if isinstance(spec, Truth) else None
        # The columns in which some block has held lists of labels.
        self._listed: set[Loc] = set()

    def read(self, parts: Sequence[Input]) -> Iterator[Source]:
        """Gives at least one chunk, even if there are no rows. An empty file among others is skipped.

        A block whose dates are all like 02/03/2026 waits until a later one shows which part is the day.
        """
        waiting = deque[Callable[[], Source]]()
        for reading in self._readings(parts):
            waiting.append(reading)
            with suppress(UndecidedError):
                if len(waiting) > 1:
                    reading()
                while waiting:
                    yield waiting[0]()
                    waiting.popleft()
            if len(waiting) > _MOST_WAITING:
                break
        for reading in waiting:
            yield reading()

    def _readings(self, parts: Sequence[Input]) -> Iterator[Callable[[], Source]]:
        """For each block of each part, the call that converts it."""
        expected = [name for wanted in self._selection.values() for name in wanted.names]
        check_width(len(set(expected)), self._limits)
        truth, spec, empty = self._selection.get(TRUTH), self._spec, 0
        separator = getattr(spec, "label_separator", None)
        in_lists = truth is not None and truth.column.kind == "label_sets" and len(truth.names) == 1
        for part in parts:
            hints = Hints(expected, spec.encoding, spec.sheet, in_lists and not separator, spec.rows)
            try:
                with in_source(part.name), part.open(hints, self._limits) as table:
                    converter = Converter(
                        self._limits, part.verbatim, table.delimiter, spec.decimal, self._times, separator
                    )
                    places = _find_columns(table.names, self._selection)
                    others = self._other_places(table.names, places)
                    hints.optional.update(set(others.values()).difference(*places.values()))
                    chosen = list(dict.fromkeys(chain(*places.values(), others.values())))
                    for block in _at_least_one(table.blocks(chosen), chosen):
                        lines = Lines(part.name, block.lines, table.unit, table.sheet)
                        yield partial(self._convert, converter, block, places, others, lines, hints.warnings)
            except EmptyFileError:
                if (empty := empty + 1) == len(parts):
                    raise

    def _other_places(self, names: list[str], places: _Places) -> dict[str, int]:
        if not (isinstance(self._spec, Truth) and self._spec.reads_other_columns):
            return {}
        shown = (loc for loc in places if loc in (TRUTH, IDS) or self._selection[loc].model is not None)
        taken = {place for loc in shown for place in places[loc]}
        # Of nested fields, only the innermost count.
        outer = {name.rpartition(".")[0] for name in names}
        others = [place for place, name in enumerate(names) if place not in taken and name not in outer]
        return {valid_text(names[place]): place for place in others[:_MOST_OTHERS]}

    def _convert(
        self,
        converter: Converter,
        block: Block,
        places: _Places,
        others: dict[str, int],
        lines: Lines,
        warnings: list[Notice],
    ) -> Source:
        origins = {loc: Origin(self._selection[loc].names, [lines]) for loc in places}
        columns, ids = Columns(), None
        for loc, found in places.items():
            column, parts = self._selection[loc].column, [block.cells[index] for index in found]
            with in_source(lines.table), locating(origins), in_column(loc):
                if loc == IDS:
                    ids = exact_ids(parts[0])
                else:
                    values = converter.read(column, parts, missing_in(loc, self._spec))
                    columns[loc] = like_lists(values) if loc in self._listed and len(parts) == 1 else values
                    if isinstance(values, LabelLists) and len(values.codes):
                        self._listed.add(loc)
        cells = {name: block.cells[place] for name, place in others.items()}
        kept = [OtherCells(len(block.lines), cells, converter)] if block.lines else []
        return Source(self._task, self._spec, columns, origins, {}, warnings, ids, kept)


def _at_least_one(blocks: Iterator[Block], chosen: list[int]) -> Iterator[Block]:
    yield next(blocks, Block(dict.fromkeys(chosen, pa.array([], pa.string())), ()))
    yield from blocks


def rows_to_hold(chunk: Source) -> int:
    return max(chunk.columns.rows, chunk.columns.cells // _NARROW)


class TableReader:
    def __init__(self, task: str, spec: Any, limits: Limits) -> None:
        """The spec's class is derived at run time. It is both a `Truth` and a `TableOptions`."""
        self._task, self._spec, self._limits, self._cells = task, spec, limits, 0
        # The columns of each model, of the ids, and of all else, such as the truth and the groups.
        self._outputs = {loc: _output_columns(spec, model, loc) for loc, model in models_in(spec).items()}
        self._ids = {IDS: Wanted(ColumnType("ids", {}), [spec.id], ("id",))} if spec.id else {}
        apart = {*spec.output_columns(), "id"}
        self._shared = {loc: wanted for loc, wanted in _named_in(spec, ()).items() if loc[0] not in apart}
        # The runs of one sample may share an id, if the spec names that column as the cluster too.
        self._has_runs = spec.clusters_are_runs and spec.id == (spec.cluster_id or "")

    def chunks(self, parts: Sequence[Input]) -> Iterator[Source]:
        """Streams a table that holds every column."""
        return map(self._finished, self._chunks(parts, self._beside_truth(self._outputs) | self._ids))

    def read(self, inputs: Inputs, exact_rows: int = sys.maxsize) -> Source:
        """The rows, with each model's own table joined to them."""
        own = self._own_tables(inputs)
        tables = [(parts, self._outputs[loc]) for loc, parts in own.items()]
        selection = self._beside_truth(loc for loc in self._outputs if loc not in own)
        first, truth = inputs.rows, Selection()
        if not first:
            # The first model's table must have the truth, and the others may.
            first, output = tables.pop(0)
            if TRUTH in selection:
                truth[TRUTH] = replace(selection[TRUTH], field=(), by_default=True)
            selection = truth | output | selection
        ids = self._ids if tables and not self._spec.same_order else {}
        rows = self._whole(self._chunks(first, selection | self._ids, joined=bool(ids)), exact_rows)
        # One at a time, so that a model's ids are freed before the next is read.
        streams = (self._chunks(parts, truth | output | ids, joined=True) for parts, output in tables)
        models = (self._whole(chunks, exact_rows) for chunks in streams)
        aligned = by_id(models, rows, self._has_runs) if ids else (by_position(each, rows) for each in models)
        return self._finished(join(rows, aligned))

    def _beside_truth(self, models: Iterable[Loc]) -> Selection:
        """The truth, the outputs of these models, and the other columns, in that order."""
        outputs = {loc: wanted for model in models for loc, wanted in self._outputs[model].items()}
        return {loc: wanted for loc, wanted in self._shared.items() if loc == TRUTH} | outputs | self._shared

    def _own_tables(self, inputs: Inputs) -> dict[Loc, Sequence[Input]]:
        own: dict[Loc, Sequence[Input]] = {}
        for role, field in model_roles(type(self._spec)).items():
            places = (loc for loc in self._outputs if field is None or loc[0] == field)
            tables = (model.parts for model in inputs.models if model.role == role)
            own.update(zip(places, tables, strict=False))
        return own

    def _chunks(self, parts: Sequence[Input], selection: Selection, joined: bool = False) -> Iterable[Source]:
        reader = _ChunkReader(self._task, self._spec, selection, self._limits)
        chunks = tracked(reader.read(parts), "blocks of rows")
        # A join finds repeated ids while it matches them.
        return chunks if joined or self._has_runs else with_distinct_ids(chunks)

    def _whole(self, chunks: Iterable[Source], exact_rows: int) -> Source:
        held, rows, load = [], 0, 0
        for chunk in chunks:
            held.append(chunk)
            rows, load = rows + chunk.columns.rows, load + rows_to_hold(chunk)
            self._cells += chunk.columns.cells + sum(each.rows * len(each.cells) for each in chunk.others)
            self._limits.check("max_rows", rows, (), TOO_LARGE)
            self._limits.check("max_cells", self._cells, (), TOO_LARGE)
            if load > exact_rows:
                message = (
                    f"This needs all the rows in memory, and there are more than `exact_rows` allows "
                    f"({exact_rows}; wide rows count more). Raise it."
                )
                raise InputError((), message, "limit_exceeded")
        return stack(held)

    def _finished(self, source: Source) -> Source:
        """Only an operation that names rows has any further use for the ids."""
        ids = source.ids if "id" in marked(type(self._spec), NamesOf) else None
        origins = {loc: origin for loc, origin in source.origins.items() if loc != IDS}
        return replace(source, origins=origins, ids=ids)


def read_cost_table(parts: Sequence[Input], limits: Limits) -> list[dict[str, object]]:
    """A table with the columns actual, predicted and cost, as the entries of the field `costs`."""
    kinds: dict[str, Kind] = {"actual": "labels", "predicted": "labels", "cost": "costs"}
    selection: Selection = {
        (name,): Wanted(ColumnType(kind, {}), [name], ("costs",)) for name, kind in kinds.items()
    }
    entries: list[dict[str, object]] = []
    for chunk in _ChunkReader("", TableOptions.model_construct(), selection, limits).read(parts):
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
