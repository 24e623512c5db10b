"""What an interval method is, and what it works on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.caching import cached_property
from scoreline.core.metrics import Metric
from scoreline.core.tallies.tallier import Tallier
from scoreline.core.tallies.tally import Tally, WeightedTallies
from scoreline.core.thresholds import Bound


@dataclass(frozen=True)
class Interval:
    low: float
    high: float
    method: str
    # It rests on too few rows or resamples to be sure of its stated coverage.
    doubtful: bool = False

    def covering(self, low: float, high: float) -> "Interval":
        return replace(self, low=min(self.low, low), high=max(self.high, high))

    def within(self, low: float, high: float) -> "Interval":
        return replace(self, low=float(max(self.low, low)), high=float(min(self.high, high)))


@dataclass(frozen=True)
class Confidence:
    """What the caller asks of intervals."""

    level: float
    # True rules out the textbook methods, which cover too little on few rows.
    keep_level: bool = False
    resamples: int = 0
    seed: int = 0
    # The threshold was chosen on these rows, as the best under this.
    at: Bound | None = None


@dataclass(frozen=True)
class Sample:
    """What is measured: a batch, a slice or a class, or a stack of binary ones on a leading axis."""

    tallies: WeightedTallies[Any]
    # The share of positives that the classes are reweighted to.
    prevalence: float | None = None
    # By metric, its value in each resample, on a new first axis.
    draws: Mapping[str, Array] = field(default_factory=dict)
    # Its rows, which summaries and stacks lack. With clusters they must be unique rows.
    tallier: Tallier | None = None
    # What several metrics of one form share.
    memo: dict[object, Any] = field(default_factory=dict, init=False)

    @cached_property
    def _at_prevalence(self) -> Tally:
        tally: Tally = self.tallies.tally.at_prevalence(self.prevalence)
        return tally

    def judged(self, metric: Metric) -> Tally:
        """The tally that gives this metric its value."""
        tally: Tally = self.tallies.tally
        if self.prevalence is None:
            return tally
        if metric.needs == "matrix":
            return self._at_prevalence
        return tally.at_prevalence(self.prevalence, metric.needs)

    def reweights(self, metric: Metric) -> bool:
        return self.prevalence is not None and not metric.prevalence_free


class Ends(NamedTuple):
    """Intervals by metric, and by member of a stack. NaN where there is none."""

    low: Array
    high: Array
    doubtful: Array | bool = False
    # Why one is missing.
    undefined: str | None = None


class Method:
    """A way to put an interval on metrics. `measure.METHODS` lists them."""

    name: str
    needs_rows = False
    # Whether a batch without errors can give it an interval of no width.
    can_collapse = False

    def applies(self, metric: Metric, confidence: Confidence, prevalence: float | None) -> bool:
        raise NotImplementedError

    def ends(self, metrics: Sequence[Metric], values: Array, sample: Sample, confidence: Confidence) -> Ends:
        """`values` has a line per metric, and is NaN where that is undefined."""
        raise NotImplementedError


def expit(logit: Array) -> Array:
    share: Array = np.exp(-np.logaddexp(0, -logit))
    return share
