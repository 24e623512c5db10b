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

from scoreline.core.accumulators.counts import ROWS, SQUARES, WEIGHT
from scoreline.core.accumulators.probabilities import (
    CALIBRATION,
    LOSSES,
    Calibration,
    Scored,
    empty_table,
    sum_rankings,
)
from scoreline.core.accumulators.rankings import Ranking, Scale, Weights
from scoreline.core.arrays import Array, dot, starts_of_runs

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


@dataclass(frozen=True)
class BinnedScores:
    """The stored form of one column of scores. Only probabilities have `losses` and `calibration`."""

    bins: ScoreBins
    # (negatives, positives) by (log, squared, impossible).
    losses: Array | None = None
    # Bin by (negatives, positives) by (rows, weight, sum of scores).
    calibration: Array | None = None

    @staticmethod
    def of(rankings: Sequence[Ranking], edges: Array, columns: int = 1) -> "BinnedScores":
        """One of that many `columns`, from its ranking under each distinct weighting."""
        bins = bin_rankings(rankings[:ROWS], columns)
        if not rankings[WEIGHT].scale.holds_probabilities:
            return BinnedScores(bins)
        return BinnedScores(bins, *stored_sums(rankings, edges))

    def scored(self, weighting: int, edges: Array) -> Scored:
        # Only what is read is stored: rankings by weight and squares, and calibration by weight and rows.
        exact = None
        if self.losses is not None:
            exact = empty_table((), len(edges) - 1)
            exact[LOSSES, 0], exact[CALIBRATION] = self.losses.T, calibration_of(self.calibration, weighting)
        return Scored.of(self.bins.ranking(weighting == SQUARES), edges, exact)


def stored_sums(rankings: Sequence[Ranking], edges: Array) -> tuple[Array, Array]:
    """The `losses` and `calibration` of `BinnedScores`, from the ranking under each distinct weighting."""
    tables = [sum_rankings([ranking], edges)[:, 0] for ranking in rankings[::ROWS]]
    (weights, score), (rows, _) = tables[0][CALIBRATION], tables[-1][CALIBRATION]
    return tables[0][LOSSES].sum(-2).T, np.stack([rows, weights, score], -1)


def calibration_of(table: Array | None, weighting: int) -> Calibration | None:
    return None if table is None else Calibration(table[..., 0 if weighting == ROWS else 1], table[..., 2])


def _bin_budget(columns: int, weighted: bool) -> int:
    """Bins per ranking. These keep a binary summary under 200 kB even if nothing in it compresses."""
    return max(512, min(3600 if weighted else 6000, 200_000 // columns))


def bin_rankings(rankings: Sequence[Ranking], columns: int = 1) -> ScoreBins:
    """Bins one of that many `columns`, from its ranking by weight and, with weights, by their squares."""
    scale, weighted, sides = rankings[0].scale, len(rankings) > 1, []
    for side, own in enumerate((scale.negative, scale.positive)):
        # Each class is binned alone first, so that the long arrays are never merged.
        scores = own.astype(np.float64, copy=False)
        weights = np.stack([each.positives if side else each.negatives for each in rankings])
        level, starts = _partition(scores, 0, _bin_budget(columns, weighted))
        totals = np.zeros((len(rankings), 2, len(starts)))
        totals[:, side] = np.add.reduceat(weights, starts, axis=-1)
        sides.append(ScoreBins(level, scores[starts], np.diff(starts, append=len(scores)) > 1, totals))
    return merge_bins(sides, weighted, columns)


def merge_bins(parts: Sequence[ScoreBins], weighted: bool, columns: int = 1) -> ScoreBins:
    scores = np.concatenate([part.scores for part in parts])
    order = np.argsort(scores, kind="stable")
    scores = scores[order]
    level, starts = _partition(scores, max(part.level for part in parts), _bin_budget(columns, weighted))
    mixed = np.logical_or.reduceat(np.concatenate([part.mixed for part in parts])[order], starts)
    mixed |= np.maximum.reduceat(scores, starts) > scores[starts]
    # Without weights, each row's squared weight is its weight.
    sums = [part.weights[[0, -1]] if weighted else part.weights for part in parts]
    weights = np.concatenate(sums, axis=-1).take(order, axis=-1)
    return ScoreBins(level, scores[starts], mixed, np.add.reduceat(weights, starts, axis=-1))


def _partition(scores: Array, lowest_level: int, budget: int) -> tuple[int, Array]:
    """The lowest level that fits the budget, and where its bins start among the sorted scores."""
    if len(scores) <= budget and not lowest_level:
        # At level 0 each distinct score has a bin of its own.
        return 0, np.flatnonzero(starts_of_runs(scores))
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
