"""A metric of one model, or the difference between two, with its interval."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from scoreline.core.inference.estimands import Estimand, Estimator
from scoreline.core.inference.intervals import Confidence, Interval
from scoreline.core.inference.measure import measure, method_of
from scoreline.core.inference.padded import FEW_RESAMPLES
from scoreline.core.inference.padded_difference import PaddedBootstrapDifference, PaddedDifference
from scoreline.core.inference.paired import McNemar, PairedBootstrap, PairedDeLong, PairedMethod, PairedTest
from scoreline.core.rows import Rows, unique_rows
from scoreline.core.tallies.tallier import canonical
from scoreline.core.tallies.tally import Tally

# A difference gets the first of these that applies to it.
PAIRED_METHODS: tuple[PairedMethod, ...] = (
    McNemar(),
    PairedDeLong(),
    PairedBootstrap(),
    PaddedDifference(),
    PaddedBootstrapDifference(),
)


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
    method = method_of(estimand.metric, _confidence(estimand), estimand.prevalence)
    return method is not None and method.needs_rows


def difference_resamples(estimand: Estimand) -> bool:
    """Whether `difference` needs `estimand.resamples`."""
    return _paired_method(estimand, plain=True).resamples


def _confidence(estimand: Estimand) -> Confidence:
    # Whoever asks for one metric by name gets an interval, also where that takes resamples.
    return Confidence(estimand.level, True, estimand.resamples or FEW_RESAMPLES, estimand.seed, estimand.at)


def _paired_method(estimand: Estimand, plain: bool) -> PairedMethod:
    return next(method for method in PAIRED_METHODS if method.applies(estimand, plain))


def _needed(estimand: Estimand, rows: Rows) -> Rows:
    """Without the scores that a metric of the matrix never reads, few rows are unique."""
    return replace(rows, scores=None) if estimand.metric.needs == "matrix" and estimand.at is None else rows


def _value_of(estimator: Estimator) -> Estimate:
    return Estimate(estimator.value, estimator.sample.tallies.tally, estimator.threshold, estimator.undefined)


def point_estimate(estimand: Estimand, rows: Rows) -> Estimate:
    """The value without an interval."""
    return _value_of(Estimator(estimand, canonical(_needed(estimand, rows))))


def estimate(estimand: Estimand, rows: Rows) -> Estimate:
    """With the interval of a report that keeps its level."""
    return estimates_at(estimand, rows, [estimand.level])[0]


def estimates_at(estimand: Estimand, rows: Rows, levels: Sequence[float]) -> list[Estimate]:
    """The same at each of several levels, from one tally."""
    estimand = replace(estimand, keep_level=True)
    # Weights for a prevalence are summed in the order of the rows.
    in_order = estimand.prevalence is not None
    estimator = Estimator(estimand, canonical(_needed(estimand, rows), in_order))
    found = _value_of(estimator)
    if found.value is None:
        return [found for _ in levels]
    by_level = {}
    for level in set(levels):
        measured = measure([estimand.metric], estimator.sample, replace(_confidence(estimand), level=level))
        interval = measured.interval(0)
        undefined = None if interval else measured.undefined or "too_few_rows"
        by_level[level] = replace(found, interval=interval, undefined=undefined)
    return [by_level[level] for level in levels]


@np.errstate(all="ignore")
def difference(estimand: Estimand, first: Rows, second: Rows) -> Difference:
    models = [first, second]
    if estimand.keep_level or first.cluster is not None:
        estimand = replace(estimand, keep_level=True, resamples=estimand.resamples or FEW_RESAMPLES)
        models = [_needed(estimand, rows) for rows in models]
    a, b = (Estimator(estimand, unique) for unique in unique_rows(models))
    found = Difference(_value_of(a), _value_of(b))
    if a.value is None or b.value is None:
        return replace(found, undefined=a.undefined or b.undefined)
    gap, plain = a.value - b.value, first.cluster is None and not a.tallier.tallies.weights_differ
    test = _paired_method(estimand, plain).test(a, b, gap)
    if isinstance(test, str):
        return replace(found, value=gap, undefined=test)
    floor, ceiling = estimand.metric.range_on(found.first.tally)
    span = max(ceiling - floor, abs(gap))
    return replace(found, value=gap, interval=test.interval.within(-span, span), test=test)
