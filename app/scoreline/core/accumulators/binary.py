"""The accumulator of the binary task. It also stands for one class against the rest."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from scoreline.core.accumulators.base import (
    Accumulator,
    MetricOptions,
    Needs,
    Stored,
    Weightings,
    given,
    shared,
)
from scoreline.core.accumulators.counts import CELL_KEYS, Confusion, Counted, count_cells
from scoreline.core.accumulators.probabilities import LOSS_SUMS, LOSSES, Calibration, Losses, Scored
from scoreline.core.accumulators.rankings import Ranking, SortedScores, Steps
from scoreline.core.accumulators.score_bins import BinnedScores
from scoreline.core.accumulators.slots import Slots, find_slots
from scoreline.core.arrays import Array, cached_property, group_equal, sum_by
from scoreline.core.rows import Rows


class BinaryAccumulator(Accumulator):
    SCORE_PARTS = ("columns",)
    # In a search of thresholds with `row_cost`: the cells, with each row's weight multiplied by it.
    costed: Confusion | None = None
    # Every binary row has a usable prediction.
    unassigned = 0.0

    def __init__(
        self,
        options: MetricOptions,
        cells: Confusion | None = None,
        scored: Scored | None = None,
        **parts: object,
    ) -> None:
        self.options = options
        vars(self).update(parts if cells is None else {"cells": cells, "scored": scored})

    @staticmethod
    def takes_any_order(rows: Rows) -> bool:
        """Cells are counted, and scores are sorted before they are summed."""
        return True

    @cached_property
    def cells(self) -> Confusion:
        return count_cells(self.rows.truth, self.rows.predicted, self.weights)

    @cached_property
    def scored(self) -> Scored | None:
        if self.rows.scores is None:
            return None
        return Scored.of(self.sorted.ranking(self.weights), self.options.edges)

    @shared
    def sorted(self) -> SortedScores:
        return SortedScores(self.rows.truth, self.rows.given_scores, self.rows.has_weights)

    def per_row(self, values: Array) -> Array:
        """From a value for each slot of each step, each row's own."""
        return values.take(self._slots.codes.ravel())

    @shared
    def _slots(self) -> Slots:
        scores = np.ascontiguousarray(self.rows.given_scores)
        return find_slots(scores[:, None], np.flatnonzero(self.rows.truth), pooled=True)

    def has(self, needs: Needs) -> bool:
        if needs == "matrix":
            return True
        return self.scored is not None and (needs == "ranking" or self.scored.find_table is not None)

    @cached_property
    def total(self) -> Array:
        return self.cells.total

    @property
    def correct(self) -> Array:
        return self.cells.tp + self.cells.tn

    @cached_property
    def wrong(self) -> Array:
        return self.cells.fp + self.cells.fn

    @cached_property
    def classes(self) -> Confusion:
        """Each class against the other, negative first, on a new last axis."""
        tp, fp, fn, tn = self.cells.tp, self.cells.fp, self.cells.fn, self.cells.tn
        # Transposing keeps each class contiguous, so sums over the two classes stay fast.
        right, wrong = np.array([tn.T, tp.T]).T, np.array([fn.T, fp.T]).T
        return Confusion(right, wrong, wrong[..., ::-1], right[..., ::-1])

    @property
    def by_truth(self) -> tuple[Array, Array]:
        """For each truth that a row can have, the weight predicted right and the rest."""
        return self.classes.tp, self.classes.fn

    @cached_property
    def steps(self) -> Steps:
        return given(self.scored, "scores").steps

    @property
    def ranking(self) -> Ranking:
        return given(self.scored, "scores").ranking

    @cached_property
    def losses(self) -> Losses:
        return Losses(*given(self.scored, "scores").best_table[LOSS_SUMS].sum((-2, -1)))

    @cached_property
    def binned_losses(self) -> Losses:
        """For a variance. A summary keeps no squares, so there all these sums come from its bins."""
        scored = given(self.scored, "scores")
        return self.losses if scored.exact is None else Losses(*scored.table[LOSS_SUMS].sum((-2, -1)))

    @cached_property
    def calibration(self) -> Calibration | None:
        return self.scored.calibration if self.scored else None

    @property
    def best_guesses(self) -> tuple[Array, Array]:
        """The outcome and the probability of each row, which `calibration` compares."""
        return self.rows.truth, self.rows.given_scores

    def at_prevalence(self, prevalence: float | None, needs: Needs = "matrix") -> Self:
        """The accumulator with its classes reweighted to that proportion of positives."""
        if prevalence is None:
            return self
        cells, scored = self.cells, None
        with np.errstate(all="ignore"):
            up, down = prevalence / cells.positives, (1 - prevalence) / cells.negatives
            if needs != "matrix" and (own := self.scored):
                steps, factors = own.steps.scaled(up, down), np.stack([down, up], -1)[..., None, :]
                scored = Scored(lambda: steps, own.find_table and (lambda: own.best_table[LOSSES] * factors))
            cells = Confusion(cells.tp * up, cells.fp * down, cells.fn * up, cells.tn * down)
        return type(self)(self.options, cells, scored)

    @property
    def matrix(self) -> Counted:
        """The keys are (actual, predicted)."""
        return Counted(CELL_KEYS, np.array(self.cells.in_order))

    @staticmethod
    def key_range(classes: int) -> tuple[list[int], list[int]]:
        return [0, 0], [2, 2]

    @staticmethod
    def cells_of(matrix: Counted, classes: int) -> Confusion:
        cells = sum_by(2 * matrix.keys[:, 0] + matrix.keys[:, 1], matrix.weights, 4).astype(np.float64)
        tn, fp, fn, tp = cells.T[..., None]
        return Confusion(tp, fp, fn, tn)

    def stored(self) -> Stored:
        if self.rows.scores is None:
            return super().stored()
        rankings = [self.sorted.ranking(each.weights) for each in self.weightings.distinct]
        return Stored(super().stored().matrix, columns=[BinnedScores.of(rankings, self.options.edges)])

    @classmethod
    def _restored(cls, options: MetricOptions, stored: Stored, cells: Confusion, weighting: int) -> Self:
        scored = stored.columns[0].scored(weighting, options.edges) if stored.columns else None
        return cls(options, cells.map(lambda cell: cell[0]), scored)


# Many slices or classes on a leading axis, so that one call measures them all. It starts with their indices.
Stack = tuple[Array, Weightings[BinaryAccumulator]]


def stacks(slices: Sequence[Weightings[BinaryAccumulator]]) -> Iterator[Stack]:
    """Stacks the slices of equal shape. They share their options, and either all have weights or none."""
    for indices in group_equal(each.by_weight.scored and each.by_weight.scored.shape for each in slices):
        weightings = zip(*(slices[index].distinct for index in indices.tolist()), strict=True)
        yield indices, Weightings([_stack(members) for members in weightings])


def _stack(members: Sequence[BinaryAccumulator]) -> BinaryAccumulator:
    tn, fp, fn, tp = np.array([member.cells.in_order for member in members]).T.copy()
    scored = [member.scored for member in members if member.scored]
    options = members[0].options
    stacked = Scored.stack(scored, options.edges) if scored else None
    return BinaryAccumulator(options, Confusion(tp, fp, fn, tn), stacked)
