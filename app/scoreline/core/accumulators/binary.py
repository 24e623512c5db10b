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
from scoreline.core.accumulators.counts import CELL_KEYS, Confusion, Counted, count_cells, in_cells
from scoreline.core.accumulators.probabilities import (
    Calibration,
    Losses,
    LossSquares,
    ProbabilitySums,
    Scored,
    group_equal,
)
from scoreline.core.accumulators.rankings import Ranking, SortedScores, Steps
from scoreline.core.accumulators.score_bins import BinnedScores
from scoreline.core.accumulators.slots import Slots, pooled_slots
from scoreline.core.arrays import Array, cached_property, starts_of_runs, sum_by
from scoreline.core.rows import Rows


class BinaryAccumulator(Accumulator):
    SCORE_PARTS = ("columns",)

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
        if self.weights is None or self.weights.ndim == 1:
            return count_cells(self.rows.truth, self.rows.predicted, self.weights)
        starts, of_runs = self._cell_runs
        runs = np.add.reduceat(self.weights, starts, axis=-1).astype(np.float64, copy=False)
        return of_runs.map(lambda flags: runs @ flags)

    @shared
    def _cell_runs(self) -> tuple[Array, Confusion]:
        """Where each run of rows in one cell starts, and its cell. Sorted unique rows have few such runs."""
        truth, predicted = self.rows.truth, self.rows.predicted
        starts = np.flatnonzero(starts_of_runs(truth) | starts_of_runs(predicted))
        return starts, in_cells(truth[starts], predicted[starts]).map(lambda flags: flags.astype(np.float64))

    @cached_property
    def scored(self) -> Scored | None:
        return Scored.of(self.sorted.ranking(self.weights), self._edges) if self._uses_scores else None

    @shared
    def sorted(self) -> SortedScores:
        return SortedScores(self.rows.truth, self.rows.given_scores, self.rows.has_weights)

    def per_row(self, values: Array) -> Array:
        """From a value for each slot of each step, each row's own."""
        return values.take(self._slots.codes.ravel())

    @shared
    def _slots(self) -> Slots:
        scores = np.ascontiguousarray(self.rows.given_scores)
        return pooled_slots(scores[:, None], np.flatnonzero(self.rows.truth))

    def has(self, needs: Needs) -> bool:
        if needs == "matrix":
            return True
        return self.scored is not None and (needs == "ranking" or self.scored.has_sums)

    @property
    def total(self) -> Array:
        return self.cells.total

    @property
    def correct(self) -> Array:
        return self.cells.tp + self.cells.tn

    @property
    def wrong(self) -> Array:
        return self.cells.fp + self.cells.fn

    @property
    def unassigned(self) -> float:
        return 0.0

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

    @property
    def steps(self) -> Steps:
        return given(self.scored, "scores").steps

    @property
    def ranking(self) -> Ranking:
        return given(self.scored, "scores").ranking

    @property
    def _sums(self) -> ProbabilitySums:
        return given(given(self.scored, "scores").sums, "probabilities")

    @property
    def losses(self) -> Losses:
        return self._sums.losses

    @property
    def loss_squares(self) -> LossSquares:
        return given(self._sums.squares, "squares of losses")

    @property
    def calibration(self) -> Calibration | None:
        return self._sums.calibration if self.has("probabilities") else None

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
            if self.scored and needs != "matrix":
                sums = self.scored.sums and ProbabilitySums(self.losses.scaled(np.stack([down, up], -1)))
                scored = Scored(self.steps.scaled(up, down), sums)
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
        if not self._uses_scores:
            return super().stored()
        rankings = [self.sorted.ranking(each.weights) for each in self.weightings.distinct]
        return Stored(super().stored().matrix, columns=[BinnedScores.of(rankings, self.options.edges)])

    @classmethod
    def _restored(cls, options: MetricOptions, stored: Stored, cells: Confusion, weighting: int) -> Self:
        scored = stored.columns[0].scored(weighting) if stored.columns else None
        return cls(options, cells.map(lambda cell: cell[0]), scored)


# Many slices or classes on a leading axis, so that one call measures them all. It starts with their indices.
Stack = tuple[Array, Weightings[BinaryAccumulator]]


def stacks(slices: Sequence[Weightings[BinaryAccumulator]]) -> Iterator[Stack]:
    """Stacks the slices of equal shape. They share their options, and either all have weights or none."""
    for indices in group_equal(each.by_weight.scored and each.by_weight.scored.shape for each in slices):
        weightings = zip(*(slices[index].distinct for index in indices.tolist()), strict=True)
        yield indices, Weightings.of([_stack(members) for members in weightings])


def _stack(members: Sequence[BinaryAccumulator]) -> BinaryAccumulator:
    tn, fp, fn, tp = np.array([member.cells.in_order for member in members]).T.copy()
    scored = [member.scored for member in members if member.scored]
    return BinaryAccumulator(
        members[0].options, Confusion(tp, fp, fn, tn), Scored.stack(scored) if scored else None
    )
