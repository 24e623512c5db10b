"""How a metric is declared. Reports, thresholds, gates, the docs and the shared tests all read this."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from scoreline.core.accumulators import AnyAccumulator, BinaryAccumulator, ClassesAccumulator, Needs
from scoreline.core.arrays import Array, cached_property
from scoreline.core.metrics.forms import Form
from scoreline.core.metrics.reasons import (
    NO_LABELS,
    NO_ROWS,
    NO_SCORES,
    NO_THRESHOLD,
    NOT_COMPUTABLE,
    NOT_PROBABILITIES,
    ONE_CLASS,
    Reason,
)
from scoreline.core.rows import TargetType

Direction = Literal["higher", "lower", "neutral"]
# The weight of hits and of misses. Both are sums of cells, so they apply to squared weights too.
Splitter = Callable[[Any], tuple[Array, Array]]


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    # What a document calls it.
    title: str
    description: str
    compute: Callable[[Any], Array]
    formula: str
    target_types: tuple[TargetType, ...] = ("binary",)
    needs: Needs = "matrix"
    direction: Direction = "higher"
    low: float = 0
    high: float = 1
    undefined: tuple[Reason, ...] = ()
    # False where noise alone moves the value, so that it estimates nothing.
    interval: bool = True
    # The largest of several estimates, which runs high. Only resampling gives it an interval.
    is_maximum: bool = False
    form: Form | None = None
    # Its lowest and highest value on an accumulator, where the options or task narrow `low` and `high`.
    limits: Callable[[Any], tuple[float, float]] | None = None
    # For a proportion of rows: the weight of its hits and of its misses. Beyond the binary task, `hits` also
    # tells from an accumulator which rows are hits.
    split: Splitter | None = None
    hits: Callable[[Any], Array] | None = None
    # Whether an accumulator has what it reads, where that is less than `needs`.
    available: Callable[[Any], bool] | None = None
    # A hit or a miss per row, decided by the prediction, over rows that the truth alone selects.
    paired: bool = False
    # Reweighting the classes leaves it as it is.
    prevalence_free: bool = False
    # Every class counts the same, so the smallest limits what is known.
    macro: bool = False

    def can_read(self, counts: AnyAccumulator) -> bool:
        return counts.has(self.needs) or (self.available is not None and self.available(counts))

    def values(self, counts: AnyAccumulator) -> Array:
        """One value for each entry of the accumulator's leading axes; NaN where undefined."""
        if not self.can_read(counts):
            return np.full(np.shape(counts.total), np.nan)
        with np.errstate(all="ignore"):
            values = self.compute(counts)
        return np.where(np.isfinite(values), np.minimum(np.maximum(values, self.low), self.high), np.nan)

    def value(self, counts: AnyAccumulator) -> float | None:
        """The same without leading axes."""
        value = float(self.values(counts))
        return None if math.isnan(value) else value

    @cached_property
    def needs_predictions(self) -> bool:
        """Whether it depends on the predicted labels. Prevalence and the baselines need only the truth."""
        return self.needs == "matrix" and not self.name.startswith(("prevalence", "baseline_"))

    @cached_property
    def resampled_for(self) -> set[TargetType]:
        """Where no formula gives each row's influence on it, so that its variance comes from resamples."""
        kinds = {"binary"} if self.needs == "matrix" else set()
        of_tables = kinds | {"multiclass", "multilabel"} if self.hits else kinds
        return {kind for kind in self.target_types if self.is_maximum or not (self.form or kind in of_tables)}

    @property
    def has_failures(self) -> bool:
        """Whether it is a proportion of rows with a better side, so that each row succeeds or fails."""
        return bool(self.split) and self.direction != "neutral"

    def split_at(self, prevalence: float | None) -> Splitter | None:
        """Its hits and misses, unless it is no proportion of rows when reweighted to that prevalence."""
        return self.split if prevalence is None or self.prevalence_free else None

    def range_on(self, counts: AnyAccumulator) -> tuple[float, float]:
        return self.limits(counts) if self.limits else (self.low, self.high)

    def per_class(self, counts: ClassesAccumulator) -> Array:
        """This binary metric for each class against the rest, on a new last axis."""
        if self.name not in counts.per_class:
            if self.needs == "matrix" or counts.scores is None:
                values = self.values(BinaryAccumulator(counts.options, counts.classes))
            else:
                values = np.empty(counts.classes.tp.shape)
                for indices, stack in counts.stacks:
                    values[..., indices] = self.values(stack)
            counts.per_class[self.name] = values
        return counts.per_class[self.name]

    @property
    def reasons(self) -> tuple[Reason, ...]:
        lacking = {"matrix": (), "ranking": (NO_SCORES,), "probabilities": (NO_SCORES, NOT_PROBABILITIES)}
        of_rows = (*[NO_THRESHOLD] * self.needs_predictions, NO_LABELS)
        return (NO_ROWS, *lacking[self.needs], *of_rows, *self.undefined)

    def why_undefined(self, counts: AnyAccumulator, prevalence: float | None = None) -> str:
        # A class with no rows cannot be reweighted to a prevalence.
        reasons = self.reasons if prevalence is None else (NO_ROWS, *ONE_CLASS, *self.reasons)
        return next((reason for reason in reasons if reason.applies(counts)), NOT_COMPUTABLE).code


CATALOG: dict[str, Metric] = {}


def register(declared: Metric) -> Metric:
    if CATALOG.setdefault(declared.name, declared) is not declared:
        raise ValueError(f"The metric {declared.name} is declared twice")
    return declared


def metric(title: str, formula: str, **traits: Any) -> Callable[[Callable[[Any], Array]], Metric]:
    """Declares a function of an accumulator as a metric. Its name and docstring become the metric's."""

    def declare(compute: Callable[[Any], Array]) -> Metric:
        name, description = compute.__name__, inspect.getdoc(compute) or ""
        return register(Metric(name, title, description, compute, formula, **traits))

    return declare


def proportion(
    title: str, formula: str, hits: Callable[[Any], Array] | None = None, **traits: Any
) -> Callable[[Splitter], Metric]:
    """Declares a proportion of rows, from a function that returns its hits and misses.

    Beyond the binary task, `hits` tells from an accumulator which rows are hits.
    """

    def declare(split: Splitter) -> Metric:
        def compute(counts: AnyAccumulator) -> Array:
            hits, misses = split(counts)
            value: Array = hits / (hits + misses)
            return value

        name, description = split.__name__, inspect.getdoc(split) or ""
        return register(Metric(name, title, description, compute, formula, split=split, hits=hits, **traits))

    return declare


def metrics_of(target_type: TargetType, needs: Needs | None = None) -> list[Metric]:
    return [
        entry
        for entry in CATALOG.values()
        if target_type in entry.target_types and needs in (None, entry.needs)
    ]
