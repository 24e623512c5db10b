"""Whether a summary's parts agree with each other, as those of any real batch do."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.progress import checkpoint
from scoreline.core.tallies.binned import ROWS
from scoreline.core.tallies.confusion import Confusion
from scoreline.core.tallies.counted import Counted, Counter
from scoreline.core.tallies.tallier import BinnedTally
from scoreline.data.number_columns import MAX_WEIGHT, MIN_WEIGHT
from scoreline.errors import Loc
from scoreline.operations.summaries.batches import Batch
from scoreline.operations.summaries.damage import Places, agree, at_most, require, whole
from scoreline.operations.summaries.score_checks import check_bins, check_calibration, check_columns

# Classes of all the tallies that are checked together. More would save no time, and take more memory.
_CLASSES_AT_ONCE = 256
# Above any sum of squared weights that real rows reach (1e216), and far enough below overflow to add up.
_LARGEST_SUM = 1e250


@np.errstate(all="ignore")
def check_batches(batches: Sequence[tuple[Loc, Batch]]) -> None:
    for loc, batch in batches:
        labels, binary = batch.labels, batch.task == "binary"
        named = (len(labels) == 2 and labels[1] is not None) if binary else None not in labels
        require(named and len(set(labels)) == len(labels), (*loc, "labels"), "a label is missing or repeated")
    for _, alike in groupby(batches, lambda each: _layout(each[1])):
        _check_alike(list(alike))
    for loc, batch in batches:
        _check_slices_add_up(batch, loc)


def _layout(batch: Batch) -> tuple[object, ...]:
    return batch.classes, batch.weighted, batch.edges, len(batch.total.columns)


def _check_alike(batches: Sequence[tuple[Loc, Batch]]) -> None:
    """Their tallies have arrays of the same shapes, and so are checked together."""
    tallies, locs, first = list[BinnedTally](), list[Loc](), batches[0][1]
    for loc, batch in batches:
        tallies += [batch.total, *batch.slices.values()]
        locs += [(*loc, "total"), *((*loc, "slices", index, "tally") for index in range(len(batch.slices)))]
    for binned, loc in zip(tallies, locs, strict=True):
        alike = loc[-1] == "total" or (
            binned.totals[ROWS] and len(binned.columns) == len(first.total.columns)
        )
        require(alike, loc, "a slice has no rows, or other scores than the whole")
        _check_parts(binned, first.classes, loc)
    step = max(1, _CLASSES_AT_ONCE // max(first.classes, 1))
    for start in range(0, len(tallies), step):
        checkpoint()
        _check_tallies(tallies[start : start + step], first, Places(locs[start : start + step].__getitem__))


def _check_slices_add_up(batch: Batch, loc: Loc) -> None:
    by_column: dict[str, list[Array]] = {}
    for (by, _), binned in batch.slices.items():
        by_column.setdefault(by, []).append(binned.totals)
    for totals in (np.sum(parts, axis=0) for parts in by_column.values()):
        complete = totals[ROWS] == batch.n and agree(totals, batch.total.totals, totals).all()
        require(complete, (*loc, "slices"), "the slices do not add up to the whole")


def _check_parts(binned: BinnedTally, classes: int, loc: Loc) -> None:
    require((binned.outcomes is not None) == binned.HAS_OUTCOMES, (*loc, "outcomes"), "it is of another task")
    scored = bool(binned.columns)
    has_top_k = scored and binned.HAS_TOP_K
    complete = (
        len(binned.columns) in (0, classes)
        and (binned.pooled is not None) == (scored and binned.HAS_POOLED)
        and (binned.top_k is not None) == has_top_k
        and (binned.top_label is None or (has_top_k and all(c.losses is not None for c in binned.columns)))
    )
    require(complete, (*loc, "scores"), "some of the sums over scores are missing, or belong to another task")


def _check_tallies(tallies: Sequence[BinnedTally], batch: Batch, places: Places) -> None:
    cells, totals = (
        _checked_cells(tallies, batch, places.inside("matrix")),
        np.array([t.totals for t in tallies]),
    )
    if outcomes := [t.outcomes for t in tallies if t.outcomes]:
        _check_outcomes(outcomes, cells, totals, batch, places.inside("outcomes"))
    # Tallies by classes by layers by (negatives, positives).
    sides = np.stack([cells.negatives, cells.positives], -1).swapaxes(1, 2)
    if columns := [column for t in tallies for column in t.columns]:
        where = places.listed("scores", [batch.classes] * len(tallies))
        check_columns(columns, sides.reshape(-1, 3, 2), batch.edges, where)
    if pooled := [t.pooled for t in tallies if t.pooled]:
        check_bins(pooled, sides.sum(1), places.inside("pooled"))
    if top_k := [t.top_k for t in tallies if t.top_k is not None]:
        where = places.inside("in_top_k")
        _check_weights(np.stack(top_k, axis=1), batch.weighted, where)
        where.require(agree(np.sum(top_k, axis=-1), totals, totals), "it contradicts `matrix`")
    if tables := {index: t.top_label for index, t in enumerate(tallies) if t.top_label is not None}:
        where = places.chosen(list(tables)).inside("top_label")
        check_calibration(np.array([*tables.values()]), totals[list(tables)], batch.edges, where)


def _join(tables: Sequence[Counted], places: Places) -> tuple[Counted, Array, Places]:
    """The tables end to end, with the table and the place of each row."""
    lengths = [len(table.keys) for table in tables]
    keys, weights = np.concatenate([t.keys for t in tables]), np.concatenate([t.weights for t in tables], -1)
    return Counted(keys, weights), np.arange(len(tables)).repeat(lengths), places.repeated(lengths)


def _checked_cells(tallies: Sequence[BinnedTally], batch: Batch, places: Places) -> Confusion:
    """Tallies by layers by classes."""
    table, owners, rows = _join([t.matrix for t in tallies], places)
    low, high = batch.total.key_range(batch.classes)
    rows.require((table.keys >= low) & (table.keys < high), "a key is out of range")
    _check_weights(table.weights, batch.weighted, rows)
    distinct = Counter(list(table.keys.T))
    weights = np.zeros((len(tallies), len(distinct.keys), 3))
    np.add.at(weights, (owners, distinct.codes), table.weights.T)
    layers = weights.swapaxes(1, 2).reshape(3 * len(tallies), len(distinct.keys))
    cells = batch.total.cells_of(Counted(distinct.keys, layers), batch.classes)
    return cells.map(lambda cell: cell.reshape(len(tallies), 3, batch.classes))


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
        agree(cells.total, totals[..., None], cells.total),
        agree(by_row, by_label, by_label),
    ):
        places.require(holds, "it contradicts `matrix`")


def _check_weights(layers: Array, weighted: bool, places: Places) -> None:
    weight, squares, rows = layers
    places.require(np.abs(layers).max(axis=0) < _LARGEST_SUM, "a sum is too large")
    places.require((rows >= 0) & whole(rows), "a count is negative or not whole")
    if weighted:
        possible = at_most(rows * MIN_WEIGHT, weight) & at_most(weight, rows * MAX_WEIGHT)
        possible &= at_most(squares, weight**2) & at_most(weight**2, squares * rows)
    else:
        possible = (weight == rows) & (squares == rows)
    places.require(possible, "the weights do not fit the counts")
