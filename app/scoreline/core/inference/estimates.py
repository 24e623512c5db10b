"""Metrics with their intervals: `measure` serves a report, and `estimate` a decision on one model or two."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from scoreline.core.accumulators import AnyAccumulator, MetricOptions, canonical
from scoreline.core.arrays import Array
from scoreline.core.inference import exact, ranked, tables
from scoreline.core.inference.bootstrap import resample
from scoreline.core.inference.influence import (
    Influence,
    of_class_sum,
    of_pair_function,
    of_row_mean,
    typical_shifts,
    variance_of,
)
from scoreline.core.inference.padded import (
    PADDED,
    PADDED_BOOTSTRAP,
    ConfidenceInterval,
    Padded,
    student_factor,
)
from scoreline.core.inference.sample import Sample, count_clusters
from scoreline.core.inference.two_phase import Padding
from scoreline.core.metrics import Metric, forms
from scoreline.core.metrics.costs import cost, row_cost_of, typical_row_costs
from scoreline.core.metrics.reasons import NO_LABELS, NO_THRESHOLD
from scoreline.core.rows import Rows, TargetType, unique_rows
from scoreline.core.thresholds import Bound, Sweep, best_threshold, best_values, binary_problems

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
        error = value - metric.values(sample.guessed_otherwise.judged(metric))
        return found._replace(bias=found.bias + np.where(np.isfinite(error), error, 0))
    return found


def has_formula(metric: Metric, target_type: TargetType) -> bool:
    """Whether each row's influence on the metric is known. If not, its variance comes from resamples."""
    of_a_table = metric.needs == "matrix" if target_type == "binary" else metric.hits is not None
    return not metric.is_maximum and (of_a_table or metric.form is not None)


def _is_of_binary_matrix(metric: Metric, sample: Sample) -> bool:
    if metric is cost and row_cost_of(sample.counts) is not None:
        return False
    return sample.is_binary and metric.needs == "matrix" and not metric.is_maximum


def method_of(metric: Metric) -> str | None:
    if not metric.interval:
        return None
    return PADDED if all(has_formula(metric, task) for task in metric.target_types) else PADDED_BOOTSTRAP


@np.errstate(all="ignore")
def measure(metrics: Sequence[Metric], sample: Sample, draws: Mapping[str, Array] | None = None) -> Padded:
    """The metrics are on the first axis, and the members of a stack on the second. NaN stands for undefined.

    `draws` has the resampled values of the metrics that have no formula. Without them, those get no interval.
    """
    counts, shape = sample.counts, (len(metrics), *sample.shape)
    value, effect, degrees = np.full((3, *shape), np.nan)
    means, variances = np.full((2, 2, *shape), np.nan)
    for line, metric in enumerate(metrics):
        if metric.can_read(counts) and not (sample.two_phase and sample.lacks_labels(metric)):
            value[line] = metric.compute(sample.judged(metric))
    ranges = np.array([(metric.low, metric.high, *metric.range_on(counts)) for metric in metrics], np.float64)
    low, high, floor, ceiling = ranges.T.reshape(4, -1, *(1 for _ in sample.shape)) + np.zeros(shape)
    defined = np.isfinite(value)
    value = np.where(defined, np.minimum(np.maximum(value, low), high), np.nan)
    ranged = np.array([value, floor, ceiling])

    found, of_matrix, of_rows = [], [], {}
    for line in np.flatnonzero(defined.reshape(len(metrics), -1).any(1)).tolist():
        metric = metrics[line]
        if not metric.interval:
            continue
        if _is_of_binary_matrix(metric, sample):
            of_matrix.append(line)
        elif metric.hits and not sample.is_binary:
            found.append(([line], tables.pad_proportion(metric, sample)))
        elif metric.form is not None:
            of_rows[line] = influence_on(metric, value[line], sample)
        elif draws and metric.name in draws:
            shifts = _shifts_in_range(metric, value[line], sample)
            of_rows[line] = _from_draws(draws[metric.name], value[line], shifts, [sample])
    if of_matrix:
        found.append((of_matrix, tables.pad_matrix([metrics[line] for line in of_matrix], sample)))
    if lines := list(of_rows):
        found.append((lines, _pad_all(list(of_rows.values()), ranged[:, lines], sample)))
    for lines, padding in found:
        means[:, lines], variances[:, lines], effect[lines], degrees[lines] = padding
    variances += 0 * value
    return Padded(value, means, variances, floor, ceiling, effect, np.where(degrees > 0, degrees, np.inf))


