"""Weighted counts: the four cells of a two-class matrix, and tables with a weight for each key."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scoreline.core.arrays import Array, cached_property, rank_rows, starts_of_runs, sum_by

# A stored weight is three sums, in this order: of the weights, of their squares, and of the rows.
WEIGHT, SQUARES, ROWS = range(3)
# The (actual, predicted) of each cell of `Confusion.in_order`.
CELL_KEYS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


@dataclass
class Confusion:
    """Cells are floats of one shape, so large counts multiply without overflow."""

    tp: Array
    fp: Array
    fn: Array
    tn: Array

    @cached_property
    def positives(self) -> Array:
        return self.tp + self.fn

    @cached_property
    def negatives(self) -> Array:
        return self.fp + self.tn

    @cached_property
    def predicted_positives(self) -> Array:
        return self.tp + self.fp

    @cached_property
    def predicted_negatives(self) -> Array:
        return self.fn + self.tn

    @cached_property
    def total(self) -> Array:
        return self.positives + self.negatives

    @property
    def in_order(self) -> list[Array]:
        """The matrix row by row: actual negatives first, and in each row the predicted negatives."""
        return [self.tn, self.fp, self.fn, self.tp]

    def map(self, change: Callable[[Array], Array]) -> "Confusion":
        return Confusion(change(self.tp), change(self.fp), change(self.fn), change(self.tn))


def count_cells(truth: Array, predicted: Array, weights: Array | None) -> Confusion:
    if weights is None:
        tp, positives, flagged = map(np.float64, map(np.count_nonzero, (truth & predicted, truth, predicted)))
        cells: list[Any] = [tp, flagged - tp, positives - tp, len(truth) - positives - (flagged - tp)]
        return Confusion(*cells)
    if weights.ndim > 1:
        # Resampled rows are sorted, and so lie in a few long runs of one cell.
        starts = np.flatnonzero(starts_of_runs(truth) | starts_of_runs(predicted))
        truth, predicted, weights = truth[starts], predicted[starts], np.add.reduceat(weights, starts, -1)
    # Weights are summed cell by cell: a subtraction would leave a rounding error in an empty one.
    floats, hits = weights.astype(np.float64, copy=False), truth & predicted
    flags = Confusion(hits, predicted ^ hits, truth ^ hits, ~(truth | predicted))
    return flags.map(lambda cell: floats @ cell.astype(np.float64))


@dataclass(frozen=True)
class Counted:
    """The distinct rows of a table of whole numbers, and the weight of each on the last axis."""

    keys: Array
    weights: Array


class Counter:
    """A table whose equal rows are found once, to be counted under any weights."""

    def __init__(self, columns: Sequence[Array]) -> None:
        # Each row's place among the keys.
        self.codes, examples = rank_rows(columns, len(columns[0]))
        self.keys = np.stack([column[examples] for column in columns], axis=1)

    def count(self, weights: Array | None) -> Counted:
        return Counted(self.keys, sum_by(self.codes, weights, len(self.keys)))


def add_tables(tables: Sequence[Counted]) -> Counted:
    """Adds up the three sums of equal keys. The keys come out sorted, and those with no rows are dropped."""
    keys = np.concatenate([table.keys for table in tables])
    weights = np.concatenate([table.weights for table in tables], axis=-1)
    filled = weights[ROWS] > 0
    counted = Counter(list(keys[filled].T)).count(weights[:, filled])
    return Counted(counted.keys, counted.weights.astype(np.float64))
