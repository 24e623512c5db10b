"""The widest gap in a metric between any two slices, with an interval that allows for picking them.

Each pair's interval joins its two slices' margins by their squares (Zou and Donner's MOVER). The gap's upper
limit is the highest of the pairs'. It needs no correction, as it is too low only if that of the truly widest
pair is. The lower limit is the highest too, so its risk is divided among the pairs.
"""

import math
from typing import NamedTuple

import numpy as np

from scoreline.core.arrays import Array, row_blocks
from scoreline.core.inference.estimates import Estimand
from scoreline.core.inference.exact import shared_level
from scoreline.core.inference.padded import ConfidenceInterval, Padded


class _Pairs(NamedTuple):
    low: float
    high: float
    # The two slices that differ most clearly, the higher first, and their difference over its lower margin.
    clearest: tuple[int, int]
    clearance: float


class Gap:
    """Among the slices that have a value. One without an interval may lie anywhere in the metric's range."""

    def __init__(self, estimand: Estimand, slices: Padded) -> None:
        """`slices` has the metric on each slice, with NaN where it is undefined."""
        known = np.flatnonzero(~np.isnan(slices.value))
        self._metric, self._pairs = estimand.metric, math.comb(len(slices.value), 2)
        self._padded = Padded(*(field[..., known] for field in slices))
        self.value: float | None = None
        self.interval: ConfidenceInterval | None = None
        self.undefined = "one_slice" if len(known) < 2 else None
        if not self.undefined:
            low, high, (higher, lower), self.clearance = self._over_pairs(estimand.level, 1.0)
            self.value = float(np.ptp(self._padded.value))
            self.interval = ConfidenceInterval(low, high, "mover")
            self.clearest = int(known[higher]), int(known[lower])

    def limits(self, level: float, factor: float = 1.0) -> Array:
        """The confidence limits at another level, on `factor` times as many rows."""
        return np.array(self._over_pairs(level, factor)[:2])

    def _margins(self, level: float, factor: float) -> Array:
        limits = (self._padded if factor == 1 else self._padded.on_more_rows(factor)).limits(level)
        limits = np.where(limits[0] <= limits[1], limits, [[self._metric.low], [self._metric.high]])
        margins: Array = np.abs(limits - self._padded.value)
        return margins

    def _over_pairs(self, level: float, factor: float) -> _Pairs:
        values, size = self._padded.value, len(self._padded.value)
        plain = self._margins(level, factor)
        strict = self._margins(shared_level(level, self._pairs), factor)
        low = high = clearance = 0.0
        clearest = 0, 1
        for block in row_blocks(np.broadcast_to(values, (size, size))):
            differences, others = (
                values[block, None] - values,
                np.arange(size)[block, None] != np.arange(size),
            )
            inwards = np.hypot(strict[0, block, None], strict[1])
            outwards = np.hypot(plain[1, block, None], plain[0])
            low = max(low, float((differences - inwards).max()))
            high = max(high, float((differences + outwards).max(where=others, initial=0)))
            ratios = differences / np.maximum(inwards, np.finfo(np.float64).eps)
            if ratios.max() > clearance:
                row, column = divmod(int(ratios.argmax()), size)
                clearance, clearest = float(ratios.max()), (block.start + row, column)
        return _Pairs(low, min(high, float(self._metric.high - self._metric.low)), clearest, clearance)
