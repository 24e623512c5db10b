"""A gate's check, looked over and put into the core's terms."""

from dataclasses import dataclass, replace

from scoreline.core.inference.estimands import Estimand
from scoreline.core.inference.estimates import difference_resamples, estimate_resamples
from scoreline.core.metrics import Metric, metrics_of
from scoreline.core.rows import Rows
from scoreline.core.thresholds import Bound
from scoreline.data.dataset import Dataset
from scoreline.data.spellings import spelling_advice, spelt_as_in
from scoreline.errors import InputError, Loc, listing, quote
from scoreline.operations.choices import (
    bound_of,
    choose,
    choose_constraint,
    choose_objective,
    require_scores,
    resamples_for,
)
from scoreline.operations.report.score import prevalence_of
from scoreline.schemas.gate import Check, GateRequest


@dataclass(frozen=True)
class Plan:
    check: Check
    estimand: Estimand
    # On the candidate's value, on candidate - incumbent, or on the widest gap between slices.
    bound: Bound
    # The candidate, and the incumbent if there is one.
    models: list[Rows]


def plan_check(request: GateRequest, dataset: Dataset, check: Check, loc: Loc) -> Plan:
    if request.normalize_labels is not False and check.label is not None:
        check = check.model_copy(update={"label": spelt_as_in(check.label, dataset.labels) or check.label})
    _check_references(dataset, check, loc)
    metric = _metric(dataset, check, (*loc, "metric"))
    at = None if check.at is None else choose_constraint(check.at, (*loc, "at"))
    estimand = Estimand(
        metric, dataset.options, request.confidence_level, request.seed, prevalence_of(request), at
    )
    if difference_resamples(estimand) if check.compares else estimate_resamples(estimand):
        estimand = replace(estimand, resamples=resamples_for(metric, request))
    models = [model.rows for model in dataset.models]
    if check.label is not None and dataset.task != "binary":
        models = [rows.of_class(dataset.labels.index(check.label)) for rows in models]
    return Plan(check, estimand, _bound(check, metric, loc), models)


def _metric(dataset: Dataset, check: Check, loc: Loc) -> Metric:
    if check.at is not None:
        return choose_objective(check.metric, loc)
    task = dataset.task if check.label is None else "binary"
    allowed = [
        m for m in metrics_of(task) if m.interval and not (check.compares and m.direction == "neutral")
    ]
    role = f"a {task} metric that this kind of check can judge"
    role += "" if task == "binary" else " (for a metric of one class, add `label`)"
    return choose(check.metric, allowed, loc, role)


def _bound(check: Check, metric: Metric, loc: Loc) -> Bound:
    if check.kind is None:
        return bound_of(check, metric, loc)
    if getattr(check, check.kind) >= metric.high - metric.low:
        message = f"`{metric.name}` never differs by this much. Write 2 points as 0.02."
        raise InputError((*loc, check.kind), message)
    return Bound(metric, *check.limits(metric.direction == "higher"))


def _check_references(dataset: Dataset, check: Check, loc: Loc) -> None:
    if check.compares and len(dataset.models) < 2:
        message = f"`{check.kind}` is measured from the `incumbent`. Give one, or use `min` or `max`."
        raise InputError((*loc, str(check.kind)), message, "missing")
    if check.by is not None and check.by not in dataset.groups:
        message = f"{quote(check.by)} is not among the `groups`, which are: {listing(dataset.groups)}."
        raise InputError((*loc, "by"), message)
    classes = dataset.labels[1:] if dataset.task == "binary" else dataset.labels
    if check.label is not None and check.label not in classes:
        message = (
            f"{quote(check.label)} is not a class that can be checked. Use one of: {listing(classes, 20)}."
        )
        raise InputError((*loc, "label"), message + spelling_advice(check.label, classes), "unknown_label")
    if check.at is None:
        return
    if dataset.task != "binary" and check.label is None:
        raise InputError(
            (*loc, "label"), "`at` cuts the scores of one class. Name it with `label`.", "missing"
        )
    require_scores(dataset.models if check.compares else dataset.models[:1], (*loc, "at"))