def _pad_all(influences: Sequence[Influence], ranged: Array, sample: Sample, paired: bool = False) -> Padding:
    """`ranged` has the values, their floors and their ceilings."""
    value, floor, ceiling = ranged
    variance, bias, effect, degrees = np.ones((4, *value.shape))
    shifts, degrees = np.empty((2, *value.shape)), degrees * np.inf
    for line, each in enumerate(influences):
        variance[line], bias[line], shifts[:, line] = each.variance, each.bias, each.shifts
        if sample.two_phase and np.isfinite(each.variance) and not each.from_resamples:
            variance[line] = max(variance[line] - sample.two_phase.saving(each.of_rows()), 0)
        if sample.clusters is not None:
            effect[line], degrees[line] = sample.clusters.design_effect(each.of_rows())
            if each.from_resamples:
                # Resamples draw whole clusters, so their variance lacks only the allowance for few clusters.
                variance[line] *= (1 + 1 / degrees[line]) * student_factor(degrees[line]) ** 2 / effect[line]
    # Where no row points towards a limit, as when all scores are equal, one more row still could.
    any_row = np.minimum([value - floor, ceiling - value], 1) / (_effective_rows(sample) + 1)
    shifts = np.where(shifts > 1e-9 * any_row, shifts, any_row)
    rows = effect
    # A clump of wrong rows would be wrong for both models, so it does not pad their difference.
    if sample.clusters is not None and not paired:
        clumps = np.reshape([each.clumps for each in influences], (-1, *(1 for _ in sample.shape)))
        rows = sample.clusters.added_rows(effect, variance, shifts)
        # The AUC needs less, and a whole clump would double its interval. It gets the geometric mean.
        rows = np.where(clumps, rows, np.sqrt(rows * effect))
    shifts *= rows
    # An estimate that is biased upwards has its lower limit extended by the bias. The upper one stays.
    means = np.array([value - shifts[0] - bias.clip(0), value + shifts[1] - bias.clip(max=0)])
    return means, variance * effect + shifts * shifts, effect, degrees


def _effective_rows(sample: Sample) -> Array:
    rows: Array = np.square(sample.counts.total) / sample.weightings.squares.total
    return rows


def _shifts_in_range(metric: Metric, value: Array | float, sample: Sample) -> Array:
    """Where nothing tells which row is the worst, one row's part of the whole range stands in."""
    (floor, ceiling), rows = metric.range_on(sample.counts), _effective_rows(sample)
    if sample.is_binary and metric.prevalence_free:
        # The smaller class decides.
        rows = (sample.cells[0].sum(1) / sample.added.max(1)).min(0)
    shifts: Array = np.array([value - floor, np.minimum(ceiling - value, 1 + np.abs(value))]) / (rows + 1)
    return shifts


def why_unusable(draws: Array) -> str | None:
    if len(draws) < _FEWEST_RESAMPLES:
        return "too_few_resamples"
    return "undefined_in_resamples" if np.isnan(draws).mean() > 0.025 else None


def _from_draws(draws: Array, value: Array | float, shifts: Array, samples: Sequence[Sample]) -> Influence:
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


@dataclass(frozen=True)
class Estimand:
    """What a decision measures, and how."""

    metric: Metric
    options: MetricOptions
    level: float
    seed: int = 0
    prevalence: float | None = None
    # Each model gets its best threshold under this constraint, which is chosen again in every resample.
    at: Bound | None = None
    resamples: int = DEFAULT_RESAMPLES
    # The metric is the cost, and each model that is `tuned` gets its cheapest threshold in every resample.
    cheapest: bool = False

    @property
    def is_tuned(self) -> bool:
        return self.at is not None or self.cheapest

    def is_resampled(self, target_type: TargetType) -> bool:
        return self.is_tuned or not has_formula(self.metric, target_type)


class PairedTest(NamedTuple):
    name: str
    p_value: float
    statistic: float | None = None


@dataclass(frozen=True)
class Estimate:
    """A metric of one model, or the difference between two."""

    value: float | None
    # Why there is no value, or no interval.
    undefined: str | None = None
    interval: ConfidenceInterval | None = None
    padded: Padded | None = None
    test: PairedTest | None = None

    def limits(self, level: float, factor: float = 1.0) -> Array:
        """The confidence limits at another level, on `factor` times as many rows."""
        assert self.padded is not None
        return (self.padded if factor == 1 else self.padded.on_more_rows(factor)).limits(level)[:, 0]


