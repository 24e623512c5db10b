"""Requests for a report: the truth, one model's output, and the options."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from scoreline.schemas.base import Label, MissingMark, Model, Name, at_most, distinct, without_nulls
from scoreline.schemas.columns import (
    Answers,
    Classes,
    Counts,
    GroupColumn,
    Ids,
    LabelColumn,
    LabelSets,
    Matrix,
    Numbers,
    Scores,
    Weights,
)
from scoreline.schemas.options import BinaryOptions, MulticlassOptions, MultilabelOptions, ThresholdOption
from scoreline.schemas.times import TimeDetails

# Null and NaN are always missing, so listing them adds nothing.
_MissingMarks = Annotated[list[MissingMark], BeforeValidator(without_nulls), at_most("max_classes")]


class RowDetails(TimeDetails):
    count: Counts | None = Field(None, description="How many times each row occurs.")
    sample_weight: Weights | None = Field(None, description="Each row's importance. Only the ratios matter.")
    cluster_id: Ids | None = Field(
        None,
        description="Rows with one value, such as a patient's, are not independent. Intervals allow for it.",
    )
    strata: GroupColumn | None = Field(
        None, description="The column that decided how rows were weighted, such as a survey's region."
    )
    groups: dict[Name, GroupColumn] | None = Field(
        None, description="Columns to slice by, each with a value per row. Null is a value like any other."
    )
    missing: Literal["refuse", "drop"] = Field(
        "refuse", description="What to do with a row that lacks the truth or a model's output."
    )
    missing_values: _MissingMarks | None = Field(
        None, description="Values that mean missing, such as NA or -100, beside null, NaN and an empty cell."
    )
    normalize_labels: bool | None = Field(
        None,
        description="Whether spellings such as Cat, cat and cat. are one label or group value. By default "
        "they are, and a truth that holds two of them is refused. True always merges, and false never does.",
    )


BINARY_SCORES = "Each row's score, where higher is more positive; or its two, as predict_proba gives them."


class BinaryTruth(BinaryOptions, RowDetails):
    labels: Annotated[list[Label], Field(min_length=2, max_length=2), AfterValidator(distinct)] | None = (
        Field(None, description="The two labels, in the order of two score columns. Default: 0 and 1.")
    )
    extras: list[Literal["calibration_fit", "decision_curve"]] | None = Field(
        None, description="Further parts of the report to fill: calibration_fit, decision_curve."
    )
    y_true: LabelColumn = Field(description="The actual label of each row.")


class MulticlassTruth(MulticlassOptions, RowDetails):
    y_true: Classes = Field(description="The actual class of each row, or a 0 or 1 for each class.")


class MultilabelTruth(MultilabelOptions, RowDetails):
    y_true: LabelSets = Field(
        description="Each row's actual labels: a 0 or 1 per label, or a list of labels."
    )
    label_separator: Annotated[str, Field(min_length=1, max_length=20)] | None = Field(
        None,
        description='What stands between the labels where a row has them in one text, as in "rust scab".',
    )


OUTPUT_COLUMNS = ("y_pred", "y_score", "confidence")


_CONFIDENCE = "The model's confidence in its own `y_pred`, from 0 to 1, in place of `y_score`."


class Output(Model):
    """One model's output, in `OUTPUT_COLUMNS`."""


class BinaryOutput(Output, ThresholdOption):
    y_pred: LabelColumn | None = Field(None, description="The predicted label of each row.")
    y_score: Scores | None = Field(None, description=BINARY_SCORES)
    confidence: Numbers | None = Field(None, description=f"{_CONFIDENCE} It gives the score.")


class MulticlassOutput(Output):
    y_pred: Answers | None = Field(
        None, description="The predicted class. Default: that of the highest score."
    )
    y_score: Matrix | None = Field(None, description="For each row, a score per class.")
    confidence: Numbers | None = Field(None, description=f"{_CONFIDENCE} It gives the calibration.")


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
