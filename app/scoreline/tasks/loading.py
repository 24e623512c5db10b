"""Turns a source into a dataset, in the same steps for every task."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from scoreline.core.arrays import Array
from scoreline.data import few_labels
from scoreline.data.class_columns import match_classes
from scoreline.data.columns import TRUTH, Columns, Labels, check_total, decides_a_row
from scoreline.data.dataset import Dataset, Predictions, Source, about_dropped, metric_options, ordered_codes
from scoreline.data.encoding import DEFAULT_THRESHOLD, Thresholds
from scoreline.data.missing import rows_that_count
from scoreline.data.plausibility import check_plausible, check_score_column
from scoreline.data.spellings import about_spellings, merge_spellings
from scoreline.errors import InputError, Loc, path_of, within
from scoreline.schemas.base import Model
from scoreline.schemas.requests import OUTPUT_COLUMNS, DecisionOption, Truth, ask_for_output
from scoreline.schemas.specs import models_in
from scoreline.schemas.times import TIME, stored_name
from scoreline.settings import Limits
from scoreline.tasks.task import AnyTask


def load_dataset(
    task: AnyTask, source: Source, limits: Limits, partial: bool = False, by_period: bool = False
) -> Dataset:
    """A `partial` batch is a piece of a larger one, and may have no rows.

    One that is judged `by_period` needs no estimate for all its rows together.
    """
    request, columns = source.request, source.columns
    assert isinstance(request, Truth)
    models = models_in(request)
    _check_lengths(columns, list(models), task.output.main, limits, partial)
    columns, estimating = Columns(columns), request.missing == "estimate"
    few_labels.refuse_unsound(request, columns, task.target_type == "multilabel", partial)
    warnings = list(source.warnings)
    if estimating:
        warnings += few_labels.fill_truth(columns, request.truth_field)
    elif request.missing == "drop" and not partial and task.target_type != "multilabel":
        warnings += few_labels.about_dropping(columns)
    columns, kept, dropped = rows_that_count(columns, request, partial)
    if not columns.rows:
        # Where every value was missing, nothing showed whether a column is of labels, numbers or lists.
        columns.update(
            {loc: task.empty_column(str(loc[-1]), limits) for loc in columns if decides_a_row(loc)}
        )
    request = _with_named_labels(task, source, request, columns)
    thresholds = _thresholds(request, models, columns)
    with _in_input_rows(kept):
        request = task.prepare(request, columns)
        listed = task.listed_labels(request)
        spellings = merge_spellings(columns, request, listed, task.true_classes(columns, listed), partial)
        warnings += [*about_dropped(dropped[None]), *about_spellings(spellings)]
        warnings += check_plausible(columns, listed, partial)
        labels, encoded = task.encode(request, columns, thresholds, limits)
    for loc, (rows, _) in zip(models, encoded, strict=True):
        if (origin := source.origins.get((*loc, "y_score"))) and len(origin.names) == 1:
            check_score_column((*loc, "y_score"), origin.names[0], labels, rows)
    # Another piece of a partial batch may have the labels that this one lacks.
    if not labels and not partial:
        raise InputError(("labels",), "No row has any label. Give `labels` to name them.", "missing")
    count, weight = columns.numbers("count"), columns.numbers("sample_weight")
    if count is not None:
        # A table is read in blocks, each of which may be within the limit.
        with within("count"):
            check_total(count)
    cluster = None if (ids := columns.labels("cluster_id")) is None else ids.codes
    strata = columns.labels("strata")
    if strata is not None and weight is None and not estimating:
        message = (
            "`strata` says how the rows were weighted or chosen for labelling. "
            'Give `sample_weight`, or set `missing` to "estimate".'
        )
        raise InputError(("sample_weight",), message, "missing")
    stratum = None if strata is None else ordered_codes(strata)
    options = metric_options(request, request.bins, getattr(request, "top_k", 2))
    # A summary keeps no costs, and one piece of a batch may lack the labels that they name.
    options = options if partial else task.with_costs(options, request, labels)
    row_cost = columns.numbers("row_cost")
    all_rows = [
        replace(
            rows,
            count=count,
            weight=weight,
            cluster=cluster,
            strata=stratum,
            row_cost=row_cost,
            averages_runs=request.clusters_are_runs,
        )
        for rows, _ in encoded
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
    if estimating:
        by_place = dict(zip(models, all_rows, strict=True))
        all_rows = few_labels.with_design(by_place, columns, task.class_names(labels), groups)
        warnings += [] if by_period else few_labels.about_unlabelled_groups(all_rows[0], groups)
    predictions = [
        Predictions(
            rows,
            threshold,
            thresholds[loc] is None and threshold in (None, DEFAULT_THRESHOLD),
            _columns_read(source, loc, list(models)),
            thresholds[loc] is None and task.can_tune(request, columns, loc),
            thresholds[loc] if isinstance(thresholds[loc], list) else None,
        )
        for loc, rows, (_, threshold) in zip(models, all_rows, encoded, strict=True)
    ]
    dataset = Dataset(
        source.task, labels, predictions, groups, options, columns, kept, dropped, warnings, spellings, source
    )
    if estimating and not by_period:
        few_labels.refuse_blind(dataset)
    return dataset


def cut_at(task: AnyTask, dataset: Dataset, thresholds: Sequence[float]) -> Predictions:
    """The only model, as if the request had given these thresholds. An estimate's strata depend on them."""
    model = dataset.models[0].cut_at(*thresholds)
    if not model.rows.design:
        return model
    classes = task.class_names(dataset.labels)
    (rows,) = few_labels.with_design({(): model.rows}, dataset.columns, classes, dataset.groups)
    return replace(model, rows=rows)


