"""The wanted columns of a table, some rows at a time, with the way back from each row to its line."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from scoreline.core.progress import checkpoint, reserve, reserved
from scoreline.data.columns import READERS, Columns, concatenate, in_column
from scoreline.data.missing import missing_in
from scoreline.data.source import Lines, Origin, locating
from scoreline.errors import InputError, Loc, in_source, within
from scoreline.readers.inputs import Input
from scoreline.readers.tables.arrow_types import unmixed
from scoreline.readers.tables.cells import CellReader
from scoreline.readers.tables.decimals import Decimals
from scoreline.readers.tables.ids import ids_of, join_ids
from scoreline.readers.tables.selection import TRUTH, Selection, find_columns, id_column
from scoreline.readers.tables.table import Hints, check_width
from scoreline.readers.times.column import read_times
from scoreline.schemas.specs import TableOptions
from scoreline.settings import Limits

# Where a chunk keeps the origin of its ids. No field has this name.
IDS: Loc = ("(id)",)
_ID_COPIES = 4
# What a reader holds for each column that it is asked for, however few the rows. Parquet's holds the most.
_COLUMN_BYTES = 14_000


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows."""

    columns: Columns
    origins: dict[Loc, Origin]
    # For a join: each row's id, as Arrow text.
    ids: Any = None

    @property
    def table(self) -> str | None:
        return next(iter(self.origins.values())).lines[0].table

    @property
    def names(self) -> dict[Loc, list[str]]:
        return {loc: origin.names for loc, origin in self.origins.items()}


def read_chunks(
    part: Input, selection: Selection, options: TableOptions, limits: Limits, with_ids: bool = False
) -> Iterator[Chunk]:
    """At least one chunk, even of a table without rows."""
    sought = selection | ({IDS: id_column(options)} if with_ids else {})
    expected = [name for wanted in sought.values() for name in wanted.names]
    width = len(set(expected))
    check_width(width, limits)
    truth = sought.get(TRUTH)
    in_lists = truth is not None and truth.column.wide and len(truth.names) == 1
    hints = Hints(expected, options.encoding, options.sheet, in_lists, options.rows)
    with in_source(part.name), reserved(_COLUMN_BYTES * width), part.open(hints, limits) as table:
        places = find_columns(table.names, sought)
        reader = CellReader(Decimals(options.decimal, table.delimiter), limits, part.verbatim)

        def origins(numbers: Sequence[int]) -> dict[Loc, Origin]:
            return {loc: Origin(sought[loc].names, [Lines(part.name, numbers, table.unit)]) for loc in places}

        empty = True
        for block in table.blocks(list(dict.fromkeys(index for found in places.values() for index in found))):
            checkpoint()
            if not block.lines:
                continue
            block.cells.update({index: unmixed(cells) for index, cells in block.cells.items()})
            empty, columns, ids, sources = False, Columns(), None, origins(block.lines)
            for loc, found in places.items():
                checkpoint()
                with locating(sources), in_column(loc):
                    if loc == IDS:
                        ids = ids_of(block.cells[found[0]])
                    elif sought[loc].column.kind == "times":
                        columns[loc] = read_times(block.cells[found[0]], options, limits)
                    else:
                        parts = [block.cells[index] for index in found]
                        columns[loc] = reader.read(sought[loc].column, parts, missing_in(loc, options))
            # Once in chunks, and once joined. Ids are sorted too.
            reserve(2 * columns.nbytes + columns.name_bytes + (0 if ids is None else _ID_COPIES * ids.nbytes))
            yield Chunk(columns, sources, ids)
        if empty:
            nothing = {loc: READERS[selection[loc].column.kind]([], limits) for loc in places if loc != IDS}
            yield Chunk(Columns(nothing), origins(()), ids_of([]) if with_ids else None)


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
    return Chunk(columns, origins, None if first.ids is None else join_ids([chunk.ids for chunk in chunks]))
