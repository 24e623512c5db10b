"""The request and answer of threshold."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from scoreline.errors import InputError
from scoreline.operations.decisions import Constraint, Extent
from scoreline.schemas.base import at_most
from scoreline.schemas.columns import Scores
from scoreline.schemas.reports import Described, Range, Warned
from scoreline.schemas.requests import Output
from scoreline.tasks.binary.schemas import BINARY_SCORES, BinaryReport, BinaryTruth


class BinaryScores(Output):
    main = ("y_score",)

    y_score: Scores = Field(description=BINARY_SCORES)


class ThresholdRequest(BinaryScores, BinaryTruth):
    """Scores, and what the threshold should achieve."""

    objective: str = Field("youden_j", description="The matrix metric to make as good as possible.")
    constraints: Annotated[list[Constraint], at_most("max_checks")] = Field([], description="What must hold.")
    assurance: float | None = Field(
        None,
        gt=0.5,
        le=0.9999,
        description="The chance, such as 0.95, that the constraints hold on new rows.",
    )

    @model_validator(mode="after")
    def _something_to_assure(self) -> Self:
        if self.assurance is not None and not self.constraints:
            message = (
                "`assurance` is the chance that constraints hold, and there are none. Add `constraints`."
            )
            raise InputError(("assurance",), message, "missing")
        return self


class OutOfBag(Described):
    metrics: dict[str, float | None]
    """Means of the objective and the constrained metrics, on the rows that each resample left out."""
    feasible_share: float
    """The share of resamples whose threshold also kept the constraints on the rows left out."""


class ThresholdAnswer(Extent, Warned):
    feasible: bool
    """Whether any threshold keeps the constraints, and with `assurance` is shown to."""
    threshold: float | None
    """The best one."""
    objective: str
    """The metric it is best for."""
    assurance: float | None
    """As asked."""
    rows_needed: int | None
    """If these rows are too few for `assurance`: the fewest in all, of this mix, that could give it."""
    report: BinaryReport | None
    """The report at that threshold."""
    threshold_interval: Range | None
    """With `bootstrap`: where the choice falls in resamples."""
    out_of_bag: OutOfBag | None
    """With `bootstrap`: how the choice holds on rows that played no part in it."""
