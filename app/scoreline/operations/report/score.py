"""How good is this model?"""

from collections.abc import Iterator
from typing import cast

from scoreline.core.accumulators import accumulate, canonical
from scoreline.core.metrics import metrics_of
from scoreline.core.precision import shortest_threshold
from scoreline.core.progress import tracked
from scoreline.core.rows import Rows
from scoreline.data.dataset import Dataset, Predictions
from scoreline.operations import warnings as warn
from scoreline.operations.input_warnings import about_input
from scoreline.operations.report.assembly import FEWER_VALUES, Assembler, count_values, curve_length
from scoreline.operations.report.extras import add_extras
from scoreline.operations.report.hints import about_scale
from scoreline.operations.report.measures import Confidence, Draws, SliceStats, draw
from scoreline.operations.report.no_threshold import without_threshold
from scoreline.schemas.options import MulticlassOptions, RowOptions
from scoreline.schemas.reports import BinaryReport, Report, SliceKey
from scoreline.schemas.requests import BinaryTruth
from scoreline.settings import Limits


def score(dataset: Dataset, request: RowOptions, limits: Limits) -> Report:
    check_report_size(request, dataset, limits)
    return report_on(request, dataset, dataset.models[0])


def prevalence_of(options: object) -> float | None:
    prevalence: float | None = getattr(options, "target_prevalence", None)
    return prevalence


def check_report_size(options: RowOptions, dataset: Dataset, limits: Limits) -> None:
    """Refuses the request if its reports, one for each model, would together be too large to send."""
    slices = sum(len(column.present) for column in dataset.groups.values())
    values = 0
    for rows in (model.rows for model in dataset.models):
        points = min(curve_length(options.max_points, rows.classes), len(rows) + 1)
        values += count_values(dataset.task, rows.classes, slices, 0 if rows.scores is None else points)
    limits.check("max_answer_values", values, (), FEWER_VALUES)


def report_on(options: RowOptions, dataset: Dataset, model: Predictions) -> Report:
    resamples, prevalence = options.bootstrap or 0, prevalence_of(options)
    standard = options.interval_method == "standard"
    confidence = Confidence(options.confidence_level, standard, resamples, options.seed)
    resampled = bool(confidence.resampled(metrics_of(dataset.task), dataset.task))

    def part(rows: Rows, whole: bool = False) -> SliceStats:
        counts = accumulate(canonical(rows, resampled), dataset.options)
        draws = draw(counts, confidence, prevalence, whole) if resampled else Draws()
        return SliceStats(counts.weightings, draws)

    def slices() -> Iterator[tuple[SliceKey, SliceStats]]:
        for by in dataset.groups:
            members = dict(dataset.slices(by))
            rows, are_clusters = model.rows.for_slices(members.values())
            warnings.extend(warn.about_slicing_by_cluster(by, are_clusters))
            for value, index in tracked(members.items(), "slices", len(members)):
                yield {"by": by, "value": value}, part(rows.take(index))

    warnings = about_input(dataset)
    points = curve_length(options.max_points, model.rows.classes)
    shortest = model.threshold
    if shortest is not None and model.rows.scores is not None:
        shortest = shortest_threshold(shortest, model.rows.scores)
    assembler = Assembler(
        dataset.task, dataset.labels, model.threshold, shortest, confidence, points, prevalence
    )
    report = assembler.report(part(model.rows, whole=True), slices())
    report["columns"], report["dropped"] = model.columns, dataset.dropped
    report["warnings"] = warnings + report["warnings"]
    if isinstance(options, MulticlassOptions) and options.ordinal and not options.labels:
        report["warnings"] += about_scale(dataset.labels)
    if isinstance(options, BinaryTruth):
        add_extras(cast(BinaryReport, report), options, model.rows)
    return report if model.rows.has_predictions else without_threshold(report)
