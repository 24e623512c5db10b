"""From a validated request to the core's rows: lengths agree, absent rows go, labels become indices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.rows import Rows, Task, split_by
from scoreline.core.tallies.tally import MetricOptions
from scoreline.data.encoding import (
    Column,
    Encoded,
    Source,
    encode_binary,
    encode_multiclass,
    encode_multilabel,
)
from scoreline.errors import InputError, Loc
from scoreline.schemas.labels import LabelLists, Labels, in_label_order
from scoreline.schemas.options import MulticlassOptions, ReportOptions
from scoreline.schemas.requests import BinaryTruth, MulticlassTruth, Output, ReportRequest, Truth
from scoreline.settings import Limits

# With more rows than this, a group column in which no value repeats is taken for row ids.
_ROW_ID_ROWS = 100


@dataclass(frozen=True)
class Predictions:
    rows: Rows
    # None where the request brought its own predictions.
    threshold: float | None
    default_threshold: bool


@dataclass(frozen=True)
class Dataset:
    task: Task
    # For binary: the negative label, None if no row has it, and the positive one.
    labels: list[str | None]
    models: list[Predictions]
    groups: dict[str, Labels]
    options: MetricOptions

    def slices(self, by: str) -> Iterator[tuple[str | None, Array]]:
        """Each value of a group column, null last, with the numbers of its rows."""
        column = self.groups[by]
        values = in_slice_order(column.present)
        return zip(values, split_by(column.recode(values), len(values)), strict=False)


def in_slice_order(values: Sequence[str | None]) -> list[str | None]:
    return [*in_label_order(value for value in values if value is not None), *([None] * (None in values))]


def metric_options(request: ReportOptions, edges: list[float] | None = None, top_k: int = 2) -> MetricOptions:
    options = MetricOptions(request.beta, request.cost_fp, request.cost_fn, request.max_fpr, top_k)
    return options if edges is None else replace(options, edges=np.array(edges))


def load_one(request: ReportRequest, limits: Limits, partial: bool = False) -> Dataset:
    return load(request, [((), request)], limits, partial)


def load(
    request: Truth, outputs: Sequence[tuple[Loc, Output]], limits: Limits, partial: bool = False
) -> Dataset:
    """The rows of each model. Its `Loc` says where in the request a model is.

    A `partial` batch is a piece of a larger one, and may have no rows.
    """
    _check_lengths(request, outputs, limits, partial)
    kept = _rows_with_weight(request, partial)

    def keep(column: Column | None) -> Column | None:
        if column is None or kept is None:
            return column
        return column.take(kept) if isinstance(column, Labels | LabelLists) else column[kept]

    def source(loc: Loc, output: Output) -> Source:
        own = getattr(output, "threshold", None)
        if own is not None and output.y_pred is not None:
            raise InputError(
                (*loc, "threshold"), "`y_pred` already decides each row. Drop it or `threshold`."
            )
        threshold = getattr(request, "threshold", None) if own is None else own
        scores = output.y_score if kept is None or output.y_score is None else output.y_score[kept]
        return Source(loc, keep(output.y_pred), scores, threshold)

    sources = [source(*output) for output in outputs]
    if getattr(request, "threshold", None) is not None and all(s.predicted is not None for s in sources):
        raise InputError(("threshold",), "`y_pred` already decides each row. Drop it or `threshold`.")
    encoded = _encode(request, keep(request.y_true), sources, kept, limits)
    count, weight = (
        column if column is None or kept is None else column[kept]
        for column in (request.count, request.sample_weight)
    )
    models = [
        Predictions(
            replace(rows, count=count, weight=weight),
            None if source.predicted is not None or rows.task == "multiclass" else source.cut,
            source.threshold is None,
        )
        for rows, source in zip(encoded.rows, sources, strict=True)
    ]
    groups = {
        by: column if kept is None else column.take(kept)
        for by, column in sorted((request.groups or {}).items())
    }
    _check_groups(groups, limits, may_be_unique=request.count is not None or partial)
    top_k = request.top_k if isinstance(request, MulticlassOptions) else 2
    return Dataset(
        models[0].rows.task, encoded.labels, models, groups, metric_options(request, request.bins, top_k)
    )


def _encode(
    request: Truth, truth: Column | None, sources: list[Source], kept: Array | None, limits: Limits
) -> Encoded:
    assert truth is not None
    try:
        if isinstance(request, BinaryTruth):
            return encode_binary(request, truth, sources)
        if isinstance(request, MulticlassTruth):
            return encode_multiclass(request, truth, sources, limits)
        return encode_multilabel(request, truth, sources, limits)
    except InputError as error:
        if kept is None or not isinstance(error.loc[-1], int):
            raise
        # The row was counted without the absent ones.
        raise InputError((*error.loc[:-1], int(kept[error.loc[-1]])), error.msg, error.kind) from None


def _check_lengths(
    request: Truth, outputs: Sequence[tuple[Loc, Output]], limits: Limits, partial: bool
) -> None:
    rows = len(request.y_true)
    if not rows and not partial:
        raise InputError(("y_true",), "There are no rows. Give at least one.", "no_rows")
    limits.check("max_rows", rows, ("y_true",))
    columns: dict[Loc, Column | None] = {
        ("count",): request.count,
        ("sample_weight",): request.sample_weight,
    }
    columns |= {("groups", by): column for by, column in (request.groups or {}).items()}
    for loc, output in outputs:
        if output.y_pred is None and output.y_score is None:
            raise InputError(
                (*loc, "y_pred"), "Give the model's output: `y_pred`, `y_score` or both.", "missing"
            )
        columns |= {(*loc, "y_pred"): output.y_pred, (*loc, "y_score"): output.y_score}
    for loc, column in columns.items():
        if column is not None and len(column) != rows:
            message = f"This has {len(column)} rows and `y_true` has {rows}. Give one value for each row."
            raise InputError(loc, message, "length_mismatch")


def _rows_with_weight(request: Truth, partial: bool) -> Array | None:
    """The rows whose count and weight are above 0, or None if that is all of them."""
    present = None
    for name, column in ("count", request.count), ("sample_weight", request.sample_weight):
        if column is not None and not column.all():
            present = column > 0 if present is None else present & (column > 0)
            if not present.any() and not partial:
                message = f"`{name}` is 0 in every row that counts. At least one must be above 0."
                raise InputError((name,), message, "no_rows")
    return None if present is None else np.flatnonzero(present)


def _check_groups(groups: dict[str, Labels], limits: Limits, may_be_unique: bool) -> None:
    slices = 0
    for by, column in groups.items():
        slices += len(column.present)
        limits.check("max_slices", slices, ("groups", by), "Group by something coarser.")
        if not may_be_unique and len(column.present) == len(column) > _ROW_ID_ROWS:
            message = (
                f"All {len(column)} rows have a different value here, so these look like row ids. Group by "
                f"something coarser: past {_ROW_ID_ROWS} rows some value must repeat, and "
                f"SCORELINE_MAX_SLICES allows {limits.max_slices} slices."
            )
            raise InputError(("groups", by), message, "limit_exceeded")
