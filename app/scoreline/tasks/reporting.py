"""Turns a dataset, or merged summaries, into a report, in the same steps for every task."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from typing import Any, cast

from scoreline.core.accumulators import accumulate, canonical
from scoreline.core.metrics import CATALOG, Metric, metrics_of
from scoreline.core.metrics.reasons import NO_THRESHOLD
from scoreline.core.precision import shortest_threshold
from scoreline.core.rows import Rows
from scoreline.data.dataset import Dataset, Predictions
from scoreline.data.missing import Dropped
from scoreline.data.spellings import normal_form
from scoreline.errors import InputError, quote
from scoreline.progress import tracked
from scoreline.schemas.reports import Report, Result, SliceKey
from scoreline.schemas.requests import ReportOptions, RowOptions, chosen_metrics
from scoreline.schemas.times import TIME, Period
from scoreline.settings import Limits
from scoreline.tasks import warnings as warn
from scoreline.tasks.estimation import add_estimation
from scoreline.tasks.measures import Confidence, Draws, SliceStats, draw, measure_parts
from scoreline.tasks.periods import LookBack, watched_metrics
from scoreline.tasks.results import Setup
from scoreline.tasks.task import AnyTask

FEWER_VALUES = "Ask for fewer classes, slices, models or curve points."
# About this many numbers make one set of metrics with their intervals, and one point of a curve.
_VALUES_PER_RESULT, _VALUES_PER_POINT = 100, 8

_DEFAULT_POINTS = 200
_CURVES_UP_TO_CLASSES = 20
# Slices are measured together until their scores number this many, which bounds the weightings held at once.
_SCORES_AT_ONCE = 250_000


_NO_THRESHOLD = (
    "The scores are not all between 0 and 1, so there is no default threshold, and only metrics such as the "
    "ROC AUC are given. To get the confusion matrix and its metrics too, give a `threshold`."
)


def report_on(task: AnyTask, options: RowOptions, dataset: Dataset, model: Predictions) -> Report:
    """The report on one model's rows."""
    shortest = model.threshold
    if shortest is not None and model.rows.scores is not None:
        shortest = shortest_threshold(shortest, model.rows.scores)
    setup = setup_for(task, options, dataset.labels, model.rows.classes, model.threshold, shortest)
    setup.thresholds = model.thresholds
    confidence, target_type = setup.confidence, model.rows.target_type
    resampled = bool(
        confidence.resampled(setup.metrics, target_type)
        or confidence.resampled(setup.class_metrics, "binary")
    )
    # Sorting and summing the scores is most of the work, so they are left out if nothing reads them.
    used = model.rows if setup.needs_scores else replace(model.rows, scores=None, confidence=None)

    def part(rows: Rows, class_metrics: Sequence[Metric] = ()) -> SliceStats:
        counts = accumulate(canonical(rows, resampled), dataset.options)
        draws = (
            draw(setup.metrics, counts, confidence, setup.prevalence, class_metrics) if resampled else Draws()
        )
        return SliceStats(counts.weightings, draws)

    def slices() -> Iterator[tuple[SliceKey, SliceStats]]:
        for by in dataset.groups:
            members = dict(dataset.slices(by))
            rows, are_clusters = used.for_slices(members.values())
            warnings.extend(warn.about_slicing_by_cluster(by, are_clusters))
            for value, index in tracked(members.items(), "slices", len(members)):
                yield {"by": by, "value": value, "dropped": 0}, part(rows.take(index))

    warnings = list(dataset.warnings)
    whole = part(used, setup.class_metrics)
    period = getattr(options, "chosen_period", None) if (TIME,) in dataset.columns else None
    report = assemble(task, setup, whole, slices(), dataset.dropped, options, period)
    report["columns"] = model.columns
    if whole.sample.two_phase:
        add_estimation(report, (*(chosen_metrics(options) or ()), task.estimated_metric), whole.sample, used)
    report["warnings"] = warnings + report["warnings"]
    report["warnings"] += task.about_labels(options, dataset.labels)
    task.add_from_rows(report, options, model.rows, dataset)
    return report if model.rows.has_predictions else without_threshold(report)


def setup_for(
    task: AnyTask,
    options: ReportOptions,
    labels: list[str | None],
    classes: int,
    threshold: float | None,
    shortest: float | None,
) -> Setup:
    """A merge has no rows, and so no options for resamples or bins."""
    standard, resamples = options.interval_method == "standard", getattr(options, "bootstrap", 0) or 0
    confidence = Confidence(options.confidence_level, standard, resamples, getattr(options, "seed", 0))
    chosen = tuple(chosen_metrics(options) or ())
    metrics, of_classes = _metrics_named(task, chosen)
    with_calibration = not chosen or getattr(options, "bins", None) is not None
    return Setup(
        labels,
        threshold,
        shortest,
        confidence,
        curve_length(options, classes),
        prevalence_of(options),
        metrics,
        of_classes,
        with_calibration,
    )


@lru_cache(256)
def _metrics_named(task: AnyTask, chosen: tuple[str, ...]) -> tuple[Sequence[Metric], Sequence[Metric]]:
    """The metrics of the whole and those of each class. If none is chosen, they all are."""
    both = task.metrics, metrics_of("binary") if task.accumulator.HAS_CLASSES else []
    known = dict.fromkeys(metric.name for metric in chain(*both))
    for index, name in enumerate(chosen):
        if name not in known:
            message = f"{quote(name)} is not a {task.name} metric. Use one of: {', '.join(known)}."
            raise InputError(("metrics", index), message, "unknown_metric")
    # A metric and its baseline always come together.
    wanted = {name.removeprefix("baseline_") for name in chosen or known}
    metrics, of_classes = ([m for m in each if m.name.removeprefix("baseline_") in wanted] for each in both)
    return metrics, of_classes


