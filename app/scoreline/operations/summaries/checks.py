"""Whether a summary's parts agree with each other, as those of any real batch do."""

from typing import Any

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.tallies.binned import (
    ROWS,
    SQUARES,
    WEIGHT,
    BinnedScores,
)
from scoreline.core.tallies.score_bins import ScoreBins
from scoreline.core.tallies.tallier import BinnedTally
from scoreline.data.number_columns import MAX_WEIGHT, MIN_WEIGHT
from scoreline.errors import InputError, Loc
from scoreline.operations.summaries.batches import Batch

# Far above the rounding in any sum, and above that of stores that keep 15 digits.
_SLACK = 1e-8
# -ln of the smallest float.
_WORST_LOG_LOSS = 745


def require(holds: Any, loc: Loc, problem: str) -> None:
    if not holds:
        message = (
            f"This summary is damaged: {problem}. Give it as it was returned, or summarise the rows again."
        )
        raise InputError(loc, message, "summary_invalid")


def _agree(found: Any, expected: Any, scale: Any) -> bool:
    return bool((np.abs(found - expected) <= _SLACK * np.abs(scale)).all())


def _at_most(part: Any, whole: Any) -> bool:
    return bool(((part >= 0) & (part <= whole * (1 + _SLACK))).all())


def check_batch(batch: Batch, loc: Loc) -> None:
    labels, binary = batch.labels, batch.task == "binary"
    named = (len(labels) == 2 and labels[1] is not None) if binary else None not in labels
    require(named and len(set(labels)) == len(labels), (*loc, "labels"), "a label is missing or repeated")
    with np.errstate(all="ignore"):
        _check_tally(batch.total, batch, (*loc, "total"))
        sums: dict[str, Array] = {}
        for index, ((by, _), binned) in enumerate(batch.slices.items()):
            where = (*loc, "slices", index, "tally")
            alike = binned.totals[ROWS] and len(binned.columns) == len(batch.total.columns)
            require(alike, where, "a slice has no rows, or other scores than the whole")
            _check_tally(binned, batch, where)
            sums[by] = sums.get(by, 0) + binned.totals
    for totals in sums.values():
        complete = totals[ROWS] == batch.n and _agree(totals, batch.total.totals, totals)
        require(complete, (*loc, "slices"), "the slices do not add up to the whole")


def _check_tally(binned: BinnedTally, batch: Batch, loc: Loc) -> None:
    classes, keys = batch.classes, binned.matrix.keys
    require((binned.outcomes is not None) == binned.HAS_OUTCOMES, (*loc, "outcomes"), "it is of another task")
    low, high = binned.key_range(classes)
    require(((keys >= low) & (keys < high)).all(), (*loc, "matrix"), "a key is out of range")
    _check_weights(binned.matrix.weights, batch.weighted, (*loc, "matrix"))
    cells, totals = binned.cells_of(binned.matrix, classes), binned.totals
    if binned.outcomes is not None:
        outcomes, where = binned.outcomes, (*loc, "outcomes")
        _check_weights(outcomes.weights, batch.weighted, where)
        require(
            (outcomes.keys >= 0).all() and (outcomes.keys.sum(1) <= classes).all(),
            where,
            "a key is out of range",
        )
        by_label = np.stack([cells.tp.sum(-1), cells.fp.sum(-1), cells.fn.sum(-1)], -1)
        fits = (cells.total[ROWS] == totals[ROWS]).all() and _agree(cells.total, totals[:, None], cells.total)
        require(
            fits and _agree(outcomes.weights @ outcomes.keys, by_label, by_label),
            where,
            "it contradicts `matrix`",
        )

    scored, ranks_classes = bool(binned.columns), bool(binned.columns) and binned.HAS_TOP_K
    complete = (
        len(binned.columns) in (0, classes)
        and (binned.pooled is not None) == (scored and binned.HAS_POOLED)
        and (binned.top_k is not None) == ranks_classes
        and (
            binned.top_label is None or (ranks_classes and all(c.losses is not None for c in binned.columns))
        )
    )
    require(complete, (*loc, "scores"), "some of the sums over scores are missing, or belong to another task")
    # Layers by classes by (negatives, positives).
    sides = np.stack([cells.negatives, cells.positives], -1)
    for index, column in enumerate(binned.columns):
        _check_column(column, sides[:, index], batch, (*loc, "scores", index))
    if binned.pooled is not None:
        _check_bins(binned.pooled, sides.sum(1), (*loc, "pooled"))
    if binned.top_k is not None:
        _check_weights(binned.top_k, batch.weighted, (*loc, "in_top_k"))
        require(_agree(binned.top_k.sum(-1), totals, totals), (*loc, "in_top_k"), "it contradicts `matrix`")
    if binned.top_label is not None:
        _check_calibration(binned.top_label, totals, batch, (*loc, "top_label"), axes=(0, 1))


