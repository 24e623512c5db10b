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
    Contrast,
    mcnemar,
    paired_bootstrap,
    paired_delong,
    reach_of_difference,
)
from scoreline.core.inference.small_samples import is_thin, reach_of_unseen_rows, unseen_rows
from scoreline.core.metrics import Metric
from scoreline.core.rows import Rows, to_records
from scoreline.core.tallies.tallier import BinaryLayout, Layout, canonical, lay_out
from scoreline.core.tallies.tally import BinaryTally, Evidence, Options, Tally
from scoreline.core.thresholds import Bound, Sweep


@dataclass(frozen=True)
class Question:
    """What to measure, and how."""

    metric: Metric
    options: Options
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


class Reading:
    """One model's answer to a question."""

    def __init__(self, question: Question, rows: Rows) -> None:
        self._question, self.layout = question, lay_out(rows, question.options)
        self.evidence: Evidence[Any] = self.layout.evidence
        self.threshold: float | None = None
        self._sweep: Sweep | None = None
        self.value: float | None = None
        self.undefined: str | None = None
        if question.at is not None and (problem := self._choose_threshold(question.at)):
            self.undefined = problem
            return
        with np.errstate(all="ignore"):
            self.value = question.metric.value(self._judged(self.evidence.tally))
        if self.value is None:
            self.undefined = question.metric.why_undefined(self.evidence.tally, question.prevalence)

    def _choose_threshold(self, bound: Bound) -> str | None:
        layout, question = self.layout, self._question
        assert isinstance(layout, BinaryLayout)
        if layout.rows.scores is None:
            return "no_scores"
        self._sweep = Sweep(layout.sorted.scale, question.metric, [bound], question.prevalence)
        best = int(self._sweep.best(self.evidence.tally))
        if best < 0:
            return "no_feasible_threshold"
        self.threshold = float(self._sweep.thresholds[best])
        at_threshold = replace(layout.rows.cut_at(self.threshold), scores=None)
        self.evidence = lay_out(at_threshold, question.options).evidence
        return None

    def _judged(self, tally: Tally) -> Tally:
        question = self._question
        return (
            tally.at_prevalence(question.prevalence, question.metric.needs)
            if isinstance(tally, BinaryTally)
            else tally
        )

    def redo(self, counts: Array) -> Array:
        """The value in each of these resamples."""
        metric, mass = self._question.metric, self.layout.rows.weigh(counts)
        if self._sweep is None:
            return metric.values(self._judged(self.layout.tally(mass, metric.needs)))
        tally = self.layout.tally(mass, "ranking")
        assert isinstance(tally, BinaryTally)
        return self._sweep.value_at(metric, tally, self._sweep.best(tally))


@dataclass(frozen=True)
class Finding:
    readings: Sequence[Reading]
    interval: Interval | None = None
    contrast: Contrast | None = None
    # Why there is no interval.
    undefined: str | None = None

    @property
    def difference(self) -> float | None:
        first, second = (reading.value for reading in self.readings)
        return None if first is None or second is None else first - second


def read(question: Question, rows: Rows) -> Reading:
    return Reading(question, canonical(rows))


def _draw(question: Question, readings: Sequence[Reading]) -> Array:
    """The first model's value, less the second's if there is one, in every resample."""

    def measure(counts: Array) -> dict[str, Array]:
        first, *others = (reading.redo(counts) for reading in readings)
        return {"value": first - sum(others)}

    return resample(readings[0].layout.rows, question.resamples, question.seed, measure)["value"]


def _unusable(question: Question, draws: Array) -> str | None:
    if often_undefined(draws):
        return "undefined_in_resamples"
    return "too_few_resamples" if len(draws) * (1 - question.level) < 2 - 1e-9 else None


def judge_one(question: Question, rows: Rows) -> Finding:
    """The report's interval, widened where that one would let a gate pass on luck."""
    metric, resampled = question.metric, question.resamples_one()
    reading = Reading(question, canonical(rows, resampled))
    value, evidence = reading.value, reading.evidence
    if value is None:
        return Finding([reading], undefined=reading.undefined)
    if resampled:
        draws = _draw(question, [reading])
        if problem := _unusable(question, draws):
            return Finding([reading], undefined=problem)
        interval = percentile(draws, question.level)
    else:
        interval = interval_of(metric, value, evidence, question.level, prevalence=question.prevalence)
    if interval is None:
        return Finding([reading], undefined="too_few_rows")
    if resampled:
        interval = _corrected(interval, value, reach_of_unseen_rows(metric, evidence, 1, question.prevalence))
    if interval.method == "delong" and interval.thin and 0 < value < 1:
        # Near 1 the AUC's error is lopsided, which the logit scale allows for.
        reach = max(value - interval.low, interval.high - value) / (value * (1 - value))
        centre = math.log(value / (1 - value))
        interval = interval.covering(expit(centre - reach), expit(centre + reach))
    if interval.method != "wilson" or (evidence.weights_differ and interval.thin):
        down, up = reach_of_unseen_rows(metric, evidence, _unseen(question), question.prevalence)
        interval = interval.covering(value - down, value + up)
    return Finding([reading], interval.within(metric.low, metric.high))


def judge_pair(question: Question, models: Sequence[Rows], cautious: bool) -> Finding:
    """About the first model less the second. A `cautious` interval allows for disagreements not yet seen."""
    metric = question.metric
    a, b = readings = [Reading(question, records) for records in to_records(models)]
    gap = Finding(readings).difference
    if gap is None:
        return Finding(readings, undefined=a.undefined or b.undefined)
    if question.resamples_pair():
        draws = _draw(question, readings)
        if problem := _unusable(question, draws):
            return Finding(readings, undefined=problem)
        contrast = paired_bootstrap(draws, question.level)
    else:
        contrast = _by_formula(metric, a.layout, b.layout, question.level)
    if contrast is None:
        return Finding(readings, undefined="too_few_rows")
    interval = contrast.interval
    if cautious and interval.method == "bootstrap":
        step = reach_of_difference(metric, a.evidence, b.evidence, 0.5, question.prevalence)
        interval = _corrected(interval, gap, step)
    if interval.method != "tango":
        down, up = reach_of_difference(metric, a.evidence, b.evidence, _unseen(question), question.prevalence)
        widened = interval.covering(gap - down, gap + up)
        thin = interval.thin or any(
            is_thin(metric, side.evidence, interval.method, question.prevalence) for side in readings
        )
        is_point = interval.high - interval.low < 1e-13
        interval = replace(widened if cautious or is_point else interval, thin=thin or widened != interval)
    span = metric.high - metric.low
    return Finding(readings, interval.within(-span, span), contrast)


def _corrected(percentiles: Interval, value: float, step: tuple[float, float]) -> Interval:
    """Resamples repeat a biased estimate's bias, so percentiles double it. Their mirror image removes it.

    A small batch also moves in whole rows, so each end goes one `step` further.
    """
    both = percentiles.covering(2 * value - percentiles.high, 2 * value - percentiles.low)
    return both.covering(both.low - step[0], both.high + step[1])


def _by_formula(metric: Metric, a: Layout, b: Layout, level: float) -> Contrast | None:
    return paired_delong(a, b, level) if metric.interval == "delong" else mcnemar(metric, a, b, level)


def _unseen(question: Question) -> float:
    return unseen_rows((1 - question.level) / 2)
