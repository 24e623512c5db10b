"""Metrics of the order of the scores, whatever the threshold, with each row's influence on them.

P and N are the weights of the positives and of the negatives. Step j holds the weight p_j of positives.
"""

from typing import NamedTuple

import numpy as np

from scoreline.core.accumulators import BinaryAccumulator, MetricOptions
from scoreline.core.accumulators.rankings import Steps
from scoreline.core.arrays import TINY, Array, dot
from scoreline.core.metrics.catalog import metric
from scoreline.core.metrics.forms import Ranked, StepInfluence
from scoreline.core.metrics.reasons import NO_ACTUAL_POSITIVES, ONE_CLASS

# A vectorised sum keeps every bit when a multiple of this many leading zeros is left out. So a member of a
# stack gets the area that it would get alone.
_ALIGNMENT = 256


class Corner(NamedTuple):
    """The part of a ROC curve that lies left of a limit on the false positives.

    Only the highest steps begin left of the limit. The arrays by step start at `first`.
    """

    # In the negatives' weight.
    limit: Array
    first: int
    # A tie rises along a slope, which the limit may cut. This is the part of it that lies left.
    inside: Array
    # How far the step's positives reach to the limit, on average.
    widths: Array
    # In the positives' weight times the negatives'.
    area: Array


def _corner_of(steps: Steps, max_fpr: float) -> Corner:
    if (Corner, max_fpr) not in steps.memo:
        steps.memo[Corner, max_fpr] = _corner(steps, max_fpr * steps.actual_negatives)
    corner: Corner = steps.memo[Corner, max_fpr]
    return corner


def _first_step_under(steps: Steps, limit: Array) -> int:
    """No step before this one begins left of the limit, in any member of a stack."""
    if steps.size <= _ALIGNMENT:
        return 0
    beyond = steps.step_fp_before[..., _ALIGNMENT::_ALIGNMENT] >= limit[..., None]
    return _ALIGNMENT * int(np.count_nonzero(beyond.all(axis=tuple(range(beyond.ndim - 1)))))


def _corner(steps: Steps, limit: Array) -> Corner:
    first = _first_step_under(steps, limit)
    begin, end = steps.step_fp_before[..., first:], steps.step_fp[..., first:]
    room = np.maximum(limit[..., None] - begin, 0)
    if steps.may_tie:
        span = end - begin
        inside = np.minimum(room / (span + TINY), 1)
        widths = np.maximum(room - span, 0) + span * inside * inside / 2
    else:
        inside, widths = np.sign(room), room
    return Corner(limit, first, inside, widths, dot(steps.positives[..., first:], widths))


def _sum_before(values: Array, leading: int = 0) -> Array:
    """Entry k is the sum over the steps before k; one more entry, the whole sum, closes the axis.

    The values start at the step `leading`.
    """
    sums = np.zeros((*values.shape[:-1], leading + values.shape[-1] + 1))
    np.add.accumulate(values, axis=-1, out=sums[..., leading + 1 :])
    return sums


def _by_member(values: Array) -> Array:
    """To combine with arrays by step. One batch's scalar is quicker as it is."""
    return values[..., None] if values.ndim else values


def _influence_on_auc(steps: Steps, options: MetricOptions) -> StepInfluence:
    """DeLong's placements: the proportion of the other class on the right side of a row, minus the AUC."""
    auc, positives, negatives = steps.auc, steps.actual_positives, steps.actual_negatives
    pairs, outranked = _by_member(positives * negatives), _by_member((1 - auc) * negatives)
    below = (steps.positives_from - _by_member(auc * positives)) / pairs
    above = (steps.step_fp + steps.step_fp_before) / 2 if steps.may_tie else steps.step_fp
    return StepInfluence(
        below,
        (outranked - above) / pairs,
        lambda: (below[..., 1:] + below[..., :-1]) / 2,
        lambda false_positives, gap: (outranked - false_positives) / pairs,
    )


def _influence_on_partial_auc(steps: Steps, options: MetricOptions) -> StepInfluence:
    """Step j spans the false positives from b to e, of which the part s lies left of the limit L.

    It adds p_j (max(L - e, 0) + (e - b) s^2 / 2) / (P L). A negative above it moves b and e; a tied one, e.
    """
    positives, negatives = steps.actual_positives, steps.actual_negatives
    limit, first, inside, widths, area = _corner_of(steps, options.max_fpr)
    begin, end = steps.step_fp_before[..., first:], steps.step_fp[..., first:]
    whole = _by_member(positives * limit)
    mean, lost = _by_member(area / positives) / whole, steps.positives[..., first:] * inside / whole
    lost_if_tied = lost * inside / 2
    # Any negative also moves the limit, which leaves the negatives' influence a mean of 0.
    gained = dot(lost, begin) + dot(lost_if_tied, end - begin)
    below = _by_member(gained / negatives) - _sum_before(lost, first)
    positive = np.zeros(steps.positives.shape)
    np.divide(widths, whole, out=positive[..., first:])
    positive -= mean

    def tied() -> Array:
        influence = below[..., :-1].copy()
        influence[..., first:] -= lost_if_tied
        return influence

    def between(false_positives: Array, gap: Array | slice) -> Array:
        influence: Array = np.maximum(_by_member(limit) - false_positives, 0) / whole - mean
        return influence

    return StepInfluence(below, positive, tied, between)


