"""The operations summarize and merge: batches of rows in a form that can be stored and added up."""

import json
from dataclasses import replace
from functools import partial
from itertools import chain, compress, pairwise
from typing import Any

import numpy as np
import orjson

from scoreline.core.accumulators import Stored
from scoreline.core.accumulators.counts import ROWS
from scoreline.core.arrays import starts_of_runs
from scoreline.data.columns import TRUTH
from scoreline.data.dataset import Dataset, Source, about_dropped, in_slice_order, metric_options
from scoreline.data.plausibility import about_predictions, check_labels
from scoreline.data.spellings import about_spellings, lookalikes
from scoreline.errors import InputError, listing
from scoreline.operations.operation import Operation, Schemas
from scoreline.operations.summaries.batches import Batch, MismatchError, merge, summarize, with_spellings
from scoreline.operations.summaries.schemas import MergeRequest, Summary, merge_schemas
from scoreline.operations.summaries.stored import packed_floats, read_summaries, write_summary
from scoreline.progress import tracked
from scoreline.readers.requests import read_request
from scoreline.schemas.base import validate
from scoreline.schemas.reports import Notice, Report, SliceKey
from scoreline.schemas.requests import ReportOptions, Truth, chosen_metrics
from scoreline.schemas.times import TIME, is_stored_time, stored_period
from scoreline.settings import Limits
from scoreline.tasks import warnings as warn
from scoreline.tasks.document import report_document, report_records
from scoreline.tasks.loading import load_dataset
from scoreline.tasks.measures import SliceStats
from scoreline.tasks.reporting import (
    FEWER_VALUES,
    assemble,
    count_values,
    setup_for,
    without_threshold,
)
from scoreline.tasks.task import AnyTask

# Floats unpacked at one time, which keeps memory flat however many summaries are sent.
_AT_ONCE = 2**21
# A row of a table has up to three keys and three sums.
_TABLE_WIDTH = 6
# The Python objects of one slice take about as much memory as this many floats.
_PER_SLICE = 400
# An error bound of the AUC above this gets a warning of its own.
_LOOSE_BOUND = 0.001
_EXAMPLES = 3


def summarize_rows(task: AnyTask, dataset: Dataset, request: Truth, limits: Limits) -> dict[str, Any]:
    if getattr(request, "extras", None):
        raise InputError(("extras",), "`extras` need the rows, which summaries do not keep. Leave them out.")
    if chosen_metrics(request):
        raise InputError(
            ("metrics",), "A summary serves every metric. Send `metrics` with the merge instead."
        )
    return write_summary(summarize(dataset, request))


def load_summaries(task: AnyTask, source: Source, limits: Limits) -> Batch:
    request = source.request
    assert isinstance(request, MergeRequest)
    for index, summary in enumerate(request.summaries):
        if summary.task != task.name:
            message = f"This summary's task is {summary.task}, not {task.name}. Merge it as {summary.task}."
            raise InputError(("summaries", index, "task"), message, "summary_mismatch")
    task.check_merge(request, {i: each.labels for i, each in enumerate(request.summaries) if each.total.n})
    # Spellings that one summary holds side by side were taken for different classes when it was made.
    label_lists = {tuple(filter(None, summary.labels)) for summary in request.summaries if summary.total.n}
    alike = (names for labels in label_lists for names in lookalikes(labels))
    distinct = frozenset(() if request.normalize_labels else chain.from_iterable(alike))
    so_far: list[Batch] = []
    steps = _steps(request.summaries, limits)
    for start, stop in tracked(steps, "merges", len(steps)):
        batches = read_summaries({("summaries", i): request.summaries[i] for i in range(start, stop)}, limits)
        batches = [with_spellings(batch, request.normalize_labels, distinct) for batch in batches]
        try:
            so_far = [merge([*so_far, *batches], limits)]
        except MismatchError as error:
            loc = ("summaries", start + error.index - len(so_far), error.loc[-1])
            raise InputError(loc, error.msg, error.kind) from None
    return so_far[0]


