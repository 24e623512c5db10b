"""How a metric is declared. Reports, thresholds, gates, the docs and the shared tests all read this."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.metrics.forms import Form, Moments, RowMean
from scoreline.core.metrics.reasons import (
    NO_ROWS,
    NO_SCORES,
    NO_THRESHOLD,
    NOT_COMPUTABLE,
    NOT_PROBABILITIES,
    ONE_CLASS,
    Reason,
)
from scoreline.core.rows import Task
from scoreline.core.tallies.tally import BinaryTally, ClassesTally, Needs, Tally

Direction = Literal["higher", "lower", "neutral"]
# The weight of hits and of misses. Both are sums of cells, so they apply to squared weights too.
Share = Callable[[Any], tuple[Array, Array]]


@dataclass(frozen=True)
class Metric:
    name: str
    # What a document calls it.
    title: str
    description: str
    compute: Callable[[Any], Array]
    formula: str
    tasks: tuple[Task, ...] = ("binary",)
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
    # From a tally, its lowest and highest value, where the options or the task narrow `low` and `high`.
    limits: Callable[[Any], tuple[float, float]] | None = None
    share: Share | None = None
    # A hit or a miss per row, decided by the prediction, over rows that the truth alone selects.
    paired: bool = False
    # Reweighting the classes leaves it as it is.
    prevalence_free: bool = False
    # Every class counts the same, so the smallest limits what is known.
    macro: bool = False

    def values(self, tally: Tally) -> Array:
        """One value for each entry of the tally's leading axes; NaN where undefined."""
        if not tally.has(self.needs):
            return np.full(np.shape(tally.total), np.nan)
        with np.errstate(all="ignore"):
            values = self.compute(tally)
        return np.where(np.isfinite(values), np.minimum(np.maximum(values, self.low), self.high), np.nan)

    def value(self, tally: Tally) -> float | None:
        """The same for a tally without leading axes. The caller silences NumPy, once for all metrics."""
        if not tally.has(self.needs):
            return None
        value = float(self.compute(tally))
        return float(min(max(value, self.low), self.high)) if math.isfinite(value) else None

    @property
    def needs_predictions(self) -> bool:
        """Whether it depends on the predicted labels. Prevalence and the baselines need only the truth."""
        return self.needs == "matrix" and not self.name.startswith(("prevalence", "baseline_"))

    def share_at(self, prevalence: float | None) -> Share | None:
        """Its hits and misses, unless reweighting to that prevalence makes it more than a share of rows."""
        return self.share if prevalence is None or self.prevalence_free else None

    def range_on(self, tally: Tally) -> tuple[float, float]:
        return self.limits(tally) if self.limits else (self.low, self.high)

    def per_class(self, tally: ClassesTally) -> Array:
        """This binary metric for each class against the rest, on a new last axis."""
        if self.name not in tally.per_class:
            if self.needs == "matrix" or tally.scores is None:
                values = self.values(BinaryTally(tally.options, tally.classes))
            else:
                values = np.empty(tally.classes.tp.shape)
                for indices, stack in tally.stacks:
                    values[..., indices] = self.values(stack)
            tally.per_class[self.name] = values
        return tally.per_class[self.name]

    @property
    def reasons(self) -> tuple[Reason, ...]:
        lacking = {"matrix": (), "ranking": (NO_SCORES,), "probabilities": (NO_SCORES, NOT_PROBABILITIES)}
        return (NO_ROWS, *lacking[self.needs], *[NO_THRESHOLD] * self.needs_predictions, *self.undefined)

    def why_undefined(self, tally: Tally, prevalence: float | None = None) -> str:
        # A class with no rows cannot be reweighted to a prevalence.
        reasons = self.reasons if prevalence is None else (NO_ROWS, *ONE_CLASS, *self.reasons)
        return next((reason for reason in reasons if reason.applies(tally)), NOT_COMPUTABLE).code


CATALOG: dict[str, Metric] = {}


def register(declared: Metric) -> Metric:
    if CATALOG.setdefault(declared.name, declared) is not declared:
        raise ValueError(f"The metric {declared.name} is declared twice")
    return declared


def metric(title: str, formula: str, **traits: Any) -> Callable[[Callable[[Any], Array]], Metric]:
    """Declares a function of a tally as a metric. Its name and docstring become the metric's."""

    def declare(compute: Callable[[Any], Array]) -> Metric:
        name, description = compute.__name__, inspect.getdoc(compute) or ""
        return register(Metric(name, title, description, compute, formula, **traits))

    return declare


def proportion(
    title: str, formula: str, hits: Callable[[Any], Array] | None = None, **traits: Any
) -> Callable[[Share], Metric]:
    """Declares a share of rows, from a function that returns its hits and misses.

    Beyond the binary task, `hits` tells from a tallier which rows are hits.
    """

    def declare(share: Share) -> Metric:
        def compute(tally: Tally) -> Array:
            hits, misses = share(tally)
            value: Array = hits / (hits + misses)
            return value

        def moments(tally: Tally) -> Moments:
            right, wrong = share(tally)
            return Moments(right + wrong, right, right)

        form = RowMean(hits, moments) if hits else None
        name, description = share.__name__, inspect.getdoc(share) or ""
        return register(Metric(name, title, description, compute, formula, form=form, share=share, **traits))

    return declare


def metrics_of(task: Task, needs: Needs | None = None) -> list[Metric]:
    return [entry for entry in CATALOG.values() if task in entry.tasks and needs in (None, entry.needs)]
