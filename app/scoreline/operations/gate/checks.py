"""One check of a gate: how it is put into the core's terms, its verdict, and the sentence for it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from scoreline.core.inference.clusters import count_clusters
from scoreline.core.inference.estimates import Estimand, Estimate, estimate, estimators
from scoreline.core.inference.exact import shared_level
from scoreline.core.inference.gaps import Gap
from scoreline.core.inference.padded import z_for
from scoreline.core.metrics import Metric, metrics_of
from scoreline.core.rows import Rows
from scoreline.core.thresholds import Bound
from scoreline.data.dataset import Dataset
from scoreline.data.spellings import spelling_advice, spelt_as_in
from scoreline.errors import InputError, Loc, listing, quote
from scoreline.operations.changes import is_paired, rows_of, searched_metrics
from scoreline.operations.decisions import (
    Verdict,
    bound_of,
    choose,
    choose_constraint,
    choose_objective,
    require_scores,
    resamples_for,
)
from scoreline.operations.gate.document import Judged, measure_of, requirement_of
from scoreline.operations.gate.schemas import Check, CheckResult, GateRequest
from scoreline.operations.search import Condition, SliceSpace, in_words
from scoreline.render import words
from scoreline.tasks.reporting import prevalence_of
from scoreline.tasks.task import AnyTask

# For the other reasons, the catalog's explanation is enough.
_NO_INTERVAL = {
    "no_scores": "It needs scores. Give `y_score`.",
    "no_feasible_threshold": "No threshold keeps the limit. Loosen it, or add rows of both classes.",
    "undefined_in_resamples": "It has no value in over 2.5% of the resamples. Add rows.",
    "too_few_resamples": "There are too few resamples. Raise `bootstrap`.",
    "one_slice": "There is only one slice. Add rows of another.",
    "one_cluster": "All rows belong to one cluster. Add rows from other clusters.",
    "too_few_rows": "Its interval needs two rows of each class. Add rows.",
    "no_threshold": "Scores that are not all between 0 and 1 have no default threshold. "
    "Give `threshold`, or `at`.",
}
# `rows_needed` is the size at which this proportion of batches would settle the check.
_POWER = 0.8
# The most regressed slices on which a search judges a metric that is no proportion of rows.
_SLICES_JUDGED = 20
# No check is followed beyond this many times the rows. There, only the sampling error is left of a margin.
_LARGEST_FACTOR = 2.0**40


@dataclass(frozen=True)
class Plan:
    check: Check
    estimand: Estimand
    # On the candidate's value, on candidate - incumbent, or on the widest gap between slices.
    bound: Bound
    # The candidate, and the incumbent if there is one.
    models: list[Rows]


def plan_check(task: AnyTask, request: GateRequest, dataset: Dataset, check: Check, loc: Loc) -> Plan:
    if request.normalize_labels is not False and check.label is not None:
        check = check.model_copy(update={"label": spelt_as_in(check.label, dataset.labels) or check.label})
    _check_references(task, dataset, check, loc)
    metric = _metric(task, check, (*loc, "metric"))
    at = None if check.at is None else choose_constraint(check.at, (*loc, "at"))
    estimand = Estimand(
        metric, dataset.options, request.confidence_level, request.seed, prevalence_of(request), at
    )
    models = [model.rows for model in dataset.models]
    if check.label is not None and task.accumulator.HAS_CLASSES:
        models = [rows.of_class(dataset.labels.index(check.label)) for rows in models]
    if estimand.is_resampled(models[0].target_type):
        estimand = replace(estimand, resamples=resamples_for(metric, request))
    return Plan(check, estimand, _bound(check, metric, loc), models)


def _metric(task: AnyTask, check: Check, loc: Loc) -> Metric:
    if check.at is not None:
        return choose_objective(check.metric, loc)
    has_classes = task.accumulator.HAS_CLASSES
    name, known = (
        ("binary", metrics_of("binary"))
        if has_classes and check.label is not None
        else (task.name, task.metrics)
    )
    allowed = [m for m in known if m.interval and not (check.compares and m.direction == "neutral")]
    role = f"a {name} metric that this kind of check can judge"
    role += " (for a metric of one class, add `label`)" if has_classes and check.label is None else ""
    return choose(check.metric, allowed, loc, role)


def _bound(check: Check, metric: Metric, loc: Loc) -> Bound:
    if check.kind is None:
        return bound_of(check, metric, loc)
    if getattr(check, check.kind) >= metric.high - metric.low:
        message = f"`{metric.name}` never differs by this much. Write 2 points as 0.02."
        raise InputError((*loc, check.kind), message)
    return Bound(metric, *check.limits(metric.direction == "higher"))


def _check_references(task: AnyTask, dataset: Dataset, check: Check, loc: Loc) -> None:
    if check.compares and len(dataset.models) < 2:
        message = f"`{check.kind}` is measured from the `incumbent`. Give one, or use `min` or `max`."
        raise InputError((*loc, str(check.kind)), message, "missing")
    if check.search and not (dataset.groups or dataset.columns.under("features")):
        raise InputError((*loc, "search"), "`search` has no columns. Give `groups` or `features`.", "missing")
    if check.search and check.at is None and not all(model.rows.has_predictions for model in dataset.models):
        message = "`search` needs predictions, and the scores are not all between 0 and 1. Give `threshold`."
        raise InputError((*loc, "search"), message, "missing")
    if check.by is not None and check.by not in dataset.groups:
        message = f"{quote(check.by)} is not among the `groups`, which are: {listing(dataset.groups)}."
        raise InputError((*loc, "by"), message)
    classes = dataset.labels if task.accumulator.HAS_CLASSES else dataset.labels[1:]
    if check.label is not None and check.label not in classes:
        message = (
            f"{quote(check.label)} is not a class that can be checked. Use one of: {listing(classes, 20)}."
        )
        raise InputError((*loc, "label"), message + spelling_advice(check.label, classes), "unknown_label")
    if check.at is None:
        return
    if task.accumulator.HAS_CLASSES and check.label is None:
        raise InputError(
            (*loc, "label"), "`at` chooses a threshold for one class. Name it with `label`.", "missing"
        )
    require_scores(dataset.models if check.compares else dataset.models[:1], (*loc, "at"))


def verdict_on(judged: Estimate | Gap, bound: Bound, fail_level: float) -> Verdict:
    """A gate passes only if all its checks do, so a pass needs no correction for their number.

    But one failed check fails the gate, so a fail must hold at the stricter `fail_level`.
    """
    if judged.interval is None:
        return "inconclusive"
    low, high, method = judged.interval
    if bound.holds(np.array([low, high])).all():
        return "pass"
    if _is_beyond(bound, low, high) and (
        method == "identical" or _is_beyond(bound, *judged.limits(fail_level))
    ):
        return "fail"
    return "inconclusive"


def failing_slice(
    task: AnyTask, request: GateRequest, plan: Plan, space: SliceSpace, searches: int
) -> tuple[list[Condition], str] | None:
    """The slice that is most surely worse by more than the margin, and the sentence that says so."""
    estimand, models, margin = plan.estimand, plan.models, plan.check.margin or 0.0
    if estimand.at is not None:
        thresholds = [estimators(estimand, [rows])[0].threshold for rows in models]
        models = [
            rows if at is None else rows.cut_at(at) for rows, at in zip(models, thresholds, strict=True)
        ]
    # Any other metric is no sum over rows. It is judged on the slices in which the usual metrics regressed.
    direct = estimand.at is None and is_paired(estimand.metric, request)
    usual = task.diagnosed_metrics if plan.check.label is None else ("recall", "specificity")
    metrics = [estimand.metric] if direct else searched_metrics(usual, request)
    if (search := space.search(models, metrics, estimand.level, searches, margin * direct)) is None:
        return None
    for found in search.proven(1 if direct else _SLICES_JUDGED):
        new, old = both = estimators(estimand, [rows.take(rows_of(found, space)) for rows in plan.models])
        level = shared_level(2 * estimand.level - 1, search.tests)
        if direct or verdict_on(estimate(both), plan.bound, max(level, estimand.level)) == "fail":
            where = space.conditions(found)
            return where, (
                f"Where {in_words(where)}, the {measure_of(plan.check)} is {new.value:.4g} against the "
                f"incumbent's {old.value:.4g}, but it must be {requirement_of(plan.check)}. That is unlikely "
                f"to be chance, even with {search.tests:,} slices tried."
            )
    return None


def _is_beyond(bound: Bound, low: float, high: float) -> bool:
    return (bound.low is not None and high < bound.low) or (bound.high is not None and low > bound.high)


def factor_to_settle(judged: Estimate | Gap, bound: Bound, level: float, fail_level: float) -> float | None:
    """How many times the rows would likely settle the check, if the measured value were the true one.

    A new batch's value scatters around this one, so the confidence limit must clear the bound by a further
    0.84 standard errors. The result is None if the value is on the bound, so that no number of rows would do.
    """
    if (value := judged.value) is None or judged.interval is None:
        return None
    low = -math.inf if bound.low is None else bound.low
    high = math.inf if bound.high is None else bound.high
    error = np.ptp(judged.limits(level, _LARGEST_FACTOR)) * math.sqrt(_LARGEST_FACTOR) / 2 / z_for(level)

    def settles(factor: float) -> bool:
        luck = z_for(2 * _POWER - 1) * error / math.sqrt(factor) * np.array([-1, 1])
        if low <= value <= high:
            lower, upper = judged.limits(level, factor) + luck
            return bool(low <= lower and upper <= high)
        return _is_beyond(bound, *judged.limits(fail_level, factor) + luck)

    too_few, enough = 1.0, _LARGEST_FACTOR
    if min(abs(value - low), abs(value - high)) < 1e-12 or not settles(enough):
        return None
    while enough > 1.002 * too_few:
        middle = math.sqrt(too_few * enough)
        too_few, enough = (too_few, middle) if settles(middle) else (middle, enough)
    return enough


def explain(row: CheckResult, plan: Plan, checks: int, rows: Rows) -> str:
    """`checks` is the number of checks and slices in the gate, and `rows` are those that were judged."""
    judged, goal = Judged(row, plan.check), requirement_of(plan.check)
    if row["method"] == "identical":
        found = f"Both models give the same scores, so the {judged.subject} is unchanged"
    elif (reason := row["undefined"]) is not None:
        return f"The {judged.subject} cannot be judged. {_why_not(reason, judged)}"
    else:
        found = f"The {judged.subject} is {_finding(row, plan)}"
    if row["verdict"] == "pass":
        return f"{found}, so it is {goal}, as required."
    if row["verdict"] == "fail":
        return f"{found}, but it must be {goal}. Improve the model before it ships."
    advice = "It is so near the limit that more rows would not help."
    if row["rows_needed"] is not None:
        whole = plan.models[0]
        clusters = None if rows.cluster is None else count_clusters(whole)
        needed = words.size_needed(row["rows_needed"], int(whole.repeats.sum()), clusters)
        labelled = "" if whole.labelled is None else ", with the same proportion labelled,"
        advice = f"A total of about {needed}{labelled} would likely settle it."
    if judged.interval and _is_beyond(plan.bound, *judged.interval):
        return f"{found} and must be {goal}, but among {checks:,} checks, chance could explain that. {advice}"
    return f"{found}, which does not settle whether it is {goal}. {advice}"


def _finding(row: CheckResult, plan: Plan) -> str:
    value = f"{row['candidate']:.4g}"
    span = f"{words.level(plan.estimand.level)} interval {row['ci_low']:.4g} to {row['ci_high']:.4g}"
    if plan.check.compares:
        value += f" against the incumbent's {row['incumbent']:.4g}"
        span = f"difference {row['difference']:+.4g}, {span}"
    ends = [f"{end['value']:.4g} for {quote(end['group'])}" for end in (row["lowest"], row["highest"]) if end]
    return f"{value} ({span}; from {' to '.join(ends)})" if ends else f"{value} ({span})"


def _why_not(reason: str, judged: Judged) -> str:
    row = judged.row
    why = _NO_INTERVAL.get(reason) or f"{words.reason(reason)} Give rows on which it can be measured."
    if reason == "zero_probability_for_true_class":
        model = "candidate" if row["candidate"] is None else "incumbent"
        why = (
            f"The loss is infinite, because the {model} gives a row's true class a probability of 0. "
            "Keep the probabilities off 0 and 1, or check `brier` instead."
        )
    if judged.check.max_gap is not None and reason != "one_slice":
        return f"Where {words.label(row['by'])} is {quote(row['group'])}, {words.uncapitalized(why)}"
    return why
