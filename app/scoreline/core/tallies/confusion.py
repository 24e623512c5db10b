"""The four cells of a two-class matrix."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from scoreline.core.arrays import Array


@dataclass(frozen=True)
class Confusion:
    """Cells are floats of one shape, so large counts multiply without overflow."""

    tp: Array
    fp: Array
    fn: Array
    tn: Array

    @property
    def positives(self) -> Array:
        return self.tp + self.fn

    @property
    def negatives(self) -> Array:
        return self.fp + self.tn

    @property
    def predicted_positives(self) -> Array:
        return self.tp + self.fp

    @property
    def predicted_negatives(self) -> Array:
        return self.fn + self.tn

    @property
    def total(self) -> Array:
        return self.positives + self.negatives

    @property
    def in_order(self) -> list[Array]:
        """The matrix row by row: actual negatives first, and in each row the predicted negatives."""
        return [self.tn, self.fp, self.fn, self.tp]

    def map(self, change: Callable[[Array], Array]) -> "Confusion":
        return Confusion(change(self.tp), change(self.fp), change(self.fn), change(self.tn))


def in_cells(truth: Array, predicted: Array) -> Confusion:
    """For each cell, whether each decision falls in it."""
    hits = truth & predicted
    return Confusion(hits, predicted ^ hits, truth ^ hits, ~(truth | predicted))


def count_cells(truth: Array, predicted: Array, weights: Array | None) -> Confusion:
    if weights is None:
        counts = [np.count_nonzero(rows) for rows in (truth & predicted, truth, predicted)]
        tp, positives, flagged = np.array(counts, np.float64)
        return Confusion(tp, flagged - tp, positives - tp, len(truth) - positives - (flagged - tp))
    # Weights are summed cell by cell: a subtraction would leave dust in an empty one.
    floats = weights.astype(np.float64, copy=False)
    return in_cells(truth, predicted).map(lambda flags: floats @ flags.astype(np.float64))
