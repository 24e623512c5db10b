"""One report from many batches: summarise each, merge, and report on the sum."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scoreline.core.inference.intervals import Confidence
from scoreline.core.progress import checkpoint, tracked
from scoreline.core.rows import Rows, Task
from scoreline.core.tallies.binned import ROWS
from scoreline.core.tallies.tallier import BINNED, BinnedTally, canonical, tallier_of
from scoreline.data.dataset import Dataset, in_slice_order, metric_options
from scoreline.errors import InputError, listing, quote
from scoreline.operations import warnings as warn
from scoreline.operations.input_warnings import about_merged
from scoreline.operations.report.assembly import FEWER_VALUES, Assembler, count_values, curve_length
from scoreline.operations.report.measures import SliceStats
from scoreline.operations.report.score import prevalence_of
from scoreline.schemas.base import MAX_COUNT
from scoreline.schemas.labels import in_label_order
from scoreline.schemas.options import MulticlassOptions, ReportOptions, RowOptions
from scoreline.schemas.reports import Notice, Report, SliceKey
from scoreline.settings import Limits

_LOOSE_BOUND = 0.001
SliceId = tuple[str, str | None]


@dataclass(frozen=True)
class Batch:
    """A summary in memory. `summary_format` writes and reads it."""

    task: Task
    labels: list[str | None]
    threshold: float | None
    mixed_thresholds: bool
    default_threshold: bool
    edges: list[float]
    top_k: int
    weighted: bool
    total: BinnedTally
    slices: dict[SliceId, BinnedTally]
    dropped: int = 0

    @property
    def n(self) -> int:
        return int(self.total.totals[ROWS])

    @property
    def classes(self) -> int:
        return 1 if self.task == "binary" else len(self.labels)

    @property
    def group_names(self) -> list[str]:
        return sorted({by for by, _ in self.slices})


class MismatchError(InputError):
    """Batches that cannot be added. `index` is that of the odd one, and `loc` the field that differs."""

    def __init__(self, index: int, field: str, message: str) -> None:
        super().__init__((field,), message, "summary_mismatch")
        self.index = index


def summarize(dataset: Dataset, request: RowOptions, limits: Limits) -> Batch:
    if (
        isinstance(request, MulticlassOptions)
        and request.unknown_predictions == "wrong"
        and not request.labels
    ):
        message = "Give `labels`: a batch that lacks a class would take predictions of it for unknown ones."
        raise InputError(("labels",), message, "missing")
    model, options = dataset.models[0], dataset.options
    if model.rows.cluster is not None:
        message = (
            "Summaries do not keep `cluster_id`, so their intervals would be too narrow. Score the rows."
        )
        raise InputError(("cluster_id",), message, "not_in_summaries")

    def binned(rows: Rows) -> BinnedTally:
        return tallier_of(canonical(rows), options).binned() if len(rows) else BINNED[rows.task].empty()

    return Batch(
        dataset.task,
        dataset.labels,
        model.threshold,
        False,
        model.threshold is not None and model.default_threshold,
        options.edges.tolist(),
        options.top_k,
        model.rows.weight is not None,
        binned(model.rows),
        {
            (by, value): binned(model.rows.take(index))
            for by in dataset.groups
            for value, index in tracked(dataset.slices(by), "slices", len(dataset.groups[by].present))
        },
        dataset.dropped,
    )


def merge(batches: Sequence[Batch], limits: Limits) -> Batch:
    # A batch without rows agrees with anything: a quiet hour knows neither its labels nor its columns.
    filled = {index: batch for index, batch in enumerate(batches) if batch.n}
    dropped = min(sum(batch.dropped for batch in batches), MAX_COUNT)
    if not filled:
        return replace(batches[0], dropped=dropped)
    first, total = next(iter(filled.values())), 0
    for index, batch in filled.items():
        _check_alike(first, batch, index)
        if (total := total + batch.n) > MAX_COUNT:
            raise MismatchError(
                index, "total", f"With this one there are over {MAX_COUNT} rows, too many to count."
            )
    labels = _merged_labels(filled)
    limits.check("max_classes", len(labels), ("summaries",))
    weighted = any(batch.weighted for batch in filled.values())
    parts: dict[SliceId | None, list[BinnedTally]] = {}
    place = {label: index for index, label in enumerate(labels)}
    for batch in filled.values():
        moves = (
            None
            if batch.task == "binary" or batch.labels == labels
            else np.array([place[x] for x in batch.labels])
        )
        for key, binned in [(None, batch.total), *batch.slices.items()]:
            checkpoint()
            moved = binned if moves is None else binned.relabel(moves, len(labels))
            parts.setdefault(key, []).append(moved)
    limits.check("max_slices", len(parts) - 1, ("summaries",))
    mixed = any(batch.mixed_thresholds or batch.threshold != first.threshold for batch in filled.values())
    values: dict[str, list[str | None]] = {by: [] for by in first.group_names}
    for by, value in filter(None, parts):
        values[by].append(value)
    order = [(by, value) for by, found in values.items() for value in in_slice_order(found)]
    return replace(
        first,
        labels=labels,
        threshold=None if mixed else first.threshold,
        mixed_thresholds=mixed,
        default_threshold=any(batch.default_threshold for batch in filled.values()),
        weighted=weighted,
        dropped=dropped,
        total=parts[None][0].merge(parts[None][1:], weighted),
        slices={key: parts[key][0].merge(parts[key][1:], weighted) for key in order},
    )


def _check_alike(first: Batch, batch: Batch, index: int) -> None:
    def traits(of: Batch) -> dict[tuple[str, str], Sequence[Any]]:
        scored = bool(of.total.columns)
        return {
            ("labels", "`pos_label`"): of.labels[1:] if of.task == "binary" else [],
            ("total", "having `y_score`"): [scored],
            ("bins", "`bins`"): of.edges,
            ("top_k", "`top_k`"): [of.top_k],
            ("slices", "the columns of `groups`"): of.group_names,
            ("labels", "the `labels` of the scores"): sorted(map(str, of.labels))
            if scored and of.task != "binary"
            else [],
        }

    for ((field, name), ours), theirs in zip(traits(batch).items(), traits(first).values(), strict=True):
        if ours != theirs:
            message = (
                f"The batches differ in {name}: {listing(ours, 12)} here, {listing(theirs, 12)} before. "
                "Summarise them all alike."
            )
            raise MismatchError(index, field, message)


def _merged_labels(batches: dict[int, Batch]) -> list[str | None]:
    first = next(iter(batches.values()))
    if all(batch.labels == first.labels for batch in batches.values()):
        return first.labels
    if first.task != "binary":
        return [
            *in_label_order(
                {label for batch in batches.values() for label in batch.labels if label is not None}
            )
        ]
    negative = None
    for index, batch in batches.items():
        if negative is not None and batch.labels[0] not in (None, negative):
            message = (
                f"{quote(batch.labels[0])} is a third label, after {listing([negative, first.labels[1]])}."
            )
            raise MismatchError(index, "labels", message)
        negative = batch.labels[0] if negative is None else negative
    return [negative, first.labels[1]]


def report_on_batch(batch: Batch, request: ReportOptions, limits: Limits) -> Report:
    options = metric_options(request, batch.edges, batch.top_k)
    points, columns = curve_length(request.max_points, batch.classes), batch.total.columns
    longest = max((len(column.bins.scores) + 1 for column in columns), default=0)
    values = count_values(batch.task, batch.classes, len(batch.slices), min(points, longest))
    limits.check("max_answer_values", values, ("summaries",), FEWER_VALUES)

    def part(binned: BinnedTally, warnings: list[Notice]) -> SliceStats:
        tallies = binned.tallies(batch.classes, options, batch.weighted)
        bound = binned.auc_error_bound
        return SliceStats(tallies, warnings=warnings + _about_bound(bound), auc_error=bound or 0.0)

    def slices() -> Iterator[tuple[SliceKey, SliceStats]]:
        return (
            ({"by": by, "value": value}, part(binned, [])) for (by, value), binned in batch.slices.items()
        )

    warnings = warn.warning_if(
        "mixed_thresholds",
        "The batches were cut at different thresholds. Each row counts as it was decided in its own batch.",
        batch.mixed_thresholds,
    )
    warnings += warn.raw_default_threshold(batch.default_threshold and any(c.losses is None for c in columns))
    confidence = Confidence(request.confidence_level, keep_level=request.interval_method == "padded")
    assembler = Assembler(
        batch.task, batch.labels, batch.threshold, batch.threshold, confidence, points, prevalence_of(request)
    )
    report = assembler.report(part(batch.total, warnings), slices())
    report["dropped"] = batch.dropped
    report["warnings"] = about_merged(report, batch.labels) + report["warnings"]
    return report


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
