"""A request's input in its two forms: the source that an interface reads, and the checked dataset."""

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

from dataclasses import replace

import numpy as np

from scoreline.core.accumulators import MetricOptions
from scoreline.core.rows import Rows, only_labelled, split_by
from scoreline.data.columns import Labels
from scoreline.data.missing import Dropped
from scoreline.data.spellings import Spellings
from scoreline.schemas.columns import in_group_order
from scoreline.schemas.requests import OrdinalOption, ReportOptions
from scoreline.schemas.times import TIME, in_time_order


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
    def table(self) -> str | None:
        return next(iter(self.tables), None)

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


@dataclass(frozen=True)
class Predictions:
    """One model's output beside the truth."""

    rows: Rows
    # None where the request brought its own predictions, and where the scores have no default threshold.
    threshold: float | None
    default_threshold: bool
    # The columns of tables that these rows were read from.
    columns: list[str]
    # Whether the request leaves the threshold open, so that a comparison of costs may choose it.
    open_threshold: bool = False
    # Where each label has a threshold of its own. `threshold` is then None.
    thresholds: list[float] | None = None

    def cut_at(self, *thresholds: float) -> "Predictions":
        rows = self.rows.cut_at(*thresholds)
        if rows.target_type == "multilabel":
            return Predictions(rows, None, False, self.columns, thresholds=list(thresholds))
        return Predictions(rows, thresholds[0], False, self.columns)


@dataclass(frozen=True)
class Dataset:
    task: str
    # For binary: the negative label, None if no row has it, and the positive one.
    labels: list[str | None]
    models: list[Predictions]
    groups: dict[str, Labels]
    options: MetricOptions
    # Every column of the request, for an operation that declares columns of its own.
    columns: Columns
    # Each row's place in the input; None if no row was left out.
    input_rows: Array | None
    # The rows that `missing` left out, each as many times as its count.
    dropped: Dropped
    # What the reader of an answer should know about the rows as they came.
    warnings: list[Notice]
    # How the rows spelt their labels and groups, which a merge of partial batches needs.
    spellings: dict[Loc, Spellings]
    # The input before any row was left out, which has each row's line and other columns.
    source: Source

    def only_labelled(self) -> "Dataset":
        """For work that reads each row's truth: the labelled rows, weighted to stand for all rows."""
        if (labelled := self.models[0].rows.labelled) is None:
            return self
        kept, all_rows = np.flatnonzero(labelled), only_labelled([model.rows for model in self.models])
        return replace(
            self,
            models=[replace(model, rows=rows) for model, rows in zip(self.models, all_rows, strict=True)],
            groups={by: column.take(kept) for by, column in self.groups.items()},
            columns=self.columns.take(kept),
            input_rows=kept if self.input_rows is None else self.input_rows.take(kept),
        )

    def slices(self, by: str) -> Iterator[tuple[str | None, Array]]:
        """Each value of a group column, null last, with the numbers of its rows."""
        column = self.groups[by]
        values = in_slice_order(column.present, periods=by == TIME and (TIME,) in self.columns)
        return zip(values, split_by(column.recode(values), len(values)), strict=False)


def in_slice_order(values: Sequence[str | None], periods: bool = False) -> list[str | None]:
    names = [value for value in values if value is not None]
    return [*(in_time_order(names) if periods else in_group_order(names)), *([None] * (None in values))]


def ordered_codes(column: Labels, periods: bool = False) -> Array:
    """Codes that follow the names and not the order of the rows, so that row order changes no result."""
    return column.recode(in_slice_order(column.present, periods))


def metric_options(request: ReportOptions, edges: list[float] | None = None, top_k: int = 2) -> MetricOptions:
    numbers = request.beta, request.cost_fp, request.cost_fn, request.max_fpr
    ordinal = isinstance(request, OrdinalOption) and request.ordinal
    options = MetricOptions(*numbers, top_k, ordinal=ordinal, has_costs=request.has_costs)
    return options if edges is None else replace(options, edges=np.array(edges))


def about_dropped(dropped: int) -> list[Notice]:
    rows = "1 row lacks" if dropped == 1 else f"{dropped:,} rows lack"
    message = f"{rows} the truth or a model's output. The numbers describe only the other rows."
    return [{"code": "rows_dropped", "message": message}] if dropped else []
