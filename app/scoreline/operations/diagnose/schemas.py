"""Where does the model fail, and is that more than chance?"""

from typing import Annotated

from pydantic import AfterValidator, Field

from scoreline.operations.operation import Schemas, answer_for, request_for
from scoreline.schemas.base import WHOLE, Name, distinct
from scoreline.schemas.columns import Ids, Numbers
from scoreline.schemas.reports import Described, Report
from scoreline.schemas.requests import Truth
from scoreline.tasks.task import AnyTask


class DiagnoseRequest(Truth):
    """What the request has for every task. `schemas_for` adds the task's columns."""

    features: dict[Name, Numbers] | None = Field(
        None, description="Numeric columns, cut near their deciles into ranges to search."
    )
    id: Ids | None = Field(
        None, description="Each row's id, to name the mistakes. Models' files are joined on it."
    )
    metrics: Annotated[list[str], Field(min_length=1, max_length=20), AfterValidator(distinct)] | None = (
        Field(
            None,
            description="Shares of rows to examine. Default: recall and specificity for binary, "
            "else accuracy or subset_accuracy.",
        )
    )
    limit: Annotated[int, Field(ge=1, le=10_000), WHOLE] = Field(
        10, description="The most weak slices, confusions and mistakes to list."
    )


class ValueCondition(Described):
    by: str
    """A group column, or a feature."""
    value: str | None
    """The rows' value in it. For a feature it is null: the rows that have no number."""


class RangeCondition(Described):
    by: str
    """A feature."""
    low: float
    """The lower end, included."""
    high: float
    """The upper end, not included."""


Condition = ValueCondition | RangeCondition


class WeakSlice(Described):
    where: list[Condition]
    """One or two conditions, which the slice's rows all meet."""
    metric: str
    """The metric on which it is weak."""
    n: int
    """Its rows, after `count`."""
    support: int
    """Those of them that the metric is a share of: for recall, the positives."""
    value: float
    """The metric on the slice."""
    rest: float
    """The metric on all other rows."""
    ci_low: float
    """The lower end of the interval of value - rest. It does not allow for the search."""
    ci_high: float
    """The upper end."""
    p_adjusted: float
    """One-sided Fisher test against the rest, with Holm's correction for `slices_tried`."""
    message: str
    """The same for a reader."""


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
    """Their share of the actual class. Where that is null, of the rows without the predicted label."""
    message: str
    """The same for a reader."""


class Mistake(Described):
    row: int
    """The row's position in the input, from 0."""
    id: str | None
    """Its id, if `id` was given."""
    actual: str | list[str] | None
    """Its class, or its labels."""
    predicted: str | list[str] | None
    """The model's answer; null if there was no usable one."""
    score: float | None
    """Binary: the row's score. Else that of the predicted class, or of the label that is most wrong."""
    message: str
    """The same for a reader."""


class Findings(Described):
    weak_slices: list[WeakSlice]
    """Slices that are worse than the rest beyond chance, the strongest evidence first."""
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
