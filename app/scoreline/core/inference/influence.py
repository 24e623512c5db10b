"""Each row's influence on a metric that is no function of a small table, by the metric's form.

The influence is the derivative of the metric by the row's weight. The variance is the sum over the rows of
(weight * influence)^2. To find how far one more row would move the metric, each row's influence is pooled
with the influence that it would have with the other label: see `typical_shifts`. The forms of ranking
metrics are in `ranked.py`.
"""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from operator import add
from typing import Any, NamedTuple

import numpy as np

from scoreline.core.accumulators import BinaryAccumulator
from scoreline.core.accumulators.counts import Confusion
from scoreline.core.arrays import Array, dot, row_blocks
from scoreline.core.inference.sample import Sample
from scoreline.core.metrics import Metric, forms
from scoreline.core.rows import Rows

# The shift of one more row is a small correction that changes slowly with the scores. So it is worked out
# from at most this many of them, while the variance uses all. More sorted scores are gathered into runs.
MOST_SCORES, RUNS, _FEW_COLUMNS = 512, 128, 8
# The cells of a class's matrix, in their order on an axis.
_TN, _FP, _FN, _TP = range(4)
# Some scores of each member in turn, their labels, weights and squared weights, and how many each member has.
_Scores = tuple[Array, Array, Array, Array, list[int]]


class Influence(NamedTuple):
    """In the metric's own units, and for each member of a stack."""

    # As if the rows were independent. It is NaN where it needs the rows, and there are only summaries.
    variance: Array | float
    # How far one more row would move the metric down, and up.
    shifts: Array
    # Each row's influence per unit of its weight, for clusters and differences.
    of_rows: Callable[[], Array]
    # The same if each row had the other label. Of several other labels, it is the mean.
    flipped: Callable[[], Array] | None = None
    bias: Array | float = 0.0
    from_resamples: bool = False
    # Whether, with clusters, the added row must allow in full for a clump of wrong rows.
    clumps: bool = True


UNKNOWN = Influence(np.nan, np.full(2, np.nan), lambda: np.zeros(0))


def variance_of(influence: Array, rows: Rows) -> Array:
    return dot(rows.repeats, np.square(rows.weigh(influence)))


def typical_shifts(influence: Array, weights: Array, squares: Array, starts: Array | Sequence[int]) -> Array:
    """sum(c^2) / sum(c) over the moves c = weight * influence that point down, and over those that point up.

    This mean counts each move by its size, so a few large moves outweigh many small ones. The sums run over
    the last axis, from each of `starts` to the next.
    """
    moves = np.empty((2, *influence.shape))
    np.subtract(np.maximum(influence, 0, out=moves[1]), influence, out=moves[0])
    sums = moves * weights
    moves *= sums if squares is weights else moves * squares
    shifts: Array = np.add.reduceat(moves, starts, -1) / np.add.reduceat(sums, starts, -1)
    return shifts


def labels_per_row(sample: Sample) -> int:
    """How many labels the added row has: as many as the row that a typical label is on."""
    outcomes = getattr(sample.weightings.rows, "outcomes", None)
    if outcomes is None:
        return 1
    labels = outcomes.keys[:, 0] + outcomes.keys[:, 2]
    return max(round(float(dot(outcomes.weights, labels**2) / max(dot(outcomes.weights, labels), 1))), 1)


def memoized(compute: Callable[..., Any]) -> Callable[..., Any]:
    """For a function of a sample and of other arguments, whose result several metrics share."""

    def shared(sample: Sample, *arguments: object) -> Any:
        if (key := (compute, *arguments)) not in sample.memo:
            sample.memo[key] = compute(sample, *arguments)
        return sample.memo[key]

    return shared


# Means over rows.


