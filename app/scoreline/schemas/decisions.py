"""Requests and answers of threshold, compare and gate."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from scoreline.errors import InputError
from scoreline.schemas.base import Label, Model, Name, at_most, distinct
from scoreline.schemas.columns import Numbers
from scoreline.schemas.options import ThresholdOption
from scoreline.schemas.reports import (
    Answer,
    BinaryReport,
    MulticlassReport,
    MultilabelReport,
    Range,
    Warned,
)
from scoreline.schemas.requests import (
    BinaryOutput,
    BinaryTruth,
    MulticlassOutput,
    MulticlassTruth,
    MultilabelOutput,
    MultilabelTruth,
)


class Bounded(Model):
    metric: str = Field(description="A name from `GET /v1/catalog`.")
    min: float | None = Field(None, description="The lowest acceptable value.")
    max: float | None = Field(None, description="The highest acceptable value.")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise InputError(("min",), "`min` is above `max`, so no value fits. Swap them.")
        return self


class Constraint(Bounded):
    """Limits on a matrix metric that a threshold must keep."""

    @model_validator(mode="after")
    def _limited(self) -> Self:
        if self.min is None and self.max is None:
            raise InputError((), "A constraint needs `min`, `max` or both.", "missing")
        return self


class ThresholdRequest(BinaryTruth):
    """Scores, and what the threshold should achieve."""

    y_score: Numbers = Field(description="Each row's score; higher is more positive.")
    objective: str = Field("youden_j", description="The matrix metric to make as good as possible.")
    constraints: Annotated[list[Constraint], at_most("max_checks")] = Field([], description="What must hold.")


class Named(Model):
    name: Name | None = Field(None, description="What the answer calls this model.")


class BinaryModel(BinaryOutput, Named):
    """One model's output on the rows of `y_true`."""


class MulticlassModel(MulticlassOutput, Named):
    """One model's output on the rows of `y_true`."""


class MultilabelModel(MultilabelOutput, Named):
    """One model's output on the rows of `y_true`."""


class CompareOptions(Model):
    metrics: (
        Annotated[list[str], Field(min_length=1), AfterValidator(distinct), at_most("max_checks")] | None
    ) = Field(
        None, description="The metrics to test. Default: accuracy, and `roc_auc` if all are binary scores."
    )


_MODELS = Field(min_length=2, description="Two or more models, scored on the same rows.")


class BinaryCompareRequest(CompareOptions, ThresholdOption, BinaryTruth):
    """Models to compare. `threshold` serves those that have none of their own."""

    models: Annotated[list[BinaryModel], _MODELS, at_most("max_models")]


class MulticlassCompareRequest(CompareOptions, MulticlassTruth):
    """Models to compare."""

    models: Annotated[list[MulticlassModel], _MODELS, at_most("max_models")]


class MultilabelCompareRequest(CompareOptions, ThresholdOption, MultilabelTruth):
    """Models to compare. `threshold` serves those that have none of their own."""

    models: Annotated[list[MultilabelModel], _MODELS, at_most("max_models")]


class Check(Bounded):
    """One condition of a release: `min` and `max`, or `margin`."""

    margin: float | None = Field(
        None, ge=0, description="How much worse than the incumbent is still acceptable."
    )
    at: Constraint | None = Field(
        None, description="Cut each model at its best threshold under this constraint."
    )
    by: Name | None = Field(None, description="A key of `groups`: the check is made on each of its slices.")
    label: Label | None = Field(
        None, description="A class: the check takes a binary metric of it against the rest."
    )

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.min is None and self.max is None) == (self.margin is None):
            raise InputError(
                (), "A check takes either `min` and/or `max`, or `margin`. For both, write two checks."
            )
        return self


class GateOptions(Model):
    checks: Annotated[
        list[Check],
        Field(min_length=1, description="One or more conditions; all must pass."),
        at_most("max_checks"),
    ]


_CANDIDATE = Field(description="The model that asks to ship.")
_INCUMBENT = Field(description="The model in use. A `margin` needs it.")


class BinaryGateRequest(GateOptions, ThresholdOption, BinaryTruth):
    """A candidate and its checks. `threshold` serves models that have none of their own."""

    candidate: Annotated[BinaryModel, _CANDIDATE]
    incumbent: Annotated[BinaryModel | None, _INCUMBENT] = None


class MulticlassGateRequest(GateOptions, MulticlassTruth):
    """A candidate and its checks."""

    candidate: Annotated[MulticlassModel, _CANDIDATE]
    incumbent: Annotated[MulticlassModel | None, _INCUMBENT] = None


class MultilabelGateRequest(GateOptions, ThresholdOption, MultilabelTruth):
    """A candidate and its checks. `threshold` serves models that have none of their own."""

    candidate: Annotated[MultilabelModel, _CANDIDATE]
    incumbent: Annotated[MultilabelModel | None, _INCUMBENT] = None


CompareRequest = BinaryCompareRequest | MulticlassCompareRequest | MultilabelCompareRequest
GateRequest = BinaryGateRequest | MulticlassGateRequest | MultilabelGateRequest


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


class Difference(Answer):
    metric: str
    """The metric's name."""
    ci_low: float | None
    """The lower end of the interval; null if there is none."""
    ci_high: float | None
    """The upper end."""
    method: str | None
    """How the interval, or the test, was made."""
    undefined: str | None
    """Why there is no value or no interval."""


class Pair(Difference):
    a: str
    """The first model's name."""
    b: str
    """The second model's name."""
    difference: float | None
    """a - b. The interval is on this."""
    statistic: float | None
    """z for DeLong's and the score test; the rarer kind of disagreement for the exact test."""
    p_value: float | None
    """Two-sided."""
    p_adjusted: float | None
    """With Holm's correction over this metric's pairs."""


class Comparison(Warned):
    pairs: list[Pair]
    """For each metric, every pair of models."""


class ModelName(Answer):
    name: str
    """The model's name."""


class BinaryModelReport(ModelName):
    report: BinaryReport
    """As if it had been sent alone."""


class MulticlassModelReport(ModelName):
    report: MulticlassReport
    """As if it had been sent alone."""


class MultilabelModelReport(ModelName):
    report: MultilabelReport
    """As if it had been sent alone."""


class BinaryComparison(Comparison):
    models: list[BinaryModelReport]
    """In the order sent."""


class MulticlassComparison(Comparison):
    models: list[MulticlassModelReport]
    """In the order sent."""


class MultilabelComparison(Comparison):
    models: list[MultilabelModelReport]
    """In the order sent."""


Verdict = Literal["pass", "fail", "inconclusive"]


class CheckResult(Difference):
    check: int
    """The check's index in the request."""
    by: str | None
    """The group column, for a check on slices."""
    group: str | None
    """The slice's value."""
    label: str | None
    """The class, for a check on one."""
    threshold: float | None
    """Where the candidate's scores were cut."""
    candidate: float | None
    """The candidate's value. For `min` and `max`, the interval is on this."""
    incumbent: float | None
    """The incumbent's value."""
    difference: float | None
    """candidate - incumbent. For `margin`, the interval is on this."""
    verdict: Verdict
    """`pass` or `fail` when the whole interval is on one side of the limit."""
    message: str
    """The finding in a sentence."""


class GateAnswer(Warned):
    verdict: Verdict
    """The worst verdict of any check."""
    checks: list[CheckResult]
    """A row per check and slice."""
