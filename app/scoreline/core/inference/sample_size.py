"""How many times the rows it would take to settle a question, were the measured values the true ones."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from scoreline.core.inference.intervals import Interval
from scoreline.core.inference.paired import edge
from scoreline.core.inference.significance import z_for
from scoreline.core.rows import Rows
from scoreline.core.thresholds import Bound

# The normal quantile for settling it in 80% of batches.
_POWER_Z = 0.8416
# The padding is set by a class's rows, of which a new batch may hold fewer: of 30, this much in 80%.
_SPARE = 1.15
# On this many copies of the rows, the padding is gone and the sampling error is all that is left.
MANY_COPIES = 1024
# Copies are ties, and many of them would steady a threshold that is chosen in each resample.
FEW_COPIES = 4
# How often the padding is measured again, on as many copies as seem to be needed.
_REFINEMENTS = 2


def replicated(rows: Rows, factor: float) -> Rows:
    """Independent rows of the same mix, `factor` times as many. Each binary class is rounded down."""
    if factor.is_integer():
        return replace(rows, count=rows.repeats * int(factor), cluster=None)
    count = np.empty(len(rows), np.int64)
    for members in rows.truth, ~rows.truth:
        count[members] = np.diff(np.floor(factor * rows.repeats[members].cumsum() + 1e-9), prepend=0)
    return replace(rows, count=count, cluster=None)


def factor_to_settle(
    value: float,
    interval: Interval,
    bound: Bound,
    level: float,
    models: Sequence[Rows],
    interval_on: Callable[[Sequence[Rows]], Interval | None],
    most_copies: int,
) -> float | None:
    """None if the value is on a limit, so that no number of rows would do.

    On k times the rows, an end lies about a / sqrt(k) + b / k from the value: sampling error, and padding
    or skew. The value has the standard error a / z / sqrt(k), so k solves
    (1 + 0.84 / z) a / sqrt(k) + b / k = the distance to the limit. The interval on the most copies of the
    rows gives a, and that on k copies gives b.
    """
    # Each limit that decides the matter.
    limits = [limit for limit in (bound.low, bound.high) if limit is not None]
    if not bound.holds(np.array(value)):
        limits = [min(limits, key=lambda limit: abs(limit - value))]
    if any(abs(limit - value) < 1e-12 for limit in limits):
        return None

    @cache
    def on_copies(copies: int) -> Interval | None:
        if copies == 1 and models[0].cluster is None:
            return interval
        return interval_on([replicated(rows, float(copies)) for rows in models])

    most_copies = min(most_copies, 2**53 // int(models[0].repeats.sum()))
    independent, largest = on_copies(1), on_copies(most_copies)
    if independent is None or largest is None:
        return None
    error = math.sqrt(most_copies) * _half_width(largest)
    linear = (1 + _POWER_Z / z_for(level)) * error

    def factor_for(limit: float) -> float:
        def padding_on(copies: int) -> float:
            found = on_copies(copies) or largest
            margin = value - found.low if limit < value else found.high - value
            padding = copies * margin - math.sqrt(copies) * error
            return max(padding, _SPARE * padding)

        return _solve(linear, padding_on, abs(limit - value), most_copies)

    factor = max(map(factor_for, limits))
    effect = effect_of_clusters(_half_width(interval), _half_width(independent), error)
    return max(factor * effect, 1)


def _solve(linear: float, padding_on: Callable[[int], float], distance: float, most_copies: int) -> float:
    """The k of linear / sqrt(k) + b / k = distance. b changes with k, and is costly to measure."""
    paddings = {1: padding_on(1)}

    def factor_with(padding: float) -> float:
        return ((linear + math.sqrt(max(linear**2 + 4 * padding * distance, 0))) / (2 * distance)) ** 2

    def enough(factor: float) -> bool:
        copies, known = np.transpose(sorted(paddings.items()))
        return factor >= factor_with(float(np.interp(math.log(factor), np.log(copies), known)))

    factor = max(factor_with(paddings[1]), 1)
    for _ in range(_REFINEMENTS):
        copies = min(math.ceil(factor), most_copies)
        paddings[copies] = padding_on(copies)
        factor = edge(enough, max(1, *map(factor_with, paddings.values())), 1.0)
    return factor


def _half_width(interval: Interval) -> float:
    return (interval.high - interval.low) / 2


def effect_of_clusters(seen: float, independent: float, error: float) -> float:
    """The design effect D, from a margin with the clusters and without, and the latter's sampling error a.

    Clusters multiply the variance and the padding b alike, so D solves a sqrt(D) + b D = the margin seen.
    Margins serve every kind of interval, also a gap's or a resampled one, which has no single D of its own.
    """
    padding = max(independent - error, 0)
    if not error and not padding:
        return 1.0
    return max((2 * seen / (error + math.sqrt(error**2 + 4 * padding * seen))) ** 2, 1)
