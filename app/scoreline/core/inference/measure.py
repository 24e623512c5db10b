"""All the metrics of one model with their padded intervals, in one call."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.inference import ranked, tables
from scoreline.core.inference.influence import (
    Influence,
    of_class_sum,
    of_pair_function,
    of_row_mean,
)
from scoreline.core.inference.padded import (
    PADDED,
    PADDED_BOOTSTRAP,
    Padded,
    student_factor,
)
from scoreline.core.inference.sample import Sample
from scoreline.core.inference.two_phase import Padding
from scoreline.core.metrics import Metric, forms
from scoreline.core.metrics.costs import cost, row_cost_of
from scoreline.core.rows import TargetType

# The reason that there is no interval.
ONE_CLUSTER = "one_cluster"
# These give a standard error to within about 5%, where the request names no number. The fewest give 11%.
DEFAULT_RESAMPLES, _FEWEST_RESAMPLES = 200, 40
_BY_FORM: dict[type, Callable[..., Influence]] = {
    forms.RowMean: of_row_mean,
    forms.Ranked: ranked.of_ranked,
    forms.RankedPooled: ranked.of_ranked_pooled,
    forms.RankedMean: ranked.of_ranked_mean,
    forms.RankedBalanced: ranked.of_ranked_balanced,
    forms.ClassSum: of_class_sum,
    forms.OfPairs: of_pair_function,
}


def influence_on(metric: Metric, value: Array, sample: Sample) -> Influence:
    found = _BY_FORM[type(metric.form)](metric, metric.form, value, sample)
    if sample.two_phase and sample.two_phase.guessed:
        # The guessed labels may all be wrong, which would bias the estimate by this much.
        error = value - metric.values(sample.guessed_otherwise.judged(metric.needs))
        return found._replace(bias=found.bias + np.where(np.isfinite(error), error, 0))
    return found


def has_formula(metric: Metric, target_type: TargetType) -> bool:
    """Whether each row's influence on the metric is known. If not, its variance comes from resamples."""
    return target_type not in metric.resampled_for


def is_of_binary_matrix(metric: Metric, sample: Sample) -> bool:
    if metric is cost and row_cost_of(sample.counts) is not None:
        return False
    return sample.is_binary and metric.needs == "matrix" and not metric.is_maximum


def method_of(metric: Metric) -> str | None:
    if not metric.interval:
        return None
    return PADDED_BOOTSTRAP if metric.resampled_for else PADDED


@np.errstate(all="ignore")
def measure(metrics: Sequence[Metric], sample: Sample, draws: Mapping[str, Array] | None = None) -> Padded:
    """The metrics are on the first axis, and the members of a stack on the second. NaN stands for undefined.

    `draws` has the resampled values of the metrics that have no formula. Without them, those get no interval.
    """
    counts, shape = sample.counts, (len(metrics), *sample.shape)
    # These are the value, the two means, the two variances, the design effect and its degrees of freedom.
    found, bounds = np.full((7, *shape), np.nan), _bounds(tuple(metrics)).copy()
    judged = {needs: sample.judged(needs) for needs in {m.needs for m in metrics}}
    readable, strata = {needs for needs in judged if counts.has(needs)}, sample.two_phase
    computed, value = [], found[0]
    for line, metric in enumerate(metrics):
        if (metric.needs in readable or metric.can_read(counts)) and not (
            strata and sample.lacks_labels(metric)
        ):
            value[line] = metric.compute(judged[metric.needs])
            computed.append((line, metric))
        if metric.limits:
            bounds[2:, line] = metric.limits(counts)
    low, high, floor, ceiling = bounds.reshape(4, -1, *(1,) * len(sample.shape)) + np.zeros(shape)
    # Adding 0 * value turns an infinite value into NaN.
    np.add(np.minimum(np.maximum(value, low), high), 0 * value, out=value)

    paddings, of_matrix, of_rows = [], {}, {}
    undefined = np.isnan(value).reshape(len(metrics), -1).all(1).tolist()
    for line, metric in computed:
        if undefined[line] or not metric.interval:
            continue
        if is_of_binary_matrix(metric, sample):
            of_matrix[line] = metric
        elif metric.hits and not sample.is_binary:
            paddings.append(([line], tables.pad_proportion(metric, sample)))
        elif metric.form is not None:
            of_rows[line] = influence_on(metric, value[line], sample)
        elif draws and metric.name in draws:
            shifts = shifts_in_range(metric, value[line], sample)
            of_rows[line] = from_draws(draws[metric.name], value[line], shifts, [sample])
    if of_matrix:
        paddings.append((list(of_matrix), tables.pad_matrix(list(of_matrix.values()), sample)))
    if lines := list(of_rows):
        ranged = np.array([value, floor, ceiling]).take(lines, 1)
        paddings.append((lines, pad_all(list(of_rows.values()), ranged, sample)))
    means, variances, effect, degrees = found[1:3], found[3:5], found[5], found[6]
    for lines, padding in paddings:
        index = np.array(lines)
        means[:, index], variances[:, index], effect[index], degrees[index] = padding
    variances += 0 * value
    return Padded(value, means, variances, floor, ceiling, effect, np.fmin(degrees, np.inf))


