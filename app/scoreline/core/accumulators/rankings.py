"""How scores rank the rows: the weight of each class at each distinct score, and the curve that follows.

The ROC curve rises only at the distinct scores of the positives, so every area under it is a sum over those
*steps*. They are all that a ranking metric needs. Curves and thresholds need the whole `Ranking`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from scoreline.core.accumulators.counts import Confusion
from scoreline.core.arrays import (
    MANY_VALUES,
    TINY,
    Array,
    cached_property,
    dot,
    side_by_side,
    starts_of_runs,
    sum_from,
)
from scoreline.core.precision import as_written, round_up

# A row lies in one of three *slots* of a step: it is a negative between the step and the one before, a
# negative tied with it, or a positive. One more step, above every score, holds the highest negatives.
BELOW, TIED, POSITIVE = range(3)
SLOTS = 3


@dataclass(eq=False)
class Steps:
    """The last axis runs over the steps, rising. Leading axes are resamples, then classes or slices."""

    positives: Array
    # The positives' weight at each step and above it. One more entry, 0, closes the axis.
    positives_from: Array
    # The false positives when each step is the threshold, with and without the negatives tied with it.
    step_fp: Array
    step_fp_before: Array
    actual_negatives: Array
    # Intermediate results that several metrics and their intervals share.
    memo: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    @staticmethod
    def from_slots(weights: Array) -> "Steps":
        """From the weight in each slot of each step, on the last two axes."""
        positives = np.ascontiguousarray(weights[..., :-1, POSITIVE])
        # Slot by slot, because NumPy copies slowly along a short last axis.
        negatives = np.stack([weights[..., BELOW], weights[..., TIED]], axis=-1)
        negatives_from = sum_from(negatives.reshape(*weights.shape[:-2], -1))
        step_fp, before = negatives_from[..., 1:-2:2], negatives_from[..., 2:-1:2]
        return Steps(positives, sum_from(positives), step_fp, before, _first(negatives_from))

    @staticmethod
    def stack(members: Sequence["Steps"]) -> "Steps":
        arrays = attrgetter("positives", "positives_from", "step_fp", "step_fp_before", "actual_negatives")
        return Steps(*map(np.array, zip(*map(arrays, members), strict=True)))

    @cached_property
    def size(self) -> int:
        return int(self.positives.shape[-1])

    @property
    def may_tie(self) -> bool:
        """False where it is known that no negative has the score of a positive."""
        return self.step_fp is not self.step_fp_before

    @cached_property
    def step_tp(self) -> Array:
        """True positives when each step is the threshold."""
        return self.positives_from[..., :-1]

    @cached_property
    def gaps(self) -> Array:
        """The negatives' weight in the gap below each step, and in the gap above all steps."""
        gaps = np.concatenate([self.actual_negatives[..., None], self.step_fp_before], axis=-1)
        gaps[..., :-1] -= self.step_fp
        return gaps

    @cached_property
    def step_flagged(self) -> Array:
        flagged: Array = self.step_tp + self.step_fp
        return flagged

    @cached_property
    def actual_positives(self) -> Array:
        return _first(self.positives_from)

    @cached_property
    def auc(self) -> Array:
        pairs = self.actual_positives * self.actual_negatives
        misordered = dot(self.positives, self.step_fp + self.step_fp_before) / 2
        area: Array = (pairs - misordered) / pairs
        return area

    @cached_property
    def step_precision(self) -> Array:
        precision: Array = self.step_tp / (self.step_flagged + TINY)
        return precision

    @cached_property
    def average_precision(self) -> Array:
        area: Array = dot(self.positives, self.step_precision) / self.actual_positives
        return area

    def scaled(self, positives: Array, negatives: Array) -> "Steps":
        """With the weight of each class multiplied by its factor."""
        up, down = positives[..., None], negatives[..., None]
        return Steps(
            self.positives * up,
            self.positives_from * up,
            self.step_fp * down,
            self.step_fp_before * down,
            self.actual_negatives * negatives,
        )


def _first(sums: Array) -> Array:
    # Unlike [..., 0], this gives one batch a scalar, whose arithmetic is ten times faster.
    first: Array = sums[0] if sums.ndim == 1 else sums[..., 0]
    return first


