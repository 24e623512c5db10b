"""Every operation. An entry here is all that the server, the command and the library need."""

import json
from functools import partial

import orjson

from scoreline.core.rows import TASKS
from scoreline.data.dataset import load_dataset
from scoreline.operations.compare import compare
from scoreline.operations.diagnose.diagnose import diagnose
from scoreline.operations.examples import Sample
from scoreline.operations.gate import gate
from scoreline.operations.operation import AnyOperation, Operation, Schemas
from scoreline.operations.report.score import score
from scoreline.operations.summaries.merge import load_summaries, report_on_merged, score_batch, summarize_rows
from scoreline.operations.summaries.stored import write_summary
from scoreline.operations.threshold import choose_threshold
from scoreline.readers.requests import read_request
from scoreline.render.documents import comparison, diagnosis, report, threshold
from scoreline.render.documents import gate as gate_document
from scoreline.schemas import compare as compared
from scoreline.schemas import diagnose as diagnosed
from scoreline.schemas import gate as gated
from scoreline.schemas import reports, requests, summaries
from scoreline.schemas.base import validate
from scoreline.schemas.threshold import ThresholdAnswer, ThresholdRequest
from scoreline.settings import Limits

SCORE = Operation(
    "score",
    "Say how good a model is",
    "reports",
    {
        "binary": Schemas(requests.BinaryRequest, reports.BinaryReport),
        "multiclass": Schemas(requests.MulticlassRequest, reports.MulticlassReport),
        "multilabel": Schemas(requests.MultilabelRequest, reports.MultilabelReport),
    },
    load_dataset,
    score,
    example=lambda sample: sample.rows,
    document=report.document,
    from_batch=score_batch,
)
THRESHOLD = Operation(
    "threshold",
    "Choose where to cut the scores",
    "decisions",
    {"binary": Schemas(ThresholdRequest, ThresholdAnswer)},
    load_dataset,
    choose_threshold,
    example=lambda sample: (
        sample.rows | {"objective": "specificity", "constraints": [{"metric": "recall", "min": 0.95}]}
    ),
    document=threshold.document,
    verdict=lambda answer: "pass" if answer["feasible"] else "fail",
)
COMPARE = Operation(
    "compare",
    "Test which model is better",
    "decisions",
    {
        "binary": Schemas(compared.BinaryCompareRequest, compared.BinaryComparison),
        "multiclass": Schemas(compared.MulticlassCompareRequest, compared.MulticlassComparison),
        "multilabel": Schemas(compared.MultilabelCompareRequest, compared.MultilabelComparison),
    },
    load_dataset,
    compare,
    example=lambda sample: (
        sample.truth | {"models": [{"name": "new", **sample.good}, {"name": "old", **sample.poor}]}
    ),
    document=comparison.document,
)
GATE = Operation(
    "gate",
    "Decide whether a model may ship",
    "decisions",
    {
        "binary": Schemas(gated.BinaryGateRequest, gated.GateAnswer),
        "multiclass": Schemas(gated.MulticlassGateRequest, gated.GateAnswer),
        "multilabel": Schemas(gated.MultilabelGateRequest, gated.GateAnswer),
    },
    load_dataset,
    gate,
    example=lambda sample: (
        sample.truth | {"candidate": sample.good, "incumbent": sample.poor, "checks": [sample.check]}
    ),
    document=gate_document.document,
    verdict=lambda answer: answer["verdict"],
    blocks=True,
)
DIAGNOSE = Operation(
    "diagnose",
    "Find where a model fails",
    "reports",
    {
        "binary": Schemas(diagnosed.BinaryDiagnoseRequest, diagnosed.BinaryDiagnosis),
        "multiclass": Schemas(diagnosed.MulticlassDiagnoseRequest, diagnosed.MulticlassDiagnosis),
        "multilabel": Schemas(diagnosed.MultilabelDiagnoseRequest, diagnosed.MultilabelDiagnosis),
    },
    load_dataset,
    diagnose,
    example=lambda sample: sample.rows | {"limit": 5},
    document=diagnosis.document,
)
SUMMARIZE = Operation(
    "summarize",
    "Summarise a batch, to merge it later",
    "summaries",
    {task: Schemas(SCORE.schemas[task].request, summaries.Summary) for task in TASKS},
    partial(load_dataset, partial=True),
    summarize_rows,
    example=lambda sample: sample.rows,
    from_batch=lambda batch, request, columns, limits: write_summary(batch),
)
MERGE = Operation(
    "merge",
    "Add up summaries, and report on them",
    "summaries",
    {
        "binary": Schemas(summaries.BinaryMergeRequest, summaries.BinaryMerged),
        "multiclass": Schemas(summaries.MergeRequest, summaries.MulticlassMerged),
        "multilabel": Schemas(summaries.MergeRequest, summaries.MultilabelMerged),
    },
    load_summaries,
    report_on_merged,
    example=lambda sample: {"summaries": [_example_summary(sample)] * 2},
    document=lambda answer, context: report.document(answer["report"], context),
)

_ALL: list[AnyOperation] = [SCORE, THRESHOLD, COMPARE, GATE, DIAGNOSE, SUMMARIZE, MERGE]
OPERATIONS = {operation.name: operation for operation in _ALL}


def _example_summary(sample: Sample) -> object:
    limits = Limits.model_construct()
    request = validate(SUMMARIZE.schemas[sample.task].request, sample.rows, limits)
    summary = SUMMARIZE.answer(read_request(sample.task, request, limits), limits).answer
    # The last digit of a logarithm differs between processors, and the published document must not.
    return json.loads(orjson.dumps(summary), parse_float=lambda text: round(float(text), 11))
