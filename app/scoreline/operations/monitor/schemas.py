"""The request and the answer of monitor."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from scoreline.operations.decisions import Constraint, Extent
from scoreline.operations.operation import Schemas, request_for
from scoreline.operations.summaries.schemas import Summary
from scoreline.schemas.base import WHOLE, Model, at_most, distinct
from scoreline.schemas.reports import Change, Described, Interval, Warned
from scoreline.schemas.requests import Truth
from scoreline.schemas.times import Period
from scoreline.tasks.task import AnyTask


class Limit(Constraint):
    """A floor or a ceiling that a metric must keep."""


class MonitorOptions(Model):
    summaries: list[Summary] | None = Field(
        None,
        min_length=1,
        fail_fast=True,
        description="In place of rows: summaries that were made with `time`.",
    )
    metrics: Annotated[list[str], Field(min_length=1, max_length=20), AfterValidator(distinct)] | None = (
        Field(
            None,
            description="What to watch against the reference. Default, without `checks`: as in diagnose.",
        )
    )
    checks: Annotated[list[Limit], at_most("max_checks")] = Field(
        [], description="Floors and ceilings. A metric that has one is watched against that alone."
    )
    reference: Annotated[int, Field(ge=3, le=10**6), WHOLE] | None = Field(
        None,
        description="How many of the first periods show normal behaviour. Default: 168 hours, 28 days, "
        "12 weeks or 6 months. A check needs them only to learn how much the metric wobbles, and takes "
        "24 hours, 7 days, 4 weeks or 4 months.",
    )
    looks: Annotated[int, Field(ge=1, le=10**9), WHOLE] | None = Field(
        None,
        description="Over this many periods, the risk of any false alarm is at most 1 - `confidence_level`. "
        "Default: a year's worth.",
    )


class MonitorRequest(MonitorOptions, Truth):
    """What the request has for every task. `schemas_for` adds the task's columns."""


class Subject(Described):
    by: str | None
    """The group column, or null for all rows."""
    value: str | None
    """The slice's value in it."""


class Alarm(Change, Subject):
    limit: float | None
    """The floor or ceiling that was crossed, or null for a change from the reference."""
    raised: str
    """The period that settled it. More history does not change this, or `since`."""
    recovered: str | None
    """The period that settled that the metric was back to normal, or null."""
    message: str
    """The same for a reader."""


class Watched(Subject):
    metric: str
    """The metric's name."""
    state: Literal["steady", "alarm", "recovered", "too_early"]
    """As of the latest period."""
    reference: float | None
    """The metric over the reference periods. Null for a check, and while it is too early."""
    reference_until: str | None
    """The last of those periods."""
    periods_needed: int
    """How many more periods must have a value before it can be judged."""


class PeriodResult(Subject):
    period: str
    """Its start, as a report names it."""
    n: int
    """Its rows, after `count`."""
    labelled: int | None
    """How many of them have the truth, with `missing` "estimate"; otherwise null."""
    metrics: dict[str, float | None]
    """The watched metrics; null where undefined, and the period is then skipped for that metric."""
    intervals: dict[str, Interval]
    """Their confidence intervals, each for this period alone."""


class Monitoring(Extent, Warned):
    verdict: Literal["steady", "alarm", "too_early"]
    """`alarm` if any was raised in this history, even one that has recovered."""
    message: str
    """The answer in a sentence."""
    alarms: list[Alarm]
    """Those that have not recovered come first, and then the earliest."""
    periods_needed: int
    """For `too_early`, how many more periods are needed; otherwise 0."""
    watched: list[Watched]
    """Each metric, on all rows and on each slice."""
    period: Period
    """The length of a period."""
    looks: int
    """The number of periods over which the risk is shared."""
    confidence_level: float
    """1 minus that risk, and the coverage of the intervals."""
    periods: list[PeriodResult]
    """Each period that has rows, in order of time: for all rows, and then for each slice."""


def schemas_for(task: AnyTask) -> Schemas:
    # Summaries can take the place of the rows, so no column is required.
    optional: dict[str, Any] = {
        name: (
            Annotated[field.annotation, *field.metadata] | None,
            Field(None, description=field.description),
        )
        for name, field in task.request.model_fields.items()
        if field.is_required()
    }
    about = "The history so far: rows with `time`, or `summaries`."
    request = request_for(
        task, "MonitorRequest", task.output, task.truth, MonitorRequest, about=about, **optional
    )
    return Schemas(request, Monitoring)
