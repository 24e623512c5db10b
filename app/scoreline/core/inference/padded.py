"""The padded interval: this project's own, and the one that keeps its level on few rows.

For its lower end, add the worst row that the batch could have had; for its upper end, the best. Then take the
quantile of a Beta distribution with that mean and variance.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.inference.beta import padded_ends
from scoreline.core.inference.clusters import (
    ONE_CLUSTER,
    Clustering,
    clustering_of,
    count_clusters,
    degrees_of_freedom,
    variance_ratio,
)
from scoreline.core.inference.estimands import Estimand, Estimator
from scoreline.core.inference.intervals import Confidence, Ends, Method, Sample
from scoreline.core.inference.significance import z_for
from scoreline.core.inference.small_samples import few_flagged
from scoreline.core.inference.spreads import has_spread, spreads_of
from scoreline.core.inference.spreads.resampled import of_resamples
from scoreline.core.inference.spreads.spread import UNKNOWN, Spread
from scoreline.core.metrics import Metric
from scoreline.core.progress import checkpoint
from scoreline.core.tallies.tallier import Tallier, canonical

# For a variance to within a tenth, where the request names no number.
FEW_RESAMPLES = 200
_BELOW_ONE = np.nextafter(1, 0)


class _Spreads(NamedTuple):
    """The spreads of several metrics, with a line for each. `shifts` and `seen` are down, then up."""

    shifts: Array
    seen: Array
    variance: Array
    bias: Array
    down_rows: Array

    @classmethod
    def of(cls, spreads: Sequence[Spread], shape: tuple[int, ...]) -> Self:
        shifts, seen = np.empty((2, 2, *shape))
        variance, bias, down_rows = np.empty((3, *shape))
        for index, spread in enumerate(spreads):
            shifts[0, index], shifts[1, index] = spread.down, spread.up
            seen[0, index], seen[1, index] = spread.seen_down, spread.seen_up
            variance[index], bias[index], down_rows[index] = spread.variance, spread.bias, spread.down_rows
        return cls(shifts, seen, variance, bias, down_rows)


class Padded(Method):
    name = "padded"

    def applies(self, metric: Metric, confidence: Confidence, prevalence: float | None) -> bool:
        return confidence.at is None and has_spread(metric)

    def spreads(
        self, metrics: Sequence[Metric], values: Array, sample: Sample, confidence: Confidence
    ) -> list[Spread]:
        return spreads_of(metrics, values, sample)

    def ends(self, metrics: Sequence[Metric], values: Array, sample: Sample, confidence: Confidence) -> Ends:
        tallier, effect = sample.tallier, None
        clusters = None if tallier is None else count_clusters(tallier.rows)
        if clusters == 1:
            return Ends(values * np.nan, values * np.nan, undefined=ONE_CLUSTER)
        spreads = self.spreads(metrics, values, sample, confidence)
        if tallier and clusters:
            effect = np.array([_design_effects(spread, tallier, confidence.level) for spread in spreads]).T
        together = _Spreads.of(spreads, values.shape)
        ranges = np.array([metric.range_on(sample.tallies.tally) for metric in metrics]).T
        floor, ceiling = ranges.reshape(2, -1, *(1 for _ in values.shape[1:]))
        low, high = _on_the_unit_scale(values - floor, ceiling - floor, together, confidence.level, effect)
        # An estimate that runs high may be further above the truth, but is no nearer for it.
        bias, none = together.bias, 0 * together.variance
        low = np.maximum(np.minimum(low + floor, values) - np.maximum(bias, none), floor)
        # Rounding can leave a value just under its floor.
        low = np.minimum(low, values)
        high = np.maximum(np.minimum(high + floor - np.minimum(bias, none), ceiling), values)
        undefined = next((spread.undefined for spread in spreads if spread.undefined), None)
        return Ends(low, high, few_flagged(metrics, sample), undefined)


def _on_the_unit_scale(
    values: Array, span: Array, spreads: _Spreads, level: float, effect: Array | None
) -> tuple[Array, Array]:
    """Both ends for values from 0 to `span`, which map to x / span, or if unbounded to x / (c + x).

    The odds a / b of two counts fall to a / (b + 1) and rise to (a + 1) / b. With the c that these moves
    imply, a large ratio gets Clopper and Pearson's interval for its two counts. c is at least 1.
    """
    ratio, (down, up) = np.isinf(span), spreads.shifts
    unit = up * (values - down) / down
    unit = np.where(ratio, np.where((unit > 1) & (unit < np.inf), unit, 1), span)
    scale = unit + ratio * values
    room = np.array([values, np.maximum(scale - values, 0)]) / scale
    slope = unit / (scale * scale)
    shift = spreads.shifts * slope / (1 + ratio * np.array([-down, up]) / scale)
    rows = np.array([spreads.down_rows, np.ones_like(values)])
    ends = np.array(
        padded_ends(room, spreads.variance * slope * slope, shift, level, rows, effect, spreads.seen * slope)
    )
    low, high = ends * unit / (1 - ratio * np.minimum(ends, _BELOW_ONE))
    return low, high


def _design_effects(spread: Spread, tallier: Tallier, level: float) -> list[float]:
    """For the lower and the upper end."""
    checkpoint()
    if np.isnan(spread.variance):
        return [1.0, 1.0]
    ends = zip(clusterings_on(spread, tallier), (spread.down, spread.up), strict=True)
    return [each.design_effect(z_for(level), float(spread.variance), float(shift)) for each, shift in ends]


def clusterings_on(spread: Spread, tallier: Tallier) -> list[Clustering]:
    """For the lower and the upper end."""
    rows = tallier.rows
    if spread.cluster_ratio is not None:
        return 2 * [clustering_of(spread.cluster_ratio, spread.members(rows), rows)]
    influence = spread.influence(tallier)
    clustering = clustering_of(variance_ratio(influence, rows), spread.members(rows), rows)
    return [replace(clustering, degrees=degrees) for degrees in degrees_of_freedom(influence, rows)]


class PaddedBootstrap(Padded):
    """The same, with the variance and the bias from resamples."""

    name = "padded_bootstrap"
    needs_rows = True

    def applies(self, metric: Metric, confidence: Confidence, prevalence: float | None) -> bool:
        return not metric.is_maximum or confidence.resamples > 0

    def spreads(
        self, metrics: Sequence[Metric], values: Array, sample: Sample, confidence: Confidence
    ) -> list[Spread]:
        if sample.tallier is None:
            return [UNKNOWN for _ in metrics]
        rows, options = canonical(sample.tallier.rows, resampled=True), sample.tallier.options
        level, resamples = confidence.level, confidence.resamples
        estimands = [
            Estimand(
                metric,
                options,
                level,
                confidence.seed,
                sample.prevalence,
                confidence.at,
                True,
                resamples or FEW_RESAMPLES,
            )
            for metric in metrics
        ]
        return [
            of_resamples([Estimator(estimand, rows)], value)
            for estimand, value in zip(estimands, values.tolist(), strict=True)
        ]
