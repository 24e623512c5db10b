"""The wrong rows, and how sure the model was of each."""

from dataclasses import dataclass

import numpy as np

from scoreline.core.arrays import Array, starts_of_runs
from scoreline.core.diagnosis.confusions import wrong_cells
from scoreline.core.precision import as_written
from scoreline.core.rows import Rows


@dataclass(frozen=True)
class Mistakes:
    rows: Array
    # NaN where there is none.
    scores: Array
    # Higher is surer. It is -inf without a score.
    confidence: Array


def surest_mistakes(rows: Rows, threshold: float | None, limit: int) -> Mistakes:
    """The `limit` surest, and all that tie with the last of those, in the order of the rows."""
    wrong = np.flatnonzero(rows.truth != rows.predicted)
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
    missed, given = wrong_cells(
        Rows(rows.target_type, rows.truth[wrong], rows.predicted[wrong], sets=rows.sets)
    )
    owners, labels = np.divmod(np.concatenate([missed, given]), rows.classes)
    scores = matrix[owners, labels]
    confidence = _confidence(scores, np.arange(len(scores)) >= len(missed), undecided)
    order = np.lexsort((-confidence, owners))
    worst = order[starts_of_runs(owners[order])]
    return scores[worst], confidence[worst]
