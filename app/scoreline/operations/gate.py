"""May this model ship?"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from scoreline.core.inference.estimands import Estimand
from scoreline.core.inference.estimates import (
    Difference,
    Estimate,
    difference,
    difference_resamples,
    estimate,
    estimate_resamples,
    point_estimate,
)
from scoreline.core.metrics import Metric, metrics_of
from scoreline.core.rows import Rows
from scoreline.core.tallies.tally import ClassesTally, Tally
from scoreline.core.thresholds import Bound
from scoreline.data.dataset import Dataset
from scoreline.errors import InputError, Loc, listing, quote
from scoreline.operations import warnings as warn
from scoreline.operations.budget import Budget, slice_sizes
from scoreline.operations.choices import bound_of, choose, choose_constraint, choose_objective, resamples_for
from scoreline.operations.report.score import prevalence_of
from scoreline.operations.verdicts import explain, verdict_on
from scoreline.schemas.decisions import Verdict
from scoreline.schemas.gate import Check, CheckResult, GateAnswer, GateRequest
from scoreline.schemas.reports import Notice
from scoreline.settings import Limits


@dataclass(frozen=True)
class _Plan:
    check: Check
    estimand: Estimand
    # On the candidate's value, or for a margin on candidate - incumbent.
    bound: Bound


def gate(dataset: Dataset, request: GateRequest, limits: Limits) -> GateAnswer:
    plans = [_plan(request, dataset, check, ("checks", i)) for i, check in enumerate(request.checks)]
    budget = Budget(limits)
    for plan in plans:
        models, by = _models(dataset, plan.check), plan.check.by
        sizes = [len(models[0])] if by is None else slice_sizes(dataset, by)
        passes = (1 if plan.check.margin is None else 2) * (1 if plan.check.at is None else 2)
        budget.findings(models, plan.estimand.resamples, sizes, passes)

    results = [result for index, plan in enumerate(plans) for result in _run(index, plan, dataset)]
    rows = [row for row, _ in results]
    order: list[Verdict] = ["fail", "inconclusive", "pass"]
    verdict = min((row["verdict"] for row in rows), key=order.index)
    cut = any(plan.check.at is None and plan.estimand.metric.needs == "matrix" for plan in plans)
    warnings = [warning for model in dataset.models if cut for warning in warn.about_threshold(model)]
    if dataset.task == "binary":
        warnings += warn.about_positive_label(dataset.labels, not dataset.models[0].rows.truth.any())
    warnings += [warning for _, found in results for warning in found]
    distinct = {warning["message"]: warning for warning in warnings}
    return {"verdict": verdict, "checks": rows, "warnings": list(distinct.values())}


def _plan(request: GateRequest, dataset: Dataset, check: Check, loc: Loc) -> _Plan:
    _check_references(dataset, check, loc)
    task = dataset.task if check.label is None else "binary"
    if check.at is not None:
        metric = choose_objective(check.metric, (*loc, "metric"))
    else:
        allowed = [
            m for m in metrics_of(task) if m.interval and (check.margin is None or m.direction != "neutral")
        ]
        role = f"a {task} metric that this kind of check can judge"
        role += "" if task == "binary" else " (for a metric of one class, add `label`)"
        metric = choose(check.metric, allowed, (*loc, "metric"), role)
    at = None if check.at is None else choose_constraint(check.at, (*loc, "at"))
    estimand = Estimand(
        metric, dataset.options, request.confidence_level, request.seed, prevalence_of(request), at
    )
    if estimate_resamples(estimand) if check.margin is None else difference_resamples(estimand):
        estimand = replace(estimand, resamples=resamples_for(metric, request))
    if check.margin is None:
        return _Plan(check, estimand, bound_of(check, metric, loc))
    if check.margin >= metric.high - metric.low:
        message = f"No model could miss so wide a margin on `{metric.name}`. Write 2 points as 0.02."
        raise InputError((*loc, "margin"), message)
    higher = metric.direction == "higher"
    return _Plan(
        check, estimand, Bound(metric, -check.margin if higher else None, None if higher else check.margin)
    )


def _check_references(dataset: Dataset, check: Check, loc: Loc) -> None:
    if check.margin is not None and len(dataset.models) < 2:
        message = "A `margin` is measured from the `incumbent`. Give one, or use `min` or `max`."
        raise InputError((*loc, "margin"), message, "missing")
    if check.by is not None and check.by not in dataset.groups:
        message = f"{quote(check.by)} is not a key of `groups`. Its keys are: {listing(dataset.groups)}."
        raise InputError((*loc, "by"), message)
    if check.label is not None and check.label not in (classes := dataset.labels[dataset.task == "binary" :]):
        message = (
            f"{quote(check.label)} is not a class that can be checked. Use one of: {listing(classes, 20)}."
        )
        raise InputError((*loc, "label"), message, "unknown_label")
    if check.at is None:
        return
    if dataset.task != "binary" and check.label is None:
        raise InputError(
            (*loc, "label"), "`at` cuts the scores of one class. Name it with `label`.", "missing"
        )
    if any(model.rows.scores is None for model in dataset.models[: 1 if check.margin is None else 2]):
        raise InputError((*loc, "at"), "`at` chooses a threshold, so each model needs `y_score`.", "missing")


def _models(dataset: Dataset, check: Check) -> list[Rows]:
    models = [model.rows for model in dataset.models]
    if check.label is None or dataset.task == "binary":
        return models
    return [rows.of_class(dataset.labels.index(check.label)) for rows in models]


def _run(index: int, plan: _Plan, dataset: Dataset) -> Iterator[tuple[CheckResult, list[Notice]]]:
    check, models = plan.check, _models(dataset, plan.check)
    parts = [(None, np.arange(len(models[0])))] if check.by is None else dataset.slices(check.by)
    for group, members in parts:
        candidate, incumbent, judged = _find(plan, [rows.take(members) for rows in models])
        interval = judged.interval
        row: CheckResult = {
            "check": index,
            "metric": check.metric,
            "by": check.by,
            "group": group,
            "label": check.label,
            "threshold": dataset.models[0].threshold if check.at is None else candidate.threshold,
            "candidate": candidate.value,
            "incumbent": incumbent,
            "difference": None
            if candidate.value is None or incumbent is None
            else candidate.value - incumbent,
            "ci_low": interval.low if interval else None,
            "ci_high": interval.high if interval else None,
            "method": interval.method if interval else None,
            "undefined": judged.undefined,
            "verdict": verdict_on(interval, plan.bound),
            "message": "",
        }
        row["message"] = explain(row, check, plan.estimand, plan.bound)
        yield row, _classes_left_out(row, plan.estimand.metric, candidate.tally, dataset)


def _classes_left_out(row: CheckResult, metric: Metric, tally: Tally, dataset: Dataset) -> list[Notice]:
    """A macro average can pass while saying nothing of a class that the rows lack."""
    if not metric.macro or not isinstance(tally, ClassesTally):
        return []
    where = "" if row["by"] is None else f" This is where {quote(row['by'])} is {quote(row['group'])}."
    return [
        {**warning, "message": warning["message"] + where}
        for warning in warn.about_classes_left_out(tally, [label or "" for label in dataset.labels])
    ]


def _find(plan: _Plan, models: list[Rows]) -> tuple[Estimate, float | None, Estimate | Difference]:
    """The candidate, the incumbent's value, and what the check is on."""
    if plan.check.margin is not None:
        found = difference(plan.estimand, *models)
        return found.first, found.second.value, found
    candidate = estimate(plan.estimand, models[0])
    return candidate, point_estimate(plan.estimand, models[1]).value if len(models) > 1 else None, candidate
