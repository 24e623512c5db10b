"""What a task declares. Every operation, interface and format works from this alone."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from pydantic import create_model

from scoreline.core.accumulators import ACCUMULATORS, AnyAccumulator, MetricOptions
from scoreline.core.arrays import cached_property
from scoreline.core.metrics import Metric, metrics_of
from scoreline.core.rows import Rows, TargetType
from scoreline.data.columns import TRUTH, Column, Columns, names_in
from scoreline.data.dataset import Dataset
from scoreline.data.encoding import Encoded, Thresholds
from scoreline.data.values import READERS
from scoreline.errors import InputError, Loc
from scoreline.render.breakdowns import Columns as SliceColumns
from scoreline.render.document import Plot, Section
from scoreline.schemas.base import Model, marked
from scoreline.schemas.columns import ColumnType
from scoreline.schemas.reports import Notice, PlainReport, Report, Result
from scoreline.schemas.requests import DecisionOption, Named, Output, ReportOptions, Truth
from scoreline.settings import Limits
from scoreline.tasks.measures import Measured, SliceStats
from scoreline.tasks.results import Setup, result_of

Request = TypeVar("Request", bound=Truth)
OwnReport = TypeVar("OwnReport", bound=Report)
# Generated clients name their classes after these.
_RELEASED_TITLES = {"BinaryThresholdRequest": "ThresholdRequest", "BinaryThresholdAnswer": "ThresholdAnswer"}


@dataclass(frozen=True)
class Example:
    """A few rows, of which every operation makes its example request."""

    truth: dict[str, Any]
    good: dict[str, Any]
    poor: dict[str, Any]
    # A gate's check that the good model passes.
    check: dict[str, Any]

    @property
    def rows(self) -> dict[str, Any]:
        return self.truth | self.good


@dataclass(frozen=True)
class Search:
    """How the operation `threshold` serves a task."""

    # One model's columns, without the option that is being chosen.
    output: type[Output]
    # The objectives and limits, as metrics of the binary rows that `core.thresholds` makes of the task's.
    metrics: Sequence[Metric]
    # The objective where neither one nor any cost is given.
    objective: str
    # What to do with the threshold, which takes the place of {}.
    advice: str
    # What an example request has beside the rows.
    example: dict[str, Any]
    # The metrics that the answer's `curve` always has.
    plotted: tuple[str, ...] = ()
    per_label: bool = False


class Shared(NamedTuple):
    """The parts that every report's document has. The task decides where they go."""

    metrics: Section
    slices: list[Section]
    # The metrics that an operation wants shown first.
    leading: Sequence[str]


class SideBySide(NamedTuple):
    """What a task adds to the document of a comparison."""

    sentences: Sequence[str] = ()
    # These show all models in one plot. Without them, the first main metric is plotted.
    curves: Sequence[Plot] = ()
    calibration: Sequence[Plot] = ()
    sections: Sequence[Section] = ()


