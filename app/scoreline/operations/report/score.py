"""How good is this model?"""

from collections.abc import Iterator
from typing import cast

from scoreline.core.inference.intervals import Confidence
from scoreline.core.progress import tracked
from scoreline.core.rounding import shortest_threshold
from scoreline.core.rows import Rows
from scoreline.core.tallies.tallier import canonical, tallier_of
from scoreline.data.dataset import Dataset, Predictions
from scoreline.operations.input_warnings import about_input
from scoreline.operations.report.assembly import FEWER_VALUES, Assembler, count_values, curve_length
from scoreline.operations.report.extras import add_extras
from scoreline.operations.report.hints import about_scale
from scoreline.operations.report.measures import Draws, SliceStats, draw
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
    keep_level = options.interval_method == "padded" or model.rows.cluster is not None
    confidence = Confidence(options.confidence_level, keep_level, resamples, options.seed)

    def part(rows: Rows, whole: bool = False) -> SliceStats:
        tallier = tallier_of(canonical(rows, resampled=resamples > 0), dataset.options)
        draws = draw(tallier, confidence, prevalence, whole) if resamples else Draws()
        return SliceStats(tallier.tallies, draws, tallier=tallier)

    def slices() -> Iterator[tuple[SliceKey, SliceStats]]:
        for by in dataset.groups:
            for value, index in tracked(dataset.slices(by), "slices", len(dataset.groups[by].present)):
                yield {"by": by, "value": value}, part(model.rows.take(index))

    points = curve_length(options.max_points, model.rows.classes)
    shortest = model.threshold
    if shortest is not None and model.rows.scores is not None:
        shortest = shortest_threshold(shortest, model.rows.scores)
    assembler = Assembler(
        dataset.task, dataset.labels, model.threshold, shortest, confidence, points, prevalence
    )
    report = assembler.report(part(model.rows, whole=True), slices())
    report["columns"], report["dropped"] = model.columns, dataset.dropped
    report["warnings"] = about_input(dataset) + report["warnings"]
    if isinstance(options, MulticlassOptions) and options.ordinal and not options.labels:
        report["warnings"] += about_scale(dataset.labels)
    if isinstance(options, BinaryTruth):
        add_extras(cast(BinaryReport, report), options, model.rows)
    return report if model.rows.has_predictions else without_threshold(report)
