"""The request and answer of threshold."""

from typing import Annotated, Any, Self, cast

from pydantic import Field, model_validator

from scoreline.errors import InputError
from scoreline.operations.decisions import Constraint, Extent
from scoreline.operations.operation import Schemas, answer_for, request_for
from scoreline.schemas.base import at_most
from scoreline.schemas.reports import Described, Range, Warned
from scoreline.schemas.requests import Truth
from scoreline.tasks.task import AnyTask


class ThresholdRequest(Truth):
    """What the request has for every task. `schemas_for` adds the task's columns."""

    objective: str | None = Field(
        None,
        description="The metric to make as good as possible. Default: `cost` if any cost is given; or else "
        "`youden_j`, and `coverage` for multiclass.",
    )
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
    """The proportion of resamples whose threshold also kept the constraints on the rows left out."""


class TriedThreshold(Described):
    threshold: float
    """One of the thresholds that were tried."""
    metrics: dict[str, float | None]
    """What it would give."""


class Choice(Described):
    feasible: bool
    """Whether any threshold keeps the constraints, and with `assurance` is shown to."""
    threshold: float | None
    """The best one. For multiclass, send it as `min_confidence`."""
    shortest_threshold: float | None
    """The number with the fewest digits that decides these rows as `threshold` does."""
    rows_needed: int | None
    """If these rows are too few for `assurance`: the fewest in all, of this mix, that could give it."""
    threshold_interval: Range | None
    """With `bootstrap`: where the choice falls in resamples."""
    out_of_bag: OutOfBag | None
    """With `bootstrap`: how the choice holds on rows that played no part in it."""
    curve: list[TriedThreshold]
    """By falling threshold: the cost if any is given, and for multiclass the coverage and its accuracy."""


class Goal(Extent, Warned):
    objective: str
    """The metric that the choice is best for."""
    assurance: float | None
    """As asked."""


class OneThreshold(Goal, Choice):
    pass


class ThresholdsByLabel(Goal):
    feasible: bool
    """Whether every label has a threshold."""
    labels: list[str]
    """The labels, in the order of `thresholds` and `choices`."""
    thresholds: list[float | None]
    """The best one for each label, or null if none keeps the constraints. Send the list as `threshold`."""
    rows_needed: int | None
    """The most that any label needs."""
    choices: list[Choice]
    """The details of each label's search."""


def schemas_for(task: AnyTask) -> Schemas | None:
    if (search := task.search) is None:
        return None
    about = "A model's scores, and what the threshold should achieve."
    request = request_for(task, "ThresholdRequest", search.output, task.truth, ThresholdRequest, about=about)
    base, report = ThresholdsByLabel if search.per_label else OneThreshold, cast(Any, task.report) | None
    return Schemas(
        request, answer_for(task, "ThresholdAnswer", base, report=(report, "The report at that threshold."))
    )
