"""May this model ship?"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from scoreline.core.accumulators import ClassesAccumulator
from scoreline.core.arrays import cached_property
from scoreline.core.diagnosis import Search
from scoreline.core.diagnosis.candidates import rows_in
from scoreline.core.diagnosis.suspects import suspects
from scoreline.core.inference.clusters import count_clusters
from scoreline.core.inference.estimates import Estimand, Estimate, Estimator, Gap, estimate, estimators
from scoreline.core.inference.exact import shared_level
from scoreline.core.inference.padded import ConfidenceInterval, Padded, z_for
from scoreline.core.metrics import CATALOG, Metric, metrics_of
from scoreline.core.metrics.reasons import NO_THRESHOLD
from scoreline.core.precision import shortest_threshold
from scoreline.core.rows import Rows
from scoreline.core.thresholds import Bound
from scoreline.data.dataset import Dataset
from scoreline.data.spellings import spelling_advice, spelt_as_in
from scoreline.errors import InputError, Loc, listing, quote
from scoreline.operations import decisions
from scoreline.operations.decisions import Verdict
from scoreline.operations.gate.answer import (
    WORST_FIRST,
    Check,
    CheckResult,
    GateAnswer,
    GateRequest,
    document,
    schemas_for,
)
from scoreline.operations.operation import Operation
from scoreline.operations.search import Condition, SliceSpace, find_changes, in_words
from scoreline.progress import tracked
from scoreline.render import words
from scoreline.render.measures import interval_of
from scoreline.schemas.reports import Notice, without_repeats
from scoreline.settings import Limits
from scoreline.tasks import warnings as warn
from scoreline.tasks.loading import load_dataset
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
# No check is followed beyond this many times the rows. There, only the sampling error is left of a margin.
_LARGEST_FACTOR = 2.0**40
_IDENTICAL = ConfidenceInterval(0.0, 0.0, "identical")


@dataclass(frozen=True)
class Plan:
    """A check in the core's terms."""

    index: int
    check: Check
    estimand: Estimand
    # On the candidate's value, on candidate - incumbent, or on the widest gap between slices.
    bound: Bound
    # The candidate, and the incumbent if there is one.
    models: list[Rows]

    @property
    def reads_predictions(self) -> bool:
        """Whether it judges the models' own predictions, and not their scores alone."""
        return self.check.at is None and self.estimand.metric.needs == "matrix"


def gate(task: AnyTask, dataset: Dataset, request: GateRequest, limits: Limits) -> GateAnswer:
    plans = [_plan(task, request, dataset, index) for index in range(len(request.checks))]
    judge, space, results = _Judge(task, dataset, request.checks), SliceSpace(dataset), []
    for plan in tracked(plans, "checks", len(plans)):
        own = list(judge.results(plan))
        if plan.check.search and (failure := judge.failing_slice(plan, space)):
            own = [failure, *own] if plan.check.is_sliced else [failure]
        elif plan.check.search and all(row["verdict"] == "pass" for row in own):
            own[0]["message"] += " The search did not show any slice to be worse by more than that."
        results += own
    models, extent = [model.rows for model in dataset.models], decisions.extent_of(dataset)
    searched = [*task.diagnosed_metrics, *(check.metric for check in request.checks if check.label is None)]
    warnings = dataset.warnings + space.warnings * (len(models) > 1) + warn.about_clusters(extent["clusters"])
    warnings += task.about_truth(dataset) + judge.warnings
    return {
        "verdict": min((row["verdict"] for row in results), key=WORST_FIRST.index),
        "checks": results,
        **find_changes(dataset, request, space, models, searched),
        **extent,
        "warnings": without_repeats(warnings),
    }


