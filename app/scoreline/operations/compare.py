"""Which of these models is better, beyond chance?"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

from scoreline.core.inference.estimands import Estimand
from scoreline.core.inference.estimates import Difference, difference, difference_resamples
from scoreline.core.inference.significance import holm
from scoreline.core.metrics import Metric, metrics_of
from scoreline.data.dataset import Dataset
from scoreline.errors import InputError, quote
from scoreline.operations.budget import Budget
from scoreline.operations.choices import choose, resamples_for
from scoreline.operations.report.score import charge_report, prevalence_of, report_on
from scoreline.operations.warnings import about_doubtful_intervals
from scoreline.schemas.compare import CompareRequest, Pair
from scoreline.schemas.decisions import Named
from scoreline.settings import Limits


def compare(dataset: Dataset, request: CompareRequest, limits: Limits) -> dict[str, Any]:
    names = _names(request)
    rows = [model.rows for model in dataset.models]
    couples = list(combinations(range(len(rows)), 2))
    estimands = [_estimand(request, dataset, metric) for metric in _metrics(request, dataset)]
    budget = Budget(limits)
    for model in dataset.models:
        charge_report(budget, request, dataset, model)
    for estimand in estimands:
        budget.findings(rows, estimand.resamples, [len(rows[0])], passes=2 * len(couples))

    pairs, doubtful = [], []
    for estimand in estimands:
        family = []
        for a, b in couples:
            found = difference(estimand, rows[a], rows[b])
            family.append(_pair(estimand.metric, names[a], names[b], found))
            if found.interval and found.interval.doubtful:
                doubtful.append(estimand.metric.name)
        tested = [pair for pair in family if pair["p_value"] is not None]
        for pair, adjusted in zip(tested, holm([pair["p_value"] or 0.0 for pair in tested]), strict=True):
            pair["p_adjusted"] = adjusted
        pairs += family
    reports = [report_on(request, dataset, model) for model in dataset.models]
    return {
        "models": [{"name": name, "report": report} for name, report in zip(names, reports, strict=True)],
        "pairs": pairs,
        "warnings": about_doubtful_intervals(doubtful),
    }


def _names(request: CompareRequest) -> list[str]:
    models: Sequence[Named] = request.models
    names = [f"model_{i + 1}" if model.name is None else model.name for i, model in enumerate(models)]
    for index, name in enumerate(names):
        if name in names[:index]:
            message = f"Two models are named {quote(name)}. Give each its own name."
            raise InputError(("models", index, "name"), message, "duplicate")
    return names


def _accuracy(dataset: Dataset) -> str:
    return "subset_accuracy" if dataset.task == "multilabel" else "accuracy"


def _metrics(request: CompareRequest, dataset: Dataset) -> list[Metric]:
    ranked = dataset.task == "binary" and all(model.rows.scores is not None for model in dataset.models)
    names = request.metrics or [_accuracy(dataset), *["roc_auc"] * ranked]
    allowed = [metric for metric in metrics_of(dataset.task) if metric.interval]
    role = f"a {dataset.task} metric that can be compared"
    return [choose(name, allowed, ("metrics", index), role) for index, name in enumerate(names)]


def _estimand(request: CompareRequest, dataset: Dataset, metric: Metric) -> Estimand:
    estimand = Estimand(
        metric,
        dataset.options,
        request.confidence_level,
        request.seed,
        prevalence_of(request),
        keep_level=False,
    )
    return (
        replace(estimand, resamples=resamples_for(metric, request))
        if difference_resamples(estimand)
        else estimand
    )


def _pair(metric: Metric, a: str, b: str, found: Difference) -> Pair:
    interval, paired = found.interval, found.test
    return {
        "a": a,
        "b": b,
        "metric": metric.name,
        "difference": found.value,
        "ci_low": interval.low if interval else None,
        "ci_high": interval.high if interval else None,
        "statistic": paired.statistic if paired else None,
        "p_value": paired.p_value if paired else None,
        "p_adjusted": None,
        "method": paired.name if paired else None,
        "undefined": found.undefined,
    }
