"""From which score should the model flag a row, give a label, or answer without a person?"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from scoreline.core.accumulators import BinaryAccumulator, canonical
from scoreline.core.arrays import Array
from scoreline.core.inference.assurance import Assurance, furthest
from scoreline.core.inference.bootstrap import left_out, resample
from scoreline.core.inference.clusters import count_clusters
from scoreline.core.inference.estimates import Estimand
from scoreline.core.metrics import Metric
from scoreline.core.metrics.costs import cost
from scoreline.core.precision import as_written, shortest_threshold
from scoreline.core.thresholds import Bound, Sweep, best_threshold, binary_problems
from scoreline.data.dataset import Dataset
from scoreline.data.encoding import DEFAULT_THRESHOLD
from scoreline.errors import InputError, quote
from scoreline.operations.decisions import choose_constraint, choose_objective, extent_of, rows_for
from scoreline.operations.operation import Operation
from scoreline.operations.threshold.answer import (
    Choice,
    OutOfBag,
    ThresholdRequest,
    TriedThreshold,
    document,
    schemas_for,
    why_none,
)
from scoreline.render import words
from scoreline.schemas.reports import Notice, Range
from scoreline.settings import Limits
from scoreline.tasks.loading import cut_at, load_dataset
from scoreline.tasks.reporting import check_report_size, curve_length, prevalence_of, report_on
from scoreline.tasks.task import AnyTask
from scoreline.tasks.warnings import about_clusters, warning_if


def choose_threshold(
    task: AnyTask, dataset: Dataset, request: ThresholdRequest, limits: Limits
) -> dict[str, Any]:
    search, model, costs = task.search, dataset.models[0], ("cost",) * dataset.options.has_costs
    assert search is not None
    if model.rows.cut_scores is None:
        message = (
            "A threshold goes by the model's confidence. Give `y_score`, or `confidence` beside `y_pred`."
        )
        raise InputError(("confidence",), message, "missing")
    default = "cost" if costs else search.objective
    objective = choose_objective(request.objective or default, ("objective",), search.metrics)
    bounds = [
        choose_constraint(each, ("constraints", i), search.metrics)
        for i, each in enumerate(request.constraints)
    ]
    plotted = [metric for metric in search.metrics if metric.name in (*search.plotted, *costs)]
    check_report_size(request, dataset, limits)

    aims = bounds
    for attempt in count():
        sweeps = (
            Sweep(canonical(rows, resampled=bool(request.bootstrap)), options, prevalence_of(request))
            for rows, options in binary_problems(model.rows, dataset.options)
        )
        choices = [_choose(dataset, request, sweep, objective, aims, plotted) for sweep in sweeps]
        thresholds = [choice["threshold"] for choice in choices if choice["threshold"] is not None]
        report: Any = None
        if len(thresholds) == len(choices):
            report = report_on(task, request, dataset, cut_at(task, dataset, thresholds))
        # From few labels, the report has the strata of its own threshold, and so may just miss a limit.
        # The search is then repeated with that limit made stricter, by a step that doubles each time.
        if (
            not report
            or not model.rows.design
            or not any(gaps := [_shortfall(each, report) for each in bounds])
        ):
            break
        aims = [_moved(aim, gap * 2**attempt) for aim, gap in zip(aims, gaps, strict=True)]
    answer: dict[str, Any] = {**choices[0]}
    if search.per_label:
        answer = {
            "feasible": len(thresholds) == len(choices),
            "labels": dataset.labels,
            "thresholds": [choice["threshold"] for choice in choices],
            "rows_needed": max(filter(None, (choice["rows_needed"] for choice in choices)), default=None),
            "choices": choices,
        }
    answer |= {
        "objective": objective.name,
        "assurance": request.assurance,
        "report": report,
        **extent_of(dataset),
    }

    warnings = answer["warnings"] = list(dataset.warnings)
    for index, choice in enumerate(choices):
        subject = f"For {quote(dataset.labels[index])}: " if search.per_label else ""
        if not choice["feasible"]:
            warnings += warning_if(
                "no_feasible_threshold", subject + " ".join(why_none({**answer, **choice}, request))
            )
        elif report and request.assurance is None:
            result = report["classes"][index] if search.per_label else report
            warnings += [warning for bound in bounds for warning in _uncertain(bound, result, subject)]
    if not report and request.assurance is not None:
        warnings += about_clusters(answer["clusters"])
    return answer


def _shortfall(bound: Bound, report: Any) -> float:
    """How far the report's value would have to rise to keep the limit."""
    value = (report.get("at_prevalence") or report)["metrics"][bound.metric.name]
    return 0 if value is None or bound.holds(value) else float(np.clip(value, bound.low, bound.high) - value)


def _moved(bound: Bound, step: float) -> Bound:
    low, high = (None if limit is None else limit + step for limit in (bound.low, bound.high))
    return replace(bound, low=low, high=high)