def _with_named_labels(task: AnyTask, source: Source, request: Truth, columns: Columns) -> Truth:
    """Returns the request with the labels that the names of its side-by-side columns give."""
    named = {loc: origin.names for loc, origin in source.origins.items() if len(origin.names) > 1}
    if not (names := named | dict(source.class_names)):
        return request
    stated = getattr(request, "labels", None)
    labels = match_classes(names, columns, stated, bool(named) and task.column_names_are_labels)
    return request.model_copy(update={"labels": labels})


@contextmanager
def _in_input_rows(kept: Array | None) -> Iterator[None]:
    """An error raised inside counts only the rows that were kept. This gives it the row of the input."""
    try:
        yield
    except InputError as error:
        if kept is None or not error.loc or not isinstance(error.loc[-1], int):
            raise
        raise error.at((*error.loc[:-1], int(kept[error.loc[-1]]))) from None


def _thresholds(request: Model, models: dict[Loc, Model], columns: Columns) -> Thresholds:
    """Each model's own threshold, or else the request's."""

    def threshold_of(holder: Model, loc: Loc, served: Sequence[Loc]) -> object:
        if not isinstance(holder, DecisionOption) or (threshold := getattr(holder, holder.field)) is None:
            return None
        if holder.field == "threshold" and all((*model, "y_pred") in columns for model in served):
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


def _check_lengths(
    columns: Columns, models: list[Loc], main: Sequence[str], limits: Limits, partial: bool
) -> None:
    # A task that has no column of truth goes by its first model's output.
    first = TRUTH if TRUTH in columns else next(filter(decides_a_row, columns), TRUTH)
    rows = len(columns.get(first, ()))
    if first in columns and not rows and not partial:
        raise InputError(first, "There are no rows. Give at least one.", "no_rows")
    limits.check("max_rows", rows, first)
    for model in models:
        if not any((*model, name) in columns for name in OUTPUT_COLUMNS - {"proxy"}):
            raise InputError(
                (*model, main[0]), f"Give the model's output: {ask_for_output(main)}.", "missing"
            )
        if (*model, "confidence") in columns and (*model, "y_pred") not in columns:
            message = "`confidence` is the model's confidence in its own prediction. Give `y_pred` too."
            raise InputError((*model, "y_pred"), message, "missing")
        if (*model, "confidence") in columns and (*model, "y_score") in columns:
            message = "`y_score` already says how confident the model is. Give it or `confidence`, not both."
            raise InputError((*model, "confidence"), message)
    for loc, column in columns.items():
        if len(column) != rows:
            message = (
                f"This has {len(column)} rows and `{path_of(first)}` has {rows}. Give one value for each row."
            )
            raise InputError(loc, message, "length_mismatch")


def _check_groups(groups: dict[str, Labels], limits: Limits) -> None:
    slices = 0
    for by, column in groups.items():
        slices += len(column.present)
        limits.check("max_slices", slices, ("groups", by), "Group by something coarser.")
