"""What multiclass and multilabel share: each class against the rest, and a matrix of scores."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from scoreline.core.accumulators.base import Accumulator, Needs, Stored, Weightings, shared
from scoreline.core.accumulators.binary import BinaryAccumulator, Stack
from scoreline.core.accumulators.counts import ROWS, SQUARES, Confusion
from scoreline.core.accumulators.probabilities import Scored, group_equal, sum_columns
from scoreline.core.accumulators.rankings import POSITIVE, SLOTS, Ranking, Steps, rank
from scoreline.core.accumulators.score_bins import BinnedScores, bin_rankings
from scoreline.core.accumulators.slots import class_slots, pooled_slots
from scoreline.core.arrays import Array, cached_property, row_blocks


class ClassesAccumulator(Accumulator):
    HAS_CLASSES = True

    @cached_property
    def classes(self) -> Confusion:
        """Each class against the rest, with the classes on the last axis."""
        raise NotImplementedError

    @property
    def _positives(self) -> Array:
        """The cells whose row is of their class, as rising indices into the flat matrix of scores."""
        raise NotImplementedError

    @cached_property
    def scores(self) -> "ClassScores | None":
        return self._score_matrix.accumulate(self.weights, self._edges) if self._uses_scores else None

    @shared
    def _score_matrix(self) -> "ScoreMatrix":
        return ScoreMatrix(self.rows.given_scores, self._positives)

    @cached_property
    def per_class(self) -> dict[str, Array]:
        """Each binary metric's values so far. Several averages and the rows of classes read the same ones."""
        return {}

    def has(self, needs: Needs) -> bool:
        return needs == "matrix" or (needs == "ranking" and self.scores is not None)

    @cached_property
    def size(self) -> int:
        return self.rows.classes if self.has_rows else int(self.classes.tp.shape[-1])

    def of_class(self, index: int) -> BinaryAccumulator:
        scored = self.scores.column(index) if self.scores else None
        return BinaryAccumulator(self.options, self._take(index), scored)

    @cached_property
    def stacks(self) -> list[tuple[Array, BinaryAccumulator]]:
        """All classes, many at a time: their indices, and one accumulator with them on a leading axis."""
        if self.scores is None:
            return [(np.arange(self.size), BinaryAccumulator(self.options, self.classes))]
        return [
            (indices, BinaryAccumulator(self.options, self._take(indices), scored))
            for indices, scored in self.scores.stacks
        ]

    def _take(self, classes: int | Array) -> Confusion:
        return self.classes.map(lambda cell: cell.take(classes, axis=-1))

    @cached_property
    def pooled(self) -> BinaryAccumulator:
        """Every (row, class) decision as one binary problem."""
        cells = self.classes.map(lambda cell: cell.sum(-1))
        return BinaryAccumulator(self.options, cells, Scored(self.scores.pooled) if self.scores else None)

    def sum_over_classes(self, values: Callable[[Array], Array]) -> Array:
        """Each row's sum. `values` takes a stack's classes, and gives one for each class, step and slot."""
        return self._score_matrix.sum_over_classes(values)

    def sum_over_pooled(self, values: Array) -> Array:
        """Each row's sum, from a value for each slot of each step of the pooled cells."""
        return self._score_matrix.pooled.sum_by_row(values)

    def stored(self) -> Stored:
        stored, rows = super().stored(), self.rows
        if rows.scores is None:
            return stored
        # Bins tell the negatives apart too, which slots do not. So here every column is sorted.
        weightings = [each.weights for each in self.weightings.distinct]
        members = np.zeros(rows.scores.shape, np.bool_)
        members.ravel()[self._positives] = True
        truth, scores = np.ascontiguousarray(members.T), np.ascontiguousarray(rows.scores.T)
        columns = [
            BinnedScores.of(rank(*column, weightings), self.options.edges, rows.classes)
            for column in zip(truth, scores, strict=True)
        ]
        tiled = [None if weights is None else np.tile(weights, rows.classes) for weights in weightings[:ROWS]]
        return replace(
            stored, columns=columns, pooled=bin_rankings(rank(truth.ravel(), scores.ravel(), tiled))
        )

    @classmethod
    def relabel(cls, stored: Stored, new_index: Array, classes: int) -> Stored:
        order = np.argsort(new_index) if stored.columns else ()
        return replace(stored, columns=[stored.columns[index] for index in order])


def class_stacks(weightings: Weightings[ClassesAccumulator]) -> Iterator[Stack]:
    for stacks in zip(*(each.stacks for each in weightings.distinct), strict=True):
        yield stacks[0][0], Weightings.of([stack for _, stack in stacks])


