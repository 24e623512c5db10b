"""A tally in the form that adds up: bounded in size, whatever the number of rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.caching import cached_property
from scoreline.core.progress import checkpoint
from scoreline.core.tallies.confusion import Confusion
from scoreline.core.tallies.counted import Counted, Counter
from scoreline.core.tallies.probabilities import Calibration, Losses, ProbabilitySums, calibrate, sum_losses
from scoreline.core.tallies.ranking import Ranking
from scoreline.core.tallies.score_bins import ScoreBins, bin_budget, bin_rankings, merge_bins
from scoreline.core.tallies.scored import Scored

# The layers of every weight here, in the order of WeightedTallies.
WEIGHT, SQUARES, ROWS = range(3)


@dataclass(frozen=True)
class BinnedScores:
    bins: ScoreBins
    # (negatives, positives) by (log, squared, impossible). Only for probabilities.
    losses: Array | None = None
    # Bin by (negatives, positives) by (rows, weight, sum of scores). Only for probabilities.
    calibration: Array | None = None

    @staticmethod
    def of(layers: Sequence[Ranking], edges: Array, rankings: int) -> "BinnedScores":
        """One of that many `rankings`, from its layers: all three, or the only one."""
        bins = bin_rankings(layers[:ROWS], bin_budget(rankings, weighted=len(layers) > 1))
        if not layers[WEIGHT].scale.holds_probabilities:
            return BinnedScores(bins)
        losses, _ = sum_losses(layers[WEIGHT])
        table = np.stack([losses.log, losses.squared, losses.impossible], -1)
        return BinnedScores(bins, table, calibration_table(layers, edges))

    @staticmethod
    def merge(parts: Sequence["BinnedScores"], rankings: int, weighted: bool) -> "BinnedScores":
        checkpoint()
        return BinnedScores(
            merge_bins([part.bins for part in parts], bin_budget(rankings, weighted), weighted),
            _sum([part.losses for part in parts]),
            _sum([part.calibration for part in parts]),
        )

    def scored(self, layer: int) -> Scored:
        # Only what is read is stored: rankings by weight and squares, calibration by weight and rows.
        checkpoint()
        ranking, sums = self.bins.ranking(layer == SQUARES), None
        if self.losses is not None:
            _, squares = sum_losses(ranking)
            sums = ProbabilitySums(Losses(*self.losses.T), squares, calibration_of(self.calibration, layer))
        return Scored(ranking, sums, lambda: ranking)


def calibration_table(layers: Sequence[Ranking], edges: Array) -> Array:
    by_weight = calibrate(layers[WEIGHT], edges)
    by_rows = calibrate(layers[ROWS], edges) if len(layers) > 1 else by_weight
    return np.stack([by_rows.weights, by_weight.weights, by_weight.score], -1)


def calibration_of(table: Array | None, layer: int) -> Calibration | None:
    return None if table is None else Calibration(table[..., 0 if layer == ROWS else 1], table[..., 2])


@dataclass(frozen=True)
class BaseBinned:
    """The parts of a stored tally. Each task has a subclass, which knows what the keys mean."""

    # How many numbers make a key of `matrix`, and which of the optional parts the task has.
    KEYS: ClassVar[int] = 2
    HAS_OUTCOMES: ClassVar[bool] = False
    HAS_POOLED: ClassVar[bool] = True
    HAS_TOP_K: ClassVar[bool] = False

    matrix: Counted
    # Multilabel: keys are each row's (tp, fp, fn).
    outcomes: Counted | None = None
    # A column for binary, one per class otherwise; none without scores.
    columns: Sequence[BinnedScores] = ()
    pooled: ScoreBins | None = None
    # Multiclass: layers by (outside, inside), and the calibration of the highest score.
    top_k: Array | None = None
    top_label: Array | None = None

    @classmethod
    def empty(cls) -> Self:
        def nothing(keys: int) -> Counted:
            return Counted(np.zeros((0, keys), np.intp), np.zeros((3, 0)))

        return cls(nothing(cls.KEYS), nothing(3) if cls.HAS_OUTCOMES else None)

    @staticmethod
    def key_range(classes: int) -> tuple[list[int], list[int]]:
        """The lowest key of `matrix`, and one above the highest."""
        raise NotImplementedError

    @staticmethod
    def cells_of(matrix: Counted, classes: int) -> Confusion:
        """Layers by classes. Binary has one class, the positive."""
        raise NotImplementedError

    def relabel(self, new_index: Array, classes: int) -> Self:
        """Moves class i to new_index[i], out of that many classes."""
        return replace(self, columns=[self.columns[i] for i in np.argsort(new_index)] if self.columns else [])

    @cached_property
    def totals(self) -> Array:
        totals: Array = (self.outcomes or self.matrix).weights.sum(-1)
        return totals

    @property
    def auc_error_bound(self) -> float | None:
        score_bins = [column.bins for column in self.columns] + ([self.pooled] if self.pooled else [])
        return max((bins.auc_error_bound for bins in score_bins), default=None)

    def merge(self, others: Sequence["BaseBinned"], weighted: bool) -> Self:
        checkpoint()
        tallies: list[BaseBinned] = [self, *others]
        rankings = len(self.columns)
        outcomes, pooled = (
            [t.outcomes for t in tallies if t.outcomes],
            [t.pooled for t in tallies if t.pooled],
        )
        columns = [
            BinnedScores.merge(parts, rankings, weighted)
            for parts in zip(*(tally.columns for tally in tallies), strict=True)
        ]
        return type(self)(
            add_tables([tally.matrix for tally in tallies]),
            add_tables(outcomes) if outcomes else None,
            columns,
            merge_bins(pooled, bin_budget(1, weighted), weighted) if pooled else None,
            _sum([tally.top_k for tally in tallies]),
            _sum([tally.top_label for tally in tallies]),
        )


def _sum(parts: Sequence[Array | None]) -> Array | None:
    """A sum exists only if every part has it: one score outside [0, 1] spoils them all."""
    present = [part for part in parts if part is not None]
    return np.sum(present, axis=0) if len(present) == len(parts) else None


def three_layers(layers: Sequence[Array]) -> Array:
    """Without weights, the one layer stands for all three."""
    return np.array(layers if len(layers) == 3 else [layers[0]] * 3)


def stored_layers(weighted: bool) -> Sequence[int]:
    return (WEIGHT, SQUARES, ROWS) if weighted else (WEIGHT,)


def add_tables(tables: Sequence[Counted]) -> Counted:
    """Sums the weight of equal keys, sorts them, and drops those without rows."""
    keys = np.concatenate([table.keys for table in tables])
    weights = np.concatenate([table.weights for table in tables], axis=-1)
    filled = weights[ROWS] > 0
    counted = Counter(list(keys[filled].T)).count(weights[:, filled])
    return Counted(counted.keys, counted.weights.astype(np.float64))