class Estimator:
    """An estimand on one model's rows. It has the value, or the reason that there is none."""

    def __init__(self, estimand: Estimand, rows: Rows) -> None:
        metric, prevalence = estimand.metric, estimand.prevalence
        self.estimand, self.rows, self.sample = estimand, rows, Sample.of(rows, estimand.options, prevalence)
        self._counts: AnyAccumulator = self.sample.counts
        self.threshold: float | None = None
        self.value: float | None = None
        self.undefined: str | None = None
        self._sweeps: list[Sweep] = []
        self._bounds = [estimand.at] if estimand.at else []
        if estimand.cheapest and rows.tuned:
            self._sweeps = [Sweep(*each, prevalence) for each in binary_problems(rows, estimand.options)]
        elif estimand.at is not None:
            self._choose_threshold()
        elif metric.needs_predictions and not rows.has_predictions:
            self.undefined = NO_THRESHOLD.code
        if not self.undefined and self.sample.lacks_labels(metric):
            self.undefined = NO_LABELS.code
        if self.undefined:
            return
        with np.errstate(all="ignore"):
            self.value = metric.value(self.sample.judged(metric))
        if self.value is None:
            self.undefined = metric.why_undefined(self.sample.counts, prevalence)
        elif prevalence is not None and metric.needs != "matrix" and not metric.prevalence_free:
            # The influence of a score knows only the rows' weights, so the prevalence moves into those.
            cells = self.sample.counts.cells
            factors = np.where(rows.truth, prevalence / cells.positives, (1 - prevalence) / cells.negatives)
            self.sample = Sample.of(replace(rows, weight=rows.weigh(factors)), estimand.options)

    def _choose_threshold(self) -> None:
        estimand, rows = self.estimand, self.rows
        if not self.sample.is_binary or rows.scores is None:
            self.undefined = "no_scores"
            return
        self._sweeps = [sweep := Sweep(rows, estimand.options, estimand.prevalence)]
        if (best := int(best_threshold(sweep.judged(rows.weights), estimand.metric, self._bounds))) < 0:
            self.undefined = "no_feasible_threshold"
            return
        self.threshold = sweep.threshold(best)
        at_threshold = replace(rows.cut_at(self.threshold), scores=None)
        self.sample = Sample.of(at_threshold, estimand.options, estimand.prevalence)

    def redo(self, repeats: Array) -> Array:
        """The value in each resample, from how often it holds each row."""
        metric, weights = self.estimand.metric, self.rows.weigh(repeats)
        if not self._sweeps:
            counts = self._counts.reweighted(weights)
            return metric.values(counts.at_prevalence(self.estimand.prevalence, metric.needs))
        total = np.zeros(len(weights))
        for sweep in self._sweeps:
            total += best_values(sweep.judged(weights), metric, self._bounds)
        return total

    def shifts(self) -> Array:
        """How far down and up one more row moves a resampled estimate."""
        if not self._sweeps or not self.sample.is_binary:
            if self.estimand.cheapest:
                return influence_on(cost, np.array(self.value), self.sample).shifts
            return _shifts_in_range(self.estimand.metric, self.value or 0.0, self.sample)
        # Try a row in each cell. A flagged one gets the highest score, and an unflagged one the lowest.
        rows, scores = self.rows, self.rows.given_scores
        truth, flagged = np.divmod(np.arange(4), 2)
        longer = Rows(
            "binary",
            np.append(rows.truth, truth > 0),
            np.append(rows.predicted, flagged > 0),
            np.append(scores, np.where(flagged, scores.max(), scores.min())),
            np.append(rows.repeats, [1] * 4),
            None if rows.weight is None else np.append(rows.weight, self.sample.added),
            row_cost=None
            if rows.row_cost is None
            else np.append(rows.row_cost, typical_row_costs(self._counts)[truth]),
            tuned=rows.tuned,
        )
        repeats = np.hstack([np.tile(rows.repeats, (5, 1)), np.eye(5, 4, -1, np.int64)])
        values = Estimator(self.estimand, longer).redo(repeats)
        moves = np.nan_to_num(values - values[0])
        return np.array([-moves.min(), moves.max()])


def estimators(estimand: Estimand, models: Sequence[Rows]) -> list[Estimator]:
    """For one model or two, on rows whose order depends on their values alone."""
    if estimand.metric.needs == "matrix" and not estimand.is_tuned:
        # Without the scores, which such a metric never reads, few rows are unique.
        models = [replace(rows, scores=None) for rows in models]
    in_order = estimand.prevalence is not None or estimand.is_resampled(models[0].target_type)
    ordered = unique_rows(models) if len(models) > 1 else [canonical(models[0], in_order)]
    return [Estimator(estimand, rows) for rows in ordered]


def draw(models: Sequence[Estimator]) -> Array:
    """The first model's value, minus the second's if there is one, in every resample."""

    def redo(repeats: Array) -> dict[str, Array]:
        first, *others = (model.redo(repeats) for model in models)
        return {"value": first - sum(others)}

    estimand = models[0].estimand
    return resample(models[0].rows, estimand.resamples, estimand.seed, redo)["value"]


