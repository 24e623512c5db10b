"""Scores that came as float32 or float16.

Such a score means the shortest decimal that reads back as it, which is what a CSV file of it would hold.
So float32's 0.7, which is really 0.699999988, reaches a threshold of 0.7.
"""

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


def at_least(scores: Array, threshold: float) -> Array:
    reached: Array = scores >= round_up(np.array([threshold], np.float64), scores)[0]
    return reached
