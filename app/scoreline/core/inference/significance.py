"""Tail probabilities, and the tests built on them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.tallies.tally import MultilabelTally, Tally, WeightedTallies

# From here on the normal curve matches the binomial to about eight digits.
_NORMAL_FROM = 10**8


@lru_cache(maxsize=64)
def z_for(level: float) -> float:
    """How many standard errors a two-sided interval reaches."""
    return -NormalDist().inv_cdf((1 - level) / 2)


def normal_tail(z: float) -> float:
    return math.erfc(z / math.sqrt(2)) / 2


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


@dataclass(frozen=True)
class BaselineTest:
    # The most common class, or label set.
    index: int
    p_value: float


def against_baseline(tallies: WeightedTallies[Tally]) -> BaselineTest | None:
    """One-sided McNemar test of the model against always answering with the most common truth."""
    by_weight = _hits_and_misses(tallies.tally)
    if by_weight is None or not tallies.n:
        return None
    hits, misses = by_weight
    sizes = hits + misses
    # Of equally large classes, the worst-predicted one is the hardest to beat: names play no part.
    largest = sizes >= sizes.max() * (1 - (1e-12 if tallies.weighted else 0))
    index = int(np.where(largest, misses, -1).argmax())

    def disagreements(tally: Tally) -> tuple[float, float]:
        counts = _hits_and_misses(tally)
        assert counts is not None
        return float(counts[0][:index].sum() + counts[0][index + 1 :].sum()), float(counts[1][index])

    if not tallies.weights_differ:
        wins, losses = disagreements(tallies.rows)
        return BaselineTest(index, sign_test(int(wins), int(losses)))
    (wins, losses), variance = disagreements(tallies.tally), sum(disagreements(tallies.squares))
    return BaselineTest(index, normal_tail((wins - losses) / math.sqrt(variance)) if variance else 1.0)


def _hits_and_misses(tally: Tally) -> tuple[Array, Array] | None:
    return tally.label_sets if isinstance(tally, MultilabelTally) else (tally.classes.tp, tally.classes.fn)
