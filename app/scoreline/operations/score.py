"""How good is this model?"""

import math
from dataclasses import replace

from scoreline.core.inference.measure import method_of
from scoreline.core.metrics import CATALOG
from scoreline.data.dataset import Dataset
from scoreline.errors import InputError
from scoreline.operations.operation import Operation, Schemas
from scoreline.operations.summaries import score_batch
from scoreline.readers.requests import read_request
from scoreline.schemas.base import validate
from scoreline.schemas.reports import Catalog, Report
from scoreline.schemas.requests import RowOptions
from scoreline.schemas.specs import given
from scoreline.settings import Limits
from scoreline.tasks.binary.schemas import BinaryOptions, BinaryRequest, CountsQuery
from scoreline.tasks.document import report_document, report_records
from scoreline.tasks.loading import load_dataset
from scoreline.tasks.registry import TASKS
from scoreline.tasks.reporting import check_report_size, report_on
from scoreline.tasks.task import AnyTask


def score(task: AnyTask, dataset: Dataset, request: RowOptions, limits: Limits) -> Report:
    check_report_size(request, dataset, limits)
    return report_on(task, request, dataset, dataset.models[0])


SCORE = Operation(
    "score",
    "Say how good a model is",
    "reports",
    lambda task: Schemas(task.request, task.report),
    load_dataset,
    score,
    example=lambda task: task.example.rows,
    document=report_document,
    records=report_records,
    has_gauges=True,
    from_batch=score_batch,
)


def score_counts(query: CountsQuery, limits: Limits) -> Report:
    """The report on a confusion matrix, from its four counts."""
    counts = [query.tp, query.fp, query.tn, query.fn]
    if not any(counts):
        raise InputError(("tp",), "All four counts are 0. At least one must be above 0.", "no_rows")
    options = given(query, {"metrics", *BinaryOptions.model_fields} - {"pos_label"})
    rows = {"y_true": [1, 0, 0, 1], "y_pred": [1, 1, 0, 0], "count": counts}
    request = validate(BinaryRequest, rows | options, limits)
    task = TASKS["binary"]
    dataset = load_dataset(task, read_request("binary", request, limits), limits)
    return report_on(
        task, request, replace(dataset, labels=[None, query.pos_label or "1"]), dataset.models[0]
    )


def catalog() -> Catalog:
    """Every metric that a report can have, as an answer."""
    return {
        "metrics": [
            {
                "name": metric.name,
                "title": metric.title,
                "description": metric.description,
                "formula": metric.formula,
                "tasks": [name for name, task in TASKS.items() if metric in task.metrics],
                "needs": metric.needs,
                "direction": metric.direction,
                "min": metric.low,
                "max": metric.high if math.isfinite(metric.high) else None,
                "interval": method_of(metric),
                "undefined": [{"code": reason.code, "meaning": reason.meaning} for reason in metric.reasons],
            }
            for metric in CATALOG.values()
        ]
    }
