"""The catalog applied to the parts of a report, many at a time: values, reasons and intervals."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from scoreline.core.accumulators import AnyAccumulator, BinaryAccumulator, Weightings
from scoreline.core.arrays import Array, cached_property
from scoreline.core.inference import standard
from scoreline.core.inference.bootstrap import resample
from scoreline.core.inference.exact import against_baseline
from scoreline.core.inference.measure import DEFAULT_RESAMPLES, has_formula, measure, method_of
from scoreline.core.inference.padded import PADDED
from scoreline.core.inference.sample import Sample, in_stacks, joined
from scoreline.core.metrics import Metric
from scoreline.core.metrics.reasons import NO_LABELS
from scoreline.core.rows import TargetType
from scoreline.schemas.reports import Interval, Measures, Notice

# A class with clusters is a stack with its own copy of the rows, so this bounds the memory.
_STACKS_AT_ONCE = 32


@dataclass(frozen=True)
class Confidence:
    """What the caller asks of the intervals."""

    level: float
    # Whether the textbook intervals replace the padded ones, where there are any.
    standard: bool = False
    resamples: int = 0
    seed: int = 0

    def resampled(
        self, metrics: Sequence[Metric], target_type: TargetType, prevalence: float | None = None
    ) -> list[Metric]:
        """The metrics whose interval comes from resamples. A maximum gets one only if they are asked for."""
        if self.standard and self.resamples:
            return [m for m in metrics if standard.method_of(m, prevalence, True) == "bootstrap"]
        wanted = (m for m in metrics if m.interval and (self.resamples or not m.is_maximum))
        return [metric for metric in wanted if not has_formula(metric, target_type)]


@dataclass(frozen=True)
class Draws:
    """Each resampled metric's value in every resample: overall, at the target prevalence, and per class."""

    overall: dict[str, Array] = field(default_factory=dict)
    at_prevalence: dict[str, Array] = field(default_factory=dict)
    per_class: dict[str, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class SliceStats:
    """The whole batch, or one slice of it."""

    weightings: Weightings[Any]
    draws: Draws = field(default_factory=Draws)
    warnings: list[Notice] = field(default_factory=list)
    # The most by which binning the scores can have moved an AUC.
    auc_error: float = 0.0

    @cached_property
    def sample(self) -> Sample:
        return Sample(self.weightings)


class Measured(NamedTuple):
    measures: Measures
    # The metrics whose textbook interval may be too narrow.
    doubtful: list[str]
    # The index of the most common truth and the p-value against always answering with it, if asked for.
    baseline: tuple[int, float] | None


def draw(
    metrics: Sequence[Metric],
    counts: AnyAccumulator,
    confidence: Confidence,
    prevalence: float | None,
    class_metrics: Sequence[Metric],
) -> Draws:
    """One set of resamples serves all the metrics that need them."""
    rows = counts.rows
    overall = confidence.resampled(metrics, rows.target_type)
    of_classes = confidence.resampled(class_metrics, "binary")
    shifting = confidence.resampled([m for m in metrics if m.needs == "matrix"], "binary", prevalence)

    def redo(repeats: Array) -> dict[tuple[str, str], Array]:
        drawn = counts.reweighted(rows.weigh(repeats))
        found = {("overall", metric.name): metric.values(drawn) for metric in overall}
        if not isinstance(drawn, BinaryAccumulator):
            found |= {("per_class", metric.name): metric.per_class(drawn) for metric in of_classes}
        elif prevalence is not None:
            shifted = drawn.at_prevalence(prevalence)
            found |= {("at_prevalence", metric.name): metric.values(shifted) for metric in shifting}
        return found

    draws, resamples = Draws(), confidence.resamples or DEFAULT_RESAMPLES
    for (part, name), values in resample(rows, resamples, confidence.seed, redo).items():
        getattr(draws, part)[name] = values
    return draws


def measure_parts(
    metrics: Sequence[Metric],
    parts: Sequence[SliceStats],
    confidence: Confidence,
    prevalence: float | None = None,
) -> list[Measured]:
    if not metrics:
        return _of_no_metrics(len(parts))
    samples = [part.sample for part in parts]
    with_baseline = prevalence is None and any(
        m.name in ("baseline_accuracy", "baseline_subset_accuracy") for m in metrics
    )
    if len(parts) > 1 and samples[0].can_stack and not parts[0].draws.overall:
        stacks = ((indices, _at(stack, prevalence)) for indices, stack in in_stacks(samples))
        return _of_stacks(metrics, stacks, {}, confidence, with_baseline, lambda i: samples[i].counts)
    found = []
    for part, sample in zip(parts, samples, strict=True):
        draws = part.draws.overall if prevalence is None else part.draws.at_prevalence
        found.append(_alone(metrics, _at(sample, prevalence), draws, confidence, with_baseline))
    return found


def _alone(
    metrics: Sequence[Metric],
    sample: Sample,
    draws: Mapping[str, Array],
    confidence: Confidence,
    with_baseline: bool = False,
) -> Measured:
    columns = [column.tolist() for column in _columns(metrics, sample, draws, confidence, with_baseline)]
    unknown = [metric for metric in metrics if sample.lacks_labels(metric)] if sample.two_phase else ()
    return _named(metrics, columns, sample.prevalence, lambda: sample.counts, unknown)


def measure_classes(metrics: Sequence[Metric], part: SliceStats, confidence: Confidence) -> list[Measured]:
    if not metrics:
        return _of_no_metrics(part.sample.counts.size)
    if strata := part.sample.two_phase:
        options, draws = part.sample.counts.options, part.draws.per_class.items()
        samples = (Sample.of(strata.rows.of_class(i), options) for i in range(strata.rows.classes))
        return [_alone(metrics, s, {k: v[:, i] for k, v in draws}, confidence) for i, s in enumerate(samples)]
    stacks, rows = part.sample.classes_with_design(), part.sample.rows
    simple = rows and rows.cluster is None and rows.strata is None and part.sample.counts.all_classes.scored
    if rows and simple and all(metric.needs != "ranking" for metric in metrics):
        # Only curves keep the classes from being measured in one call.
        every = np.arange(rows.classes)
        stacks = iter(
            [(every, Sample(part.weightings.map(lambda each: each.all_classes), columns=(rows, every)))]
        )
    return _of_stacks(metrics, stacks, part.draws.per_class, confidence, False, part.sample.counts.of_class)


def _of_no_metrics(parts: int) -> list[Measured]:
    return [Measured({"metrics": {}, "undefined": {}, "intervals": {}}, [], None) for _ in range(parts)]


def _at(sample: Sample, prevalence: float | None) -> Sample:
    return sample if prevalence is None else replace(sample, prevalence=prevalence)


def _of_stacks(
    metrics: Sequence[Metric],
    stacks: Iterable[tuple[Array, Sample]],
    draws: Mapping[str, Array],
    confidence: Confidence,
    with_baseline: bool,
    counts_of: Callable[[int], AnyAccumulator],
) -> list[Measured]:
    found: dict[int, Measured] = {}
    of_matrix = [metric for metric in metrics if metric.needs == "matrix"]
    of_scores = [metric for metric in metrics if metric.needs != "matrix"]
    order = np.argsort(np.argsort([metric.needs != "matrix" for metric in metrics], kind="stable"))

    def columns_of(some: list[Metric], indices: Array, stack: Sample, with_baseline: bool) -> list[Array]:
        own_draws = {name: values[:, indices] for name, values in draws.items()}
        if not some:
            return [np.empty((0, len(indices)), np.bool_)] * 5
        return _columns(some, stack, own_draws, confidence, with_baseline)

    # Scores stack only where their curves have equally many steps. Matrices always do, so they go together.
    pending = iter(stacks)
    while group := list(islice(pending, _STACKS_AT_ONCE)):
        indices, whole = np.concatenate([each for each, _ in group]), joined([stack for _, stack in group])
        first = columns_of(of_matrix, indices, whole, with_baseline)
        second = map(np.hstack, zip(*(columns_of(of_scores, *each, False) for each in group), strict=True))
        columns = [np.vstack(pair)[order] for pair in zip(first[:5], second, strict=True)] + first[5:]
        for index, *member in zip(indices.tolist(), *(each.T.tolist() for each in columns), strict=True):
            found[index] = _named(metrics, member, whole.prevalence, partial(counts_of, index))
    return [found[index] for index in range(len(found))]


def _columns(
    metrics: Sequence[Metric],
    sample: Sample,
    draws: Mapping[str, Array],
    confidence: Confidence,
    with_baseline: bool,
) -> list[Array]:
    """The values, the two limits, methods and doubts by metric, and then the test against the baseline."""
    padded = measure(metrics, sample, draws)
    limits, methods = padded.limits(confidence.level), np.empty(padded.value.shape, object)
    methods.T[...] = [method_of(metric) if metric.name in draws else PADDED for metric in metrics]
    doubtful = np.zeros(padded.value.shape, np.bool_)
    if confidence.standard:
        doubtful = standard.replace_limits(
            metrics, sample, draws, confidence.level, padded.value, limits, methods
        )
    tested = with_baseline and sample.counts.by_truth is not None and np.size(sample.counts.by_truth)
    return [padded.value, *limits, methods, doubtful, *(against_baseline(sample) if tested else ())]


def _named(
    metrics: Sequence[Metric],
    columns: Sequence[Any],
    prevalence: float | None,
    counts: Callable[[], AnyAccumulator],
    lacking_labels: Sequence[Metric] = (),
) -> Measured:
    values: dict[str, float | None] = {}
    intervals: dict[str, Interval] = {}
    missing, doubtful = [], []
    for metric, value, low, high, method, doubt in zip(metrics, *columns[:5], strict=True):
        name = metric.name
        # Only NaN differs from itself.
        if value != value:
            values[name] = None
            missing.append(metric)
            continue
        values[name] = value
        if low <= high:
            intervals[name] = {"ci_low": low, "ci_high": high, "method": method}
            if doubt:
                doubtful.append(name)
    undefined = {}
    if missing:
        own = counts()
        undefined = {
            m.name: NO_LABELS.code if m in lacking_labels else m.why_undefined(own, prevalence)
            for m in missing
        }
    measures: Measures = {"metrics": values, "undefined": undefined, "intervals": intervals}
    return Measured(measures, doubtful, tuple(columns[5:]) or None)