def of_row_mean(metric: Metric, form: forms.RowMean, value: Array, sample: Sample) -> Influence:
    weightings, parts = sample.weightings, sample.with_rows
    layers = [form.moments(layer) for layer in weightings.distinct[:2]]
    plain, squares = layers[0], layers[-1]
    total = weightings.by_weight.total if plain is None else plain.weight

    def centred(of_one: Callable[[Any], Array]) -> Array:
        members = zip(parts, np.ravel(value), np.ravel(total), strict=True)
        influence: Array = np.concatenate([(of_one(each) - mean) / size for each, mean, size in members])
        return np.where(np.isnan(influence), 0, influence)

    if squares is not None:
        deviations = squares.second - value * (2 * squares.first - value * squares.weight)
        variance = np.maximum(deviations, 0) / total / total
    elif parts:
        by_member = np.split(centred(form.of_rows), list(accumulate(len(each.rows) for each in parts[:-1])))
        variances = [variance_of(own, each.rows) for own, each in zip(by_member, parts, strict=True)]
        variance = np.reshape(variances, sample.shape)
    else:
        return UNKNOWN._replace(shifts=np.full((2, *sample.shape), np.nan))
    if (loss := form.loss) is None or (form.loss_is_binary and not sample.is_binary):
        # One more row could have any value in the metric's range.
        (floor, ceiling), added = metric.range_on(weightings.by_weight), sample.added.max()
        ceiling = form.high(weightings.by_weight) if form.high else ceiling
        shifts = np.array([value - floor, ceiling - value]) * added / (total + added)
        return Influence(variance, shifts, partial(centred, form.of_rows))

    def with_other_label(each: Any) -> Array:
        scores, truth = each.rows.given_scores, each.rows.truth

        def of(probabilities: Array) -> Array:
            return loss(_above_zero(probabilities.astype(np.float64)), weightings.by_weight)

        if sample.is_binary:
            return of(np.where(truth, 1 - scores.astype(np.float64), scores))
        with_any_label = np.concatenate([of(scores[block]).sum(1) for block in row_blocks(scores)])
        mean: Array = (with_any_label - of(scores[np.arange(len(truth)), truth])) / (scores.shape[1] - 1)
        return mean

    pool = _labelled_scores(sample)
    moves = loss(pool.probabilities, weightings.by_weight) - value.repeat(pool.sizes)
    moves = moves if pool.factors is None else moves * pool.factors
    shifts = typical_shifts(moves, pool.weights, pool.squares, pool.starts).reshape(2, *sample.shape) / total
    return Influence(variance, shifts, partial(centred, form.of_rows), partial(centred, with_other_label))


def _above_zero(probabilities: Array) -> Array:
    """A score of 1 only says that the other label's probability is below the rounding error."""
    return np.asarray(np.maximum(probabilities, sys.float_info.epsilon))


class _Pool:
    """Rows with their own label and with another, member after member."""

    def __init__(self, probabilities: Array, weights: Array, squares: Array, sizes: list[int]) -> None:
        # Each entry has the probability that the model gave that label, its weight and its squared weight.
        self.probabilities, self.weights, self.squares = _above_zero(probabilities), weights, squares
        self.sizes, self.starts = np.array(sizes), np.array([0, *accumulate(sizes[:-1])])
        # With weights, the factor by which an entry's weight differs from that of its row.
        self.factors: Array | None = None


@memoized
def _labelled_scores(sample: Sample) -> _Pool:
    if not sample.is_binary:
        rows, classes = sample.rows, np.arange(sample.counts.size)
        parts = [_of_columns(rows, classes)] if rows else [_of_rankings(stack) for _, stack in sample.classes]
        scores, truth, weights, squares = map(np.concatenate, zip(*(part[:4] for part in parts), strict=True))
        # A row's other labels count as one together.
        part = np.where(truth, 1, 1 / max(len(classes) - 1, 1))
        return _Pool(scores, weights * part, squares * part, [len(scores)])
    scores, truth, weights, squares, sizes = (
        _of_columns(*sample.columns) if sample.columns else _of_rankings(sample)
    )
    # Each row is now two entries: as a negative, and as a positive.
    both, weights = scores.repeat(2), weights.repeat(2)
    np.subtract(1, scores, out=both[::2])
    pool = _Pool(both, weights, weights, [2 * size for size in sizes])
    if sample.weightings.weighted:
        of_negatives, of_positives = sample.flip_factors.reshape(2, -1).repeat(sizes, -1)
        flipped = np.where(truth, of_positives, of_negatives)
        pool.squares = squares.repeat(2)
        pool.factors = np.where(truth[:, None] == [False, True], 1, flipped[:, None]).ravel()
    return pool


