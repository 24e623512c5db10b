"""How a metric is built from rows or classes. Its form tells each row's influence, and so its interval.

A metric of the binary matrix, or a proportion, needs no form: its derivative by each cell tells the same.
Any other metric without a form is resampled.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from scoreline.core.accumulators import BinaryAccumulator, MetricOptions
from scoreline.core.accumulators.counts import Confusion
from scoreline.core.accumulators.rankings import Steps
from scoreline.core.arrays import Array


class Moments(NamedTuple):
    """Sums over the rows that count, of their weight times 1, x and x^2."""

    weight: Array
    first: Array
    second: Array


@dataclass(frozen=True, eq=False)
class RowMean:
    """The mean of a value x that each row has."""

    # Each row's x, from an accumulator that has rows. It is NaN for a row that does not count.
    of_rows: Callable[[Any], Array]
    # The sums from an accumulator, or None if only the rows can tell them.
    moments: Callable[[Any], Moments | None]
    # For a loss: x from the probability that a row gives its true class, and the accumulator.
    loss: Callable[[Array, Any], Array] | None = None
    # With many classes, x also depends on the other classes' probabilities, so `loss` does not apply.
    loss_is_binary: bool = False
    # The x of one more bad row, where the metric's ceiling would be far too high for that.
    high: Callable[[Any], float] | None = None


class StepInfluence(NamedTuple):
    """How a ranking metric changes, as a proportion of its range, per unit of weight added at each place."""

    # A negative in the gap below each step, and in the gap above all steps.
    below: Array
    # A positive at each step.
    positive: Array
    # A negative that is tied with each step.
    tied: Callable[[], Array]
    # A positive in a gap, from the false positives above it and the gap's index.
    between: Callable[[Array, Array | slice], Array]


@dataclass(frozen=True, eq=False)
class Ranked:
    """A function of the steps of a ROC curve."""

    influence: Callable[[Steps, MetricOptions], StepInfluence]
    # From the steps and the weight of a positive row. One class's bias is lost in its noise, but many add up.
    bias: Callable[[Steps, Array], Array] | None = None
    # Whether one negative can move it as far as several positives. The added row is then of the worse label.
    by_label: bool = False
    # Whether all of the curve counts alike, so that no few rows can dominate it.
    even: bool = False
    # How far the best row raises it at least, from the steps, the options and the added weights by cell.
    least_rise: Callable[[Steps, MetricOptions, Array], Array] | None = None


@dataclass(frozen=True, eq=False)
class ClassSum:
    """A function of sums over the classes, whose terms each depend on one class's cells alone."""

    terms: Callable[[BinaryAccumulator], Sequence[Array]]
    combine: Callable[[MetricOptions, Sequence[Array]], Array]
    # The terms are ratios, which a class of few rows biases.
    of_ratios: bool = False
    # The terms are the cells themselves, so that it does not matter which class a decision is about.
    pooled: bool = False


@dataclass(frozen=True, eq=False)
class RankedMean:
    """The mean of a ranking metric over the classes."""

    base: Ranked
    per_class: Callable[[Any], Array]
    # Each class counts by its size, or else the same.
    weighted: bool


@dataclass(frozen=True, eq=False)
class RankedPooled:
    """A ranking metric of all (row, class) decisions together."""

    base: Ranked


@dataclass(frozen=True, eq=False)
class RankedBalanced:
    """The mean of a ranking metric over the classes, with the rows of each class at equal weight."""

    base: Ranked


@dataclass(frozen=True, eq=False)
class OfPairs:
    """A function of a whole multiclass matrix."""

    # From an accumulator and arrays of (actual, predicted, weight): its value with each such row added alone.
    with_row: Callable[[Any, Array, Array, Array], Array]


Form = OfPairs | RowMean | Ranked | ClassSum | RankedMean | RankedPooled | RankedBalanced


def class_mean(base: Callable[[BinaryAccumulator], Array], weighted: bool) -> ClassSum:
    """The mean of a matrix metric over the classes that have rows; where undefined it counts as 0."""

    def terms(classes: BinaryAccumulator) -> Sequence[Array]:
        importance = classes.cells.positives if weighted else np.sign(classes.cells.positives)
        values = base(classes)
        return importance * np.where(np.isnan(values), 0, values), importance

    return ClassSum(terms, lambda options, sums: sums[0] / sums[1], of_ratios=True)


def pooled(base: Callable[[BinaryAccumulator], Array]) -> ClassSum:
    """A matrix metric of the sum of the classes' matrices."""
    return ClassSum(
        lambda classes: (classes.cells.tp, classes.cells.fp, classes.cells.fn, classes.cells.tn),
        lambda options, sums: base(BinaryAccumulator(options, Confusion(*sums))),
        pooled=True,
    )
