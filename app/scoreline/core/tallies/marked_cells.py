"""The cells of a multilabel batch that the truth or the prediction marks. All others are true negatives."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from scoreline.core.arrays import Array, dot, starts_of_runs, sum_by
from scoreline.core.caching import cached_property
from scoreline.core.progress import checkpoint
from scoreline.core.rows import Rows
from scoreline.core.tallies.confusion import Confusion

_TP, _FP, _FN = _KINDS = range(3)
# Marks worked on at one time, which bounds the memory where sets are large.
_BLOCK_MARKS = 2**19
# A difference this much smaller than its terms has lost two digits, and may be nothing but rounding.
_SWAMPED = 0.01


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
    checkpoint()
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
            checkpoint()
            each = None if weights is None else weights[..., block.rows].repeat(block.lengths, axis=-1)
            sums += sum_by(block.codes, each, sums.shape[-1])
        tp, fp, fn = (sums[..., kind :: len(_KINDS)] for kind in _KINDS)
        total = self._rows if weights is None else weights.sum(-1, keepdims=True)
        tn = total - tp - fp - fn
        if weights is not None and weights.dtype.kind == "f":
            swamped = (tn < _SWAMPED * total).reshape(-1, self._labels).any(axis=0)
            for label in np.flatnonzero(swamped).tolist():
                tn[..., label] = dot(weights, self._unmarked(label))
        return Confusion(tp, fp, fn, tn)

    def _unmarked(self, label: int) -> Array:
        checkpoint()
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
