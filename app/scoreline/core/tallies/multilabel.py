"""The multilabel task: its tally, how rows are tallied, and the form that merges."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from scoreline.core.arrays import Array, sum_by
from scoreline.core.caching import cached_property
from scoreline.core.label_sets import LabelSets
from scoreline.core.tallies.base import MetricOptions, Needs, WeightedTallies, given, weighted_tallies
from scoreline.core.tallies.binary import CELL_KEYS
from scoreline.core.tallies.binned import BaseBinned, add_tables, stored_layers, three_layers
from scoreline.core.tallies.classes import ClassesTallier, ClassesTally, binned_class_scores
from scoreline.core.tallies.confusion import Confusion
from scoreline.core.tallies.counted import Counted, Counter
from scoreline.core.tallies.marked_cells import MarkedCells


@dataclass(frozen=True)
class MultilabelTally(ClassesTally):
    # Keys are each row's (tp, fp, fn).
    outcomes: Counted
    # Per true label set, the weight predicted exactly and the rest. Summaries cannot keep these.
    label_sets: tuple[Array, Array] | None = None
    label_set_members: LabelSets | None = None

    @property
    def total(self) -> Array:
        weights: Array = self.outcomes.weights.sum(-1)
        return weights

    @property
    def by_truth(self) -> tuple[Array, Array] | None:
        """For each truth that a row can have, the weight predicted right and the rest."""
        return self.label_sets


class BinnedMultilabel(BaseBinned):
    """The keys of `matrix` are (label, actual, predicted)."""

    KEYS = 3
    HAS_OUTCOMES = True

    @staticmethod
    def key_range(classes: int) -> tuple[list[int], list[int]]:
        return [0, 0, 0], [classes, 2, 2]

    @staticmethod
    def cells_of(matrix: Counted, classes: int) -> Confusion:
        cells = sum_by(matrix.keys @ [4, 2, 1], matrix.weights, 4 * classes).astype(np.float64)
        tn, fp, fn, tp = (cells[:, cell::4] for cell in range(4))
        return Confusion(tp, fp, fn, tn)

    def relabel(self, new_index: Array, classes: int) -> Self:
        keys = self.matrix.keys.copy()
        keys[:, 0] = new_index[keys[:, 0]]
        # Rows of a batch that never names a label are all its true negatives.
        unnamed = np.setdiff1d(np.arange(classes), new_index)
        keys = np.vstack([keys, np.outer(unnamed, [1, 0, 0])])
        weights = np.hstack([self.matrix.weights, np.outer(self.totals, np.ones(len(unnamed)))])
        return replace(super().relabel(new_index, classes), matrix=Counted(keys, weights))

    def tallies(
        self, classes: int, options: MetricOptions, weighted: bool
    ) -> WeightedTallies[MultilabelTally]:
        cells, outcomes = self.cells_of(self.matrix, classes), given(self.outcomes, "outcomes")

        def tally(layer: int) -> MultilabelTally:
            return MultilabelTally(
                options,
                cells.map(lambda cell: cell[layer]),
                binned_class_scores(self, layer),
                Counted(outcomes.keys, outcomes.weights[layer]),
            )

        return weighted_tallies([tally(layer) for layer in stored_layers(weighted)])


class MultilabelTallier(ClassesTallier[MultilabelTally]):
    @property
    def _positives(self) -> Array:
        return self.rows.sets.cells(self.rows.truth)

    @cached_property
    def _marked(self) -> MarkedCells:
        return MarkedCells(self.rows)

    @property
    def outcome_of_rows(self) -> Array:
        """Each row's (tp, fp, fn)."""
        return self._marked.outcomes

    def sum_over_cells(self, values: Confusion) -> Array:
        """From a value for each cell of each label's matrix, each row's sum over the cells it is in."""
        return self._marked.sum_by_row(values)

    @cached_property
    def _outcomes(self) -> Counter:
        return Counter(list(self.outcome_of_rows.T))

    @cached_property
    def _label_sets(self) -> tuple[Array, LabelSets]:
        """Each row's (true label set, whether it was missed) as one code, and the sets themselves."""
        rows = self.rows
        sets = Counter([rows.truth])
        return 2 * sets.codes + (rows.truth != rows.predicted), rows.sets.take(sets.keys[:, 0])

    def tally(self, weights: Array | None, needs: Needs = "probabilities") -> MultilabelTally:
        codes, members = self._label_sets
        sets = sum_by(codes, weights, 2 * len(members))
        return MultilabelTally(
            self.options,
            self._marked.count(weights),
            self._class_scores(weights, needs),
            self._outcomes.count(weights),
            (sets[..., ::2], sets[..., 1::2]),
            members,
        )

    def binned(self) -> BinnedMultilabel:
        layers, size = (
            self._in_layers(lambda weights: self.tally(weights, "matrix")).layers,
            self.rows.classes,
        )
        keys = np.column_stack([np.tile(np.arange(size), 4), CELL_KEYS.repeat(size, axis=0)])
        matrix = Counted(keys, three_layers([np.concatenate(t.classes.in_order) for t in layers]))
        outcomes = Counted(layers[0].outcomes.keys, three_layers([t.outcomes.weights for t in layers]))
        return BinnedMultilabel(add_tables([matrix]), outcomes, *self._bin_scores())
