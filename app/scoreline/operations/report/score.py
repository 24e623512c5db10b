"""How good is this model?"""

from collections.abc import Iterator

from scoreline.core.rows import Rows
from scoreline.core.tallies.tallier import canonical, tallier_of
from scoreline.data.dataset import Dataset, Predictions, load_one
from scoreline.errors import InputError
from scoreline.operations import warnings as warn
from scoreline.operations.budget import Budget
from scoreline.operations.report.assembly import Assembler, SliceStats, curve_length
from scoreline.operations.report.measures import Draws, draw
from scoreline.schemas.base import validate
from scoreline.schemas.options import BinaryOptions, RowOptions
from scoreline.schemas.queries import CountsQuery
from scoreline.schemas.reports import Report, SliceKey
from scoreline.schemas.requests import BinaryRequest, ReportRequest
from scoreline.settings import Limits


def report(request: ReportRequest, limits: Limits) -> Report:
    dataset = load_one(request, limits)
    charge_report(Budget(limits), request, dataset, dataset.models[0])
    return report_on(request, dataset, dataset.models[0])


def report_from_counts(query: CountsQuery, limits: Limits) -> Report:
    options = {name: getattr(query, name) for name in BinaryOptions.model_fields if name != "pos_label"}
    rows = {"y_true": [1, 0, 0, 1], "y_pred": [1, 1, 0, 0], "count": [query.tp, query.fp, query.tn, query.fn]}
    if not any(rows["count"]):
        raise InputError(("tp",), "All four counts are 0. At least one must be above 0.", "no_rows")
    request = validate(BinaryRequest, rows | options, limits)
    dataset = load_one(request, limits)
    dataset.labels[:] = [None, query.pos_label or "1"]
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
    return assembler.report(part(model.rows, whole=True), slices())
