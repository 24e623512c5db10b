"""Sums over scores in [0, 1]. The last axis of each is (negatives, positives)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scoreline.core.arrays import Array, dot
from scoreline.core.precision import round_down
from scoreline.core.tallies.ranking import Ranking


@dataclass(frozen=True)
class Losses:
    log: Array
    squared: Array
    # Weight whose true class was given probability 0, kept apart so that the other sums stay finite.
    impossible: Array

    def scaled(self, factors: Array) -> "Losses":
        return Losses(self.log * factors, self.squared * factors, self.impossible * factors)

    def take(self, members: int | Array) -> "Losses":
        return Losses(*(sums.take(members, axis=-2) for sums in (self.log, self.squared, self.impossible)))

    @staticmethod
    def stack(parts: Sequence["Losses"]) -> "Losses":
        return Losses(*map(np.array, zip(*((p.log, p.squared, p.impossible) for p in parts), strict=True)))


@dataclass(frozen=True)
class LossSquares:
    """What the variance of a loss needs. Summaries do not keep it, so there it comes from their bins."""

    # The sums of weight times the square of each loss, and of weight times the loss over the same scores.
    log: Array
    squared: Array
    losses: Losses
    # The largest -ln min(p, 1 - p) among the scores strictly between 0 and 1, or 0. It has no last axis.
    largest: Array

    def take(self, members: int | Array) -> "LossSquares":
        losses = self.losses.take(members)
        return LossSquares(self.log[members], self.squared[members], losses, self.largest[members])

    @staticmethod
    def stack(parts: Sequence["LossSquares"]) -> "LossSquares":
        log, squared, largest = zip(*((p.log, p.squared, p.largest) for p in parts), strict=True)
        losses = Losses.stack([part.losses for part in parts])
        return LossSquares(np.array(log), np.array(squared), losses, np.array(largest))


@dataclass(frozen=True)
class Calibration:
    """Per bin, the weight and the sum of the scores."""

    weights: Array
    score: Array

    def take(self, members: int | Array) -> "Calibration":
        return Calibration(self.weights[members], self.score[members])

    @staticmethod
    def stack(parts: Sequence["Calibration"]) -> "Calibration":
        return Calibration(np.array([p.weights for p in parts]), np.array([p.score for p in parts]))


@dataclass(frozen=True)
class ProbabilitySums:
    """Of one column of scores, or of a stack. Resamples have only the losses."""

    losses: Losses
    squares: LossSquares | None = None
    calibration: Calibration | None = None

    def take(self, members: int | Array) -> "ProbabilitySums":
        return ProbabilitySums(
            self.losses.take(members),
            self.squares and self.squares.take(members),
            self.calibration and self.calibration.take(members),
        )

    @staticmethod
    def stack(parts: Sequence["ProbabilitySums"]) -> "ProbabilitySums":
        squares = [part.squares for part in parts if part.squares]
        bins = [part.calibration for part in parts if part.calibration]
        return ProbabilitySums(
            Losses.stack([part.losses for part in parts]),
            LossSquares.stack(squares) if squares else None,
            Calibration.stack(bins) if bins else None,
        )


def sum_losses(ranking: Ranking) -> tuple[Losses, LossSquares | None]:
    """Resamples get no squares: their spread is the variance."""
    negatives, positives = ranking.negatives, ranking.positives
    negative = ranking.scale.negative.astype(np.float64, copy=False)
    positive = ranking.scale.positive.astype(np.float64, copy=False)
    # Scores are sorted and distinct, so only the end of each side can be an impossible one.
    below_one, above_zero = negative.searchsorted(1.0), positive.searchsorted(0.0, "right")
    log, squared, impossible, log_squares, squared_squares = np.zeros((5, *negatives.shape[:-1], 2))
    terms = (
        (log, log_squares, 0, negatives[..., :below_one], np.log1p(-negative[:below_one])),
        (log, log_squares, 1, positives[..., above_zero:], np.log(positive[above_zero:])),
        (squared, squared_squares, 0, negatives, np.square(negative)),
        (squared, squared_squares, 1, positives, np.square(1 - positive)),
    )
    for sums, squares, side, weights, values in terms:
        sums[..., side] = abs(dot(weights, values))
        if weights.ndim == 1:
            squares[side] = dot(weights, np.square(values, out=values))
    if below_one < len(negative):
        impossible[..., 0] = negatives[..., -1]
    if above_zero:
        impossible[..., 1] = positives[..., 0]
    losses = Losses(log, squared, impossible)
    if negatives.ndim > 1:
        return losses, None
    largest = np.array(max(_largest_loss(negative), _largest_loss(positive)))
    return losses, LossSquares(log_squares, squared_squares, losses, largest)


def _largest_loss(rising: Array) -> float:
    inside = [score for score in (*rising[:2].tolist(), *rising[-2:].tolist()) if 0 < score < 1]
    return -math.log(min(min(inside), 1 - max(inside))) if inside else 0.0


def calibrate(ranking: Ranking, edges: Array) -> Calibration:
    """The first bin is closed; the others leave out their lower edge."""
    weights, score = np.zeros((2, len(edges) - 1, 2))
    edges = round_down(edges, ranking.scale.positive)
    sides = (ranking.scale.negative, ranking.negatives), (ranking.scale.positive, ranking.positives)
    for side, (scores, side_weights) in enumerate(sides):
        bounds = scores.searchsorted(edges, "right")
        bounds[0] = 0
        (filled,) = (bounds[:-1] < bounds[1:]).nonzero()
        starts = bounds.take(filled)
        weights[filled, side] = np.add.reduceat(side_weights, starts)
        score[filled, side] = np.add.reduceat(side_weights * scores, starts)
    return Calibration(weights, score)
