"""How many times the rows it would take to settle a question, were the measured values the true ones."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from scoreline.core.inference.intervals import Interval
from scoreline.core.inference.significance import z_for
from scoreline.core.rows import Rows
from scoreline.core.thresholds import Bound

# The normal quantile for settling it in 80% of batches.
_POWER_Z = 0.8416
# Large enough to tell the two parts of a half width apart, and small enough that ties stay rare in resamples.
_TRIAL_FACTOR = 4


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
) -> float | None:
    """None if the value is on a limit, so that no number of rows would do.

    On k times the rows, an end lies a / sqrt(k) + b / k from the value: sampling error, and padding. The
    widths on these rows and on four copies of them give a, and that end on the copies gives b. The value
    has the standard error a / z / sqrt(k), so k solves (1 + 0.84 / z) a / sqrt(k) + b / k = the distance.
    """
    # Each limit that decides the matter, and the side of the value that it is on.
    limits = [limit for limit in (bound.low, bound.high) if limit is not None]
    if not bound.holds(np.array(value)):
        limits = [min(limits, key=lambda limit: abs(limit - value))]
    independent = interval if models[0].cluster is None else interval_on([replicated(m, 1.0) for m in models])
    larger = interval_on([replicated(rows, float(_TRIAL_FACTOR)) for rows in models])
    if independent is None or larger is None:
        return None
    now, later = ((each.high - each.low) / 2 for each in (independent, larger))
    root = math.sqrt(_TRIAL_FACTOR)
    error = min(max((_TRIAL_FACTOR * later - now) / (root - 1), 0), root * later)
    linear, factor = (1 + _POWER_Z / z_for(level)) * error, 1.0
    for limit in limits:
        if (distance := abs(limit - value)) < 1e-12:
            return None
        margin = value - larger.low if limit < value else larger.high - value
        # Skew can make it negative.
        padding = _TRIAL_FACTOR * margin - root * error
        spread = math.sqrt(max(linear**2 + 4 * padding * distance, 0))
        factor = max(factor, ((linear + spread) / (2 * distance)) ** 2)
    return factor * _design_effect(error, max(now - error, 0), (interval.high - interval.low) / 2)


def _design_effect(error: float, padding: float, seen: float) -> float:
    """Clusters multiply the variance and the padding alike, so D solves a sqrt(D) + b D = the half width."""
    if not error and not padding:
        return 1.0
    return max((2 * seen / (error + math.sqrt(error**2 + 4 * padding * seen))) ** 2, 1)
