"""A metric of one model, or the difference between two, with its interval."""

import math
from dataclasses import dataclass, replace

import numpy as np

from scoreline.core.inference import rule_of_three, small_samples
from scoreline.core.inference.estimands import Estimand, Estimator, draw, why_unusable
from scoreline.core.inference.intervals import Confidence, Interval, expit
from scoreline.core.inference.measure import measure
from scoreline.core.inference.paired import McNemar, PairedBootstrap, PairedDeLong, PairedMethod, PairedTest
from scoreline.core.inference.textbook import is_resampled, percentiles
from scoreline.core.rows import Rows, unique_rows
from scoreline.core.tallies.tallier import canonical
from scoreline.core.tallies.tally import Tally

# A difference gets the first of these that applies to it.
PAIRED_METHODS: tuple[PairedMethod, ...] = (McNemar(), PairedDeLong(), PairedBootstrap())


@dataclass(frozen=True)
class Estimate:
    value: float | None
    # The rows as they were judged: with `at`, cut at `threshold`.
    tally: Tally
    threshold: float | None = None
    # Why there is no value, or no interval.
    undefined: str | None = None
    interval: Interval | None = None


@dataclass(frozen=True)
class Difference:
    """The first model less the second. Their own estimates have no intervals."""

    first: Estimate
    second: Estimate
    value: float | None = None
    undefined: str | None = None
    interval: Interval | None = None
    test: PairedTest | None = None


def estimate_resamples(estimand: Estimand) -> bool:
    """Whether `estimate` needs `estimand.resamples`."""
    return estimand.at is not None or is_resampled(estimand.metric, estimand.prevalence)


def difference_resamples(estimand: Estimand) -> bool:
    """Whether `difference` needs `estimand.resamples`."""
    return _paired_method(estimand).resamples


def _paired_method(estimand: Estimand) -> PairedMethod:
    return next(method for method in PAIRED_METHODS if method.applies(estimand))


def _value_of(estimator: Estimator) -> Estimate:
    return Estimate(estimator.value, estimator.sample.tallies.tally, estimator.threshold, estimator.undefined)


def point_estimate(estimand: Estimand, rows: Rows) -> Estimate:
    """The value without an interval."""
    return _value_of(Estimator(estimand, canonical(rows)))


@np.errstate(all="ignore")
def estimate(estimand: Estimand, rows: Rows) -> Estimate:
    """The report's interval, widened where that one would let a gate pass on luck."""
    metric, resampled = estimand.metric, estimate_resamples(estimand)
    estimator = Estimator(estimand, canonical(rows, resampled))
    found, value, sample = _value_of(estimator), estimator.value, estimator.sample
    if value is None:
        return found
    interval: Interval | None
    if resampled:
        draws = draw([estimator])
        if problem := why_unusable(draws, estimand.level):
            return replace(found, undefined=problem)
        low, high, _ = percentiles(draws, estimand.level)
        down, up = rule_of_three.shifts(metric, sample, 1)
        interval = _mirrored(Interval(float(low), float(high), "bootstrap"), value, (float(down), float(up)))
    else:
        interval = measure([metric], sample, Confidence(estimand.level)).interval(0)
    if interval is None:
        return replace(found, undefined="too_few_rows")
    if interval.method == "delong" and interval.doubtful and 0 < value < 1:
        # Near 1 the AUC's error is lopsided, which the logit scale allows for.
        half_width = max(value - interval.low, interval.high - value) / (value * (1 - value))
        ends = expit(math.log(value / (1 - value)) + np.array([-half_width, half_width]))
        interval = interval.covering(*ends)
    if interval.method != "wilson" or (sample.tallies.weights_differ and interval.doubtful):
        down, up = rule_of_three.shifts(metric, sample, _unseen(estimand))
        interval = interval.covering(value - float(down), value + float(up))
    return replace(found, interval=interval.within(metric.low, metric.high))


@np.errstate(all="ignore")
def difference(estimand: Estimand, first: Rows, second: Rows) -> Difference:
    metric = estimand.metric
    a, b = (Estimator(estimand, unique) for unique in unique_rows([first, second]))
    found = Difference(_value_of(a), _value_of(b))
    if a.value is None or b.value is None:
        return replace(found, undefined=a.undefined or b.undefined)
    gap = a.value - b.value
    test = _paired_method(estimand).test(a, b, gap)
    if isinstance(test, str):
        return replace(found, value=gap, undefined=test)
    interval = test.interval
    if estimand.keep_level and interval.method == "bootstrap":
        interval = _mirrored(
            interval, gap, rule_of_three.shifts_of_difference(metric, a.sample, b.sample, 0.5)
        )
    if interval.method != "tango":
        down, up = rule_of_three.shifts_of_difference(metric, a.sample, b.sample, _unseen(estimand))
        widened = interval.covering(gap - down, gap + up)
        few = any(small_samples.few_rows(metric, side.sample) for side in (a, b))
        is_point = interval.high - interval.low < 1e-13
        doubtful = interval.doubtful or few or widened != interval
        interval = replace(widened if estimand.keep_level or is_point else interval, doubtful=doubtful)
    span = metric.high - metric.low
    return replace(found, value=gap, interval=interval.within(-span, span), test=test)


def _mirrored(percentiles: Interval, value: float, step: tuple[float, float]) -> Interval:
    """Resamples repeat a biased estimate's bias, so percentiles double it. Their mirror image removes it.

    A small batch also moves in whole rows, so each end goes one `step` further.
    """
    both = percentiles.covering(2 * value - percentiles.high, 2 * value - percentiles.low)
    return both.covering(both.low - step[0], both.high + step[1])


def _unseen(estimand: Estimand) -> float:
    return rule_of_three.unseen_rows((1 - estimand.level) / 2)
