"""What every operation takes: lengths agree, absent rows are gone, and labels have become indices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from scoreline.core.accumulators import MetricOptions
from scoreline.core.arrays import Array
from scoreline.core.rows import Rows, only_labelled, split_by
from scoreline.data.columns import Columns
from scoreline.data.labels import Labels
from scoreline.data.screening import Dropped
from scoreline.data.source import Source
from scoreline.data.spellings import Spellings
from scoreline.errors import Loc
from scoreline.schemas.columns import in_group_order
from scoreline.schemas.reports import Notice
from scoreline.schemas.requests import OrdinalOption, ReportOptions
from scoreline.schemas.times import TIME, in_time_order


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


def metric_options(request: ReportOptions, edges: list[float] | None = None, top_k: int = 2) -> MetricOptions:
    options = MetricOptions(request.beta, request.cost_fp, request.cost_fn, request.max_fpr, top_k)
    options = replace(options, has_costs=request.has_costs)
    if isinstance(request, OrdinalOption):
        options = replace(options, ordinal=request.ordinal)
    return options if edges is None else replace(options, edges=np.array(edges))


def about_dropped(dropped: int) -> list[Notice]:
    rows = "1 row lacks" if dropped == 1 else f"{dropped:,} rows lack"
    message = f"{rows} the truth or a model's output. The numbers describe only the other rows."
    return [{"code": "rows_dropped", "message": message}] if dropped else []