def assemble(
    task: AnyTask,
    setup: Setup,
    whole: SliceStats,
    slices: Iterable[tuple[SliceKey, SliceStats]],
    dropped: Dropped,
    options: ReportOptions,
    period: Period | None,
) -> Report:
    """Makes a report of accumulators, whether they come from rows or from merged summaries."""
    watched = (metric for metric in setup.metrics if metric.name in watched_metrics(task, options))
    if past := period and LookBack(watched, period, whole.sample):
        slices = past.noting(slices)
    if setup.confidence.standard:
        refuse_standard_intervals(whole.weightings.weights_differ, whole.sample.clusters is not None)
    (result,) = _results(task, [whole], setup)
    report: Any = {
        **task.complete(result, whole, setup),
        "confidence_level": setup.confidence.level,
        "columns": [],
        "dropped": dropped[None],
        "judge": None,
        "more_labels": None,
        "slices": [{**key, **each} for key, each in _in_batches(task, setup, slices)],
    }
    if past:
        report["falls"] = list(past.falls(report))
    if dropped[None]:
        _count_dropped(report["slices"], dropped)
    return cast(Report, report)


def _results(task: AnyTask, parts: list[SliceStats], setup: Setup) -> list[Result]:
    measured = measure_parts(setup.metrics, parts, setup.confidence, setup.prevalence)
    return [task.result(part, found, setup) for part, found in zip(parts, measured, strict=True)]


def _count_dropped(slices: Sequence[SliceKey], dropped: Dropped) -> None:
    """Rows are dropped before spellings are merged, so theirs may differ from the slice's."""
    exact = {(each["by"], each["value"]): each for each in slices}
    alike = {(by, value and normal_form(value)): each for (by, value), each in exact.items()}
    counted = Counter[str]()
    for by, value in filter(None, dropped):
        counted[by] += dropped[by, value]
        if found := exact.get((by, value)) or alike.get((by, value and normal_form(value))):
            found["dropped"] = (found["dropped"] or 0) + dropped[by, value]
    for each in slices:
        if counted[each["by"]] < dropped[None]:
            each["dropped"] = None


def _in_batches(
    task: AnyTask, setup: Setup, slices: Iterable[tuple[SliceKey, SliceStats]]
) -> Iterator[tuple[SliceKey, Result]]:
    keys, parts, scores = [], [], 0
    for key, part in slices:
        keys.append(key)
        parts.append(part)
        scores += len(part.sample.rows) if part.sample.rows else part.weightings.n
        # Only binary slices stack.
        if scores > _SCORES_AT_ONCE or not part.sample.is_binary or setup.confidence.resamples:
            yield from zip(keys, _results(task, parts, setup), strict=True)
            keys, parts, scores = [], [], 0
    if parts:
        yield from zip(keys, _results(task, parts, setup), strict=True)


def without_threshold(report: Report) -> Report:
    """Takes out all that depends on the predictions, from the whole, its slices and its classes."""
    whole: Any = report
    if "falls" in report:
        report["falls"] = [each for each in report["falls"] if not CATALOG[each["metric"]].needs_predictions]
    for result in whole, *whole["slices"], *whole.get("classes", ()):
        result.update(dict.fromkeys(result.keys() & {"confusion_matrix", "baseline"}))
        result["warnings"] = [
            each for each in result["warnings"] if each["code"] != "accuracy_not_above_baseline"
        ]
        for measures in filter(None, (result, result.get("at_prevalence"))):
            for name in [name for name in measures["metrics"] if CATALOG[name].needs_predictions]:
                measures["metrics"][name], measures["undefined"][name] = None, NO_THRESHOLD.code
                measures["intervals"].pop(name, None)
    report["warnings"].insert(0, {"code": NO_THRESHOLD.code, "message": _NO_THRESHOLD})
    return report


def prevalence_of(options: object) -> float | None:
    prevalence: float | None = getattr(options, "target_prevalence", None)
    return prevalence


def check_report_size(options: RowOptions, dataset: Dataset, limits: Limits) -> None:
    """Refuses the request if its reports, one for each model, would together be too large to send."""
    slices = sum(len(column.present) for column in dataset.groups.values())
    values = 0
    for rows in (model.rows for model in dataset.models):
        points = min(curve_length(options, rows.classes), len(rows) + 1)
        values += count_values(rows.target_type, rows.classes, slices, 0 if rows.scores is None else points)
    limits.check("max_answer_values", values, (), FEWER_VALUES)


def curve_length(options: ReportOptions, classes: int) -> int:
    if options.max_points is not None:
        return options.max_points
    return 0 if classes > _CURVES_UP_TO_CLASSES or chosen_metrics(options) else _DEFAULT_POINTS


def count_values(target_type: str, classes: int, slices: int, points: int) -> int:
    """About how many numbers a report holds. Only a multiclass matrix has a cell for each pair of classes."""
    per_slice = _VALUES_PER_RESULT + (classes**2 if target_type == "multiclass" else 0)
    return (1 + slices) * per_slice + classes * (_VALUES_PER_RESULT + _VALUES_PER_POINT * points)


def refuse_standard_intervals(weighted: bool, clustered: bool) -> None:
    if weighted or clustered:
        message = (
            'The "standard" intervals are for independent rows of equal weight, and would be too narrow with '
            f"`{'cluster_id' if clustered else 'sample_weight'}`. Leave `interval_method` out."
        )
        raise InputError(("interval_method",), message)
