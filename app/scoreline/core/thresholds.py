"""The best threshold for a matrix metric under constraints, over all thresholds at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scoreline.core.accumulators import BinaryAccumulator
from scoreline.core.accumulators.rankings import Scale
from scoreline.core.arrays import Array
from scoreline.core.metrics import Metric
from scoreline.core.precision import as_written

# Values this close, relatively, are equal but for rounding.
_SLACK = 1e-12


@dataclass(frozen=True)
class Bound:
    metric: Metric
    low: float | None
    high: float | None

    def holds(self, values: Array) -> Array:
        """False where the value is undefined."""
        low = -np.inf if self.low is None else self.low - _SLACK * abs(self.low)
        high = np.inf if self.high is None else self.high + _SLACK * abs(self.high)
        return (values >= low) & (values <= high)


class Sweep:
    """Every threshold worth trying on a scale, falling: one that flags nothing, then each score."""

    def __init__(
        self, scale: Scale, objective: Metric, bounds: Sequence[Bound], prevalence: float | None
    ) -> None:
        self._objective, self._bounds, self._prevalence = objective, bounds, prevalence
        with np.errstate(over="ignore"):
            above_all = np.nextafter(scale.merged[-1:], np.inf)
        rising = np.append(scale.merged, above_all[np.isfinite(above_all)])
        self.thresholds = rising[::-1]
        positives, negatives = scale.locate(rising)
        self._places = positives[::-1].copy(), negatives[::-1].copy()

    def threshold(self, index: int) -> float:
        """As a caller would send it."""
        return float(as_written(self.thresholds[index : index + 1])[0])

    def judged(self, counts: BinaryAccumulator) -> BinaryAccumulator:
        """The matrix at each threshold, on a new last axis."""
        cells = counts.ranking.confusion_at(self._places)
        return BinaryAccumulator(counts.options, cells).at_prevalence(self._prevalence)

    def best(self, counts: BinaryAccumulator, allowed: Array | bool = True) -> Array:
        """The index of the best threshold for each entry of the leading axes; -1 where none is feasible."""
        judged = self.judged(counts)
        cells = judged.cells
        merit = self._objective.values(judged) * (1 if self._objective.direction == "higher" else -1)
        feasible = ~np.isnan(merit) & allowed
        for bound in self._bounds:
            feasible &= bound.holds(bound.metric.values(judged))
        merit[~feasible] = -np.inf
        top = merit.max(-1, keepdims=True)
        # A metric that can be negative is a difference, whose rounding error does not shrink near 0.
        tied = feasible & (merit >= top - _SLACK * np.maximum(np.abs(top), -self._objective.low))
        # The highest tie has the fewest false positives; lower ones with no more of them may miss less.
        tied &= cells.fp == np.take_along_axis(cells.fp, tied.argmax(-1, keepdims=True), -1)
        return np.where(feasible.any(-1), np.where(tied, cells.fn, np.inf).argmin(-1), -1)

    def value_at(self, metric: Metric, counts: BinaryAccumulator, chosen: Array) -> Array:
        """A metric at one chosen threshold for each entry of the leading axes."""
        cells = counts.ranking.confusion_at_each(self._places[0][chosen], self._places[1][chosen])
        values = metric.values(BinaryAccumulator(counts.options, cells).at_prevalence(self._prevalence))
        return np.where(chosen >= 0, values, np.nan)