@dataclass
class Scale:
    """The distinct scores of each class, rising, in the type they came in. Resamples share one scale."""

    positive: Array
    negative: Array

    @cached_property
    def negatives_below(self) -> Array:
        """For each positive score, how many negative scores are lower."""
        if (size := len(self.positive)) < MANY_VALUES:
            return self.negative.searchsorted(self.positive)
        halves = np.array_split(self.positive, 2)
        return np.concatenate(side_by_side(lambda half: self.negative.searchsorted(halves[half]), size))

    @cached_property
    def negatives_up_to(self) -> Array:
        """The same, with an equal score counted too."""
        below = self.negatives_below
        if not len(self.negative):
            return below
        # Scores are distinct, so one comparison replaces a second search.
        tied = self.negative.take(below, mode="clip") == self.positive
        return below + tied if np.count_nonzero(tied) else below

    @property
    def holds_probabilities(self) -> bool:
        return all(side[0] >= 0 and side[-1] <= 1 for side in (self.positive, self.negative) if len(side))

    @cached_property
    def merged(self) -> Array:
        """Every distinct score, rising."""
        # A stable sort finds the two sorted runs and only merges them.
        scores = np.concatenate([self.positive, self.negative])
        scores.sort(kind="stable")
        return scores.compress(starts_of_runs(scores))

    def locate(self, thresholds: Array) -> tuple[Array, Array]:
        """How many scores of each class lie below each threshold."""
        lowest = round_up(thresholds, self.positive)
        return self.positive.searchsorted(lowest), self.negative.searchsorted(lowest)


class Weights(NamedTuple):
    """One class's weight at each of its scores, and at or above each. `above` ends in an extra 0."""

    at: Array
    above: Array

    @staticmethod
    def of(weights: Array) -> "Weights":
        return Weights(weights.astype(np.float64, copy=False), sum_from(weights))


class Ranking(Steps):
    """The weight of each class at each score of a scale."""

    def __init__(self, scale: Scale, positives: Weights, negatives: Weights) -> None:
        self.scale = scale
        self.negatives, self.negatives_from = negatives
        self.positives, self.positives_from = positives
        self.actual_negatives, self.memo = self.negatives_from.T[0], {}

    # Placing the positives among the negatives is a fifth of the work. Summaries and curves never ask for it.
    @cached_property
    def step_fp(self) -> Array:
        return self.negatives_from.take(self.scale.negatives_below, axis=-1)

    @cached_property
    def step_fp_before(self) -> Array:
        if self.scale.negatives_up_to is self.scale.negatives_below:
            return self.step_fp
        return self.negatives_from.take(self.scale.negatives_up_to, axis=-1)

    def confusion_at(self, places: tuple[Array, Array]) -> Confusion:
        """A matrix for each threshold, from `Scale.locate`, on a new last axis."""
        tp = self.positives_from.take(places[0], axis=-1)
        fp = self.negatives_from.take(places[1], axis=-1)
        return Confusion(tp, fp, self.positives_from[..., :1] - tp, self.negatives_from[..., :1] - fp)

    def confusion_at_each(self, positive_place: Array, negative_place: Array) -> Confusion:
        """One matrix for each entry of the leading axes, each at its own threshold."""
        tp = np.take_along_axis(self.positives_from, positive_place[..., None], -1)[..., 0]
        fp = np.take_along_axis(self.negatives_from, negative_place[..., None], -1)[..., 0]
        return Confusion(tp, fp, self.actual_positives - tp, self.actual_negatives - fp)


class SortedClass:
    """The distinct scores of one class, and which rows hold each."""

    def __init__(self, scores: Array, members: Array, track_rows: bool) -> None:
        values = scores.compress(members)  # Five times faster than scores[members].
        if track_rows:
            order = np.argsort(values)
            self._rows, values = np.flatnonzero(members).take(order), values.take(order)
            # Unique rows come sorted already, and a slice of their counts needs no copy.
            in_place = len(values) and (np.diff(self._rows) == 1).all()
            self._span = slice(self._rows[0], self._rows[-1] + 1) if in_place else None
        else:
            values.sort()  # Four times faster than argsort, and enough when every row counts once.
        self._size, has_ties = len(values), np.count_nonzero(values[1:] == values[:-1])
        self._starts = starts_of_runs(values).nonzero()[0] if has_ties else None
        self.scores = values if self._starts is None else values.take(self._starts)

    def total(self, weights: Array | None) -> Weights:
        if weights is None:
            # Rows that count once need no running sum: their places tell it.
            if self._starts is None:
                return Weights(np.ones(self._size), np.arange(float(self._size), -1, -1))
            above = self._size - np.append(self._starts, float(self._size))
            return Weights(above[:-1] - above[1:], above)
        ordered = weights.take(self._rows, axis=-1) if self._span is None else weights[..., self._span]
        return Weights.of(
            ordered if self._starts is None else np.add.reduceat(ordered, self._starts, axis=-1)
        )


class SortedScores:
    """Scores sorted once, to be ranked under any weight."""

    def __init__(self, truth: Array, scores: Array, track_rows: bool) -> None:
        self._negatives, self._positives = side_by_side(
            lambda side: SortedClass(scores, truth if side else ~truth, track_rows), len(scores)
        )
        self.scale = Scale(self._positives.scores, self._negatives.scores)

    def ranking(self, weights: Array | None) -> Ranking:
        return Ranking(self.scale, self._positives.total(weights), self._negatives.total(weights))


