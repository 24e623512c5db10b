"""Sums over scores in [0, 1]. The last axis of each is (negatives, positives)."""

from dataclasses import dataclass

import numpy as np

from app.core.arrays import Array, dot
from app.core.ranking import Ranking


@dataclass(frozen=True)
class Losses:
    log: Array
    squared: Array
    # Mass whose true class was given probability 0, kept apart so that the other sums stay finite.
    impossible: Array

    def scaled(self, factors: Array) -> "Losses":
        return Losses(self.log * factors, self.squared * factors, self.impossible * factors)


@dataclass(frozen=True)
class Calibration:
    """Per bin, the mass and the sum of the scores."""

    mass: Array
    score: Array


def sum_losses(ranking: Ranking) -> Losses:
    negative, positive = ranking.scale.negative, ranking.scale.positive
    negatives = ranking.negatives.astype(np.float64, copy=False)
    positives = ranking.positives.astype(np.float64, copy=False)
    # Scores are sorted and distinct, so only the end of each side can be an impossible one.
    below_one, above_zero = np.searchsorted(negative, 1), np.searchsorted(positive, 0, side="right")
    log = [
        dot(negatives[..., :below_one], np.log1p(-negative[:below_one])),
        dot(positives[..., above_zero:], np.log(positive[above_zero:])),
    ]
    squared = [dot(negatives, np.square(negative)), dot(positives, np.square(1 - positive))]
    impossible = [negatives[..., below_one:].sum(-1), positives[..., :above_zero].sum(-1)]
    return Losses(0 - np.stack(log, -1), np.stack(squared, -1), np.stack(impossible, -1))


def calibrate(ranking: Ranking, edges: Array) -> Calibration:
    """The first bin is closed; the others leave out their lower edge."""
    mass, score = np.zeros((2, len(edges) - 1, 2))
    sides = (ranking.scale.negative, ranking.negatives), (ranking.scale.positive, ranking.positives)
    for side, (scores, side_mass) in enumerate(sides):
        bounds = np.searchsorted(scores, edges, side="right")
        bounds[0] = 0
        filled = bounds[:-1] < bounds[1:]
        mass[filled, side] = np.add.reduceat(side_mass, bounds[:-1][filled])
        score[filled, side] = np.add.reduceat(side_mass * scores, bounds[:-1][filled])
    return Calibration(mass, score)