def _plan(task: AnyTask, request: GateRequest, dataset: Dataset, index: int) -> Plan:
    check, loc = request.checks[index], ("checks", index)
    if request.normalize_labels is not False and check.label is not None:
        check = check.model_copy(update={"label": spelt_as_in(check.label, dataset.labels) or check.label})
    _check_references(task, dataset, check, loc)
    metric = _metric(task, check, (*loc, "metric"))
    at = None if check.at is None else decisions.choose_constraint(check.at, (*loc, "at"))
    models = [model.rows for model in dataset.models]
    if check.label is not None and task.accumulator.HAS_CLASSES:
        models = [rows.of_class(dataset.labels.index(check.label)) for rows in models]
    estimand = decisions.estimand_for(metric, at, request, dataset, models[0])
    if check.kind and getattr(check, check.kind) >= metric.high - metric.low:
        message = f"`{metric.name}` never differs by this much. Write 2 points as 0.02."
        raise InputError((*loc, check.kind), message)
    bound = Bound(metric, *check.limits) if check.kind else decisions.bound_of(check, metric, loc)
    plan = Plan(index, check, estimand, bound, models)
    if check.search and plan.reads_predictions and not all(rows.has_predictions for rows in models):
        message = "`search` needs predictions, and the scores are not all between 0 and 1. Give `threshold`."
        raise InputError((*loc, "search"), message, "missing")
    return plan


def _metric(task: AnyTask, check: Check, loc: Loc) -> Metric:
    if check.at is not None:
        return decisions.choose_objective(check.metric, loc)
    name, known, hint = task.name, task.metrics, ""
    if task.accumulator.HAS_CLASSES and check.label is None:
        hint = " (for a metric of one class, add `label`)"
    elif task.accumulator.HAS_CLASSES:
        name, known = "binary", metrics_of("binary")
    allowed = [m for m in known if m.interval and not (check.compares and m.direction == "neutral")]
    return decisions.choose(
        check.metric, allowed, loc, f"a {name} metric that this kind of check can judge{hint}"
    )


def _check_references(task: AnyTask, dataset: Dataset, check: Check, loc: Loc) -> None:
    if check.compares and len(dataset.models) < 2:
        message = f"`{check.kind}` is measured from the `incumbent`. Give one, or use `min` or `max`."
        raise InputError((*loc, str(check.kind)), message, "missing")
    if check.search and not (dataset.groups or dataset.columns.under("features")):
        raise InputError((*loc, "search"), "`search` has no columns. Give `groups` or `features`.", "missing")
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
    decisions.require_scores(dataset.models if check.compares else dataset.models[:1], (*loc, "at"))


