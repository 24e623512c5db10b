"""The wrong rows: which class is taken for which, and how confident the model was of each mistake.

In every array of classes, the number of classes stands for none.
"""

from dataclasses import dataclass, replace

import numpy as np

from scoreline.core.arrays import Array, rank_values, starts_of_runs, sum_by
from scoreline.core.precision import as_written
from scoreline.core.rows import Rows, unique_rows


def largest_confusions(rows: Rows, limit: int) -> list[tuple[int, int, int, float]]:
    """The actual and predicted class, the rows, and their proportion of the class, heaviest first."""
    (rows,) = unique_rows([replace(rows, scores=None, confidence=None, row_cost=None, cluster=None)])
    none, weights = 2 if rows.target_type == "binary" else rows.classes, rows.weigh(rows.repeats)
    if rows.target_type == "multilabel":
        owners, actual, predicted = _swapped_labels(rows)
        holders, labels = np.divmod(rows.sets.cells(rows.truth), none)
        support = sum_by(labels, weights[holders], none + 1)
    else:
        owners = _wrong_rows(rows)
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
    columns = actual, predicted, count[top].astype(np.int64), weight[top] / np.maximum(whole, weight[top])
    return list(zip(*(column.tolist() for column in columns), strict=True))


def _wrong_rows(rows: Rows) -> Array:
    """A row that was handed off to a person is no mistake."""
    return np.flatnonzero((rows.truth != rows.predicted) & (rows.predicted == rows.answers))


def _wrong_cells(rows: Rows) -> tuple[Array, Array]:
    """The labels missed and those wrongly given, as rising indices into the flat matrix."""
    actual, predicted = rows.sets.cells(rows.truth), rows.sets.cells(rows.predicted)
    return np.setdiff1d(actual, predicted, True), np.setdiff1d(predicted, actual, True)


def _swapped_labels(rows: Rows) -> tuple[Array, Array, Array]:
    """Each label missed with each wrongly given in the same row: that row, and the two labels."""
    wrong = _wrong_rows(rows)
    (missed_in, missed), (given_in, given) = (
        _or_none(cells, len(wrong), rows.classes) for cells in _wrong_cells(rows.take(wrong))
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


@dataclass(frozen=True)
class Mistakes:
    rows: Array
    # NaN where there is none.
    scores: Array
    # Higher is surer. It is -inf without a score.
    confidence: Array


def surest_mistakes(rows: Rows, threshold: float | None, limit: int) -> Mistakes:
    """The `limit` surest, and all that tie with the last of those, in the order of the rows."""
    wrong = _wrong_rows(rows)
    if rows.scores is None or not len(wrong):
        return Mistakes(wrong, np.full(len(wrong), np.nan), np.full(len(wrong), -np.inf))
    if rows.target_type == "multiclass":
        predicted = rows.predicted[wrong]
        answered = predicted < rows.classes
        scores = np.where(answered, rows.scores[wrong, predicted * answered], np.nan)
        return _surest(Mistakes(wrong, scores, np.where(answered, scores, -np.inf)), limit)
    undecided = _undecided(rows.scores, threshold)
    found = _rated(rows, wrong, rows.scores[wrong], undecided)
    if rows.scores.dtype != np.float64:
        # Rounding decides between 0.1 and 0.9, so those near the top are rated again by their decimals.
        largest = max(float(rows.scores.max()), -float(rows.scores.min()), abs(undecided), 1.0)
        near = _surest(found, limit, slack=2 * float(np.finfo(rows.scores.dtype).eps) * largest).rows
        distinct, places = np.unique(rows.scores[near], return_inverse=True)
        scores = as_written(distinct)[places].reshape(len(near), *rows.scores.shape[1:])
        found = _rated(rows, near, scores, undecided)
    return _surest(found, limit)


def _surest(found: Mistakes, limit: int, slack: float = 0.0) -> Mistakes:
    last = -min(limit, len(found.rows))
    kept = found.confidence >= np.partition(found.confidence, last)[last] - slack
    return Mistakes(found.rows[kept], found.scores[kept], found.confidence[kept])


def _rated(rows: Rows, wrong: Array, scores: Array, undecided: float) -> Mistakes:
    """`scores` are those of the wrong rows."""
    if rows.target_type == "binary":
        return Mistakes(wrong, scores, _confidence(scores, rows.predicted[wrong], undecided))
    return Mistakes(wrong, *_worst_labels(rows, wrong, scores, undecided))


def _undecided(scores: Array, threshold: float | None) -> float:
    """The score that leans neither way: for a probability a half, wherever the threshold is."""
    if scores.min() >= 0 and scores.max() <= 1:
        return 0.5
    return threshold or 0.0


def _confidence(scores: Array, flagged: Array, undecided: float) -> Array:
    leaning = scores.astype(np.float64) - undecided
    return np.where(flagged, leaning, -leaning)


def _worst_labels(rows: Rows, wrong: Array, matrix: Array, undecided: float) -> tuple[Array, Array]:
    """For each of these multilabel rows, the score and the confidence of its surest wrong label."""
    missed, given = _wrong_cells(
        Rows(rows.target_type, rows.truth[wrong], rows.predicted[wrong], sets=rows.sets)
    )
    owners, labels = np.divmod(np.concatenate([missed, given]), rows.classes)
    scores = matrix[owners, labels]
    confidence = _confidence(scores, np.arange(len(scores)) >= len(missed), undecided)
    order = np.lexsort((-confidence, owners))
    worst = order[starts_of_runs(owners[order])]
    return scores[worst], confidence[worst]
