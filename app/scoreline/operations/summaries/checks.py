"""Refusing a damaged summary: its parts must agree with each other, as those of any real batch do.

A merge may hold thousands of small slices, so each check runs on many at once and names the first to fail.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from scoreline.core.accumulators import Stored
from scoreline.core.accumulators.counts import ROWS, WEIGHT, Confusion, Counted, Counter
from scoreline.core.accumulators.score_bins import BinnedScores, ScoreBins
from scoreline.core.arrays import Array
from scoreline.data.number_columns import MAX_WEIGHT, MIN_WEIGHT
from scoreline.errors import InputError, Loc
from scoreline.operations.summaries.batches import Batch

# Far above the rounding in any sum, and above that of stores that keep 15 digits.
_SLACK = 1e-8
# How many classes, over all totals and slices, are checked together. More would only take more memory.
_CLASSES_AT_ONCE = 256
# Above any sum of squared weights that real rows reach (1e216), and far enough below overflow to add up.
_LARGEST_SUM = 1e250
# -ln of the smallest float.
_WORST_LOG_LOSS = 745


def damaged(problem: str) -> str:
    return f"This summary is damaged: {problem}. Give it as it was returned, or summarise the rows again."


def require(holds: bool | np.bool_, loc: Loc, problem: str) -> None:
    if not holds:
        raise InputError(loc, damaged(problem), "summary_invalid")


@dataclass(frozen=True)
class Places:
    """Where in the summary each entry along the first axis of an array came from."""

    of: Callable[[int], Loc]

    def require(self, holds: Array, problem: str) -> None:
        if not holds.all():
            require(False, self.of(int(np.argwhere(~holds)[0, 0])), problem)

    def inside(self, field: str) -> "Places":
        return Places(lambda index: (*self.of(index), field))

    def chosen(self, indices: Sequence[int]) -> "Places":
        return Places(lambda index: self.of(indices[index]))

    def repeated(self, lengths: Sequence[int]) -> "Places":
        """For tables of these lengths, laid end to end."""
        return Places(lambda index: self.of(int(np.cumsum(lengths).searchsorted(index, "right"))))

    def listed(self, field: str, lengths: Sequence[int]) -> "Places":
        """For the elements of each one's list `field`, of these lengths, laid end to end."""

        def of(index: int) -> Loc:
            owner = int(np.cumsum(lengths).searchsorted(index, "right"))
            return (*self.of(owner), field, index - sum(lengths[:owner]))

        return Places(of)


@np.errstate(all="ignore")
def check_batches(batches: Sequence[tuple[Loc, Batch]]) -> None:
    for loc, batch in batches:
        labels = batch.labels
        named = None not in labels if batch.kind.HAS_CLASSES else len(labels) == 2 and labels[1] is not None
        require(named and len(set(labels)) == len(labels), (*loc, "labels"), "a label is missing or repeated")
    for _, alike in groupby(batches, lambda each: _layout(each[1])):
        _check_alike(list(alike))
    for loc, batch in batches:
        _check_slices_add_up(batch, loc)


def _layout(batch: Batch) -> tuple[object, ...]:
    return batch.classes, batch.weighted, batch.edges, len(batch.total.columns)


