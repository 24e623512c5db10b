"""The sums of `probabilities` for many short rankings at once, where each NumPy call outweighs its work."""

from collections.abc import Sequence

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.precision import round_down
from scoreline.core.tallies.probabilities import Calibration, Losses, LossSquares, ProbabilitySums
from scoreline.core.tallies.ranking import Ranking

# Up to this many distinct scores, a ranking alone loses at most 30 microseconds this way, and one in a stack
# gains about 90.
FEW_SCORES = 400


@np.errstate(divide="ignore")
def sum_few(rankings: Sequence[Ranking], edges: Array) -> ProbabilitySums:
    """A stack. Each member is summed score by score, so no bit of it depends on the others."""
    sides = [side for ranking in rankings for side in (ranking.scale.negative, ranking.scale.positive)]
    own_type = np.concatenate(sides)
    scores = own_type.astype(np.float64, copy=False)
    weights = np.concatenate([side for r in rankings for side in (r.negatives, r.positives)])
    owners = np.arange(len(sides)).repeat([len(side) for side in sides])
    members, positive = np.divmod(owners, 2)

    def total(codes: Array, values: Array, *shape: int) -> Array:
        size = len(sides) * (shape[0] if shape else 1)
        return np.bincount(codes, values, size).reshape(len(rankings), *shape, 2)

    if_positive, if_negative = -np.log(scores), -np.log1p(-scores)
    log, squared = np.where(positive, if_positive, if_negative), np.square(positive - scores)
    impossible = np.isinf(log)
    log[impossible] = 0
    terms = log, squared, impossible, np.square(log), np.square(squared)
    *losses, log_squares, squared_squares = (total(owners, weights * term) for term in terms)

    worse, largest = np.maximum(if_positive, if_negative), np.zeros(len(rankings))
    worse[np.isinf(worse)] = 0
    np.maximum.at(largest, members, worse)

    bins = len(edges) - 1
    codes = 2 * (members * bins + round_down(edges[1:], own_type).searchsorted(own_type)) + positive
    return ProbabilitySums(
        Losses(*losses),
        LossSquares(log_squares, squared_squares, Losses(*losses), largest),
        Calibration(total(codes, weights, bins), total(codes, weights * scores, bins)),
    )
