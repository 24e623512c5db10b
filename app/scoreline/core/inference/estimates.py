"""A metric of one model, or the gap between two, with the interval that a decision can rest on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.inference.bootstrap import resample
from scoreline.core.inference.intervals import (
    Interval,
    expit,
    interval_of,
    needs_resampling,
    often_undefined,
    percentile,
)
from scoreline.core.inference.paired import (
    PairedTest,
    mcnemar,
    paired_bootstrap,
    paired_delong,
    reach_of_difference,
)
from scoreline.core.inference.small_samples import is_thin, reach_of_unseen_rows, unseen_rows
from scoreline.core.metrics import Metric
from scoreline.core.rows import Rows, unique_rows
from scoreline.core.tallies.tallier import BinaryTallier, Tallier, canonical, tallier_of
from scoreline.core.tallies.tally import BinaryTally, MetricOptions, Tally, WeightedTallies
from scoreline.core.thresholds import Bound, Sweep


@dataclass(frozen=True)
class Estimand:
    """What to measure, and how."""

    metric: Metric
    options: MetricOptions
    level: float
    seed: int
    prevalence: float | None = None
    # Each model is cut at its best threshold under this, chosen again in every resample.
    at: Bound | None = None
    # Whether a paired proportion gets McNemar's test and Tango's interval rather than the bootstrap.
    score_test: bool = True
    resamples: int = 0

    def resamples_one(self) -> bool:
        return self.at is not None or needs_resampling(self.metric, self.prevalence)

    def resamples_pair(self) -> bool:
        as_sampled = self.at is None and (self.prevalence is None or self.metric.prevalence_free)
        return not (
            as_sampled and (self.metric.interval == "delong" or (self.metric.paired and self.score_test))
        )


class Estimate:
    """One model's answer to a question."""

    def __init__(self, estimand: Estimand, rows: Rows) -> None:
        self._estimand, self.tallier = estimand, tallier_of(rows, estimand.options)
        self.tallies: WeightedTallies[Any] = self.tallier.tallies
        self.threshold: float | None = None
        self._sweep: Sweep | None = None
        self.value: float | None = None
        self.undefined: str | None = None
        if estimand.at is not None and (problem := self._choose_threshold(estimand.at)):
            self.undefined = problem
            return
        with np.errstate(all="ignore"):
            self.value = estimand.metric.value(self._judged(self.tallies.tally))
        if self.value is None:
            self.undefined = estimand.metric.why_undefined(self.tallies.tally, estimand.prevalence)

    def _choose_threshold(self, bound: Bound) -> str | None:
        tallier, estimand = self.tallier, self._estimand
        assert isinstance(tallier, BinaryTallier)
        if tallier.rows.scores is None:
            return "no_scores"
        self._sweep = Sweep(tallier.sorted.scale, estimand.metric, [bound], estimand.prevalence)
        best = int(self._sweep.best(self.tallies.tally))
        if best < 0:
            return "no_feasible_threshold"
        self.threshold = float(self._sweep.thresholds[best])
        at_threshold = replace(tallier.rows.cut_at(self.threshold), scores=None)
        self.tallies = tallier_of(at_threshold, estimand.options).tallies
        return None

    def _judged(self, tally: Tally) -> Tally:
        estimand = self._estimand
        return (
            tally.at_prevalence(estimand.prevalence, estimand.metric.needs)
            if isinstance(tally, BinaryTally)
            else tally
        )

    def redo(self, counts: Array) -> Array:
        """The value in each of these resamples."""
        metric, weights = self._estimand.metric, self.tallier.rows.weigh(counts)
        if self._sweep is None:
            return metric.values(self._judged(self.tallier.tally(weights, metric.needs)))
        tally = self.tallier.tally(weights, "ranking")
        assert isinstance(tally, BinaryTally)
        return self._sweep.value_at(metric, tally, self._sweep.best(tally))


@dataclass(frozen=True)
class Finding:
    estimates: Sequence[Estimate]
    interval: Interval | None = None
    paired: PairedTest | None = None
    # Why there is no interval.
    undefined: str | None = None

    @property
    def difference(self) -> float | None:
        first, second = (estimate.value for estimate in self.estimates)
        return None if first is None or second is None else first - second


def read(estimand: Estimand, rows: Rows) -> Estimate:
    return Estimate(estimand, canonical(rows))


