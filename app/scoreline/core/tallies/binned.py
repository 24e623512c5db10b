"""A tally in the form that adds up: bounded in size, whatever the number of rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scoreline.core.arrays import Array, rank_rows, sum_by
from scoreline.core.rows import Task
from scoreline.core.tallies.confusion import Confusion
from scoreline.core.tallies.probabilities import Calibration, Losses
from scoreline.core.tallies.score_bins import ScoreBins, bin_budget, bin_rankings, merge_bins
from scoreline.core.tallies.tally import (
    BinaryTally,
    ClassScores,
    Counted,
    MetricOptions,
    MulticlassTally,
    MultilabelTally,
    Scored,
    Tally,
    WeightedTallies,
    classes_from_pairs,
    weighted_tallies,
)

# The layers of every weight here, in the order of WeightedTallies.
WEIGHT, SQUARES, ROWS = range(3)
# Multiclass: the predicted class of a row with no usable prediction.
UNASSIGNED = -1
MATRIX_KEYS = {"binary": 2, "multiclass": 2, "multilabel": 3}
_CELLS = ((0, 0), (0, 1), (1, 0), (1, 1))


@dataclass(frozen=True)
class BinnedScores:
    bins: ScoreBins
    # (negatives, positives) by (log, squared, impossible). Only for probabilities.
    losses: Array | None = None
    # Bin by (negatives, positives) by (rows, weight, sum of scores). Only for probabilities.
    calibration: Array | None = None


@dataclass(frozen=True)
class BinnedTally:
    # Keys are (actual, predicted). Multilabel puts the label first.
    matrix: Counted
    # Multilabel: keys are each row's (tp, fp, fn).
    outcomes: Counted | None = None
    # A column for binary, one per class otherwise; none without scores.
    columns: Sequence[BinnedScores] = ()
    pooled: ScoreBins | None = None
    # Multiclass: layers by (outside, inside), and the calibration of the highest score.
    top_k: Array | None = None
    top_label: Array | None = None

    @property
    def totals(self) -> Array:
        totals: Array = (self.outcomes or self.matrix).weights.sum(-1)
        return totals

    @property
    def auc_error_bound(self) -> float | None:
        score_bins = [column.bins for column in self.columns] + ([self.pooled] if self.pooled else [])
        return max((bins.auc_error_bound for bins in score_bins), default=None)


def empty_binned(task: Task) -> BinnedTally:
    def nothing(keys: int) -> Counted:
        return Counted(np.zeros((0, keys), np.intp), np.zeros((3, 0)))

    return BinnedTally(nothing(MATRIX_KEYS[task]), nothing(3) if task == "multilabel" else None)


def bin_tallies(tallies: WeightedTallies[Any]) -> BinnedTally:
    tally, layers = tallies.tally, (tallies.tally, tallies.squares, tallies.rows)
    if isinstance(tally, BinaryTally):
        weights = np.array([t.cells.in_order for t in layers])
        columns = [_bin_scores(tallies, bin_budget(1, tallies.weighted))] if tally.scored else []
        return BinnedTally(_add([Counted(np.array(_CELLS), weights)]), columns=columns)
    if isinstance(tally, MulticlassTally):
        keys = np.where(tally.pairs.keys == tally.size, UNASSIGNED, tally.pairs.keys)
        binned = BinnedTally(
            _add([Counted(keys, np.array([t.pairs.weights for t in layers]))]),
            top_k=None if tally.top_k is None else np.array([t.top_k for t in layers]),
            top_label=_calibration_table(tallies),
        )
    else:
        keys = np.array([[label, *cell] for cell in _CELLS for label in range(tally.size)])
        weights = np.array([np.concatenate(t.classes.in_order) for t in layers])
        outcomes = Counted(tally.outcomes.keys, np.array([t.outcomes.weights for t in layers]))
        binned = BinnedTally(_add([Counted(keys, weights)]), outcomes)
    if tally.scores is None:
        return binned
    budget = bin_budget(tally.size, tallies.weighted)
    columns = [_bin_scores(tallies.of_class(index), budget) for index in range(tally.size)]
    pooled = [t.scores.pooled for t in layers[: 1 + tallies.weighted]]
    return replace(binned, columns=columns, pooled=bin_rankings(pooled, bin_budget(1, tallies.weighted)))


def _bin_scores(tallies: WeightedTallies[BinaryTally], budget: int) -> BinnedScores:
    layers = (tallies.tally, tallies.squares)[: 1 + tallies.weighted]
    bins = bin_rankings([tally.ranking for tally in layers], budget)
    if not tallies.tally.has("probabilities"):
        return BinnedScores(bins)
    losses = tallies.tally.losses
    return BinnedScores(
        bins, np.stack([losses.log, losses.squared, losses.impossible], -1), _calibration_table(tallies)
    )


def _calibration_table(tallies: WeightedTallies[Any]) -> Array | None:
    by_weight, by_rows = tallies.tally.calibration, tallies.rows.calibration
    return None if by_weight is None else np.stack([by_rows.weights, by_weight.weights, by_weight.score], -1)


def _add(tables: Sequence[Counted]) -> Counted:
    """Sums the weight of equal keys, sorts them, and drops those without rows."""
    keys, weights = (
        np.concatenate([t.keys for t in tables]),
        np.concatenate([t.weights for t in tables], axis=-1),
    )
    keys, weights = keys[weights[ROWS] > 0], weights[:, weights[ROWS] > 0]
    ranks, examples = rank_rows(keys.T, len(keys))
    return Counted(keys[examples], sum_by(ranks, weights, len(examples)).astype(np.float64))


def relabel(binned: BinnedTally, task: Task, new_index: Array, classes: int) -> BinnedTally:
    """Moves class i to new_index[i], out of that many classes."""
    keys = binned.matrix.keys.copy()
    of_classes = slice(2 if task == "multiclass" else 1)
    keys[:, of_classes] = np.append(new_index, UNASSIGNED)[keys[:, of_classes]]
    columns = [binned.columns[index] for index in np.argsort(new_index)] if binned.columns else []
    weights = binned.matrix.weights
    if task == "multilabel":
        # Rows of a batch that never names a label are all its true negatives.
        unnamed = np.setdiff1d(np.arange(classes), new_index)
        keys = np.vstack([keys, np.outer(unnamed, [1, 0, 0])])
        weights = np.hstack([weights, np.outer(binned.totals, np.ones(len(unnamed)))])
    return replace(binned, matrix=Counted(keys, weights), columns=columns)


def merge_binned(tallies: Sequence[BinnedTally], weighted: bool) -> BinnedTally:
    def total(parts: Sequence[Array | None]) -> Array | None:
        """A sum exists only if every part has it: one score outside [0, 1] spoils them all."""
        present = [part for part in parts if part is not None]
        return np.sum(present, axis=0) if len(present) == len(parts) else None

    def bins(parts: Sequence[ScoreBins], rankings: int) -> ScoreBins:
        # Without weights, each row's squared weight is its weight.
        alike = [
            replace(p, weights=np.broadcast_to(p.weights, (1 + weighted, *p.weights.shape[1:])))
            for p in parts
        ]
        return merge_bins(alike, bin_budget(rankings, weighted))

    outcomes, pooled = [d.outcomes for d in tallies if d.outcomes], [d.pooled for d in tallies if d.pooled]
    columns = [
        BinnedScores(
            bins([part.bins for part in parts], len(tallies[0].columns)),
            total([part.losses for part in parts]),
            total([part.calibration for part in parts]),
        )
        for parts in zip(*(binned.columns for binned in tallies), strict=True)
    ]
    return BinnedTally(
        _add([binned.matrix for binned in tallies]),
        _add(outcomes) if outcomes else None,
        columns,
        bins(pooled, 1) if pooled else None,
        total([binned.top_k for binned in tallies]),
        total([binned.top_label for binned in tallies]),
    )


def cells_of(binned: BinnedTally, task: Task, classes: int) -> Confusion:
    """Layers by classes. Binary has one class, the positive."""
    keys, weights = binned.matrix.keys, binned.matrix.weights
    if task == "multiclass":
        return classes_from_pairs(_pairs(binned, classes), classes)
    label = keys[:, 0] if task == "multilabel" else 0
    cells = sum_by(4 * label + 2 * keys[:, -2] + keys[:, -1], weights, 4 * classes).astype(np.float64)
    tn, fp, fn, tp = (cells[:, cell::4] for cell in range(4))
    return Confusion(tp, fp, fn, tn)


def _pairs(binned: BinnedTally, classes: int) -> Counted:
    return Counted(
        np.where(binned.matrix.keys == UNASSIGNED, classes, binned.matrix.keys), binned.matrix.weights
    )


def tallies_from(
    binned: BinnedTally, task: Task, classes: int, options: MetricOptions, weighted: bool
) -> WeightedTallies[Tally]:
    all_cells = cells_of(binned, task, classes)

    def tally(layer: int) -> Tally:
        cells = all_cells.map(lambda cell: cell[layer])
        columns = [_scored(column, layer) for column in binned.columns]
        if task == "binary":
            return BinaryTally(options, cells.map(lambda cell: cell[0]), columns[0] if columns else None)
        scores = ClassScores(columns, binned.pooled.ranking(layer == SQUARES)) if binned.pooled else None
        if binned.outcomes is not None:
            return MultilabelTally(
                options, cells, scores, Counted(binned.outcomes.keys, binned.outcomes.weights[layer])
            )
        pairs = Counted(_pairs(binned, classes).keys, binned.matrix.weights[layer])
        top_k = None if binned.top_k is None else binned.top_k[layer]
        calibration = _calibration(binned.top_label, layer)
        return MulticlassTally(options, cells, scores, pairs, top_k, calibration is not None, calibration)

    return weighted_tallies([tally(layer) for layer in ((WEIGHT, SQUARES, ROWS) if weighted else (WEIGHT,))])


def _scored(column: BinnedScores, layer: int) -> Scored:
    # Only what is read of each layer is kept: rankings by weight and squares, calibration by weight and rows.
    losses = None if column.losses is None else Losses(*column.losses.T)
    return Scored(column.bins.ranking(layer == SQUARES), losses, _calibration(column.calibration, layer))


def _calibration(table: Array | None, layer: int) -> Calibration | None:
    return None if table is None else Calibration(table[..., 0 if layer == ROWS else 1], table[..., 2])
