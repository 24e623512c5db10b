"""Finds the columns that a spec asks for, and reads them some rows at a time.

Each chunk of rows keeps the way back from a row to its line, so that a later error can name it.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from scoreline.data.columns import Columns, LabelLists, concatenate, like_lists
from scoreline.data.dataset import Lines, Origin, locating
from scoreline.data.missing import missing_in
from scoreline.data.values import READERS, in_column
from scoreline.errors import InputError, Loc, in_source, listing, quote, within
from scoreline.readers.cells import Converter, OtherCells, exact_ids, valid_text
from scoreline.readers.inputs import Input
from scoreline.readers.table import (
    Block,
    EmptyFileError,
    Hints,
    OpenTable,
    check_width,
    fold,
)
from scoreline.readers.times import TimeReader, UndecidedError
from scoreline.schemas.base import Model, marked
from scoreline.schemas.columns import ColumnType
from scoreline.schemas.reports import Notice
from scoreline.schemas.requests import MAIN_OUTPUTS, Truth, ask_for_output
from scoreline.schemas.specs import NamesOf, TableOptions, is_default_column, models_in
from scoreline.settings import Limits

TRUTH: Loc = ("y_true",)
# Where a chunk keeps the origin of its ids. No field has this name.
IDS: Loc = ("(id)",)
# Undecided blocks are held in memory, so a file that never decides is refused after this many.
_MOST_WAITING = 200
# A table with more, such as the dimensions of an embedding, has only its first ones kept for a diagnosis.
_MOST_OTHERS = 100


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


def shared_columns(spec: Model) -> Selection:
    """The truth, and the other columns that belong to no one model. The ids are read apart from these."""
    assert isinstance(spec, Truth)
    apart = {*spec.output_columns(), "id"}
    named = {loc: wanted for loc, wanted in _named_in(spec, ()).items() if loc[0] not in apart}
    return dict(sorted(named.items(), key=lambda each: each[0] != TRUTH))


def output_columns(spec: Model) -> dict[Loc, Selection]:
    """For each model: the columns that it names, or else those that the spec names, or else the defaults."""
    assert isinstance(spec, Truth)
    outputs = {}
    for loc, model in models_in(spec).items():
        own, common = (
            {
                (*loc, *key): replace(wanted, model=loc)
                for key, wanted in _named_in(*holder).items()
                if key[0] in spec.output_columns()
            }
            for holder in ((model, loc), (spec, ()))
        )
        outputs[loc] = _only_named(own) or _only_named(common) or common
    return outputs


def _only_named(selection: Selection) -> Selection:
    named = {loc: wanted for loc, wanted in selection.items() if not wanted.by_default}
    # A confidence goes with predictions and a proxy with grades, so either alone keeps their default column.
    if [loc[-1] for loc in named] in (["confidence"], ["proxy"]):
        named |= {loc: wanted for loc, wanted in selection.items() if loc[-1] in ("y_pred", "correct")}
    return named


def id_column(options: TableOptions) -> Selection:
    return {IDS: Wanted(ColumnType("ids", {}), [options.id], ("id",))} if options.id else {}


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


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows."""

    columns: Columns
    origins: dict[Loc, Origin]
    # Each row's id as Arrow text, if the spec names a column of them.
    ids: Any = None
    # What the answer should say about the files.
    warnings: Sequence[Notice] = ()
    others: Sequence[OtherCells] = ()

    @property
    def table(self) -> str | None:
        return next(iter(self.origins.values())).lines[0].table

    @property
    def names(self) -> dict[Loc, list[str]]:
        return {loc: origin.names for loc, origin in self.origins.items()}


class ChunkReader:
    """Reads the same columns from each part of one table."""

    def __init__(self, selection: Selection, spec: TableOptions, limits: Limits) -> None:
        self._selection, self._spec, self._limits = selection, spec, limits
        self._times = TimeReader(spec, limits) if isinstance(spec, Truth) else None
        # The columns in which some block has held lists of labels.
        self._listed: set[Loc] = set()

    def read(self, parts: Sequence[Input]) -> Iterator[Chunk]:
        """Gives at least one chunk, even if there are no rows. An empty file among others is skipped.

        A block whose dates are all like 02/03/2026 waits until a later one shows which part is the day.
        """
        waiting = deque[Callable[[], Chunk]]()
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

    def _readings(self, parts: Sequence[Input]) -> Iterator[Callable[[], Chunk]]:
        expected = [name for wanted in self._selection.values() for name in wanted.names]
        check_width(len(set(expected)), self._limits)
        truth, spec, empty = self._selection.get(TRUTH), self._spec, 0
        separator = getattr(spec, "label_separator", None)
        in_lists = bool(
            truth and truth.column.kind == "label_sets" and len(truth.names) == 1 and not separator
        )
        for part in parts:
            hints = Hints(expected, spec.encoding, spec.sheet, in_lists, spec.rows)
            try:
                with in_source(part.name), part.open(hints, self._limits) as table:
                    converter = Converter(
                        self._limits, part.verbatim, table.delimiter, spec.decimal, self._times, separator
                    )
                    places = _find_columns(table.names, self._selection)
                    others = self._other_places(table.names, places)
                    hints.optional.update(set(others.values()).difference(*places.values()))
                    for block in _at_least_one_block(table, [*places.values(), others.values()]):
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
    ) -> Chunk:
        origins = {loc: Origin(self._selection[loc].names, [lines]) for loc in places}
        columns, ids = Columns(), None
        for loc, found in places.items():
            column, parts = self._selection[loc].column, [block.cells[index] for index in found]
            with in_source(lines.table), locating(origins), in_column(loc):
                if loc == IDS:
                    ids = exact_ids(parts[0])
                elif not block.lines:
                    columns[loc] = READERS[column.kind]([], self._limits)
                else:
                    values = converter.read(column, parts, missing_in(loc, self._spec))
                    columns[loc] = like_lists(values) if loc in self._listed and len(parts) == 1 else values
                    if isinstance(values, LabelLists) and len(values.codes):
                        self._listed.add(loc)
        cells = {name: block.cells[place] for name, place in others.items()}
        kept = [OtherCells(len(block.lines), cells, converter)] if block.lines else []
        return Chunk(columns, origins, ids, warnings, kept)


def _at_least_one_block(table: OpenTable, places: Iterable[Iterable[int]]) -> Iterator[Block]:
    chosen = list(dict.fromkeys(index for found in places for index in found))
    has_rows = False
    for block in table.blocks(chosen):
        if block.lines:
            has_rows = True
            yield block
    if not has_rows:
        yield Block(dict.fromkeys(chosen, pa.array([], pa.string())), ())


def distinct_warnings(lists: Iterable[Sequence[Notice]]) -> list[Notice]:
    return list({each["message"]: each for warnings in lists for each in warnings}.values())


def other_columns(table: str | None, first: str | None) -> InputError:
    message = f"{table} has other columns than {first}. Name those to use, such as `y_score`."
    return InputError((), message, "unknown_column")


def join_chunks(chunks: Sequence[Chunk]) -> Chunk:
    """The chunks one below the other."""
    first = chunks[0]
    for chunk in chunks:
        if chunk.names != first.names:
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
    return Chunk(columns, origins, ids, distinct_warnings(chunk.warnings for chunk in chunks), others)
