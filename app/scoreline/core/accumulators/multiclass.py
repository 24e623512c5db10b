"""The accumulator of the multiclass task."""

from collections.abc import Callable
from dataclasses import replace
from typing import Self

import numpy as np

from scoreline.core.accumulators.base import MetricOptions, Needs, Stored, given, shared, three_sums
from scoreline.core.accumulators.classes import ClassesAccumulator, ClassScores
from scoreline.core.accumulators.counts import Confusion, Counted, Counter
from scoreline.core.accumulators.probabilities import LOSS_SUMS, Calibration, Losses, Scored
from scoreline.core.accumulators.rankings import SortedScores, Steps
from scoreline.core.accumulators.score_bins import calibration_of, stored_sums
from scoreline.core.arrays import Array, cached_property, dot, highest_scoring, row_blocks, sum_by
from scoreline.core.rows import Rows

# In a summary, the predicted class of a row with no usable prediction.
UNASSIGNED = -1


class MulticlassAccumulator(ClassesAccumulator):
    SCORE_PARTS = ("columns", "pooled", "top_k")
    OPTIONAL_PARTS = ("top_label",)

    @staticmethod
    def takes_any_order(rows: Rows) -> bool:
        return rows.scores is None

    @cached_property
    def pairs(self) -> Counted:
        """The keys are (actual, predicted). A row with no usable prediction has `size` as its prediction."""
        return self._pair_counter.count(self.weights)

    @shared
    def _pair_counter(self) -> Counter:
        return Counter([self.rows.truth, self.rows.predicted])

    @cached_property
    def classes(self) -> Confusion:
        return classes_from_pairs(self.pairs, self.size)

    @property
    def _positives(self) -> Array:
        cells: Array = np.arange(len(self.rows)) * self.rows.classes + self.rows.truth
        return cells

    @shared
    def guesses(self) -> "Guesses":
        return Guesses(self.rows, self.options.top_k)

    @cached_property
    def top_k(self) -> Array | None:
        """The weight outside and inside the top k."""
        return None if self.rows.scores is None else sum_by(self.guesses.in_top_k, self.weights, 2)

    @cached_property
    def probabilities(self) -> bool:
        return self.rows.scores is not None and self.guesses.are_probabilities

    @cached_property
    def calibration(self) -> Calibration | None:
        """Of `best_guesses`. Resamples have none."""
        if not self._has_confidence:
            return None
        return Scored.of(self._sorted_guesses.ranking(self.weights), self.options.edges).calibration

    @property
    def _has_confidence(self) -> bool:
        return self.probabilities or self.rows.confidence is not None

    @property
    def best_guesses(self) -> tuple[Array, Array]:
        """Whether each row's best guess is right, and the probability that the model gave it."""
        rows = self.rows
        if rows.confidence is not None:
            return rows.answers == rows.truth, rows.confidence
        top = highest_scoring(rows.given_scores)
        return top == rows.truth, np.take_along_axis(rows.given_scores, top[:, None], axis=1).ravel()

    @shared
    def _sorted_guesses(self) -> SortedScores:
        return SortedScores(*self.best_guesses, self.rows.has_weights)

    @cached_property
    def balanced(self) -> list[Steps] | None:
        """For each of `stacks`, its steps with all classes at equal weight. Summaries cannot keep these."""
        if not self.has_rows or self.rows.scores is None:
            return None
        positives = self.classes.positives
        support = np.where(positives > 0, positives, 1).take(self.rows.truth, axis=-1)
        return self._score_matrix.steps((1 if self.weights is None else self.weights) / support)

    def has(self, needs: Needs) -> bool:
        return self.probabilities if needs == "probabilities" else super().has(needs)

    @cached_property
    def total(self) -> Array:
        return self.correct + self.wrong

    @cached_property
    def correct(self) -> Array:
        correct: Array = self.classes.tp.sum(-1)
        return correct

    @cached_property
    def wrong(self) -> Array:
        wrong: Array = self.classes.fn.sum(-1)
        return wrong

    @cached_property
    def unassigned(self) -> Array:
        weights: Array = self.pairs.weights[..., self.pairs.keys[:, 1] == self.size].sum(-1)
        return weights

    @property
    def by_truth(self) -> tuple[Array, Array]:
        """For each truth that a row can have, the weight predicted right and the rest."""
        return self.classes.tp, self.classes.fn

    @cached_property
    def losses(self) -> Losses:
        return _of_whole_rows(given(self.all_classes.scored, "scores").best_table)

    @property
    def binned_losses(self) -> Losses:
        return _of_whole_rows(given(self.all_classes.scored, "scores").table)

    @property
    def matrix(self) -> Counted:
        """The keys are (actual, predicted)."""
        return Counted(
            np.where(self.pairs.keys == self.size, UNASSIGNED, self.pairs.keys), self.pairs.weights
        )

    @staticmethod
    def key_range(classes: int) -> tuple[list[int], list[int]]:
        return [0, UNASSIGNED], [classes, classes]

    @staticmethod
    def cells_of(matrix: Counted, classes: int) -> Confusion:
        return classes_from_pairs(Counted(_pair_keys(matrix, classes), matrix.weights), classes)

    def stored(self) -> Stored:
        stored, distinct = super().stored(), self.weightings.distinct
        if self._has_confidence:
            rankings = [self._sorted_guesses.ranking(each.weights) for each in distinct]
            stored = replace(stored, top_label=stored_sums(rankings, self.options.edges)[1])
        if self.rows.scores is not None:
            stored = replace(stored, top_k=three_sums([given(each.top_k, "scores") for each in distinct]))
        return stored

    @classmethod
    def relabel(cls, stored: Stored, new_index: Array, classes: int) -> Stored:
        matrix = Counted(np.append(new_index, UNASSIGNED)[stored.matrix.keys], stored.matrix.weights)
        return replace(super().relabel(stored, new_index, classes), matrix=matrix)

    @staticmethod
    def can_join_classes(stored: Stored) -> bool:
        return not stored.columns and stored.top_label is None

    @classmethod
    def _restored(cls, options: MetricOptions, stored: Stored, cells: Confusion, weighting: int) -> Self:
        return cls(
            options,
            classes=cells,
            pairs=Counted(_pair_keys(stored.matrix, len(cells.tp)), stored.matrix.weights[weighting]),
            scores=ClassScores.from_stored(stored, weighting, options.edges),
            top_k=None if stored.top_k is None else stored.top_k[weighting],
            probabilities=stored.top_label is not None and bool(stored.columns),
            calibration=calibration_of(stored.top_label, weighting),
        )


