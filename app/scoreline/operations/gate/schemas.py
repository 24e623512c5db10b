"""The requests and answer of gate."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from scoreline.errors import InputError
from scoreline.operations.changes import Changes
from scoreline.operations.decisions import Bounded, Constraint, Difference, Extent, Verdict, shared_options
from scoreline.operations.operation import Schemas, request_for
from scoreline.operations.search import Condition, SearchRequest
from scoreline.schemas.base import Label, Name, at_most
from scoreline.schemas.reports import (
    Described,
    Warned,
)
from scoreline.schemas.requests import Named
from scoreline.tasks.task import AnyTask

_DIFFERENCES = ("margin", "min_gain", "max_gap")


class Check(Bounded):
    """One condition of a release: `min` and `max`, or `margin`, `min_gain` or `max_gap`."""

    margin: float | None = Field(
        None, ge=0, description="How much worse than the incumbent is still acceptable."
    )
    min_gain: float | None = Field(None, ge=0, description="How much better than the incumbent it must be.")
    max_gap: float | None = Field(
        None, ge=0, description="The most by which any two slices of `by` may differ."
    )
    at: Constraint | None = Field(
        None, description="Cut each model at its best threshold under this constraint."
    )
    by: Name | None = Field(None, description="A group column: the check is made on each of its slices.")
    label: Label | None = Field(
        None, description="A class: the check takes a binary metric of it against the rest."
    )

    search: bool = Field(
        False,
        description="With `margin`: the check also fails if any slice of the groups and features, "
        "crossed ones too, is shown to be worse by more than the margin.",
    )

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        limited = self.min is not None or self.max is not None
        if limited + sum(getattr(self, name) is not None for name in _DIFFERENCES) != 1:
            kinds = "`min` and/or `max`, or one of `margin`, `min_gain` and `max_gap`"
            raise InputError((), f"A check takes {kinds}. For several, write a check each.")
        if self.search and self.margin is None:
            raise InputError(("search",), "`search` looks for slices that are worse by a `margin`. Give one.")
        if self.max_gap is not None and self.by is None:
            raise InputError(("by",), "`max_gap` is between slices. Name their column with `by`.", "missing")
        return self

    @property
    def kind(self) -> str | None:
        """The field that limits a difference; None for `min` and `max`."""
        return next((name for name in _DIFFERENCES if getattr(self, name) is not None), None)

    @property
    def compares(self) -> bool:
        """Whether it is on the difference from the incumbent."""
        return self.kind in ("margin", "min_gain")

    def limits(self, higher_is_better: bool) -> tuple[float | None, float | None]:
        """The lowest and the highest that what is judged may be."""
        if self.max_gap is not None:
            return None, self.max_gap
        if (gain := self.min_gain if self.margin is None else -self.margin) is None:
            return self.min, self.max
        return (gain, None) if higher_is_better else (None, -gain)


class GateRequest(SearchRequest):
    """What the request has for every task. `schemas_for` adds the task's columns."""

    candidate: Named
    incumbent: Named | None = None
    checks: Annotated[
        list[Check],
        Field(min_length=1, description="One or more conditions; all must pass."),
        at_most("max_checks"),
    ]

    @model_validator(mode="after")
    def _features_have_a_use(self) -> Self:
        if self.features and self.incumbent is None:
            raise InputError(
                ("features",), "`features` are searched for regressions from an `incumbent`. Give one."
            )
        return self

    @model_validator(mode="after")
    def _no_extras(self) -> Self:
        if getattr(self, "extras", None):
            raise InputError(("extras",), "`extras` are parts of a report, and a gate has none. Omit them.")
        return self

    @model_validator(mode="after")
    def _no_standard_intervals(self) -> Self:
        if getattr(self, "interval_method", None) == "standard":
            message = 'The "standard" intervals would pass too many bad models. Leave `interval_method` out.'
            raise InputError(("interval_method",), message)
        return self


class SliceValue(Described):
    group: str | None
    """The slice's value in its group column."""
    value: float
    """The metric on its rows."""


class CheckResult(Difference):
    check: int
    """The check's index in the request."""
    by: str | None
    """The group column, for a check on slices."""
    group: str | None
    """The slice's value."""
    where: list[Condition] | None
    """With `search`: the slice that fails the check, if any. The other fields still describe all rows."""
    label: str | None
    """The class, for a check on one."""
    threshold: float | None
    """The candidate's threshold."""
    shortest_threshold: float | None
    """With `at`: the number with the fewest digits that cuts these rows alike. Else `threshold`."""
    candidate: float | None
    """The candidate's value, or for `max_gap` its widest gap. `min`, `max` and `max_gap` limit this."""
    incumbent: float | None
    """The incumbent's value."""
    baseline: float | None
    """For a check on accuracy: that of always giving the most common answer, on the same rows."""
    difference: float | None
    """candidate - incumbent. `margin` and `min_gain` limit this. The interval is on what is limited."""
    lowest: SliceValue | None
    """For `max_gap`: the slice with the lowest value."""
    highest: SliceValue | None
    """For `max_gap`: the slice with the highest."""
    verdict: Verdict
    """`pass` if the whole interval keeps the limit. `fail` if none does, allowing for the other checks."""
    rows_needed: int | None
    """If inconclusive: the total rows, of this mix, to settle it 80% of the time. Null if none would.
    With `cluster_id`, the added rows must come from new clusters."""
    message: str
    """The finding in a sentence."""


class GateAnswer(Changes, Extent, Warned):
    verdict: Verdict
    """The worst verdict of any check."""
    checks: list[CheckResult]
    """A row per check and slice."""


def schemas_for(task: AnyTask) -> Schemas:
    request = request_for(
        task,
        "GateRequest",
        task.truth,
        GateRequest,
        *shared_options(task),
        about="A candidate and its checks.",
        candidate=(task.named_model, Field(description="The model that asks to ship.")),
        incumbent=(
            task.named_model | None,
            Field(None, description="The model in use. `margin` and `min_gain` need it."),
        ),
    )
    return Schemas(request, GateAnswer)