def _of_rankings(sample: Sample) -> _Scores:
    sides = []
    for part in sample.members or [sample]:
        plain, squares = part.counts.ranking, part.weightings.squares.ranking
        sides.append(_thinned(plain.scale.negative, plain.negatives, squares.negatives))
        sides.append(_thinned(plain.scale.positive, plain.positives, squares.positives))
    scores, weights, squared = np.concatenate(sides, axis=1)
    sizes = [side.shape[1] for side in sides]
    truth = np.array([False, True] * (len(sides) // 2)).repeat(sizes)
    return scores, truth, weights, squared, list(map(add, sizes[::2], sizes[1::2]))


def _thinned(scores: Array, *layers: Array) -> Array:
    """Of many rising scores, each run of neighbours is given its middle one."""
    if len(scores) > MOST_SCORES:
        bounds = np.arange(RUNS + 1) * len(scores) // RUNS
        scores = scores[(bounds[:-1] + bounds[1:]) // 2]
        layers = tuple(np.add.reduceat(each, bounds[:-1]) for each in layers)
    return np.array([scores, *layers])


def _of_columns(rows: Rows, classes: Array) -> _Scores:
    """The same from columns of a matrix of scores. Of many rows, each of those taken stands for a run."""
    weights, chosen = rows.weigh(rows.repeats), np.arange(len(rows))
    if len(rows) > MOST_SCORES:
        # The runs are of equal weight, so that no heavy row is skipped. Many columns get fewer each.
        ends, runs = weights.cumsum(), MOST_SCORES if len(classes) <= _FEW_COLUMNS else RUNS
        weights = np.full(runs, ends[-1] / runs)
        chosen = ends.searchsorted(weights.cumsum() - weights / 2)
    size, squares = len(chosen), weights if rows.weight is None else weights * rows.weight[chosen]
    weights, squares = np.tile(weights, len(classes)), np.tile(squares, len(classes))
    scores = rows.given_scores.take(chosen, 0).T.take(classes, 0).astype(np.float64, copy=False).ravel()
    if rows.target_type == "multilabel":
        truth = rows.sets.dense(rows.truth[chosen]).T[classes].ravel()
    else:
        truth = (rows.truth[chosen] == classes[:, None]).ravel()
    return scores, truth, weights, squares, [size] * len(classes)


# Metrics of a matrix with many classes.


@memoized
def _changed_classes(
    sample: Sample, of_ratios: bool, heaviest: bool
) -> tuple[BinaryAccumulator, Array, Array]:
    """Nine matrices for each class: as it is, with one more row in each cell, and with a step in each cell.

    A derivative sees no doubt in a class of one row, and no bias. Leaving a row out (the jackknife) does, so
    that is the step for ratios. The other results are the sizes of the steps, and the added rows' weights.
    """
    (cells, squares, rows), added = sample.cells.reshape(3, 4, -1), sample.added.reshape(4, -1)
    added = np.full_like(added, added.max()) if heaviest else added
    # Either step is large enough that rounding leaves it eight digits.
    one_row = np.where(rows > 1, np.clip(squares / cells, 1e-8 * cells, cells), cells)
    steps = -one_row if of_ratios else 1e-4 * np.maximum(np.sqrt(squares), added)
    tn, fp, fn, tp = (
        cells[:, None]
        + np.eye(4, 9, 1)[..., None] * added[:, None]
        + (np.eye(4, 9, 5)[..., None] * steps[:, None])
    )
    return BinaryAccumulator(sample.counts.options, Confusion(tp, fp, fn, tn)), steps, added


def of_class_sum(metric: Metric, form: forms.ClassSum, value: Array, sample: Sample) -> Influence:
    # A missed row of a heavy class is also a false positive of a light class. Pooled, the two count alike.
    heaviest = form.pooled and sample.weightings.weighted
    tables, steps, added = _changed_classes(sample, form.of_ratios, heaviest)
    # A change to one class's cells changes one term of each sum.
    values = form.combine(tables.options, [term[0].sum() + (term - term[0]) for term in form.terms(tables)])
    changes = values[1:] - values[0]
    changes[4:] /= steps
    changes[~np.isfinite(changes)] = 0
    moves, slopes, rows, squares = changes[:4], changes[4:], sample.rows, sample.weightings.squares
    # A row is a true negative of every class but those that it has or is given.
    beyond, as_negative = slopes - slopes[_TN], slopes[_TN].sum()

    def of_pairs(actual: Array, predicted: Array) -> Array:
        # A row with no usable prediction is no class's false positive.
        wrong = beyond[_FN].take(actual) + np.append(beyond[_FP], 0).take(predicted)
        influence: Array = as_negative + np.where(actual == predicted, beyond[_TP].take(actual), wrong)
        return influence

    def of_rows() -> Array:
        assert rows is not None
        if hasattr(squares, "pairs"):
            return of_pairs(rows.truth, rows.predicted)
        by_cell = Confusion(slopes[_TP], slopes[_FP], slopes[_FN], slopes[_TN])
        influence: Array = sample.counts.sum_over_cells(by_cell)
        return influence

    if hasattr(squares, "pairs"):
        variance = dot(squares.pairs.weights, np.square(of_pairs(*squares.pairs.keys.T)))
    elif form.pooled:
        # All labels have the same slopes, so each row's numbers of (tp, fp, fn) are enough.
        influence = as_negative + dot(squares.outcomes.keys, beyond.mean(-1)[[_TP, _FP, _FN]])
        variance = dot(squares.outcomes.weights, np.square(influence))
    elif rows is not None:
        variance = variance_of(of_rows(), rows)
    else:
        return UNKNOWN
    bias = -(slopes * sample.cells[0].reshape(4, -1)).sum() * form.of_ratios
    return Influence(variance, _furthest_row(moves, added, sample), of_rows, bias=bias)


def _furthest_row(moves: Array, added: Array, sample: Sample) -> Array:
    """How far down and up one row can move a metric, from what a row in each cell of each class does."""
    labels, present = labels_per_row(sample), sample.cells[2, 1].any(0)
    # Where no row has a label, the next row may have any.
    present |= ~present.any()
    per_weight = moves[_TN] / added[_TN]
    elsewhere = per_weight.sum() - per_weight
    hit, miss = ((moves[cell] + elsewhere * added[cell]) * present for cell in (_TP, _FN))
    choices = np.sort([hit, miss, moves[_FP] - per_weight * added[_FP]])
    hits, misses, wrongly_given = np.array([-choices[:, :labels].sum(-1), choices[:, -labels:].sum(-1)]).T
    shifts: Array = np.maximum(hits, misses + wrongly_given.clip(0)).clip(0)
    return shifts


def of_pair_function(metric: Metric, form: forms.OfPairs, value: Array, sample: Sample) -> Influence:
    counts, pairs, rows = sample.counts, sample.weightings.squares.pairs, sample.rows
    # As for other ratios, the step is that of leaving one row out.
    steps = -np.clip(pairs.weights / counts.pairs.weights, 1e-8 * counts.pairs.weights, counts.pairs.weights)
    slopes = np.zeros((counts.size, counts.size + 1))
    actual, predicted = pairs.keys.T
    changes = (form.with_row(counts, actual, predicted, steps) - value) / steps
    slopes[actual, predicted] = np.where(np.isfinite(changes), changes, 0)
    variance = dot(pairs.weights, np.square(slopes[actual, predicted]))
    # The added row is of a class that has rows, and has a usable prediction.
    actual = np.flatnonzero(counts.classes.positives)[:, None]
    moves = form.with_row(counts, actual, np.arange(counts.size), sample.added[1].max(0)[actual]) - value
    shifts = np.array([-moves.min(), moves.max()])
    return Influence(variance, shifts, lambda: slopes[rows.truth, rows.predicted] if rows else slopes[0])
