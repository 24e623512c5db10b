"""How good is this model?"""

from collections.abc import Iterator

from scoreline.core.rows import Rows
from scoreline.core.tallies.tallier import canonical, tallier_of
from scoreline.data.dataset import Dataset, Predictions
from scoreline.operations import warnings as warn
from scoreline.operations.budget import Budget
from scoreline.operations.input_warnings import about_input
from scoreline.operations.report.assembly import Assembler, SliceStats, curve_length
from scoreline.operations.report.measures import Draws, draw
from scoreline.schemas.options import RowOptions
from scoreline.schemas.reports import Report, SliceKey
from scoreline.settings import Limits


def score(dataset: Dataset, request: RowOptions, limits: Limits) -> Report:
    charge_report(Budget(limits), request, dataset, dataset.models[0])
    return report_on(request, dataset, dataset.models[0])


def prevalence_of(options: object) -> float | None:
    prevalence: float | None = getattr(options, "target_prevalence", None)
    return prevalence


def charge_report(budget: Budget, options: RowOptions, dataset: Dataset, model: Predictions) -> None:
    budget.report(
        dataset, model.rows, curve_length(options.max_points, model.rows.classes), options.bootstrap or 0
    )


def report_on(options: RowOptions, dataset: Dataset, model: Predictions) -> Report:
    resamples, prevalence = options.bootstrap or 0, prevalence_of(options)

    def part(rows: Rows, whole: bool = False) -> SliceStats:
        tallier = tallier_of(canonical(rows, resampled=resamples > 0), dataset.options)
        draws = draw(tallier, resamples, options.seed, prevalence, whole) if resamples else Draws()
        return SliceStats(tallier.tallies, draws, warn.about_threshold(model) if whole else [])

    def slices() -> Iterator[tuple[SliceKey, SliceStats]]:
        for by in dataset.groups:
            for value, index in dataset.slices(by):
                yield {"by": by, "value": value}, part(model.rows.take(index))

    points = curve_length(options.max_points, model.rows.classes)
    assembler = Assembler(
        dataset.task, dataset.labels, model.threshold, options.confidence_level, points, prevalence
    )
    report = assembler.report(part(model.rows, whole=True), slices())
    report["columns"], report["dropped"] = model.columns, dataset.dropped
    report["warnings"] = about_input(dataset) + report["warnings"]
    return report
