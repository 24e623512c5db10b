"""Tail probabilities, and the tests built on them."""

import math
from collections.abc import Sequence
from functools import lru_cache
from statistics import NormalDist

import numpy as np

# From here on the normal curve matches the binomial to about eight digits.
_NORMAL_FROM = 10**8


@lru_cache(maxsize=64)
def z_for(level: float) -> float:
    """How many standard errors a two-sided interval reaches."""
    return -NormalDist().inv_cdf((1 - level) / 2)


def normal_tail(z: float) -> float:
    return math.erfc(z / math.sqrt(2)) / 2


@lru_cache(maxsize=4096)
def sign_test(wins: int, losses: int) -> float:
    """The chance of at least `wins` heads in wins + losses tosses of a fair coin."""
    tosses = wins + losses
    if wins == 0:
        return 1.0
    if wins <= losses:
        return 1 - sign_test(losses + 1, wins - 1)
    if tosses > _NORMAL_FROM:
        return normal_tail((wins - losses - 1) / math.sqrt(tosses))
    # Terms relative to the middle one need no factorials. They stop mattering 10 standard deviations past
    # `wins`, and vanish 40 past the middle.
    middle = (tosses + 1) // 2
    heads = np.arange(
        middle, min(tosses, wins + 5 * math.isqrt(tosses) + 20, middle + 20 * math.isqrt(tosses) + 20)
    )
    terms = np.concatenate([[1.0], ((tosses - heads) / (heads + 1)).cumprod()])
    return float(terms[wins - middle :].sum() / (2 * terms.sum() - (tosses % 2 == 0)))


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return [min(1.0, float(value)) for value in adjusted]
