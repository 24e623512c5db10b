"""The request and answer of threshold."""

from typing import Annotated

from pydantic import Field

from scoreline.schemas.base import at_most
from scoreline.schemas.columns import Scores
from scoreline.schemas.decisions import Constraint
from scoreline.schemas.reports import (
    Answer,
    BinaryReport,
    Range,
    Warned,
)
from scoreline.schemas.requests import (
    BINARY_SCORES,
    BinaryTruth,
    Output,
)


class ThresholdRequest(Output, BinaryTruth):
    """Scores, and what the threshold should achieve."""

    y_score: Scores = Field(description=BINARY_SCORES)
    objective: str = Field("youden_j", description="The matrix metric to make as good as possible.")
    constraints: Annotated[list[Constraint], at_most("max_checks")] = Field([], description="What must hold.")


class OutOfBag(Answer):
    metrics: dict[str, float | None]
    """Means of the objective and the constrained metrics, on the rows that each resample left out."""
    feasible_share: float
    """The share of resamples whose threshold also kept the constraints on the rows left out."""


class ThresholdAnswer(Warned):
    feasible: bool
    """Whether any threshold keeps the constraints."""
    threshold: float | None
    """The best one."""
    objective: str
    """The metric it is best for."""
    report: BinaryReport | None
    """The report at that threshold."""
    threshold_interval: Range | None
    """With `bootstrap`: where the choice falls in resamples."""
    out_of_bag: OutOfBag | None
    """With `bootstrap`: how the choice holds on rows that played no part in it."""
