"""What the decisions share: limits on metrics, the choice of metrics, and the size of the evidence."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from scoreline.core.inference.clusters import count_clusters
from scoreline.core.inference.estimates import Estimand
from scoreline.core.inference.measure import measure
from scoreline.core.inference.padded import Padded
from scoreline.core.inference.sample import Sample, in_stacks
from scoreline.core.metrics import CATALOG, Metric, metrics_of
from scoreline.core.rows import Rows
from scoreline.core.thresholds import Bound
from scoreline.data.dataset import Dataset, Predictions
from scoreline.errors import InputError, Loc, quote
from scoreline.schemas.base import Model
from scoreline.schemas.reports import Described
from scoreline.schemas.requests import RowOptions
from scoreline.tasks.reporting import prevalence_of
from scoreline.tasks.task import AnyTask

_DEFAULT_RESAMPLES = 1000
Verdict = Literal["pass", "fail", "inconclusive"]


class Bounded(Model):
    metric: str = Field(description="A name from `GET /v1/catalog`.")
    min: float | None = Field(None, description="The lowest acceptable value.")
    max: float | None = Field(None, description="The highest acceptable value.")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise InputError(("min",), "`min` is above `max`, so no value fits. Swap them.")
        return self


class Constraint(Bounded):
    """Limits on a matrix metric that a threshold must keep."""

    @model_validator(mode="after")
    def _limited(self) -> Self:
        if self.min is None and self.max is None:
            raise InputError((), "A constraint needs `min`, `max` or both.", "missing")
        return self


class Difference(Described):
    metric: str
    """The metric's name."""
    ci_low: float | None
    """The lower end of the interval; null if there is none."""
    ci_high: float | None
    """The upper end."""
    method: str | None
    """How the interval, or the test, was made."""
    undefined: str | None
    """Why there is no value or no interval."""


class SliceValue(Described):
    group: str | None
    """The slice's value in its group column."""
    value: float
    """The metric on its rows."""


class Extent(Described):
    n: int
    """The rows, after `count`."""
    labelled: int | None
    """How many of them have the truth, with `missing` "estimate"; otherwise null."""
    clusters: int | None
    """The distinct values of `cluster_id`, if that was sent."""
    dropped: int
    """The rows that `missing` left out."""


def choose(name: str, allowed: Iterable[Metric], loc: Loc, role: str) -> Metric:
    by_name = {metric.name: metric for metric in allowed}
    if name not in by_name:
        raise InputError(
            loc, f"{quote(name)} is not {role}. Use one of: {', '.join(by_name)}.", "unknown_metric"
        )
    return by_name[name]


def choose_objective(name: str, loc: Loc, metrics: Sequence[Metric] = ()) -> Metric:
    allowed = (
        metric for metric in metrics or metrics_of("binary", "matrix") if metric.direction != "neutral"
    )
    return choose(name, allowed, loc, "a metric that a threshold can be chosen for")


def bound_of(limited: Bounded, metric: Metric, loc: Loc) -> Bound:
    for name, limit in ("min", limited.min), ("max", limited.max):
        if limit is not None and not metric.low <= limit <= metric.high:
            message = f"`{metric.name}` lies between {metric.low} and {metric.high}. Write 95% as 0.95."
            raise InputError((*loc, name), message)
    return Bound(metric, limited.min, limited.max)


def choose_constraint(constraint: Bounded, loc: Loc, metrics: Sequence[Metric] = ()) -> Bound:
    allowed = metrics or metrics_of("binary", "matrix")
    metric = choose(
        constraint.metric, allowed, (*loc, "metric"), "a metric that a threshold can be limited by"
    )
    return bound_of(constraint, metric, loc)


def estimand_for(
    metric: Metric,
    at: Bound | None,
    request: RowOptions,
    dataset: Dataset,
    rows: Rows,
    cheapest: bool = False,
) -> Estimand:
    """How a comparison or a gate measures this metric on such rows."""
    level, resamples = request.confidence_level, request.bootstrap or _DEFAULT_RESAMPLES
    prevalence = prevalence_of(request)
    estimand = Estimand(metric, dataset.options, level, request.seed, prevalence, at, resamples, cheapest)
    if request.bootstrap == 0 and estimand.is_resampled(rows.target_type):
        message = (
            f"`{metric.name}` is judged by resampling here. Leave `bootstrap` out, or set it to about 1000."
        )
        raise InputError(("bootstrap",), message)
    return estimand


def require_scores(models: Iterable[Predictions], loc: Loc) -> None:
    if any(model.rows.scores is None for model in models):
        raise InputError(loc, "`at` chooses a threshold, so each model needs `y_score`.", "missing")


def measure_each(metrics: Sequence[Metric], samples: Sequence[Sample], prevalence: float | None) -> Padded:
    """Measures slices or periods. The metrics are on the first axis, and the samples on the second."""
    if samples[0].can_stack:
        indices, stacks = zip(*in_stacks(samples), strict=True)
        joined = Padded.join([measure(metrics, replace(each, prevalence=prevalence)) for each in stacks])
        order = np.concatenate(indices).argsort()
        return Padded(*(field[..., order] for field in joined))
    parts = (measure(metrics, replace(each, prevalence=prevalence)) for each in samples)
    return Padded(*(np.stack(field, axis=-1) for field in zip(*parts, strict=True)))


def extremes(groups: Iterable[str | None], slices: Padded) -> tuple[SliceValue, SliceValue]:
    """The lowest and the highest of two or more slices that have a value."""
    values = zip(groups, slices.value.tolist(), strict=True)
    known: list[SliceValue] = [{"group": group, "value": x} for group, x in values if not math.isnan(x)]
    lowest, *_, highest = sorted(known, key=lambda each: each["value"])
    return lowest, highest


def extent_of(dataset: Dataset) -> Extent:
    rows = dataset.models[0].rows
    return {
        "n": int(rows.repeats.sum()),
        "labelled": rows.count_labelled(),
        "clusters": count_clusters(rows),
        "dropped": dataset.dropped[None],
    }


def rows_for(factor: float | None, dataset: Dataset) -> int | None:
    """That many times the dataset's rows, and at least one more; None past what JSON holds."""
    if factor is None:
        return None
    rows = int(dataset.models[0].rows.repeats.sum())
    needed = max(factor * rows - 0.02, rows + 1)
    return math.ceil(needed) if needed < 2**53 else None


def bases_for_models(task: AnyTask, request: type[Model]) -> list[type[Model]]:
    """The bases of a request with several models. One model's option may also be given once for all."""
    return [task.truth, request, *filter(None, [task.decision_option])]


def usable(names: Iterable[str], dataset: Dataset) -> list[str]:
    """Those of these metrics that need no scores, or all of them if every model has scores."""
    scored = all(model.rows.scores is not None for model in dataset.models)
    return [name for name in names if scored or CATALOG[name].needs == "matrix"]


def refuse_report_options(request: RowOptions, noun: str) -> None:
    """For an operation that gives no report. `noun` is what it gives, such as "a gate"."""
    if getattr(request, "extras", None):
        raise InputError(("extras",), f"`extras` are parts of a report, and {noun} has none. Omit them.")
    if request.interval_method == "standard":
        message = (
            f'`interval_method` "standard" gives intervals that miss too often for {noun}. Leave it out.'
        )
        raise InputError(("interval_method",), message)
