"""The catalog applied to the parts of a report, many at a time: values, reasons and intervals."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from scoreline.core.arrays import Array
from scoreline.core.inference.bootstrap import resample
from scoreline.core.inference.intervals import Confidence, Sample
from scoreline.core.inference.measure import measure, method_of
from scoreline.core.inference.textbook import Percentile
from scoreline.core.metrics import Metric, metrics_of
from scoreline.core.progress import tracked
from scoreline.core.tallies.stacks import Stack, class_stacks, stacks
from scoreline.core.tallies.tallier import Tallier, canonical, tallier_of
from scoreline.core.tallies.tally import BinaryTally, Tally, WeightedTallies
from scoreline.schemas.reports import Interval, Measures, Notice


@dataclass(frozen=True)
class Draws:
    """Each metric's value in every resample: overall, at the target prevalence, and per class."""

    overall: dict[str, Array] = field(default_factory=dict)
    at_prevalence: dict[str, Array] = field(default_factory=dict)
    per_class: dict[str, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class SliceStats:
    """The whole batch, or one slice of it."""

    tallies: WeightedTallies[Any]
    draws: Draws = field(default_factory=Draws)
    warnings: list[Notice] = field(default_factory=list)
    # The most by which binning the scores can have moved an AUC.
    auc_error: float = 0.0
    # Its rows. Summaries have none.
    tallier: Tallier | None = None

    @property
    def clustered(self) -> bool:
        return self.tallier is not None and self.tallier.rows.cluster is not None


class Measured(NamedTuple):
    measures: Measures
    # The metrics whose interval may be too narrow.
    doubtful: list[str]


def draw(tallier: Tallier, confidence: Confidence, prevalence: float | None, with_classes: bool) -> Draws:
    """One set of resamples serves all the metrics that get a percentile interval."""

    def resampled(metrics: Sequence[Metric], prevalence: float | None = None) -> list[Metric]:
        return [m for m in metrics if isinstance(method_of(m, confidence, prevalence), Percentile)]

    overall, binary = resampled(metrics_of(tallier.rows.task)), resampled(metrics_of("binary"))
    shifting = resampled(metrics_of("binary", "matrix"), prevalence)

    def redo(counts: Array) -> dict[tuple[str, str], Array]:
        tally = tallier.tally(tallier.rows.weigh(counts))
        found = {("overall", metric.name): metric.values(tally) for metric in overall}
        if not isinstance(tally, BinaryTally):
            found |= {
                ("per_class", metric.name): metric.per_class(tally) for metric in binary if with_classes
            }
        elif prevalence is not None:
            shifted = tally.at_prevalence(prevalence)
            found |= {("at_prevalence", metric.name): metric.values(shifted) for metric in shifting}
        return found

    draws = Draws()
    if overall:
        for (part, name), values in resample(
            tallier.rows, confidence.resamples, confidence.seed, redo
        ).items():
            getattr(draws, part)[name] = values
    return draws


def measure_parts(
    metrics: Sequence[Metric],
    parts: Sequence[SliceStats],
    confidence: Confidence,
    prevalence: float | None = None,
) -> list[Measured]:
    first = parts[0]
    stackable = isinstance(first.tallies.tally, BinaryTally) and not first.draws.overall
    if len(parts) > 1 and stackable and not _needs_rows(metrics, first, confidence):
        stacked = stacks([part.tallies for part in parts])
        return _in_stacks(metrics, stacked, {}, confidence, prevalence, lambda i: parts[i].tallies.tally)
    found = []
    for part in parts:
        draws = part.draws.overall if prevalence is None else part.draws.at_prevalence
        found.append(_alone(metrics, Sample(part.tallies, prevalence, draws, part.tallier), confidence))
    return found


def measure_classes(part: SliceStats, confidence: Confidence) -> list[Measured]:
    metrics, tally = metrics_of("binary"), part.tallies.tally
    if part.tallier is None or not _needs_rows(metrics, part, confidence):
        return _in_stacks(
            metrics, class_stacks(part.tallies), part.draws.per_class, confidence, None, tally.of_class
        )
    found = []
    for index in tracked(range(tally.size), "classes", tally.size):
        tallier = tallier_of(canonical(part.tallier.rows.of_class(index)), tally.options)
        draws = {name: values[:, index] for name, values in part.draws.per_class.items()}
        found.append(_alone(metrics, Sample(tallier.tallies, None, draws, tallier), confidence))
    return found


def _needs_rows(metrics: Sequence[Metric], part: SliceStats, confidence: Confidence) -> bool:
    methods = (method_of(metric, confidence, None) for metric in metrics)
    return part.clustered or any(method.needs_rows for method in methods if method)


def _alone(metrics: Sequence[Metric], sample: Sample, confidence: Confidence) -> Measured:
    columns = [column.tolist() for column in measure(metrics, sample, confidence).columns]
    return _named(metrics, columns, sample.prevalence, lambda: sample.tallies.tally)


def _in_stacks(
    metrics: Sequence[Metric],
    stacked: Iterator[Stack],
    draws: Mapping[str, Array],
    confidence: Confidence,
    prevalence: float | None,
    tally_of: Callable[[int], Tally],
) -> list[Measured]:
    found: dict[int, Measured] = {}
    for indices, tallies in stacked:
        sample = Sample(tallies, prevalence, {name: values[:, indices] for name, values in draws.items()})
        columns = [column.T.tolist() for column in measure(metrics, sample, confidence).columns]
        for index, *member in zip(indices.tolist(), *columns, strict=True):
            found[index] = _named(metrics, member, prevalence, partial(tally_of, index))
    return [found[index] for index in range(len(found))]


def _named(
    metrics: Sequence[Metric],
    columns: Sequence[list[Any]],
    prevalence: float | None,
    tally: Callable[[], Tally],
) -> Measured:
    values: dict[str, float | None] = {}
    intervals: dict[str, Interval] = {}
    missing, doubtful = [], []
    for metric, value, low, high, method, doubt in zip(metrics, *columns, strict=True):
        name = metric.name
        # Only NaN differs from itself.
        if value != value:
            values[name] = None
            missing.append(metric)
            continue
        values[name] = value
        if low == low:
            intervals[name] = {"ci_low": low, "ci_high": high, "method": method}
            if doubt:
                doubtful.append(name)
    undefined = {}
    if missing:
        own = tally()
        undefined = {metric.name: metric.why_undefined(own, prevalence) for metric in missing}
    return Measured({"metrics": values, "undefined": undefined, "intervals": intervals}, doubtful)
