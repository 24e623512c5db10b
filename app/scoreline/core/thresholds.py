"""The best threshold for a matrix metric under constraints, over all thresholds at once.

There is one search, of binary rows. The other tasks are turned into such rows: see `binary_problems`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from scoreline.core.accumulators import BinaryAccumulator, MetricOptions
from scoreline.core.accumulators.counts import Confusion
from scoreline.core.accumulators.rankings import SortedScores
from scoreline.core.arrays import Array
from scoreline.core.metrics import Metric
from scoreline.core.metrics.costs import cost, mistake_costs
from scoreline.core.metrics.matrix import precision, selection_rate
from scoreline.core.precision import as_written
from scoreline.core.rows import Rows, unique_rows

# The metrics of a hand-off, as those of its binary rows.
HANDOFF_METRICS = (
    replace(selection_rate, name="coverage", direction="higher"),
    replace(precision, name="selective_accuracy"),
    cost,
)
# Values this close, relatively, are equal but for rounding.
_SLACK = 1e-12
_SIGNS = {"higher": 1, "lower": -1}


@dataclass(frozen=True)
class Bound:
    metric: Metric
    low: float | None
    high: float | None

    def holds(self, values: Array) -> Array:
        """False where the value is undefined."""
        low = -np.inf if self.low is None else self.low - _SLACK * abs(self.low)
        high = np.inf if self.high is None else self.high + _SLACK * abs(self.high)
        return (values >= low) & (values <= high)


def binary_problems(rows: Rows, options: MetricOptions) -> Iterator[tuple[Rows, MetricOptions]]:
    """The binary rows behind each threshold of a model. Their costs add up to the model's.

    Multilabel rows have a threshold for each label. Multiclass rows have one for the hand-off: a row is
    positive if its prediction is right, its score is the confidence, and flagging it means answering it.
    """
    if rows.design:
        (rows,) = unique_rows([rows])
    if rows.target_type == "binary":
        yield rows, options
    elif rows.target_type == "multilabel":
        yield from ((rows.of_class(index), options) for index in range(rows.classes))
    else:
        right, costs = rows.answers == rows.truth, None
        if options.costs is not None:
            costs = mistake_costs(options, rows.truth, rows.answers, rows.classes)
            costs *= 1 if rows.row_cost is None else rows.row_cost
        binary = replace(rows.of_class(0), truth=right, predicted=right, row_cost=costs, tuned=False)
        binary = replace(binary, scores=rows.confidence_in_answers)
        handoff = 1.0 if options.cost_handoff is None else options.cost_handoff
        yield binary, MetricOptions(cost_fn=0, cost_handoff=handoff)


class Sweep:
    """Every threshold worth trying on binary rows, falling: one that flags nothing, then each score.

    Its methods take the rows' weights, which may have a leading axis of resamples.
    """

    def __init__(self, rows: Rows, options: MetricOptions, prevalence: float | None) -> None:
        self.rows, self.options, self._prevalence = rows, options, prevalence
        self._sorted = SortedScores(
            rows.truth, rows.given_scores, rows.has_weights or rows.row_cost is not None
        )
        scores = self._sorted.scale.merged
        with np.errstate(over="ignore"):
            rising = np.append(scores, np.nextafter(scores[-1:], np.inf))
        # No threshold flags a score of -inf, and there is none above the largest float.
        rising = rising[int(rising[0] == -np.inf) : len(rising) - int(rising[-1] == np.inf)]
        self.thresholds = rising[::-1]
        positives, negatives = self._sorted.scale.locate(rising)
        self._places = positives[::-1].copy(), negatives[::-1].copy()

    def threshold(self, index: int) -> float:
        """As a caller would send it."""
        return float(as_written(self.thresholds[index : index + 1])[0])

    def judged(self, weights: Array | None, chosen: Array | None = None) -> BinaryAccumulator:
        """The matrix at each threshold, on a new last axis; or at the one `chosen` for each resample."""

        def cells(weights: Array | None) -> Confusion:
            ranking = self._sorted.ranking(weights)
            if chosen is None:
                return ranking.confusion_at(self._places)
            return ranking.confusion_at_each(self._places[0][chosen], self._places[1][chosen])

        judged = BinaryAccumulator(self.options, cells(weights)).at_prevalence(self._prevalence)
        if (factors := self.rows.row_cost) is not None:
            judged.costed = cells(factors if weights is None else weights * factors)
        return judged


def _merit(
    judged: BinaryAccumulator, objective: Metric, bounds: Sequence[Bound], allowed: Array | bool = True
) -> Array:
    """The objective at each threshold, signed so that higher is better. It is -inf where not feasible."""
    merit, cells = objective.values(judged) * _SIGNS[objective.direction], judged.cells
    if not np.all(cells.tp[..., 0] + cells.fn[..., 0]):
        # Without positives, flagging nothing makes no mistake. So it is best, even if its F1 is undefined.
        flawless = (cells.positives == 0) & (cells.fp == 0) & np.isnan(merit)
        merit = np.where(flawless, np.fmax.reduce(merit, -1, keepdims=True), merit)
    feasible = ~np.isnan(merit) & allowed
    for bound in bounds:
        feasible &= bound.holds(bound.metric.values(judged))
    merit[~feasible] = -np.inf
    return merit


def best_values(judged: BinaryAccumulator, objective: Metric, bounds: Sequence[Bound]) -> Array:
    """The objective at the best threshold for each entry of the leading axes; NaN where none is feasible."""
    top = _merit(judged, objective, bounds).max(-1)
    return np.where(top > -np.inf, top * _SIGNS[objective.direction], np.nan)


def best_threshold(
    judged: BinaryAccumulator, objective: Metric, bounds: Sequence[Bound], allowed: Array | bool = True
) -> Array:
    """The index of the best threshold for each entry of the leading axes; -1 where none is feasible."""
    cells, merit = judged.cells, _merit(judged, objective, bounds, allowed)
    feasible = merit > -np.inf
    top = merit.max(-1, keepdims=True)
    # A metric that can be negative is a difference, whose rounding error does not shrink near 0.
    tied = feasible & (merit >= top - _SLACK * np.maximum(np.abs(top), -objective.low))
    # The highest tie has the fewest false positives; lower ones with no more of them may miss less.
    tied &= cells.fp == np.take_along_axis(cells.fp, tied.argmax(-1, keepdims=True), -1)
    return np.where(feasible.any(-1), np.where(tied, cells.fn, np.inf).argmin(-1), -1)


def cheapest_thresholds(rows: Rows, options: MetricOptions, prevalence: float | None) -> list[float] | None:
    """None where the cost is undefined, as at a target prevalence with rows of one class."""
    found = []
    for problem in binary_problems(rows, options):
        sweep = Sweep(*problem, prevalence)
        if (best := int(best_threshold(sweep.judged(sweep.rows.weights), cost, []))) < 0:
            return None
        found.append(sweep.threshold(best))
    return found
