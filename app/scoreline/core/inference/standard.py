"""The textbook intervals, for users who must match other tools such as pROC and statsmodels.

They are Wilson's for a proportion, DeLong's for the AUC, and the percentile bootstrap if resamples are asked
for. All assume independent rows of equal weight, and cover too little on few rows. Where none applies, or it
would have no width, the padded interval stays.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.inference.estimates import Estimate, Estimator, PairedTest, draw
from scoreline.core.inference.influence import variance_of
from scoreline.core.inference.measure import influence_on, why_unusable
from scoreline.core.inference.padded import ConfidenceInterval, z_for
from scoreline.core.inference.ranked import on_steps
from scoreline.core.inference.sample import Sample
from scoreline.core.metrics import Metric
from scoreline.core.metrics.ranking import AUC, roc_auc

# An interval narrower than this is the rounding error around a point.
_NO_WIDTH = 1e-12
# On large samples the padded interval is within a few percent. One this much wider is a reason to warn.
_DOUBTED_FROM = 1.15


def method_of(metric: Metric, prevalence: float | None, resampled: bool) -> str | None:
    if metric.split_at(prevalence):
        return "wilson"
    if metric is roc_auc:
        return "delong"
    return "bootstrap" if resampled and metric.interval else None


@np.errstate(all="ignore")
def replace_limits(
    metrics: Sequence[Metric],
    sample: Sample,
    draws: Mapping[str, Array],
    level: float,
    values: Array,
    limits: Array,
    methods: Array,
) -> Array:
    """Overwrites the padded `limits` and their `methods`. Returns which of them may now be too narrow."""
    padded, z = limits.copy(), z_for(level)
    for line, metric in enumerate(metrics):
        value, method = values[line], method_of(metric, sample.prevalence, metric.name in draws)
        if method is None or np.isnan(value).all():
            continue
        if method == "wilson" and metric.split:
            found = _wilson(value, sum(metric.split(sample.weightings.rows)), z)
        elif method == "delong":
            found = value + np.multiply.outer([-z, z], np.sqrt(_delong_variance(sample)))
        else:
            found = _percentiles(draws[metric.name], level)
        wide = np.diff(found, axis=0)[0] > _NO_WIDTH * np.abs(value)
        limits[:, line] = np.where(wide, np.clip(found, metric.low, metric.high), limits[:, line])
        methods[line] = np.where(wide, method, methods[line]).tolist()
    return are_doubtful(values, limits, padded)


def are_doubtful(values: Array | float, limits: Array, padded: Array) -> Array:
    lower, upper = np.abs(padded - values) > _DOUBTED_FROM * np.abs(limits - values) + _NO_WIDTH
    return np.asarray(lower | upper)


def _wilson(value: Array, rows: Array | int, z: float) -> Array:
    pull = z * z / rows
    centre, half_width = value + pull / 2, np.sqrt(pull * (value * (1 - value) + pull / 4))
    low, high = (centre - half_width) / (1 + pull), (centre + half_width) / (1 + pull)
    return np.array([np.where(value == 0, 0, low), np.where(value == 1, 1, high)])


def _delong_variance(sample: Sample) -> Array:
    """It is NaN unless each class has two rows."""
    rows = sample.cells[2].sum(1)
    factors = np.where(rows > 1, rows / (rows - 1), np.nan)
    variance: Array = (np.array(on_steps(sample, AUC).variances) * factors).sum(0)
    return variance


def _percentiles(draws: Array, level: float) -> Array:
    """Over the first axis, without the resamples in which the metric is undefined."""
    ordered = np.sort(draws, axis=0)
    last = np.count_nonzero(~np.isnan(draws), axis=0) - 1
    # This is NumPy's default quantile, whose own form for NaN goes column by column.
    places = np.multiply.outer([(1 - level) / 2, (1 + level) / 2], np.maximum(last, 0))
    below, above = (
        np.take_along_axis(ordered, side(places).astype(np.intp), 0) for side in (np.floor, np.ceil)
    )
    limits: Array = below + (above - below) * (places % 1)
    return limits


@np.errstate(all="ignore")
def difference(padded: Estimate, a: Estimator, b: Estimator, resampled: bool) -> Estimate:
    """DeLong's paired test for the AUC, and the paired bootstrap on request. McNemar's exact test stays."""
    estimand, value = a.estimand, padded.value
    # Percentiles would double the bias of a tuned threshold.
    if value is None or padded.test is None or padded.test.name == "mcnemar_exact" or estimand.is_tuned:
        return padded
    if estimand.metric is roc_auc:
        first, second = (influence_on(roc_auc, np.array(value), model.sample).of_rows() for model in (a, b))
        of_class = a.sample.cells[2].sum(1)[a.rows.truth.astype(np.intp)]
        error = math.sqrt(variance_of((first - second) * np.sqrt(of_class / (of_class - 1)), a.rows))
        if not _NO_WIDTH < error < math.inf:
            return padded
        low, high = value - z_for(estimand.level) * error, value + z_for(estimand.level) * error
        interval = ConfidenceInterval(max(low, -1.0), min(high, 1.0), "delong")
        test = PairedTest("delong", math.erfc(abs(value) / error / math.sqrt(2)), value / error)
        return replace(padded, interval=interval, test=test)
    if not resampled:
        return padded
    if reason := why_unusable(draws := draw([a, b])):
        return Estimate(value, reason)
    low, high = _percentiles(draws, estimand.level).tolist()
    if high - low <= _NO_WIDTH:
        return padded
    # The slack keeps rounding from turning a tie into a win.
    against = int(min(np.count_nonzero(draws <= _NO_WIDTH), np.count_nonzero(draws >= -_NO_WIDTH)))
    p_value = min(1.0, 2 * (against + 1) / (int(np.count_nonzero(~np.isnan(draws))) + 1))
    return replace(
        padded, interval=ConfidenceInterval(low, high, "bootstrap"), test=PairedTest("bootstrap", p_value)
    )