def _check_alike(batches: Sequence[tuple[Loc, Batch]]) -> None:
    """The totals and slices of these batches have arrays of the same shapes, and so are checked together."""
    parts, locs, first = list[Stored](), list[Loc](), batches[0][1]
    for loc, batch in batches:
        parts += [batch.total, *batch.slices.values()]
        locs += [(*loc, "total"), *((*loc, "slices", index, "tally") for index in range(len(batch.slices)))]
    for stored, loc in zip(parts, locs, strict=True):
        alike = loc[-1] == "total" or (
            stored.totals[ROWS] and len(stored.columns) == len(first.total.columns)
        )
        require(alike, loc, "a slice has no rows, or other scores than the whole")
        _check_parts(stored, first, loc)
    step = max(1, _CLASSES_AT_ONCE // max(first.classes, 1))
    for start in range(0, len(parts), step):
        _check_sums(parts[start : start + step], first, Places(locs[start : start + step].__getitem__))


def _check_slices_add_up(batch: Batch, loc: Loc) -> None:
    by_column: dict[str, list[Array]] = {}
    for (by, _), stored in batch.slices.items():
        by_column.setdefault(by, []).append(stored.totals)
    for totals in (np.sum(parts, axis=0) for parts in by_column.values()):
        complete = totals[ROWS] == batch.n and _agree(totals, batch.total.totals, totals).all()
        require(complete, (*loc, "slices"), "the slices do not add up to the whole")


def _check_parts(stored: Stored, batch: Batch, loc: Loc) -> None:
    kind = batch.kind
    require(bool(stored.outcomes) == ("outcomes" in kind.TABLES), (*loc, "outcomes"), "it is of another task")
    given = {"columns": stored.columns or None, "pooled": stored.pooled, "top_k": stored.top_k}
    found = {name for name, part in given.items() if part is not None}
    complete = found in (set(), set(kind.SCORE_PARTS)) and len(stored.columns) in (0, batch.classes)
    if stored.top_label is not None:
        complete &= "top_label" in kind.OPTIONAL_PARTS
        complete &= all(column.losses is not None for column in stored.columns)
    require(complete, (*loc, "scores"), "some of the sums over scores are missing, or belong to another task")


def _check_sums(parts: Sequence[Stored], batch: Batch, places: Places) -> None:
    cells, totals = (
        _checked_cells(parts, batch, places.inside("matrix")),
        np.array([t.totals for t in parts]),
    )
    if outcomes := [t.outcomes for t in parts if t.outcomes]:
        _check_outcomes(outcomes, cells, totals, batch, places.inside("outcomes"))
    # Parts by classes by the three sums by (negatives, positives).
    sides = np.stack([cells.negatives, cells.positives], -1).swapaxes(1, 2)
    if columns := [column for t in parts for column in t.columns]:
        where = places.listed("scores", [batch.classes] * len(parts))
        _check_columns(columns, sides.reshape(-1, 3, 2), batch.edges, where)
    if pooled := [t.pooled for t in parts if t.pooled]:
        _check_bins(pooled, sides.sum(1), places.inside("pooled"))
    if top_k := [t.top_k for t in parts if t.top_k is not None]:
        where = places.inside("in_top_k")
        _check_weights(np.stack(top_k, axis=1), batch.weighted, where)
        where.require(_agree(np.sum(top_k, axis=-1), totals, totals), "it contradicts `matrix`")
    if tables := {index: t.top_label for index, t in enumerate(parts) if t.top_label is not None}:
        where = places.chosen(list(tables)).inside("top_label")
        _check_calibration(np.array([*tables.values()]), totals[list(tables)], batch.edges, where)


def _join(tables: Sequence[Counted], places: Places) -> tuple[Counted, Array, Places]:
    """The tables end to end, with the table and the place of each row."""
    lengths = [len(table.keys) for table in tables]
    keys, weights = np.concatenate([t.keys for t in tables]), np.concatenate([t.weights for t in tables], -1)
    return Counted(keys, weights), np.arange(len(tables)).repeat(lengths), places.repeated(lengths)


def _checked_cells(parts: Sequence[Stored], batch: Batch, places: Places) -> Confusion:
    """Parts by the three sums by classes."""
    table, owners, rows = _join([t.matrix for t in parts], places)
    low, high = batch.kind.key_range(batch.classes)
    rows.require((table.keys >= low) & (table.keys < high), "a key is out of range")
    _check_weights(table.weights, batch.weighted, rows)
    distinct = Counter(list(table.keys.T))
    weights = np.zeros((len(parts), len(distinct.keys), 3))
    np.add.at(weights, (owners, distinct.codes), table.weights.T)
    sums = weights.swapaxes(1, 2).reshape(3 * len(parts), len(distinct.keys))
    cells = batch.kind.cells_of(Counted(distinct.keys, sums), batch.classes)
    return cells.map(lambda cell: cell.reshape(len(parts), 3, batch.classes))


def _check_outcomes(
    tables: Sequence[Counted], cells: Confusion, totals: Array, batch: Batch, places: Places
) -> None:
    table, _, rows = _join(tables, places)
    _check_weights(table.weights, batch.weighted, rows)
    rows.require(
        (table.keys >= 0) & (table.keys.sum(1, keepdims=True) <= batch.classes), "a key is out of range"
    )
    by_label = np.stack([cells.tp.sum(-1), cells.fp.sum(-1), cells.fn.sum(-1)], -1)
    by_row = np.array([each.weights @ each.keys for each in tables])
    counted = cells.total[:, ROWS] == totals[:, ROWS, None]
    for holds in (
        counted,
        _agree(cells.total, totals[..., None], cells.total),
        _agree(by_row, by_label, by_label),
    ):
        places.require(holds, "it contradicts `matrix`")


def _check_weights(sums: Array, weighted: bool, places: Places) -> None:
    weight, squares, rows = sums
    places.require(np.abs(sums).max(axis=0) < _LARGEST_SUM, "a sum is too large")
    places.require((rows >= 0) & _whole(rows), "a count is negative or not whole")
    if weighted:
        possible = _at_most(rows * MIN_WEIGHT, weight) & _at_most(weight, rows * MAX_WEIGHT)
        possible &= _at_most(squares, weight**2) & _at_most(weight**2, squares * rows)
    else:
        possible = (weight == rows) & (squares == rows)
    places.require(possible, "the weights do not fit the counts")


def _check_bins(rankings: Sequence[ScoreBins], sides: Array, places: Places) -> Array:
    """`sides` are rankings by the three sums by (negatives, positives). Returns the bins' totals alike."""
    lengths = [len(bins.scores) for bins in rankings]
    starts, each_bin = np.cumsum(lengths) - lengths, places.repeated(lengths)
    scores = np.concatenate([bins.scores for bins in rankings])
    weights = np.concatenate([bins.weights for bins in rankings], axis=-1)
    finite = np.isfinite(scores) & np.isfinite(weights).all(axis=(0, 1))
    each_bin.inside("data").require(finite, "a number is not finite")
    rising = np.append(True, scores[1:] > scores[:-1])
    rising[starts] = True
    each_bin.require(rising, "the bins are out of order")
    weighted = len(weights) > 1
    possible = _at_most(weights[-1], weights[0] ** 2) if weighted else _whole(weights[0])
    possible = (possible & (weights >= 0)).all(axis=(0, 1)) & weights[0].any(axis=0)
    each_bin.require(possible, "a bin's weight is impossible")
    totals, expected = np.moveaxis(np.add.reduceat(weights, starts, axis=-1), -1, 0), sides[:, : len(weights)]
    # Counts must match exactly.
    matches = _agree(totals, expected, expected) if weighted else totals == expected
    matches &= ((totals[:, WEIGHT] > 0) == (sides[:, ROWS] > 0))[:, None]
    places.require(matches, "the ranking holds other rows than `matrix`")
    return totals


def _check_columns(columns: Sequence[BinnedScores], sides: Array, edges: list[float], places: Places) -> None:
    totals = _check_bins([column.bins for column in columns], sides, places.inside("ranking"))
    complete = [
        (c.losses is not None)
        == (c.calibration is not None)
        == (c.bins.scores[0] >= 0 and c.bins.scores[-1] <= 1)
        for c in columns
    ]
    places.require(np.array(complete), "`losses` and `calibration` do not fit the range of the scores")
    if summed := [index for index, column in enumerate(columns) if column.losses is not None]:
        places = places.chosen(summed)
        losses = np.array([columns[index].losses for index in summed])
        ceilings = totals[summed, WEIGHT, :, None] * [_WORST_LOG_LOSS, 1, 1]
        places.inside("losses").require(_at_most(losses, ceilings), "a loss is impossible for these rows")
        tables = np.array([columns[index].calibration for index in summed])
        _check_calibration(tables, sides[summed], edges, places.inside("calibration"))


def _check_calibration(tables: Array, expected: Array, edges: list[float], places: Places) -> None:
    """`expected` is tables by the three sums, and by (negatives, positives) where each side is known."""
    rows, weight, score = np.moveaxis(tables, -1, 0)
    axes = (1,) if expected.ndim == 3 else (1, 2)
    counted = (rows >= 0) & _whole(rows) & ((rows > 0) == (weight > 0)) & (weight >= 0)
    weighed = _agree(weight.sum(axes).T, expected[:, WEIGHT].T, weight.sum((1, 2))).T
    for holds in counted, rows.sum(axes) == expected[:, ROWS], weighed:
        places.require(holds, "the bins hold other rows than `matrix`")
    bounds = np.array(edges)[:, None]
    inside = _at_most(score, weight * bounds[1:]) & _at_most(weight * bounds[:-1], score)
    places.require(inside, "a bin's mean score lies outside it")


def _agree(found: Array, expected: Array, scale: Array) -> Array:
    close: Array = np.abs(found - expected) <= _SLACK * np.abs(scale)
    return close


def _at_most(part: Array, whole: Array) -> Array:
    within: Array = (part >= 0) & (part <= whole * (1 + _SLACK))
    return within


def _whole(values: Array) -> Array:
    is_whole: Array = values == np.floor(values)
    return is_whole
