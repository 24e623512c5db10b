"""What multiclass and multilabel share: each class against the rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Self, TypeVar

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.caching import cached_property
from scoreline.core.progress import reserved, tracked
from scoreline.core.tallies.base import BaseTallier, MetricOptions, Needs
from scoreline.core.tallies.binary import BinaryTally
from scoreline.core.tallies.binned import SQUARES, BaseBinned, BinnedScores
from scoreline.core.tallies.confusion import Confusion
from scoreline.core.tallies.ranking import rank_layers
from scoreline.core.tallies.score_bins import ScoreBins, bin_budget, bin_rankings
from scoreline.core.tallies.score_matrix import ScoreMatrix
from scoreline.core.tallies.scored import ClassScores, Scored

# Sorting all cells as one column holds about this many arrays of float64 for each layer.
_POOLED_COPIES = 8


@dataclass(frozen=True)
class ClassesTally:
    options: MetricOptions
    # The classes are on the last axis.
    classes: Confusion
    scores: ClassScores | None
    # Several averages and the class rows all read the same metrics of each class.
    per_class: dict[str, Array] = field(default_factory=dict, init=False, repr=False)

    def has(self, needs: Needs) -> bool:
        return needs == "matrix" or (needs == "ranking" and self.scores is not None)

    @property
    def total(self) -> Array:
        raise NotImplementedError

    @property
    def size(self) -> int:
        return int(self.classes.tp.shape[-1])

    def of_class(self, index: int) -> BinaryTally:
        scored = self.scores.column(index) if self.scores else None
        return BinaryTally(self.options, self._cells_of(index), scored)

    @cached_property
    def stacks(self) -> list[tuple[Array, BinaryTally]]:
        """All classes, many at a time: their indices, and their tally with the class as last leading axis."""
        if self.scores is None:
            return [(np.arange(self.size), BinaryTally(self.options, self.classes))]
        return [
            (indices, BinaryTally(self.options, self._cells_of(indices), scored))
            for indices, scored in self.scores.stacks
        ]

    def _cells_of(self, classes: int | Array) -> Confusion:
        return self.classes.map(lambda cell: cell.take(classes, axis=-1))

    @cached_property
    def pooled(self) -> BinaryTally:
        """Every (row, class) decision as one binary problem."""
        cells = self.classes.map(lambda cell: cell.sum(-1))
        return BinaryTally(self.options, cells, Scored(self.scores.pooled) if self.scores else None)

    def at_prevalence(self, prevalence: float | None, needs: Needs = "matrix") -> Self:
        """Only the binary task takes a target prevalence."""
        return self


def binned_class_scores(binned: BaseBinned, layer: int) -> ClassScores | None:
    if binned.pooled is None:
        return None
    columns = [column.scored(layer) for column in binned.columns]
    return ClassScores.of(columns, binned.pooled.ranking(layer == SQUARES))


T_co = TypeVar("T_co", bound=ClassesTally, covariant=True)


class ClassesTallier(BaseTallier[T_co]):
    @property
    def _positives(self) -> Array:
        """The cells whose row is of their class, as rising indices into the flat matrix."""
        raise NotImplementedError

    @cached_property
    def _matrix(self) -> ScoreMatrix:
        return ScoreMatrix(self.rows.given_scores, self._positives)

    def _class_scores(self, weights: Array | None, needs: Needs) -> ClassScores | None:
        if self.rows.scores is None or needs == "matrix":
            return None
        return self._matrix.tally(weights, self._edges_for(needs))

    def sum_over_classes(self, values: Callable[[Array], Array]) -> Array:
        """Each row's sum. `values` takes a stack's classes, and gives one for each class, step and slot."""
        return self._matrix.sum_over_classes(values)

    def sum_over_pooled(self, values: Array) -> Array:
        """Each row's sum, from a value for each slot of each step of the pooled cells."""
        return self._matrix.pooled.sum_by_row(values)

    def _bin_scores(self) -> tuple[Sequence[BinnedScores], ScoreBins | None]:
        """Bins tell the negatives apart too, so here every column is sorted."""
        rows, layers = self.rows, self.rows.layers
        if rows.scores is None:
            return (), None
        with reserved(8 * _POOLED_COPIES * rows.scores.size * len(layers[:2])):
            members = np.zeros(rows.scores.shape, np.bool_)
            members.ravel()[self._positives] = True
            truth, scores = np.ascontiguousarray(members.T), np.ascontiguousarray(rows.scores.T)
            columns = [
                BinnedScores.of(rank_layers(*column, layers), self.options.edges, rows.classes)
                for column in tracked(zip(truth, scores, strict=True), "classes", rows.classes)
            ]
            tiled = [None if weights is None else np.tile(weights, rows.classes) for weights in layers[:2]]
            pooled = rank_layers(truth.ravel(), scores.ravel(), tiled)
            return columns, bin_rankings(pooled, bin_budget(1, weighted=len(layers) > 1))
