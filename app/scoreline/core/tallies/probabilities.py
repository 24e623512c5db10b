"""Sums over scores in [0, 1]. The last axis of each is (negatives, positives)."""

from dataclasses import dataclass

import numpy as np

from scoreline.core.arrays import Array, dot
from scoreline.core.tallies.ranking import Ranking


@dataclass(frozen=True)
class Losses:
    log: Array
    squared: Array
    # Weight whose true class was given probability 0, kept apart so that the other sums stay finite.
    impossible: Array

    def scaled(self, factors: Array) -> "Losses":
        return Losses(self.log * factors, self.squared * factors, self.impossible * factors)


@dataclass(frozen=True)
class Calibration:
    """Per bin, the weight and the sum of the scores."""

    weights: Array
    score: Array


def sum_losses(ranking: Ranking) -> Losses:
    negative, positive = ranking.scale.negative, ranking.scale.positive
    negatives, positives = ranking.negatives, ranking.positives
    # Scores are sorted and distinct, so only the end of each side can be an impossible one.
    below_one, above_zero = negative.searchsorted(1.0), positive.searchsorted(0.0, "right")
    log, squared, impossible = np.zeros((3, *negatives.shape[:-1], 2))
    log[..., 0] -= dot(negatives[..., :below_one], np.log1p(-negative[:below_one]))
    log[..., 1] -= dot(positives[..., above_zero:], np.log(positive[above_zero:]))
    squared[..., 0] = dot(negatives, np.square(negative))
    squared[..., 1] = dot(positives, np.square(1 - positive))
    if below_one < len(negative):
        impossible[..., 0] = negatives[..., -1]
    if above_zero:
        impossible[..., 1] = positives[..., 0]
    return Losses(log, squared, impossible)


def calibrate(ranking: Ranking, edges: Array) -> Calibration:
    """The first bin is closed; the others leave out their lower edge."""
    weights, score = np.zeros((2, len(edges) - 1, 2))
    sides = (ranking.scale.negative, ranking.negatives), (ranking.scale.positive, ranking.positives)
    for side, (scores, side_weights) in enumerate(sides):
        bounds = scores.searchsorted(edges, "right")
        bounds[0] = 0
        (filled,) = (bounds[:-1] < bounds[1:]).nonzero()
        starts = bounds.take(filled)
        weights[filled, side] = np.add.reduceat(side_weights, starts)
        score[filled, side] = np.add.reduceat(side_weights * scores, starts)
    return Calibration(weights, score)
