"""Rankings of bounded size, which merge to the same result in any order.

A bin is a run of scores whose floats agree in all but their last `level` bits, which is a logarithmic
scale: of the score's distance from 0, or from the end of a usual range (-1, 1 or 100) as it nears one.
Bins of a level nest in those of the next, and a ranking takes the lowest level that fits its budget. That
level depends only on which scores occur, never on how they were split. Stored summaries rely on this rule,
so it must not change.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scoreline.core.arrays import Array, dot
from scoreline.core.tallies.ranking import Ranking, Scale, Weights

MAX_LEVEL = 66
# Scores this near an origin spread over many octaves with few rows in each, so their bins are wider.
_TAIL = 2.0**-7
_TAIL_BITS = 3
# Each zone's lowest score, the origin that its distances are taken from, and whether it is such a tail.
_ZONES = [
    (-np.inf, 0, False),
    (-1, -1, True),
    (-1 + _TAIL, -1, False),
    (-0.5, 0, False),
    (-_TAIL, 0, True),
    (0, 0, True),
    (_TAIL, 0, False),
    (0.5, 1, False),
    (1 - _TAIL, 1, True),
    (1, 0, False),
    (50, 100, False),
    (99.5, 100, True),
    (100, 0, False),
]
# Clipping and fallbacks pile rows onto round scores. In bins of their own, those ties are known to be ties.
_POWERS = np.array([float(f"1e-{power}") for power in range(3, 16)])
_ROUND_SCORES = np.concatenate([np.arange(101) / 100, _POWERS, 1 - _POWERS, np.arange(-10, 11), [100]])


@dataclass(frozen=True)
class ScoreBins:
    level: int
    # The lowest score in each bin, rising.
    scores: Array
    # Whether a bin holds more than one score.
    mixed: Array
    # By (negatives, positives), for the weights and, where there are any, their squares.
    weights: Array

    def ranking(self, squares: bool = False) -> Ranking:
        has_negatives, has_positives = self.weights[0] > 0
        scale = Scale(self.scores[has_positives], self.scores[has_negatives])
        negatives, positives = self.weights[-1 if squares else 0]
        return Ranking(scale, Weights.of(positives[has_positives]), Weights.of(negatives[has_negatives]))

    @property
    def auc_error_bound(self) -> float:
        """Pairs in a mixed bin count as ties, so each is wrong by at most a half."""
        negatives, positives = self.weights[0]
        unsure = float(dot(negatives[self.mixed], positives[self.mixed]))
        # The last term covers rounding when the true AUC sits right on the bound.
        return unsure / 2 / float(negatives.sum()) / float(positives.sum()) + 1e-12 if unsure else 0.0


def bin_budget(rankings: int, weighted: bool) -> int:
    """Bins per ranking. These keep a binary summary under 200 kB even if nothing in it compresses."""
    return max(512, min(3600 if weighted else 6000, 200_000 // rankings))


def bin_rankings(layers: Sequence[Ranking], budget: int) -> ScoreBins:
    scale, sides = layers[0].scale, []
    for side, own in enumerate((scale.negative, scale.positive)):
        # Each class is binned alone first, so that the long arrays are never merged.
        scores = own.astype(np.float64, copy=False)
        weights = np.stack([layer.positives if side else layer.negatives for layer in layers])
        level, starts = _partition(scores, 0, budget)
        totals = np.zeros((len(layers), 2, len(starts)))
        totals[:, side] = np.add.reduceat(weights, starts, axis=-1)
        sides.append(ScoreBins(level, scores[starts], np.diff(starts, append=len(scores)) > 1, totals))
    return merge_bins(sides, budget, weighted=len(layers) > 1)


def merge_bins(parts: Sequence[ScoreBins], budget: int, weighted: bool) -> ScoreBins:
    scores = np.concatenate([part.scores for part in parts])
    order = np.argsort(scores, kind="stable")
    scores = scores[order]
    level, starts = _partition(scores, max(part.level for part in parts), budget)
    mixed = np.logical_or.reduceat(np.concatenate([part.mixed for part in parts])[order], starts)
    mixed |= np.maximum.reduceat(scores, starts) > scores[starts]
    # Without weights, each row's squared weight is its weight.
    layers = [part.weights[[0, -1]] if weighted else part.weights for part in parts]
    weights = np.concatenate(layers, axis=-1).take(order, axis=-1)
    return ScoreBins(level, scores[starts], mixed, np.add.reduceat(weights, starts, axis=-1))


def _partition(scores: Array, lowest_level: int, budget: int) -> tuple[int, Array]:
    """The lowest level that fits the budget, and where its bins start among the sorted scores."""
    if not len(scores):
        return lowest_level, np.zeros(0, np.intp)
    joins_at = _joining_levels(scores)
    bins_at = len(scores) - np.cumsum(np.bincount(joins_at, minlength=MAX_LEVEL + 1))
    level = max(lowest_level, int(np.argmax(bins_at <= budget)))
    return level, np.flatnonzero(np.append(True, joins_at > level))


def _joining_levels(scores: Array) -> Array:
    """The level from which each sorted score shares a bin with the next."""
    zones = np.split(scores, np.searchsorted(scores, [lowest for lowest, _, _ in _ZONES[1:]]))
    levels = []
    for zone, (_, origin, in_tail) in zip(zones, _ZONES, strict=True):
        if len(zone):
            bits = np.abs(zone - origin).view(np.uint64)
            differing = bits[1:] ^ bits[:-1]
            # The exponent is the bit length. Clearing each bit after a set one stops any rounding up.
            length = np.frexp((differing & ~(differing >> np.uint64(1))).astype(np.float64))[1]
            levels += [length if in_tail else length + _TAIL_BITS * (length > 0), np.array([MAX_LEVEL + 1])]
    joins_at = np.concatenate(levels)
    for side in ("left", "right"):
        # An index of -1 lands on the spare last entry.
        joins_at[np.searchsorted(scores, _ROUND_SCORES, side) - 1] = MAX_LEVEL + 1
    return joins_at[:-1]