def _check_weights(weights: Array, weighted: bool, loc: Loc) -> None:
    weight, squares, rows = weights[WEIGHT], weights[SQUARES], weights[ROWS]
    require(((rows >= 0) & (rows % 1 == 0)).all(), loc, "a count is negative or not whole")
    if weighted:
        possible = _at_most(rows * MIN_WEIGHT, weight) and _at_most(weight, rows * MAX_WEIGHT)
        possible = possible and _at_most(squares, weight**2) and _at_most(weight**2, squares * rows)
    else:
        possible = bool((weights == rows).all())
    require(possible, loc, "the weights do not fit the counts")


def _check_bins(bins: ScoreBins, sides: Array, loc: Loc) -> None:
    weights, weighted = bins.weights, len(bins.weights) > 1
    require((bins.scores[1:] > bins.scores[:-1]).all(), loc, "the bins are out of order")
    possible = _at_most(weights[-1], weights[0] ** 2) if weighted else (weights % 1 == 0).all()
    require(
        possible and (weights >= 0).all() and weights[0].any(axis=0).all(),
        loc,
        "a bin's weight is impossible",
    )
    expected = sides[: len(weights)]
    # Counts must match exactly.
    scale = expected * weighted
    matches = (
        _agree(weights.sum(-1), expected, scale) and (weights[0].any(axis=-1) == (sides[ROWS] > 0)).all()
    )
    require(matches, loc, "the ranking holds other rows than `matrix`")


def _check_column(column: BinnedScores, sides: Array, batch: Batch, loc: Loc) -> None:
    _check_bins(column.bins, sides, (*loc, "ranking"))
    probabilities = bool(column.bins.scores[0] >= 0 and column.bins.scores[-1] <= 1)
    complete = (column.losses is not None) == (column.calibration is not None) == probabilities
    require(complete, loc, "`losses` and `calibration` do not fit the range of the scores")
    if column.losses is not None and column.calibration is not None:
        ceilings = column.bins.weights[WEIGHT].sum(-1)[:, None] * [_WORST_LOG_LOSS, 1, 1]
        require(_at_most(column.losses, ceilings), (*loc, "losses"), "a loss is impossible for these rows")
        _check_calibration(column.calibration, sides, batch, (*loc, "calibration"), axes=(0,))


def _check_calibration(table: Array, expected: Array, batch: Batch, loc: Loc, axes: tuple[int, ...]) -> None:
    rows, weight, score = np.moveaxis(table, -1, 0)
    edges = np.array(batch.edges)[:, None]
    counted = ((rows >= 0) & (rows % 1 == 0) & ((rows > 0) == (weight > 0))).all() and (weight >= 0).all()
    matches = (rows.sum(axes) == expected[ROWS]).all() and _agree(
        weight.sum(axes), expected[WEIGHT], weight.sum()
    )
    require(counted and matches, loc, "the bins hold other rows than `matrix`")
    inside = _at_most(score, weight * edges[1:]) and _at_most(weight * edges[:-1], score)
    require(inside, loc, "a bin's mean score lies outside it")
