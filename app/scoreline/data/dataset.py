"""What every operation takes: lengths agree, absent rows are gone, and labels have become indices."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from scoreline.core.accumulators import MetricOptions
from scoreline.core.arrays import Array
from scoreline.core.periods import in_time_order
from scoreline.core.rows import Rows, Task, split_by
from scoreline.data.class_columns import match_classes
from scoreline.data.columns import Columns
from scoreline.data.encoding import (
    DEFAULT_THRESHOLD,
    Encoded,
    Thresholds,
    encode_binary,
    encode_multiclass,
    encode_multilabel,
)
from scoreline.data.labels import Labels
from scoreline.data.number_columns import check_total
from scoreline.data.plausibility import check_plausible
from scoreline.data.scales import are_rising_numbers
from scoreline.data.screening import TRUTH, merge_spellings, rows_that_count
from scoreline.data.source import Source
from scoreline.data.spellings import Spellings, about_spellings, spelt_as_in
from scoreline.errors import InputError, Loc, within
from scoreline.schemas.base import Model
from scoreline.schemas.labels import in_group_order
from scoreline.schemas.options import (
    MulticlassOptions,
    OrdinalOption,
    ReportOptions,
    ThresholdOption,
)
from scoreline.schemas.reports import Notice
from scoreline.schemas.requests import OUTPUT_COLUMNS, BinaryTruth, Truth
from scoreline.schemas.specs import models_in
from scoreline.schemas.times import TIME, stored_name
from scoreline.settings import Limits


@dataclass(frozen=True)
class Predictions:
    """One model's output beside the truth."""

    rows: Rows
    # None where the request brought its own predictions, and where the scores have no default threshold.
    threshold: float | None
    default_threshold: bool
    # The columns of tables that these rows were read from.
    columns: list[str]

    def cut_at(self, threshold: float) -> "Predictions":
        return Predictions(self.rows.cut_at(threshold), threshold, False, self.columns)


@dataclass(frozen=True)
class Dataset:
    task: Task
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
    dropped: int
    # What the reader of an answer should know about the rows as they came.
    warnings: list[Notice]
    # How the rows spelt their labels and groups, which a merge of partial batches needs.
    spellings: dict[Loc, Spellings]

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
    if isinstance(request, OrdinalOption):
        options = replace(options, ordinal=request.ordinal)
    return options if edges is None else replace(options, edges=np.array(edges))


def load_dataset(source: Source, limits: Limits, partial: bool = False) -> Dataset:
    """A `partial` batch is a piece of a larger one, and may have no rows."""
    request, columns = source.request, source.columns
    assert isinstance(request, Truth)
    models = models_in(request)
    _check_lengths(columns, list(models), limits, partial)
    columns, kept, dropped = rows_that_count(Columns(columns), request, partial)
    request = _with_named_labels(source, request, columns)
    thresholds = _thresholds(request, models, columns)
    with _in_input_rows(kept):
        request = _with_one_hot_as_labels(request, columns)
        listed = _listed_labels(request)
        spellings = merge_spellings(columns, request, listed, partial)
        warnings = [*source.warnings, *about_dropped(dropped), *about_spellings(spellings)]
        warnings += check_plausible(columns, listed, partial)
        labels, encoded = _encode(request, columns, thresholds, limits)
    # Another piece of a partial batch may have the labels that this one lacks.
    if not labels and not partial:
        raise InputError(("labels",), "No row has any label. Give `labels` to name them.", "missing")
    if (
        isinstance(request, MulticlassOptions)
        and request.ordinal
        and not request.labels
        and not are_rising_numbers(labels)
    ):
        message = (
            "`ordinal` needs `labels`, from lowest to highest. Only whole numbers have an order of their own."
        )
        raise InputError(("labels",), message, "missing")
    count, weight = columns.numbers("count"), columns.numbers("sample_weight")
    if count is not None:
        # A table is read in blocks, each of which may be within the limit.
        with within("count"):
            check_total(count)
    cluster = None if (ids := columns.labels("cluster_id")) is None else ids.codes
    strata = columns.labels("strata")
    if strata is not None and weight is None:
        message = "`strata` says how the rows were weighted, and they have no weights. Give `sample_weight`."
        raise InputError(("sample_weight",), message, "missing")
    # Codes follow the names and not the order of the rows, so that row order changes no result.
    stratum = None if strata is None else strata.recode(in_slice_order(strata.present))
    predictions = [
        Predictions(
            replace(rows, count=count, weight=weight, cluster=cluster, strata=stratum),
            threshold,
            thresholds[loc] is None and threshold in (None, DEFAULT_THRESHOLD),
            _columns_read(source, loc, list(models)),
        )
        for loc, (rows, threshold) in zip(models, encoded, strict=True)
    ]
    groups = {
        by: column for by in columns.under("groups") if (column := columns.labels("groups", by)) is not None
    }
    _check_groups(groups, limits)
    if (periods := columns.labels(TIME)) is not None:
        groups[stored_name(request) if partial else TIME] = periods
        groups = dict(sorted(groups.items()))
        slices = sum(len(column.present) for column in groups.values())
        limits.check("max_slices", slices, (TIME,), "Choose a longer `period`.")
    top_k = request.top_k if isinstance(request, MulticlassOptions) else 2
    options = metric_options(request, request.bins, top_k)
    return Dataset(
        source.task, labels, predictions, groups, options, columns, kept, dropped, warnings, spellings
    )


