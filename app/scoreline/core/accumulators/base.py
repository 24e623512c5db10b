"""What the accumulators of all tasks share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import wraps
from operator import itemgetter
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar

import numpy as np

from scoreline.core.accumulators.counts import ROWS, SQUARES, WEIGHT, Confusion, Counted, add_tables
from scoreline.core.accumulators.score_bins import BinnedScores, ScoreBins, merge_bins
from scoreline.core.arrays import Array, cached_property
from scoreline.core.rows import Rows

Needs = Literal["matrix", "ranking", "probabilities"]
T = TypeVar("T")
A = TypeVar("A", bound="Accumulator")
A_co = TypeVar("A_co", bound="Accumulator", covariant=True)


@dataclass(frozen=True)
class MetricOptions:
    """The caller's parameters of metrics."""

    beta: float = 1.0
    cost_fp: float = 1.0
    cost_fn: float = 1.0
    max_fpr: float = 0.1
    top_k: int = 2
    edges: Array = field(default_factory=lambda: np.arange(11) / 10)
    ordinal: bool = False
    # Whether the caller gave any cost, which then leads the answer.
    has_costs: bool = False
    # For multiclass with any cost: the listed mistakes, sorted by (actual, predicted), with their costs.
    costs: Counted | None = None
    # What a row costs that the model does not answer.
    cost_handoff: float | None = None


class Weightings(Generic[A_co]):
    """The same rows accumulated by weight, by squared weight and by count. Intervals need all three."""

    def __init__(self, distinct: Sequence[A_co]) -> None:
        """From all three, or without weights from the one that stands for all."""
        self.distinct, self.weighted = distinct, len(distinct) > 1
        self.by_weight, self.squares, self.rows = distinct if self.weighted else [distinct[0]] * 3

    @cached_property
    def n(self) -> int:
        return int(self.rows.total)

    @cached_property
    def uneven(self) -> Array:
        """Whether the weights differ, for each member of a stack."""
        # Kish's effective size reaches the row count only when all weights are equal.
        return np.asarray(self.by_weight.total**2 < self.squares.total * self.rows.total * (1 - 1e-9))

    @property
    def weights_differ(self) -> bool:
        return self.weighted and bool(self.uneven)

    def map(self, change: Callable[[A_co], A]) -> "Weightings[A]":
        return Weightings([change(each) for each in self.distinct])

    def of_class(self: "Weightings[Any]", index: int) -> "Weightings[Any]":
        return self.map(lambda each: each.of_class(index))


@dataclass(frozen=True)
class Stored:
    """An accumulator as a summary holds it. Its size is bounded, whatever the number of rows.

    Tables have three sums on their first axis: of the weights, of their squares and of the rows. The task's
    accumulator says what the keys mean, and which of the optional parts it has.
    """

    matrix: Counted
    # The keys are each row's (tp, fp, fn).
    outcomes: Counted | None = None
    # One for each column of scores, and then all of those columns as one.
    columns: Sequence[BinnedScores] = ()
    pooled: ScoreBins | None = None
    # The three sums by (outside, inside) the top k, and the calibration of each row's best guess.
    top_k: Array | None = None
    top_label: Array | None = None

    @cached_property
    def totals(self) -> Array:
        totals: Array = (self.outcomes or self.matrix).weights.sum(-1)
        return totals

    @property
    def auc_error_bound(self) -> float | None:
        score_bins = [column.bins for column in self.columns] + ([self.pooled] if self.pooled else [])
        return max((bins.auc_error_bound for bins in score_bins), default=None)


