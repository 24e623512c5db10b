"""May this model ship?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.caching import cached_property
from scoreline.core.inference.estimates import Difference, Estimate, difference, estimate, point_estimate
from scoreline.core.inference.gaps import Gap, widest_gap
from scoreline.core.inference.intervals import Interval
from scoreline.core.inference.sample_size import FEW_COPIES, MANY_COPIES, factor_to_settle
from scoreline.core.metrics import CATALOG
from scoreline.core.progress import tracked
from scoreline.core.rounding import shortest_threshold
from scoreline.core.rows import Rows
from scoreline.core.tallies.tally import ClassesTally
from scoreline.data.dataset import Dataset, Predictions
from scoreline.errors import quote
from scoreline.operations import warnings as warn
from scoreline.operations.checks import Plan, plan_check
from scoreline.operations.choices import extent_of, rows_for
from scoreline.operations.input_warnings import about_input
from scoreline.operations.verdicts import explain, verdict_on
from scoreline.schemas.decisions import Verdict
from scoreline.schemas.gate import CheckResult, GateAnswer, GateRequest, SliceValue
from scoreline.schemas.reports import Notice
from scoreline.settings import Limits

_WORST_FIRST: list[Verdict] = ["fail", "inconclusive", "pass"]
_IDENTICAL = Interval(0.0, 0.0, "identical")


def gate(dataset: Dataset, request: GateRequest, limits: Limits) -> GateAnswer:
    plans = [plan_check(request, dataset, check, ("checks", i)) for i, check in enumerate(request.checks)]
    judge = _Judge(dataset)
    rows = [
        row
        for index, plan in enumerate(tracked(plans, "checks", len(plans)))
        for row in judge.run(index, plan)
    ]
    warnings = about_input(dataset)
    if dataset.task == "binary":
        warnings += warn.about_positive_label(dataset.labels, not dataset.models[0].rows.truth.any())
    return {
        "verdict": min((row["verdict"] for row in rows), key=_WORST_FIRST.index),
        "checks": rows,
        **extent_of(dataset),
        "warnings": list({warning["message"]: warning for warning in warnings + judge.warnings}.values()),
    }


class _Judge:
    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self.warnings: list[Notice] = []

    @cached_property
    def _same_scores(self) -> bool:
        return _same_scores(*self._dataset.models)

    @cached_property
    def _same_cut(self) -> bool:
        return self._same_scores and _same_cut(*self._dataset.models)

    def run(self, index: int, plan: Plan) -> Iterator[CheckResult]:
        if plan.check.by is None:
            yield self._judge(index, plan, None, plan.models)
            return
        slices = dict(self._dataset.slices(plan.check.by))
        if plan.check.max_gap is not None:
            yield self._judge_gap(index, plan, slices)
            return
        for group, members in tracked(slices.items(), "slices", len(slices)):
            yield self._judge(index, plan, group, [rows.take(members) for rows in plan.models])

    def _judge(self, index: int, plan: Plan, group: str | None, models: list[Rows]) -> CheckResult:
        judged: Estimate | Difference
        if not plan.check.compares:
            judged = candidate = estimate(plan.estimand, models[0])
            incumbent = point_estimate(plan.estimand, models[1]).value if len(models) > 1 else None
            row = self._row(index, plan, judged, models[:1])
        elif self._same_cut if _reads_the_cut(plan) else self._same_scores:
            candidate = point_estimate(plan.estimand, models[0])
            incumbent = candidate.value
            row = self._row(index, plan, Difference(candidate, candidate, 0.0, interval=_IDENTICAL), models)
        else:
            judged = difference(plan.estimand, *models)
            candidate, incumbent = judged.first, judged.second.value
            row = self._row(index, plan, judged, models)
        row["group"], row["candidate"], row["incumbent"] = group, candidate.value, incumbent
        if candidate.value is not None and incumbent is not None:
            row["difference"] = candidate.value - incumbent
        if plan.check.at is not None:
            cut = row["threshold"] = candidate.threshold
            row["shortest_threshold"] = (
                None if cut is None else shortest_threshold(cut, models[0].given_scores)
            )
        row["baseline"] = _baseline(plan, models[0])
        row["message"] = explain(row, plan)
        self._warn_of_classes(plan, group, candidate)
        return row

    def _judge_gap(self, index: int, plan: Plan, slices: dict[str | None, Array]) -> CheckResult:
        parts = [plan.models[0].take(members) for members in slices.values()]
        gap = widest_gap(plan.estimand, parts)
        row, values = self._row(index, plan, gap, parts), dict(zip(slices, gap.slices, strict=True))
        row["candidate"], row["baseline"] = gap.value, _baseline(plan, plan.models[0])
        if plan.check.at is not None:
            row["threshold"] = row["shortest_threshold"] = None
        if gap.value is None:
            row["group"] = next((group for group, each in values.items() if each.undefined), None)
        else:
            ends: list[SliceValue] = [
                {"group": group, "value": each.value or 0.0} for group, each in values.items()
            ]
            ends.sort(key=lambda end: end["value"])
            row["lowest"], row["highest"] = ends[0], ends[-1]
        row["message"] = explain(row, plan)
        for group, each in values.items():
            self._warn_of_classes(plan, group, each)
        return row

    def _row(
        self, index: int, plan: Plan, judged: Estimate | Difference | Gap, rows: Sequence[Rows]
    ) -> CheckResult:
        interval, verdict, factor = judged.interval, verdict_on(judged.interval, plan.bound), None
        if verdict == "inconclusive" and interval is not None and judged.value is not None:
            level, copies = plan.estimand.level, MANY_COPIES if plan.check.at is None else FEW_COPIES
            factor = factor_to_settle(
                judged.value, interval, plan.bound, level, rows, partial(_interval, plan), copies
            )
        return {
            "check": index,
            "metric": plan.check.metric,
            "by": plan.check.by,
            "group": None,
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

    def _warn_of_classes(self, plan: Plan, group: str | None, found: Estimate) -> None:
        """A macro average can pass while saying nothing of a class that the rows lack."""
        if plan.estimand.metric.macro and isinstance(found.tally, ClassesTally):
            where = (
                "" if plan.check.by is None else f" This is where {quote(plan.check.by)} is {quote(group)}."
            )
            labels = [label or "" for label in self._dataset.labels]
            for warning in warn.about_classes_left_out(found.tally, labels):
                self.warnings.append({**warning, "message": warning["message"] + where})


def _baseline(plan: Plan, rows: Rows) -> float | None:
    metric = CATALOG.get(f"baseline_{plan.check.metric}")
    return point_estimate(replace(plan.estimand, metric=metric, at=None), rows).value if metric else None


def _interval(plan: Plan, rows: Sequence[Rows]) -> Interval | None:
    if plan.check.max_gap is not None:
        return widest_gap(plan.estimand, rows).interval
    return (
        difference(plan.estimand, *rows) if plan.check.compares else estimate(plan.estimand, *rows)
    ).interval


def _reads_the_cut(plan: Plan) -> bool:
    """Whether the check judges the models' own predictions, and not their scores alone."""
    return plan.check.at is None and plan.estimand.metric.needs == "matrix"


def _same_cut(candidate: Predictions, incumbent: Predictions) -> bool:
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
