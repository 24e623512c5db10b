"""What a decision rests on: a metric of one model, a difference between two, or a gap among slices."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from scoreline.core.accumulators import AnyAccumulator, MetricOptions, canonical
from scoreline.core.arrays import Array, row_blocks
from scoreline.core.inference import exact
from scoreline.core.inference.bootstrap import resample
from scoreline.core.inference.clusters import count_clusters
from scoreline.core.inference.differences import pad_difference
from scoreline.core.inference.measure import (
    DEFAULT_RESAMPLES,
    ONE_CLUSTER,
    from_draws,
    has_formula,
    influence_on,
    measure,
    pad_all,
    shifts_in_range,
    why_unusable,
)
from scoreline.core.inference.padded import PADDED, PADDED_BOOTSTRAP, ConfidenceInterval, Padded
from scoreline.core.inference.sample import Sample
from scoreline.core.metrics import Metric
from scoreline.core.metrics.costs import cost, typical_row_costs
from scoreline.core.metrics.reasons import NO_LABELS, NO_THRESHOLD
from scoreline.core.rows import Rows, TargetType, unique_rows
from scoreline.core.thresholds import Bound, Sweep, best_threshold, best_values, binary_problems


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
            self.value = metric.value(self.sample.judged(metric.needs))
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
            return shifts_in_range(self.estimand.metric, self.value or 0.0, self.sample)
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
    values = [model.value or 0.0 for model in models]
    value = values[0] - sum(values[1:])
    if count_clusters(first.rows) == 1:
        return Estimate(value, ONE_CLUSTER)
    floor, ceiling = estimand.metric.range_on(sample.counts)
    if others:
        # Ratios have no range, and one this wide makes the Beta distribution a normal one.
        ceiling = min(ceiling - floor, 1e4 * (1 + sum(values)))
        floor = -ceiling
    ranged = np.array([[value], [floor], [ceiling]], np.float64)

    if resampled := estimand.is_resampled(first.rows.target_type):
        if reason := why_unusable(draws := draw(models)):
            return Estimate(value, reason)
        shifts = first.shifts() + sum(model.shifts()[::-1] for model in others)
        influence = from_draws(draws, value, shifts, [model.sample for model in models])
        padding = pad_all([influence._replace(clumps=not others)], ranged, sample)
    elif others:
        padding = pad_difference(estimand.metric, sample, others[0].sample, values, ranged)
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


class _Pairs(NamedTuple):
    low: float
    high: float
    # The two slices that differ most clearly, the higher first, and their difference over its lower margin.
    clearest: tuple[int, int]
    clearance: float


class Gap:
    """The widest gap in a metric between any two slices, with an interval that allows for picking them.

    Each pair's interval joins its two slices' margins by their squares (Zou and Donner's MOVER). The gap's
    upper limit is the highest of the pairs'. It needs no correction, as it is too low only if that of the
    truly widest pair is. The lower limit is the highest too, so its risk is divided among the pairs.
    A slice with a value but no interval may lie anywhere in the metric's range.
    """

    def __init__(self, estimand: Estimand, slices: Padded) -> None:
        """`slices` has the metric on each slice, with NaN where it is undefined."""
        known = np.flatnonzero(~np.isnan(slices.value))
        self._metric, self._pairs = estimand.metric, math.comb(len(slices.value), 2)
        self._padded = Padded(*(field[..., known] for field in slices))
        self.value: float | None = None
        self.interval: ConfidenceInterval | None = None
        self.undefined = "one_slice" if len(known) < 2 else None
        if not self.undefined:
            low, high, (higher, lower), self.clearance = self._over_pairs(estimand.level, 1.0)
            self.value = float(np.ptp(self._padded.value))
            self.interval = ConfidenceInterval(low, high, "mover")
            self.clearest = int(known[higher]), int(known[lower])

    def limits(self, level: float, factor: float = 1.0) -> Array:
        """The confidence limits at another level, on `factor` times as many rows."""
        return np.array(self._over_pairs(level, factor)[:2])

    def _margins(self, level: float, factor: float) -> Array:
        limits = (self._padded if factor == 1 else self._padded.on_more_rows(factor)).limits(level)
        limits = np.where(limits[0] <= limits[1], limits, [[self._metric.low], [self._metric.high]])
        margins: Array = np.abs(limits - self._padded.value)
        return margins

    def _over_pairs(self, level: float, factor: float) -> _Pairs:
        values, size = self._padded.value, len(self._padded.value)
        plain = self._margins(level, factor)
        strict = self._margins(exact.shared_level(level, self._pairs), factor)
        low = high = clearance = 0.0
        clearest = 0, 1
        for block in row_blocks(np.broadcast_to(values, (size, size))):
            differences, others = (
                values[block, None] - values,
                np.arange(size)[block, None] != np.arange(size),
            )
            inwards = np.hypot(strict[0, block, None], strict[1])
            outwards = np.hypot(plain[1, block, None], plain[0])
            low = max(low, float((differences - inwards).max()))
            high = max(high, float((differences + outwards).max(where=others, initial=0)))
            ratios = differences / np.maximum(inwards, np.finfo(np.float64).eps)
            if ratios.max() > clearance:
                row, column = divmod(int(ratios.argmax()), size)
                clearance, clearest = float(ratios.max()), (block.start + row, column)
        return _Pairs(low, min(high, float(self._metric.high - self._metric.low)), clearest, clearance)
