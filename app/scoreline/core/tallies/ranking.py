"""How much of each class lies at each distinct score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scoreline.core.arrays import Array, starts_of_runs, sum_from
from scoreline.core.caching import cached_property
from scoreline.core.parallel import side_by_side
from scoreline.core.precision import round_up
from scoreline.core.progress import checkpoint
from scoreline.core.tallies.confusion import Confusion
from scoreline.core.tallies.steps import Steps


@dataclass(frozen=True)
class Scale:
    """The distinct scores of each class, rising, in the type they came in. Resamples share one scale."""

    positive: Array
    negative: Array

    @cached_property
    def negatives_below(self) -> Array:
        """For each positive score, how many negative scores are lower."""
        return self.negative.searchsorted(self.positive)

    @cached_property
    def negatives_up_to(self) -> Array:
        """The same, with an equal score counted too."""
        below = self.negatives_below
        if not len(self.negative):
            return below
        # Scores are distinct, so one comparison replaces a second search.
        tied = self.negative.take(below, mode="clip") == self.positive
        return below + tied if tied.any() else below

    @cached_property
    def ends(self) -> tuple[float, float]:
        sides = [side for side in (self.positive, self.negative) if len(side)]
        return min((side[0] for side in sides), default=0), max((side[-1] for side in sides), default=0)

    @property
    def holds_probabilities(self) -> bool:
        return bool(self.ends[0] >= 0 and self.ends[1] <= 1)

    @cached_property
    def merged(self) -> Array:
        """Every distinct score, rising."""
        # A stable sort finds the two sorted runs and only merges them.
        scores = np.concatenate([self.positive, self.negative])
        scores.sort(kind="stable")
        return scores.compress(starts_of_runs(scores))

    def locate(self, thresholds: Array) -> tuple[Array, Array]:
        """How many scores of each class lie below each threshold."""
        cuts = round_up(thresholds, self.positive)
        return self.positive.searchsorted(cuts), self.negative.searchsorted(cuts)


class Weights(NamedTuple):
    """One class's weight at each of its scores; and at each and above, with a closing 0."""

    at: Array
    above: Array

    @staticmethod
    def of(weights: Array) -> "Weights":
        return Weights(weights.astype(np.float64, copy=False), sum_from(weights))


class Ranking(Steps):
    """The weight at each score of a scale. Curves and thresholds need this much; metrics only its steps."""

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
        starts = starts_of_runs(values)
        self._size = len(values)
        self._starts = None if starts.all() else np.flatnonzero(starts)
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
        self._positives, self._negatives = side_by_side(
            lambda: SortedClass(scores, truth, track_rows),
            lambda: SortedClass(scores, ~truth, track_rows),
            len(scores),
        )
        self.scale = Scale(self._positives.scores, self._negatives.scores)

    def ranking(self, weights: Array | None) -> Ranking:
        return Ranking(self.scale, self._positives.total(weights), self._negatives.total(weights))


def rank_layers(truth: Array, scores: Array, layers: Sequence[Array | None]) -> list[Ranking]:
    """The ranking under each of these weights."""
    checkpoint()
    ordered = SortedScores(truth, np.ascontiguousarray(scores), track_rows=layers[0] is not None)
    return [ordered.ranking(weights) for weights in layers]