class Accumulator:
    """All that a task's metrics need to know of some rows. Its arrays may have leading axes.

    Each part, such as `cells`, is a cached property that is computed from the rows when it is first read.
    An accumulator with no rows, such as one from a summary, is given its parts instead.

    A task defines its parts and `total`. For summaries it also defines `matrix`, `key_range`, `cells_of` and
    `_restored`, and extends `stored` if it keeps more than that table.
    """

    # The fields of `Stored` that the task always fills, that it fills when there are scores, and that it may.
    TABLES: ClassVar[tuple[str, ...]] = ("matrix",)
    SCORE_PARTS: ClassVar[tuple[str, ...]] = ()
    OPTIONAL_PARTS: ClassVar[tuple[str, ...]] = ()
    # Whether each label is a class of its own. If not, there are two: the negative and the positive.
    HAS_CLASSES: ClassVar[bool] = False

    has_rows = False
    rows: Rows
    # None counts each row once.
    weights: Array | None
    _shared: dict[str, Any]

    def __init__(self, options: MetricOptions, **parts: object) -> None:
        self.options = options
        vars(self).update(parts)

    @classmethod
    def from_rows(cls, rows: Rows, options: MetricOptions) -> Self:
        return cls(options, has_rows=True, rows=rows, weights=rows.weights, _shared={})

    def reweighted(self, weights: Array | None) -> Self:
        """The same rows under other weights, such as a row of counts for each resample. Nothing is sorted."""
        return type(self)(self.options, has_rows=True, rows=self.rows, weights=weights, _shared=self._shared)

    @property
    def weightings(self) -> Weightings[Self]:
        # Caching this would make a cycle of references, which would keep the rows in memory for longer.
        return Weightings([self, *self._other_weightings])

    @cached_property
    def _other_weightings(self) -> list[Any]:
        return [self.reweighted(weights) for weights in self.rows.layers[1:]]

    @staticmethod
    def takes_any_order(rows: Rows) -> bool:
        """Whether the order of these rows, if they have no weights, can change no bit of any result."""
        return False

    def has(self, needs: Needs) -> bool:
        return needs == "matrix"

    @cached_property
    def total(self) -> Array:
        """The weight of all rows."""
        raise NotImplementedError

    def at_prevalence(self, prevalence: float | None, needs: Needs = "matrix") -> Self:
        """Only the binary task takes a target prevalence."""
        return self

    @property
    def matrix(self) -> Counted:
        """The counts, with the keys that a summary gives them."""
        raise NotImplementedError

    @staticmethod
    def key_range(classes: int) -> tuple[list[int], list[int]]:
        """The lowest key of `matrix`, and one above the highest."""
        raise NotImplementedError

    @staticmethod
    def cells_of(matrix: Counted, classes: int) -> Confusion:
        """Each class's cells in a stored matrix, with the classes on a last axis."""
        raise NotImplementedError

    @classmethod
    def empty(cls) -> Stored:
        def table(keys: int) -> Counted:
            return Counted(np.zeros((0, keys), np.intp), np.zeros((3, 0)))

        return Stored(table(len(cls.key_range(0)[0])), table(3) if "outcomes" in cls.TABLES else None)

    def stored(self) -> Stored:
        return Stored(self._stored_table(lambda each: each.matrix))

    def _stored_table(self, table_of: Callable[[Self], Counted]) -> Counted:
        tables = [table_of(each) for each in self.weightings.distinct]
        return add_tables([Counted(tables[0].keys, three_sums([table.weights for table in tables]))])

    @classmethod
    def relabel(cls, stored: Stored, new_index: Array, classes: int) -> Stored:
        """Moves class i to new_index[i], out of that many classes. Only for a task that HAS_CLASSES."""
        raise NotImplementedError

    @staticmethod
    def can_join_classes(stored: Stored) -> bool:
        """Whether `relabel` may move two classes to one index, and give what the rows would give."""
        return False

    @classmethod
    def merge(cls, parts: Sequence[Stored], weighted: bool) -> Stored:
        """Adds up parts that agree on their classes and on having scores."""
        outcomes = [part.outcomes for part in parts if part.outcomes]
        pooled = [part.pooled for part in parts if part.pooled]
        columns = [
            BinnedScores(
                merge_bins([each.bins for each in column], weighted, len(parts[0].columns)),
                _sum([each.losses for each in column]),
                _sum([each.calibration for each in column]),
            )
            for column in zip(*(part.columns for part in parts), strict=True)
        ]
        return Stored(
            add_tables([part.matrix for part in parts]),
            add_tables(outcomes) if outcomes else None,
            columns,
            merge_bins(pooled, weighted) if pooled else None,
            _sum([part.top_k for part in parts]),
            _sum([part.top_label for part in parts]),
        )

    @classmethod
    def from_stored(
        cls, stored: Stored, classes: int, options: MetricOptions, weighted: bool
    ) -> Weightings[Self]:
        cells = cls.cells_of(stored.matrix, classes)
        return Weightings(
            [
                cls._restored(options, stored, cells.map(itemgetter(weighting)), weighting)
                for weighting in ((WEIGHT, SQUARES, ROWS) if weighted else (WEIGHT,))
            ]
        )

    @classmethod
    def _restored(cls, options: MetricOptions, stored: Stored, cells: Confusion, weighting: int) -> Self:
        """The accumulator of one of the three sums. `cells` are those of `cells_of` under that weighting."""
        raise NotImplementedError


def shared(compute: Callable[[A], T]) -> cached_property[A, T]:
    """A property that depends on the rows but not on their weights, so `reweighted` does not repeat it."""

    @wraps(compute)
    def look_up(accumulator: A) -> Any:
        if compute.__name__ not in accumulator._shared:
            accumulator._shared[compute.__name__] = compute(accumulator)
        return accumulator._shared[compute.__name__]

    return cached_property(look_up)


def given(part: T | None, what: str) -> T:
    """A part of an accumulator that its `has` promised."""
    if part is None:
        raise LookupError(f"This accumulator has no {what}")
    return part


def three_sums(distinct: Sequence[Array]) -> Array:
    """Stacks the sums by weight, squared weight and rows. Without weights, one sum stands for all three."""
    return np.array(distinct if len(distinct) == 3 else [distinct[0]] * 3)


def _sum(parts: Sequence[Array | None]) -> Array | None:
    """A sum exists only if every part has it: one score outside [0, 1] spoils them all."""
    present = [part for part in parts if part is not None]
    return np.sum(present, axis=0) if len(present) == len(parts) else None
