"""The four cells of a two-class matrix."""

from collections.abc import Callable
from dataclasses import dataclass

from scoreline.core.arrays import Array


@dataclass(frozen=True)
class Confusion:
    """Cells are floats of one shape, so large counts multiply without overflow."""

    tp: Array
    fp: Array
    fn: Array
    tn: Array

    @property
    def positives(self) -> Array:
        return self.tp + self.fn

    @property
    def negatives(self) -> Array:
        return self.fp + self.tn

    @property
    def predicted_positives(self) -> Array:
        return self.tp + self.fp

    @property
    def predicted_negatives(self) -> Array:
        return self.fn + self.tn

    @property
    def total(self) -> Array:
        return self.positives + self.negatives

    @property
    def in_order(self) -> list[Array]:
        """The matrix row by row: actual negatives first, and in each row the predicted negatives."""
        return [self.tn, self.fp, self.fn, self.tp]

    def map(self, change: Callable[[Array], Array]) -> "Confusion":
        return Confusion(change(self.tp), change(self.fp), change(self.fn), change(self.tn))
