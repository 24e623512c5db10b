"""Comparing scores with a threshold, and writing both as decimals.

A float32 or float16 score means the shortest decimal that reads back as it, which is what a CSV file of it
would hold. So float32's 0.7, which is really 0.699999988, reaches a threshold of 0.7.
"""

import math
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

import numpy as np

from scoreline.core.arrays import Array


def as_written(scores: Array) -> Array:
    """The float64 of each score's decimal. It goes through text, so keep it for the few that are shown."""
    return scores if scores.dtype == np.float64 else scores.astype(str).astype(np.float64)


def round_up(limits: Array, like: Array) -> Array:
    """For each limit, the lowest score of that array's type that reaches it."""
    if limits.dtype == like.dtype:
        return limits
    with np.errstate(over="ignore"):
        nearest = limits.astype(like.dtype)
        return np.where(as_written(nearest) < limits, np.nextafter(nearest, np.inf), nearest)


def round_down(limits: Array, like: Array) -> Array:
    """For each limit, the highest score of that array's type that does not pass it."""
    return limits if limits.dtype == like.dtype else -round_up(-limits, like)


def at_least(scores: Array, threshold: float | Sequence[float]) -> Array:
    """Several thresholds apply to the columns of a matrix."""
    reached: Array = scores >= round_up(np.array(threshold, np.float64, ndmin=1), scores)
    return reached


def shortest_threshold(threshold: float, scores: Array) -> float:
    """The number with the fewest digits that flags the same scores; of two such, the nearer one.

    The numbers that flag the same scores form a range around `threshold`. So if any of a given length is
    in that range, `threshold` rounded down or up to that length is too.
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
