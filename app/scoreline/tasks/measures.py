"""The catalog applied to the parts of a report, many at a time: values, reasons and intervals."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np

from scoreline.core.accumulators import AnyAccumulator, BinaryAccumulator, Weightings
from scoreline.core.arrays import Array, cached_property
from scoreline.core.inference import standard
from scoreline.core.inference.bootstrap import resample
from scoreline.core.inference.exact import against_baseline
from scoreline.core.inference.measure import DEFAULT_RESAMPLES, measure
from scoreline.core.inference.padded import PADDED, PADDED_BOOTSTRAP
from scoreline.core.inference.sample import Sample, in_stacks, joined
from scoreline.core.metrics import Metric
from scoreline.core.metrics.reasons import NO_LABELS
from scoreline.core.rows import TargetType
from scoreline.schemas.reports import Measures, Notice

# A class with clusters is a stack with its own copy of the rows, so this bounds the memory.
_STACKS_AT_ONCE = 32
_BASELINES = {"baseline_accuracy", "baseline_subset_accuracy"}


@dataclass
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
        wanted = [metric for metric in metrics if target_type in metric.resampled_for]
        return [metric for metric in wanted if metric.interval and (self.resamples or not metric.is_maximum)]


@dataclass
class Draws:
    """Each resampled metric's value in every resample: overall, at the target prevalence, and per class."""

    overall: dict[str, Array] = field(default_factory=dict)
    at_prevalence: dict[str, Array] = field(default_factory=dict)
    per_class: dict[str, Array] = field(default_factory=dict)


@dataclass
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


@dataclass
class Measured:
    """The results of one slice or class."""

    measures: Measures = field(default_factory=lambda: Measures(metrics={}, undefined={}, intervals={}))
    # The metrics whose textbook interval may be too narrow.
    doubtful: list[str] = field(default_factory=list)
    # The index of the most common truth and the p-value against always answering with it, if asked for.
    baseline: tuple[int, float] | None = None
    # The metrics of the matrix again, with the classes reweighted to a target prevalence.
    at_prevalence: Measures | None = None

    def widen_auc(self, error: float) -> None:
        if error and (interval := self.measures["intervals"].get("roc_auc")):
            interval["ci_low"] = max(interval["ci_low"] - error, 0.0)
            interval["ci_high"] = min(interval["ci_high"] + error, 1.0)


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
    metrics: Sequence[Metric], parts: Sequence[SliceStats], confidence: Confidence, prevalence: float | None
) -> list[Measured]:
    measured = _measure_parts(metrics, parts, confidence, None)
    for part, found in zip(parts, measured, strict=True):
        found.widen_auc(part.auc_error)
    if prevalence is not None:
        of_matrix = [metric for metric in metrics if metric.needs == "matrix"]
        for found, shifted in zip(
            measured, _measure_parts(of_matrix, parts, confidence, prevalence), strict=True
        ):
            # The prevalence is given here, not estimated.
            shifted.measures["intervals"].pop("prevalence", None)
            found.doubtful += [f"at_prevalence.{name}" for name in shifted.doubtful if name != "prevalence"]
            found.at_prevalence = shifted.measures
    return measured


def _measure_parts(
    metrics: Sequence[Metric], parts: Sequence[SliceStats], confidence: Confidence, prevalence: float | None
) -> list[Measured]:
    samples = [
        part.sample if prevalence is None else replace(part.sample, prevalence=prevalence) for part in parts
    ]
    with_baseline = prevalence is None and not _BASELINES.isdisjoint([metric.name for metric in metrics])
    results = _Results(len(parts), confidence, lambda index: samples[index].counts, with_baseline)
    if len(parts) > 1 and samples[0].can_stack and not parts[0].draws.overall:
        results.add_stacks(metrics, in_stacks(samples), {})
        return results.found
    for index, (part, sample) in enumerate(zip(parts, samples, strict=True)):
        draws = part.draws.overall if prevalence is None else part.draws.at_prevalence
        results.add(metrics, [index], sample, draws)
    return results.found


