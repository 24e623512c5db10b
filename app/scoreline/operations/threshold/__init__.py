"""At which threshold should the model flag a row?"""

from typing import cast

import numpy as np

from scoreline.core.accumulators import BinaryAccumulator, canonical
from scoreline.core.arrays import Array
from scoreline.core.inference.assurance import Assurance, furthest
from scoreline.core.inference.bootstrap import left_out, resample
from scoreline.core.inference.estimates import Estimand
from scoreline.core.inference.sample import count_clusters
from scoreline.core.metrics import Metric
from scoreline.core.precision import as_written
from scoreline.core.thresholds import Bound, Sweep
from scoreline.data.dataset import Dataset
from scoreline.operations.decisions import choose_constraint, choose_objective, describe, extent_of, rows_for
from scoreline.operations.operation import Operation, Schemas
from scoreline.operations.threshold.document import document
from scoreline.operations.threshold.schemas import OutOfBag, ThresholdAnswer, ThresholdRequest
from scoreline.schemas.reports import Notice, Range
from scoreline.settings import Limits
from scoreline.tasks.binary.schemas import BinaryReport
from scoreline.tasks.loading import load_dataset
from scoreline.tasks.reporting import check_report_size, report_on
from scoreline.tasks.task import AnyTask
from scoreline.tasks.warnings import about_clusters, warning_if


def choose_threshold(
    task: AnyTask, dataset: Dataset, request: ThresholdRequest, limits: Limits
) -> ThresholdAnswer:
    objective = choose_objective(request.objective, ("objective",))
    bounds = [choose_constraint(each, ("constraints", i)) for i, each in enumerate(request.constraints)]
    rows, resamples = dataset.models[0].rows, request.bootstrap or 0
    check_report_size(request, dataset, limits)

    counts = BinaryAccumulator.from_rows(canonical(rows, resampled=resamples > 0), dataset.options)
    sweep = Sweep(counts.sorted.scale, objective, bounds, request.target_prevalence)
    ranked = counts.reweighted(counts.rows.weights, "ranking")
    allowed, as_chosen, factor = np.array(True), sweep, None
    if request.assurance is not None:
        asked = Estimand(
            objective, dataset.options, request.assurance, request.seed, request.target_prevalence
        )
        assurance = Assurance(asked, counts.rows, sweep, ranked, bounds)
        allowed, stricter = assurance.thresholds()
        as_chosen = Sweep(counts.sorted.scale, objective, stricter, request.target_prevalence)
        # More rows of the only cluster would assure nothing.
        if not allowed.any() and count_clusters(rows) != 1:
            factor = assurance.factor_needed()
    best = int(sweep.best(ranked, allowed))
    if request.assurance is not None:
        best = furthest(objective, allowed, best)
    answer: ThresholdAnswer = {
        "feasible": best >= 0,
        "threshold": None,
        "objective": objective.name,
        "assurance": request.assurance,
        "rows_needed": rows_for(factor, dataset),
        "report": None,
        "threshold_interval": None,
        "out_of_bag": None,
        **extent_of(dataset),
        "warnings": list(dataset.warnings),
    }
    if best < 0:
        answer["warnings"] += warning_if("no_feasible_threshold", _why_none(answer, bounds))
        if request.assurance is not None:
            answer["warnings"] += about_clusters(answer["clusters"])
        return answer
    threshold = answer["threshold"] = sweep.threshold(best)
    report = answer["report"] = cast(
        BinaryReport, report_on(task, request, dataset, dataset.models[0].cut_at(threshold))
    )
    if request.assurance is None:
        answer["warnings"] += [warning for bound in bounds for warning in _uncertain(bound, report)]
    if resamples:
        answer["threshold_interval"], answer["out_of_bag"] = _hold_out(
            request, counts, as_chosen, objective, bounds
        )
    return answer


def _why_none(answer: ThresholdAnswer, bounds: list[Bound]) -> str:
    wanted = [f"{bound.metric.name} {describe(bound)}" for bound in bounds]
    if answer["rows_needed"] is None:
        wanted.append(f"a defined {answer['objective']}")
        assured = "" if answer["assurance"] is None else " with that `assurance`"
        return f"No threshold gives {' and '.join(wanted)}{assured}."
    return (
        f"These {answer['n']:,} rows are too few to assure {' and '.join(wanted)}. "
        f"That takes at least {answer['rows_needed']:,} in all, or a lower `assurance`."
    )


def _uncertain(bound: Bound, report: BinaryReport) -> list[Notice]:
    shifted = report["at_prevalence"]
    interval = (shifted if shifted and not bound.metric.prevalence_free else report)["intervals"].get(
        bound.metric.name
    )
    if interval is None:
        return []
    return warning_if(
        "constraint_not_assured",
        f"{bound.metric.name} is {describe(bound)} on these rows, but its interval runs from "
        f"{interval['ci_low']:.3g} to {interval['ci_high']:.3g}. New rows may break the limit. "
        "Set `assurance` for a threshold that keeps it.",
        not bound.holds(np.array([interval["ci_low"], interval["ci_high"]])).all(),
    )


def _hold_out(
    request: ThresholdRequest, counts: BinaryAccumulator, sweep: Sweep, objective: Metric, bounds: list[Bound]
) -> tuple[Range | None, OutOfBag]:
    """Chooses again in each resample, and scores that choice on the rows the resample missed."""
    unique = counts.rows
    metrics = {metric.name: metric for metric in (objective, *(bound.metric for bound in bounds))}

    def measure(repeats: Array) -> dict[str, Array]:
        chosen = sweep.best(counts.reweighted(unique.weigh(repeats), "ranking"))
        unseen = counts.reweighted(unique.weigh(left_out(unique, repeats)), "ranking")
        values = {name: sweep.value_at(metric, unseen, chosen) for name, metric in metrics.items()}
        return values | {"threshold": np.where(chosen >= 0, sweep.thresholds[chosen], np.nan)}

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
    "Choose where to cut the scores",
    "decisions",
    lambda task: Schemas(ThresholdRequest, ThresholdAnswer) if task.has_operating_point else None,
    load_dataset,
    choose_threshold,
    example=lambda task: (
        task.example.rows | {"objective": "specificity", "constraints": [{"metric": "recall", "min": 0.95}]}
    ),
    document=document,
    verdict=lambda answer: "pass" if answer["feasible"] else "fail",
)
