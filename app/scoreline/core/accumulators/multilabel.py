"""The accumulator of the multilabel task."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from scoreline.core.accumulators.base import MetricOptions, Stored, given, shared
from scoreline.core.accumulators.classes import ClassesAccumulator, ClassScores
from scoreline.core.accumulators.counts import CELL_KEYS, Confusion, Counted, Counter
from scoreline.core.arrays import Array, cached_property, dot, starts_of_runs, sum_by
from scoreline.core.label_sets import LabelSets
from scoreline.core.rows import Rows

_TP, _FP, _FN = _KINDS = range(3)
# Marks worked on at one time, which bounds the memory where sets are large.
_BLOCK_MARKS = 2**19
# A difference this much smaller than its terms has lost two digits, and may be nothing but rounding.
_SWAMPED = 0.01


class MultilabelAccumulator(ClassesAccumulator):
    TABLES = ("matrix", "outcomes")
    SCORE_PARTS = ("columns", "pooled")

    @cached_property
    def classes(self) -> Confusion:
        return self._marked.count(self.weights)

    @shared
    def _marked(self) -> "MarkedCells":
        return MarkedCells(self.rows)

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

    @property
    def outcome_of_rows(self) -> Array:
        """Each row's (tp, fp, fn)."""
        return self._marked.outcomes

    def sum_over_cells(self, values: Confusion) -> Array:
        """From a value for each cell of each label's matrix, each row's sum over the cells it is in."""
        return self._marked.sum_by_row(values)

    @property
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
            scores=ClassScores.from_stored(stored, weighting),
        )


@dataclass(frozen=True)
class _Block:
    rows: slice
    # How many cells each row has, and for each cell three times its label plus its kind.
    lengths: Array
    codes: Array

    @property
    def owners(self) -> Array:
        return np.arange(len(self.lengths)).repeat(self.lengths)


def _block(rows: Rows, part: slice) -> _Block:
    truth, predicted = rows.sets.cells(rows.truth[part]), rows.sets.cells(rows.predicted[part])
    marks = np.concatenate([2 * truth + 1, 2 * predicted])
    # A stable sort finds the two sorted runs and only merges them.
    marks.sort(kind="stable")
    first = starts_of_runs(marks >> 1)
    alone = np.append(first[1:], True)[: len(first)]
    kinds = np.where(alone, _FP + (marks & 1), _TP).compress(first)
    owners, labels = np.divmod(marks.compress(first) >> 1, rows.classes)
    codes = (len(_KINDS) * labels + kinds).astype(np.min_scalar_type(len(_KINDS) * rows.classes))
    return _Block(part, np.bincount(owners, minlength=part.stop - part.start), codes)


class MarkedCells:
    """The (row, label) cells that the truth or the prediction marks. All others are true negatives."""

    def __init__(self, rows: Rows) -> None:
        self._rows, self._labels = len(rows), rows.classes
        marks = (rows.sets.lengths(rows.truth) + rows.sets.lengths(rows.predicted)).cumsum()
        starts = np.flatnonzero(starts_of_runs(marks // _BLOCK_MARKS)).tolist()
        self._blocks = [_block(rows, slice(*ends)) for ends in pairwise([*starts, len(rows)])]

    @cached_property
    def outcomes(self) -> Array:
        """Each row's (tp, fp, fn)."""
        size = len(_KINDS)
        counts = [
            np.bincount(size * block.owners + block.codes % size, minlength=size * len(block.lengths))
            for block in self._blocks
        ]
        return np.concatenate(counts).reshape(-1, size)

    def count(self, weights: Array | None) -> Confusion:
        """The matrix of each label."""
        leading = () if weights is None else weights.shape[:-1]
        sums = np.zeros((*leading, len(_KINDS) * self._labels))
        for block in self._blocks:
            each = None if weights is None else weights[..., block.rows].repeat(block.lengths, axis=-1)
            sums += sum_by(block.codes, each, sums.shape[-1])
        tp, fp, fn = (sums[..., kind :: len(_KINDS)] for kind in _KINDS)
        total = self._rows if weights is None else weights.sum(-1, keepdims=True)
        tn = total - tp - fp - fn
        if weights is not None and weights.dtype.kind == "f":
            swamped = np.atleast_2d(tn < _SWAMPED * total).any(axis=0)
            for label in np.flatnonzero(swamped).tolist():
                tn[..., label] = dot(weights, self._unmarked(label))
        return Confusion(tp, fp, fn, tn)

    def _unmarked(self, label: int) -> Array:
        unmarked = np.ones(self._rows, np.bool_)
        for block in self._blocks:
            (cells,) = (block.codes // len(_KINDS) == label).nonzero()
            unmarked[block.rows.start + block.lengths.cumsum().searchsorted(cells, "right")] = False
        return unmarked

    def sum_by_row(self, values: Confusion) -> Array:
        """From a value for each cell of each label's matrix, each row's sum over the cells it is in."""
        beyond_tn = (np.stack([values.tp, values.fp, values.fn], -1) - values.tn[:, None]).ravel()
        sums = [
            sum_by(block.owners, beyond_tn.take(block.codes), len(block.lengths)) for block in self._blocks
        ]
        total: Array = np.concatenate(sums) + values.tn.sum()
        return total
