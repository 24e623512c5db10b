"""A threshold short enough to read out, which loses no row to rounding."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.precision import at_least


def shortest_threshold(threshold: float, scores: Array) -> float:
    """The number with the fewest digits that flags the same scores; of two such, the nearer one.

    The numbers that cut alike form a range around `threshold`. So if any of a given length is in that
    range, `threshold` rounded down or up to that length is too.
    """
    written = Decimal(repr(float(threshold)))
    length = len("".join(map(str, written.as_tuple().digits)).strip("0"))
    if length <= 1:
        return threshold

    def flagged(cut: float) -> int:
        return int(np.count_nonzero(at_least(scores, cut)))

    wanted = flagged(threshold)
    for digits in range(1, length):
        both = (float(Context(digits, way).plus(written)) for way in (ROUND_FLOOR, ROUND_CEILING))
        for cut in sorted(both, key=lambda cut: abs(cut - threshold)):
            if math.isfinite(cut) and flagged(cut) == wanted:
                return cut
    return threshold
