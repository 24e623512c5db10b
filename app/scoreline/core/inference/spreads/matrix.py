"""The spread of any function of a matrix, from small changes to its cells along the tally's leading axis."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from scoreline.core.arrays import Array, dot
from scoreline.core.inference.intervals import Sample
from scoreline.core.inference.spreads.spread import Spread, class_row_weights, row_weight, smaller_class
from scoreline.core.metrics import Metric
from scoreline.core.progress import tracked
from scoreline.core.rows import Rows
from scoreline.core.tallies.confusion import Confusion
from scoreline.core.tallies.tallier import Tallier
from scoreline.core.tallies.tally import BinaryTally, Counted, MulticlassTally, classes_from_pairs

# A derivative's step, in standard deviations of its cell: curvature and rounding both stay under 1e-4.
STEP = 1e-4
# Cell by table. The first table is unchanged; the next four change one cell each, as do the last four.
_CHANGED = np.eye(4, 9, 1) + np.eye(4, 9, 5)
# A matrix with no empty cell and no symmetry, on which a metric moves with each cell that it reads.
_ANY_MATRIX = np.array([11.0, 3.0, 5.0, 7.0])
# Changed tables times their cells in one pass over a multiclass matrix.
_CELLS_AT_ONCE = 2**18


def changed_tables(cells: Array, added: Array, nudged: Array) -> Confusion:
    """Nine tables on a new first axis, from arrays that have the cells `in_order` on theirs."""
    changes = np.concatenate([added[:1], added, nudged])
    tn, fp, fn, tp = cells[:, None] + _CHANGED.reshape(4, 9, *(1 for _ in cells.shape[1:])) * changes
    return Confusion(tp, fp, fn, tn)


def of_cells(metrics: Sequence[Metric], values: Array, sample: Sample) -> list[Spread]:
    """Binary: one more row in each cell shows the worst and the best, and a nudge the derivative."""
    tallies = sample.tallies
    cells = np.array(tallies.tally.cells.in_order)
    deviations = np.sqrt(np.array(tallies.squares.cells.in_order) if tallies.weighted else cells)
    positive, negative = class_row_weights(tallies)
    added = np.array([negative, negative, positive, positive])
    changes = _changes(metrics, changed_tables(cells, added, STEP * deviations), sample)
    moves, by_deviation = changes[:, :4], changes[:, 4:] / STEP
    if tallies.weighted or sample.prevalence is not None:
        moves = np.concatenate([moves, _without_a_heavy_row(metrics, cells, added, sample)], axis=1)
    variance = np.square(by_deviation).sum(1)
    down, up = -np.fmin.reduce(moves, 1, initial=0), np.fmax.reduce(moves, 1, initial=0)

    def influence(index: int, tallier: Tallier) -> Array:
        slopes: Array = by_deviation[index] / deviations
        return slopes.take(_cell_of(tallier.rows))

    return [
        Spread(variance[i], down[i], up[i], partial(influence, i), partial(_members, metric, sample))
        for i, metric in enumerate(metrics)
    ]


def _without_a_heavy_row(metrics: Sequence[Metric], cells: Array, added: Array, sample: Sample) -> Array:
    """Where one class's rows outweigh the other's, a single one of them can be the batch's luck.

    Precision halves with a second heavy false positive, but leaps to 1 without the first. So the part of a
    row by which it outweighs the other class's also leaves each cell in turn.
    """
    judged = added
    if sample.prevalence is not None:
        positive = sample.prevalence / sample.tallies.tally.cells.positives
        negative = (1 - sample.prevalence) / sample.tallies.tally.cells.negatives
        judged = added * np.array([negative, negative, positive, positive])
    removed = np.minimum(added, cells) * np.maximum(1 - judged[::-1] / judged, 0)
    moves = _changes(metrics, changed_tables(cells, -removed, 0 * removed), sample)[:, :4]
    moves[[metric.prevalence_free for metric in metrics]] = 0
    return moves


def _changes(metrics: Sequence[Metric], tables: Confusion, sample: Sample) -> Array:
    tally = BinaryTally(sample.tallies.tally.options, tables).at_prevalence(sample.prevalence)
    values = np.array([metric.compute(tally) for metric in metrics])
    changes: Array = values[:, 1:] - values[:, :1]
    return changes


def _cell_of(rows: Rows) -> Array:
    cells: Array = 2 * rows.truth + rows.predicted
    return cells


def _members(metric: Metric, sample: Sample, rows: Rows) -> Array:
    """The rows of the cells that the metric reads. One that sets class against class rests on the smaller."""
    (changes,) = _changes([metric], changed_tables(_ANY_MATRIX, np.ones(4), np.zeros(4)), sample)
    read: Array = np.abs(changes[:4]) > 1e-12 * np.abs(changes).max()
    if sample.reweights(metric) or (read.all() and metric.share is None):
        return smaller_class(rows)
    return read.take(_cell_of(rows))


def of_pairs(metrics: Sequence[Metric], values: Array, sample: Sample) -> list[Spread]:
    """Multiclass, cell by cell. The work grows with the square of the cells; a `ClassSum` avoids that."""
    tally, squares = sample.tallies.tally, sample.tallies.squares
    size, seen = tally.size, len(tally.pairs.keys)
    # Beside the cells that have rows, a row could be right, or be given either end of the classes.
    present = np.flatnonzero(tally.classes.positives)
    unseen = [np.column_stack(np.broadcast_arrays(present, end)) for end in (present, 0, size - 1)]
    keys = np.vstack([tally.pairs.keys, *unseen])
    weights = np.append(tally.pairs.weights, np.zeros(len(keys) - seen))
    deviations = np.sqrt(squares.pairs.weights)
    added = row_weight(
        tally.classes.positives, squares.classes.positives, sample.tallies.rows.classes.positives, 0
    )[keys[:, 0]]
    table = MulticlassTally(tally.options, classes=tally.classes, pairs=Counted(keys, weights))
    moves = _with_each(metrics, table, added) - values[:, None]
    if sample.tallies.weighted:
        # As in `_without_a_heavy_row`: the part by which a row outweighs those of the lightest class.
        removed = (np.minimum(added, weights) * (1 - added.min() / added))[:seen]
        moves = np.hstack([moves, _with_each(metrics, table, -removed) - values[:, None]])
    by_deviation = (_with_each(metrics, table, STEP * deviations) - values[:, None]) / STEP
    codes = tally.pairs.keys @ [size + 1, 1]

    def influence(index: int, tallier: Tallier) -> Array:
        slopes: Array = by_deviation[index] / deviations
        cells: Array = codes.searchsorted(tallier.rows.truth * (size + 1) + tallier.rows.predicted)
        return slopes.take(cells)

    variance = dot(by_deviation, by_deviation)
    down, up = -np.fmin.reduce(moves, 1, initial=0), np.fmax.reduce(moves, 1, initial=0)
    return [Spread(variance[i], down[i], up[i], partial(influence, i)) for i in range(len(metrics))]


def _with_each(metrics: Sequence[Metric], tally: MulticlassTally, added: Array) -> Array:
    """Metrics by cell: the value with that cell alone raised by its entry of `added`."""
    keys, values = tally.pairs.keys, []
    at_once = max(_CELLS_AT_ONCE // len(keys), 1)
    for start in tracked(range(0, len(added), at_once), "cells"):
        some = added[start : start + at_once, None]
        pairs = Counted(keys, tally.pairs.weights + some * np.eye(len(some), len(keys), start))
        changed = MulticlassTally(tally.options, classes=classes_from_pairs(pairs, tally.size), pairs=pairs)
        values.append([metric.compute(changed) for metric in metrics])
    return np.concatenate(values, axis=1)
