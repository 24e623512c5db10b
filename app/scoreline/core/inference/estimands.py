"""What is to be estimated, and its value on one model's rows and in resamples of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.inference.bootstrap import resample
from scoreline.core.inference.intervals import Sample
from scoreline.core.inference.small_samples import MAX_UNDEFINED_SHARE
from scoreline.core.metrics import Metric
from scoreline.core.rows import Rows
from scoreline.core.tallies.tallier import BinaryTallier, Tallier, tallier_of
from scoreline.core.tallies.tally import BinaryTally, MetricOptions
from scoreline.core.thresholds import Bound, Sweep


@dataclass(frozen=True)
class Estimand:
    """What to measure, and how."""

    metric: Metric
    options: MetricOptions
    level: float
    seed: int = 0
    prevalence: float | None = None
    # Each model is cut at its best threshold under this, chosen again in every resample.
    at: Bound | None = None
    # False allows the textbook methods, which cover too little on few rows.
    keep_level: bool = True
    resamples: int = 0


class Estimator:
    """An estimand on one model's rows."""

    def __init__(self, estimand: Estimand, rows: Rows) -> None:
        self.estimand, self.tallier = estimand, tallier_of(rows, estimand.options)
        self.sample = Sample(self.tallier.tallies, estimand.prevalence, tallier=self.tallier)
        self.threshold: float | None = None
        self.value: float | None = None
        self._sweep: Sweep | None = None
        self.undefined = None if estimand.at is None else self._choose_threshold(estimand.at)
        if self.undefined:
            return
        with np.errstate(all="ignore"):
            self.value = estimand.metric.value(self.sample.judged(estimand.metric))
        if self.value is None:
            self.undefined = estimand.metric.why_undefined(self.sample.tallies.tally, estimand.prevalence)
        elif (
            estimand.keep_level
            and estimand.metric.needs != "matrix"
            and self.sample.reweights(estimand.metric)
        ):
            self._reweight(estimand.prevalence or 0.0)

    @property
    def judged(self) -> Tallier:
        """The rows behind `sample`."""
        return self.sample.tallier or self.tallier

    def _reweight(self, prevalence: float) -> None:
        """Moves the prevalence into the rows' weights, since the influence of a score knows only those."""
        rows, cells = self.tallier.rows, self.sample.tallies.tally.cells
        factors = np.where(rows.truth, prevalence / cells.positives, (1 - prevalence) / cells.negatives)
        tallier = tallier_of(replace(rows, weight=rows.weigh(factors)), self.estimand.options)
        self.sample = Sample(tallier.tallies, tallier=tallier)

    def _choose_threshold(self, bound: Bound) -> str | None:
        """Cuts the sample at the best threshold, or says why there is none."""
        tallier, estimand = self.tallier, self.estimand
        if not isinstance(tallier, BinaryTallier) or tallier.rows.scores is None:
            return "no_scores"
        self._sweep = Sweep(tallier.sorted.scale, estimand.metric, [bound], estimand.prevalence)
        best = int(self._sweep.best(self.sample.tallies.tally))
        if best < 0:
            return "no_feasible_threshold"
        self.threshold = self._sweep.threshold(best)
        at_threshold = replace(tallier.rows.cut_at(self.threshold), scores=None)
        self.sample = replace(self.sample, tallies=tallier_of(at_threshold, estimand.options).tallies)
        return None

    def redo(self, counts: Array) -> Array:
        """The value in each of these resamples."""
        metric, sweep = self.estimand.metric, self._sweep
        tally = self.tallier.tally(self.tallier.rows.weigh(counts), "ranking" if sweep else metric.needs)
        if not isinstance(tally, BinaryTally):
            return metric.values(tally)
        if sweep:
            return sweep.value_at(metric, tally, sweep.best(tally))
        return metric.values(tally.at_prevalence(self.estimand.prevalence, metric.needs))


def draw(estimators: Sequence[Estimator]) -> Array:
    """The first model's value, less the second's if there is one, in every resample of their unique rows."""

    def measure(counts: Array) -> dict[str, Array]:
        first, *others = (estimator.redo(counts) for estimator in estimators)
        return {"value": first - sum(others)}

    estimand = estimators[0].estimand
    return resample(estimators[0].tallier.rows, estimand.resamples, estimand.seed, measure)["value"]


def why_unusable(draws: Array, level: float) -> str | None:
    if np.isnan(draws).mean() > MAX_UNDEFINED_SHARE:
        return "undefined_in_resamples"
    return "too_few_resamples" if len(draws) * (1 - level) < 2 - 1e-9 else None
