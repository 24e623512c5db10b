"""What is taken for what. In every array of classes, the number of classes stands for none."""

from dataclasses import dataclass, replace

import numpy as np

from scoreline.core.arrays import Array, rank_values, sum_by
from scoreline.core.rows import Rows, unique_rows


@dataclass(frozen=True)
class Confusions:
    """The heaviest first."""

    actual: Array
    predicted: Array
    rows: Array
    share: Array


def largest_confusions(rows: Rows, limit: int) -> Confusions:
    (rows,) = unique_rows([replace(rows, scores=None, cluster=None)])
    none, weights = 2 if rows.target_type == "binary" else rows.classes, rows.weigh(rows.repeats)
    if rows.target_type == "multilabel":
        owners, actual, predicted = _swapped_labels(rows)
        holders, labels = np.divmod(rows.sets.cells(rows.truth), none)
        support = sum_by(labels, weights[holders], none + 1)
    else:
        owners = np.flatnonzero(rows.truth != rows.predicted)
        actual, predicted = rows.truth[owners].astype(np.intp), rows.predicted[owners].astype(np.intp)
        support = sum_by(rows.truth, weights, none + 1)
    keys = actual * (none + 1) + predicted
    places, size = rank_values(keys)
    pairs = np.empty(size, np.intp)
    pairs[places] = keys
    weight, count = sum_by(places, weights[owners], size), sum_by(places, rows.repeats[owners], size)
    top = np.argsort(-weight, kind="stable")[:limit]
    actual, predicted = np.divmod(pairs[top], none + 1)
    whole = np.where(actual == none, weights.sum() - support[predicted], support[actual])
    return Confusions(
        actual, predicted, count[top].astype(np.int64), weight[top] / np.maximum(whole, weight[top])
    )


def wrong_cells(rows: Rows) -> tuple[Array, Array]:
    """The labels missed and those wrongly given, as rising indices into the flat matrix."""
    actual, predicted = rows.sets.cells(rows.truth), rows.sets.cells(rows.predicted)
    return np.setdiff1d(actual, predicted, True), np.setdiff1d(predicted, actual, True)


def _swapped_labels(rows: Rows) -> tuple[Array, Array, Array]:
    """Each label missed with each wrongly given in the same row: that row, and the two labels."""
    wrong = np.flatnonzero(rows.truth != rows.predicted)
    (missed_in, missed), (given_in, given) = (
        _or_none(cells, len(wrong), rows.classes) for cells in wrong_cells(rows.take(wrong))
    )
    lengths = np.bincount(given_in)
    partners = lengths[missed_in]
    starts = (lengths.cumsum() - lengths)[missed_in] - (partners.cumsum() - partners)
    places = np.arange(partners.sum()) + starts.repeat(partners)
    return wrong[missed_in.repeat(partners)], missed.repeat(partners), given[places]


def _or_none(cells: Array, rows: int, labels: int) -> tuple[Array, Array]:
    """The row and the label of each cell, by row, with one entry of no label for a row that has no cell."""
    owners, found = np.divmod(cells, labels)
    empty = np.flatnonzero(np.bincount(owners, minlength=rows) == 0)
    places = owners.searchsorted(empty)
    return np.insert(owners, places, empty), np.insert(found, places, labels)
