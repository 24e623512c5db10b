"""A matrix of scores, a column per class, to be tallied under any weights without a loop over classes."""

from collections.abc import Callable

import numpy as np

from scoreline.core.arrays import Array, row_blocks
from scoreline.core.caching import cached_property
from scoreline.core.tallies.matrix_probabilities import sum_probabilities
from scoreline.core.tallies.ranking import Ranking, rank_layers
from scoreline.core.tallies.scored import ClassScores, Scored, group_equal
from scoreline.core.tallies.slots import class_slots, pooled_slots
from scoreline.core.tallies.steps import POSITIVE, SLOTS, Steps


class ScoreMatrix:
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

    def tally(self, weights: Array | None, edges: Array | None) -> ClassScores:
        """Given the `edges` of calibration bins, it has the sums over probabilities too."""
        steps, sums = self.steps(weights), None
        if edges is not None and self._probabilities.any():
            sums = sum_probabilities(self._scores, self._positives, weights, edges, self._probabilities)
        stacks = []
        for (classes, _), stack in zip(self._stacks, steps, strict=True):
            summed = sums if self._probabilities[classes[0]] else None
            stacks.append((classes, Scored(stack, summed and summed.take(classes))))
        pooled = Steps.from_slots(self.pooled.weigh(weights))
        return ClassScores(stacks, pooled, lambda index: self._rank(index, weights))

    def _rank(self, index: int, weights: Array | None) -> Ranking:
        truth = self.pooled.codes[:, index] % SLOTS == POSITIVE
        return rank_layers(truth, self._scores[:, index], [weights])[0]

    def sum_over_classes(self, values: Callable[[Array], Array]) -> Array:
        """Each row's sum. `values` takes a stack's classes, and gives one for each class, step and slot."""
        table = np.empty((self._slots.steps, SLOTS))
        for classes, steps in self._stacks:
            table[steps] = values(classes).reshape(-1, SLOTS)
        return self._slots.sum_by_row(table)
