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
    intervals on these rows and on four copies of them give a and b. The value itself has the standard error
    a / z / sqrt(k), so k solves (1 + 0.84 / z) a / sqrt(k) + b / k = the distance to the limit.
    """
    # Each limit that decides the matter, and the side of the value that it is on.
    limits = [limit for limit in (bound.low, bound.high) if limit is not None]
    if not bound.holds(np.array(value)):
        limits = [min(limits, key=lambda limit: abs(limit - value))]
    independent = interval if models[0].cluster is None else interval_on([replicated(m, 1.0) for m in models])
    larger = interval_on([replicated(rows, float(_TRIAL_FACTOR)) for rows in models])
    if independent is None or larger is None:
        return None
    factor, root = 1.0, math.sqrt(_TRIAL_FACTOR)
    for limit in limits:
        if (distance := abs(limit - value)) < 1e-12:
            return None
        seen, now, later = (
            max(value - each.low if limit < value else each.high - value, 0.0)
            for each in (interval, independent, larger)
        )
        if not now:
            continue
        error = min(max((_TRIAL_FACTOR * later - now) / (root - 1), 0), now)
        linear, padding = (1 + _POWER_Z / z_for(level)) * error, now - error
        needed = ((linear + math.sqrt(linear**2 + 4 * padding * distance)) / (2 * distance)) ** 2
        # Clusters multiply the variance, and the padding, by their design effect.
        effect = ((math.sqrt(error**2 + 4 * padding * seen) - error) / (2 * padding)) ** 2 if padding else 0
        factor = max(factor, needed * max(effect or (seen / now) ** 2, 1))
    return factor
