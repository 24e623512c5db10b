"""What an interval needs to know of how the rows were sampled: their weights, strata and clusters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scoreline.core.accumulators import (
    AnyAccumulator,
    BinaryAccumulator,
    MetricOptions,
    MulticlassAccumulator,
    Needs,
    Weightings,
    accumulate,
    canonical,
)
from scoreline.core.accumulators.binary import stacks
from scoreline.core.accumulators.classes import class_stacks
from scoreline.core.accumulators.counts import Confusion
from scoreline.core.arrays import Array, cached_property, rank_values, sum_by
from scoreline.core.inference.clusters import Clusters
from scoreline.core.inference.two_phase import TwoPhase
from scoreline.core.metrics import Metric
from scoreline.core.metrics.costs import row_cost_of
from scoreline.core.rows import Rows


@dataclass
class Sample:
    """What is measured: a batch, a slice or a class, or a stack of binary ones on a leading axis."""

    weightings: Weightings[Any]
    # A stack leaves its rows and its whole rankings to its members.
    members: Sequence["Sample"] = ()
    # A stack of classes may name the rows that it comes from, and its columns of their scores, instead.
    columns: tuple[Rows, Array] | None = None
    # The proportion of positives that the classes are reweighted to.
    prevalence: float | None = None

    def __post_init__(self) -> None:
        self.counts: Any = self.weightings.by_weight
        # Summaries and stacks have no rows.
        self.rows: Rows | None = self.counts.rows if self.counts.has_rows else None
        self.is_binary = isinstance(self.counts, BinaryAccumulator)
        # Results that several metrics share.
        self.memo: dict[object, Any] = {}

    @staticmethod
    def of(rows: Rows, options: MetricOptions, prevalence: float | None = None) -> "Sample":
        return Sample(accumulate(rows, options).weightings, prevalence=prevalence)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The shape of one metric's values: the number of members, or () for a single sample."""
        return tuple(self.counts.total.shape)

    @cached_property
    def with_rows(self) -> list[Any]:
        """The accumulator of each member, or its own, if they have rows."""
        parts = self.members or [self]
        return [part.counts for part in parts] if parts[0].rows is not None else []

    def judged(self, needs: Needs) -> AnyAccumulator:
        """The counts that give a metric its value."""
        counts: AnyAccumulator = self.counts.at_prevalence(self.prevalence, needs)
        return counts

    @cached_property
    def cells(self) -> Array:
        """The weight, squared weight and rows by truth by prediction; then by member, or by class."""
        layers = [
            (layer.cells if self.is_binary else layer.classes).in_order for layer in self.weightings.distinct
        ]
        cells = np.array(layers * (3 // len(layers)))
        return cells.reshape(3, 2, 2, *cells.shape[2:])

    @cached_property
    def _usual(self) -> Array:
        if not self.weightings.weighted:
            return np.ones(self.cells.shape[1:])
        added = added_weights(self.cells)
        if isinstance(self.counts, MulticlassAccumulator):
            _raise_weights_of_mistakes(added, self.cells)
        return added

    @cached_property
    def added(self) -> Array:
        """The weight that one more row would have in each of `cells`."""
        if not self.with_rows or self.with_rows[0].rows.strata is None:
            return self._usual
        usual, rows = self._usual, [each.rows for each in self.with_rows]
        if self.two_phase:
            predicted = rows[0].predicted * self.is_binary
            added = self.two_phase.added(predicted, 1 + self.is_binary)
            return np.ones_like(usual).clip(added)
        if not self.is_binary:
            return usual.clip(float(_weights_of_strata(rows[0]).max()))
        by_member = np.stack([heaviest_strata(each, each.predicted, 2) for each in rows], axis=-1)
        return usual.clip(by_member.reshape(usual.shape))

    @property
    def flip_factors(self) -> Array:
        """The factors by which a negative's and a positive's weight would change with the other label."""
        factors: Array = self.added[[1, 0], [0, 1]] / self._usual[[0, 1], [0, 1]]
        # With few labels, a row's weight is that of its stratum, which another label would not lower.
        return factors.clip(1) if self.two_phase else factors

    @cached_property
    def two_phase(self) -> TwoPhase | None:
        """Where only some rows have the truth."""
        return TwoPhase(self.rows) if self.rows and self.rows.design else None

    @property
    def can_stack(self) -> bool:
        """A stack keeps no `row_cost`, and no strata of unlabelled rows."""
        return self.is_binary and row_cost_of(self.counts) is None and not self.two_phase

    @cached_property
    def guessed_otherwise(self) -> "Sample":
        assert self.two_phase is not None
        return Sample.of(self.two_phase.guessed_otherwise(), self.counts.options, self.prevalence)

    def lacks_labels(self, metric: Metric) -> bool:
        """Whether the metric rests on many rows about whose labels nothing is known."""
        if not self.two_phase or not self.two_phase.is_blind or not metric.can_read(self.counts):
            return False
        first, second = (metric.values(each.judged(metric.needs)) for each in (self, self.guessed_otherwise))
        return not np.allclose(first, second, equal_nan=True)

    @cached_property
    def clusters(self) -> Clusters | None:
        rows = [each.rows for each in self.with_rows]
        return Clusters(rows, self.shape) if rows and rows[0].cluster is not None else None

    @cached_property
    def classes(self) -> list[tuple[Array, "Sample"]]:
        """Each class against the rest, in stacks: the indices of a stack's classes, and the stack."""
        found = []
        for indices, stack in class_stacks(self.weightings):
            if self.rows is None:
                members = [Sample(self.weightings.of_class(index)) for index in indices.tolist()]
                found.append((indices, Sample(stack, members=members)))
            else:
                found.append((indices, Sample(stack, columns=(self.rows, indices))))
        return found

    def classes_with_design(self) -> Iterator[tuple[Array, "Sample"]]:
        """The same for the classes' own intervals. Clusters and strata need each class's rows."""
        for indices, stack in self.classes:
            if (rows := self.rows) and (rows.cluster is not None or rows.strata is not None):
                for index in indices.tolist():
                    yield np.array([index]), _stack_of(rows.of_class(index), self.counts.options)
            else:
                yield indices, stack


def _stack_of(rows: Rows, options: MetricOptions) -> Sample:
    return next(in_stacks([Sample.of(canonical(rows), options)]))[1]


def in_stacks(samples: Sequence[Sample]) -> Iterator[tuple[Array, Sample]]:
    """Binary samples as a few stacks, so that one call measures many. Each follows its members' indices."""
    for indices, weightings in stacks([sample.weightings for sample in samples]):
        members = [samples[index] for index in indices.tolist()]
        yield indices, Sample(weightings, members, prevalence=members[0].prevalence)


def joined(stacks: Sequence[Sample]) -> Sample:
    """Several stacks as one, with their matrices but not their scores."""
    first = stacks[0]
    if len(stacks) == 1:
        return first
    sums = np.concatenate([stack.cells for stack in stacks], axis=-1)[: len(first.weightings.distinct)]
    matrices = [
        BinaryAccumulator(first.counts.options, Confusion(tp, fp, fn, tn)) for (tn, fp), (fn, tp) in sums
    ]
    members = [member for stack in stacks for member in stack.members]
    return Sample(Weightings(matrices), members, prevalence=first.prevalence)


def added_weights(cells: Array) -> Array:
    """The weight of one more row in each cell, from (weight, squared weight, rows) by truth by prediction.

    It is sum(w^2) / sum(w) over the rows with the same prediction: in an audit sample, a missed positive
    would stand among the unflagged rows and have their weight. The rows of the same class are used instead if
    the class explains more of the variance of log w. On a tie, the larger weight is taken.
    """
    weights, squares, rows = cells
    typical, heaviest = squares.sum((0, 1)) / weights.sum((0, 1)), np.fmax.reduce(squares / weights, (0, 1))
    # Summaries keep no logarithms, so each row counts with the mean weight of its cell.
    sums = np.array([weights, squares, rows, np.where(rows > 0, rows * np.log(weights / rows / typical), 0)])

    def grouped(axis: int) -> tuple[Array, Array]:
        weights, squares, rows, logs = sums.sum(axis, keepdims=True)
        # A few rows seldom include a heavy one, so their weights vary at least as those of all groups do.
        own, variation = squares / weights, squares * rows / weights / weights
        pooled = weights / rows * np.nansum(variation * rows, (0, 1)) / rows.sum((0, 1))
        # An audit's weights are fixed. So a group goes past the heaviest cell only if its own weights vary.
        own = np.maximum(own, np.minimum(pooled, np.maximum(own * variation, heaviest)))
        return np.where(rows > 0, own, typical), np.nansum(logs * logs / rows, (0, 1))

    (by_prediction, of_prediction), (by_class, of_class) = grouped(1), grouped(2)
    lead = (of_class - of_prediction) / rows.sum((0, 1))
    # The weights may follow another threshold's prediction, which can look much like the class. So the class
    # alone is believed only if its cells differ by no more than chance: 3 per degree of freedom is about 95%.
    unexplained = np.nansum(np.square(sums[3]) / rows, (0, 1)) - of_class
    noise = _variation_within(cells, (0, 1)) / rows.sum((0, 1))
    in_doubt = unexplained > 3 * np.maximum((rows > 0).sum((0, 1)) - 2, 0) * noise + 1e-12 * rows.sum((0, 1))
    added: Array = np.maximum(by_prediction * ((lead < 1e-12) | in_doubt), by_class * (lead > -1e-12))
    return added


def _variation_within(groups: Array, axis: int | tuple[int, ...]) -> Array:
    """Roughly the sum of squares of log w within groups, from each one's weight, squared weight and rows."""
    weights, squares, rows = groups
    variation: Array = np.nansum(rows * np.log(rows * squares / weights / weights), axis)
    return variation


def _raise_weights_of_mistakes(added: Array, cells: Array) -> None:
    """A multiclass mistake involves two classes, so it may be as heavy as the rows of the other one.

    Where the weights follow the class, a false positive may be a row of the heaviest other class. Where they
    follow the prediction, a missed row may get the heaviest other prediction.
    """
    by_class, by_prediction = cells[:, 1].sum(1), cells[:, :, 1].sum(1)
    rounding = 1e-12 * (by_class[2] + by_prediction[2]).sum()
    if _variation_within(by_class, -1) < _variation_within(by_prediction, -1) - rounding:
        mistakes, own = added[0, 1], added[1].min(0)
    else:
        mistakes, own = added[1, 0], added[:, 1].min(0)
    second, heaviest = np.sort(np.append(own, 0))[-2:]
    np.maximum(mistakes, np.where(own == heaviest, second, heaviest), out=mistakes)


def _weights_of_strata(rows: Rows) -> Array:
    """sum(w^2) / sum(w) in each stratum that has rows."""
    assert rows.strata is not None
    codes, size = rank_values(rows.strata)
    weights = rows.weigh(rows.repeats)
    heaviest: Array = sum_by(codes, rows.weigh(weights), size) / sum_by(codes, weights, size)
    return heaviest


def heaviest_strata(rows: Rows, predicted: Array, predictions: int) -> Array:
    """By truth by prediction, the weight of a row from the heaviest stratum that could hold one.

    Any stratum could, even one that shows no such row, unless the strata fix the class or the prediction.
    """
    assert rows.strata is not None
    codes, size = rank_values(rows.strata)

    def possible(values: Array, kinds: int) -> Array:
        seen = np.bincount(values * size + codes, minlength=kinds * size).reshape(kinds, size) > 0
        allowed: Array = seen | (np.count_nonzero(seen) > size)
        return allowed

    cells = possible(rows.truth, 2)[:, None] & possible(predicted, predictions)
    heaviest: Array = (cells * _weights_of_strata(rows)).max(-1)
    return heaviest
