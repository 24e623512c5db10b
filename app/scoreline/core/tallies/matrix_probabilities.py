"""The sums of `probabilities` for every column of a matrix at once, from scores in no order."""

import numpy as np

from scoreline.core.arrays import Array, cells_in, row_blocks, sum_by
from scoreline.core.precision import round_down
from scoreline.core.search import count_lower
from scoreline.core.tallies.probabilities import Calibration, Losses, LossSquares, ProbabilitySums

# The sums that each side of each column gets. Resamples need only the first three.
_LOG, _SQUARED, _IMPOSSIBLE, _LOG_SQUARES, _SQUARED_SQUARES = range(5)


def sum_probabilities(
    scores: Array, positives: Array, weights: Array | None, edges: Array, usable: Array
) -> ProbabilitySums:
    """A stack of all columns. Those that are not `usable` leave [0, 1], and their sums mean nothing."""
    weights = np.ones(len(scores)) if weights is None else weights.astype(np.float64, copy=False)
    if not usable.all():
        scores = np.where(usable, scores, 0)
    sides = _of_negatives(scores, positives, weights), _of_positives(scores, positives, weights)
    sums = np.stack(sides, axis=-1)
    losses = Losses(sums[_LOG], sums[_SQUARED], sums[_IMPOSSIBLE])
    if weights.ndim > 1:
        return ProbabilitySums(losses)
    squares = LossSquares(sums[_LOG_SQUARES], sums[_SQUARED_SQUARES], losses, _largest_losses(scores))
    return ProbabilitySums(losses, squares, _calibrate(scores, positives, weights, edges))


def _of_negatives(scores: Array, positives: Array, weights: Array) -> Array:
    sums = np.zeros((5, *weights.shape[:-1], scores.shape[1]))
    for rows in row_blocks(scores):
        block, weight = scores[rows].astype(np.float64), weights[..., rows]
        # A negative scored 0 loses nothing, so zeros take cells out of the sums.
        block.ravel()[cells_in(rows, positives, scores.shape[1])] = 0
        squared = np.square(block)
        if block.max() == 1:
            impossible = block == 1
            sums[_IMPOSSIBLE] += weight @ impossible
            block[impossible] = 0
        log = np.log1p(np.negative(block, out=block), out=block)
        sums[_LOG] -= weight @ log
        sums[_SQUARED] += weight @ squared
        if weights.ndim == 1:
            sums[_LOG_SQUARES] += weight @ np.square(log, out=log)
            sums[_SQUARED_SQUARES] += weight @ np.square(squared, out=squared)
    return sums


def _of_positives(scores: Array, positives: Array, weights: Array) -> Array:
    rows, columns = np.divmod(positives, scores.shape[1])
    own, weight = scores.take(positives).astype(np.float64), weights.take(rows, axis=-1)
    impossible = own == 0
    log, squared = -np.log(np.where(impossible, 1, own)), np.square(1 - own)
    terms = log, squared, impossible, np.square(log), np.square(squared)
    return np.array([sum_by(columns, weight * term, scores.shape[1]) for term in terms])


def _largest_losses(scores: Array) -> Array:
    low, high = np.ones(scores.shape[1]), np.zeros(scores.shape[1])
    for rows in row_blocks(scores):
        # NumPy is slow along a short last axis.
        block = scores[rows] if scores.shape[1] > 32 else np.asfortranarray(scores[rows])
        low = np.minimum(low, (block if block.min() > 0 else np.where(block > 0, block, 1)).min(axis=0))
        high = np.maximum(high, (block if block.max() < 1 else np.where(block < 1, block, 0)).max(axis=0))
    largest: Array = np.abs(np.log(np.minimum(low, 1 - high)))
    return largest


def _calibrate(scores: Array, positives: Array, weights: Array, edges: Array) -> Calibration:
    columns, upper = scores.shape[1], round_down(edges[1:], scores)
    sums = np.zeros((2, columns, len(upper), 2))

    def add(cells: Array, side: int) -> None:
        # Only plain division by one number is vectorised; `divmod` is not.
        rows = cells // columns
        column = cells - rows * columns
        values, weight = scores.take(cells), weights.take(rows)
        codes = 2 * (column * len(upper) + count_lower(upper, values)) + side
        np.add.at(sums[0].ravel(), codes, weight)
        np.add.at(sums[1].ravel(), codes, weight * values)

    add(positives, 1)
    for rows in row_blocks(scores):
        # With many classes nearly all negatives lie in the first bin, which products sum far faster.
        block, positive = scores[rows], cells_in(rows, positives, columns)
        first = block <= upper[0]
        others = ~first
        first.ravel()[positive] = others.ravel()[positive] = False
        inside = first.astype(np.float64)
        sums[0, :, 0, 0] += weights[rows] @ inside
        sums[1, :, 0, 0] += weights[rows] @ np.multiply(inside, block, out=inside)
        add(np.flatnonzero(others) + rows.start * columns, 0)
    return Calibration(sums[0], sums[1])
