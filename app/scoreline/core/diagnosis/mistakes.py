"""The wrong rows, and how sure the model was of each."""

from dataclasses import dataclass

import numpy as np

from scoreline.core.arrays import Array, starts_of_runs
from scoreline.core.diagnosis.confusions import wrong_cells
from scoreline.core.rows import Rows


@dataclass(frozen=True)
class Mistakes:
    rows: Array
    # In the scores' own type; NaN where there is none.
    scores: Array
    # Higher is surer. It is -inf without a score.
    confidence: Array


def surest_mistakes(rows: Rows, threshold: float | None, limit: int) -> Mistakes:
    """The `limit` surest, and all that tie with the last of those, in the order of the rows."""
    wrong = np.flatnonzero(rows.truth != rows.predicted)
    if rows.scores is None or not len(wrong):
        return Mistakes(wrong, np.full(len(wrong), np.nan), np.full(len(wrong), -np.inf))
    predicted = rows.predicted[wrong]
    if rows.task == "multiclass":
        answered = predicted < rows.classes
        scores = np.where(answered, rows.scores[wrong, predicted * answered], np.nan)
        confidence = np.where(answered, scores, -np.inf)
    elif rows.task == "binary":
        scores = rows.scores[wrong]
        confidence = _confidence(scores, predicted, _undecided(rows.scores, threshold))
    else:
        scores, confidence = _worst_labels(rows, wrong, _undecided(rows.scores, threshold))
    kept = confidence >= np.partition(confidence, -min(limit, len(wrong)))[-min(limit, len(wrong))]
    return Mistakes(wrong[kept], scores[kept], confidence[kept])


def _undecided(scores: Array, threshold: float | None) -> float:
    """The score that leans neither way: for a probability a half, wherever the threshold is."""
    if scores.min() >= 0 and scores.max() <= 1:
        return 0.5
    return threshold or 0.0


def _confidence(scores: Array, flagged: Array, undecided: float) -> Array:
    leaning = scores.astype(np.float64) - undecided
    return np.where(flagged, leaning, -leaning)


def _worst_labels(rows: Rows, wrong: Array, undecided: float) -> tuple[Array, Array]:
    """For each of these multilabel rows, the score and the confidence of its surest wrong label."""
    missed, given = wrong_cells(Rows(rows.task, rows.truth[wrong], rows.predicted[wrong], sets=rows.sets))
    owners, labels = np.divmod(np.concatenate([missed, given]), rows.classes)
    scores = rows.given_scores[wrong[owners], labels]
    confidence = _confidence(scores, np.arange(len(scores)) >= len(missed), undecided)
    order = np.lexsort((-confidence, owners))
    worst = order[starts_of_runs(owners[order])]
    return scores[worst], confidence[worst]