class _Judge:
    """Gives the results of a gate's checks, and gathers their warnings."""

    def __init__(self, task: AnyTask, dataset: Dataset, checks: list[Check]) -> None:
        self._task, self._dataset = task, dataset
        self._searches = sum(check.search for check in checks)
        # Each slice of a check counts as one.
        self._checks = sum(
            len(dataset.groups[c.by].present) if c.by is not None and c.is_sliced else 1 for c in checks
        )
        self.warnings: list[Notice] = []

    def results(self, plan: Plan) -> Iterator[CheckResult]:
        if plan.check.by is None:
            yield self._judge(plan, None, plan.models)
            return
        slices = dict(self._dataset.slices(plan.check.by))
        models, are_clusters = zip(*(rows.for_slices(slices.values()) for rows in plan.models), strict=True)
        self.warnings += warn.about_slicing_by_cluster(plan.check.by, are_clusters[0])
        if plan.check.is_sliced:
            for group, members in tracked(slices.items(), "slices", len(slices)):
                yield self._judge(plan, group, [rows.take(members) for rows in models])
        else:
            yield self._judge_gap(plan, {group: models[0].take(members) for group, members in slices.items()})

    def _judge(self, plan: Plan, group: str | None, models: list[Rows]) -> CheckResult:
        if not plan.check.compares:
            measured = [estimators(plan.estimand, [rows])[0] for rows in models]
            judged = estimate(measured[:1])
        elif self._same_predictions if plan.reads_predictions else self._same_scores:
            measured = 2 * estimators(plan.estimand, models[:1])
            unpredicted = measured[0].undefined == NO_THRESHOLD.code
            judged = estimate(measured) if unpredicted else Estimate(0.0, interval=_IDENTICAL)
        else:
            measured = estimators(plan.estimand, models)
            judged = estimate(measured)
        candidate, incumbent = measured[0], measured[1].value if len(measured) > 1 else None
        row = self._row(plan, judged, models[0])
        row |= {"group": group, "candidate": candidate.value, "incumbent": incumbent}
        if candidate.value is not None and incumbent is not None:
            row["difference"] = candidate.value - incumbent
        if (threshold := candidate.threshold) is not None:
            row["threshold"] = threshold
            row["shortest_threshold"] = shortest_threshold(threshold, models[0].given_scores)
        self._warn_of_classes(plan, group, candidate)
        return row | {"message": _explain(row, plan, self._checks, models[0])}

    def failing_slice(self, plan: Plan, space: SliceSpace) -> CheckResult | None:
        """The result of the first suspect that is shown to be worse by more than the margin, if any is."""
        check, estimand, models = plan.check, plan.estimand, plan.models
        if (candidates := space.candidates(1, len(models))) is None:
            return None
        metric, level, margin = estimand.metric, estimand.level, check.margin or 0
        if metric.paired and metric.split_at(estimand.prevalence) and not estimand.at:
            search = Search(models, [metric], candidates, estimand.options, level, self._searches, margin)
            # The sign test has already allowed for the number of slices.
            places, tests = [found.where for found in search.proven(1)], search.tests
        else:
            places, tried = suspects(estimand, models, candidates, margin)
            tests = max(tried, 1) * self._searches
            level = max(shared_level(2 * level - 1, tests), level)
        for where in tracked(places, "slices", len(places)):
            members = np.flatnonzero(rows_in(where, candidates.codes))
            if _fails(plan, sliced := [rows.take(members) for rows in models], level):
                return self._failure(plan, space.conditions(where), sliced, tests)
        return None

    def _failure(self, plan: Plan, where: list[Condition], models: list[Rows], tests: int) -> CheckResult:
        check = plan.check.model_copy(update={"by": None})
        row = self._judge(replace(plan, check=check), None, models)
        new, old = (words.number(estimators(plan.estimand, [rows])[0].value) for rows in plan.models)
        message = (
            f"Over all rows, the {check.measure} is {new} against the incumbent's {old}. "
            f"Where {in_words(where)}, it is {_finding(row, plan)}, but it must be {check.requirement}. "
            f"That is unlikely to be chance, even after {words.counted(tests, 'test')}."
        )
        return row | {"verdict": "fail", "rows_needed": None, "where": where, "message": message}

    def _judge_gap(self, plan: Plan, slices: dict[str | None, Rows]) -> CheckResult:
        models = [estimators(plan.estimand, [rows])[0] for rows in slices.values()]
        found = dict(zip(slices, (estimate([model]) for model in models), strict=True))
        # Every slice needs an interval, or it could hide the widest gap.
        lacking = [group for group, each in found.items() if each.undefined]
        if lacking or len(found) < 2:
            reason = "one_slice" if len(found) < 2 else found[lacking[0]].undefined
            row = self._row(plan, Estimate(None, reason), plan.models[0])
            row["group"] = lacking[0] if lacking else None
        else:
            padded = Padded.join([each.padded for each in found.values() if each.padded])
            gap, (lowest, highest) = Gap(plan.estimand, padded), decisions.extremes(slices, padded)
            row = self._row(plan, gap, plan.models[0])
            row |= {"candidate": gap.value, "lowest": lowest, "highest": highest}
        for group, model in zip(slices, models, strict=True):
            self._warn_of_classes(plan, group, model)
        return row | {"message": _explain(row, plan, self._checks, next(iter(slices.values())))}

    def _row(self, plan: Plan, judged: Estimate | Gap, rows: Rows) -> CheckResult:
        """What every kind of check fills in the same way. `rows` are the candidate's."""
        level, fail_level = plan.estimand.level, shared_level(plan.estimand.level, self._checks)
        low, high, method = judged.interval or (None, None, None)
        verdict = _verdict_on(judged, plan.bound, fail_level)
        factor = (
            _factor_to_settle(judged, plan.bound, level, fail_level) if verdict == "inconclusive" else None
        )
        threshold = None if plan.check.at else self._dataset.models[0].threshold
        return {
            "check": plan.index,
            "metric": plan.check.metric,
            "by": plan.check.by,
            "group": None,
            "where": None,
            "label": plan.check.label,
            "threshold": threshold,
            "shortest_threshold": threshold,
            "candidate": None,
            "incumbent": None,
            "baseline": self._baseline(plan, rows),
            "difference": None,
            "lowest": None,
            "highest": None,
            "ci_low": low,
            "ci_high": high,
            "method": method,
            "undefined": judged.undefined,
            "verdict": verdict,
            "rows_needed": decisions.rows_for(factor, self._dataset),
            "message": "",
        }

    def _baseline(self, plan: Plan, rows: Rows) -> float | None:
        known = self._task.metrics if plan.check.label is None else CATALOG.values()
        metric = next((each for each in known if each.name == f"baseline_{plan.check.metric}"), None)
        return estimators(replace(plan.estimand, metric=metric, at=None), [rows])[0].value if metric else None

    @cached_property
    def _same_scores(self) -> bool:
        """Two models that differ at all give other scores somewhere. Equal labels can be luck."""
        ours, theirs = (model.rows.scores for model in self._dataset.models)
        if ours is None or theirs is None:
            return False
        if not np.array_equal(ours[:1], theirs[:1]) or not np.array_equal(ours, theirs):
            return False
        return not (np.isin(ours, (0, 1)).all() or np.isin(ours, (-1, 1)).all())

    @cached_property
    def _same_predictions(self) -> bool:
        ours, theirs = self._dataset.models
        alike = self._same_scores and ours.threshold == theirs.threshold
        return alike and np.array_equal(ours.rows.predicted, theirs.rows.predicted)

    def _warn_of_classes(self, plan: Plan, group: str | None, model: Estimator) -> None:
        """A macro average can pass while saying nothing of a class that the rows lack."""
        if plan.estimand.metric.macro and isinstance(model.sample.counts, ClassesAccumulator):
            where = (
                "" if plan.check.by is None else f" This is where {quote(plan.check.by)} is {quote(group)}."
            )
            labels = [label or "" for label in self._dataset.labels]
            for warning in warn.about_classes_left_out(model.sample.counts, labels):
                self.warnings.append({**warning, "message": warning["message"] + where})


