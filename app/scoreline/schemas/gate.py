"""The requests and answer of gate."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from scoreline.errors import InputError
from scoreline.schemas.base import Label, Model, Name, at_most
from scoreline.schemas.decisions import (
    BinaryModel,
    Bounded,
    Constraint,
    Difference,
    MulticlassModel,
    MultilabelModel,
    Verdict,
)
from scoreline.schemas.options import ThresholdOption
from scoreline.schemas.reports import (
    Warned,
)
from scoreline.schemas.requests import (
    BinaryTruth,
    MulticlassTruth,
    MultilabelTruth,
)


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

    def model_post_init(self, context: object) -> None:
        if self.extras:
            raise InputError(
                ("extras",), "`extras` are parts of a report, and a gate has none. Leave them out."
            )


class MulticlassGateRequest(GateOptions, MulticlassTruth):
    """A candidate and its checks."""

    candidate: Annotated[MulticlassModel, _CANDIDATE]
    incumbent: Annotated[MulticlassModel | None, _INCUMBENT] = None


class MultilabelGateRequest(GateOptions, ThresholdOption, MultilabelTruth):
    """A candidate and its checks. `threshold` serves models that have none of their own."""

    candidate: Annotated[MultilabelModel, _CANDIDATE]
    incumbent: Annotated[MultilabelModel | None, _INCUMBENT] = None


GateRequest = BinaryGateRequest | MulticlassGateRequest | MultilabelGateRequest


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
