"""The options of a report: every field that is not a column."""

from itertools import pairwise
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, PlainValidator, ValidationInfo, WithJsonSchema

from scoreline.errors import InputError
from scoreline.schemas.base import WHOLE, Label, Model, at_most, distinct, limits_of

MAX_BINS = 1000


def _points(value: int) -> int:
    if value == 1:
        raise InputError((), "A curve keeps both its ends. Ask for 2 points or more, or 0 for no curve.")
    return value


def _resamples(value: int, info: ValidationInfo) -> int:
    limits_of(info).check("max_bootstrap", value, (), "1000 is enough for a 95% interval.")
    return value


def read_bins(value: Any) -> list[float]:
    """The edges of the calibration bins, from their number or the edges themselves."""
    if type(value) in (int, float) and 1 <= value <= MAX_BINS and value == int(value):
        return [step / value for step in range(int(value) + 1)]
    if not isinstance(value, list) or not 2 <= len(value) <= MAX_BINS + 1:
        raise InputError((), f"Give a whole number of bins from 1 to {MAX_BINS}, or a list of their edges.")
    for index, edge in enumerate(value):
        if type(edge) not in (int, float) or not 0 <= edge <= 1:
            raise InputError((index,), "An edge is a number from 0 to 1.")
    if value[0] != 0 or value[-1] != 1 or any(low >= high for low, high in pairwise(value)):
        raise InputError((), "Edges must rise from 0 to 1, so that every row falls in a bin.")
    return [float(edge) for edge in value]


_EDGES = {"type": "array", "items": {"type": "number", "minimum": 0, "maximum": 1}}
BinEdges = Annotated[
    list[float],
    PlainValidator(read_bins),
    WithJsonSchema({"anyOf": [{"type": "integer", "minimum": 1, "maximum": MAX_BINS}, _EDGES]}),
]
ClassLabels = Annotated[list[Label], Field(min_length=1), AfterValidator(distinct), at_most("max_classes")]


class ReportOptions(Model):
    """Options that need no rows, and so also apply to merged summaries."""

    beta: float = Field(
        1, ge=1e-6, le=1e6, description="How many times recall outweighs precision in `fbeta`."
    )
    max_fpr: float = Field(
        0.1, ge=1e-12, le=1, description="The false positive rate where the partial AUC ends."
    )
    cost_fp: float = Field(1, ge=0, le=1e15, description="What one false positive costs.")
    cost_fn: float = Field(1, ge=0, le=1e15, description="What one false negative costs.")
    confidence_level: float = Field(0.95, ge=0.01, lt=1, description="The coverage of every interval.")
    interval_method: Literal["standard", "padded"] = Field(
        "padded",
        description="`padded` holds on few rows too, and with weights and clusters. `standard` gives "
        "Wilson's and DeLong's intervals, to match other tools, and needs independent rows of equal weight.",
    )
    max_points: Annotated[int, Field(ge=0, le=2**53), WHOLE, AfterValidator(_points)] | None = Field(
        None, description="Most points in a curve; 0 for none. Default 200, or 0 with over 20 classes."
    )


class PrevalenceOption(Model):
    target_prevalence: float | None = Field(
        None, ge=1e-12, lt=1, description="The share of positives where the model will be used."
    )


class RowOptions(ReportOptions):
    bootstrap: Annotated[int, Field(ge=0, le=2**53), WHOLE, AfterValidator(_resamples)] | None = Field(
        None,
        description="Resamples. They give `ks` and the baselines an interval, and with `interval_method` "
        '"standard" they give percentile intervals. Default 0; a check or a pair that needs them takes 1000.',
    )
    seed: Annotated[int, Field(ge=0, le=2**63 - 1), WHOLE] = Field(0, description="Fixes the resamples.")
    bins: BinEdges | None = Field(
        None,
        description="Calibration bins: how many equal ones (default 10), or edges that rise from 0 to 1.",
    )


class OrdinalOption(Model):
    ordinal: bool = Field(
        False, description="The order of multiclass labels is a scale, for kappa_linear and kappa_quadratic."
    )


class ThresholdOption(Model):
    threshold: float | None = Field(
        None,
        description="Scores from here up are positive. The default is 0.5 for scores within [0, 1]. "
        "Not beside `y_pred`.",
    )
