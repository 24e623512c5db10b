"""What the requests and answers of threshold, compare and gate share."""

from typing import Literal, Self

from pydantic import Field, model_validator

from scoreline.errors import InputError
from scoreline.schemas.base import Model, Name
from scoreline.schemas.reports import (
    Described,
)

Verdict = Literal["pass", "fail", "inconclusive"]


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


class Named(Model):
    name: Name | None = Field(None, description="What the answer calls this model.")


class Difference(Described):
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


class Extent(Described):
    n: int
    """The rows, after `count`."""
    clusters: int | None
    """The distinct values of `cluster_id`, if that was sent."""
    dropped: int
    """The rows that `missing` left out."""
