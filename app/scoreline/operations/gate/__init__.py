"""May this model ship?"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from scoreline.core.accumulators import ClassesAccumulator
from scoreline.core.arrays import cached_property
from scoreline.core.inference.clusters import count_clusters
from scoreline.core.inference.estimates import Estimand, Estimate, Estimator, estimate, estimators
from scoreline.core.inference.exact import shared_level
from scoreline.core.inference.gaps import Gap
from scoreline.core.inference.padded import ConfidenceInterval, z_for
from scoreline.core.metrics import CATALOG, Metric, metrics_of
from scoreline.core.metrics.reasons import NO_THRESHOLD
from scoreline.core.precision import shortest_threshold
from scoreline.core.rows import Rows
from scoreline.core.thresholds import Bound
from scoreline.data.dataset import Dataset, Predictions
from scoreline.data.spellings import spelling_advice, spelt_as_in
from scoreline.errors import InputError, Loc, listing, quote
from scoreline.operations.decisions import (
    Verdict,
    bound_of,
    choose,
    choose_constraint,
    choose_objective,
    extent_of,
    require_scores,
    resamples_for,
    rows_for,
)
from scoreline.operations.gate.answer import (
    Check,
    CheckResult,
    GateAnswer,
    GateRequest,
    Judged,
    SliceValue,
    document,
    measure_of,
    requirement_of,
    schemas_for,
)
from scoreline.operations.operation import Operation
from scoreline.operations.search import (
    Condition,
    SliceSpace,
    find_changes,
    in_words,
    is_paired,
    rows_of,
    searched_metrics,
)
from scoreline.progress import tracked
from scoreline.render import words
from scoreline.schemas.reports import Notice
from scoreline.settings import Limits
from scoreline.tasks import warnings as warn
from scoreline.tasks.loading import load_dataset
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


_WORST_FIRST: list[Verdict] = ["fail", "inconclusive", "pass"]
_IDENTICAL = ConfidenceInterval(0.0, 0.0, "identical")


def gate(task: AnyTask, dataset: Dataset, request: GateRequest, limits: Limits) -> GateAnswer:
    plans = [
        plan_check(task, request, dataset, check, ("checks", i)) for i, check in enumerate(request.checks)
    ]
    judge = _Judge(task, dataset, sum(_count_results(plan, dataset) for plan in plans))
    rows = [
        row
        for index, plan in enumerate(tracked(plans, "checks", len(plans)))
        for row in judge.run(index, plan)
    ]
    space, models = SliceSpace(dataset), [model.rows for model in dataset.models]
    searching = [index for index, plan in enumerate(plans) if plan.check.search]
    for index in searching:
        if failure := failing_slice(task, request, plans[index], space, len(searching)):
            if plans[index].check.by is not None:
                whole = replace(plans[index], check=plans[index].check.model_copy(update={"by": None}))
                rows = sorted([*judge.run(index, whole), *rows], key=lambda row: row["check"])
            row = next(row for row in rows if row["check"] == index)
            row["verdict"], row["rows_needed"], (row["where"], row["message"]) = "fail", None, failure
    asked = [check.metric for check in request.checks if check.label is None]
    extent = extent_of(dataset)
    warnings = dataset.warnings + space.warnings * (len(models) > 1) + warn.about_clusters(extent["clusters"])
    warnings += task.about_truth(dataset)
    return {
        "verdict": min((row["verdict"] for row in rows), key=_WORST_FIRST.index),
        "checks": rows,
        **find_changes(task, dataset, request, space, models, asked),
        **extent,
        "warnings": list({warning["message"]: warning for warning in warnings + judge.warnings}.values()),
    }


def _count_results(plan: Plan, dataset: Dataset) -> int:
    by = plan.check.by
    return 1 if by is None or plan.check.max_gap is not None else len(dataset.groups[by].present)


class _Judge:
    def __init__(self, task: AnyTask, dataset: Dataset, checks: int) -> None:
        """`checks` counts each slice of a check as one."""
        self._task, self._dataset, self._checks = task, dataset, checks
        self.warnings: list[Notice] = []

    @cached_property
    def _same_scores(self) -> bool:
        return _same_scores(*self._dataset.models)

    @cached_property
    def _same_predictions(self) -> bool:
        return self._same_scores and _same_predictions(*self._dataset.models)

    def run(self, index: int, plan: Plan) -> Iterator[CheckResult]:
        if plan.check.by is None:
            yield self._judge(index, plan, None, plan.models)
            return
        slices = dict(self._dataset.slices(plan.check.by))
        models, are_clusters = zip(*(rows.for_slices(slices.values()) for rows in plan.models), strict=True)
        self.warnings += warn.about_slicing_by_cluster(plan.check.by, are_clusters[0])
        if plan.check.max_gap is not None:
            yield self._judge_gap(
                index, plan, {group: models[0].take(rows) for group, rows in slices.items()}
            )
            return
        for group, members in tracked(slices.items(), "slices", len(slices)):
            yield self._judge(index, plan, group, [rows.take(members) for rows in models])

    def _judge(self, index: int, plan: Plan, group: str | None, models: list[Rows]) -> CheckResult:
        if not plan.check.compares:
            measured = [estimators(plan.estimand, [rows])[0] for rows in models]
            judged = estimate(measured[:1])
        elif self._same_predictions if _reads_predictions(plan) else self._same_scores:
            measured = 2 * estimators(plan.estimand, models[:1])
            unpredicted = measured[0].undefined == NO_THRESHOLD.code
            judged = estimate(measured) if unpredicted else Estimate(0.0, interval=_IDENTICAL)
        else:
            measured = estimators(plan.estimand, models)
            judged = estimate(measured)
        candidate, incumbent = measured[0], measured[1].value if len(measured) > 1 else None
        row = self._row(index, plan, judged)
        row["group"], row["candidate"], row["incumbent"] = group, candidate.value, incumbent
        if candidate.value is not None and incumbent is not None:
            row["difference"] = candidate.value - incumbent
        if plan.check.at is not None:
            threshold = row["threshold"] = candidate.threshold
            row["shortest_threshold"] = (
                None if threshold is None else shortest_threshold(threshold, models[0].given_scores)
            )
        row["baseline"] = _baseline(self._task, plan, models[0])
        row["message"] = explain(row, plan, self._checks, models[0])
        self._warn_of_classes(plan, group, candidate)
        return row

    def _judge_gap(self, index: int, plan: Plan, slices: dict[str | None, Rows]) -> CheckResult:
        gap = Gap(plan.estimand, list(slices.values()))
        gap.require_all()
        row, values = self._row(index, plan, gap), dict(zip(slices, gap.slices, strict=True))
        row["candidate"], row["baseline"] = gap.value, _baseline(self._task, plan, plan.models[0])
        if plan.check.at is not None:
            row["threshold"] = row["shortest_threshold"] = None
        if gap.value is None:
            row["group"] = next((group for group, each in values.items() if each.undefined), None)
        else:
            by_value: list[SliceValue] = [
                {"group": group, "value": each.value or 0.0} for group, each in values.items()
            ]
            by_value.sort(key=lambda each: each["value"])
            row["lowest"], row["highest"] = by_value[0], by_value[-1]
        row["message"] = explain(row, plan, self._checks, next(iter(slices.values())))
        for group, model in zip(slices, gap.models, strict=True):
            self._warn_of_classes(plan, group, model)
        return row

    def _row(self, index: int, plan: Plan, judged: Estimate | Gap) -> CheckResult:
        level, fail_level = plan.estimand.level, shared_level(plan.estimand.level, self._checks)
        interval, verdict = judged.interval, verdict_on(judged, plan.bound, fail_level)
        factor = (
            factor_to_settle(judged, plan.bound, level, fail_level) if verdict == "inconclusive" else None
        )
        return {
            "check": index,
            "metric": plan.check.metric,
            "by": plan.check.by,
            "group": None,
            "where": None,
            "label": plan.check.label,
            "threshold": self._dataset.models[0].threshold,
            "shortest_threshold": self._dataset.models[0].threshold,
            "candidate": None,
            "incumbent": None,
            "baseline": None,
            "difference": None,
            "lowest": None,
            "highest": None,
            "ci_low": interval.low if interval else None,
            "ci_high": interval.high if interval else None,
            "method": interval.method if interval else None,
            "undefined": judged.undefined,
            "verdict": verdict,
            "rows_needed": rows_for(factor, self._dataset),
            "message": "",
        }

    def _warn_of_classes(self, plan: Plan, group: str | None, model: Estimator) -> None:
        """A macro average can pass while saying nothing of a class that the rows lack."""
        if plan.estimand.metric.macro and isinstance(model.sample.counts, ClassesAccumulator):
            where = (
                "" if plan.check.by is None else f" This is where {quote(plan.check.by)} is {quote(group)}."
            )
            labels = [label or "" for label in self._dataset.labels]
            for warning in warn.about_classes_left_out(model.sample.counts, labels):
                self.warnings.append({**warning, "message": warning["message"] + where})


def _baseline(task: AnyTask, plan: Plan, rows: Rows) -> float | None:
    known = task.metrics if plan.check.label is None else CATALOG.values()
    metric = next((each for each in known if each.name == f"baseline_{plan.check.metric}"), None)
    return estimators(replace(plan.estimand, metric=metric, at=None), [rows])[0].value if metric else None


def _reads_predictions(plan: Plan) -> bool:
    """Whether the check judges the models' own predictions, and not their scores alone."""
    return plan.check.at is None and plan.estimand.metric.needs == "matrix"


def _same_predictions(candidate: Predictions, incumbent: Predictions) -> bool:
    return candidate.threshold == incumbent.threshold and np.array_equal(
        candidate.rows.predicted, incumbent.rows.predicted
    )


def _same_scores(candidate: Predictions, incumbent: Predictions) -> bool:
    """Two models that differ at all give other scores somewhere. Equal labels can be luck."""
    ours, theirs = candidate.rows.scores, incumbent.rows.scores
    if ours is None or theirs is None:
        return False
    if not np.array_equal(ours[:1], theirs[:1]) or not np.array_equal(ours, theirs):
        return False
    return not (np.isin(ours, (0, 1)).all() or np.isin(ours, (-1, 1)).all())


GATE = Operation(
    "gate",
    "Decide whether a model may ship",
    "decisions",
    schemas_for,
    load_dataset,
    gate,
    example=lambda task: (
        task.example.truth
        | {"candidate": task.example.good, "incumbent": task.example.poor, "checks": [task.example.check]}
    ),
    document=document,
    verdict=lambda answer: answer["verdict"],
    blocks=True,
)
