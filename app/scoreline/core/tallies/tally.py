"""Tallies: all that the metrics need to know of a batch. Their arrays may have leading axes."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, Literal, TypeVar

import numpy as np

from scoreline.core.arrays import Array, dot, sum_by
from scoreline.core.tallies.confusion import Confusion
from scoreline.core.tallies.probabilities import Calibration, Losses
from scoreline.core.tallies.ranking import Ranking

Needs = Literal["matrix", "ranking", "probabilities"]


@dataclass(frozen=True)
class MetricOptions:
    """The caller's parameters of metrics."""

    beta: float = 1.0
    cost_fp: float = 1.0
    cost_fn: float = 1.0
    max_fpr: float = 0.1
    top_k: int = 2
    edges: Array = field(default_factory=lambda: np.arange(11) / 10)


@dataclass(frozen=True)
class Counted:
    """The distinct rows of a table of whole numbers, and the weight of each."""

    keys: Array
    weights: Array


@dataclass(frozen=True)
class Scored:
    """What one column of scores adds to a tally. Only probabilities have losses and calibration."""

    ranking: Ranking
    losses: Losses | None = None
    calibration: Calibration | None = None


@dataclass(frozen=True)
class BinaryTally:
    options: MetricOptions
    cells: Confusion
    scored: Scored | None = None

    def has(self, needs: Needs) -> bool:
        if needs == "matrix":
            return True
        return self.scored is not None and (needs == "ranking" or self.scored.losses is not None)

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
    def ranking(self) -> Ranking:
        assert self.scored is not None
        return self.scored.ranking

    @property
    def losses(self) -> Losses:
        assert self.scored is not None and self.scored.losses is not None
        return self.scored.losses

    @property
    def calibration(self) -> Calibration | None:
        return self.scored.calibration if self.scored else None

    def at_prevalence(self, prevalence: float | None, needs: Needs = "matrix") -> "BinaryTally":
        """The tally with its classes reweighted to that share of positives."""
        if prevalence is None:
            return self
        cells, scored = self.cells, None
        with np.errstate(all="ignore"):
            up, down = prevalence / cells.positives, (1 - prevalence) / cells.negatives
            if self.scored and needs != "matrix":
                losses = self.losses.scaled(np.stack([down, up], -1)) if self.scored.losses else None
                scored = Scored(self.ranking.scaled(up, down), losses)
            cells = Confusion(cells.tp * up, cells.fp * down, cells.fn * up, cells.tn * down)
        return BinaryTally(self.options, cells, scored)


@dataclass(frozen=True)
class ClassScores:
    """What a matrix of scores adds to a tally."""

    columns: list[Scored]
    pooled: Ranking


@dataclass(frozen=True)
class ClassesTally:
    """What multiclass and multilabel tallies share: each class against the rest, on the last axis."""

    options: MetricOptions
    classes: Confusion
    scores: ClassScores | None
    # Several averages and the class rows all read the same metrics of each class.
    per_class: dict[str, Array] = field(default_factory=dict, init=False, repr=False)

    def has(self, needs: Needs) -> bool:
        return needs == "matrix" or (needs == "ranking" and self.scores is not None)

    @property
    def size(self) -> int:
        return int(self.classes.tp.shape[-1])

    def of_class(self, index: int) -> BinaryTally:
        cells = self.classes.map(lambda cell: cell.T[index])
        return BinaryTally(self.options, cells, self.scores.columns[index] if self.scores else None)

    @cached_property
    def pooled(self) -> BinaryTally:
        """Every (row, class) decision as one binary problem."""
        cells = self.classes.map(lambda cell: cell.sum(-1))
        return BinaryTally(self.options, cells, Scored(self.scores.pooled) if self.scores else None)


@dataclass(frozen=True)
class MulticlassTally(ClassesTally):
    # Keys are (actual, predicted); predicted is `size` for no usable prediction.
    pairs: Counted
    # Weight outside and inside the top k.
    top_k: Array | None = None
    probabilities: bool = False
    # Of the highest score, against whether its class was the true one.
    calibration: Calibration | None = None
    # Each class ranked against the others, all at equal weight. Summaries cannot keep these.
    balanced: list[Ranking] | None = None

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

    @cached_property
    def losses(self) -> Losses:
        """Logs count the true class alone; squared errors count every class."""
        columns = [self.of_class(index).losses for index in range(self.size)]
        return Losses(
            np.sum([losses.log[..., 1:] for losses in columns], axis=0),
            np.sum([losses.squared for losses in columns], axis=0),
            np.sum([losses.impossible[..., 1:] for losses in columns], axis=0),
        )


@dataclass(frozen=True)
class MultilabelTally(ClassesTally):
    # Keys are each row's (tp, fp, fn).
    outcomes: Counted
    # Per true label set, the weight predicted exactly and the rest. Summaries cannot keep these.
    label_sets: tuple[Array, Array] | None = None
    label_set_members: Array | None = None

    @property
    def total(self) -> Array:
        weights: Array = self.outcomes.weights.sum(-1)
        return weights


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


Tally = BinaryTally | MulticlassTally | MultilabelTally
T_co = TypeVar("T_co", bound=Tally, covariant=True)


@dataclass(frozen=True)
class WeightedTallies(Generic[T_co]):
    """A batch tallied three ways: by weight, by squared weight and by rows. Intervals need all three.

    Without weights they are one object.
    """

    tally: T_co
    squares: T_co
    rows: T_co

    @property
    def weighted(self) -> bool:
        return self.rows is not self.tally

    @property
    def n(self) -> int:
        return int(self.rows.total)

    @cached_property
    def weights_differ(self) -> bool:
        # Kish's effective size reaches the row count only when all weights are equal.
        return self.weighted and bool(self.tally.total**2 < self.squares.total * self.n * (1 - 1e-9))

    def of_class(self, index: int) -> "WeightedTallies[BinaryTally]":
        layers = (self.tally, self.squares, self.rows) if self.weighted else (self.tally,)
        return weighted_tallies(
            [layer.of_class(index) for layer in layers if isinstance(layer, ClassesTally)]
        )


def weighted_tallies(layers: list[T_co]) -> WeightedTallies[T_co]:
    """From the tallies by weight, squared weight and rows, or from the only one."""
    return WeightedTallies(*layers) if len(layers) == 3 else WeightedTallies(layers[0], layers[0], layers[0])
