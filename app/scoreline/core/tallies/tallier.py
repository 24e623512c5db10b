"""Rows to tallies. A tallier sorts once, then tallies its rows under any weight."""

from functools import cached_property

import numpy as np

from scoreline.core.arrays import Array, rank_rows, starts_of_runs, sum_by
from scoreline.core.rows import Rows, unique_rows
from scoreline.core.tallies.confusion import Confusion
from scoreline.core.tallies.probabilities import calibrate, sum_losses
from scoreline.core.tallies.ranking import SortedScores
from scoreline.core.tallies.tally import (
    BinaryTally,
    ClassScores,
    Counted,
    MetricOptions,
    MulticlassTally,
    MultilabelTally,
    Needs,
    Scored,
    Tally,
    WeightedTallies,
    classes_from_pairs,
    weighted_tallies,
)


class Tallier:
    def __init__(self, rows: Rows, options: MetricOptions) -> None:
        self.rows, self.options = rows, options

    def tally(self, weights: Array | None, needs: Needs = "probabilities") -> Tally:
        """Builds only what `needs` asks for. A weight of None, one per row, is for rows without counts."""
        raise NotImplementedError

    @cached_property
    def tallies(self) -> WeightedTallies[Tally]:
        count, weight = self.rows.count, self.rows.weight
        if weight is None:
            return weighted_tallies([self.tally(count)])
        count = self.rows.repeats
        return weighted_tallies(
            [self.tally(weights) for weights in (count * weight, count * weight**2, count)]
        )

    @property
    def _has_weights(self) -> bool:
        return self.rows.count is not None or self.rows.weight is not None

    def _score(self, scores: SortedScores, weights: Array | None, needs: Needs) -> Scored:
        ranking = scores.ranking(weights)
        if needs != "probabilities" or not scores.scale.holds_probabilities:
            return Scored(ranking)
        return Scored(
            ranking,
            sum_losses(ranking),
            None if _resampled(weights) else calibrate(ranking, self.options.edges),
        )


class BinaryTallier(Tallier):
    @cached_property
    def sorted(self) -> SortedScores:
        assert self.rows.scores is not None
        return SortedScores(self.rows.truth, self.rows.scores, self._has_weights)

    @cached_property
    def _cell_runs(self) -> tuple[Array, Confusion]:
        """Where each run of rows in one cell starts, and its cell. Sorted unique rows have few such runs."""
        truth, predicted = self.rows.truth, self.rows.predicted
        starts = np.flatnonzero(starts_of_runs(truth) | starts_of_runs(predicted))
        return starts, _in_cells(truth[starts], predicted[starts]).map(lambda flags: flags.astype(np.float64))

    def tally(self, weights: Array | None, needs: Needs = "probabilities") -> BinaryTally:
        if weights is not None and _resampled(weights):
            starts, in_cells = self._cell_runs
            runs = np.add.reduceat(weights, starts, axis=-1).astype(np.float64, copy=False)
            cells = in_cells.map(lambda flags: runs @ flags)
        else:
            cells = _count_cells(self.rows.truth, self.rows.predicted, weights)
        if self.rows.scores is None or needs == "matrix":
            return BinaryTally(self.options, cells)
        return BinaryTally(self.options, cells, self._score(self.sorted, weights, needs))


class ClassesTallier(Tallier):
    @property
    def _members(self) -> Array:
        """Whether each row is of each class, a class per line."""
        return np.ascontiguousarray(self.rows.truth.T)

    @cached_property
    def _sorted(self) -> tuple[list[SortedScores], SortedScores]:
        assert self.rows.scores is not None
        members, scores = self._members, np.ascontiguousarray(self.rows.scores.T)
        track_rows = self._has_weights or self.rows.task == "multiclass"
        columns = [SortedScores(*column, track_rows) for column in zip(members, scores, strict=True)]
        return columns, SortedScores(members.ravel(), scores.ravel(), self._has_weights)

    def _class_scores(self, weights: Array | None, needs: Needs) -> ClassScores | None:
        if self.rows.scores is None or needs == "matrix":
            return None
        columns, pooled = self._sorted
        pooled_weights = None if weights is None else np.tile(weights, self.rows.classes)
        return ClassScores(
            [self._score(column, weights, needs) for column in columns], pooled.ranking(pooled_weights)
        )


