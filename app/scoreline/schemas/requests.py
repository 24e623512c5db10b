"""What the requests of all tasks share: the options, the rows' details, and one model's output."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, ValidationInfo, WithJsonSchema

from scoreline.errors import InputError
from scoreline.schemas.base import (
    MAX_COST,
    WHOLE,
    Label,
    MissingMark,
    Model,
    Name,
    at_most,
    distinct,
    limits_of,
    marked,
    without_nulls,
)
from scoreline.schemas.columns import (
    ColumnType,
    Counts,
    GroupColumn,
    Ids,
    Weights,
)
from scoreline.schemas.times import TimeDetails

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

    title: Name | None = Field(None, description="The heading of the report, in the formats for a reader.")
    beta: float = Field(
        1, ge=1e-6, le=1e6, description="How many times recall outweighs precision in `fbeta`."
    )
    max_fpr: float = Field(
        0.1, ge=1e-12, le=1, description="The false positive rate where the partial AUC ends."
    )
    cost_fp: float = Field(1, ge=0, le=MAX_COST, description="What one false positive costs.")
    cost_fn: float = Field(1, ge=0, le=MAX_COST, description="What one false negative costs.")
    confidence_level: float = Field(0.95, ge=0.01, lt=1, description="The coverage of every interval.")
    interval_method: Literal["standard", "padded"] = Field(
        "padded",
        description="`padded` holds on few rows too, and with weights and clusters. `standard` gives "
        "Wilson's and DeLong's intervals, to match other tools, and needs independent rows of equal weight.",
    )
    max_points: Annotated[int, Field(ge=0, le=2**53), WHOLE, AfterValidator(_points)] | None = Field(
        None, description="Most points in a curve; 0 for none. Default 200, or 0 with over 20 classes."
    )

    @property
    def has_costs(self) -> bool:
        """Generated clients send the defaults, 1 and 1, without being asked, so those two do not count."""
        return self.cost_fp != 1 or self.cost_fn != 1 or "row_cost" in self.model_fields_set


MetricNames = Annotated[list[str], Field(min_length=1), AfterValidator(distinct), at_most("max_checks")]


class MetricsOption(Model):
    metrics: MetricNames | None = Field(
        None,
        description="The only metrics to compute, in slices and classes too. Accuracy brings its baseline. "
        "The curve and the calibration bins are then empty, unless `max_points` or `bins` is sent.",
    )


def chosen_metrics(request: object) -> list[str] | None:
    """The metrics that a report is limited to. Comparisons and diagnoses have their own `metrics`."""
    return request.metrics if isinstance(request, MetricsOption) else None


class PrevalenceOption(Model):
    target_prevalence: float | None = Field(
        None, ge=1e-12, lt=1, description="The proportion of positives where the model will be used."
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


class DecisionOption(Model):
    """The option that turns a model's scores into decisions. Each task has its own."""

    field: ClassVar[str] = "threshold"


class ThresholdOption(DecisionOption):
    threshold: float | None = Field(
        None,
        description="Scores from here up are positive. The default is 0.5 for scores within [0, 1]. "
        "Not beside `y_pred`.",
    )


# Null and NaN are always missing, so listing them adds nothing.
_MissingMarks = Annotated[list[MissingMark], BeforeValidator(without_nulls), at_most("max_classes")]


class Truth(RowOptions, TimeDetails):
    """The columns and options that all models of a request share. A task adds its `y_true`."""

    # The column that an unlabelled row lacks.
    truth_field: ClassVar[str] = "y_true"

    # Whether a cluster's rows are interchangeable runs of one sample, which may then share an `id`.
    clusters_are_runs: ClassVar[bool] = False
    # Whether the operation also needs the columns of a table that the spec does not name.
    reads_other_columns: ClassVar[bool] = False

    count: Counts | None = Field(None, description="How many times each row occurs.")
    sample_weight: Weights | None = Field(None, description="Each row's importance. Only the ratios matter.")
    cluster_id: Ids | None = Field(
        None,
        description="Rows with one value, such as a patient's, are not independent. Intervals allow for it.",
    )
    strata: GroupColumn | None = Field(
        None, description="The column that decided which rows were labelled, or how rows were weighted."
    )
    groups: dict[Name, GroupColumn] | None = Field(
        None, description="Columns to slice by, each with a value per row. Null is a value like any other."
    )
    missing: Literal["refuse", "drop", "estimate"] = Field(
        "refuse",
        description="What to do with a row that lacks the truth. `estimate` keeps it, and estimates the "
        "metrics of all rows from the labelled ones. `drop` is for rows that do not belong to the job, such "
        "as padding, and also drops those that lack a model's output.",
    )
    missing_values: _MissingMarks | None = Field(
        None, description="Values that mean missing, such as NA or -100, beside null, NaN and an empty cell."
    )
    normalize_labels: bool | None = Field(
        None,
        description="Whether spellings such as Cat, cat and cat. are one label or group value. By default "
        "they are, and a truth that holds two of them is refused. True always merges, and false never does.",
    )

    @classmethod
    def output_columns(cls) -> set[str]:
        """The columns that belong to one model. A judge does only where the truth does."""
        return OUTPUT_COLUMNS if cls.truth_field in OUTPUT_COLUMNS else OUTPUT_COLUMNS - {"proxy"}

    @property
    def no_answer_is_wrong(self) -> bool:
        """Whether a row with no prediction is a miss. If not, its prediction is a missing value."""
        return False


ROW_COST = "A factor on the cost of a mistake on each row, such as a payment's amount."
PROXY = 'A cheap judge\'s label for every row. With `missing` "estimate", it narrows the intervals.'
CONFIDENCE = "The model's confidence in its own `y_pred`, from 0 to 1, in place of `y_score`."


# The names of the columns that belong to one model in any task, and of those that can stand alone.
OUTPUT_COLUMNS: set[str] = set()
MAIN_OUTPUTS: set[str] = set()


class Output(Model):
    """One model's output. A task declares its columns in a direct subclass, which holds no other columns."""

    # A model must give at least one of these. A table's columns of these names need not be named.
    main: ClassVar[tuple[str, ...]] = ("y_pred", "y_score")

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        if Output in cls.__bases__:
            OUTPUT_COLUMNS.update(marked(cls, ColumnType))
            MAIN_OUTPUTS.update(cls.main)


def ask_for_output(names: Sequence[str]) -> str:
    """The names of a model's main columns, as a message lists them."""
    return f"`{names[0]}`" if len(names) == 1 else f"`{names[0]}`, `{names[1]}` or both"


class Named(Model):
    name: Name | None = Field(None, description="What the answer calls this model.")
