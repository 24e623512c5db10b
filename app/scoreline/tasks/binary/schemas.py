"""The request and the report of the binary task."""

from typing import Annotated, Literal, NotRequired, Self

from pydantic import AfterValidator, Field, model_validator

from scoreline.errors import InputError
from scoreline.schemas.base import MAX_COUNT, Label, distinct
from scoreline.schemas.columns import Costs, LabelColumn, Numbers, Scores, Values
from scoreline.schemas.reports import (
    Baseline,
    BinaryMatrix,
    CalibrationBin,
    CurvePoint,
    Described,
    Measures,
    Range,
    ReportDetails,
    Result,
    SliceKey,
)
from scoreline.schemas.requests import (
    CONFIDENCE,
    PROXY,
    ROW_COST,
    MetricsOption,
    Output,
    PrevalenceOption,
    RowOptions,
    ThresholdOption,
    Truth,
)


class BinaryOptions(RowOptions, PrevalenceOption):
    pos_label: Label | None = Field(
        None, description="The positive label. It may be left out for 0/1, -1/1 and boolean labels."
    )


BINARY_SCORES = "Each row's score, where higher is more positive; or its two, as predict_proba gives them."


class BinaryTruth(BinaryOptions, Truth):
    labels: Annotated[list[Label], Field(min_length=2, max_length=2), AfterValidator(distinct)] | None = (
        Field(None, description="The two labels, in the order of two score columns. Default: 0 and 1.")
    )
    extras: list[Literal["calibration_fit", "decision_curve"]] | None = Field(
        None, description="Further parts of the report to fill: calibration_fit, decision_curve."
    )
    y_true: LabelColumn = Field(description="The actual label of each row.")
    proxy: Values | None = Field(None, description=PROXY)
    row_cost: Costs | None = Field(None, description=ROW_COST)
    row_cost_for: Literal["both", "fn", "fp"] = Field(
        "both",
        description="The mistakes that `row_cost` multiplies: false negatives, false positives or both.",
    )

    @model_validator(mode="after")
    def _row_cost_applies(self) -> Self:
        if self.row_cost is None and self.row_cost_for != "both":
            raise InputError(("row_cost",), "`row_cost_for` needs the column `row_cost`. Give it.", "missing")
        if self.row_cost is not None and self.target_prevalence is not None:
            message = (
                "`row_cost` cannot be reweighted to `target_prevalence`. "
                "To reweight the classes, give each a `sample_weight`."
            )
            raise InputError(("target_prevalence",), message)
        return self


class BinaryScores(Output):
    main = ("y_score",)

    y_score: Scores = Field(description=BINARY_SCORES)


class BinaryOutput(Output, ThresholdOption):
    y_pred: LabelColumn | None = Field(None, description="The predicted label of each row.")
    y_score: Scores | None = Field(None, description=BINARY_SCORES)
    confidence: Numbers | None = Field(None, description=f"{CONFIDENCE} It gives the score.")


class BinaryRequest(BinaryOutput, BinaryTruth, MetricsOption):
    """Two classes. Send `y_pred`, `y_score` or both."""


_Count = Annotated[int, Field(ge=0, le=MAX_COUNT)]


class CountsQuery(BinaryOptions, MetricsOption):
    tp: _Count = Field(description="Positives predicted positive.", examples=[100])
    fp: _Count = Field(description="Negatives predicted positive.", examples=[10])
    tn: _Count = Field(description="Negatives predicted negative.", examples=[50])
    fn: _Count = Field(description="Positives predicted negative.", examples=[5])


class Fitted(Range):
    value: float
    """The maximum-likelihood estimate."""
    method: str
    """Of the interval: `wald`, `sandwich` for uneven weights, or `clustered`."""


class CalibrationFit(Described):
    slope: Fitted | None
    """Of the logistic regression of the truth on the score's logit. 1 is ideal."""
    intercept: Fitted | None
    """Of the same with the slope held at 1. 0 is ideal."""
    observed_to_expected: Fitted | None
    """The proportion of rows that is positive, divided by the mean score. 1 is ideal."""
    undefined: dict[str, str]
    """For each of the three that is null, a code that says why."""


class NetBenefit(Described):
    threshold: float
    """The risk from which acting is worth it."""
    net_benefit: float
    """True positives less false positives times the threshold's odds, per row."""
    treat_all: float
    """The same for acting on every row. Acting on none gives 0."""


class AtPrevalence(Measures):
    prevalence: float
    """The proportion of positives that the classes were reweighted to."""


class BinaryResult(Result):
    confusion_matrix: BinaryMatrix | None
    """Rows, or their weights, by actual and predicted label. Null for raw scores with no threshold."""
    baseline: Baseline | None
    """The test against guessing. Null where the matrix is, and where `metrics` leaves out accuracy."""
    at_prevalence: AtPrevalence | None
    """The matrix metrics at `target_prevalence`, if that was sent."""


class BinarySlice(BinaryResult, SliceKey):
    calibration_fit: NotRequired[CalibrationFit]
    """The slice's own fit, if `extras` asks for it."""


class BinaryReport(BinaryResult, ReportDetails):
    pos_label: str
    """The positive label."""
    threshold: float | None
    """The threshold. Null when the matrix comes from predictions or from several thresholds."""
    shortest_threshold: float | None
    """The number with the fewest digits that cuts these rows as `threshold` does."""
    curve: list[CurvePoint]
    """The ROC and precision-recall curve, by falling threshold."""
    calibration: list[CalibrationBin]
    """Empty unless the scores are probabilities."""
    calibration_fit: CalibrationFit | None
    """Null unless `extras` asks for it."""
    decision_curve: list[NetBenefit]
    """At the thresholds 0.01 to 0.99. Empty unless `extras` asks for it and the scores are probabilities."""
    slices: list[BinarySlice]
    """A result for each value of each group column."""
