"""The influence of a row on each ranking metric: its derivative by that row's weight.

P and N are the weights of the classes. Step j holds the weight p_j of positives.
"""

import numpy as np

from scoreline.core.arrays import Array, dot
from scoreline.core.metrics.forms import StepInfluence
from scoreline.core.tallies.steps import Steps
from scoreline.core.tallies.tally import MetricOptions

# Keeps 0 / 0 out of steps that have no weight, and so add nothing.
TINY = np.finfo(np.float64).tiny
# A batch can lack or gain this many rows of a rare kind by luck: -ln 0.025, rounded up.
_UNLUCKY_ROWS = 4
# Each further negative on top costs less. Four cost about what this many parts of one would vary by.
_MOST_DOWN_ROWS = 2


def _sum_before(values: Array) -> Array:
    """Entry k is the sum over the steps before k; one more entry, the whole sum, closes the axis."""
    sums = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
    np.add.accumulate(values, axis=-1, out=sums[..., 1:])
    return sums


def of_auc(steps: Steps, options: MetricOptions, positive_row: Array, negative_row: Array) -> StepInfluence:
    """DeLong's placements: the share of the other class on the right side of a row, less the AUC."""
    auc, positives, negatives = steps.auc, steps.actual_positives, steps.actual_negatives
    area, of_positives, of_negatives = auc[..., None], positives[..., None], negatives[..., None]
    below = (steps.positives_from / of_positives - area) / of_negatives
    positive = (1 - area - (steps.step_fp + steps.step_fp_before) / (2 * of_negatives)) / of_positives
    share = np.maximum(positive_row / (positives + positive_row), negative_row / (negatives + negative_row))
    tied = (below[..., 1:] + below[..., :-1]) / 2
    return StepInfluence(below, tied, positive, auc * share, (1 - auc) * share)


def of_partial_auc(
    steps: Steps, options: MetricOptions, positive_row: Array, negative_row: Array
) -> StepInfluence:
    """Step j spans the false positives from b to e, of which the share s lies left of the limit L.

    It adds p_j (max(L - e, 0) + (e - b) s^2 / 2) / (P L). A negative above moves b and e; a tied one, e.
    """
    positives, negatives = steps.actual_positives, steps.actual_negatives
    limit = options.max_fpr * negatives[..., None]
    begin, end = steps.step_fp_before, steps.step_fp
    inside = np.minimum(np.maximum(limit - begin, 0) / (end - begin + TINY), 1)
    half_square = inside * inside / 2
    widths = (np.maximum(limit - end, 0) + (end - begin) * half_square) / limit
    area = dot(steps.positives, widths) / positives
    shares = steps.positives / (positives[..., None] * limit)
    lost, lost_if_tied = shares * inside, shares * half_square
    # Any negative also moves the limit, which leaves the negatives' influence a mean of 0.
    gained = (dot(lost, begin) + dot(lost_if_tied, end - begin)) / negatives
    below = gained[..., None] - _sum_before(lost)
    of_positive = positive_row / (positives + positive_row)
    of_negative = negative_row * negatives / (negatives + negative_row)
    # The best row may displace one of the few negatives within the limit, and let in the positives past it.
    reach = dot(steps.positives, begin < limit + _UNLUCKY_ROWS * negative_row[..., None]) / positives
    return StepInfluence(
        below,
        below[..., :-1] - lost_if_tied,
        (widths - area[..., None]) / positives[..., None],
        np.maximum(area * of_positive, -below[..., -1] * of_negative),
        np.maximum((1 - area) * of_positive, (reach - area) * negative_row / (limit[..., 0] + negative_row)),
        down_by_a_positive=area * of_positive,
    )


def of_average_precision(
    steps: Steps, options: MetricOptions, positive_row: Array, negative_row: Array
) -> StepInfluence:
    """A row with truth y adds (y - precision_j) p_j / (k_j P) at each step j at or below it.

    k_j is the weight flagged at that step. A positive also adds (its own precision - AP) / P.
    """
    positives = steps.actual_positives
    flagged = steps.step_tp + steps.step_fp
    precision, shares = steps.step_tp / flagged, steps.positives / positives[..., None]
    area, pull = dot(shares, precision), shares / flagged
    below = -_sum_before(pull * precision)
    positive = (precision - area[..., None]) / positives[..., None] + pull.cumsum(-1) + below[..., 1:]
    # The worst row is a positive below all rows, or a negative above them, which costs as much as several.
    share = positive_row / (positives + positive_row)
    under_a_negative = dot(shares, steps.step_tp / (flagged + negative_row[..., None]))
    rows = positives / positive_row * (area - under_a_negative) / under_a_negative
    rows = np.minimum(np.maximum(rows, 1), _MOST_DOWN_ROWS)
    down, up = area * share, (1 - area) * share
    worst = np.maximum(down, area - under_a_negative)
    return StepInfluence(below, below[..., 1:], positive, worst, up, rows, down)


def bias_of_average_precision(steps: Steps, positive_row: Array) -> Array:
    """Each positive counts itself as a hit. Without it, the precision at its score is free of bias."""
    flagged, own = steps.step_tp + steps.step_fp, np.minimum(positive_row[..., None], steps.positives)
    precision, shares = steps.step_tp / flagged, steps.positives / steps.actual_positives[..., None]
    others = flagged - own
    # The first row has no others above it. The mean precision stands in for theirs.
    without = np.where(others > own / 2, (steps.step_tp - own) / others, dot(shares, precision)[..., None])
    return dot(shares, precision - without)
