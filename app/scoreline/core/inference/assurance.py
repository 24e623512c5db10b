"""The thresholds at which limits hold in the population, and not only on the rows at hand.

Thresholds are tested in an order that the labels play no part in, each with a one-sided interval, until one
fails. The first false claim in that order is then made no more often than a single test errs. This is the
fixed-sequence form of Learn then Test (Angelopoulos and others).
For recall it is the rule of order statistics.
"""

import bisect
import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from scoreline.core.accumulators import BinaryAccumulator, MetricOptions
from scoreline.core.accumulators.counts import Confusion
from scoreline.core.arrays import Array
from scoreline.core.inference.estimates import Estimand, Estimate, estimate, estimators
from scoreline.core.metrics import Metric
from scoreline.core.metrics.costs import cost
from scoreline.core.rows import Rows, unique_rows
from scoreline.core.thresholds import Bound, Sweep

# The steps from one start to the next, where a metric is not monotone in the threshold.
_STEPS = 25
# Where those walks start, as the rows flagged over the positives. Too few rows flagged prove nothing.
_STARTS = (1 / 8, 1 / 4, 1 / 2, 1)
_TRIED_FOR_MORE_ROWS = 9
_LARGEST_FACTOR = 2.0**20


class Assurance:
    """Tests thresholds against the constraints, which divide the risk equally."""

    def __init__(
        self, estimand: Estimand, sweep: Sweep, judged: BinaryAccumulator, bounds: Sequence[Bound]
    ) -> None:
        """The estimand's level is the chance that all limits hold. Its metric is not read."""
        self._estimand, self._sweep, self._judged = estimand, sweep, judged
        self._bounds = [replace(bound, high=None) for bound in bounds if bound.low is not None]
        self._bounds += [replace(bound, low=None) for bound in bounds if bound.high is not None]
        # Without the costs of single rows, few rows are unique, so those are kept only if a limit needs them.
        priced = any(bound.metric is cost for bound in bounds)
        self._rows = sweep.rows if priced else replace(sweep.rows, row_cost=None)

    def thresholds(self) -> tuple[Array, list[Bound]]:
        """Which of the sweep's are assured, and the stricter limits on these rows that this amounts to."""
        assured, stricter = np.ones(len(self._sweep.thresholds), np.bool_), []
        for bound in self._bounds:
            assured &= (own := self._assured(bound))
            if own.any():
                stricter.append(_between(bound, bound.metric.values(self._judged), own))
        return assured, stricter

    def factor_needed(self) -> float | None:
        """How many times the rows, of the same mix, would assure some threshold; None if none would."""
        held = [bound.holds(bound.metric.values(self._judged)) for bound in self._bounds]
        (feasible,) = np.all(held, axis=0).nonzero()
        if not len(feasible):
            return None
        tried = np.unique(feasible[np.linspace(0, len(feasible) - 1, _TRIED_FOR_MORE_ROWS).astype(np.intp)])
        factor = min(self._factor_at(self._rows_at(index)) for index in tried)
        return factor if factor < _LARGEST_FACTOR else None

    def _factor_at(self, rows: Rows) -> float:
        def enough(factor: float) -> bool:
            return all(self._holds(bound, _replicated(rows, factor)) for bound in self._bounds)

        low, high, size = 1.0, _LARGEST_FACTOR, float(rows.repeats.sum())
        if size * high > 2**53 or not enough(high):
            return math.inf
        while (high - low) * size > 0.01 and high / low > 1 + 1e-9:
            middle = math.sqrt(low * high)
            low, high = (low, middle) if enough(middle) else (middle, high)
        return high * self._design_effect(rows)

    def _design_effect(self, rows: Rows) -> float:
        estimates = (self._estimate(bound, rows).padded for bound in self._bounds)
        return max((float(padded.effect[0]) for padded in estimates if padded is not None), default=1.0)

    def _assured(self, bound: Bound) -> Array:
        assured, size = np.zeros(len(self._sweep.thresholds), np.bool_), len(self._sweep.thresholds)
        on_these_rows = bound.holds(bound.metric.values(self._judged))

        def holds(index: int) -> bool:
            return bool(on_these_rows[index]) and self._holds(bound, self._rows_at(index))

        direction, monotone = _safe_end(bound)
        if monotone:
            order = range(size)[::direction]
            assured[order[: bisect.bisect_left(order, True, key=lambda index: not holds(index))]] = True
            return assured
        for walk in self._walks(direction):
            for index in walk:
                if not (assured[index] or holds(index)):
                    break
                assured[index] = True
        return assured

    def _walks(self, direction: int) -> Iterator[list[int]]:
        """Indices of thresholds, from each start away from the safe end; both ways if there is none."""
        cells = self._judged.cells
        flagged, positives = cells.predicted_positives, cells.positives[0]
        if direction < 0:
            flagged, positives = cells.predicted_negatives[::-1], cells.negatives[0]
        # Finely around the starts, and evenly beyond them.
        targets = np.append(
            2 ** np.arange(-6, 1, 1 / _STEPS) * positives, np.linspace(0, flagged[-1], _STEPS)
        )
        grid = np.unique(flagged.searchsorted(targets).clip(max=len(flagged) - 1))
        for part in _STARTS:
            start = min(int(grid.searchsorted(flagged.searchsorted(part * positives))), len(grid) - 1)
            yield (len(flagged) - 1 - grid[start:] if direction < 0 else grid[start:]).tolist()
            if not direction:
                yield grid[start::-1].tolist()

    def _rows_at(self, index: int) -> Rows:
        """The rows as that threshold predicts them. Without their scores, few are unique."""
        return unique_rows([replace(self._rows.cut_at(self._sweep.threshold(index)), scores=None)])[0]

    def _holds(self, bound: Bound, rows: Rows) -> bool:
        interval = self._estimate(bound, rows).interval
        return interval is not None and bool(bound.holds(np.array(interval[:2])).all())

    def _estimate(self, bound: Bound, rows: Rows) -> Estimate:
        """With a one-sided interval at this bound's part of the risk."""
        direction, monotone = _safe_end(bound)
        walks = 1 if monotone else len(_STARTS) * (1 if direction else 2)
        risk = (1 - self._estimand.level) / len(self._bounds) / walks
        return estimate(estimators(replace(self._estimand, metric=bound.metric, level=1 - 2 * risk), [rows]))