def measure_classes(metrics: Sequence[Metric], part: SliceStats, confidence: Confidence) -> list[Measured]:
    sample, rows, draws = part.sample, part.sample.rows, part.draws.per_class
    results = _Results(sample.counts.size, confidence, sample.counts.of_class)
    if not metrics:
        return results.found
    if rows and sample.two_phase:
        for index in range(rows.classes):
            own = Sample.of(rows.of_class(index), sample.counts.options)
            results.add(metrics, [index], own, {name: values[:, index] for name, values in draws.items()})
        return results.found
    stacks = sample.classes_with_design()
    simple = rows and rows.cluster is None and rows.strata is None and sample.counts.all_classes.scored
    if rows and simple and all(metric.needs != "ranking" for metric in metrics):
        # Only curves keep the classes from being measured in one call.
        whole = Sample(
            part.weightings.map(lambda each: each.all_classes), columns=(rows, np.arange(rows.classes))
        )
        results.add(metrics, range(rows.classes), whole, draws)
    else:
        results.add_stacks(metrics, stacks, draws)
    return results.found


class _Results:
    """Gathers the results of some slices or classes, which may be measured several at a time."""

    def __init__(
        self,
        size: int,
        confidence: Confidence,
        counts_of: Callable[[int], AnyAccumulator],
        with_baseline: bool = False,
    ) -> None:
        self.found = [Measured() for _ in range(size)]
        self._confidence, self._counts_of, self._with_baseline = confidence, counts_of, with_baseline

    def add_stacks(
        self, metrics: Sequence[Metric], stacks: Iterator[tuple[Array, Sample]], draws: Mapping[str, Array]
    ) -> None:
        # Scores stack only where their curves have equally many steps. Matrices always do, so are joined.
        of_matrix = [metric for metric in metrics if metric.needs == "matrix"]
        of_scores = [metric for metric in metrics if metric.needs != "matrix"]
        while group := list(islice(stacks, _STACKS_AT_ONCE)):
            indices, samples = zip(*group, strict=True)
            jobs = [(of_matrix, np.concatenate(indices), joined(samples))]
            for some, members, stack in jobs + [(of_scores, *each) for each in group]:
                self.add(
                    some, members.tolist(), stack, {name: each[:, members] for name, each in draws.items()}
                )

    def add(
        self, metrics: Sequence[Metric], members: Sequence[int], sample: Sample, draws: Mapping[str, Array]
    ) -> None:
        """Measures a stack that has these members, or a single sample."""
        if not metrics:
            return
        padded, level = measure(metrics, sample, draws), self._confidence.level
        limits = padded.limits(level)
        usual = [PADDED_BOOTSTRAP if m.resampled_for and m.name in draws else PADDED for m in metrics]
        methods = [usual] * len(members)
        if self._confidence.standard:
            named = np.array(methods, object).T.reshape(padded.value.shape)
            doubts = standard.replace_limits(metrics, sample, draws, level, padded.value, limits, named)
            methods = named.reshape(len(metrics), -1).T.tolist()
            for line, member in np.argwhere(doubts.reshape(len(metrics), -1)).tolist():
                self.found[members[member]].doubtful.append(metrics[line].name)
        numbers = np.concatenate([padded.value[None], limits]).reshape(3, len(metrics), -1).T.tolist()
        for index, own_numbers, own_methods in zip(members, numbers, methods, strict=True):
            measures = self.found[index].measures
            values, intervals = measures["metrics"], measures["intervals"]
            for metric, (value, low, high), method in zip(metrics, own_numbers, own_methods, strict=True):
                # Only NaN differs from itself.
                values[metric.name] = value if value == value else None
                if low <= high:
                    intervals[metric.name] = {"ci_low": low, "ci_high": high, "method": method}
                elif value != value:
                    measures["undefined"][metric.name] = self._why_undefined(metric, sample, index)
        if (
            self._with_baseline
            and metrics[0].needs == "matrix"
            and (by_truth := sample.counts.by_truth)
            and by_truth[0].size
        ):
            common, p_values = (each.ravel().tolist() for each in against_baseline(sample))
            for index, *test in zip(members, common, p_values, strict=True):
                self.found[index].baseline = test[0], test[1]

    def _why_undefined(self, metric: Metric, sample: Sample, index: int) -> str:
        if sample.lacks_labels(metric):
            return NO_LABELS.code
        return metric.why_undefined(self._counts_of(index), sample.prevalence)
