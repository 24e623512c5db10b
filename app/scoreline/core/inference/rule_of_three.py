"""What stands in for a textbook interval that has no width: how far three more rows could move the metric.

Hanley and Lippman-Hand (1983): a kind of row that is expected 3 times is absent from 5% of batches.
"""

import math

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.inference.intervals import Sample
from scoreline.core.metrics import Metric
from scoreline.core.tallies.confusion import Confusion
from scoreline.core.tallies.tally import BinaryTally

NAME = "rule_of_three"
# Narrower than this, an interval is rounding error around a point.
_NO_WIDTH = 1e-13


def is_point(low: Array, high: Array) -> Array:
    point: Array = high - low <= _NO_WIDTH * np.maximum(np.abs(high), 0.1)
    return point


def unseen_rows(chance: float) -> float:
    """How often a kind of row is expected, if a batch lacks it with that chance."""
    return 3 * math.log(chance) / math.log(0.05)


def shifts(metric: Metric, sample: Sample, rows: float) -> tuple[Array, Array]:
    """How far down and up that many more rows could move the metric."""
    tally, squares = sample.tallies.tally, sample.tallies.squares
    binary = isinstance(tally, BinaryTally)
    if binary and metric.needs == "matrix":
        return _shifts_in_matrix(metric, sample, rows)
    present = tally.classes.positives > 0
    class_rows = np.square(tally.classes.positives) / squares.classes.positives
    smallest = class_rows.min(-1, where=present, initial=math.inf)
    if binary and (metric.needs == "ranking" or sample.prevalence is not None):
        size = smallest
    elif metric.macro:
        size = smallest * present.sum(-1)
    else:
        size = np.square(tally.total) / squares.total
    share = rows / _leading_negatives(metric, sample)
    if not np.any(share):
        return rows / size, rows / size
    # What a perfect ranking would lose to that many negatives above all its positives.
    lost = np.sqrt(metric.values(sample.judged(metric))) * share * np.log1p(1 / share)
    return np.fmax(rows / size, lost), rows / size


def shifts_of_difference(metric: Metric, a: Sample, b: Sample, rows: float) -> tuple[float, float]:
    """How far down and up a - b could move through that many rows on which the models disagree."""
    (a_down, a_up), (b_down, b_up) = (map(float, shifts(metric, side, rows)) for side in (a, b))
    if isinstance(a.tallies.tally, BinaryTally) and metric.needs == "matrix":
        return a_down + b_up, a_up + b_down
    return max(a_down, b_up), max(a_up, b_down)


def _leading_negatives(metric: Metric, sample: Sample) -> Array | float:
    """How many negative rows weigh as much as all positives; infinite where that does not matter.

    Precision along a ranking hangs on the few negatives at its top. Where each of them stands for many
    rows, a batch usually lacks the worst, and so do all its resamples.
    """
    tallies, prevalence = sample.tallies, sample.prevalence
    if not isinstance(tallies.tally, BinaryTally) or metric.needs != "ranking" or metric.prevalence_free:
        return math.inf
    positives, negatives = tallies.tally.cells.positives, tallies.tally.cells.negatives
    odds = positives / negatives if prevalence is None else prevalence / (1 - prevalence)
    count = np.square(negatives) / tallies.squares.cells.negatives * odds
    return np.where(count < 0.9 * tallies.rows.cells.positives, count, math.inf)


def _shifts_in_matrix(metric: Metric, sample: Sample, rows: float) -> tuple[Array, Array]:
    tally, squares = sample.tallies.tally, sample.tallies.squares.cells
    cells = tally.cells
    typical = squares.total / cells.total
    positive = np.where(cells.positives > 0, squares.positives / cells.positives, typical)
    negative = np.where(cells.negatives > 0, squares.negatives / cells.negatives, typical)
    # Five matrices: the rows added to each cell in turn, and to none.
    extra = rows * np.eye(4, 5)
    nudged = Confusion(
        cells.tp + np.multiply.outer(extra[0], positive),
        cells.fp + np.multiply.outer(extra[1], negative),
        cells.fn + np.multiply.outer(extra[2], positive),
        cells.tn + np.multiply.outer(extra[3], negative),
    )
    values = metric.values(BinaryTally(tally.options, nudged).at_prevalence(sample.prevalence))
    moves = np.nan_to_num(values - values[-1])
    return -moves.min(0), moves.max(0)