def _verdict_on(judged: Estimate | Gap, bound: Bound, fail_level: float) -> Verdict:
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


def _fails(plan: Plan, models: list[Rows], level: float) -> bool:
    """Whether the difference on these rows is beyond the margin at this level."""
    new, old = (estimators(plan.estimand, [rows])[0].value for rows in models)
    # The values alone clear most slices, at a fraction of the cost.
    if new is None or old is None or plan.bound.holds(np.array(new - old)):
        return False
    return _verdict_on(estimate(estimators(plan.estimand, models)), plan.bound, level) == "fail"


def _is_beyond(bound: Bound, low: float, high: float) -> bool:
    return (bound.low is not None and high < bound.low) or (bound.high is not None and low > bound.high)


def _factor_to_settle(judged: Estimate | Gap, bound: Bound, level: float, fail_level: float) -> float | None:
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


def _explain(row: CheckResult, plan: Plan, checks: int, rows: Rows) -> str:
    """`checks` is the number of checks and slices in the gate, and `rows` are those that were judged."""
    subject, goal = plan.check.subject(row["group"]), plan.check.requirement
    if row["method"] == "identical":
        found = f"Both models give the same scores, so the {subject} is unchanged"
    elif (reason := row["undefined"]) is not None:
        return f"The {subject} cannot be judged. {_why_not(reason, row, plan.check)}"
    else:
        found = f"The {subject} is {_finding(row, plan)}"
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
    if (interval := interval_of(row)) and _is_beyond(plan.bound, *interval):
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


def _why_not(reason: str, row: CheckResult, check: Check) -> str:
    why = _NO_INTERVAL.get(reason) or f"{words.reason(reason)} Give rows on which it can be measured."
    if reason == "zero_probability_for_true_class":
        model = "candidate" if row["candidate"] is None else "incumbent"
        why = (
            f"The loss is infinite, because the {model} gives a row's true class a probability of 0. "
            "Keep the probabilities off 0 and 1, or check `brier` instead."
        )
    if check.max_gap is not None and reason != "one_slice":
        return f"Where {words.label(row['by'])} is {quote(row['group'])}, {words.uncapitalized(why)}"
    return why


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
