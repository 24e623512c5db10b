"""Which of these models is better, beyond chance?"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import cast

from scoreline.core.inference.estimands import Estimand
from scoreline.core.inference.estimates import Difference, difference, difference_resamples, point_estimate
from scoreline.core.inference.significance import holm
from scoreline.core.metrics import Metric, metrics_of
from scoreline.core.progress import tracked
from scoreline.core.thresholds import Bound
from scoreline.data.dataset import Dataset, Predictions
from scoreline.errors import InputError, quote
from scoreline.operations.choices import (
    choose,
    choose_constraint,
    choose_objective,
    extent_of,
    require_scores,
    resamples_for,
)
from scoreline.operations.input_warnings import about_input
from scoreline.operations.pair_verdicts import judge_pair
from scoreline.operations.report.score import check_report_size, prevalence_of, report_on
from scoreline.operations.warnings import about_doubtful_intervals
from scoreline.schemas.compare import AnyComparison, BinaryCompareRequest, CompareRequest, Pair
from scoreline.schemas.decisions import Named
from scoreline.settings import Limits


def compare(dataset: Dataset, request: CompareRequest, limits: Limits) -> AnyComparison:
    names = _names(request)
    rows = [model.rows for model in dataset.models]
    couples = list(combinations(range(len(rows)), 2))
    at = _operating_point(request, dataset)
    estimands = [_estimand(request, dataset, metric, at) for metric in _metrics(request, dataset, at)]
    check_report_size(request, dataset, limits)

    pairs, doubtful = [], []
    for estimand in estimands:
        family = []
        for a, b in tracked(couples, "pairs", len(couples)):
            found = difference(estimand, rows[a], rows[b])
            family.append(_pair(estimand.metric, names[a], names[b], found))
            if found.interval and found.interval.doubtful:
                doubtful.append(estimand.metric.name)
        tested = [pair for pair in family if pair["p_value"] is not None]
        for pair, adjusted in zip(tested, holm([pair["p_value"] or 0.0 for pair in tested]), strict=True):
            pair["p_adjusted"] = adjusted
        for pair in family:
            pair["verdict"], pair["message"] = judge_pair(pair, estimand)
        pairs += family
    cutting = next((estimand for estimand in estimands if estimand.at), None)
    reports = [report_on(request, dataset, _as_compared(model, cutting)) for model in dataset.models]
    answer = {
        "models": [{"name": name, "report": report} for name, report in zip(names, reports, strict=True)],
        "pairs": pairs,
        **extent_of(dataset),
        "warnings": about_input(dataset) + about_doubtful_intervals(doubtful),
    }
    # The reports are those of the request's task.
    return cast(AnyComparison, answer)


def _operating_point(request: CompareRequest, dataset: Dataset) -> Bound | None:
    if not isinstance(request, BinaryCompareRequest) or request.at is None:
        return None
    require_scores(dataset.models, ("at",))
    return choose_constraint(request.at, ("at",))


def _as_compared(model: Predictions, cutting: Estimand | None) -> Predictions:
    threshold = None if cutting is None else point_estimate(cutting, model.rows).threshold
    return model if threshold is None else model.cut_at(threshold)


def _names(request: CompareRequest) -> list[str]:
    models: Sequence[Named] = request.models
    names = [f"model_{i + 1}" if model.name is None else model.name for i, model in enumerate(models)]
    for index, name in enumerate(names):
        if name in names[:index]:
            message = f"Two models are named {quote(name)}. Give each its own name."
            raise InputError(("models", index, "name"), message, "duplicate")
    return names


def _default_metrics(dataset: Dataset, at: Bound | None) -> list[str]:
    if at is not None:
        # The side of the trade-off that the constraint leaves free.
        return ["specificity" if at.metric.name in ("recall", "fnr", "npv") else "recall"]
    if dataset.task == "binary" and all(model.rows.scores is not None for model in dataset.models):
        return ["accuracy", "roc_auc"]
    return ["subset_accuracy" if dataset.task == "multilabel" else "accuracy"]


def _metrics(request: CompareRequest, dataset: Dataset, at: Bound | None) -> list[Metric]:
    allowed = [metric for metric in metrics_of(dataset.task) if metric.interval]
    role = f"a {dataset.task} metric that can be compared"
    metrics = []
    for index, name in enumerate(request.metrics or _default_metrics(dataset, at)):
        metrics.append(choose(name, allowed, ("metrics", index), role))
        if at is not None and metrics[-1].needs == "matrix":
            choose_objective(name, ("metrics", index))
    if at is not None and all(metric.needs != "matrix" for metric in metrics):
        message = "No threshold changes these `metrics`. Add one such as recall, or drop `at`."
        raise InputError(("at",), message)
    return metrics


def _estimand(request: CompareRequest, dataset: Dataset, metric: Metric, at: Bound | None) -> Estimand:
    at = at if metric.needs == "matrix" else None
    # Plain percentiles double the bias of a tuned threshold.
    keep_level = at is not None or request.interval_method == "padded"
    level, prevalence = request.confidence_level, prevalence_of(request)
    estimand = Estimand(metric, dataset.options, level, request.seed, prevalence, at, keep_level)
    if difference_resamples(estimand):
        return replace(estimand, resamples=resamples_for(metric, request))
    return estimand


def _pair(metric: Metric, a: str, b: str, found: Difference) -> Pair:
    interval, paired = found.interval, found.test
    return {
        "a": a,
        "b": b,
        "metric": metric.name,
        "a_value": found.first.value,
        "b_value": found.second.value,
        "difference": found.value,
        "ci_low": interval.low if interval else None,
        "ci_high": interval.high if interval else None,
        "statistic": paired.statistic if paired else None,
        "p_value": paired.p_value if paired else None,
        "p_adjusted": None,
        "method": paired.name if paired else None,
        "undefined": found.undefined,
        "verdict": "no_clear_difference",
        "message": "",
    }
