"""The widest gap in a metric between any two slices, with an interval that allows for picking them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.inference.estimands import Estimand
from scoreline.core.inference.estimates import Estimate, estimate
from scoreline.core.inference.intervals import Interval
from scoreline.core.progress import tracked
from scoreline.core.rows import Rows


@dataclass(frozen=True)
class Gap:
    slices: Sequence[Estimate]
    value: float | None = None
    undefined: str | None = None
    interval: Interval | None = None


def widest_gap(estimand: Estimand, slices: Sequence[Rows]) -> Gap:
    """Each pair's interval joins its slices' margins by their squares (Zou and Donner's MOVER).

    The upper end is the highest of the pairs'. It needs no correction: it is too low only if that of the
    truly widest pair is. The lower end is the highest too, so its level is shared among the pairs.
    """

    def estimates_at(level: float) -> list[Estimate]:
        asked = replace(estimand, level=level)
        return [estimate(asked, rows) for rows in tracked(slices, "slices", len(slices))]

    found, pairs = estimates_at(estimand.level), len(slices) * (len(slices) - 1) // 2
    if not pairs:
        return Gap(found, undefined="one_slice")
    strict = found if pairs == 1 else estimates_at(1 - (1 - estimand.level) / pairs)
    if reason := next((each.undefined for each in (*found, *strict) if each.undefined), None):
        return Gap(found, undefined=reason)
    values, down, up = _margins(found)
    _, strict_down, strict_up = _margins(strict)
    low = high = 0.0
    for index, value in enumerate(values):
        others = np.arange(len(values)) != index
        low = max(low, (value - values - np.hypot(strict_down[index], strict_up))[others].max())
        high = max(high, (value - values + np.hypot(up[index], down))[others].max())
    interval = Interval(low, high, "mover").within(0, estimand.metric.high - estimand.metric.low)
    return Gap(found, float(np.ptp(values)), interval=interval)


def _margins(estimates: Sequence[Estimate]) -> tuple[Array, Array, Array]:
    table = [(each.value, each.interval.low, each.interval.high) for each in estimates if each.interval]
    values, lows, highs = np.array(table).T
    return values, values - lows, highs - values
