"""The padding of any function of a table of counts: a confusion matrix, two models' joint one, a proportion.

For each confidence limit, one row is added to the cell where it moves the function furthest that way. The
mean is the function on that new table, and the variance is that of its rows' influence.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np

from scoreline.core.accumulators import BinaryAccumulator
from scoreline.core.accumulators.counts import Confusion
from scoreline.core.arrays import Array
from scoreline.core.inference.clusters import Clusters
from scoreline.core.inference.padded import Padded, clopper_pearson
from scoreline.core.inference.sample import Sample, added_weights
from scoreline.core.inference.two_phase import STEP, Evaluate, Padding
from scoreline.core.metrics import Metric
from scoreline.core.precision import round_down
from scoreline.core.rows import Rows, split_by


def pad_table(
    evaluate: Evaluate,
    sums: Array,
    added: Array,
    clusters: Clusters | None,
    cell_of_rows: Callable[[Clusters], Array],
    removed: Array | None = None,
    paired: bool = False,
) -> Padding:
    """`sums` has the weight and the squared weight of each cell, and `added` the weight of one more row.

    `removed`, by cell and function, is a weight that is also tried out of each cell. A `paired` function is
    a difference between two models.
    """
    weights, squares, added = sums[0][:, None], sums[1][:, None], added[:, None]
    size, members = len(added), added.shape[2:]
    diagonal = np.eye(size).reshape(size, 1, size, *(1 for _ in members))
    effect = rows = np.ones((1, *members))
    degrees = effect * np.inf
    if clusters is not None:
        # A table without errors may have no derivative, but with one more row in every cell it has.
        tables = np.stack([weights, weights + added], axis=2)[:, :, :, None]
        slopes = evaluate(tables + (1j * STEP * added[:, :, None] * diagonal)[:, :, None]).imag
        moves = slopes / STEP
        variance, shift = (
            (np.square(moves[:, 0] / added[:, 0]) * squares[:, 0]).sum(1),
            np.abs(moves[:, 1]).max(1),
        )
        effect, degrees = clusters.of_cells(cell_of_rows(clusters), *(moves / added[:, 0]).swapaxes(0, 1))
        rows = clusters.added_rows(effect, variance, shift, not paired)

    # The axes are now the cell, the function, the cell of the added row, and the cell of the derivative.
    extra = (rows * added)[:, :, None] * diagonal
    deviations = np.sqrt((effect * squares)[:, :, None] + extra * extra)
    tables = weights[:, :, None] + extra
    if removed is not None:
        kept = 1 - np.fmin(effect * removed / weights, removed > 0)[:, :, None] * diagonal
        tables = np.concatenate(np.broadcast_arrays(tables, weights[:, :, None] * kept), 2)
        fewer = np.sqrt((effect * squares)[:, :, None] * kept)
        deviations = np.concatenate(np.broadcast_arrays(deviations, fewer), 2)
    values = evaluate(tables[:, :, :, None] + (1j * STEP * deviations)[:, :, :, None] * diagonal[:, :, None])
    moved, variances = values.real[:, :, 0], np.square(values.imag / STEP).sum(2)
    moved = np.where(np.isfinite(moved), moved, np.nan)
    means = np.array([np.fmin.reduce(moved, 1), np.fmax.reduce(moved, 1)])
    # Of cells that move it equally far, but for rounding, the one that leaves the larger variance counts.
    furthest = np.abs(moved - means[:, :, None]) <= 1e-9 * (means[1] - means[0])[:, None]
    chosen = np.where(furthest, variances, np.nan)
    return means, np.fmax.reduce(chosen, 2), effect, degrees


def of_binary(metrics: Sequence[Metric], sample: Sample) -> Evaluate:
    def evaluate(tables: Array) -> Array:
        matrices = [
            BinaryAccumulator(sample.counts.options, Confusion(tp, fp, fn, tn)).at_prevalence(
                sample.prevalence
            )
            for tn, fp, fn, tp in tables.swapaxes(0, 1)
        ]
        return np.array([metric.compute(matrix) for metric, matrix in zip(metrics, cycle(matrices))])

    return evaluate


def pad_matrix(metrics: Sequence[Metric], sample: Sample) -> Padding:
    """For metrics of a binary confusion matrix."""
    if strata := sample.two_phase:
        return strata.pad(of_binary(metrics, sample), 2 * strata.rows.truth + strata.rows.predicted, 4)
    shape = (4, *sample.shape)
    return pad_table(
        of_binary(metrics, sample),
        sample.cells.reshape(3, *shape),
        sample.added.reshape(shape),
        sample.clusters,
        lambda rows: 2 * rows.truth + rows.predicted,
        _excess_weights(metrics, sample),
    )


def _excess_weights(metrics: Sequence[Metric], sample: Sample) -> Array | None:
    """By cell and metric, the part of a row by which it outweighs one of the other class or prediction.

    Where some rows are much heavier, one of them can be the batch's bad luck: precision halves with a
    second heavy false positive, but leaps to 1 without the first. So that part is also tried out of it.
    """
    if not sample.weightings.weighted and sample.prevalence is None:
        return None
    judged = added = sample.added
    if sample.prevalence is not None:
        negatives, positives = sample.cells[0].sum(1)
        judged = (
            added * np.array([(1 - sample.prevalence) / negatives, sample.prevalence / positives])[:, None]
        )
    # Reweighting the classes leaves some metrics as they are, so only the other prediction counts for those.
    by_prediction = (added[:, ::-1] / added).reshape(4, 1, -1)
    by_class = (judged[::-1] / judged).reshape(4, 1, -1)
    free = np.array([[metric.prevalence_free] for metric in metrics])
    excess = (1 - np.where(free, by_prediction, np.minimum(by_prediction, by_class))).clip(0)
    removed: Array = np.minimum(added, sample.cells[0]).reshape(4, 1, -1) * excess
    return removed.reshape(4, len(metrics), *sample.shape)


def pad_proportion(metric: Metric, sample: Sample) -> Padding:
    """For a proportion of rows with many classes. The added row is of the heaviest kind."""
    split, hits = metric.split, metric.hits
    assert split is not None and hits is not None
    if sample.two_phase:
        return sample.two_phase.pad_kinds(_of_hits, 1 * hits(sample.counts), np.zeros(2, np.intp))
    sums = np.array([split(each)[::-1] for each in (sample.counts, sample.weightings.squares)])
    added = np.full(2, sample.added.max())
    return pad_table(_of_hits, sums, added, sample.clusters, lambda _: hits(sample.counts))


def _of_hits(tables: Array) -> Array:
    value: Array = tables[1] / (tables[0] + tables[1])
    return value


def proportion(
    sums: Array,
    added: Array,
    clusters: Clusters | None = None,
    cell_of_rows: Callable[[Clusters], Array] = lambda rows: rows.predicted,
) -> Padded:
    """The cells are the misses, the hits, and perhaps the rows that are neither."""
    padding = pad_table(_of_hits, sums, added, clusters, cell_of_rows)
    value = sums[0, 1:2] / (sums[0, 0] + sums[0, 1])
    return Padded(value, *padding[:2], np.zeros(value.shape), np.ones(value.shape), *padding[2:])


@np.errstate(all="ignore")
def calibration_limits(sample: Sample, level: float) -> Array:
    """The confidence limits of each calibration bin's proportion of positives.

    They are NaN for an empty bin, and for weighted summaries, which keep no bin's squared weights.
    """
    weightings, rows = sample.weightings, sample.rows
    if not weightings.weights_differ and sample.clusters is None:
        misses, hits = weightings.rows.calibration.weights.T
        return clopper_pearson(hits, misses, level)
    layers = weightings.distinct if weightings.weights_differ else [weightings.rows] * 3
    sums = np.array([layer.calibration.weights.T for layer in layers])
    added, clusters = np.ones(sums.shape[1:]), None
    if weightings.weights_differ:
        # A bin takes the place of the prediction.
        added = added * np.nan if rows is None else added_weights(sums)
        if rows is not None and rows.strata is not None:
            added = np.maximum(added, sample.added.max())
    if rows is not None and rows.cluster is not None:
        hits, scores = sample.counts.best_guesses
        bins = round_down(weightings.by_weight.options.edges[1:], scores).searchsorted(scores)
        plain = Rows("binary", np.zeros_like(hits), hits, None, rows.count, rows.weight, cluster=rows.cluster)
        plain = plain if weightings.weights_differ else replace(plain, weight=None)
        clusters = Clusters([plain.take(index) for index in split_by(bins, sums.shape[-1])], sums.shape[-1:])
    return proportion(sums, added, clusters).limits(level)[:, 0]
