"""Which of these models is better, beyond chance?"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

from scoreline.core.inference.estimates import Estimand, Finding, judge_pair
from scoreline.core.inference.significance import holm
from scoreline.core.metrics import Metric, metrics_of
from scoreline.data.dataset import Dataset
from scoreline.errors import InputError, quote
from scoreline.operations.budget import Budget
from scoreline.operations.choices import choose, resamples_for
from scoreline.operations.report.score import charge_report, prevalence_of, report_on
from scoreline.operations.warnings import about_thin_intervals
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

    pairs, thin = [], []
    for estimand in estimands:
        family = []
        for a, b in couples:
            finding = judge_pair(estimand, [rows[a], rows[b]], cautious=False)
            family.append(_pair(estimand.metric, names[a], names[b], finding))
            thin += [estimand.metric.name] * bool(finding.interval and finding.interval.thin)
        tested = [pair for pair in family if pair["p_value"] is not None]
        for pair, adjusted in zip(tested, holm([pair["p_value"] or 0.0 for pair in tested]), strict=True):
            pair["p_adjusted"] = adjusted
        pairs += family
    reports = [report_on(request, dataset, model) for model in dataset.models]
    return {
        "models": [{"name": name, "report": report} for name, report in zip(names, reports, strict=True)],
        "pairs": pairs,
        "warnings": about_thin_intervals(thin),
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
        score_test=metric.name == _accuracy(dataset),
    )
    return (
        replace(estimand, resamples=resamples_for(metric, request)) if estimand.resamples_pair() else estimand
    )


def _pair(metric: Metric, a: str, b: str, finding: Finding) -> Pair:
    interval, paired = finding.interval, finding.paired
    return {
        "a": a,
        "b": b,
        "metric": metric.name,
        "difference": finding.difference,
        "ci_low": interval.low if interval else None,
        "ci_high": interval.high if interval else None,
        "statistic": paired.statistic if paired else None,
        "p_value": paired.p_value if paired else None,
        "p_adjusted": None,
        "method": paired.test if paired else None,
        "undefined": finding.undefined,
    }
