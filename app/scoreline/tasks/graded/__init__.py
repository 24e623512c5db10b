"""The graded task: each row is only right or wrong, as in the log of a language model's evaluation.

Its rows are counted as binary ones whose truth is always positive, and whose prediction is the grade.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from scoreline.core.arrays import sum_by
from scoreline.core.metrics import CATALOG
from scoreline.core.rows import Rows
from scoreline.data.columns import Columns, Labels, decides_a_row
from scoreline.data.encoding import Encoded, Thresholds
from scoreline.data.spellings import normal_form
from scoreline.errors import InputError, Loc, quote
from scoreline.render import words
from scoreline.schemas.columns import FILL_OR_DROP, Ids, Values
from scoreline.schemas.reports import PlainReport
from scoreline.schemas.requests import PROXY, MetricsOption, Output, ReportOptions, Truth
from scoreline.settings import Limits
from scoreline.tasks.task import Example, Task

# The keys are in normal form, in which true is 1 and false is 0.
_GRADES: Mapping[str, int] = {"1": 1, "0": 0, "pass": 1, "fail": 0, "c": 1, "i": 0}
_SPELLINGS = "true or false, 1 or 0, pass or fail, or C or I"


def _refuse_other_metrics(options: ReportOptions) -> None:
    for name in "beta", "bins", "cost_fn", "cost_fp", "max_fpr":
        if (default := Truth.model_fields[name].default) != getattr(options, name, default):
            raise InputError((name,), f"`{name}` has no effect on accuracy, this task's only metric.")


class GradedTruth(Truth):
    truth_field = "correct"
    clusters_are_runs = True

    cluster_id: Ids | None = Field(
        None, description="Rows with one value are runs of one sample. They are averaged, and count as one."
    )

    @model_validator(mode="after")
    def _only_accuracy(self) -> Self:
        _refuse_other_metrics(self)
        return self


class GradedOutput(Output):
    main = ("correct",)

    correct: Values | None = Field(None, description=f"Whether each row is right: {_SPELLINGS}.")
    proxy: Values | None = Field(None, description=PROXY)


class GradedRequest(GradedOutput, GradedTruth, MetricsOption):
    """Rows that are only right or wrong. Send `correct`."""


class Graded(Task[GradedTruth, PlainReport]):
    name, target_type = "graded", "binary"
    truth, output, request = GradedTruth, GradedOutput, GradedRequest
    example = Example(
        {"count": [150, 30, 5, 15]},
        {"correct": [True, True, False, False]},
        {"correct": [True, False, True, False]},
        {"metric": "accuracy", "min": 0.8},
    )
    metrics: Any = [CATALOG["accuracy"]]  # noqa: RUF012

    def prepare(self, request: GradedTruth, columns: Columns) -> GradedTruth:
        """Spells every grade as 0 or 1, and gives the runs of each sample one row's weight in all."""
        for loc in columns:
            if decides_a_row(loc) and loc[-1] == "correct" and (grades := columns.labels(*loc)) is not None:
                columns[loc] = _as_flags(grades, loc)
        if (samples := columns.labels("cluster_id")) is not None and len(samples):
            runs = sum_by(samples.codes, columns.numbers("count"), len(samples.names)).take(samples.codes)
            if np.ptp(runs):
                weight = columns.numbers("sample_weight")
                columns["sample_weight",] = (1 if weight is None else weight) / runs
        return request

    def encode(
        self, request: GradedTruth, columns: Columns, thresholds: Thresholds, limits: Limits
    ) -> Encoded:
        grades = (columns.labels(*model, "correct") for model in thresholds)
        right = [column.equals("1") for column in grades if column is not None]
        return ["0", "1"], [(Rows("binary", np.ones_like(each), each), None) for each in right]

    def class_names(self, labels: Sequence[str | None]) -> Mapping[str, int]:
        return _GRADES

    def check_merge(self, request: Any, labels: Mapping[int, Sequence[str | None]]) -> None:
        super().check_merge(request, labels)
        _refuse_other_metrics(request)

    def sentences(self, report: PlainReport, options: ReportOptions) -> list[str]:
        rows = words.counted(report["n"], "row")
        if report["clusters"] is not None:
            rows = f"{words.counted(report['clusters'], 'sample')}, each averaged over its runs"
        return [f"The model is right on {words.percent(report['metrics']['accuracy'] or 0)} of {rows}."]


def _as_flags(grades: Labels, loc: Loc) -> Labels:
    known = [_GRADES.get(normal_form(name or ""), -1) for name in grades.names]
    flags = np.array(known, np.int8).take(grades.codes)
    if (flags < 0).any():
        name = grades.names[grades.codes[row := int(flags.argmin())]]
        message = f"{quote(name)} is not a grade. Give {_SPELLINGS}. To leave such rows out, list it in "
        message += '`missing_values` and set `missing` to "drop".'
        if name is None:
            message = f"This grade is missing. {FILL_OR_DROP}"
        raise InputError((*loc, row), message, "label_type")
    return Labels(["0", "1"], flags)
