"""The difference between two models in every slice of a column, with its padded interval.

Each slice can be estimated alone, but on small slices nearly all the time then goes into the calls. So for
independent rows of equal weight, the usual metrics are worked out for all slices at once, to the same result.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from scoreline.core.arrays import Array, starts_of_runs, sum_by
from scoreline.core.diagnosis.proportions import hits_and_misses, outcomes_of
from scoreline.core.inference.differences import difference_of_hits
from scoreline.core.inference.estimates import Estimand
from scoreline.core.inference.padded import Padded
from scoreline.core.inference.tables import pad_table
from scoreline.core.rows import Rows, unique_rows


@np.errstate(all="ignore")
def in_all_slices(estimand: Estimand, models: Sequence[Rows], codes: Array, size: int) -> Array | None:
    """The differences and their two limits, by slice, with NaN for none. `codes` has each row's slice.

    The result is None where the slices must be estimated one by one.
    """
    metric, first = estimand.metric, models[0]
    if first.weight is not None or first.cluster is not None or first.design or first.strata is not None:
        return None
    is_proportion = metric.paired and metric.needs == "matrix" and metric.split_at(estimand.prevalence)
    if is_proportion and all(rows.has_predictions for rows in models):
        value, means, variances = _of_proportions(estimand, models, codes, size)
    elif metric.name == "roc_auc" and all(rows.scores is not None for rows in models):
        value, means, variances = _of_aucs(models, codes, size)
    else:
        return None
    one = np.ones(size)
    padded = Padded(value, means, variances, -one, one, one, one * np.inf)
    return np.array([value, *padded.limits(estimand.level)])


def _of_proportions(estimand: Estimand, models: Sequence[Rows], codes: Array, size: int) -> tuple[Array, ...]:
    models = [replace(rows, scores=None) for rows in models]
    outcomes, examples = outcomes_of(models, estimand.options)
    (first, missed), (second, _) = (
        hits_and_misses(estimand.metric, rows.take(examples), estimand.options) for rows in models
    )
    # A cell is 2 for a hit of the first model, plus 1 for one of the second. A fifth has the other rows.
    cells = np.where(first | missed, 2 * first + second, 4).take(outcomes)
    sums = sum_by(cells * size + codes, models[0].count, 5 * size).reshape(5, size)[:4]
    means, variances, *_ = pad_table(
        difference_of_hits, np.array([sums, sums]), np.ones((4, size)), None, lambda _: cells
    )
    return difference_of_hits(sums), means[:, 0], variances[:, 0]


def _of_aucs(models: Sequence[Rows], codes: Array, size: int) -> tuple[Array, ...]:
    """As `differences.pad_difference`, with every sum taken by slice."""
    # The slices take the place of strata, so that the order of the sums depends on the rows' values alone.
    models = unique_rows([replace(rows, strata=codes) for rows in models])
    truth, count, codes = models[0].truth, models[0].repeats, np.asarray(models[0].strata)

    def total(values: Array | float) -> Array:
        return sum_by(codes, count * values, size)

    sizes = np.array([total(~truth), total(truth)])
    # The AUC is the proportion of pairs in which the positive is above the negative.
    pairs, placements = (
        sizes.prod(0),
        _placements(models[0], codes, sizes) - _placements(models[1], codes, sizes),
    )
    value = total(placements[1] * truth) / pairs
    # Each row's influence, if it were of either class.
    as_negative, as_positive = placements / pairs.take(codes) - (value / sizes).take(codes, axis=1)
    own, flipped = np.where(truth, as_positive, as_negative), np.where(truth, as_negative, as_positive)
    # The typical move, with one more row on which the models differ fully.
    variance, rows = total(own * own), sizes.sum(0)
    squares = variance + total(flipped * flipped) + 1 / rows / (rows + 1)
    shift = squares / (total(np.abs(own) + np.abs(flipped)) + 1 / (rows + 1))
    shift /= 1 + 1 / sizes.min(0)
    # One row of a class says nothing of how that class's scores vary.
    variance = np.where(sizes.min(0) > 1, variance + shift * shift, np.nan)
    return value, np.array([value - shift, value + shift]), np.array([variance, variance])


def _placements(rows: Rows, codes: Array, sizes: Array) -> Array:
    """For each row, how many of its slice's positives are above it, and how many negatives below it.

    A tie counts half. `sizes` has each slice's negatives and positives.
    """
    order = rows.given_scores.argsort()
    order = order.take(codes.take(order).argsort(kind="stable"))
    starts = starts_of_runs(rows.given_scores.take(order)) | starts_of_runs(codes.take(order))
    runs, slices = np.empty(len(rows), np.intp), codes.take(order[starts])
    runs[order] = starts.cumsum() - 1
    tied = np.array([sum_by(runs, rows.repeats * each, len(slices)) for each in (~rows.truth, rows.truth)])
    below = tied.cumsum(1) - tied / 2 - (sizes.cumsum(1) - sizes).take(slices, axis=1)
    return np.array([sizes[1].take(slices) - below[1], below[0]]).take(runs, axis=1)