def about_dropped(dropped: int) -> list[Notice]:
    rows = "1 row lacks" if dropped == 1 else f"{dropped:,} rows lack"
    message = f"{rows} the truth or a model's output. The numbers describe only the other rows."
    return [{"code": "rows_dropped", "message": message}] if dropped else []


def _with_named_labels(source: Source, request: Truth, columns: Columns) -> Truth:
    """Returns the request with the labels that its columns' names give, and `pos_label` spelt as in them."""
    named = {loc: origin.names for loc, origin in source.origins.items() if len(origin.names) > 1}
    labels = request.labels
    if names := named | dict(source.class_names):
        # The two score columns of a binary model may have any names, where the labels are 0 and 1.
        labels = match_classes(names, columns, labels, bool(named) and not isinstance(request, BinaryTruth))
    update: dict[str, object] = {} if labels is request.labels else {"labels": labels}
    if (
        labels
        and isinstance(request, BinaryTruth)
        and request.pos_label
        and request.normalize_labels is not False
    ):
        update["pos_label"] = spelt_as_in(request.pos_label, labels) or request.pos_label
    return request.model_copy(update=update) if update else request


def _with_one_hot_as_labels(request: Truth, columns: Columns) -> Truth:
    """Turns a multiclass truth with a 0/1 column for each class into labels, which the request gains."""
    flags = columns.numbers(*TRUTH)
    if flags is None or not isinstance(request, MulticlassOptions):
        return request
    labels = request.labels or [str(number) for number in range(flags.shape[1])]
    if len(labels) != flags.shape[1]:
        message = f"Each row has {flags.shape[1]} values for {len(labels)} labels. Give one for each."
        raise InputError(TRUTH, message, "length_mismatch")
    columns[TRUTH] = Labels([*labels], flags.argmax(axis=1))
    return request.model_copy(update={"labels": labels})


def _listed_labels(request: Truth) -> set[str]:
    positive = request.pos_label if isinstance(request, BinaryTruth) else None
    return set(request.labels or ([] if positive is None else [positive]))


@contextmanager
def _in_input_rows(kept: Array | None) -> Iterator[None]:
    """An error raised inside counts only the rows that were kept. This gives it the row of the input."""
    try:
        yield
    except InputError as error:
        if kept is None or not error.loc or not isinstance(error.loc[-1], int):
            raise
        raise error.at((*error.loc[:-1], int(kept[error.loc[-1]]))) from None


def _thresholds(request: Model, models: dict[Loc, Model], columns: Columns) -> dict[Loc, float | None]:
    """Each model's own threshold, or else the request's."""

    def threshold_of(holder: Model, loc: Loc, served: Sequence[Loc]) -> float | None:
        threshold = holder.threshold if isinstance(holder, ThresholdOption) else None
        if threshold is not None and all((*model, "y_pred") in columns for model in served):
            raise InputError(
                (*loc, "threshold"), "`y_pred` already decides each row. Drop it or `threshold`."
            )
        return threshold

    own = {loc: threshold_of(model, loc, [loc]) for loc, model in models.items()}
    shared = threshold_of(request, (), list(models))
    return {loc: shared if threshold is None else threshold for loc, threshold in own.items()}


def _columns_read(source: Source, model: Loc, models: list[Loc]) -> list[str]:
    others = {(*other, name) for other in models if other != model for name in OUTPUT_COLUMNS}
    names = (name for loc, origin in source.origins.items() if loc not in others for name in origin.names)
    return list(dict.fromkeys(names))


def _encode(request: Truth, columns: Columns, thresholds: Thresholds, limits: Limits) -> Encoded:
    if isinstance(request, BinaryTruth):
        return encode_binary(request, columns, thresholds)
    if isinstance(request, MulticlassOptions):
        return encode_multiclass(request, columns, thresholds, limits)
    return encode_multilabel(request, columns, thresholds, limits)


def _check_lengths(columns: Columns, models: list[Loc], limits: Limits, partial: bool) -> None:
    rows = len(columns[TRUTH])
    if not rows and not partial:
        raise InputError(TRUTH, "There are no rows. Give at least one.", "no_rows")
    limits.check("max_rows", rows, TRUTH)
    for model in models:
        if not any((*model, name) in columns for name in OUTPUT_COLUMNS):
            raise InputError(
                (*model, "y_pred"), "Give the model's output: `y_pred`, `y_score` or both.", "missing"
            )
        if (*model, "confidence") in columns and (*model, "y_pred") not in columns:
            message = "`confidence` is the model's confidence in its own prediction. Give `y_pred` too."
            raise InputError((*model, "y_pred"), message, "missing")
        if (*model, "confidence") in columns and (*model, "y_score") in columns:
            message = "`y_score` already says how confident the model is. Give it or `confidence`, not both."
            raise InputError((*model, "confidence"), message)
    for loc, column in columns.items():
        if len(column) != rows:
            message = f"This has {len(column)} rows and `y_true` has {rows}. Give one value for each row."
            raise InputError(loc, message, "length_mismatch")


def _check_groups(groups: dict[str, Labels], limits: Limits) -> None:
    slices = 0
    for by, column in groups.items():
        slices += len(column.present)
        limits.check("max_slices", slices, ("groups", by), "Group by something coarser.")
