"""What multiclass and multilabel share: each class against the rest, and a matrix of scores."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from scoreline.core.accumulators.base import Accumulator, Needs, Stored, Weightings, shared
from scoreline.core.accumulators.binary import BinaryAccumulator, Stack
from scoreline.core.accumulators.counts import ROWS, SQUARES, Confusion
from scoreline.core.accumulators.probabilities import Scored, sum_columns
from scoreline.core.accumulators.rankings import SLOTS, Steps, rank
from scoreline.core.accumulators.score_bins import BinnedScores, bin_rankings
from scoreline.core.accumulators.slots import Slots, find_slots
from scoreline.core.arrays import Array, cached_property, group_equal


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
        return (
            None if self.rows.scores is None else self._score_matrix.under(self.weights, self.options.edges)
        )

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
            for indices, scored in self.scores.stacks()
        ]

    @cached_property
    def all_classes(self) -> BinaryAccumulator:
        """All classes in one stack, with their matrices and losses. It has no curves, so needs no sorting."""
        return BinaryAccumulator(self.options, self.classes, self.scores.together if self.scores else None)

    def _take(self, classes: int | Array) -> Confusion:
        return self.classes.map(lambda cell: cell.take(classes, axis=-1))

    @cached_property
    def pooled(self) -> BinaryAccumulator:
        """Every (row, class) decision as one binary problem."""
        cells = self.classes.map(lambda cell: cell.sum(-1))
        return BinaryAccumulator(self.options, cells, self.scores.pooled if self.scores else None)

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
        truth, scores = self._score_matrix.truth, np.ascontiguousarray(rows.scores.T)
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
        yield stacks[0][0], Weightings([stack for _, stack in stacks])


class ClassScores(NamedTuple):
    """What a matrix of scores adds to an accumulator."""

    column: Callable[[int], Scored]
    # The indices of each stack's classes, and their scores.
    stacks: Callable[[], list[tuple[Array, Scored]]]
    # Every (row, class) cell as one column.
    pooled: Scored
    # All the columns in one stack, whose steps cannot be read. It is None unless all hold probabilities.
    together: Scored | None

    @staticmethod
    def from_stored(stored: Stored, weighting: int, edges: Array) -> "ClassScores | None":
        if stored.pooled is None:
            return None
        columns = [column.scored(weighting, edges) for column in stored.columns]
        groups = group_equal(column.shape for column in columns)
        stacks = [(group, Scored.stack([columns[index] for index in group], edges)) for group in groups]
        ranking = stored.pooled.ranking(weighting == SQUARES)
        together = Scored.stack(columns, edges) if all(column.find_table for column in columns) else None
        return ClassScores(columns.__getitem__, lambda: stacks, Scored(lambda: ranking), together)


class ScoreMatrix:
    """A column of scores for each class, to be accumulated under any weights with no loop over classes."""

    def __init__(self, scores: Array, positives: Array) -> None:
        """`positives` are the cells whose row is of their class, as rising indices into the flat matrix."""
        self._scores, self._positives = np.ascontiguousarray(scores), positives

    @cached_property
    def pooled(self) -> Slots:
        return find_slots(self._scores, self._positives, pooled=True)

    @cached_property
    def _by_class(self) -> Slots:
        return find_slots(self._scores, self._positives, pooled=False)

    @cached_property
    def truth(self) -> Array:
        """For each class, whether each row is of it."""
        truth = np.zeros(self._scores.shape[::-1], np.bool_)
        truth.T[np.divmod(self._positives, len(truth))] = True
        return truth

    @cached_property
    def _probabilities(self) -> Array:
        """Whether each column keeps within [0, 1]."""
        if self._scores.min() >= 0 and self._scores.max() <= 1:
            return np.ones(self._scores.shape[1], np.bool_)
        return np.asarray((self._scores.min(0) >= 0) & (self._scores.max(0) <= 1))

    @cached_property
    def _stacks(self) -> list[tuple[Array, Array]]:
        """The classes of each stack, and the places of each one's steps."""
        starts = self._by_class.offsets // SLOTS
        sizes = np.diff(starts, append=self._by_class.steps)
        groups = group_equal(zip(sizes.tolist(), self._probabilities.tolist(), strict=True))
        return [(classes, starts[classes, None] + np.arange(sizes[classes[0]])) for classes in groups]

    def steps(self, weights: Array | None) -> list[Steps]:
        """The steps of each stack of classes."""
        in_slots = self._by_class.weigh(weights)
        return [Steps.from_slots(in_slots.take(steps, axis=-2)) for _, steps in self._stacks]

    def under(self, weights: Array | None, edges: Array) -> ClassScores:
        @cache
        def table() -> Array:
            usable = self._probabilities
            scores = self._scores if usable.all() else np.where(usable, self._scores, 0)
            return sum_columns(scores, self._positives, weights, edges)

        def scored(classes: int | Array, steps: Callable[[], Steps]) -> Scored:
            usable = self._probabilities[classes].all()
            return Scored(steps, (lambda: table().take(classes, axis=-3)) if usable else None)

        def stacks() -> list[tuple[Array, Scored]]:
            steps = cache(lambda: self.steps(weights))
            return [
                (classes, scored(classes, partial(lambda place: steps()[place], place)))
                for place, (classes, _) in enumerate(self._stacks)
            ]

        def column(index: int) -> Scored:
            return scored(index, lambda: rank(self.truth[index], self._scores[:, index], [weights])[0])

        pooled = Scored(lambda: Steps.from_slots(self.pooled.weigh(weights)))
        return ClassScores(
            column, stacks, pooled, Scored(_no_steps, table) if self._probabilities.all() else None
        )

    def sum_over_classes(self, values: Callable[[Array], Array]) -> Array:
        table = np.empty((self._by_class.steps, SLOTS))
        for classes, steps in self._stacks:
            table[steps] = values(classes)
        return self._by_class.sum_by_row(table)


def _no_steps() -> Steps:
    raise LookupError("Curves of different lengths do not stack")
