"""All that a padded interval needs to know of an estimate."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from scoreline.core.arrays import TINY, Array, dot
from scoreline.core.rows import Rows
from scoreline.core.tallies.tally import WeightedTallies


def all_rows(rows: Rows) -> Array:
    return np.ones(len(rows))


def smaller_class(rows: Rows) -> Array:
    """Of two equal classes, the positive one."""
    members: Array = rows.truth == (dot(rows.repeats, rows.truth) <= dot(rows.repeats, ~rows.truth))
    return members


def classes_alike(rows: Rows) -> Array:
    """For an average in which every class counts the same."""
    if rows.task != "multiclass":
        return all_rows(rows)
    shares: Array = 1 / np.bincount(rows.truth, rows.weights)[rows.truth]
    return shares


class Spread(NamedTuple):
    """In the metric's own units, and for each member of a stack. A variance of NaN means no interval."""

    # As if the rows were independent.
    variance: Array | float
    # How far the worst row that the batch could have had lowers the metric, and the best one raises it.
    down: Array | float
    up: Array | float
    # From a tallier: the derivative of the metric by each row's weight.
    influence: Callable[[Any], Array]
    # How much each row, per unit of its weight, counts in the metric's denominator.
    members: Callable[[Rows], Array] = all_rows
    bias: Array | float = 0.0
    # How many ordinary rows the worst one acts like.
    down_rows: Array | float = 1.0
    # Resampling tells no influence, but the variance with the clusters over that without.
    cluster_ratio: float | None = None
    # Why there is no interval.
    undefined: str | None = None
    # Where the worst and the best row can dwarf the batch's own, how far those move it down and up.
    seen_down: Array | float = np.inf
    seen_up: Array | float = np.inf


def no_influence(tallier: object) -> Array:
    raise LookupError("This estimate does not tell the influence of its rows")


# What a summary cannot support.
UNKNOWN = Spread(np.nan, np.nan, np.nan, no_influence, undefined="not_in_summaries")


def variance_of(influence: Array, rows: Rows) -> Array:
    """The linearised variance: the sum over the rows of (weight * influence)^2."""
    return dot(rows.repeats, np.square(rows.weigh(influence)))


def seen_shifts(influence: Array, rows: Rows) -> tuple[Array, Array]:
    """The mean move of a row down, and up, with each row counted by its part of the variance.

    A few rows that make up the variance so show their full size, and many small ones show next to none.
    """
    moves = rows.weigh(influence)
    parts = rows.repeats * np.square(moves)
    parts /= parts.sum() + TINY
    return -dot(parts, np.minimum(moves, 0)), dot(parts, np.maximum(moves, 0))


def row_weight(weight: Array, squares: Array, rows: Array, otherwise: Array | float) -> Array:
    """The weight of one more row of some kind, from that kind's sums. It stands for their heaviest.

    Tallies keep no maximum. This is E[w^3] / E[w^2] as it would be for log-normal weights, and at most the
    root of the sum of squares, which no row can pass.
    """
    typical = squares / weight
    return np.where(rows > 0, np.minimum(typical * (typical / weight * rows), np.sqrt(squares)), otherwise)


def class_row_weights(tallies: WeightedTallies[Any]) -> tuple[Array, Array]:
    """Of one more positive row and one more negative, from a binary tally."""
    if not tallies.weighted:
        # For one batch, a scalar: its arithmetic is ten times faster.
        ones = tallies.tally.cells.tp * 0 + 1
        return ones, ones
    cells, squares, rows = (layer.cells for layer in tallies.layers)
    typical = squares.total / cells.total
    return (
        row_weight(cells.positives, squares.positives, rows.positives, typical),
        row_weight(cells.negatives, squares.negatives, rows.negatives, typical),
    )


def labels_per_row(tallies: WeightedTallies[Any]) -> int:
    """How many labels the worst and the best row have: as many as the row of a typical label."""
    outcomes = getattr(tallies.rows, "outcomes", None)
    if outcomes is None:
        return 1
    labels = outcomes.keys[:, 0] + outcomes.keys[:, 2]
    return max(round(float(dot(outcomes.weights, labels**2) / max(dot(outcomes.weights, labels), 1))), 1)
