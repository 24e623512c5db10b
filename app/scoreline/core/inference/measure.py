"""Metrics with their intervals: the one path of reports and gates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.inference import rule_of_three
from scoreline.core.inference.intervals import Confidence, Interval, Method, Sample
from scoreline.core.inference.padded import Padded, PaddedBootstrap
from scoreline.core.inference.textbook import DeLong, Logit, Percentile, Wilson
from scoreline.core.metrics import Metric

# A metric gets the first that applies to it.
_KEEPING_LEVEL: tuple[Method, ...] = (Padded(), PaddedBootstrap())
METHODS: tuple[Method, ...] = (Wilson(), DeLong(), Logit(), Percentile(), *_KEEPING_LEVEL)


@dataclass(frozen=True)
class Measured:
    """Each array has a line per metric, and for a stack a column per member. NaN stands for none."""

    values: Array
    low: Array
    high: Array
    methods: Array
    doubtful: Array
    # Why an interval is missing.
    undefined: str | None = None

    @property
    def columns(self) -> tuple[Array, ...]:
        return self.values, self.low, self.high, self.methods, self.doubtful

    def interval(self, index: int) -> Interval | None:
        if np.isnan(self.low[index]):
            return None
        low, high = float(self.low[index]), float(self.high[index])
        return Interval(low, high, self.methods[index], bool(self.doubtful[index]))


def method_of(metric: Metric, confidence: Confidence, prevalence: float | None = None) -> Method | None:
    if metric.interval:
        for method in _KEEPING_LEVEL if confidence.keep_level else METHODS:
            if method.applies(metric, confidence, prevalence):
                return method
    return None


def default_method(metric: Metric) -> str | None:
    """The name of the method that a default report uses, or failing that a resampled one."""
    method = method_of(metric, Confidence(0.95)) or method_of(metric, Confidence(0.95, resamples=1))
    return method.name if method else None


@np.errstate(all="ignore")
def measure(metrics: Sequence[Metric], sample: Sample, confidence: Confidence) -> Measured:
    tally = sample.tallies.tally
    shape = (len(metrics), *np.shape(tally.total))
    values, low, high = np.full((3, *shape), np.nan)
    available = {needs for needs in ("matrix", "ranking", "probabilities") if tally.has(needs)}
    for index, metric in enumerate(metrics):
        if metric.needs in available:
            values[index] = metric.compute(sample.judged(metric))
    column = (-1, *(1 for _ in shape[1:]))
    floor = np.array([metric.low for metric in metrics]).reshape(column)
    ceiling = np.array([metric.high for metric in metrics]).reshape(column)
    defined = np.isfinite(values)
    values = np.where(defined, np.minimum(np.maximum(values, floor), ceiling), np.nan)

    chosen: dict[Method, list[int]] = {}
    for index in np.flatnonzero(defined.reshape(len(metrics), -1).any(1)).tolist():
        if method := method_of(metrics[index], confidence, sample.prevalence):
            chosen.setdefault(method, []).append(index)

    undefined = None
    found = Measured(values, low, high, np.empty(shape, object), np.zeros(shape, np.bool_))
    for method, indices in chosen.items():
        lines = np.array(indices)
        ends = method.ends([metrics[index] for index in indices], values[lines], sample, confidence)
        low[lines], high[lines], found.doubtful[lines] = ends.low, ends.high, ends.doubtful
        undefined = undefined or ends.undefined
        found.methods[lines] = method.name
        if method.can_collapse:
            _open_points(found, lines, metrics, sample, confidence.level)
    defined &= low <= high
    low, high = np.where(defined, np.maximum(low, floor), np.nan), np.minimum(high, ceiling)
    return Measured(values, low, high, found.methods, found.doubtful & defined, undefined)


def _open_points(
    found: Measured, lines: Array, metrics: Sequence[Metric], sample: Sample, level: float
) -> None:
    """Gives the rule of three to those of these intervals that have no width."""
    points = rule_of_three.is_point(found.low[lines], found.high[lines])
    if not points.any():
        return
    for index, point in zip(lines.tolist(), points, strict=True):
        if point.any():
            down, up = rule_of_three.shifts(metrics[index], sample, rule_of_three.unseen_rows(1 - level))
            np.copyto(found.low[index, ...], found.values[index] - down, where=point)
            np.copyto(found.high[index, ...], found.values[index] + up, where=point)
            np.copyto(found.methods[index, ...], rule_of_three.NAME, where=point)
