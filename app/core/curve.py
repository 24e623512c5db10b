"""Which real points of a ranking to show, when there are more than the caller wants."""

import numpy as np

from app.core.arrays import Array
from app.core.confusion import Confusion
from app.core.ranking import Ranking


def curve_points(ranking: Ranking, max_points: int) -> tuple[Array, Confusion]:
    """Falling thresholds and their matrices. The first threshold is infinite: it flags nothing."""
    scale = ranking.scale
    few = len(scale.positive) + len(scale.negative) <= 8 * max_points
    thresholds = np.append(scale.merged if few else _candidates(ranking, max_points), np.inf)[::-1]
    cells = ranking.confusion_at(scale.locate(thresholds))
    if len(thresholds) <= max_points:
        return thresholds, cells
    kept = _spread(_importance(cells), max_points)
    return thresholds[kept], cells.map(lambda cell: cell[kept])


def _candidates(ranking: Ranking, points: int) -> Array:
    """A few times `points` scores that outline both curves, found without merging the classes."""
    scale, found = ranking.scale, []
    for scores, mass_from in (
        (scale.positive, ranking.positives_from),
        (scale.negative, ranking.negatives_from),
    ):
        if size := len(scores):
            evenly = np.linspace(0, size - 1, points).astype(np.intp)
            near_top = size - np.geomspace(1, size, points // 2 + 1).astype(np.intp)
            by_mass = size - np.searchsorted(mass_from[::-1], np.linspace(0, mass_from[0], points))
            found.append(scores.take(np.concatenate([evenly, near_top, by_mass]), mode="clip"))
    # A corner is a score and the one just above it, which is often of the other class.
    picked = np.concatenate(found)
    for scores in filter(len, (scale.positive, scale.negative)):
        found.append(scores.take(np.searchsorted(scores, picked, side="right"), mode="clip"))
    return np.unique(np.concatenate(found))


def _importance(cells: Confusion) -> Array:
    """How much of the ROC, precision-recall and log-FPR paths each point stands for."""
    tpr, fpr = cells.tp / (cells.tp[-1] or 1), cells.fp / (cells.fp[-1] or 1)
    precision = cells.tp[1:] / cells.predicted_positives[1:]
    log_fpr = np.log(np.maximum(fpr, fpr.min(where=fpr > 0, initial=1)))
    moves = np.diff(tpr) + np.diff(fpr) + np.diff(log_fpr) / (2 * max(-log_fpr[0], 1)) + 1e-12
    moves[1:] += np.abs(np.diff(precision)) / 2
    importance: Array = np.append(moves, 0) + np.append(0, moves)
    # Always worth a point: the ends, then the best trade-off and where each axis is left.
    importance[[np.argmax(tpr - fpr), np.argmax(tpr), np.count_nonzero(fpr == 0) - 1]] = 1e3
    importance[[0, -1]] = 1e9
    return importance


def _spread(importance: Array, points: int) -> Array:
    """Exactly `points` indices: the most important for certain, the others evenly by importance."""
    order = np.argsort(-importance, kind="stable")
    rest = np.cumsum(importance[order][::-1])[::-1][:points]
    room = np.arange(points, 0, -1)
    certain = int(np.argmin(np.append(importance[order[:points]] * room >= rest * 0.999, False)))
    others = np.sort(order[certain:])
    path = np.cumsum(importance[others])
    marks = (np.arange(points - certain) + 0.5) / max(points - certain, 1) * path[-1]
    return np.union1d(order[:certain], others[np.searchsorted(path, marks)])
