"""The routes that compute, as one table. It drives both the server and its OpenAPI document."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from scoreline.core.rows import TASKS, Task
from scoreline.operations.compare import compare
from scoreline.operations.files import describe_file, report_on_file
from scoreline.operations.gate import gate
from scoreline.operations.report.score import report, report_from_counts
from scoreline.operations.summaries.merge import merge_request, summarize_request
from scoreline.operations.threshold import choose_threshold
from scoreline.schemas import decisions, summaries
from scoreline.schemas.base import Model
from scoreline.schemas.files import FILE_QUERIES, FileColumns
from scoreline.schemas.queries import CountsQuery, FormatQuery, GateQuery, NoQuery
from scoreline.schemas.reports import REPORTS, BinaryReport
from scoreline.schemas.requests import REPORT_REQUESTS


@dataclass(frozen=True)
class Route:
    path: str
    operation_id: str
    tag: str
    summary: str
    # Takes the validated body, or the query and the file's bytes, or the query alone; then the limits.
    run: Callable[..., Any]
    answer: Any
    body: type[Model] | Literal["file"] | None
    query: type[Model] = NoQuery

    @property
    def method(self) -> str:
        return "GET" if self.body is None else "POST"


# Per task: the request and answer of compare, the request of gate, and the request and answer of merge.
_SCHEMAS: dict[Task, tuple[Any, ...]] = {
    "binary": (
        decisions.BinaryCompareRequest,
        decisions.BinaryComparison,
        decisions.BinaryGateRequest,
        summaries.BinaryMergeRequest,
        summaries.BinaryMerged,
    ),
    "multiclass": (
        decisions.MulticlassCompareRequest,
        decisions.MulticlassComparison,
        decisions.MulticlassGateRequest,
        summaries.MergeRequest,
        summaries.MulticlassMerged,
    ),
    "multilabel": (
        decisions.MultilabelCompareRequest,
        decisions.MultilabelComparison,
        decisions.MultilabelGateRequest,
        summaries.MergeRequest,
        summaries.MultilabelMerged,
    ),
}


def _routes_of(task: Task) -> list[Route]:
    compare_body, comparison, gate_body, merge_body, merged = _SCHEMAS[task]
    rows, answer = REPORT_REQUESTS[task], REPORTS[task]

    def route(suffix: str, verb: str, *rest: Any) -> Route:
        return Route(f"/v1/{task}{suffix}", f"{verb}_{task}", *rest)

    return [
        route("", "score", "reports", f"Score {task} predictions", report, answer, rows, FormatQuery),
        route(
            "/file",
            "score_file",
            "reports",
            "Score a file",
            report_on_file,
            answer,
            "file",
            FILE_QUERIES[task],
        ),
        route(
            "/compare",
            "compare",
            "decisions",
            "Test which model is better",
            compare,
            comparison,
            compare_body,
        ),
        route(
            "/gate",
            "gate",
            "decisions",
            "Decide whether a model may ship",
            gate,
            decisions.GateAnswer,
            gate_body,
            GateQuery,
        ),
        route(
            "/summarize",
            "summarize",
            "summaries",
            "Summarise a batch",
            summarize_request,
            summaries.Summary,
            rows,
        ),
        route(
            "/merge",
            "merge",
            "summaries",
            "Report on summaries",
            partial(merge_request, task),
            merged,
            merge_body,
        ),
    ]


ROUTES = [
    *(route for task in TASKS for route in _routes_of(task)),
    Route(
        "/v1/binary",
        "score_counts",
        "reports",
        "Score four counts",
        report_from_counts,
        BinaryReport,
        None,
        CountsQuery,
    ),
    Route(
        "/v1/binary/threshold",
        "choose_threshold",
        "decisions",
        "Choose where to cut the scores",
        choose_threshold,
        decisions.ThresholdAnswer,
        decisions.ThresholdRequest,
    ),
    Route(
        "/v1/columns", "list_columns", "reports", "List a file's columns", describe_file, FileColumns, "file"
    ),
]