@lru_cache(256)
def _bounds(metrics: tuple[Metric, ...]) -> Array:
    """The lowest and the highest value of each, twice. The options may narrow the second pair."""
    return np.array([(metric.low, metric.high) * 2 for metric in metrics], np.float64).T


def pad_all(influences: Sequence[Influence], ranged: Array, sample: Sample) -> Padding:
    """`ranged` has the values, their floors and their ceilings."""
    value, floor, ceiling = ranged
    variance, effect = np.ones((2, *value.shape))
    degrees = np.full(value.shape, np.inf)
    shifts, beyond = np.empty((2, 2, *value.shape))
    for line, each in enumerate(influences):
        variance[line], shifts[:, line] = each.variance, each.shifts
        # An estimate that is biased upwards has its lower limit extended by the bias, and the upper stays.
        # But resamples that run high may also have found a better threshold, which the batch just missed.
        beyond[0, line], beyond[1, line] = each.bias, -each.bias
        if each.from_resamples:
            beyond[:, line] = np.abs(each.bias)
        if sample.two_phase and np.isfinite(each.variance) and not each.from_resamples:
            variance[line] = max(variance[line] - sample.two_phase.saving(each.of_rows()), 0)
    # Where no row points towards a limit, as when all scores are equal, one more row still could.
    any_row = np.minimum([value - floor, ceiling - value], 1) / (effective_rows(sample) + 1)
    shifts = np.where(shifts > 1e-9 * any_row, shifts, any_row)
    if sample.clusters is not None:
        effect, degrees = sample.clusters.of_rows(each.of_rows() for each in influences)
        for line in np.flatnonzero([each.from_resamples for each in influences]).tolist():
            # Resamples draw whole clusters, so their variance lacks only the allowance for few clusters.
            variance[line] *= (1 + 1 / degrees[line]) * student_factor(degrees[line]) ** 2 / effect[line]
        clumps = np.reshape([each.clumps for each in influences], (-1, *(1 for _ in sample.shape)))
        shifts *= sample.clusters.added_rows(effect, variance, shifts, clumps)
    down, up = shifts + np.maximum(beyond, 0)
    means = np.array([value - down, value + up])
    return means, variance * effect + shifts * shifts, effect, degrees


def effective_rows(sample: Sample) -> Array:
    rows: Array = np.square(sample.counts.total) / sample.weightings.squares.total
    return rows


def deciding_rows(metric: Metric, sample: Sample) -> Array:
    """How many rows like the added one the metric rests on: for the AUC, those of the smaller class."""
    if sample.is_binary and metric.prevalence_free:
        rows: Array = (sample.cells[0].sum(1) / sample.added.max(1)).min(0)
        return rows
    return effective_rows(sample)


def shifts_in_range(metric: Metric, value: Array | float, sample: Sample) -> Array:
    """Where nothing tells which row is the worst, one row's part of the whole range stands in."""
    (floor, ceiling), rows = metric.range_on(sample.counts), deciding_rows(metric, sample)
    shifts: Array = np.array([value - floor, np.minimum(ceiling - value, 1 + np.abs(value))]) / (rows + 1)
    return shifts


def why_unusable(draws: Array) -> str | None:
    if len(draws) < _FEWEST_RESAMPLES:
        return "too_few_resamples"
    return "undefined_in_resamples" if np.isnan(draws).mean() > 0.025 else None


def from_draws(draws: Array, value: Array | float, shifts: Array, samples: Sequence[Sample]) -> Influence:
    """For one model's value, or the first's minus the second's."""
    undefined = np.isnan(draws)
    size = len(draws) - undefined.sum(0)
    mean = np.nansum(draws, 0) / size
    variance = np.nansum(np.square(draws - mean), 0) / size
    usable = (len(draws) >= _FEWEST_RESAMPLES) & (undefined.mean(0) <= 0.025)

    def errors() -> Array:
        """Resamples tell no influence. How the errors gather in clusters stands in for how it does."""
        first, *others = (each.clusters.truth != each.clusters.predicted for each in samples if each.clusters)
        wrong = first.astype(np.float64) - sum(others)
        assert samples[0].clusters is not None
        centred: Array = wrong - np.average(wrong, weights=samples[0].clusters.weights)
        return centred

    return Influence(np.where(usable, variance, np.nan), shifts, errors, None, mean - value, True)
