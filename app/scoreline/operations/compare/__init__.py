"""Which of these models is better, beyond chance?"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, product

import numpy as np

from scoreline.core.accumulators import canonical
from scoreline.core.arrays import Array
from scoreline.core.inference import standard
from scoreline.core.inference.estimates import Estimand, Estimate, Estimator, estimate, estimators
from scoreline.core.inference.exact import holm
from scoreline.core.rows import Rows
from scoreline.core.slice_differences import in_all_slices
from scoreline.core.thresholds import Bound, cheapest_thresholds
from scoreline.data.dataset import Dataset, Predictions
from scoreline.errors import InputError, quote
from scoreline.operations import decisions
from scoreline.operations.compare.answer import (
    CompareRequest,
    Comparison,
    Pair,
    PairChanges,
    PairVerdict,
    SliceDifference,
    document,
    schemas_for,
)
from scoreline.operations.operation import Operation
from scoreline.operations.search import SliceSpace, find_changes
from scoreline.progress import tracked
from scoreline.render import words
from scoreline.settings import Limits
from scoreline.tasks.loading import load_dataset
from scoreline.tasks.reporting import FEWER_VALUES, check_report_size, prevalence_of, report_on
from scoreline.tasks.task import AnyTask
from scoreline.tasks.warnings import about_clusters, about_doubtful_intervals


def compare(task: AnyTask, dataset: Dataset, request: CompareRequest, limits: Limits) -> Comparison:
    names, at = _names(request), None
    if constraint := getattr(request, "at", None):
        decisions.require_scores(dataset.models, ("at",))
        at = decisions.choose_constraint(constraint, ("at",))
    elif dataset.options.has_costs:
        dataset = replace(dataset, models=[_at_cheapest(each, dataset, request) for each in dataset.models])
    estimands = _estimands(task, request, dataset, at)
    couples = list(combinations(range(len(names)), 2))
    check_report_size(request, dataset, limits)
    slices = sum(len(column.present) for column in dataset.groups.values())
    size = len(SliceDifference.__annotations__) * slices * len(couples) * len(estimands)
    limits.check("max_answer_values", size, (), FEWER_VALUES)

    # In its report and on slices, each model keeps the threshold that it has on all rows.
    tuned = next((estimand for estimand in estimands if estimand.at), None)
    models = [_at_best_threshold(model, tuned) for model in dataset.models]
    reports = [report_on(task, request, dataset, model) for model in models]

    pairs, doubtful, tested = [], [], list(product(estimands, couples))
    for estimand, (a, b) in tracked(tested, "pairs", len(tested)):
        first, second = estimators(estimand, [dataset.models[a].rows, dataset.models[b].rows])
        found = padded = estimate([first, second])
        if request.interval_method == "standard":
            found = standard.difference(padded, first, second, resampled=bool(request.bootstrap))
            doubtful += [estimand.metric.name] * _is_doubtful(found, padded)
        pairs.append(_pair(names[a], names[b], first, second, found))
    with_test = [pair for pair in pairs if pair["p_value"] is not None]
    for pair, adjusted in zip(with_test, holm([pair["p_value"] or 0.0 for pair in with_test]), strict=True):
        pair["p_adjusted"] = adjusted
    for pair, (estimand, _) in zip(pairs, tested, strict=True):
        pair["verdict"], pair["message"] = _judge(pair, estimand, len(with_test))

    space, changes = SliceSpace(replace(dataset, models=models)), list[PairChanges]()
    searched = [*task.diagnosed_metrics, *(estimand.metric.name for estimand in estimands)]
    for a, b in tracked(couples, "pairs", len(couples)):
        both = [models[a].rows, models[b].rows]
        changed = find_changes(dataset, request, space, both, searched, len(couples))
        by_slice = list(_slice_differences(dataset, estimands, both))
        changes.append({"a": names[a], "b": names[b], **changed, "slices": by_slice})
    extent = decisions.extent_of(dataset)
    warnings = dataset.warnings + space.warnings + about_clusters(extent["clusters"])
    return {
        "models": [{"name": name, "report": report} for name, report in zip(names, reports, strict=True)],
        "pairs": pairs,
        "changes": changes,
        **extent,
        "warnings": warnings + about_doubtful_intervals(doubtful),
    }


def _slice_differences(
    dataset: Dataset, estimands: list[Estimand], models: list[Rows]
) -> Iterator[SliceDifference]:
    estimands = [replace(estimand, at=None, cheapest=False) for estimand in estimands]
    for by, column in dataset.groups.items():
        slices = dict(dataset.slices(by))
        sliced = [rows.for_slices(slices.values())[0] for rows in models]
        codes = column.recode(list(slices)).astype(np.min_scalar_type(len(slices)))
        together = [in_all_slices(estimand, sliced, codes, len(slices)) for estimand in estimands]
        for place, (value, members) in enumerate(tracked(slices.items(), "slices", len(slices))):
            for estimand, found in zip(estimands, together, strict=True):
                numbers = _in_one_slice(estimand, sliced, members) if found is None else found[:, place]
                difference, low, high = (None if np.isnan(each) else float(each) for each in numbers)
                yield {
                    "by": by,
                    "value": value,
                    "metric": estimand.metric.name,
                    "difference": difference,
                    "ci_low": low,
                    "ci_high": high,
                }


def _in_one_slice(estimand: Estimand, models: list[Rows], members: Array) -> Array:
    found = estimate(estimators(estimand, [rows.take(members) for rows in models]))
    return np.array([found.value, *(found.interval or (None, None))[:2]], np.float64)


def _at_cheapest(model: Predictions, dataset: Dataset, request: CompareRequest) -> Predictions:
    """A model whose threshold the request leaves open gets its cheapest one."""
    if not model.open_threshold:
        return model
    thresholds = cheapest_thresholds(canonical(model.rows), dataset.options, prevalence_of(request))
    if thresholds is None:
        return model
    return replace(model, rows=replace(model.rows, tuned=True)).cut_at(*thresholds)


def _at_best_threshold(model: Predictions, tuned: Estimand | None) -> Predictions:
    threshold = None if tuned is None else estimators(tuned, [model.rows])[0].threshold
    return model if threshold is None else model.cut_at(threshold)


def _names(request: CompareRequest) -> list[str]:
    names = [f"model_{i + 1}" if model.name is None else model.name for i, model in enumerate(request.models)]
    for index, name in enumerate(names):
        if name in names[:index]:
            message = f"Two models are named {quote(name)}. Give each its own name."
            raise InputError(("models", index, "name"), message, "duplicate")
    return names


def _default_metrics(task: AnyTask, dataset: Dataset, at: Bound | None) -> list[str]:
    if dataset.options.has_costs:
        return ["cost"]
    if at is not None:
        # The side of the trade-off that the constraint leaves free.
        return ["specificity" if at.metric.name in ("recall", "fnr", "npv") else "recall"]
    if task.auc and not all(model.rows.has_predictions for model in dataset.models):
        return [task.auc]
    return decisions.usable(task.compared_metrics, dataset)


def _estimands(task: AnyTask, request: CompareRequest, dataset: Dataset, at: Bound | None) -> list[Estimand]:
    allowed = [metric for metric in task.metrics if metric.interval]
    role, estimands = f"a {dataset.task} metric that can be compared", []
    for index, name in enumerate(request.metrics or _default_metrics(task, dataset, at)):
        metric = decisions.choose(name, allowed, ("metrics", index), role)
        if own_at := at if metric.needs == "matrix" else None:
            decisions.choose_objective(name, ("metrics", index))
        cheapest = name == "cost" and any(model.rows.tuned for model in dataset.models)
        rows = dataset.models[0].rows
        estimands.append(decisions.estimand_for(metric, own_at, request, dataset, rows, cheapest))
    if at and not any(estimand.at for estimand in estimands):
        message = "No threshold changes these `metrics`. Add one such as recall, or drop `at`."
        raise InputError(("at",), message)
    return estimands


def _is_doubtful(found: Estimate, padded: Estimate) -> bool:
    if found.value is None or found.interval is None or padded.interval is None:
        return False
    return bool(
        standard.are_doubtful(found.value, np.array(found.interval[:2]), np.array(padded.interval[:2]))
    )


def _pair(a: str, b: str, first: Estimator, second: Estimator, found: Estimate) -> Pair:
    interval, paired = found.interval, found.test
    return {
        "a": a,
        "b": b,
        "metric": first.estimand.metric.name,
        "a_value": first.value,
        "b_value": second.value,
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


def _judge(pair: Pair, estimand: Estimand, tests: int) -> tuple[PairVerdict, str]:
    """Which model is better, and the sentence that says so."""
    a, b, subject = quote(pair["a"]), quote(pair["b"]), words.term(pair["metric"])
    if estimand.at is not None:
        subject += f" with {words.kept(estimand.at.metric.name, estimand.at.low, estimand.at.high)}"
    elif estimand.cheapest:
        subject += " at the cheapest thresholds"
    gap, adjusted, low, high = pair["difference"], pair["p_adjusted"], pair["ci_low"], pair["ci_high"]
    if gap is None or adjusted is None or low is None or high is None:
        why = words.reason(pair["undefined"] or "not_computable")
        return "no_clear_difference", f"{a} and {b} cannot be compared on {subject}. {why}"
    facts = (
        f"{words.number(pair['a_value'])} for {a} and {words.number(pair['b_value'])} for {b} (difference "
        f"{words.signed(gap)}, {words.level(estimand.level)} interval {words.span(low, high)}, "
        f"{words.chance(adjusted)})"
    )
    risk, excludes_zero = 1 - estimand.level + 1e-12, low > 0 or high < 0
    if adjusted > risk or not gap:
        message = f"These rows show no clear difference in {subject}: {facts}."
        if excludes_zero and (pair["p_value"] or 0) <= risk:
            message += f" The interval excludes 0, but is not corrected for making {tests} comparisons."
        elif excludes_zero:
            message += " The interval just excludes 0, but is approximate. Go by the exact test."
        return "no_clear_difference", message
    if estimand.metric.direction == "neutral":
        return "no_clear_difference", f"The {subject} differs beyond chance, but neither is better: {facts}."
    a_wins = (gap > 0) == (estimand.metric.direction == "higher")
    message = f"On {subject}, {a if a_wins else b} is better: {facts}."
    if not excludes_zero:
        message += " The interval just includes 0, but is approximate. Go by the exact test."
    return "a_better" if a_wins else "b_better", message


COMPARE = Operation(
    "compare",
    "Test which model is better",
    "decisions",
    schemas_for,
    load_dataset,
    compare,
    example=lambda task: (
        task.example.truth
        | {"models": [{"name": "new", **task.example.good}, {"name": "old", **task.example.poor}]}
    ),
    document=document,
)