def rank(truth: Array, scores: Array, weightings: Sequence[Array | None]) -> list[Ranking]:
    """The ranking under each of these weights."""
    ordered = SortedScores(truth, np.ascontiguousarray(scores), track_rows=weightings[0] is not None)
    return [ordered.ranking(weights) for weights in weightings]


# Up to this many scores for each point wanted, all are candidates: `_candidates` would give about as many.
_ALL_UP_TO = 4
# Every point gets at least this importance, so that flat stretches can still fill the number asked for.
_LEAST = 1e-12
# The paths add up to a few units, so these are certain to be kept; and with room for two, the ends win.
_LANDMARK, _END = 1e3, 1e9
# A tilt per point that is far above a float's rounding (1e-16), and far below any real difference.
_TILT = 1e-13
# A point that outweighs the stride could be hit twice. One this near it is taken as certain too, so that
# rounding in the running sum cannot do that either.
_NEARLY = 0.999


def curve_points(ranking: Ranking, max_points: int) -> tuple[Array, Confusion]:
    """At most `max_points` real points that show the curves well: falling thresholds and their matrices.

    The first threshold is infinite, and flags nothing.
    """
    scale = ranking.scale
    few = len(scale.positive) + len(scale.negative) <= _ALL_UP_TO * max_points
    scores = scale.merged if few else _candidates(ranking, max_points)
    rising = np.concatenate([scores, [np.inf]], dtype=scores.dtype)
    # Searching for rising keys is the faster way.
    thresholds, cells = rising[::-1], ranking.confusion_at(scale.locate(rising)).map(lambda cell: cell[::-1])
    if len(thresholds) <= max_points:
        return as_written(thresholds), cells
    kept = _choose(_importance(cells), max_points)
    return as_written(thresholds.take(kept)), cells.map(lambda cell: cell.take(kept))


def _candidates(ranking: Ranking, points: int) -> Array:
    """More than `points` scores that outline both curves, found without merging the classes."""
    scale, steps, found = ranking.scale, np.arange(points) / (points - 1), []
    sides = (scale.positive, ranking.positives_from), (scale.negative, ranking.negatives_from)
    for (scores, weight_from), (others, _) in zip(sides, sides[::-1], strict=True):
        if not (size := len(scores)):
            continue
        # Evenly over the class, ever closer towards its top, and by weight where scores differ in it.
        places = [steps * (size - 1), size - size ** steps[::2]]
        if weight_from[0] != size:
            places.append(size - weight_from[::-1].searchsorted(steps * weight_from[0]))
        found.append(scores.take(np.concatenate(places).astype(np.intp), mode="clip"))
        # A corner is a score and the one of the other class just above it.
        if len(others):
            found.append(others.take(others.searchsorted(found[-1], "right"), mode="clip"))
    picked = np.concatenate(found)
    picked.sort()
    return picked.compress(starts_of_runs(picked))


def _importance(cells: Confusion) -> Array:
    """How much of the ROC, log-FPR and precision-recall paths each point stands for."""
    tpr, fpr = cells.tp / (cells.tp[-1] or 1), cells.fp / (cells.fp[-1] or 1)
    first_false = int((fpr > 0).argmax())
    log_fpr = np.log(np.maximum(fpr, fpr[first_false] or 1))
    precision = cells.tp[1:] / (cells.tp[1:] + cells.fp[1:])
    # The log axis and precision each count half as much as an axis of the ROC curve, the plot read most.
    path = tpr + fpr + log_fpr / (2 * max(-log_fpr[0], 1))
    moves = path[1:] - path[:-1] + _LEAST
    moves[1:] += np.abs(precision[1:] - precision[:-1]) / 2
    importance = np.empty(len(tpr))
    importance[1:-1] = moves[1:] + moves[:-1]
    # Always worth a point: the best trade-off and where each axis is left; above all, the ends.
    importance[(tpr - fpr).argmax()] = importance[tpr.argmax()] = importance[first_false - 1] = _LANDMARK
    importance[0] = importance[-1] = _END
    return importance


def _choose(importance: Array, points: int) -> Array:
    """Exactly `points` indices: the most important for certain, the others evenly by importance."""
    # Ties must fall the same way on every processor; a tilt does that faster than a stable sort.
    importance *= 1 + np.arange(len(importance)) * _TILT
    rising = importance.argsort()
    ordered = importance.take(rising)
    # A point is certain while it outweighs the stride that the remaining points would be picked at.
    strides = ordered.cumsum()[-points:] / np.arange(1, points + 1)
    (uncertain,) = (ordered[-points:] < strides * _NEARLY).nonzero()
    left = int(uncertain[-1]) + 1 if len(uncertain) else 0
    certain = rising[len(rising) - points + left :]
    importance[certain] = 0
    path = importance.cumsum()
    kept = np.concatenate([certain, path.searchsorted((np.arange(left) + 0.5) / max(left, 1) * path[-1])])
    kept.sort()
    return kept
