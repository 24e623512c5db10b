"""A tally in the form that adds up: bounded in size, whatever the number of rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scoreline.core.arrays import Array, rank_rows, sum_by
from scoreline.core.rows import Task
from scoreline.core.tallies.confusion import Confusion
from scoreline.core.tallies.probabilities import Calibration, Losses
from scoreline.core.tallies.score_bins import Bins, bin_budget, bin_rankings, merge_bins
from scoreline.core.tallies.tally import (
    BinaryTally,
    ClassScores,
    Counted,
    Evidence,
    MulticlassTally,
    MultilabelTally,
    Options,
    Scored,
    Tally,
    classes_from_pairs,
    evidence_of,
)

# The layers of every mass here, in the order of an Evidence.
WEIGHT, SQUARES, ROWS = range(3)
# Multiclass: the predicted class of a row with no usable prediction.
UNASSIGNED = -1
MATRIX_KEYS = {"binary": 2, "multiclass": 2, "multilabel": 3}
_CELLS = ((0, 0), (0, 1), (1, 0), (1, 1))


@dataclass(frozen=True)
class ScoreDigest:
    bins: Bins
    # (negatives, positives) by (log, squared, impossible). Only for probabilities.
    losses: Array | None = None
    # Bin by (negatives, positives) by (rows, weight, sum of scores). Only for probabilities.
    calibration: Array | None = None


@dataclass(frozen=True)
class Digest:
    # Keys are (actual, predicted). Multilabel puts the label first.
    matrix: Counted
    # Multilabel: keys are each row's (tp, fp, fn).
    outcomes: Counted | None = None
    # A column for binary, one per class otherwise; none without scores.
    columns: Sequence[ScoreDigest] = ()
    pooled: Bins | None = None
    # Multiclass: layers by (outside, inside), and the calibration of the highest score.
    top_k: Array | None = None
    top_label: Array | None = None

    @property
    def totals(self) -> Array:
        totals: Array = (self.outcomes or self.matrix).mass.sum(-1)
        return totals

    @property
    def auc_error_bound(self) -> float | None:
        binned = [column.bins for column in self.columns] + ([self.pooled] if self.pooled else [])
        return max((bins.auc_error_bound for bins in binned), default=None)


def empty_digest(task: Task) -> Digest:
    def nothing(keys: int) -> Counted:
        return Counted(np.zeros((0, keys), np.intp), np.zeros((3, 0)))

    return Digest(nothing(MATRIX_KEYS[task]), nothing(3) if task == "multilabel" else None)


def digest_of(evidence: Evidence[Any]) -> Digest:
    tally, layers = evidence.tally, (evidence.tally, evidence.squares, evidence.rows)
    if isinstance(tally, BinaryTally):
        mass = np.array([t.cells.in_order for t in layers])
        columns = [_score_digest(evidence, bin_budget(1, evidence.weighted))] if tally.scored else []
        return Digest(_add([Counted(np.array(_CELLS), mass)]), columns=columns)
    if isinstance(tally, MulticlassTally):
        keys = np.where(tally.pairs.keys == tally.size, UNASSIGNED, tally.pairs.keys)
        digest = Digest(
            _add([Counted(keys, np.array([t.pairs.mass for t in layers]))]),
            top_k=None if tally.top_k is None else np.array([t.top_k for t in layers]),
            top_label=_calibration_table(evidence),
        )
    else:
        keys = np.array([[label, *cell] for cell in _CELLS for label in range(tally.size)])
        mass = np.array([np.concatenate(t.classes.in_order) for t in layers])
        outcomes = Counted(tally.outcomes.keys, np.array([t.outcomes.mass for t in layers]))
        digest = Digest(_add([Counted(keys, mass)]), outcomes)
    if tally.scores is None:
        return digest
    budget = bin_budget(tally.size, evidence.weighted)
    columns = [_score_digest(evidence.of_class(index), budget) for index in range(tally.size)]
    pooled = [t.scores.pooled for t in layers[: 1 + evidence.weighted]]
    return replace(digest, columns=columns, pooled=bin_rankings(pooled, bin_budget(1, evidence.weighted)))


def _score_digest(evidence: Evidence[BinaryTally], budget: int) -> ScoreDigest:
    layers = (evidence.tally, evidence.squares)[: 1 + evidence.weighted]
    bins = bin_rankings([tally.ranking for tally in layers], budget)
    if not evidence.tally.has("probabilities"):
        return ScoreDigest(bins)
    losses = evidence.tally.losses
    return ScoreDigest(
        bins, np.stack([losses.log, losses.squared, losses.impossible], -1), _calibration_table(evidence)
    )


def _calibration_table(evidence: Evidence[Any]) -> Array | None:
    by_weight, by_rows = evidence.tally.calibration, evidence.rows.calibration
    return None if by_weight is None else np.stack([by_rows.mass, by_weight.mass, by_weight.score], -1)


def _add(tables: Sequence[Counted]) -> Counted:
    """Sums the mass of equal keys, sorts them, and drops those without rows."""
    keys, mass = np.concatenate([t.keys for t in tables]), np.concatenate([t.mass for t in tables], axis=-1)
    keys, mass = keys[mass[ROWS] > 0], mass[:, mass[ROWS] > 0]
    ranks, examples = rank_rows(keys.T, len(keys))
    return Counted(keys[examples], sum_by(ranks, mass, len(examples)).astype(np.float64))


def relabel(digest: Digest, task: Task, new_index: Array, classes: int) -> Digest:
    """Moves class i to new_index[i], out of that many classes."""
    keys = digest.matrix.keys.copy()
    of_classes = slice(2 if task == "multiclass" else 1)
    keys[:, of_classes] = np.append(new_index, UNASSIGNED)[keys[:, of_classes]]
    columns = [digest.columns[index] for index in np.argsort(new_index)] if digest.columns else []
    mass = digest.matrix.mass
    if task == "multilabel":
        # Rows of a batch that never names a label are all its true negatives.
        unnamed = np.setdiff1d(np.arange(classes), new_index)
        keys = np.vstack([keys, np.outer(unnamed, [1, 0, 0])])
        mass = np.hstack([mass, np.outer(digest.totals, np.ones(len(unnamed)))])
    return replace(digest, matrix=Counted(keys, mass), columns=columns)


def merge_digests(digests: Sequence[Digest], weighted: bool) -> Digest:
    def total(parts: Sequence[Array | None]) -> Array | None:
        """A sum exists only if every part has it: one score outside [0, 1] spoils them all."""
        present = [part for part in parts if part is not None]
        return np.sum(present, axis=0) if len(present) == len(parts) else None

    def bins(parts: Sequence[Bins], rankings: int) -> Bins:
        # Without weights, each row's squared weight is its weight.
        alike = [replace(p, mass=np.broadcast_to(p.mass, (1 + weighted, *p.mass.shape[1:]))) for p in parts]
        return merge_bins(alike, bin_budget(rankings, weighted))

    outcomes, pooled = [d.outcomes for d in digests if d.outcomes], [d.pooled for d in digests if d.pooled]
    columns = [
        ScoreDigest(
            bins([part.bins for part in parts], len(digests[0].columns)),
            total([part.losses for part in parts]),
            total([part.calibration for part in parts]),
        )
        for parts in zip(*(digest.columns for digest in digests), strict=True)
    ]
    return Digest(
        _add([digest.matrix for digest in digests]),
        _add(outcomes) if outcomes else None,
        columns,
        bins(pooled, 1) if pooled else None,
        total([digest.top_k for digest in digests]),
        total([digest.top_label for digest in digests]),
    )


def cells_of(digest: Digest, task: Task, classes: int) -> Confusion:
    """Layers by classes. Binary has one class, the positive."""
    keys, mass = digest.matrix.keys, digest.matrix.mass
    if task == "multiclass":
        return classes_from_pairs(_pairs(digest, classes), classes)
    label = keys[:, 0] if task == "multilabel" else 0
    cells = sum_by(4 * label + 2 * keys[:, -2] + keys[:, -1], mass, 4 * classes).astype(np.float64)
    tn, fp, fn, tp = (cells[:, cell::4] for cell in range(4))
    return Confusion(tp, fp, fn, tn)


def _pairs(digest: Digest, classes: int) -> Counted:
    return Counted(
        np.where(digest.matrix.keys == UNASSIGNED, classes, digest.matrix.keys), digest.matrix.mass
    )


def evidence_from(
    digest: Digest, task: Task, classes: int, options: Options, weighted: bool
) -> Evidence[Tally]:
    all_cells = cells_of(digest, task, classes)

    def tally(layer: int) -> Tally:
        cells = all_cells.map(lambda cell: cell[layer])
        columns = [_scored(column, layer) for column in digest.columns]
        if task == "binary":
            return BinaryTally(options, cells.map(lambda cell: cell[0]), columns[0] if columns else None)
        scores = ClassScores(columns, digest.pooled.ranking(layer == SQUARES)) if digest.pooled else None
        if digest.outcomes is not None:
            return MultilabelTally(
                options, cells, scores, Counted(digest.outcomes.keys, digest.outcomes.mass[layer])
            )
        pairs = Counted(_pairs(digest, classes).keys, digest.matrix.mass[layer])
        top_k = None if digest.top_k is None else digest.top_k[layer]
        calibration = _calibration(digest.top_label, layer)
        return MulticlassTally(options, cells, scores, pairs, top_k, calibration is not None, calibration)

    return evidence_of([tally(layer) for layer in ((WEIGHT, SQUARES, ROWS) if weighted else (WEIGHT,))])


def _scored(column: ScoreDigest, layer: int) -> Scored:
    # Only what is read of each layer is kept: rankings by weight and squares, calibration by weight and rows.
    losses = None if column.losses is None else Losses(*column.losses.T)
    return Scored(column.bins.ranking(layer == SQUARES), losses, _calibration(column.calibration, layer))


def _calibration(table: Array | None, layer: int) -> Calibration | None:
    return None if table is None else Calibration(table[..., 0 if layer == ROWS else 1], table[..., 2])