def _rise_of_partial_auc(steps: Steps, options: MetricOptions, added: Array) -> Array:
    """Without its highest negative, the curve would move left and let in the positives just past the limit.

    The variance already holds the gain of those within the limit, so that part is left out.
    """
    (limit, first, inside, _, area), row = _corner_of(steps, options.max_fpr), added[0, 1]
    shifted = _corner(steps, limit + row).area
    within = row * dot(steps.positives[..., first:], inside)
    rise: Array = (shifted - area - within) / limit / steps.actual_positives
    return rise


def _rise_of_average_precision(steps: Steps, options: MetricOptions, added: Array) -> Array:
    """The best row is a positive above all rows, which the derivative would give a precision of 0."""
    rise: Array = (1 - steps.average_precision) * added[1, 1] / (steps.actual_positives + added[1, 1])
    return rise


def _influence_on_average_precision(steps: Steps, options: MetricOptions) -> StepInfluence:
    """A row with truth y adds (y - precision_j) p_j / (k_j P) at each step j at or below it.

    k_j is the weight flagged at that step. A positive also adds (its own precision - AP) / P.
    """
    positives, precision = _by_member(steps.actual_positives), steps.step_precision
    pull = steps.positives / steps.step_flagged
    below = _sum_before(pull * precision)
    below /= -positives
    # A positive's influence in each gap, times P, without its own precision.
    others = _sum_before(pull)
    others -= _by_member(steps.average_precision)
    positive = others[..., 1:] + precision
    positive /= positives
    positive += below[..., 1:]

    def between(false_positives: Array, gap: Array | slice) -> Array:
        above = steps.positives_from[..., gap]
        own = above / (above + false_positives + TINY)
        influence: Array = (others[..., gap] + own) / positives + below[..., gap]
        return influence

    return StepInfluence(below, positive, lambda: below[..., 1:], between)


def _bias_of_average_precision(steps: Steps, positive_row: Array) -> Array:
    """Each positive counts itself as a hit. Without it, the precision at its score is free of bias."""
    own, area = np.minimum(positive_row[..., None], steps.positives), steps.average_precision
    others = steps.step_flagged - own
    # The first row has no others above it. The mean precision stands in for theirs.
    # The limit is no simple fraction, so that rounding cannot decide for weights such as 1 and 2.
    without = np.where(others > own * 0.5001, (steps.step_tp - own) / others, area[..., None])
    return area - dot(steps.positives, without) / steps.actual_positives


AUC = Ranked(_influence_on_auc, even=True)
_PARTIAL_AUC = Ranked(_influence_on_partial_auc, least_rise=_rise_of_partial_auc)
_ROC = {"needs": "ranking", "undefined": ONE_CLASS, "prevalence_free": True}


@metric("ROC AUC", "area under the ROC curve", form=AUC, **_ROC)
def roc_auc(t: BinaryAccumulator) -> Array:
    """The chance that a positive row outscores a negative one. A tie counts half."""
    return t.steps.auc


@metric(
    "Average precision",
    "sum of (gain in recall * precision)",
    needs="ranking",
    undefined=(NO_ACTUAL_POSITIVES,),
    form=Ranked(
        _influence_on_average_precision,
        _bias_of_average_precision,
        by_label=True,
        least_rise=_rise_of_average_precision,
    ),
)
def average_precision(t: BinaryAccumulator) -> Array:
    """The area under the precision-recall curve, in steps, with no interpolation."""
    return t.steps.average_precision


@metric(
    "Partial AUC",
    "area under the ROC curve from fpr 0 to max_fpr",
    form=_PARTIAL_AUC,
    limits=lambda t: (0, t.options.max_fpr),
    **_ROC,
)
def partial_auc(t: BinaryAccumulator) -> Array:
    """The part of the AUC where false alarms are rare. It is at most `max_fpr`."""
    steps = t.steps
    return _corner_of(steps, t.options.max_fpr).area / steps.actual_positives / steps.actual_negatives


@metric(
    "Partial AUC, rescaled",
    "(1 + (partial_auc - max_fpr^2 / 2) / (max_fpr - max_fpr^2 / 2)) / 2",
    form=_PARTIAL_AUC,
    limits=lambda t: ((1 - t.options.max_fpr) / (2 - t.options.max_fpr), 1),
    **_ROC,
)
def partial_auc_standardized(t: BinaryAccumulator) -> Array:
    """McClish's rescaling of `partial_auc`: chance is 0.5 and a perfect ranking is 1."""
    chance = t.options.max_fpr**2 / 2
    return (1 + (partial_auc.compute(t) - chance) / (t.options.max_fpr - chance)) / 2


@metric("KS statistic", "max of |tpr - fpr|", is_maximum=True, **_ROC)
def ks(t: BinaryAccumulator) -> Array:
    """The Kolmogorov-Smirnov distance between the two classes' scores, in either direction."""
    steps = t.steps
    tpr, negatives = steps.positives_from / steps.positives_from[..., :1], _by_member(steps.actual_negatives)
    above, below = tpr[..., :-1] - steps.step_fp / negatives, steps.step_fp_before / negatives - tpr[..., 1:]
    return np.where(steps.actual_positives, np.maximum(above, below).max(-1, initial=0), np.nan)
