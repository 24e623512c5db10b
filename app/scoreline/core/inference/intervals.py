"""Confidence intervals for one model's metrics."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scoreline.core.arrays import Array, dot
from scoreline.core.inference.significance import z_for
from scoreline.core.inference.small_samples import is_thin, reach_of_unseen_rows, unseen_rows
from scoreline.core.metrics import Metric
from scoreline.core.metrics.matrix import fnr, fpr, npv, precision, recall, specificity
from scoreline.core.tallies.confusion import Confusion
from scoreline.core.tallies.tally import BinaryTally, Tally, WeightedTallies

# A result that so many resamples leave undefined says little about the batch.
MAX_UNDEFINED_SHARE = 0.025
# Narrower than this, an interval is rounding error around a point.
_NO_WIDTH = 1e-13


@dataclass(frozen=True)
class Interval:
    low: float
    high: float
    method: str
    # It rests on too few rows or resamples to be sure of its stated coverage.
    thin: bool = False

    def covering(self, low: float, high: float) -> "Interval":
        return replace(self, low=min(self.low, low), high=max(self.high, high))

    def within(self, low: float, high: float) -> "Interval":
        return replace(self, low=float(max(self.low, low)), high=float(min(self.high, high)))

    @property
    def is_point(self) -> bool:
        return self.high - self.low <= _NO_WIDTH * max(abs(self.high), 0.1)


def needs_resampling(metric: Metric, prevalence: float | None = None) -> bool:
    if prevalence is None or metric.prevalence_free:
        return metric.interval == "bootstrap"
    return metric.interval is not None and metric not in (precision, npv)


def interval_of(
    metric: Metric,
    value: float,
    tallies: WeightedTallies[Any],
    level: float,
    draws: Array | None = None,
    prevalence: float | None = None,
) -> Interval | None:
    """The interval around a metric's value, or None where it has none."""
    if metric.interval is None:
        return None
    if needs_resampling(metric, prevalence):
        found = None if draws is None else percentile(draws, level)
    elif prevalence is not None and not metric.prevalence_free:
        found = _predictive_value(metric, value, tallies, level, prevalence)
    elif metric.interval == "delong":
        found = _delong(tallies, level)
    else:
        found = wilson(value, effective_size(metric, tallies), level)
    if found is None:
        return None
    if found.is_point and found.method != "wilson":
        down, up = reach_of_unseen_rows(metric, tallies, unseen_rows(1 - level), prevalence)
        found = Interval(value - down, value + up, "rule_of_three", found.thin)
    thin = found.thin or is_thin(metric, tallies, found.method, prevalence)
    return Interval(
        float(max(found.low, metric.low)), float(min(found.high, metric.high)), found.method, thin
    )


def effective_size(metric: Metric, tallies: WeightedTallies[Tally]) -> float:
    """How many equally weighted rows would pin this proportion as well as the batch does."""
    assert metric.share is not None
    if not tallies.weights_differ:
        return float(sum(metric.share(tallies.rows)))
    hits, misses = map(float, metric.share(tallies.tally))
    total = hits + misses
    hit_squares, miss_squares = (float(squares) / total / total for squares in metric.share(tallies.squares))
    variance = hit_squares * (misses / total) ** 2 + miss_squares * (hits / total) ** 2
    return (hits / total) * (misses / total) / variance if variance > 0 else 1 / (hit_squares + miss_squares)


def wilson(share: float, size: float, level: float) -> Interval:
    pull = z_for(level) ** 2 / size
    reach = math.sqrt(pull * (share * (1 - share) + pull / 4))
    low, high = ((share + pull / 2 + side * reach) / (1 + pull) for side in (-1, 1))
    return Interval(0.0 if share == 0 else low, 1.0 if share == 1 else high, "wilson")


def percentile(draws: Array, level: float) -> Interval | None:
    defined = draws[~np.isnan(draws)]
    if not len(defined):
        return None
    low, high = np.quantile(defined, [(1 - level) / 2, (1 + level) / 2])
    # Each tail should hold at least five resamples.
    too_few = len(defined) * (1 - level) < 10 - 1e-9
    return Interval(float(low), float(high), "bootstrap", too_few or often_undefined(draws))


def often_undefined(draws: Array) -> bool:
    return bool(np.isnan(draws).mean() > MAX_UNDEFINED_SHARE)


def delong_variance(rows: Confusion, positive_spread: float, negative_spread: float) -> float | None:
    """Joins each class's spread of placements; None without two rows of each class."""
    positives, negatives = float(rows.positives), float(rows.negatives)
    if min(positives, negatives) < 2:
        return None
    return positive_spread * positives / (positives - 1) + negative_spread * negatives / (negatives - 1)


def _delong(tallies: WeightedTallies[BinaryTally], level: float) -> Interval | None:
    ranking, squares = tallies.tally.ranking, tallies.squares.ranking
    auc, positives, negatives = float(ranking.auc), ranking.actual_positives, ranking.actual_negatives
    # A row's placement is the share of the other class that it beats; each is taken less the AUC.
    of_positives = 1 - auc - (ranking.step_fp + ranking.step_fp_before) / (2 * negatives)
    # All negatives between two steps share a placement, as do those tied with a step.
    between = ranking.positives_from / positives - auc
    in_gaps = np.concatenate([squares.negatives_from[:1], squares.step_fp_before])
    in_gaps[:-1] -= squares.step_fp
    spread = dot(in_gaps, np.square(between))
    if squares.step_fp is not squares.step_fp_before:
        spread += dot(squares.step_fp - squares.step_fp_before, np.square((between[1:] + between[:-1]) / 2))
    variance = delong_variance(
        tallies.rows.cells,
        float(dot(squares.positives, np.square(of_positives)) / positives**2),
        float(spread / negatives**2),
    )
    if variance is None:
        return None
    # Weights leave rounding dust where the variance is truly 0.
    reach = z_for(level) * math.sqrt(variance) if variance > 1e-26 else 0
    return Interval(auc - reach, auc + reach, "delong")


def _predictive_value(
    metric: Metric, value: float, tallies: WeightedTallies[BinaryTally], level: float, prevalence: float
) -> Interval:
    """The logit interval of Mercaldo, Lau and Zhou: the odds are the prior odds times a ratio of rates."""
    z, is_precision = z_for(level), metric is precision
    metrics = (recall, fpr) if is_precision else (specificity, fnr)
    rates = [(rate.value(tallies.tally) or 0.0, effective_size(rate, tallies)) for rate in metrics]
    if any(rate == 0 for rate, _ in rates) or all(rate == 1 for rate, _ in rates):
        # An empty cell has no logit or no variance, so each gets z^2 / 2 rows more.
        rates = [((rate * size + z * z / 2) / (size + z * z), size + z * z) for rate, size in rates]
    prior = math.log(prevalence / (1 - prevalence)) * (1 if is_precision else -1)
    centre = prior + math.log(rates[0][0]) - math.log(rates[1][0])
    reach = z * math.sqrt(sum((1 - rate) / rate / size for rate, size in rates))
    return Interval(expit(centre - reach), expit(centre + reach), "logit").covering(value, value)


def expit(logit: float) -> float:
    return math.exp(-np.logaddexp(0, -logit))
