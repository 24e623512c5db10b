"""The widest gap in a metric between any two groups, allowing for the pick of the extremes.

Each group has its own interval. For a pair, the two margins that face each other join by their squares (Zou
and Donner's MOVER). The gap's lower end is the highest of the pairs', each at a level that shares the risk
among all pairs. Its upper end is the highest of theirs at the plain level, since only the pair that is truly
the widest must be covered.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from scoreline.core.arrays import Array, row_blocks
from scoreline.core.diagnosis.shares import Contrast, hits_and_misses, outcomes_of, trials_of
from scoreline.core.inference.estimands import Estimand
from scoreline.core.inference.estimates import estimate
from scoreline.core.inference.intervals import Interval
from scoreline.core.inference.significance import normal_tail, z_for
from scoreline.core.progress import tracked
from scoreline.core.rows import Rows
from scoreline.core.tallies.tallier import canonical

METHOD = "padded_pairs"
# Any nearer to 1, and a level is lost to rounding.
_LEAST_RISK = 1e-15


@dataclass(frozen=True)
class Gap:
    # By group; NaN where the metric is undefined, and such a group takes no part.
    values: Array
    # Places in `values`. Of equal ones, the lowest is the first and the highest the last.
    lowest: int
    highest: int
    # Its upper end is infinite if a group has no interval and the metric no bound.
    interval: Interval
    # Of the test that all groups are alike.
    p_value: float

    @property
    def difference(self) -> float:
        return float(self.values[self.highest] - self.values[self.lowest])


def gap_between(estimand: Estimand, groups: Sequence[Rows]) -> Gap | None:
    """None unless two groups have a value. A group without an interval may lie anywhere in its range."""
    if len(groups) < 2:
        return None
    pairs, alpha, metric = math.comb(len(groups), 2), 1 - estimand.level, estimand.metric
    strict = 1 - max(alpha / pairs, _LEAST_RISK)
    values = np.full(len(groups), np.nan)
    # By level, end and group.
    ends = np.tile(np.array([[metric.low], [metric.high]], np.float64), (2, 1, len(groups)))
    for group, rows in enumerate(tracked(groups, "groups", len(groups))):
        for line, level in enumerate([estimand.level, strict]):
            found = estimate(replace(estimand, level=level), rows)
            values[group] = np.nan if found.value is None else found.value
            if found.interval:
                ends[line, :, group] = found.interval.low, found.interval.high
    known = np.flatnonzero(~np.isnan(values))
    if len(known) < 2:
        return None
    margins = np.abs(ends - values)[..., known]
    low, high, clearance, pair = _over_pairs(values[known], margins[0], margins[1])
    if metric.share and estimand.at is None and (estimand.prevalence is None or metric.prevalence_free):
        higher, lower = (_trials(estimand, groups[known[place]]) for place in pair)
        tail = math.exp(Contrast(higher, lower).log_p(z_for(strict)))
    else:
        tail = normal_tail(z_for(strict) * clearance)
    p_value, order = min(2 * pairs * tail, 1.0), known[values[known].argsort(kind="stable")]
    # The interval claims no gap that the test does not.
    interval = Interval(low if p_value <= alpha else 0.0, min(high, metric.high - metric.low), METHOD)
    return Gap(values, int(order[0]), int(order[-1]), interval, p_value)


def _over_pairs(values: Array, plain: Array, strict: Array) -> tuple[float, float, float, tuple[int, int]]:
    """The gap's two ends; and the most that a difference is of its strict margin, with that pair.

    `plain` and `strict` hold each group's margin downwards and upwards.
    """
    low = high = clearance = 0.0
    size, pair = len(values), (0, 1)
    for block in row_blocks(np.broadcast_to(values, (size, size))):
        differences, first = values[block, None] - values, np.arange(size)[block, None]
        inwards = np.hypot(strict[0, block, None], strict[1])
        outwards = np.hypot(plain[1, block, None], plain[0])
        low = max(low, float((differences - inwards).max()))
        high = max(high, float((differences + outwards).max(where=first != np.arange(size), initial=0)))
        ratios = differences / np.maximum(inwards, np.finfo(np.float64).eps)
        if ratios.max() > clearance:
            row, column = divmod(int(ratios.argmax()), size)
            clearance, pair = float(ratios.max()), (block.start + row, column)
    return low, high, clearance, pair


def _trials(estimand: Estimand, rows: Rows) -> Rows:
    """The event is a hit."""
    outcomes, examples = outcomes_of(rows, estimand.options)
    hits, misses = hits_and_misses(estimand.metric, rows.take(examples), estimand.options)
    return canonical(
        trials_of(rows, hits.take(outcomes)).take(np.flatnonzero((hits | misses).take(outcomes)))
    )
