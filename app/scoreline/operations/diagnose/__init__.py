"""Where does this model fail, and is that more than chance?"""

from collections.abc import Iterator

from scoreline.core.diagnosis.candidates import Candidates, count_candidates
from scoreline.core.diagnosis.proportions import p_value_of
from scoreline.core.diagnosis.search import Search
from scoreline.core.inference.estimates import Estimand
from scoreline.core.inference.gaps import Gap
from scoreline.core.metrics import CATALOG, Metric
from scoreline.core.metrics import metrics_of as metrics_of
from scoreline.data.dataset import Dataset
from scoreline.errors import InputError
from scoreline.operations.decisions import choose, usable
from scoreline.operations.diagnose.columns import SearchColumn, columns_to_search
from scoreline.operations.diagnose.document import document
from scoreline.operations.diagnose.schemas import (
    DiagnoseRequest,
    Diagnosis,
    GroupGap,
    GroupValue,
    WeakSlice,
    schemas_for,
)
from scoreline.operations.diagnose.sentences import about_gap, about_weakness
from scoreline.operations.diagnose.wrong_rows import list_confusions, list_mistakes
from scoreline.operations.operation import Operation
from scoreline.settings import Limits
from scoreline.tasks.loading import load_dataset
from scoreline.tasks.reporting import check_report_size, report_on
from scoreline.tasks.task import AnyTask

# About 26 features with the default metrics of binary. Past this, the correction drowns all but huge faults.
_MOST_CANDIDATES = 2_000_000


def diagnose(task: AnyTask, dataset: Dataset, request: DiagnoseRequest, limits: Limits) -> Diagnosis:
    model = dataset.models[0]
    if not dataset.models[0].rows.has_predictions:
        message = (
            "A diagnosis looks at the model's mistakes, and these scores leave [0, 1]. Give `threshold`."
        )
        raise InputError(("threshold",), message, "missing")
    metrics = _metrics(task, dataset, request)
    compared = [
        CATALOG[name]
        for name in dict.fromkeys([*(m.name for m in metrics), *usable(task.gap_metrics, dataset)])
    ]
    check_report_size(request, dataset, limits)
    directed = [metric for metric in metrics if metric.direction != "neutral"]
    weak_slices, tried = find_weak_slices(dataset, request, columns_to_search(dataset), directed)
    return {
        "weak_slices": weak_slices,
        "slices_tried": tried,
        "gaps": [
            gap for by in dataset.groups for gap in find_gaps(dataset, by, compared, request.confidence_level)
        ],
        "confusions": list_confusions(dataset, request.limit),
        "mistakes": list_mistakes(dataset, request.limit),
        "report": report_on(task, request, dataset, model),
    }


def _metrics(task: AnyTask, dataset: Dataset, request: DiagnoseRequest) -> list[Metric]:
    shares = [metric for metric in task.metrics if metric.split]
    metrics = []
    for index, name in enumerate(request.metrics or task.diagnosed_metrics):
        metric = choose(name, shares, ("metrics", index), f"a {dataset.task} metric that is a share of rows")
        if metric.needs != "matrix" and dataset.models[0].rows.scores is None:
            raise InputError(("metrics", index), f"`{name}` needs `y_score`.", "missing")
        metrics.append(metric)
    return metrics


def find_weak_slices(
    dataset: Dataset,
    request: DiagnoseRequest,
    columns: list[SearchColumn],
    metrics: list[Metric],
) -> tuple[list[WeakSlice], int]:
    rows, axes = dataset.models[0].rows, [column.axis for column in columns]
    size = count_candidates(axes) * len(metrics)
    loc = ("features",) if dataset.columns.under("features") else ("groups",)
    if size > _MOST_CANDIDATES:
        message = (
            f"These columns and metrics make {size:,} candidate slices, and at most {_MOST_CANDIDATES:,} "
            "can be tried. Give fewer `features` or `metrics`, or fewer or coarser `groups`."
        )
        raise InputError(loc, message, "limit_exceeded")
    if not size:
        return [], 0

    search = Search(rows, [column.codes for column in columns], Candidates(axes), dataset.options)
    found, tried = search.run(metrics, request.confidence_level, request.limit)
    return [
        {
            "where": [columns[span.column].condition(span) for span in weak.where],
            "metric": weak.metric.name,
            "n": weak.rows,
            "support": weak.support,
            "value": weak.value,
            "rest": weak.rest,
            "ci_low": weak.interval[0],
            "ci_high": weak.interval[1],
            "p_adjusted": weak.p_adjusted,
            "message": about_weakness(weak, [columns[span.column].words(span) for span in weak.where], tried),
        }
        for weak in found
    ], tried


def find_gaps(dataset: Dataset, by: str, metrics: list[Metric], level: float) -> Iterator[GroupGap]:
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
        p_value = p_value_of(gap, estimand, groups)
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
        yield row | {"message": about_gap(row, metric, level)}


DIAGNOSE = Operation(
    "diagnose",
    "Find where a model fails",
    "reports",
    schemas_for,
    load_dataset,
    diagnose,
    example=lambda task: task.example.rows | {"limit": 5},
    document=document,
)