@np.errstate(all="ignore")
def estimate(models: Sequence[Estimator]) -> Estimate:
    """The metric of one model, or the first model's minus the second's, with its padded interval."""
    first, *others = models
    estimand, sample = first.estimand, first.sample
    if reason := next((model.undefined for model in models if model.undefined), None):
        return Estimate(None, reason)
    value = (first.value or 0.0) - sum(model.value or 0.0 for model in others)
    if count_clusters(first.rows) == 1:
        return Estimate(value, ONE_CLUSTER)
    floor, ceiling = estimand.metric.range_on(sample.counts)
    if others:
        # Ratios have no range, and one this wide makes the Beta distribution a normal one.
        ceiling = min(ceiling - floor, 1e4 * (1 + sum(model.value or 0.0 for model in models)))
        floor = -ceiling
    ranged = np.array([[value], [floor], [ceiling]], np.float64)

    if resampled := estimand.is_resampled(first.rows.target_type):
        if reason := why_unusable(draws := draw(models)):
            return Estimate(value, reason)
        shifts = first.shifts() + sum(model.shifts()[::-1] for model in others)
        influence = _from_draws(draws, value, shifts, [model.sample for model in models])
        padding = _pad_all([influence], ranged, sample, bool(others))
    elif others:
        padding = _pad_difference(first, others[0], ranged)
    else:
        padded = measure([estimand.metric], sample)
        padding = padded.means, padded.variances, padded.effect, padded.degrees
    padded = Padded(ranged[0], padding[0], padding[1], ranged[1], ranged[2], padding[2], padding[3])
    low, high = padded.limits(estimand.level)[:, 0].tolist()
    if not low <= high:
        return Estimate(value, "too_few_rows")
    method = PADDED_BOOTSTRAP if resampled else PADDED
    test = None
    if others:
        test = _exact_test(*models) or PairedTest(method, min(2 * float(padded.tails(0).min()), 1.0))
    return Estimate(value, None, ConfidenceInterval(low, high, method), padded, test)


def _pad_difference(a: Estimator, b: Estimator, ranged: Array) -> Padding:
    metric, sample, rows = a.estimand.metric, a.sample, a.sample.counts.rows
    if _is_of_binary_matrix(metric, sample):
        return tables.pad_matrix_difference(metric, sample, rows, b.rows)
    if metric.hits and not sample.is_binary:
        return tables.pad_hits_difference(
            sample, rows, metric.hits(sample.counts), metric.hits(b.sample.counts)
        )
    first, second = (influence_on(metric, np.array(model.value), model.sample) for model in (a, b))
    own = first.of_rows() - second.of_rows()
    if metric.needs == "matrix":
        # The added row is one that only one of the models gets right.
        shifts = first.shifts + second.shifts[::-1]
    else:
        # With many classes a row has no one other label, so the two models trade places on it instead.
        other = -own
        if first.flipped and second.flipped:
            table = tables.JointTable(rows, b.rows)
            other = (first.flipped() - second.flipped()) * table.flip_factors.take(table.cell_of_rows)
        # The pool also has one row on which the models differ fully, since a batch may show no difference.
        full, weights = min(ranged[2, 0], 1) / (_effective_rows(sample) + 1), rows.weigh(rows.repeats)
        pool = np.concatenate([own, other, [-full, full]])
        weights, squares = (np.concatenate([each, each, [1, 1]]) for each in (weights, rows.weigh(weights)))
        shifts = typical_shifts(pool, weights, squares, [0])[:, 0]
        if sample.two_phase:
            # A positive that one model misses, and so goes unlabelled, may well be found by the other.
            alone = np.maximum(first.shifts, second.shifts[::-1])
            shifts = np.fmax(shifts, sample.two_phase.unevenness * alone)
    influence = Influence(
        variance_of(own, rows) + 0 * first.variance, shifts, lambda: own, bias=first.bias - second.bias
    )
    return _pad_all([influence], ranged, sample, paired=True)


def _exact_test(a: Estimator, b: Estimator) -> PairedTest | None:
    """McNemar's test, for a proportion of independent rows of equal weight that the truth alone selects."""
    metric, rows = a.estimand.metric, a.rows
    split = metric.split_at(a.estimand.prevalence)
    plain = rows.cluster is None and not rows.design and not a.sample.weightings.weights_differ
    if not (metric.paired and split and plain) or a.estimand.at is not None:
        return None
    # These are the rows that only one of the models gets right.
    differ = rows.repeats * ((rows.predicted == rows.truth) != (b.rows.predicted == b.rows.truth))
    wins, losses = (float(split(model.sample.counts.reweighted(differ))[0]) for model in (a, b))
    return PairedTest("mcnemar_exact", exact.mcnemar(wins, losses), min(wins, losses))
