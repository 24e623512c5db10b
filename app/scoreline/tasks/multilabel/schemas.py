"""The request and the report of the multilabel task."""

import sys
from typing import Annotated, Any

from pydantic import Field, PlainValidator, WithJsonSchema

from scoreline.errors import InputError, quote
from scoreline.schemas.columns import LabelSets, Matrix
from scoreline.schemas.reports import BinaryMatrix, ClassResult, Described, ReportDetails, Result, SliceKey
from scoreline.schemas.requests import (
    ClassLabels,
    DecisionOption,
    MetricsOption,
    Output,
    RowOptions,
    Truth,
)


class MultilabelOptions(RowOptions):
    labels: ClassLabels | None = Field(None, description="The labels, in the order of the matrices' columns.")


class MultilabelTruth(MultilabelOptions, Truth):
    y_true: LabelSets = Field(
        description="Each row's actual labels: a 0 or 1 per label, or a list of labels."
    )
    label_separator: Annotated[str, Field(min_length=1, max_length=20)] | None = Field(
        None,
        description='What stands between the labels where a row has them in one text, as in "rust scab".',
    )


def _read_thresholds(value: Any) -> float | list[float]:
    several = isinstance(value, list)
    for index, each in enumerate(value if several else [value]):
        if type(each) not in (int, float) or not abs(each) <= sys.float_info.max:
            raise InputError(
                (index,) * several, f"A threshold is a finite number, not {quote(each)}.", "float_type"
            )
    return [float(each) for each in value] if several else float(value)


_NUMBERS = {"anyOf": [{"type": "number"}, {"type": "array", "items": {"type": "number"}}]}


class LabelThresholds(DecisionOption):
    threshold: (
        Annotated[float | list[float], PlainValidator(_read_thresholds), WithJsonSchema(_NUMBERS)] | None
    ) = Field(
        None,
        description="Scores from here up are positive: one number, or one for each label in the order of "
        "`labels`. The default is 0.5 for scores within [0, 1]. Not beside `y_pred`.",
    )


_SCORES = "For each row, a score per label."


class MultilabelScores(Output):
    main = ("y_score",)

    y_score: Matrix = Field(description=_SCORES)


class MultilabelOutput(Output, LabelThresholds):
    y_pred: LabelSets | None = Field(
        None, description="Each row's predicted labels, in either form of `y_true`."
    )
    y_score: Matrix | None = Field(None, description=_SCORES)


class MultilabelRequest(MultilabelOutput, MultilabelTruth, MetricsOption):
    """Any number of labels per row. Send `y_pred`, `y_score` or both."""


class MultilabelBaseline(Described):
    labels: list[str]
    """The most common label set."""
    p_value: float
    """One-sided McNemar test of exact matches against always answering with it."""


class MultilabelResult(Result):
    confusion_matrix: BinaryMatrix | None
    """The sum of the labels' matrices. Null for raw scores with no threshold."""
    baseline: MultilabelBaseline | None
    """The test against guessing. Null in a merged report, and where the matrix is."""


class MultilabelSlice(MultilabelResult, SliceKey):
    pass


class MultilabelReport(MultilabelResult, ReportDetails):
    labels: list[str]
    """The labels, in the order of `classes`."""
    threshold: float | None
    """The threshold. Null when the matrices come from predictions or from several thresholds."""
    shortest_threshold: float | None
    """The number with the fewest digits that cuts these rows as `threshold` does."""
    thresholds: list[float] | None
    """Each label's own threshold, where they have one each. Null in a merged report."""
    classes: list[ClassResult]
    """Each label as a binary problem."""
    slices: list[MultilabelSlice]
    """A result for each value of each group column."""
