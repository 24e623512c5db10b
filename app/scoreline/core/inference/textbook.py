"""The textbook intervals. They match other tools, and warn where they are known to cover too little."""

import math
from collections.abc import Sequence

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.inference import small_samples
from scoreline.core.inference.intervals import Confidence, Ends, Method, Sample, expit
from scoreline.core.inference.significance import z_for
from scoreline.core.inference.spreads.ranked import has_pairs, ranked_variance
from scoreline.core.metrics import Metric
from scoreline.core.metrics.matrix import fnr, fpr, npv, precision, recall, specificity
from scoreline.core.metrics.ranking import AUC, roc_auc
from scoreline.core.progress import checkpoint
from scoreline.core.tallies.tally import Tally, WeightedTallies

# Weights leave rounding dust where a variance is truly 0.
NO_VARIANCE = 1e-26
# Draws that are copied and put in order at one time, in some tens of milliseconds.
_DRAWS_AT_ONCE = 2**20


class Wilson(Method):
    """Wilson's (1927) score interval for a share of rows."""

    name = "wilson"

    def applies(self, metric: Metric, confidence: Confidence, prevalence: float | None) -> bool:
        return metric.share_at(prevalence) is not None

    def ends(self, metrics: Sequence[Metric], values: Array, sample: Sample, confidence: Confidence) -> Ends:
        rows = _hits_and_misses(metrics, sample.tallies.rows)
        pull = z_for(confidence.level) ** 2 / _effective_sizes(metrics, sample.tallies, rows)
        centre, half_width = values + pull / 2, np.sqrt(pull * (values * (1 - values) + pull / 4))
        return Ends(
            np.where(values == 0, 0, (centre - half_width) / (1 + pull)),
            np.where(values == 1, 1, (centre + half_width) / (1 + pull)),
            small_samples.few_of_an_outcome(rows, sample.tallies),
        )


def _hits_and_misses(metrics: Sequence[Metric], tally: Tally) -> Array:
    return np.array([metric.share(tally) for metric in metrics if metric.share]).swapaxes(0, 1)


def _effective_sizes(metrics: Sequence[Metric], tallies: WeightedTallies[Tally], rows: Array) -> Array:
    """How many equally weighted rows would pin each share as well as the batch does."""
    plain: Array = rows[0] + rows[1]
    if not tallies.weighted:
        return plain
    weights = _hits_and_misses(metrics, tallies.tally)
    total = weights[0] + weights[1]
    hits, misses = weights / total
    hit_squares, miss_squares = _hits_and_misses(metrics, tallies.squares) / total / total
    variance = hit_squares * misses**2 + miss_squares * hits**2
    sizes = np.where(variance > 0, hits * misses / variance, 1 / (hit_squares + miss_squares))
    return np.where(tallies.uneven, sizes, plain)


class DeLong(Method):
    """The normal interval of DeLong, DeLong and Clarke-Pearson (1988) for the AUC."""

    name = "delong"
    can_collapse = True

    def applies(self, metric: Metric, confidence: Confidence, prevalence: float | None) -> bool:
        return metric is roc_auc

    def ends(self, metrics: Sequence[Metric], values: Array, sample: Sample, confidence: Confidence) -> Ends:
        variance = np.where(has_pairs(sample.tallies), ranked_variance(AUC, sample)[1], np.nan)
        half_width = z_for(confidence.level) * np.sqrt(variance * (variance > NO_VARIANCE))
        return Ends(values - half_width, values + half_width, small_samples.few_rows(roc_auc, sample))


class Logit(Method):
    """Mercaldo, Lau and Zhou (2007): a predictive value's odds are the prior odds times a ratio of rates."""

    name = "logit"
    can_collapse = True

    def applies(self, metric: Metric, confidence: Confidence, prevalence: float | None) -> bool:
        return prevalence is not None and (metric is precision or metric is npv)

    def ends(self, metrics: Sequence[Metric], values: Array, sample: Sample, confidence: Confidence) -> Ends:
        z = z_for(confidence.level)
        low, high = np.array([self._ends(metric, sample, z) for metric in metrics]).swapaxes(0, 1)
        return Ends(np.minimum(low, values), np.maximum(high, values), small_samples.few_rows(npv, sample))

    def _ends(self, metric: Metric, sample: Sample, z: float) -> tuple[Array, Array]:
        tallies, prevalence = sample.tallies, sample.prevalence or 0.0
        log_odds = math.log(prevalence / (1 - prevalence))
        ratio, prior = ((recall, fpr), log_odds) if metric is precision else ((specificity, fnr), -log_odds)
        rates = np.array([rate.compute(tallies.tally) for rate in ratio])
        sizes = _effective_sizes(ratio, tallies, _hits_and_misses(ratio, tallies.rows))
        # An empty cell has no logit or no variance, so each gets z^2 / 2 rows more.
        added = z * z * ((rates == 0).any(0) | (rates == 1).all(0))
        rates, sizes = (rates * sizes + added / 2) / (sizes + added), sizes + added
        centre = prior + np.log(rates[0]) - np.log(rates[1])
        half_width = z * np.sqrt(((1 - rates) / rates / sizes).sum(0))
        return expit(centre - half_width), expit(centre + half_width)


class Percentile(Method):
    """Efron's percentile interval, over the resamples in which the metric is defined."""

    name = "bootstrap"
    can_collapse = True

    def applies(self, metric: Metric, confidence: Confidence, prevalence: float | None) -> bool:
        return confidence.resamples > 0

    def ends(self, metrics: Sequence[Metric], values: Array, sample: Sample, confidence: Confidence) -> Ends:
        draws = [sample.draws[metric.name] for metric in metrics]
        # Few draws share one call. Many would only be copied for it.
        step = max(1, _DRAWS_AT_ONCE // draws[0].size)
        stacks = (np.stack(draws[start : start + step], axis=1) for start in range(0, len(draws), step))
        found = [percentiles(stack, confidence.level)[:3] for stack in stacks]
        low, high, doubtful = map(np.concatenate, zip(*found, strict=True))
        defined = ~np.isnan(values).reshape(len(metrics), -1).all(1)
        few = np.zeros(values.shape, np.bool_)
        for index in np.flatnonzero(defined).tolist():
            few[index] = small_samples.few_rows(metrics[index], sample)
        return Ends(low, high, doubtful | few)


def percentiles(draws: Array, level: float) -> Ends:
    """Over the first axis."""
    shares, columns = [(1 - level) / 2, (1 + level) / 2], draws.reshape(len(draws), -1)
    ends, defined = np.empty((2, columns.shape[1])), np.empty(columns.shape[1], np.int64)
    step = max(1, _DRAWS_AT_ONCE // len(draws))
    for start in range(0, columns.shape[1], step):
        checkpoint()
        span = slice(start, start + step)
        block = columns[:, span]
        defined[span] = counts = np.count_nonzero(~np.isnan(block), axis=0)
        ends[:, span] = np.quantile(block, shares, axis=0)
        # `nanquantile` goes column by column, so it gets only those that need it.
        if (partly := np.flatnonzero((counts > 0) & (counts < len(draws)))).size:
            ends[:, start + partly] = np.nanquantile(block[:, partly], shares, axis=0)
    low, high = ends.reshape(2, *draws.shape[1:])
    return Ends(low, high, small_samples.few_resamples(defined, len(draws), level).reshape(low.shape))