def _of_whole_rows(table: Array) -> Losses:
    """A row's log loss is that of its true class, where it is a positive. Its squared error counts all."""
    log, squared, impossible, *squares = table[LOSS_SUMS].sum(-3).sum(-2)
    return Losses(log[..., 1], squared.sum(-1), impossible[..., 1], squares[0][1] if squares else None)


def _pair_keys(matrix: Counted, classes: int) -> Array:
    return np.where(matrix.keys == UNASSIGNED, classes, matrix.keys)


def classes_from_pairs(pairs: Counted, size: int) -> Confusion:
    actual, predicted = pairs.keys.T
    weights, hit = pairs.weights, actual == predicted
    misses = weights * ~hit
    tp, fn = sum_by(actual, weights * hit, size), sum_by(actual, misses, size)
    fp = sum_by(predicted, misses, size + 1)[..., :size]
    tn = weights.sum(-1, keepdims=True) - tp - fp - fn
    # Rounding can swamp a small difference. A pair touches two classes at most, so all but the two
    # smallest of these hold a third of the weight or more; those two are summed outright.
    smallest = tn.argsort(-1)[..., :2]
    untouched = (actual != smallest[..., None]) & (predicted != smallest[..., None])
    np.put_along_axis(tn, smallest, dot(weights[..., None, :], untouched), -1)
    return Confusion(tp, fp, fn, tn)


class Guesses:
    """What each row of scores says on its own, whatever its weight."""

    def __init__(self, rows: Rows, top_k: int) -> None:
        self._rows, self._scores, self._top_k = rows, rows.given_scores, top_k
        self._own = np.take_along_axis(self._scores, rows.truth[:, None], axis=1)

    @property
    def own(self) -> Array:
        """The score of each row's true class."""
        return self._own.ravel().astype(np.float64)

    @cached_property
    def squared_errors(self) -> Array:
        """Each row's Brier score."""

        def of(rows: slice) -> Array:
            errors = self._scores[rows].astype(np.float64)
            errors[np.arange(len(errors)), self._rows.truth[rows]] -= 1
            squared: Array = np.einsum("ij,ij->i", errors, errors)
            return squared

        return self._by_block(of)

    @cached_property
    def in_top_k(self) -> Array:
        """Of tied scores, the earlier column comes first."""

        def of(rows: slice) -> Array:
            scores, own = self._scores[rows], self._own[rows]
            ahead, tied = scores > own, scores == own
            if np.count_nonzero(tied) > len(own):
                ahead |= tied & (np.arange(self._rows.classes) < self._rows.truth[rows, None])
            inside: Array = np.einsum("ij->i", ahead, dtype=np.int32) < self._top_k
            return inside

        return self._by_block(of)

    @cached_property
    def are_probabilities(self) -> bool:
        if self._scores.min() < 0 or self._scores.max() > 1:
            return False
        # Rounding errors add up like a random walk over the classes.
        slack = min(max(0.01, 0.005 * self._rows.classes**0.5), 0.1) + 1e-9
        sums = np.einsum("ij->i", self._scores, dtype=np.float64)
        return bool((np.abs(sums - 1) <= slack).all())

    def _by_block(self, compute: Callable[[slice], Array]) -> Array:
        return np.concatenate([compute(rows) for rows in row_blocks(self._scores)])
