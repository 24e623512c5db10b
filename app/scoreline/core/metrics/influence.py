"""The influence of a row on each ranking metric: its derivative by that row's weight.

P and N are the weights of the classes. Step j holds the weight p_j of positives.
"""

import numpy as np

from scoreline.core.arrays import Array, dot
from scoreline.core.metrics.corner import corner_of, first_step_under
from scoreline.core.metrics.forms import StepInfluence
from scoreline.core.tallies.steps import Steps
from scoreline.core.tallies.tally import MetricOptions

# A batch can lack or gain this many rows of a rare kind by luck: -ln 0.025, rounded up.
_UNLUCKY_ROWS = 4
# Each further negative on top costs less. Four cost about what this many parts of one would vary by.
_MOST_DOWN_ROWS = 2


def _sum_before(values: Array, leading: int = 0) -> Array:
    """Entry k is the sum over the steps before k; one more entry, the whole sum, closes the axis.

    The values start at the step `leading`.
    """
    sums = np.empty((*values.shape[:-1], leading + values.shape[-1] + 1))
    sums[..., : leading + 1] = 0
    np.add.accumulate(values, axis=-1, out=sums[..., leading + 1 :])
    return sums


def _by_member(values: Array) -> Array:
    """To combine with arrays by step. One batch's scalar is quicker as it is."""
    return values[..., None] if values.ndim else values


def of_auc(steps: Steps, options: MetricOptions, positive_row: Array, negative_row: Array) -> StepInfluence:
    """DeLong's placements: the share of the other class on the right side of a row, less the AUC."""
    auc, positives, negatives = steps.auc, steps.actual_positives, steps.actual_negatives
    pairs = _by_member(positives * negatives)
    below = (steps.positives_from - _by_member(auc * positives)) / pairs
    above = (steps.step_fp + steps.step_fp_before) / 2 if steps.may_tie else steps.step_fp
    positive = (_by_member((1 - auc) * negatives) - above) / pairs
    share = np.maximum(positive_row / (positives + positive_row), negative_row / (negatives + negative_row))
    tied = (below[..., 1:] + below[..., :-1]) / 2 if steps.may_tie else None
    return StepInfluence(below, tied, positive, auc * share, (1 - auc) * share)


def of_partial_auc(
    steps: Steps, options: MetricOptions, positive_row: Array, negative_row: Array
) -> StepInfluence:
    """Step j spans the false positives from b to e, of which the share s lies left of the limit L.

    It adds p_j (max(L - e, 0) + (e - b) s^2 / 2) / (P L). A negative above moves b and e; a tied one, e.
    """
    positives, negatives = steps.actual_positives, steps.actual_negatives
    limit, first, inside, widths, area = corner_of(steps, options.max_fpr)
    begin, end = steps.step_fp_before[..., first:], steps.step_fp[..., first:]
    whole = positives * limit
    area, lost = area / whole, steps.positives[..., first:] * inside / _by_member(whole)
    # Any negative also moves the limit, which leaves the negatives' influence a mean of 0.
    gained, tied = dot(lost, begin), None
    if steps.may_tie:
        lost_if_tied = lost * inside / 2
        gained = gained + dot(lost_if_tied, end - begin)
    below = _by_member(gained / negatives) - _sum_before(lost, first)
    if steps.may_tie:
        tied = below[..., :-1].copy()
        tied[..., first:] -= lost_if_tied
    positive = np.zeros(steps.positives.shape)
    np.divide(widths, _by_member(whole), out=positive[..., first:])
    positive -= _by_member(area / positives)
    of_positive = positive_row / (positives + positive_row)
    of_negative = negative_row * negatives / (negatives + negative_row)
    # The best row may displace one of the few negatives within the limit, and let in the positives past it.
    reach = _weight_under(steps, limit + _UNLUCKY_ROWS * negative_row) / positives
    return StepInfluence(
        below,
        tied,
        positive,
        np.maximum(area * of_positive, -below[..., -1] * of_negative),
        np.maximum((1 - area) * of_positive, (reach - area) * negative_row / (limit + negative_row)),
        down_by_a_positive=area * of_positive,
    )


def _weight_under(steps: Steps, limit: Array) -> Array:
    """Of the positives whose step begins left of the limit."""
    first = first_step_under(steps, limit)
    return dot(steps.positives[..., first:], steps.step_fp_before[..., first:] < _by_member(limit))


def of_average_precision(
    steps: Steps, options: MetricOptions, positive_row: Array, negative_row: Array
) -> StepInfluence:
    """A row with truth y adds (y - precision_j) p_j / (k_j P) at each step j at or below it.

    k_j is the weight flagged at that step. A positive also adds (its own precision - AP) / P.
    """
    positives, precision = steps.actual_positives, steps.step_precision
    area, pull = steps.average_precision, steps.positives / steps.step_flagged
    below = _sum_before(pull * precision)
    below /= _by_member(-positives)
    positive = pull.cumsum(-1)
    positive += precision
    positive -= _by_member(area)
    positive /= _by_member(positives)
    positive += below[..., 1:]
    # The worst row is a positive below all rows, or a negative above them, which costs as much as several.
    share = positive_row / (positives + positive_row)
    diluted = steps.step_tp / (steps.step_flagged + _by_member(negative_row))
    under_a_negative = dot(steps.positives, diluted) / positives
    rows = positives / positive_row * (area - under_a_negative) / under_a_negative
    rows = np.minimum(np.maximum(rows, 1), _MOST_DOWN_ROWS)
    down, up = area * share, (1 - area) * share
    worst = np.maximum(down, area - under_a_negative)
    return StepInfluence(below, below[..., 1:], positive, worst, up, rows, down)


def bias_of_average_precision(steps: Steps, positive_row: Array) -> Array:
    """Each positive counts itself as a hit. Without it, the precision at its score is free of bias."""
    own, area = np.minimum(positive_row[..., None], steps.positives), steps.average_precision
    others = steps.step_flagged - own
    # The first row has no others above it. The mean precision stands in for theirs.
    # The limit is no simple fraction, so that rounding cannot decide for weights such as 1 and 2.
    without = np.where(others > own * 0.5001, (steps.step_tp - own) / others, area[..., None])
    return area - dot(steps.positives, without) / steps.actual_positives
