"""The request and the report of the multiclass task."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from scoreline.errors import InputError
from scoreline.schemas.base import WHOLE
from scoreline.schemas.columns import Answers, Classes, Costs, Matrix, Numbers, Values
from scoreline.schemas.reports import (
    Amount,
    Baseline,
    CalibrationBin,
    ClassResult,
    Described,
    ReportDetails,
    Result,
    SliceKey,
)
from scoreline.schemas.requests import (
    CONFIDENCE,
    PROXY,
    ROW_COST,
    ClassLabels,
    MetricsOption,
    OrdinalOption,
    Output,
    ReportOptions,
    RowOptions,
    Truth,
)
from scoreline.tasks.multiclass.costs import CostOptions, MinConfidence


def refuse_binary_costs(options: ReportOptions) -> None:
    """A cost of 1 is the default, which generated clients send without being asked."""
    for name in "cost_fp", "cost_fn":
        if getattr(options, name) != 1:
            message = (
                f"`{name}` would not change a multiclass report, where each mistake is a false positive "
                "of one class and a false negative of another. Give `costs` instead."
            )
            raise InputError((name,), message)


class MulticlassOptions(RowOptions, OrdinalOption, CostOptions):
    labels: ClassLabels | None = Field(
        None,
        description="The classes, in the order of the score columns. "
        "Scores need it unless `y_true` holds the column numbers.",
    )
    top_k: Annotated[int, Field(ge=1, le=2**31), WHOLE] = Field(2, description="Guesses in `top_k_accuracy`.")
    unknown_predictions: Literal["refuse", "wrong"] = Field(
        "refuse", description="What a prediction is when it is null or no known class: an error, or a miss."
    )

    @model_validator(mode="after")
    def _no_binary_costs(self) -> Self:
        refuse_binary_costs(self)
        return self


class MulticlassTruth(MulticlassOptions, Truth):
    y_true: Classes = Field(description="The actual class of each row, or a 0 or 1 for each class.")
    proxy: Values | None = Field(None, description=PROXY)
    row_cost: Costs | None = Field(None, description=ROW_COST)

    @property
    def no_answer_is_wrong(self) -> bool:
        return self.unknown_predictions == "wrong"


class MulticlassColumns(Output):
    y_pred: Answers | None = Field(
        None, description="The predicted class. Default: that of the highest score."
    )
    y_score: Matrix | None = Field(None, description="For each row, a score per class.")
    confidence: Numbers | None = Field(
        None, description=f"{CONFIDENCE} It gives the calibration and the hand-off."
    )


class MulticlassOutput(MulticlassColumns, MinConfidence):
    pass


class MulticlassRequest(MulticlassOutput, MulticlassTruth, MetricsOption):
    """One class of several per row. Send `y_pred`, `y_score` or both."""


class MulticlassMatrix(Described):
    labels: list[str]
    """The classes, in the order of the rows and columns."""
    matrix: list[list[Amount]]
    """Actual class by predicted class."""
    unassigned: list[Amount]
    """Per actual class, the rows that were handed off or have no usable prediction."""


class MulticlassResult(Result):
    confusion_matrix: MulticlassMatrix
    """Rows, or their weights, by actual and predicted class."""
    baseline: Baseline | None
    """The test against guessing. Null where `metrics` leaves out accuracy."""


class MulticlassSlice(MulticlassResult, SliceKey):
    pass


class MulticlassReport(MulticlassResult, ReportDetails):
    min_confidence: float | None
    """Rows with less confidence were handed off. Null if none was set, or merged batches differ in it."""
    classes: list[ClassResult]
    """Each class against the rest."""
    calibration: list[CalibrationBin]
    """Of each row's highest score. Empty unless the scores are probabilities."""
    slices: list[MulticlassSlice]
    """A result for each value of each group column."""
