"""Cohen's (1968) weighted kappa, for classes in the order of a scale.

Neighbouring classes are one step apart. A row with no usable prediction is off by the whole scale.
"""

import numpy as np

from scoreline.core.arrays import Array, dot, sum_from
from scoreline.core.metrics.catalog import metric
from scoreline.core.metrics.reasons import CONSTANT_TRUTH, Reason
from scoreline.core.tallies.tally import MulticlassTally

NOT_ORDINAL = Reason("not_ordinal", "`ordinal` was not set.", lambda t: not t.options.ordinal)
_TRAITS = {"tasks": ("multiclass",), "low": -1, "undefined": (NOT_ORDINAL, CONSTANT_TRUTH)}


@metric("Agreement on a scale (linear kappa)", "1 - mean steps off / the same by chance", **_TRAITS)
def kappa_linear(t: MulticlassTally) -> Array:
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
    "Agreement on a scale (quadratic kappa)", "1 - mean squared steps off / the same by chance", **_TRAITS
)
def kappa_quadratic(t: MulticlassTally) -> Array:
    """Kappa for `ordinal` classes, where a mistake weighs the square of the steps that it is off."""
    if not t.options.ordinal:
        return np.full(np.shape(t.total), np.nan)
    actual, predicted = t.classes.positives, t.classes.predicted_positives
    # From the mean actual class, so that the cross term of the square is 0.
    squares = (np.arange(t.size) - (dot(actual, np.arange(t.size)) / t.total)[..., None]) ** 2
    return _weighted_kappa(t, 2, dot(actual, squares) * predicted.sum(-1) + dot(predicted, squares) * t.total)


def _weighted_kappa(t: MulticlassTally, power: int, by_chance: Array) -> Array:
    """`by_chance` sums the distance over every pairing of an actual class with a predicted one."""
    actual, predicted = t.pairs.keys.astype(np.float64).T
    steps = np.where(predicted == t.size, t.size - 1, np.abs(actual - predicted))
    expected = by_chance / t.total + t.unassigned * float(t.size - 1) ** power
    value: Array = 1 - dot(t.pairs.weights, steps**power) / expected
    return np.where(np.count_nonzero(t.classes.positives, axis=-1) > 1, value, np.nan)
