"""Requests for a report: the truth, one model's output, and the options."""

from pydantic import Field

from scoreline.schemas.base import Model, Name
from scoreline.schemas.columns import (
    Answers,
    Counts,
    GroupColumn,
    LabelColumn,
    LabelSets,
    Matrix,
    Numbers,
    Weights,
)
from scoreline.schemas.options import BinaryOptions, MulticlassOptions, MultilabelOptions, ThresholdOption


class RowDetails(Model):
    count: Counts | None = Field(None, description="How many times each row occurs.")
    sample_weight: Weights | None = Field(None, description="Each row's importance. Only the ratios matter.")
    groups: dict[Name, GroupColumn] | None = Field(
        None, description="Columns to slice by, each with a value per row. Null is a value like any other."
    )


class BinaryTruth(BinaryOptions, RowDetails):
    y_true: LabelColumn = Field(description="The actual label of each row.")


class MulticlassTruth(MulticlassOptions, RowDetails):
    y_true: LabelColumn = Field(description="The actual class of each row.")


class MultilabelTruth(MultilabelOptions, RowDetails):
    y_true: LabelSets = Field(
        description="Each row's actual labels: a 0 or 1 per label, or a list of strings."
    )


OUTPUT_COLUMNS = ("y_pred", "y_score")


class Output(Model):
    """One model's output, in `OUTPUT_COLUMNS`."""


class BinaryOutput(Output, ThresholdOption):
    y_pred: LabelColumn | None = Field(None, description="The predicted label of each row.")
    y_score: Numbers | None = Field(None, description="Each row's score; higher is more positive.")


class MulticlassOutput(Output):
    y_pred: Answers | None = Field(
        None, description="The predicted class. Default: that of the highest score."
    )
    y_score: Matrix | None = Field(None, description="For each row, a score per class.")


class MultilabelOutput(Output, ThresholdOption):
    y_pred: LabelSets | None = Field(
        None, description="Each row's predicted labels, in either form of `y_true`."
    )
    y_score: Matrix | None = Field(None, description="For each row, a score per label.")


class BinaryRequest(BinaryOutput, BinaryTruth):
    """Two classes. Send `y_pred`, `y_score` or both."""


class MulticlassRequest(MulticlassOutput, MulticlassTruth):
    """One class of several per row. Send `y_pred`, `y_score` or both."""


class MultilabelRequest(MultilabelOutput, MultilabelTruth):
    """Any number of labels per row. Send `y_pred`, `y_score` or both."""


Truth = BinaryTruth | MulticlassTruth | MultilabelTruth
ReportRequest = BinaryRequest | MulticlassRequest | MultilabelRequest
