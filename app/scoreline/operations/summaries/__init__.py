"""Summaries: batches of rows in a form that can be stored and added up."""

import json
from functools import partial

import orjson

from scoreline.operations.operation import Operation, Schemas
from scoreline.operations.summaries.merge import load_summaries, report_on_merged, summarize_rows
from scoreline.operations.summaries.schemas import Summary, merge_schemas
from scoreline.operations.summaries.stored import write_summary
from scoreline.readers.requests import read_request
from scoreline.schemas.base import validate
from scoreline.settings import Limits
from scoreline.tasks.document import report_document, report_records
from scoreline.tasks.loading import load_dataset
from scoreline.tasks.task import AnyTask

SUMMARIZE = Operation(
    "summarize",
    "Summarise a batch, to merge it later",
    "summaries",
    lambda task: Schemas(task.request, Summary),
    partial(load_dataset, partial=True),
    summarize_rows,
    example=lambda task: task.example.rows,
    from_batch=lambda task, batch, request, columns, limits: write_summary(batch),
)
MERGE = Operation(
    "merge",
    "Add up summaries, and report on them",
    "summaries",
    merge_schemas,
    load_summaries,
    report_on_merged,
    example=lambda task: {"summaries": [_example_summary(task)] * 2},
    document=lambda task, answer, context: report_document(task, answer["report"], context),
    records=lambda answer: report_records(answer["report"]),
    has_gauges=True,
)


def _example_summary(task: AnyTask) -> object:
    limits = Limits.model_construct()
    request = validate(task.request, task.example.rows, limits)
    summary = SUMMARIZE.answer(read_request(task.name, request, limits), limits).answer
    # The last digit of a logarithm differs between processors, and the published document must not.
    return json.loads(orjson.dumps(summary), parse_float=lambda text: round(float(text), 11))