def _choose(
    dataset: Dataset,
    request: ThresholdRequest,
    sweep: Sweep,
    objective: Metric,
    bounds: list[Bound],
    plotted: Sequence[Metric],
) -> Choice:
    judged, stricter, factor = sweep.judged(sweep.rows.weights), bounds, None
    if request.assurance is None:
        best = int(best_threshold(judged, objective, bounds))
    else:
        asked = Estimand(objective, sweep.options, request.assurance, request.seed, prevalence_of(request))
        assurance = Assurance(asked, sweep, judged, bounds)
        allowed, stricter = assurance.thresholds()
        best = furthest(objective, allowed, int(best_threshold(judged, objective, bounds, allowed)))
        # More rows of the only cluster would assure nothing.
        if not allowed.any() and count_clusters(sweep.rows) != 1:
            factor = assurance.factor_needed()
    cheapest = (
        int(best_threshold(judged, cost, []))
        if cost in plotted and (bounds or objective is not cost)
        else best
    )
    threshold = sweep.threshold(best) if best >= 0 else None
    # From few labels, the sweep has only the labelled rows.
    rows = dataset.models[0].rows
    scores = np.asarray(rows.cut_scores if rows.design else sweep.rows.scores)
    resampled = best >= 0 and request.bootstrap
    interval, out_of_bag = (
        _hold_out(request, sweep, objective, bounds, stricter) if resampled else (None, None)
    )
    return {
        "feasible": best >= 0,
        "threshold": threshold,
        "shortest_threshold": threshold and shortest_threshold(threshold, scores),
        "rows_needed": rows_for(factor, dataset),
        "threshold_interval": interval,
        "out_of_bag": out_of_bag,
        "curve": _curve(sweep, judged, plotted, best, cheapest, curve_length(request, rows.classes)),
    }


def _curve(
    sweep: Sweep, judged: BinaryAccumulator, metrics: Sequence[Metric], best: int, cheapest: int, points: int
) -> list[TriedThreshold]:
    """At most `points` of the thresholds: the best, the cheapest, the one that acts as 0.5, and others."""
    if not metrics or not points:
        return []
    places = np.arange(size := len(sweep.thresholds))
    if size > points:
        # Evenly over the rows, and ever closer towards the top, where a rare class has its threshold.
        steps = np.linspace(0, 1, max(points // 2 - 2, 0))
        half = np.count_nonzero(sweep.thresholds >= DEFAULT_THRESHOLD) - 1
        marked = [best, cheapest, half][:points]
        places = np.unique(np.concatenate([steps * (size - 1), size**steps - 1, marked]).clip(0).astype(int))
    few = BinaryAccumulator(judged.options, judged.cells.map(lambda cell: cell[places]))
    few.costed = judged.costed and judged.costed.map(lambda cell: cell[places])
    # The last digits of a sum of costs depend on the order of tied rows, so they are dropped.
    columns = {
        m.name: [float(f"{x:.10g}") if x == x else None for x in m.values(few).tolist()] for m in metrics
    }
    return [
        {"threshold": threshold, "metrics": {name: values[index] for name, values in columns.items()}}
        for index, threshold in enumerate(as_written(sweep.thresholds[places]).tolist())
    ]


def _uncertain(bound: Bound, result: Any, subject: str) -> list[Notice]:
    shifted = None if bound.metric.prevalence_free else result.get("at_prevalence")
    if (interval := (shifted or result)["intervals"].get(bound.metric.name)) is None:
        return []
    return warning_if(
        "constraint_not_assured",
        f"{subject}The threshold keeps {words.kept(bound.metric.name, bound.low, bound.high)} on these rows, "
        f"but may not on new rows: the interval is {words.span(interval['ci_low'], interval['ci_high'])}. "
        "Set `assurance` to get a threshold that is likely to keep the limit.",
        not bound.holds(np.array([interval["ci_low"], interval["ci_high"]])).all(),
    )


def _hold_out(
    request: ThresholdRequest, sweep: Sweep, objective: Metric, bounds: list[Bound], stricter: list[Bound]
) -> tuple[Range | None, OutOfBag]:
    """Chooses again in each resample, and scores that choice on the rows the resample missed.

    `stricter` are the limits on these rows that the constraints amount to with their assurance.
    """
    unique = sweep.rows
    metrics = {metric.name: metric for metric in (objective, *(bound.metric for bound in bounds))}

    def measure(repeats: Array) -> dict[str, Array]:
        chosen = best_threshold(sweep.judged(unique.weigh(repeats)), objective, stricter)
        unseen = sweep.judged(unique.weigh(left_out(unique, repeats)), chosen)
        values = {name: metric.values(unseen) for name, metric in metrics.items()}
        values["threshold"] = sweep.thresholds[chosen]
        return {name: np.where(chosen >= 0, each, np.nan) for name, each in values.items()}

    draws = resample(unique, request.bootstrap or 0, request.seed, measure)
    held = np.all([~np.isnan(draws["threshold"]), *(b.holds(draws[b.metric.name]) for b in bounds)], axis=0)
    defined = {name: values[~np.isnan(values)] for name, values in draws.items()}
    means = {name: float(defined[name].mean()) if len(defined[name]) else None for name in metrics}
    interval: Range | None = None
    if len(thresholds := defined["threshold"]):
        tail = (1 - request.confidence_level) / 2
        # Real thresholds, not points between them.
        limits = (
            np.quantile(thresholds, tail, method="lower"),
            np.quantile(thresholds, 1 - tail, method="higher"),
        )
        low, high = as_written(np.array(limits, sweep.thresholds.dtype)).tolist()
        interval = {"ci_low": low, "ci_high": high}
    return interval, {"metrics": means, "feasible_share": float(held.mean())}


THRESHOLD = Operation(
    "threshold",
    "Choose the best threshold",
    "decisions",
    schemas_for,
    load_dataset,
    choose_threshold,
    example=lambda task: task.example.rows | (task.search.example if task.search else {}),
    document=document,
    verdict=lambda answer: "pass" if answer["feasible"] else "fail",
)
