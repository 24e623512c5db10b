"""How a metric is built from rows or classes. Its form tells each row's influence, and so its interval.

A function of a binary or multiclass matrix needs none: small changes to its cells tell the same.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.tallies.confusion import Confusion
from scoreline.core.tallies.steps import Steps
from scoreline.core.tallies.tally import BinaryTally, MetricOptions


class Moments(NamedTuple):
    """Sums over the rows that count, of their weight times 1, x and x^2."""

    weight: Array
    first: Array
    second: Array


@dataclass(frozen=True)
class RowMean:
    """The mean of a value x that each row has."""

    # From a tallier. NaN for a row that does not count.
    of_rows: Callable[[Any], Array]
    # From a tally; None where it lacks them, so that only the rows can tell.
    moments: Callable[[Any], Moments | None]
    # From a tally, the largest x that a row could have had, where the metric has no ceiling.
    largest: Callable[[Any], Array] | None = None


class StepInfluence(NamedTuple):
    """How a ranking metric changes, as a share of its range, per unit of weight added in each slot."""

    # A negative below each step, and above all; a negative tied with it, if there may be one; and a positive.
    below: Array
    tied: Array | None
    positive: Array
    # How far the worst row lowers it and the best one raises it.
    down: Array
    up: Array
    # The worst row may act like several ordinary ones.
    down_rows: Array | float = 1.0
    # Where one negative can outweigh many positives, how far the worst positive lowers it.
    down_by_a_positive: Array | None = None

    @property
    def least_down(self) -> Array:
        """What pads in full, however large the standard error."""
        return self.down if self.down_by_a_positive is None else self.down_by_a_positive


@dataclass(frozen=True)
class Ranked:
    """A function of the steps of a ROC curve."""

    # The last two arguments are the weight of one more positive and one more negative row.
    influence: Callable[[Steps, MetricOptions, Array, Array], StepInfluence]
    # From the steps and the weight of a positive row. One class's bias is lost in its noise, but many add up.
    bias: Callable[[Steps, Array], Array] | None = None


@dataclass(frozen=True)
class ClassSum:
    """A function of sums over the classes, whose terms each depend on one class's cells alone."""

    terms: Callable[[BinaryTally], Sequence[Array]]
    combine: Callable[[MetricOptions, Sequence[Array]], Array]
    # The terms are ratios, which a class of few rows biases.
    of_ratios: bool = False
    # The terms are the cells themselves, so that it does not matter which class a decision is about.
    pooled: bool = False


@dataclass(frozen=True)
class RankedMean:
    """The mean of a ranking metric over the classes."""

    base: Ranked
    per_class: Callable[[Any], Array]
    # Each class counts by its size, or else the same.
    weighted: bool


@dataclass(frozen=True)
class RankedPooled:
    """A ranking metric of all (row, class) decisions together."""

    base: Ranked


@dataclass(frozen=True)
class RankedBalanced:
    """The mean of a ranking metric over the classes, with the rows of each class at equal weight."""

    base: Ranked


Form = RowMean | Ranked | ClassSum | RankedMean | RankedPooled | RankedBalanced


def class_mean(base: Callable[[BinaryTally], Array], weighted: bool) -> ClassSum:
    """The mean of a matrix metric over the classes that have rows; where undefined it counts as 0."""

    def terms(classes: BinaryTally) -> Sequence[Array]:
        importance = classes.cells.positives if weighted else np.sign(classes.cells.positives)
        values = base(classes)
        return importance * np.where(np.isnan(values), 0, values), importance

    return ClassSum(terms, lambda options, sums: sums[0] / sums[1], of_ratios=True)


def pooled(base: Callable[[BinaryTally], Array]) -> ClassSum:
    """A matrix metric of the sum of the classes' matrices."""
    return ClassSum(
        lambda classes: (classes.cells.tp, classes.cells.fp, classes.cells.fn, classes.cells.tn),
        lambda options, sums: base(BinaryTally(options, Confusion(*sums))),
        pooled=True,
    )
