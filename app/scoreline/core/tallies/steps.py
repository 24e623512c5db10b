"""The steps of a ROC curve: all that a ranking metric needs.

The curve rises only at the distinct scores of the positives, so every area is a sum over those *steps*.
A row lies in one of three *slots* of a step. One step more, above every score, holds the highest negatives.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from scoreline.core.arrays import TINY, Array, dot, sum_from
from scoreline.core.caching import cached_property

# A negative between the step and the one before, a negative tied with it, and a positive.
BELOW, TIED, POSITIVE = range(3)
SLOTS = 3


@dataclass(eq=False)
class Steps:
    """The last axis runs over the steps, rising. Leading axes are resamples, then classes or slices."""

    positives: Array
    # The positives' weight at each step and above it. One more entry, 0, closes the axis.
    positives_from: Array
    # False positives when each step is the threshold; and without the negatives tied with it.
    step_fp: Array
    step_fp_before: Array
    actual_negatives: Array
    # What several metrics and their intervals work out alike.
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
        return Steps(*map(np.array, zip(*(member._arrays for member in members), strict=True)))

    def member(self, place: int) -> "Steps":
        """One of a stack."""
        *by_step, negatives = self._arrays
        positives, positives_from, step_fp, before = (array[..., place, :] for array in by_step)
        return Steps(positives, positives_from, step_fp, before, negatives.take(place, axis=-1))

    @property
    def _arrays(self) -> tuple[Array, ...]:
        return self.positives, self.positives_from, self.step_fp, self.step_fp_before, self.actual_negatives

    @property
    def size(self) -> int:
        return int(self.positives.shape[-1])

    @property
    def may_tie(self) -> bool:
        """False where it is known that no negative has the score of a positive."""
        return self.step_fp is not self.step_fp_before

    @property
    def step_tp(self) -> Array:
        """True positives when each step is the threshold."""
        return self.positives_from[..., :-1]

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
        with np.errstate(invalid="ignore"):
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
