"""The catalog applied to one tally: values, reasons and intervals."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from scoreline.core.arrays import Array
from scoreline.core.inference.bootstrap import resample
from scoreline.core.inference.intervals import Confidence, Sample
from scoreline.core.inference.measure import measure
from scoreline.core.inference.textbook import is_resampled
from scoreline.core.metrics import Metric, metrics_of
from scoreline.core.tallies.tallier import Tallier
from scoreline.core.tallies.tally import BinaryTally
from scoreline.schemas.reports import Measures


@dataclass(frozen=True)
class Draws:
    """Each metric's value in every resample: overall, at the target prevalence, and per class."""

    overall: dict[str, Array] = field(default_factory=dict)
    at_prevalence: dict[str, Array] = field(default_factory=dict)
    per_class: dict[str, Array] = field(default_factory=dict)


def draw(tallier: Tallier, resamples: int, seed: int, prevalence: float | None, with_classes: bool) -> Draws:
    def resampled(metrics: Iterable[Metric], prevalence: float | None = None) -> list[Metric]:
        return [metric for metric in metrics if is_resampled(metric, prevalence)]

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
    for (part, name), values in resample(tallier.rows, resamples, seed, redo).items():
        getattr(draws, part)[name] = values
    return draws


def measures_of(
    metrics: Sequence[Metric], sample: Sample, confidence: Confidence
) -> tuple[Measures, list[str]]:
    """Also returns the metrics whose interval is doubtful."""
    found = measure(metrics, sample, confidence)
    measures: Measures = {"metrics": {}, "undefined": {}, "intervals": {}}
    doubtful = []
    columns = (found.values, found.low, found.high, found.methods, found.doubtful)
    for metric, value, low, high, method, doubt in zip(metrics, *(c.tolist() for c in columns), strict=True):
        measures["metrics"][metric.name] = value if value == value else None
        if value != value:
            measures["undefined"][metric.name] = metric.why_undefined(sample.tallies.tally, sample.prevalence)
        # At a target prevalence, its own value is given and the rates are those of the plain report.
        elif low == low and (
            sample.prevalence is None or not (metric.prevalence_free or metric.name == "prevalence")
        ):
            measures["intervals"][metric.name] = {"ci_low": low, "ci_high": high, "method": method}
            if doubt:
                doubtful.append(metric.name)
    return measures, doubtful
