"""Populations whose rare, costly mistakes most batches lack. The usual intervals mislead a gate on them."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from scoreline.core.rows import Rows

_SIZE = 400_000


class HardCase(NamedTuple):
    limit: str
    metric: str
    rows: int
    population: Callable[[np.random.Generator], Rows]


def _confident_misses(random: np.random.Generator) -> Rows:
    truth, misled = random.random(_SIZE) < 0.5, random.random(_SIZE) < 0.005
    scores = expit(4 * (random.normal(size=_SIZE) + 4 * ((truth ^ misled) - 0.5)))
    return Rows("binary", truth, scores >= 0.5, scores)


def _negatives_first(random: np.random.Generator) -> Rows:
    truth = random.random(_SIZE) < 0.1
    scores = random.normal(size=_SIZE) + 3 * truth + 10 * (~truth & (random.random(_SIZE) < 0.007))
    return Rows("binary", truth, scores >= 1.5, scores)


def _positives(recall: float, random: np.random.Generator) -> Rows:
    return Rows("binary", np.ones(_SIZE, np.bool_), random.random(_SIZE) < recall)


def _rare_class(random: np.random.Generator) -> Rows:
    truth = random.choice(3, _SIZE, p=[0.01, 0.495, 0.495])
    shift = (random.random(_SIZE) < 0.005) * random.integers(1, 3, _SIZE)
    return Rows("multiclass", truth, (truth + shift) % 3, classes=3)


HARD_CASES = {
    "150 rows, 0.5% confident misses": HardCase("max", "log_loss", 150, _confident_misses),
    "200 rows, 0.7% of negatives on top": HardCase("min", "average_precision", 200, _negatives_first),
    "0.99 on 100 positives": HardCase("min", "recall", 100, partial(_positives, 0.99)),
    "0.999 on 170 positives": HardCase("min", "recall", 170, partial(_positives, 0.999)),
    "4,000 rows, a class of 1%": HardCase("min", "f1_macro", 4000, _rare_class),
}
