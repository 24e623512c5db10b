"""Where does this model fail, and is that more than chance?"""

from collections.abc import Iterator

import numpy as np

from scoreline.core.diagnosis.proportions import gap_p_value, sums_of
from scoreline.core.diagnosis.search import Finding
from scoreline.core.inference.estimates import Estimand
from scoreline.core.inference.gaps import Gap
from scoreline.core.inference.padded import z_for
from scoreline.core.metrics import CATALOG, Metric
from scoreline.data.dataset import Dataset
from scoreline.errors import InputError
from scoreline.operations.decisions import choose, usable
from scoreline.operations.diagnose.columns import suitable_columns
from scoreline.operations.diagnose.document import about_gap, about_weakness, document
from scoreline.operations.diagnose.mistakes import all_mistakes, list_confusions, list_mistakes
from scoreline.operations.diagnose.schemas import (
    DiagnoseRequest,
    Diagnosis,
    GroupGap,
    GroupValue,
    WeakSlice,
    schemas_for,
)
from scoreline.operations.operation import Operation
from scoreline.operations.search import SliceSpace
from scoreline.schemas.reports import Fall
from scoreline.schemas.times import TIME
from scoreline.settings import Limits
from scoreline.tasks.loading import load_dataset
from scoreline.tasks.periods import Periods, is_during, period_names
from scoreline.tasks.reporting import check_report_size, report_on
from scoreline.tasks.task import AnyTask


def diagnose(task: AnyTask, dataset: Dataset, request: DiagnoseRequest, limits: Limits) -> Diagnosis:
    model = dataset.models[0]
    if not model.rows.has_predictions:
        message = "A diagnosis needs predictions, and some scores are outside 0 to 1. Give `threshold`."
        raise InputError(("threshold",), message, "missing")
    metrics = _metrics(task, dataset, request)
    more = [*usable(task.gap_metrics, dataset), *["cost"] * dataset.options.has_costs]
    compared = [CATALOG[name] for name in dict.fromkeys([*(metric.name for metric in metrics), *more])]
    check_report_size(request, dataset, limits)
    labelled = dataset.only_labelled()
    space, level = SliceSpace(dataset), request.confidence_level
    if dataset.source.others and getattr(request, "group_by", None) is None and request.features is None:
        space.columns += suitable_columns(dataset, request)
    directed = [metric for metric in metrics if metric.split and metric.direction != "neutral"]
    search = space.search([model.rows], directed, level)
    report = report_on(task, request, dataset, model)
    falls, periods = report.get("falls", []), period_names(report, request)
    # The periods of a lasting fall are not weak slices, and must not crowd those out.
    most = request.limit + (len(periods) if falls else 0)
    proven, tried = (search.proven(most), search.tried) if search else ([], 0)
    proven = [each for each in proven if not _is_part_of_a_fall(each, space, falls)][: request.limit]
    suspect = search.most_suspect() if search and not proven and not falls else None
    report["warnings"] += space.warnings
    return {
        "weak_slices": [_weak_slice(found, space, level, tried, periods, proven=True) for found in proven],
        "most_suspect": suspect and _weak_slice(suspect, space, level, tried, periods, proven=False),
        "columns_searched": [column.by for column in space.columns],
        "slices_tried": tried,
        "gaps": [gap for by in dataset.groups for gap in _gaps(dataset, by, compared, level, periods)],
        "confusions": list_confusions(labelled, request.limit),
        "mistakes": list_mistakes(labelled, request.limit),
        "report": report,
    }


def _metrics(task: AnyTask, dataset: Dataset, request: DiagnoseRequest) -> list[Metric]:
    rows = dataset.models[0].rows
    allowed = [each for each in task.metrics if each.split or each.name == "cost"]
    usual = task.diagnosed_metrics if rows.proposed is None else ["selective_accuracy"]
    metrics = []
    for index, name in enumerate(request.metrics or usual):
        metric = choose(
            name, allowed, ("metrics", index), f"a {task.name} metric that is a proportion of rows"
        )
        if metric.needs != "matrix" and rows.scores is None:
            raise InputError(("metrics", index), f"`{name}` needs `y_score`.", "missing")
        metrics.append(metric)
    return metrics


def _is_part_of_a_fall(found: Finding, space: SliceSpace, falls: list[Fall]) -> bool:
    period = next((each.get("value") for each in space.conditions(found) if each["by"] == TIME), None)
    own = (each for each in falls if each["metric"] == found.metric.name)
    return isinstance(period, str) and any(is_during(period, each["since"], each["until"]) for each in own)


def _weak_slice(
    found: Finding, space: SliceSpace, level: float, tried: int, periods: Periods, proven: bool
) -> WeakSlice:
    # The contrast counts failures, which are the metric's hits only if a lower value is better.
    hit, contrast = int(found.metric.direction == "lower"), found.contrast
    weights = np.array([sums_of(contrast.first)[0], sums_of(contrast.second)[0]])
    value, rest = (weights[:, hit] / weights.sum(1)).tolist()
    low, high = contrast.interval(level, z_for(level))
    low, high = (low, high) if hit else (-high, -low)
    if found.estimates:
        value, rest = (each.value or 0.0 for each in found.estimates)
        own, other = (np.abs(each.limits(level) - (each.value or 0.0)) for each in found.estimates)
        low, high = (value - rest + np.hypot(own, other[::-1]) * [-1, 1]).tolist()
    row: WeakSlice = {**space.describe(found, value, low, high), "rest": rest}
    return row | {"message": about_weakness(row, tried, proven, periods)}


def _gaps(
    dataset: Dataset, by: str, metrics: list[Metric], level: float, periods: Periods
) -> Iterator[GroupGap]:
    slices = dict(dataset.slices(by))
    rows, _ = dataset.models[0].rows.for_slices(slices.values())
    names, groups = list(slices), [rows.take(index) for index in slices.values()]
    for metric in metrics:
        estimand = Estimand(metric, dataset.options, level)
        gap = Gap(estimand, groups)
        if gap.interval is None:
            continue
        values: list[GroupValue] = [
            {"group": name, "value": each.value}
            for name, each in zip(names, gap.slices, strict=True)
            if each.value is not None
        ]
        lowest, *_, highest = sorted(values, key=lambda each: each["value"])
        p_value = gap_p_value(gap, estimand, groups)
        row: GroupGap = {
            "by": by,
            "metric": metric.name,
            "lowest": lowest,
            "highest": highest,
            "difference": highest["value"] - lowest["value"],
            # The interval claims no gap that the test does not.
            "ci_low": gap.interval.low if p_value <= 1 - level else 0.0,
            "ci_high": gap.interval.high,
            "ratio": lowest["value"] / highest["value"] if highest["value"] else None,
            "p_value": p_value,
            "message": "",
        }
        yield row | {"message": about_gap(row, level, periods)}


DIAGNOSE = Operation(
    "diagnose",
    "Find where a model fails",
    "reports",
    schemas_for,
    load_dataset,
    diagnose,
    example=lambda task: task.example.rows | {"limit": 5},
    document=document,
    export=all_mistakes,
)