def _draw(estimand: Estimand, estimates: Sequence[Estimate]) -> Array:
    """The first model's value, less the second's if there is one, in every resample."""

    def measure(counts: Array) -> dict[str, Array]:
        first, *others = (estimate.redo(counts) for estimate in estimates)
        return {"value": first - sum(others)}

    return resample(estimates[0].tallier.rows, estimand.resamples, estimand.seed, measure)["value"]


def _unusable(estimand: Estimand, draws: Array) -> str | None:
    if often_undefined(draws):
        return "undefined_in_resamples"
    return "too_few_resamples" if len(draws) * (1 - estimand.level) < 2 - 1e-9 else None


def judge_one(estimand: Estimand, rows: Rows) -> Finding:
    """The report's interval, widened where that one would let a gate pass on luck."""
    metric, resampled = estimand.metric, estimand.resamples_one()
    estimate = Estimate(estimand, canonical(rows, resampled))
    value, tallies = estimate.value, estimate.tallies
    if value is None:
        return Finding([estimate], undefined=estimate.undefined)
    if resampled:
        draws = _draw(estimand, [estimate])
        if problem := _unusable(estimand, draws):
            return Finding([estimate], undefined=problem)
        interval = percentile(draws, estimand.level)
    else:
        interval = interval_of(metric, value, tallies, estimand.level, prevalence=estimand.prevalence)
    if interval is None:
        return Finding([estimate], undefined="too_few_rows")
    if resampled:
        interval = _corrected(interval, value, reach_of_unseen_rows(metric, tallies, 1, estimand.prevalence))
    if interval.method == "delong" and interval.thin and 0 < value < 1:
        # Near 1 the AUC's error is lopsided, which the logit scale allows for.
        reach = max(value - interval.low, interval.high - value) / (value * (1 - value))
        centre = math.log(value / (1 - value))
        interval = interval.covering(expit(centre - reach), expit(centre + reach))
    if interval.method != "wilson" or (tallies.weights_differ and interval.thin):
        down, up = reach_of_unseen_rows(metric, tallies, _unseen(estimand), estimand.prevalence)
        interval = interval.covering(value - down, value + up)
    return Finding([estimate], interval.within(metric.low, metric.high))


def judge_pair(estimand: Estimand, models: Sequence[Rows], cautious: bool) -> Finding:
    """About the first model less the second. A `cautious` interval allows for disagreements not yet seen."""
    metric = estimand.metric
    a, b = estimates = [Estimate(estimand, unique) for unique in unique_rows(models)]
    gap = Finding(estimates).difference
    if gap is None:
        return Finding(estimates, undefined=a.undefined or b.undefined)
    if estimand.resamples_pair():
        draws = _draw(estimand, estimates)
        if problem := _unusable(estimand, draws):
            return Finding(estimates, undefined=problem)
        paired = paired_bootstrap(draws, estimand.level)
    else:
        paired = _by_formula(metric, a.tallier, b.tallier, estimand.level)
    if paired is None:
        return Finding(estimates, undefined="too_few_rows")
    interval = paired.interval
    if cautious and interval.method == "bootstrap":
        step = reach_of_difference(metric, a.tallies, b.tallies, 0.5, estimand.prevalence)
        interval = _corrected(interval, gap, step)
    if interval.method != "tango":
        down, up = reach_of_difference(metric, a.tallies, b.tallies, _unseen(estimand), estimand.prevalence)
        widened = interval.covering(gap - down, gap + up)
        thin = interval.thin or any(
            is_thin(metric, side.tallies, interval.method, estimand.prevalence) for side in estimates
        )
        is_point = interval.high - interval.low < 1e-13
        interval = replace(widened if cautious or is_point else interval, thin=thin or widened != interval)
    span = metric.high - metric.low
    return Finding(estimates, interval.within(-span, span), paired)


def _corrected(percentiles: Interval, value: float, step: tuple[float, float]) -> Interval:
    """Resamples repeat a biased estimate's bias, so percentiles double it. Their mirror image removes it.

    A small batch also moves in whole rows, so each end goes one `step` further.
    """
    both = percentiles.covering(2 * value - percentiles.high, 2 * value - percentiles.low)
    return both.covering(both.low - step[0], both.high + step[1])


def _by_formula(metric: Metric, a: Tallier, b: Tallier, level: float) -> PairedTest | None:
    return paired_delong(a, b, level) if metric.interval == "delong" else mcnemar(metric, a, b, level)


def _unseen(estimand: Estimand) -> float:
    return unseen_rows((1 - estimand.level) / 2)
