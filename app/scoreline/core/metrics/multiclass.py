"""Metrics that only multiclass has.

The two kappas are Cohen's (1968) weighted ones, for classes in the order of a scale. Neighbouring classes are
one step apart, and a row with no usable prediction is off by the whole scale.
"""

from functools import partial

import numpy as np

from scoreline.core.accumulators import MulticlassAccumulator, given
from scoreline.core.arrays import Array, dot, sum_from
from scoreline.core.metrics.catalog import metric, proportion
from scoreline.core.metrics.forms import Moments, OfPairs, RankedBalanced, RowMean
from scoreline.core.metrics.ranking import AUC
from scoreline.core.metrics.reasons import CONSTANT_TRUTH, Reason, not_in_summaries


@proportion(
    "Coverage",
    "rows with a usable prediction / n",
    lambda t: t.rows.predicted < t.rows.classes,
    target_types=("multiclass",),
)
def coverage(t: MulticlassAccumulator) -> tuple[Array, Array]:
    """The proportion of rows where the model named a known class, and was not under `min_confidence`."""
    return t.pooled.cells.predicted_positives, t.unassigned


@proportion(
    "Accuracy on the answered rows",
    "correct / rows answered",
    target_types=("multiclass",),
    undefined=(Reason("no_answers", "The model answers no row.", lambda t: t.unassigned > 0),),
    form=RowMean(
        lambda t: np.where(t.rows.predicted < t.size, t.rows.predicted == t.rows.truth, np.nan),
        lambda t: Moments(t.pooled.cells.predicted_positives, t.correct, t.correct),
    ),
)
def selective_accuracy(t: MulticlassAccumulator) -> tuple[Array, Array]:
    """The accuracy on the rows that the model answered itself. Read it beside `coverage`."""
    return t.correct, t.pooled.cells.fp


@proportion(
    "Top-k accuracy",
    "rows whose class is among the top_k scores / n",
    lambda t: t.guesses.in_top_k,
    target_types=("multiclass",),
    needs="ranking",
)
def top_k_accuracy(t: MulticlassAccumulator) -> tuple[Array, Array]:
    """Accuracy with `top_k` guesses. Of tied scores, the earlier column comes first."""
    top_k = given(t.top_k, "scores")
    return top_k[..., 1], top_k[..., 0]


@metric(
    "ROC AUC, class against class",
    "mean AUC over ordered pairs of classes",
    target_types=("multiclass",),
    needs="ranking",
    undefined=(not_in_summaries("balanced"), CONSTANT_TRUTH),
    macro=True,
    form=RankedBalanced(AUC),
)
def roc_auc_ovo(t: MulticlassAccumulator) -> Array:
    """Hand and Till's AUC, which does not depend on the sizes of the classes."""
    if t.balanced is None:
        return np.full(np.shape(t.total), np.nan)
    # With the other classes at equal weight, one AUC is the mean of a class's pairwise AUCs.
    areas = np.concatenate([stack.auc for stack in t.balanced], -1)
    mean: Array = np.nansum(areas, -1) / np.count_nonzero(~np.isnan(areas), axis=-1)
    return mean


NOT_ORDINAL = Reason("not_ordinal", "`ordinal` was not set.", lambda t: not t.options.ordinal)
_ON_A_SCALE = {"target_types": ("multiclass",), "low": -1, "undefined": (NOT_ORDINAL, CONSTANT_TRUTH)}


def _kappa_with_row(
    power: int, t: MulticlassAccumulator, actual: Array, predicted: Array, weight: Array
) -> Array:
    """Kappa is 1 - O / E, where O sums the rows' distances and E is the same by chance."""
    distances = np.abs(np.arange(t.size)[:, None] - np.arange(t.size + 1.0))
    distances[:, -1] = t.size - 1
    distances **= power
    of_actual = distances @ np.append(t.classes.predicted_positives, t.unassigned)
    of_predicted, own = t.classes.positives @ distances, weight * distances[actual, predicted]
    observed = dot(t.pairs.weights, distances[*t.pairs.keys.T]) + own
    pairings = dot(t.classes.positives, of_actual) + weight * (
        of_actual[actual] + of_predicted[predicted] + own
    )
    value: Array = 1 - observed * (t.total + weight) / pairings
    return value


@metric(
    "Linear weighted kappa",
    "1 - mean steps off / the same by chance",
    form=OfPairs(partial(_kappa_with_row, 1)),
    **_ON_A_SCALE,
)
def kappa_linear(t: MulticlassAccumulator) -> Array:
    """Kappa for `ordinal` classes, where a mistake weighs as many steps as it is off."""
    if not t.options.ordinal:
        return np.full(np.shape(t.total), np.nan)
    actual, predicted = t.classes.positives, t.classes.predicted_positives

    def crossings(lower: Array, upper: Array) -> Array:
        # Two classes are as far apart as there are boundaries between them.
        pairs: Array = (lower.cumsum(-1) * sum_from(upper)[..., 1:]).sum(-1)
        return pairs

    return _weighted_kappa(t, 1, crossings(actual, predicted) + crossings(predicted, actual))


@metric(
    "Quadratic weighted kappa",
    "1 - mean squared steps off / the same by chance",
    form=OfPairs(partial(_kappa_with_row, 2)),
    **_ON_A_SCALE,
)
def kappa_quadratic(t: MulticlassAccumulator) -> Array:
    """Kappa for `ordinal` classes, where a mistake weighs the square of the steps that it is off."""
    if not t.options.ordinal:
        return np.full(np.shape(t.total), np.nan)
    actual, predicted = t.classes.positives, t.classes.predicted_positives
    # From the mean actual class, so that the cross term of the square is 0.
    squares = (np.arange(t.size) - (dot(actual, np.arange(t.size)) / t.total)[..., None]) ** 2
    return _weighted_kappa(t, 2, dot(actual, squares) * predicted.sum(-1) + dot(predicted, squares) * t.total)


def _weighted_kappa(t: MulticlassAccumulator, power: int, by_chance: Array) -> Array:
    """`by_chance` sums the distance over every pairing of an actual class with a predicted one."""
    actual, predicted = t.pairs.keys.astype(np.float64).T
    steps = np.where(predicted == t.size, t.size - 1, np.abs(actual - predicted))
    expected = by_chance / t.total + t.unassigned * float(t.size - 1) ** power
    value: Array = 1 - dot(t.pairs.weights, steps**power) / expected
    return np.where(np.count_nonzero(t.classes.positives, axis=-1) > 1, value, np.nan)
