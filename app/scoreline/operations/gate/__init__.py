"""May this model ship?"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from scoreline.core.accumulators import ClassesAccumulator
from scoreline.core.arrays import cached_property
from scoreline.core.inference.estimates import Estimate, Estimator, estimate, estimators
from scoreline.core.inference.exact import shared_level
from scoreline.core.inference.gaps import Gap
from scoreline.core.inference.padded import ConfidenceInterval
from scoreline.core.metrics import CATALOG
from scoreline.core.metrics.reasons import NO_THRESHOLD
from scoreline.core.precision import shortest_threshold
from scoreline.core.rows import Rows
from scoreline.data.dataset import Dataset, Predictions
from scoreline.errors import quote
from scoreline.operations.changes import find_changes
from scoreline.operations.decisions import Verdict, extent_of, rows_for
from scoreline.operations.gate.checks import (
    Plan,
    explain,
    factor_to_settle,
    failing_slice,
    plan_check,
    verdict_on,
)
from scoreline.operations.gate.document import document
from scoreline.operations.gate.schemas import CheckResult, GateAnswer, GateRequest, SliceValue, schemas_for
from scoreline.operations.operation import Operation
from scoreline.operations.search import SliceSpace
from scoreline.progress import tracked
from scoreline.schemas.reports import Notice
from scoreline.settings import Limits
from scoreline.tasks import warnings as warn
from scoreline.tasks.loading import load_dataset
from scoreline.tasks.task import AnyTask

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
