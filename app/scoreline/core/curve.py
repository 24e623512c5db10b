"""Which real points of a ranking to show, when there are more than the caller wants."""

import numpy as np

from scoreline.core.arrays import Array, starts_of_runs
from scoreline.core.precision import as_written
from scoreline.core.tallies.confusion import Confusion
from scoreline.core.tallies.ranking import Ranking

# Up to this many scores for each point wanted, all are candidates: `_candidates` would give about as many.
_ALL_UP_TO = 4
# Every point gets at least this importance, so that flat stretches can still fill the number asked for.
_LEAST = 1e-12
# The paths add up to a few units, so these are certain to be kept; and with room for two, the ends win.
_LANDMARK, _END = 1e3, 1e9
# A tilt per point that is far above a float's rounding (1e-16), and far below any real difference.
_TILT = 1e-13
# A point that outweighs the stride could be hit twice. One this near it is taken as certain too, so that
# rounding in the running sum cannot do that either.
_NEARLY = 0.999


def curve_points(ranking: Ranking, max_points: int) -> tuple[Array, Confusion]:
    """Falling thresholds and their matrices. The first threshold is infinite: it flags nothing."""
    scale = ranking.scale
    few = len(scale.positive) + len(scale.negative) <= _ALL_UP_TO * max_points
    scores = scale.merged if few else _candidates(ranking, max_points)
    rising = np.append(scores, scores.dtype.type(np.inf))
    # Searching for rising keys is the faster way.
    thresholds, cells = rising[::-1], ranking.confusion_at(scale.locate(rising)).map(lambda cell: cell[::-1])
    if len(thresholds) <= max_points:
        return as_written(thresholds), cells
    kept = _spread(_importance(cells), max_points)
    return as_written(thresholds.take(kept)), cells.map(lambda cell: cell.take(kept))


def _candidates(ranking: Ranking, points: int) -> Array:
    """More than `points` scores that outline both curves, found without merging the classes."""
    scale, steps, found = ranking.scale, np.arange(points) / (points - 1), []
    sides = (scale.positive, ranking.positives_from), (scale.negative, ranking.negatives_from)
    for (scores, weight_from), (others, _) in zip(sides, sides[::-1], strict=True):
        if not (size := len(scores)):
            continue
        # Evenly over the class, ever closer towards its top, and by weight where scores differ in it.
        places = [steps * (size - 1), size - size ** steps[::2]]
        if weight_from[0] != size:
            places.append(size - weight_from[::-1].searchsorted(steps * weight_from[0]))
        found.append(scores.take(np.concatenate(places).astype(np.intp), mode="clip"))
        # A corner is a score and the one of the other class just above it.
        if len(others):
            found.append(others.take(others.searchsorted(found[-1], "right"), mode="clip"))
    picked = np.concatenate(found)
    picked.sort()
    return picked.compress(starts_of_runs(picked))


def _importance(cells: Confusion) -> Array:
    """How much of the ROC, log-FPR and precision-recall paths each point stands for."""
    tpr, fpr = cells.tp / (cells.tp[-1] or 1), cells.fp / (cells.fp[-1] or 1)
    first_false = int((fpr > 0).argmax())
    log_fpr = np.log(np.maximum(fpr, fpr[first_false] or 1))
    precision = cells.tp[1:] / (cells.tp[1:] + cells.fp[1:])
    # The log axis and precision each count half as much as an axis of the ROC curve, the plot read most.
    path = tpr + fpr + log_fpr / (2 * max(-log_fpr[0], 1))
    moves = path[1:] - path[:-1] + _LEAST
    moves[1:] += np.abs(precision[1:] - precision[:-1]) / 2
    importance = np.empty(len(tpr))
    importance[1:-1] = moves[1:] + moves[:-1]
    # Always worth a point: the best trade-off and where each axis is left; above all, the ends.
    importance[(tpr - fpr).argmax()] = importance[tpr.argmax()] = importance[first_false - 1] = _LANDMARK
    importance[0] = importance[-1] = _END
    return importance


def _spread(importance: Array, points: int) -> Array:
    """Exactly `points` indices: the most important for certain, the others evenly by importance."""
    # Ties must fall the same way on every processor; a tilt does that faster than a stable sort.
    importance *= 1 + np.arange(len(importance)) * _TILT
    rising = importance.argsort()
    ordered = importance.take(rising)
    # A point is certain while it outweighs the stride that the remaining points would be picked at.
    strides = ordered.cumsum()[-points:] / np.arange(1, points + 1)
    (uncertain,) = (ordered[-points:] < strides * _NEARLY).nonzero()
    left = int(uncertain[-1]) + 1 if len(uncertain) else 0
    certain = rising[len(rising) - points + left :]
    importance[certain] = 0
    path = importance.cumsum()
    kept = np.concatenate([certain, path.searchsorted((np.arange(left) + 0.5) / max(left, 1) * path[-1])])
    kept.sort()
    return kept