class MulticlassTallier(ClassesTallier):
    @property
    def _members(self) -> Array:
        members: Array = self.rows.truth == np.arange(self.rows.classes)[:, None]
        return members

    @cached_property
    def _pairs(self) -> "_Keys":
        return _Keys([self.rows.truth, self.rows.predicted])

    @cached_property
    def _in_top_k(self) -> Array:
        scores, truth = self.rows.scores, self.rows.truth[:, None]
        assert scores is not None
        own = np.take_along_axis(scores, truth, axis=1)
        ahead = (scores > own) | ((scores == own) & (np.arange(self.rows.classes) < truth))
        inside: Array = np.count_nonzero(ahead, axis=1) < self.options.top_k
        return inside

    @cached_property
    def _top_label(self) -> SortedScores:
        assert self.rows.scores is not None
        top = self.rows.scores.argmax(axis=1)
        highest = np.take_along_axis(self.rows.scores, top[:, None], axis=1).ravel()
        return SortedScores(top == self.rows.truth, highest, self._has_weights)

    @cached_property
    def _probabilities(self) -> bool:
        assert self.rows.scores is not None
        if not all(column.scale.holds_probabilities for column in self._sorted[0]):
            return False
        # Rounding errors add up like a random walk over the classes.
        slack = min(max(0.01, 0.005 * self.rows.classes**0.5), 0.1) + 1e-9
        return bool((np.abs(self.rows.scores.sum(axis=1) - 1) <= slack).all())

    def tally(self, weights: Array | None, needs: Needs = "probabilities") -> MulticlassTally:
        pairs = self._pairs.count(weights)
        classes = classes_from_pairs(pairs, self.rows.classes)
        scores = self._class_scores(weights, needs)
        if scores is None:
            return MulticlassTally(self.options, classes, None, pairs)
        probabilities = needs == "probabilities" and self._probabilities
        calibration = None
        if probabilities and not _resampled(weights):
            calibration = calibrate(self._top_label.ranking(weights), self.options.edges)
        support = np.where(classes.positives > 0, classes.positives, 1).take(self.rows.truth, axis=-1)
        share = (1 if weights is None else weights) / support
        balanced = [column.ranking(share) for column in self._sorted[0]]
        top_k = sum_by(self._in_top_k, weights, 2)
        return MulticlassTally(
            self.options, classes, scores, pairs, top_k, probabilities, calibration, balanced
        )


class MultilabelTallier(ClassesTallier):
    @cached_property
    def _outcomes(self) -> "_Keys":
        cells = _in_cells(self.rows.truth, self.rows.predicted)
        return _Keys([np.count_nonzero(cell, axis=1) for cell in (cells.tp, cells.fp, cells.fn)])

    @cached_property
    def _label_sets(self) -> tuple[Array, Array]:
        """Each row's (true label set, whether it was missed) as one code, and the sets themselves."""
        truth = self.rows.truth
        sets, examples = rank_rows(np.packbits(truth, axis=1).T, len(truth))
        return 2 * sets + (truth != self.rows.predicted).any(axis=1), truth[examples]

    def tally(self, weights: Array | None, needs: Needs = "probabilities") -> MultilabelTally:
        classes = _count_cells(self.rows.truth, self.rows.predicted, weights)
        codes, members = self._label_sets
        sets = sum_by(codes, weights, 2 * len(members))
        scores, outcomes = self._class_scores(weights, needs), self._outcomes.count(weights)
        return MultilabelTally(
            self.options, classes, scores, outcomes, (sets[..., ::2], sets[..., 1::2]), members
        )


class _Keys:
    def __init__(self, columns: list[Array]) -> None:
        self._codes, examples = rank_rows(columns, len(columns[0]))
        self._keys = np.stack([column[examples] for column in columns], axis=1)

    def count(self, weights: Array | None) -> Counted:
        return Counted(self._keys, sum_by(self._codes, weights, len(self._keys)))


def _in_cells(truth: Array, predicted: Array) -> Confusion:
    hits = truth & predicted
    return Confusion(hits, predicted ^ hits, truth ^ hits, ~(truth | predicted))


def _count_cells(truth: Array, predicted: Array, weights: Array | None) -> Confusion:
    if weights is None:
        # Without an axis, count_nonzero takes a much faster path.
        axis = None if truth.ndim == 1 else 0
        counts = [np.count_nonzero(rows, axis=axis) for rows in (truth & predicted, truth, predicted)]
        tp, positives, flagged = np.array(counts, np.float64)
        return Confusion(tp, flagged - tp, positives - tp, len(truth) - positives - (flagged - tp))
    # Weights are summed cell by cell: a subtraction would leave dust in an empty one.
    floats = weights.astype(np.float64, copy=False)
    return _in_cells(truth, predicted).map(lambda flags: floats @ flags.astype(np.float64))


def _resampled(weights: Array | None) -> bool:
    return weights is not None and weights.ndim > 1


_TALLIERS = {"binary": BinaryTallier, "multiclass": MulticlassTallier, "multilabel": MultilabelTallier}


def tallier_of(rows: Rows, options: MetricOptions) -> Tallier:
    return _TALLIERS[rows.task](rows, options)


def canonical(rows: Rows, resampled: bool = False) -> Rows:
    """Rows whose every result is the same, to the bit, whatever order they came in."""
    # Draws and sums of weights depend on order; plain counting does not, and skips the extra sort.
    return unique_rows([rows])[0] if resampled or rows.weight is not None else rows
