"""The accumulator of the multilabel task."""

from dataclasses import replace
from typing import Self

import numpy as np

from scoreline.core.accumulators.base import MetricOptions, Stored, given, shared
from scoreline.core.accumulators.classes import ClassesAccumulator, ClassScores
from scoreline.core.accumulators.counts import CELL_KEYS, Confusion, Counted, Counter
from scoreline.core.arrays import Array, cached_property, dot, sum_by
from scoreline.core.label_sets import LabelSets

# A difference this much smaller than its terms has lost two digits, and may be nothing but rounding.
_SWAMPED = 0.01


class MultilabelAccumulator(ClassesAccumulator):
    TABLES = ("matrix", "outcomes")
    SCORE_PARTS = ("columns", "pooled")

    @cached_property
    def classes(self) -> Confusion:
        weights, size = self.weights, self.size
        tp, fp, fn = (
            sum_by(labels, None if weights is None else weights.take(rows, axis=-1), size)
            for rows, labels in self._marked
        )
        total = len(self.rows) if weights is None else weights.sum(-1, keepdims=True)
        tn = total - tp - fp - fn
        if weights is not None and weights.dtype.kind == "f":
            for label in np.flatnonzero(np.atleast_2d(tn < _SWAMPED * total).any(axis=0)).tolist():
                own = self.rows.of_class(label)
                tn[..., label] = dot(weights, ~(own.truth | own.predicted))
        return Confusion(tp, fp, fn, tn)

    @shared
    def _marked(self) -> list[tuple[Array, Array]]:
        """The rows and labels of the tp, the fp and the fn. All other cells are true negatives."""
        truth, predicted = self._positives, self.rows.sets.cells(self.rows.predicted)

        def places(cells: Array, chosen: Array) -> tuple[Array, Array]:
            rows, labels = np.divmod(cells.compress(chosen), self.size)
            return rows.astype(np.min_scalar_type(len(self.rows))), labels.astype(self.rows.sets.labels.dtype)

        found = np.isin(truth, predicted, assume_unique=True)
        extra = np.isin(predicted, truth, assume_unique=True, invert=True)
        return [places(truth, found), places(predicted, extra), places(truth, ~found)]

    @property
    def _positives(self) -> Array:
        return self.rows.sets.cells(self.rows.truth)

    @cached_property
    def outcomes(self) -> Counted:
        """The keys are each row's (tp, fp, fn)."""
        return self._outcome_counter.count(self.weights)

    @shared
    def _outcome_counter(self) -> Counter:
        return Counter(list(self.outcome_of_rows.T))

    @shared
    def outcome_of_rows(self) -> Array:
        """Each row's (tp, fp, fn)."""
        return np.stack([np.bincount(rows, minlength=len(self.rows)) for rows, _ in self._marked], -1)

    def sum_over_cells(self, values: Confusion) -> Array:
        """From a value for each cell of each label's matrix, each row's sum over the cells it is in."""
        sums = np.full(len(self.rows), values.tn.sum())
        for (rows, labels), own in zip(self._marked, (values.tp, values.fp, values.fn), strict=True):
            sums += sum_by(rows, (own - values.tn).take(labels), len(sums))
        return sums

    @cached_property
    def total(self) -> Array:
        weights: Array = self.outcomes.weights.sum(-1)
        return weights

    @cached_property
    def by_truth(self) -> tuple[Array, Array] | None:
        """For each true label set, the weight predicted exactly and the rest. Summaries cannot keep these."""
        if not self.has_rows:
            return None
        codes, members = self._true_sets
        sums = sum_by(codes, self.weights, 2 * len(members))
        return sums[..., ::2], sums[..., 1::2]

    @property
    def label_set_members(self) -> LabelSets | None:
        """The labels in each set of `by_truth`."""
        return self._true_sets[1] if self.has_rows else None

    @shared
    def _true_sets(self) -> tuple[Array, LabelSets]:
        """Each row's (true label set, whether it was missed) as one code, and the sets themselves."""
        rows = self.rows
        sets = Counter([rows.truth])
        return 2 * sets.codes + (rows.truth != rows.predicted), rows.sets.take(sets.keys[:, 0])

    @property
    def matrix(self) -> Counted:
        """The keys are (label, actual, predicted)."""
        keys = np.column_stack([np.tile(np.arange(self.size), 4), CELL_KEYS.repeat(self.size, axis=0)])
        return Counted(keys, np.concatenate(self.classes.in_order))

    @staticmethod
    def key_range(classes: int) -> tuple[list[int], list[int]]:
        return [0, 0, 0], [classes, 2, 2]

    @staticmethod
    def cells_of(matrix: Counted, classes: int) -> Confusion:
        cells = sum_by(matrix.keys @ [4, 2, 1], matrix.weights, 4 * classes).astype(np.float64)
        tn, fp, fn, tp = (cells[:, cell::4] for cell in range(4))
        return Confusion(tp, fp, fn, tn)

    def stored(self) -> Stored:
        return replace(super().stored(), outcomes=self._stored_table(lambda each: each.outcomes))

    @classmethod
    def relabel(cls, stored: Stored, new_index: Array, classes: int) -> Stored:
        keys = stored.matrix.keys.copy()
        keys[:, 0] = new_index[keys[:, 0]]
        # All rows of a batch that never names a label are true negatives of that label.
        unnamed = np.setdiff1d(np.arange(classes), new_index)
        keys = np.vstack([keys, np.outer(unnamed, [1, 0, 0])])
        weights = np.hstack([stored.matrix.weights, np.outer(stored.totals, np.ones(len(unnamed)))])
        return replace(super().relabel(stored, new_index, classes), matrix=Counted(keys, weights))

    @classmethod
    def _restored(cls, options: MetricOptions, stored: Stored, cells: Confusion, weighting: int) -> Self:
        outcomes = given(stored.outcomes, "outcomes")
        return cls(
            options,
            classes=cells,
            outcomes=Counted(outcomes.keys, outcomes.weights[weighting]),
            scores=ClassScores.from_stored(stored, weighting, options.edges),
        )
