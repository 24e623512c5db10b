"""Exact tests for independent rows of equal weight, and the corrections for making many tests."""

from collections.abc import Sequence

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.inference.clusters import Clusters
from scoreline.core.inference.sample import Sample
from scoreline.core.inference.tables import proportion

# The customary level. Up to this p-value, a model is said to beat the baseline.
SIGNIFICANT = 0.05


def sign_test(wins: Array | float, losses: Array | float) -> Array:
    """The chance of at least `wins` heads in wins + losses tosses of a fair coin."""
    from scipy.special import betainc

    return np.where(wins, betainc(np.maximum(wins, 1), losses + 1, 0.5), 1)


def mcnemar(wins: float, losses: float) -> float:
    """The two-sided exact p-value, from the rows that only the first or only the second model gets right."""
    return min(1.0, 2 * float(sign_test(max(wins, losses), min(wins, losses))))


def shared_level(level: float, intervals: int) -> float:
    """The level for each of that many intervals, such that all hold together at `level` (Bonferroni)."""
    # Any nearer to 1, and a level is lost to rounding.
    return 1 - max((1 - level) / max(intervals, 1), 1e-15)


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return [min(1.0, float(value)) for value in adjusted]


@np.errstate(all="ignore")
def against_baseline(sample: Sample) -> tuple[Array, Array]:
    """The most common truth, and the one-sided p-value for the model beating a constant answer of it.

    The test asks whether the model wins more than half of the rows on which the two disagree. That is
    McNemar's exact test, and with weights or clusters it is the padded test of the same proportion.
    """
    weightings = sample.weightings
    right, wrong = np.array([layer.by_truth for layer in weightings.distinct]).swapaxes(0, 1)
    sizes = right[0] + wrong[0]
    # Of equally large classes, take the one that is hardest to beat, so that their names play no part.
    largest = sizes >= sizes.max(-1, keepdims=True) * (1 - 1e-12 * weightings.weighted)
    index = np.where(largest, wrong[0], -1).argmax(-1)
    common = np.arange(sizes.shape[-1]) == index[..., None]
    wins, losses = (right * ~common).sum(-1), (wrong * common).sum(-1)
    exact, clusters = sign_test(wins[-1], losses[-1]), sample.clusters
    if clusters is None and not weightings.weighted:
        return index, exact

    def cell_of_rows(clusters: Clusters) -> Array:
        # Label sets are numbered by their place among those that occur.
        truth = clusters.truth if hasattr(sample.counts, "unassigned") else _places(clusters.truth)
        is_right, is_common = clusters.truth == clusters.predicted, truth == np.ravel(index)[clusters.member]
        return np.where(is_right == is_common, 2, is_right)

    sums = np.array([losses, wins, 0 * wins]).swapaxes(0, 1)[[0, min(1, len(wins) - 1)]]
    # The added row is one more loss: a row of the most common class that the model gets wrong.
    missed = (
        np.where(index, sample.added[1, 0], sample.added[0, 1]) if sample.is_binary else sample.added.max()
    )
    p_value = proportion(sums, np.array([missed] * 3), clusters, cell_of_rows).tails(0.5)[0, 0]
    return index, np.where(weightings.uneven | (clusters is not None), np.fmin(p_value, 1), exact)


def _places(codes: Array) -> Array:
    return np.unique(codes, return_inverse=True)[1]
