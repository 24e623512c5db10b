"""The requests and answers of compare."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from scoreline.operations.changes import Changes
from scoreline.operations.decisions import Constraint, Difference, Extent, shared_options
from scoreline.operations.operation import Schemas, answer_for, request_for
from scoreline.operations.search import SearchRequest
from scoreline.schemas.base import at_most, distinct
from scoreline.schemas.reports import Described, Report, Warned
from scoreline.schemas.requests import Named
from scoreline.tasks.task import AnyTask


class CompareRequest(SearchRequest):
    """What the request has for every task. `schemas_for` adds the task's columns."""

    models: Sequence[Named]
    metrics: (
        Annotated[list[str], Field(min_length=1), AfterValidator(distinct), at_most("max_checks")] | None
    ) = Field(
        None,
        description="The metrics to test. Default: `cost` if any cost is given; or else accuracy, and "
        "`roc_auc` if all are binary scores.",
    )


PairVerdict = Literal["a_better", "b_better", "no_clear_difference"]


class Pair(Difference):
    a: str
    """The first model's name."""
    b: str
    """The second model's name."""
    a_value: float | None
    """The first model's value."""
    b_value: float | None
    """The second model's."""
    difference: float | None
    """a - b. The interval is on this."""
    statistic: float | None
    """For McNemar's test, the rows of the rarer kind of disagreement; for DeLong's, z. Otherwise null."""
    p_value: float | None
    """Two-sided."""
    p_adjusted: float | None
    """With Holm's correction over all pairs and metrics."""
    verdict: PairVerdict
    """A model is better when `p_adjusted` is at most 1 - `confidence_level`."""
    message: str
    """The finding in a sentence."""


class SliceDifference(Described):
    by: str
    """The name of the group column."""
    value: str | None
    """The value that this slice's rows have in it."""
    metric: str
    """The metric's name."""
    difference: float | None
    """a - b on the slice's rows."""
    ci_low: float | None
    """Its lower confidence limit, which does not allow for the other slices."""
    ci_high: float | None
    """The upper limit."""


class PairChanges(Changes):
    a: str
    """The newer model, which was sent first."""
    b: str
    """The older model."""
    slices: list[SliceDifference]
    """For each value of each group column, and each metric."""


class ModelName(Described):
    name: str
    """The model's name."""


class ModelReport(ModelName):
    report: Report


class Pairs(Extent, Warned):
    pairs: list[Pair]
    """For each metric, every pair of models."""
    changes: list[PairChanges]
    """For each pair of models: the rows that flipped, and the slices that got worse."""


class Comparison(Pairs):
    """The answer for any task. `schemas_for` gives each task's, with its own type of report."""

    models: list[ModelReport]


def schemas_for(task: AnyTask) -> Schemas:
    model: Any = task.named_model
    about_models = Field(
        min_length=2, description="Two or more models, scored on the same rows. The newest comes first."
    )
    fields: dict[str, Any] = {"models": Annotated[list[model], about_models, at_most("max_models")]}
    about_report = "As if it had been sent alone."
    if task.has_operating_point:
        about_at = "Cut each model at its best threshold under this constraint."
        fields["at"] = Constraint | None, Field(None, description=about_at)
        about_report = (
            "As if it had been sent alone; with `at`, at its threshold for the first matrix metric."
        )
    request = request_for(
        task,
        "CompareRequest",
        task.truth,
        CompareRequest,
        *shared_options(task),
        about="Models to compare.",
        **fields,
    )
    report: Any = answer_for(task, "ModelReport", ModelName, report=(task.report, about_report))
    return Schemas(
        request, answer_for(task, "Comparison", Pairs, models=(list[report], "In the order sent."))
    )
