"""What any interface hands to an operation: the request's options, its columns, and where those came from."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from scoreline.core.arrays import Array
from scoreline.data.columns import Columns
from scoreline.errors import InputError, Loc, Place
from scoreline.schemas.base import Model
from scoreline.schemas.reports import Notice
from scoreline.schemas.specs import SPEC_NAMES

if TYPE_CHECKING:
    from scoreline.readers.cells import OtherCells


@dataclass(frozen=True)
class Lines:
    """Where consecutive rows stand in one table."""

    table: str | None
    numbers: Sequence[int]
    unit: str
    sheet: str | None = None


@dataclass(frozen=True)
class Origin:
    """The way back from a column's rows to their cells in tables."""

    # Several for a wide column.
    names: list[str]
    lines: Sequence[Lines]
    # After a join: each row's place among those lines.
    order: Array | None = None

    def place(self, row: int, part: int = 0) -> Place:
        row = row if self.order is None else int(self.order[row])
        for lines in self.lines:
            if row < len(lines.numbers):
                name = self.names[part if len(self.names) > 1 else 0]
                return Place(lines.table, lines.numbers[row], name, lines.unit)
            row -= len(lines.numbers)
        raise IndexError("The row is past the end of its table")


@dataclass(frozen=True)
class Source:
    task: str
    # A request or a spec. Only its options may be read: its columns are below.
    request: Model
    columns: Columns = field(default_factory=Columns)
    origins: Mapping[Loc, Origin] = field(default_factory=dict)
    # The names of the columns of each matrix that came as a data frame of its own.
    class_names: Mapping[Loc, list[str]] = field(default_factory=dict)
    # What the answer should say about how the files were read.
    warnings: Sequence[Notice] = ()
    # For an operation that names rows: a table's ids as Arrow text, and its other columns by block of rows.
    ids: Any = None
    others: "list[OtherCells]" = field(default_factory=list)

    @property
    def tables(self) -> tuple[str, ...]:
        return self._distinct("table")

    @property
    def sheets(self) -> tuple[str, ...]:
        return self._distinct("sheet")

    def _distinct(self, part: str) -> tuple[str, ...]:
        names = (getattr(lines, part) for origin in self.origins.values() for lines in origin.lines)
        return tuple(name for name in dict.fromkeys(names) if name is not None)

    @property
    def column_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for origin in self.origins.values() for name in origin.names))


@contextmanager
def locating(origins: Mapping[Loc, Origin]) -> Iterator[None]:
    """An error raised inside about a column is traced back to its table."""
    try:
        yield
    except InputError as error:
        loc = next((loc for loc in origins if error.loc[: len(loc)] == loc), None)
        if loc is None:
            raise
        raise _in_table(error, loc, origins[loc]) from None


def _in_table(error: InputError, loc: Loc, origin: Origin) -> InputError:
    if steps := [step for step in error.loc[len(loc) :] if isinstance(step, int)]:
        return error.at((), origin.place(*steps[:2]))
    if not any(lines.numbers for lines in origin.lines):
        return InputError((), "There is a header, but no rows.", "no_rows", Place(origin.lines[0].table))
    if loc[0] in SPEC_NAMES:
        return error.at((SPEC_NAMES[str(loc[0])],), Place(column=origin.names[0]))
    return error