def _steps(summaries: list[Summary], limits: Limits) -> list[tuple[int, int]]:
    """Where each run of summaries that is merged at one time starts and stops."""
    packed = np.array([packed_floats(summary) for summary in summaries])
    limits.check("max_cells", packed.sum(), ("summaries",), "Merge in steps: a merged summary merges again.")
    # A slice may gain a row of its table for each label that only other summaries name.
    labels = len({label for summary in summaries for label in summary.labels})
    others = (_PER_SLICE + _TABLE_WIDTH * labels) * np.array([1 + len(each.slices) for each in summaries])
    starts = np.flatnonzero(starts_of_runs((packed + others).cumsum() // _AT_ONCE))
    return list(pairwise([*starts.tolist(), len(summaries)]))


def report_on_merged(task: AnyTask, merged: Batch, request: MergeRequest, limits: Limits) -> dict[str, Any]:
    report, bound = _report(task, merged, request, limits), merged.total.auc_error_bound
    return {"summary": write_summary(merged), "report": report, "roc_auc_error_bound": bound}


def with_periods(batch: Batch) -> Batch:
    """The batch with its periods as a report has them: in the group `time`, and in time order."""
    stored = [by for by in batch.group_names if is_stored_time(by)]
    if len(stored) != 1 or TIME in batch.group_names:
        return batch
    periods = in_slice_order([value for by, value in batch.slices if by == stored[0]], periods=True)
    slices = [((TIME, value), batch.slices[stored[0], value]) for value in periods]
    slices += [(key, part) for key, part in batch.slices.items() if key[0] != stored[0]]
    return replace(batch, slices=dict(sorted(slices, key=lambda each: each[0][0])))


def score_batch(
    task: AnyTask, batch: Batch, request: ReportOptions, columns: list[str], limits: Limits
) -> dict[str, object]:
    """The report on rows that were too many to hold."""
    if not batch.n:
        raise InputError((), "There is a header, but no rows.", "no_rows")
    report = _report(task, batch, request, limits)
    return {**report, "columns": columns, "roc_auc_error_bound": batch.total.auc_error_bound}


def _report(task: AnyTask, batch: Batch, request: ReportOptions, limits: Limits) -> Report:
    if batch.n and not batch.labels:
        raise InputError(("labels",), "No row has any label. Give `labels` to name them.", "missing")
    (period, _), batch = stored_period(batch.group_names) or (None, None), with_periods(batch)
    options = task.with_costs(metric_options(request, batch.edges, batch.top_k), request, batch.labels)
    setup = setup_for(task, request, batch.labels, batch.classes, batch.threshold, batch.threshold)
    columns = batch.total.columns
    longest = max((len(column.bins.scores) + 1 for column in columns), default=0)
    values = count_values(task.target_type, batch.classes, len(batch.slices), min(setup.max_points, longest))
    limits.check("max_answer_values", values, ("summaries",), FEWER_VALUES)

    def part(stored: Stored, warnings: list[Notice]) -> SliceStats:
        weightings = batch.kind.from_stored(stored, batch.classes, options, batch.weighted)
        bound = stored.auc_error_bound
        return SliceStats(weightings, warnings=warnings + _about_bound(bound), auc_error=bound or 0.0)

    slices = (
        (SliceKey(by=by, value=value, dropped=0), part(stored, []))
        for (by, value), stored in batch.slices.items()
    )
    warnings = warn.warning_if(
        "mixed_thresholds",
        "The batches used different thresholds. Each row counts as it was decided in its own batch.",
        batch.mixed_thresholds,
    )
    # Earlier releases applied 0.5 to scores of any range, and their summaries keep that matrix.
    raw = any(column.losses is None for column in columns)
    warnings += warn.warning_if(
        "default_threshold_on_raw_scores",
        "This matrix comes from a threshold of 0.5 on scores outside 0 to 1, so it may mean nothing. "
        "Summarise the rows again with `threshold`.",
        raw and batch.default_threshold and batch.has_predictions and batch.threshold != 0,
    )
    report = assemble(task, setup, part(batch.total, warnings), slices, batch.dropped, request, period)
    report["warnings"] = about_input(batch) + report["warnings"] + task.about_labels(request, batch.labels)
    return report if batch.has_predictions else without_threshold(report)


def about_input(batch: Batch) -> list[Notice]:
    """The warnings that loading all the rows at once would have given, as far as the sums can tell."""
    warnings = [*batch.warnings, *about_dropped(batch.dropped[None]), *about_spellings(batch.spellings)]
    if (labels := batch.spellings.get(TRUTH)) is None:
        return warnings
    if not labels.one_truth and labels.normalize is None:
        apart = "; ".join(listing(names, 4) for names in lookalikes(labels.listed)[:_EXAMPLES])
        message = (
            "These labels look alike, but count as different because a summary holds them side by side: "
            f"{apart}. To read them as one, set `normalize_labels`."
        )
        warnings += warn.warning_if("lookalike_labels", message, apart)
    if batch.kind.HAS_CLASSES:
        cells = batch.kind.cells_of(batch.total.matrix, batch.classes)
        truth, predicted = (
            set(filter(None, compress(batch.labels, rows[ROWS])))
            for rows in (cells.positives, cells.predicted_positives)
        )
        # The command's blocks are one file's rows. Stored summaries must merge, whatever their labels.
        if labels.one_truth:
            check_labels(truth, {("y_pred",): predicted}, set(labels.listed), batch.n)
        warnings += about_predictions(truth, predicted, set(labels.listed))
    return warnings


def _about_bound(bound: float | None) -> list[Notice]:
    if bound is None:
        return []
    message = (
        f"Ranking metrics and curves come from binned scores. The AUC is within {bound:.2g} of the exact one."
    )
    loose = f"The scores crowd into few bins, so the AUC may be off by as much as {bound:.2g}."
    return warn.warning_if("approximate_ranking", message) + warn.warning_if(
        "loose_auc_bound", loose, bound > _LOOSE_BOUND
    )


SUMMARIZE = Operation(
    "summarize",
    "Summarise a batch, to merge it later",
    "summaries",
    lambda task: Schemas(task.request, Summary),
    partial(load_dataset, partial=True),
    summarize_rows,
    example=lambda task: task.example.rows,
    from_batch=lambda task, batch, request, columns, limits: write_summary(batch),
)
MERGE = Operation(
    "merge",
    "Add up summaries, and report on them",
    "summaries",
    merge_schemas,
    load_summaries,
    report_on_merged,
    example=lambda task: {"summaries": [_example_summary(task)] * 2},
    document=lambda task, answer, context: report_document(task, answer["report"], context),
    records=lambda answer: report_records(answer["report"]),
    has_gauges=True,
)


def _example_summary(task: AnyTask) -> object:
    limits = Limits.model_construct()
    request = validate(task.request, task.example.rows, limits)
    summary = SUMMARIZE.answer(read_request(task.name, request, limits), limits).answer
    # The last digit of a logarithm differs between processors, and the published document must not.
    return json.loads(orjson.dumps(summary), parse_float=lambda text: round(float(text), 11))
