"""The binary task: its tally, how rows are tallied, and the form that merges."""

from dataclasses import dataclass

import numpy as np

from scoreline.core.arrays import Array, starts_of_runs, sum_by
from scoreline.core.caching import cached_property
from scoreline.core.rows import Rows
from scoreline.core.tallies.base import (
    BaseTallier,
    MetricOptions,
    Needs,
    WeightedTallies,
    given,
    weighted_tallies,
)
from scoreline.core.tallies.binned import BaseBinned, BinnedScores, add_tables, stored_layers, three_layers
from scoreline.core.tallies.confusion import Confusion, count_cells, in_cells
from scoreline.core.tallies.counted import Counted
from scoreline.core.tallies.probabilities import Calibration, Losses, LossSquares, ProbabilitySums
from scoreline.core.tallies.ranking import Ranking, SortedScores
from scoreline.core.tallies.scored import Scored
from scoreline.core.tallies.slots import Slots, pooled_slots
from scoreline.core.tallies.steps import Steps

# The (actual, predicted) of `Confusion.in_order`.
CELL_KEYS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


@dataclass(frozen=True)
class BinaryTally:
    options: MetricOptions
    cells: Confusion
    scored: Scored | None = None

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

    def at_prevalence(self, prevalence: float | None, needs: Needs = "matrix") -> "BinaryTally":
        """The tally with its classes reweighted to that share of positives."""
        if prevalence is None:
            return self
        cells, scored = self.cells, None
        with np.errstate(all="ignore"):
            up, down = prevalence / cells.positives, (1 - prevalence) / cells.negatives
            if self.scored and needs != "matrix":
                sums = self.scored.sums and ProbabilitySums(self.losses.scaled(np.stack([down, up], -1)))
                scored = Scored(self.steps.scaled(up, down), sums)
            cells = Confusion(cells.tp * up, cells.fp * down, cells.fn * up, cells.tn * down)
        return BinaryTally(self.options, cells, scored)


class BinnedBinary(BaseBinned):
    """The keys of `matrix` are (actual, predicted)."""

    HAS_POOLED = False

    @staticmethod
    def key_range(classes: int) -> tuple[list[int], list[int]]:
        return [0, 0], [2, 2]

    @staticmethod
    def cells_of(matrix: Counted, classes: int) -> Confusion:
        cells = sum_by(2 * matrix.keys[:, 0] + matrix.keys[:, 1], matrix.weights, 4).astype(np.float64)
        tn, fp, fn, tp = cells.T[..., None]
        return Confusion(tp, fp, fn, tn)

    def tallies(self, classes: int, options: MetricOptions, weighted: bool) -> WeightedTallies[BinaryTally]:
        cells = self.cells_of(self.matrix, classes)

        def tally(layer: int) -> BinaryTally:
            scored = self.columns[0].scored(layer) if self.columns else None
            return BinaryTally(options, cells.map(lambda cell: cell[layer, 0]), scored)

        return weighted_tallies([tally(layer) for layer in stored_layers(weighted)])


class BinaryTallier(BaseTallier[BinaryTally]):
    @staticmethod
    def takes_any_order(rows: Rows) -> bool:
        """Cells are counted, and scores are sorted before they are summed."""
        return True

    @cached_property
    def sorted(self) -> SortedScores:
        return SortedScores(self.rows.truth, self.rows.given_scores, self.rows.has_weights)

    @cached_property
    def _cell_runs(self) -> tuple[Array, Confusion]:
        """Where each run of rows in one cell starts, and its cell. Sorted unique rows have few such runs."""
        truth, predicted = self.rows.truth, self.rows.predicted
        starts = np.flatnonzero(starts_of_runs(truth) | starts_of_runs(predicted))
        return starts, in_cells(truth[starts], predicted[starts]).map(lambda flags: flags.astype(np.float64))

    def tally(self, weights: Array | None, needs: Needs = "probabilities") -> BinaryTally:
        if weights is not None and weights.ndim > 1:
            starts, of_runs = self._cell_runs
            runs = np.add.reduceat(weights, starts, axis=-1).astype(np.float64, copy=False)
            cells = of_runs.map(lambda flags: runs @ flags)
        else:
            cells = count_cells(self.rows.truth, self.rows.predicted, weights)
        if self.rows.scores is None or needs == "matrix":
            return BinaryTally(self.options, cells)
        return BinaryTally(
            self.options, cells, Scored.of(self.sorted.ranking(weights), self._edges_for(needs))
        )

    @cached_property
    def _slots(self) -> Slots:
        return pooled_slots(
            np.ascontiguousarray(self.rows.given_scores)[:, None], np.flatnonzero(self.rows.truth)
        )

    def per_row(self, values: Array) -> Array:
        """From a value for each slot of each step, each row's own."""
        return values.take(self._slots.codes.ravel())

    def binned(self) -> BinnedBinary:
        layers = self._in_layers(lambda weights: self.tally(weights, "ranking")).layers
        matrix = add_tables([Counted(CELL_KEYS, three_layers([np.array(t.cells.in_order) for t in layers]))])
        if self.rows.scores is None:
            return BinnedBinary(matrix)
        return BinnedBinary(
            matrix, columns=[BinnedScores.of([t.ranking for t in layers], self.options.edges, 1)]
        )
