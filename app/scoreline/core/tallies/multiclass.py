"""The multiclass task: its tally, how rows are tallied, and the form that merges."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from scoreline.core.arrays import Array, dot, sum_by
from scoreline.core.caching import cached_property
from scoreline.core.rows import Rows
from scoreline.core.tallies.base import MetricOptions, Needs, WeightedTallies, weighted_tallies
from scoreline.core.tallies.binned import (
    BaseBinned,
    add_tables,
    calibration_of,
    calibration_table,
    stored_layers,
    three_layers,
)
from scoreline.core.tallies.classes import ClassesTallier, ClassesTally, binned_class_scores
from scoreline.core.tallies.confusion import Confusion
from scoreline.core.tallies.counted import Counted, Counter
from scoreline.core.tallies.guesses import Guesses
from scoreline.core.tallies.probabilities import Calibration, Losses, calibrate
from scoreline.core.tallies.steps import Steps

# In a summary, the predicted class of a row with no usable prediction.
UNASSIGNED = -1


@dataclass(frozen=True)
class MulticlassTally(ClassesTally):
    # Keys are (actual, predicted); predicted is `size` for no usable prediction.
    pairs: Counted
    # Weight outside and inside the top k.
    top_k: Array | None = None
    probabilities: bool = False
    # Of the highest score, against whether its class was the true one.
    calibration: Calibration | None = None
    # For each of `stacks`, its steps with all classes at equal weight. Summaries cannot keep these.
    balanced: list[Steps] | None = None

    def has(self, needs: Needs) -> bool:
        return self.probabilities if needs == "probabilities" else super().has(needs)

    @property
    def total(self) -> Array:
        return self.correct + self.wrong

    @property
    def correct(self) -> Array:
        return self.pooled.cells.tp

    @property
    def wrong(self) -> Array:
        return self.pooled.cells.fn

    @cached_property
    def unassigned(self) -> Array:
        weights: Array = self.pairs.weights[..., self.pairs.keys[:, 1] == self.size].sum(-1)
        return weights

    @property
    def by_truth(self) -> tuple[Array, Array]:
        """For each truth that a row can have, the weight predicted right and the rest."""
        return self.classes.tp, self.classes.fn

    @cached_property
    def losses(self) -> Losses:
        """Logs count the true class alone; squared errors count every class."""
        stacks = [stack.losses for _, stack in self.stacks]
        log, squared, impossible = (
            np.concatenate(sums, axis=-2).sum(-2)
            for sums in zip(*((each.log, each.squared, each.impossible) for each in stacks), strict=True)
        )
        return Losses(log[..., 1:], squared, impossible[..., 1:])


def classes_from_pairs(pairs: Counted, size: int) -> Confusion:
    actual, predicted = pairs.keys.T
    weights, hit = pairs.weights, actual == predicted
    misses = weights * ~hit
    tp, fn = sum_by(actual, weights * hit, size), sum_by(actual, misses, size)
    fp = sum_by(predicted, misses, size + 1)[..., :size]
    tn = weights.sum(-1, keepdims=True) - tp - fp - fn
    # Rounding can swamp a small difference. A pair touches two classes at most, so all but the two
    # smallest of these hold a third of the weight or more; those two are summed outright.
    smallest = tn.argsort(-1)[..., :2]
    untouched = (actual != smallest[..., None]) & (predicted != smallest[..., None])
    np.put_along_axis(tn, smallest, dot(weights[..., None, :], untouched), -1)
    return Confusion(tp, fp, fn, tn)


class BinnedMulticlass(BaseBinned):
    """The keys of `matrix` are (actual, predicted)."""

    HAS_TOP_K = True

    @staticmethod
    def key_range(classes: int) -> tuple[list[int], list[int]]:
        return [0, UNASSIGNED], [classes, classes]

    @staticmethod
    def cells_of(matrix: Counted, classes: int) -> Confusion:
        return classes_from_pairs(Counted(_pair_keys(matrix, classes), matrix.weights), classes)

    def relabel(self, new_index: Array, classes: int) -> Self:
        matrix = Counted(np.append(new_index, UNASSIGNED)[self.matrix.keys], self.matrix.weights)
        return replace(super().relabel(new_index, classes), matrix=matrix)

    def tallies(
        self, classes: int, options: MetricOptions, weighted: bool
    ) -> WeightedTallies[MulticlassTally]:
        cells, keys = self.cells_of(self.matrix, classes), _pair_keys(self.matrix, classes)

        def tally(layer: int) -> MulticlassTally:
            return MulticlassTally(
                options,
                cells.map(lambda cell: cell[layer]),
                binned_class_scores(self, layer),
                Counted(keys, self.matrix.weights[layer]),
                None if self.top_k is None else self.top_k[layer],
                self.top_label is not None,
                calibration_of(self.top_label, layer),
            )

        return weighted_tallies([tally(layer) for layer in stored_layers(weighted)])


def _pair_keys(matrix: Counted, classes: int) -> Array:
    return np.where(matrix.keys == UNASSIGNED, classes, matrix.keys)


class MulticlassTallier(ClassesTallier[MulticlassTally]):
    @staticmethod
    def takes_any_order(rows: Rows) -> bool:
        return rows.scores is None

    @property
    def _positives(self) -> Array:
        cells: Array = np.arange(len(self.rows)) * self.rows.classes + self.rows.truth
        return cells

    @cached_property
    def _pairs(self) -> Counter:
        return Counter([self.rows.truth, self.rows.predicted])

    @cached_property
    def guesses(self) -> Guesses:
        return Guesses(self.rows, self.options.top_k)

    def tally(self, weights: Array | None, needs: Needs = "probabilities") -> MulticlassTally:
        pairs = self._pairs.count(weights)
        classes = classes_from_pairs(pairs, self.rows.classes)
        scores = self._class_scores(weights, needs)
        if scores is None:
            return MulticlassTally(self.options, classes, None, pairs)
        probabilities = needs == "probabilities" and self.guesses.are_probabilities
        calibration = None
        if probabilities and pairs.weights.ndim == 1:
            calibration = calibrate(self.guesses.highest.ranking(weights), self.options.edges)
        support = np.where(classes.positives > 0, classes.positives, 1).take(self.rows.truth, axis=-1)
        balanced = self._matrix.steps((1 if weights is None else weights) / support)
        top_k = sum_by(self.guesses.in_top_k, weights, 2)
        return MulticlassTally(
            self.options, classes, scores, pairs, top_k, probabilities, calibration, balanced
        )

    def binned(self) -> BinnedMulticlass:
        layers, keys = self.rows.layers, self._pairs.keys
        pairs = three_layers([self._pairs.count(weights).weights for weights in layers])
        matrix = add_tables([Counted(np.where(keys == self.rows.classes, UNASSIGNED, keys), pairs)])
        if self.rows.scores is None:
            return BinnedMulticlass(matrix)
        top_k = three_layers([sum_by(self.guesses.in_top_k, weights, 2) for weights in layers])
        top_label = None
        if self.guesses.are_probabilities:
            rankings = [self.guesses.highest.ranking(weights) for weights in layers]
            top_label = calibration_table(rankings, self.options.edges)
        return BinnedMulticlass(matrix, None, *self._bin_scores(), top_k, top_label)