@dataclass(frozen=True)
class ClassScores:
    """What a matrix of scores adds to an accumulator."""

    # The indices of each stack's classes, and their scores.
    stacks: list[tuple[Array, Scored]]
    # Every (row, class) cell as one column.
    pooled: Steps
    # Gives one class's whole ranking.
    rank: Callable[[int], Ranking]

    @staticmethod
    def from_stored(stored: Stored, weighting: int) -> "ClassScores | None":
        if stored.pooled is None:
            return None
        columns = [column.scored(weighting) for column in stored.columns]
        pooled = stored.pooled.ranking(weighting == SQUARES)
        stacks = [
            (indices, Scored.stack([columns[index] for index in indices]))
            for indices in group_equal(column.shape for column in columns)
        ]
        return ClassScores(stacks, pooled, lambda index: columns[index].ranking)

    @cached_property
    def _places(self) -> dict[int, tuple[Scored, int]]:
        return {
            index: (stack, place)
            for indices, stack in self.stacks
            for place, index in enumerate(indices.tolist())
        }

    def column(self, index: int) -> Scored:
        stack, place = self._places[index]
        return Scored(
            stack.steps.member(place), stack.sums and stack.sums.take(place), partial(self.rank, index)
        )


class ScoreMatrix:
    """A column of scores for each class, to be accumulated under any weights with no loop over classes."""

    def __init__(self, scores: Array, positives: Array) -> None:
        """`positives` are the cells whose row is of their class, as rising indices into the flat matrix."""
        self._scores, self._positives = np.ascontiguousarray(scores), positives
        self.pooled = pooled_slots(self._scores, positives)
        self._slots, self._starts = class_slots(self.pooled, positives)

    @cached_property
    def _probabilities(self) -> Array:
        """Whether each column keeps within [0, 1]."""
        inside = np.ones(self._scores.shape[1], np.bool_)
        for rows in row_blocks(self._scores):
            block = self._scores[rows]
            if block.min() < 0 or block.max() > 1:
                inside &= ((block >= 0) & (block <= 1)).all(axis=0)
        return inside

    @cached_property
    def _stacks(self) -> list[tuple[Array, Array | slice]]:
        """The classes of each stack, and their steps, class after class."""
        sizes = np.diff(self._starts)
        groups = group_equal(zip(sizes.tolist(), self._probabilities.tolist(), strict=True))
        return [(classes, self._steps_of(classes)) for classes in groups]

    def _steps_of(self, classes: Array) -> Array | slice:
        first, end = self._starts[classes[0] : classes[0] + 2]
        # A large class is mostly alone in its stack, and a slice is far quicker than its indices.
        if len(classes) == 1:
            return slice(first, end)
        steps: Array = self._starts[classes, None] + np.arange(end - first)
        return steps.ravel()

    def steps(self, weights: Array | None) -> list[Steps]:
        """The steps of each stack of classes."""
        in_slots = self._slots.weigh(weights)
        stacks = []
        for classes, steps in self._stacks:
            own = in_slots[..., steps, :] if isinstance(steps, slice) else in_slots.take(steps, axis=-2)
            stacks.append(Steps.from_slots(own.reshape(*own.shape[:-2], len(classes), -1, SLOTS)))
        return stacks

    def accumulate(self, weights: Array | None, edges: Array | None) -> ClassScores:
        """Given the `edges` of calibration bins, it has the sums over probabilities too."""
        steps, sums = self.steps(weights), None
        if edges is not None and self._probabilities.any():
            sums = sum_columns(self._scores, self._positives, weights, edges, self._probabilities)
        stacks = []
        for (classes, _), stack in zip(self._stacks, steps, strict=True):
            summed = sums if self._probabilities[classes[0]] else None
            stacks.append((classes, Scored(stack, summed and summed.take(classes))))
        pooled = Steps.from_slots(self.pooled.weigh(weights))
        return ClassScores(stacks, pooled, lambda index: self._rank(index, weights))

    def _rank(self, index: int, weights: Array | None) -> Ranking:
        truth = self.pooled.codes[:, index] % SLOTS == POSITIVE
        return rank(truth, self._scores[:, index], [weights])[0]

    def sum_over_classes(self, values: Callable[[Array], Array]) -> Array:
        """Each row's sum. `values` takes a stack's classes, and gives one for each class, step and slot."""
        table = np.empty((self._slots.steps, SLOTS))
        for classes, steps in self._stacks:
            table[steps] = values(classes).reshape(-1, SLOTS)
        return self._slots.sum_by_row(table)
