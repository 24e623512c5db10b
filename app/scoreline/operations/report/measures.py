"""The catalog applied to one tally: values, reasons and intervals."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.inference.bootstrap import resample
from scoreline.core.inference.intervals import interval_of, needs_resampling
from scoreline.core.metrics import Metric, metrics_of
from scoreline.core.tallies.tallier import Tallier
from scoreline.core.tallies.tally import BinaryTally, Tally, WeightedTallies
from scoreline.schemas.reports import Measures


@dataclass(frozen=True)
class Draws:
    """Each metric's value in every resample: overall, at the target prevalence, and per class."""

    overall: dict[str, Array] = field(default_factory=dict)
    at_prevalence: dict[str, Array] = field(default_factory=dict)
    per_class: dict[str, Array] = field(default_factory=dict)


def draw(tallier: Tallier, resamples: int, seed: int, prevalence: float | None, with_classes: bool) -> Draws:
    def resampled(metrics: Iterable[Metric], prevalence: float | None = None) -> list[Metric]:
        return [metric for metric in metrics if needs_resampling(metric, prevalence)]

    overall, binary = resampled(metrics_of(tallier.rows.task)), resampled(metrics_of("binary"))
    shifting = resampled(metrics_of("binary", "matrix"), prevalence)

    def measure(counts: Array) -> dict[tuple[str, str], Array]:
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
    for (part, name), values in resample(tallier.rows, resamples, seed, measure).items():
        getattr(draws, part)[name] = values
    return draws


@np.errstate(all="ignore")
def measure(
    metrics: Iterable[Metric],
    tallies: WeightedTallies[Tally],
    level: float,
    draws: Mapping[str, Array],
    prevalence: float | None = None,
) -> tuple[Measures, list[str]]:
    """Also returns the metrics whose interval rests on thin evidence."""
    tally = tallies.tally
    judged = tally.at_prevalence(prevalence) if isinstance(tally, BinaryTally) else tally
    measures: Measures = {"metrics": {}, "undefined": {}, "intervals": {}}
    thin = []
    for metric in metrics:
        value = measures["metrics"][metric.name] = metric.value(judged)
        if value is None:
            measures["undefined"][metric.name] = metric.why_undefined(tally, prevalence)
        # At a target prevalence, its own value is given and the rates are those of the plain report.
        elif prevalence is None or not (metric.prevalence_free or metric.name == "prevalence"):
            interval = interval_of(metric, value, tallies, level, draws.get(metric.name), prevalence)
            if interval is not None:
                measures["intervals"][metric.name] = {
                    "ci_low": interval.low,
                    "ci_high": interval.high,
                    "method": interval.method,
                }
                thin += [metric.name] * interval.thin
    return measures, thin
