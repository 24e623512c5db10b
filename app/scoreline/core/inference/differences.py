"""The padding of the first model's metric minus the second's, on the same rows.

A difference is one more metric. Where each model has a table, it is a function of their joint table.
Otherwise a row's influence on it is the difference of the row's two influences. `core/slice_differences.py`
does the same for many slices at once, and must change with this file.
"""

from collections.abc import Sequence

import numpy as np

from scoreline.core.arrays import Array, dot, sum_by
from scoreline.core.inference.influence import Influence, variance_of
from scoreline.core.inference.measure import deciding_rows, influence_on, is_of_binary_matrix, pad_all
from scoreline.core.inference.sample import Sample, added_weights, heaviest_strata
from scoreline.core.inference.tables import of_binary, pad_table
from scoreline.core.inference.two_phase import Padding
from scoreline.core.metrics import Metric
from scoreline.core.rows import Rows


def pad_difference(metric: Metric, a: Sample, b: Sample, values: Sequence[float], ranged: Array) -> Padding:
    """`values` are the two models' own. `ranged` has their difference, its floor and its ceiling."""
    if is_of_binary_matrix(metric, a):
        return _of_matrices(metric, a, b)
    if metric.hits and not a.is_binary:
        return _of_hits(a, 2 * metric.hits(a.counts) + metric.hits(b.counts))
    first, second = (
        influence_on(metric, np.array(value), each) for value, each in zip(values, (a, b), strict=True)
    )
    rows, own = a.counts.rows, first.of_rows() - second.of_rows()
    # Where a model's own variance is unknown, so is that of the difference.
    variance = variance_of(own, rows) + 0 * first.variance
    if metric.needs == "matrix":
        # The added row is one that only one of the models gets right.
        shifts = first.shifts + second.shifts[::-1]
    else:
        influences = [own]
        if first.flipped and second.flipped:
            flipped = first.flipped() - second.flipped()
            influences.append(flipped * _JointTable(a, b).flip_factors if a.is_binary else flipped)
        shift = _typical_move(influences, rows, min(ranged[2, 0], 1))
        alone = np.maximum(first.shifts, second.shifts[::-1])
        if first.clumps:
            # A few rows can dominate this metric. If the batch lacks them, its rows understate how far the
            # models differ, while one model's own padding overstates it. So their geometric mean is taken.
            unlike = np.fmin(2 * variance / (first.variance + second.variance), 1) ** 0.5
            shift = max(shift, np.sqrt(shift * unlike * alone.max()))
        else:
            # An influence has a row as one of n. The added one is one of n + 1, which matters if it is heavy.
            shift = float(shift / (1 + 1 / deciding_rows(metric, a)))
        # A positive that one model misses, and so goes unlabelled, may well be found by the other.
        shifts = np.fmax(shift, alone * (a.two_phase.unevenness if a.two_phase else 0))
    influence = Influence(variance, shifts, lambda: own, bias=first.bias - second.bias, clumps=False)
    return pad_all([influence], ranged, a)


def _typical_move(influences: Sequence[Array], rows: Rows, whole: float) -> float:
    """sum(c^2) / sum(c) over the sizes c of the rows' moves. Either model could be the one that gains.

    A batch may show no difference at all. So the models differ by `whole` on one more row, drawn from these.
    """
    weights = rows.weigh(rows.repeats)
    pool = [*influences, np.full(len(rows), whole / weights.sum())]
    parts = np.array([1] * len(influences) + [1 / (rows.repeats.sum() + 1)])
    squares, sums = (
        np.transpose([(variance_of(each, rows), dot(weights, np.abs(each))) for each in pool]) @ parts
    )
    return float(squares / sums)


class _JointTable:
    """Two binary models' rows in eight cells: by truth, by the first prediction and by the second."""

    def __init__(self, a: Sample, b: Sample) -> None:
        rows = a.counts.rows
        predictions = 2 * rows.predicted + b.counts.rows.predicted
        self.cells = 4 * rows.truth + predictions
        self.sums = _sums_by(self.cells, rows, 8)
        usual = added = added_weights(self.sums.reshape(3, 2, 4))
        if a.two_phase:
            added = np.ones_like(usual).clip(a.two_phase.added(predictions, 4))
        elif rows.strata is not None:
            added = usual.clip(heaviest_strata(rows, predictions, 4))
        # The weight of one more row by cell, and the factor by which each row's would change with its label.
        factors = (added[::-1] / usual).clip(1 if a.two_phase else 0)
        self.added, self.flip_factors = added.ravel(), factors.take(self.cells)


def _of_matrices(metric: Metric, a: Sample, b: Sample) -> Padding:
    table, of_one = _JointTable(a, b), of_binary([metric], a)

    def evaluate(tables: Array) -> Array:
        joint, shape = tables.reshape(2, 2, 2, *tables.shape[1:]), (4, *tables.shape[1:])
        difference: Array = of_one(joint.sum(2).reshape(shape)) - of_one(joint.sum(1).reshape(shape))
        return difference

    if a.two_phase:
        return a.two_phase.pad(evaluate, table.cells, 8)
    return pad_table(evaluate, table.sums, table.added, a.clusters, lambda _: table.cells, paired=True)


def difference_of_hits(tables: Array) -> Array:
    """Of two proportions. A row's cell is 2 for a hit of the first model, plus 1 for one of the second."""
    difference: Array = (tables[2] - tables[1]) / tables.sum(0)
    return difference


def _of_hits(sample: Sample, cells: Array) -> Padding:
    if sample.two_phase:
        return sample.two_phase.pad_kinds(difference_of_hits, cells, np.zeros(4, np.intp))
    sums, added = _sums_by(cells, sample.counts.rows, 4), np.full(4, sample.added.max())
    return pad_table(difference_of_hits, sums, added, sample.clusters, lambda _: cells, paired=True)


def _sums_by(cells: Array, rows: Rows, size: int) -> Array:
    sums = [sum_by(cells, layer, size) for layer in rows.layers]
    return np.array(sums * (3 // len(sums)))
