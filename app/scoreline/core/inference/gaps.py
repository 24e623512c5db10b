"""The widest gap in a metric between any two slices, with an interval that allows for picking them.

Each pair's interval joins its slices' margins by their squares (Zou and Donner's MOVER). The gap's upper end
is the highest of the pairs'. It needs no correction: it is too low only if that of the truly widest pair is.
The lower end is the highest too, so its level is shared among the pairs.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scoreline.core.arrays import Array, row_blocks
from scoreline.core.inference.estimands import Estimand
from scoreline.core.inference.estimates import Estimate, estimates_at
from scoreline.core.inference.intervals import Interval
from scoreline.core.metrics import Metric
from scoreline.core.progress import tracked
from scoreline.core.rows import Rows

# Any nearer to 1, and a level is lost to rounding.
LEAST_RISK = 1e-15


@dataclass(frozen=True)
class Gap:
    slices: Sequence[Estimate]
    value: float | None = None
    undefined: str | None = None
    interval: Interval | None = None
    # The two slices that differ most clearly, the higher first; and their difference over its lower margin.
    pair: tuple[int, int] = (0, 0)
    clearance: float = 0.0


def shared_level(level: float, slices: int) -> float:
    """The level for each pair, such that all hold together at `level` (Bonferroni)."""
    return 1 - max((1 - level) / max(math.comb(slices, 2), 1), LEAST_RISK)


def widest_gap(estimand: Estimand, slices: Sequence[Rows]) -> Gap:
    """Undefined unless every slice has an interval."""
    gap = widest_known_gap(estimand, slices)
    reason = next((each.undefined for each in gap.slices if each.undefined), None)
    return Gap(gap.slices, undefined=reason) if reason and len(slices) > 1 else gap


def widest_known_gap(estimand: Estimand, slices: Sequence[Rows]) -> Gap:
    """Among the slices that have a value. One without an interval may lie anywhere in the metric's range."""
    levels, metric = [estimand.level, shared_level(estimand.level, len(slices))], estimand.metric
    both = [estimates_at(estimand, rows, levels) for rows in tracked(slices, "slices", len(slices))]
    # Resamples that serve one level may be too few for the other.
    found = [strict if strict.undefined else plain for plain, strict in both]
    known = [index for index, each in enumerate(found) if each.value is not None]
    if len(known) < 2:
        return Gap(found, undefined="one_slice")
    values = np.array([found[index].value for index in known])
    plain, strict = (np.abs(_ends([both[i][line] for i in known], metric) - values) for line in (0, 1))
    low, high, clearance, (higher, lower) = _over_pairs(values, plain, strict)
    interval = Interval(low, high, "mover").within(0, metric.high - metric.low)
    return Gap(found, float(np.ptp(values)), None, interval, (known[higher], known[lower]), clearance)


def _ends(estimates: Sequence[Estimate], metric: Metric) -> Array:
    ranges = (each.interval or metric for each in estimates)
    return np.array([(each.low, each.high) for each in ranges]).T


def _over_pairs(values: Array, plain: Array, strict: Array) -> tuple[float, float, float, tuple[int, int]]:
    """The gap's ends, clearance and pair. `plain` and `strict` hold each slice's margin down and up."""
    low = high = clearance = 0.0
    size, pair = len(values), (0, 1)
    for block in row_blocks(np.broadcast_to(values, (size, size))):
        differences, others = values[block, None] - values, np.arange(size)[block, None] != np.arange(size)
        inwards = np.hypot(strict[0, block, None], strict[1])
        outwards = np.hypot(plain[1, block, None], plain[0])
        low = max(low, float((differences - inwards).max()))
        high = max(high, float((differences + outwards).max(where=others, initial=0)))
        ratios = differences / np.maximum(inwards, np.finfo(np.float64).eps)
        if ratios.max() > clearance:
            row, column = divmod(int(ratios.argmax()), size)
            clearance, pair = float(ratios.max()), (block.start + row, column)
    return low, high, clearance, pair
