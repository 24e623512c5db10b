"""The requests and answers of diagnose."""

from typing import Annotated

from pydantic import AfterValidator, Field

from scoreline.operations.operation import Schemas, answer_for, request_for
from scoreline.operations.search import FoundSlice, SearchRequest
from scoreline.schemas.base import distinct
from scoreline.schemas.reports import Described, Report
from scoreline.tasks.task import AnyTask


class DiagnoseRequest(SearchRequest):
    """What the request has for every task. `schemas_for` adds the task's columns."""

    reads_other_columns = True

    metrics: Annotated[list[str], Field(min_length=1, max_length=20), AfterValidator(distinct)] | None = (
        Field(
            None,
            description="Proportions of rows to examine. Default: recall and specificity for binary, "
            "else accuracy or subset_accuracy.",
        )
    )


class WeakSlice(FoundSlice):
    rest: float
    """The metric on all other rows."""


class GroupValue(Described):
    group: str | None
    """A value of the group column."""
    value: float
    """The metric on its rows."""


class GroupGap(Described):
    by: str
    """The group column."""
    metric: str
    """The metric's name."""
    lowest: GroupValue
    """The group with the lowest value."""
    highest: GroupValue
    """The group with the highest value."""
    difference: float
    """Highest - lowest."""
    ci_low: float
    """The lower end of the interval of the widest gap between any two groups. Never below 0."""
    ci_high: float
    """The upper end."""
    ratio: float | None
    """Lowest / highest; null when both are 0."""
    p_value: float
    """The test that all groups are alike. It allows for every pair of them."""
    message: str
    """The same for a reader."""


class ConfusedPair(Described):
    actual: str | None
    """The actual class. Multilabel: a label that was missed, or null if none was."""
    predicted: str | None
    """The predicted class; null for no usable prediction. Multilabel: a label wrongly given, or null."""
    n: int
    """Rows, after `count`."""
    share: float
    """Their proportion of the actual class or, if that is null, of the rows without the predicted label."""
    message: str
    """The same for a reader."""


class Mistake(Described):
    row: int
    """The row's position in the input, from 0."""
    line: int | None
    """Its line in the file, from 1. In a workbook, a JSON list or a Parquet file it is the row there."""
    file: str | None
    """The file that has this line, if the rows came from several."""
    id: str | None
    """Its id, if `id` was given."""
    actual: str | list[str] | None
    """Its class, or its labels."""
    predicted: str | list[str] | None
    """The model's answer; null if there was no usable one."""
    score: float | None
    """Binary: the row's score. Else that of the predicted class, or of the label that is most wrong."""
    columns: dict[str, str | None]
    """The row's cells in the table's other columns. Without a table, its groups and features."""
    message: str
    """The same for a reader."""


class Findings(Described):
    weak_slices: list[WeakSlice]
    """Slices that are worse than the rest beyond chance, the strongest evidence first."""
    most_suspect: WeakSlice | None
    """If no slice is proven weak, the one that comes nearest. Chance may well explain it."""
    columns_searched: list[str]
    """The groups and features. If a table's spec names none, the columns that were found suitable."""
    slices_tried: int
    """How many slices were tested, each once for each metric."""
    gaps: list[GroupGap]
    """For each group column and metric, where at least two groups have a value. `limit` does not cut it."""
    confusions: list[ConfusedPair]
    """What is taken for what, the largest first."""
    mistakes: list[Mistake]
    """Wrong rows, the most confident first."""


class Diagnosis(Findings):
    """The answer for any task. `schemas_for` gives each task's, with its own type of report."""

    report: Report


def schemas_for(task: AnyTask) -> Schemas:
    about = "A report's request, with the columns to search."
    request = request_for(task, "DiagnoseRequest", task.output, task.truth, DiagnoseRequest, about=about)
    return Schemas(
        request, answer_for(task, "Diagnosis", Findings, report=(task.report, "The report on the same rows."))
    )