def _replicated(rows: Rows, factor: float) -> Rows:
    """Independent rows of the same mix, `factor` times as many. Each class is rounded down."""
    count = np.empty(len(rows), np.int64)
    for members in rows.truth, ~rows.truth:
        count[members] = np.diff(np.floor(factor * rows.repeats[members].cumsum() + 1e-9), prepend=0)
    return replace(rows, count=count, cluster=None)


def _between(bound: Bound, values: Array, assured: Array) -> Bound:
    """A limit halfway from the last assured value to the next, as the true boundary is somewhere between."""
    sign, limit = (1, bound.low) if bound.high is None else (-1, bound.high)
    last = (sign * values[assured]).min()
    beyond = (sign * values)[sign * values < last].max(initial=sign * (limit or 0.0))
    middle = sign * float(last + beyond) / 2
    return replace(bound, low=middle) if bound.high is None else replace(bound, high=middle)


def furthest(objective: Metric, allowed: Array, best: int) -> int:
    """For an objective that moves one way with the threshold, the last allowed one that way.

    It may only tie with `best` on these rows, but is the better on new ones.
    """
    good, bad = (_trend(objective, power) for power in (1 / 3, 3))
    if best < 0 or good != bad or not good or objective is cost:
        return best
    return int(np.flatnonzero(allowed)[-1 if (good > 0) == (objective.direction == "higher") else 0])


def _safe_end(bound: Bound) -> tuple[int, bool]:
    """Where a good model keeps the limit best: 1 at high thresholds, -1 at low ones, 0 in between.

    Also whether that is so for any model, as it is for recall but not for precision.
    """
    if bound.metric is cost:
        # Where the cost is lowest depends on the costs that the caller gives.
        return 0, False
    good, bad = (_trend(bound.metric, power) for power in (1 / 3, 3))
    return good if bound.high is not None else -good, good == bad != 0


@functools.cache
def _trend(metric: Metric, power: float) -> int:
    """1 if the metric only rises as the threshold falls, -1 if it only falls, on the ROC curve fpr^power."""
    fpr = np.linspace(0.01, 0.99, 50)
    cells = Confusion(fpr**power, fpr, 1 - fpr**power, 1 - fpr)
    steps = np.diff(metric.values(BinaryAccumulator(MetricOptions(), cells)))
    return int((steps >= -1e-12).all()) - int((steps <= 1e-12).all())