class Task(ABC, Generic[Request, OwnReport]):
    """A kind of classification problem: its columns, its accumulator, its metrics and its sentences.

    A subclass must give the attributes that have no value here, `encode` and `sentences`. The other methods
    have defaults that give a report of metrics and slices.
    """

    # It names the routes, as in /v1/binary.
    name: ClassVar[str]
    # The columns and options that all models share, one model's columns, both together, and the answer.
    truth: ClassVar[type[Truth]]
    output: ClassVar[type[Output]]
    request: ClassVar[type[Model]]
    report: ClassVar[type] = PlainReport
    example: ClassVar[Example]
    # The options that a merge takes beyond the usual ones.
    merge_options: ClassVar[tuple[type[Model], ...]] = ()
    # The option that turns one model's scores into decisions, and how the best value of it is found.
    decision_option: ClassVar[type[DecisionOption] | None] = None
    search: ClassVar[Search | None] = None
    # Whether a comparison can choose each model's threshold with `at`.
    has_operating_point: ClassVar[bool] = False
    # Whether the names of a table's side-by-side columns are the labels, where nothing else gives them.
    column_names_are_labels: ClassVar[bool] = True

    # The form of its rows, which picks the accumulator that counts them: binary, multiclass or multilabel.
    target_type: ClassVar[TargetType]
    # The proportion of rows that are right, and the AUC if the task takes scores.
    accuracy: ClassVar[str] = "accuracy"
    auc: ClassVar[str | None] = None
    # What a comparison tests by default, as far as all models have the scores that it needs.
    compared_metrics: ClassVar[tuple[str, ...]] = ("accuracy",)
    # What a diagnosis searches by default, and the further metrics whose gaps between groups it gives.
    diagnosed_metrics: ClassVar[tuple[str, ...]] = ("accuracy",)
    gap_metrics: ClassVar[tuple[str, ...]] = ()
    # What a report opens with where it is estimated from few labels.
    estimated_metric: ClassVar[str] = "accuracy"
    # What a document shows first, and in its tables of slices.
    main_metrics: ClassVar[tuple[str, ...]] = ("accuracy",)
    slice_metrics: ClassVar[SliceColumns] = (("accuracy",), ())

    @property
    def accumulator(self) -> type[AnyAccumulator]:
        return ACCUMULATORS[self.target_type]

    @cached_property
    def metrics(self) -> Sequence[Metric]:
        """The metrics of its reports, which are those that every operation accepts."""
        return metrics_of(self.target_type)

    @cached_property
    def named_model(self) -> type[Model]:
        """The schema of one model among several."""
        about = "One model's output on the rows."
        return create_model(self.titled("Model"), __base__=(self.output, Named), __doc__=about)

    def titled(self, noun: str) -> str:
        """The name of one of its schemas in the API reference, such as BinaryModel."""
        title = self.name.capitalize() + noun
        return _RELEASED_TITLES.get(title, title)

    # These methods turn columns into rows. `loading.py` calls them in this order.

    def empty_column(self, field: str, limits: Limits) -> Column:
        return READERS[marked(self.request, ColumnType)[field].kind]([], limits)

    def prepare(self, request: Request, columns: Columns) -> Request:
        """May change the columns in place, and returns the request that goes with them."""
        return request

    def listed_labels(self, request: Request) -> set[str]:
        """The labels that the caller named. They are never merged away, or taken for missing values."""
        return set(getattr(request, "labels", None) or ())

    def true_classes(self, columns: Columns, listed: set[str]) -> set[str]:
        """The true labels among which two spellings, such as `a` and `A`, might be two classes."""
        return set(names_in(columns[TRUTH])) if TRUTH in columns else set()

    @abstractmethod
    def encode(self, request: Request, columns: Columns, models: Thresholds, limits: Limits, /) -> Encoded:
        """Returns the labels, and each model's rows with the threshold that gave its predictions, if any."""

    def class_names(self, labels: Sequence[str | None]) -> Mapping[str, int]:
        """The class that each name stands for in a judge's answers."""
        # A binary batch may show no negative label, which is then 0.
        return {"0" if label is None else label: index for index, label in enumerate(labels)}

    def with_costs(self, options: MetricOptions, request: Any, labels: Sequence[str | None]) -> MetricOptions:
        """Adds the costs that refer to labels. A merge calls this too."""
        return options

    def can_tune(self, request: Request, columns: Columns, model: Loc) -> bool:
        """Whether that model's cost depends on a threshold."""
        return self.search is not None and (*model, "y_pred") not in columns

    # These methods turn accumulators into a report. `reporting.py` calls them.

    def result(self, part: SliceStats, found: Measured, setup: Setup) -> Result:
        """What the report says of the whole batch, or of one slice."""
        return result_of(part, found, [])

    def complete(self, result: Result, whole: SliceStats, setup: Setup) -> Mapping[str, object]:
        """Adds to the whole batch's result what slices do not have, such as a curve."""
        return result

    def add_from_rows(self, report: OwnReport, request: Request, rows: Rows, dataset: Dataset) -> None:
        """Adds what needs the rows themselves, and so is never in a merged report."""

    def about_labels(self, request: Any, labels: Sequence[str | None]) -> list[Notice]:
        """Warnings about the labels of a report, from rows or from a merge."""
        return []

    def about_truth(self, dataset: Dataset) -> list[Notice]:
        """Warnings about the truth, for an answer that holds no report."""
        return []

    def check_merge(self, request: Any, labels: Mapping[int, Sequence[str | None]]) -> None:
        """Refuses options that summaries with these labels cannot serve. The keys are their places."""
        if request.ordinal:
            raise InputError(("ordinal",), "`ordinal` is an option of the task multiclass.")

    # These methods put a report into words. `document.py` calls them.

    @abstractmethod
    def sentences(self, report: OwnReport, options: ReportOptions) -> list[str]:
        """The headline, and the sentences that follow it."""

    def facts(self, report: OwnReport) -> list[str]:
        """What the title says after the number of rows."""
        return []

    def sections(self, report: OwnReport, options: ReportOptions, shared: Shared) -> list[Section]:
        return [shared.metrics, *shared.slices]

    def extra_sections(self, report: OwnReport) -> list[Section]:
        """What the caller asked for beside the metrics. It is shown even if only some metrics are."""
        return []

    def side_by_side(self, reports: Mapping[str, OwnReport]) -> SideBySide:
        return SideBySide()


AnyTask = Task[Any, Any]
