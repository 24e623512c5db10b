"""What a model's mistakes cost, and what the cheapest constant answer would.

For every task, the cost is the mean of a cost that each row has. Without `row_cost`, rows of one cell of the
matrix cost the same, so summaries can give it too.
"""

import math
from typing import Any

import numpy as np

from scoreline.core.accumulators import (
    AnyAccumulator,
    BinaryAccumulator,
    MetricOptions,
    MulticlassAccumulator,
    MultilabelAccumulator,
)
from scoreline.core.accumulators.counts import CELL_KEYS
from scoreline.core.arrays import Array, dot, sum_by
from scoreline.core.metrics.catalog import metric
from scoreline.core.metrics.forms import Moments, RowMean
from scoreline.core.metrics.reasons import Reason
from scoreline.core.rows import split_by

NOT_PER_CLASS = Reason(
    "not_per_class",
    "Multiclass costs belong to pairs of classes, so one class against the rest has none.",
    lambda t: isinstance(t, BinaryAccumulator) and t.options.costs is not None,
)
_COST = {
    "target_types": ("binary", "multiclass", "multilabel"),
    "high": math.inf,
    "undefined": (NOT_PER_CLASS,),
}


def row_cost_of(t: AnyAccumulator) -> Array | None:
    return t.rows.row_cost if t.has_rows else None


def mistake_costs(options: MetricOptions, actual: Array, predicted: Array, classes: int) -> Array:
    """What each multiclass answer costs. A mistake that is not listed costs 1."""
    costs: Array = (actual != predicted).astype(np.float64)
    if (listed := options.costs) is None or not len(listed.keys):
        return costs
    keys, wanted = listed.keys @ [classes + 1, 1], actual.astype(np.int64) * (classes + 1) + predicted
    places = keys.searchsorted(wanted).clip(max=len(keys) - 1)
    return np.where(keys[places] == wanted, listed.weights[places], costs)


def _costs_of(t: AnyAccumulator, actual: Array, predicted: Array, factors: Array | None = None) -> Array:
    """The cost of each pair of a truth and a prediction. `factors` apply to mistakes, not to hand-offs."""
    options, factor = t.options, 1.0 if factors is None else factors
    if isinstance(t, MulticlassAccumulator):
        handoff = 1.0 if options.cost_handoff is None else options.cost_handoff
        return np.where(
            predicted == t.size, handoff, mistake_costs(options, actual, predicted, t.size) * factor
        )
    cells = 2 * actual.astype(np.uint8) + predicted
    costs: Array = np.array([0, options.cost_fp, options.cost_fn, 0], np.float64).take(cells) * factor
    return costs + options.cost_handoff * (predicted == 0) if options.cost_handoff else costs


def row_costs(t: AnyAccumulator) -> Array:
    """Each row's cost, from an accumulator that has rows."""
    if isinstance(t, MultilabelAccumulator):
        return _of_outcomes(t, t.outcome_of_rows)
    return _costs_of(t, t.rows.truth, t.rows.predicted, t.rows.row_cost)


def _of_outcomes(t: MultilabelAccumulator, outcomes: Array) -> Array:
    costs: Array = t.options.cost_fp * outcomes[:, 1] + t.options.cost_fn * outcomes[:, 2]
    return costs.astype(np.float64)


def _tabulated(t: AnyAccumulator) -> tuple[Array, Array | None]:
    """The costs that occur, and the weight of each. None stands for weights of 1."""
    if (factors := row_cost_of(t)) is not None:
        if t.weights is not None:
            return row_costs(t), t.weights
        rows = t.rows
        costly = rows.truth != rows.predicted
        if t.options.cost_handoff and isinstance(t, BinaryAccumulator):
            costly |= ~rows.predicted
        columns = (each.compress(costly) for each in (rows.truth, rows.predicted, factors))
        # Rows without weights come in any order. Sorting makes their sum the same to the last bit.
        return np.sort(_costs_of(t, *columns)), None
    if isinstance(t, MultilabelAccumulator):
        return _of_outcomes(t, t.outcomes.keys), t.outcomes.weights
    if isinstance(t, MulticlassAccumulator):
        return _costs_of(t, *t.pairs.keys.T), t.pairs.weights
    return _costs_of(t, *CELL_KEYS.T), np.stack(t.cells.in_order, -1)


def _sum(values: Array, weights: Array | None) -> Array:
    return np.asarray(values.sum()) if weights is None else dot(weights, values)


def _moments(t: AnyAccumulator) -> Moments:
    costs, weights = _tabulated(t)
    return Moments(t.total, _sum(costs, weights), _sum(costs * costs, weights))


def _sums_by_class(t: Any) -> Array:
    """For each true class, the weighted sum of `row_cost`, and that of its square."""
    if (sums := vars(t).get("row_cost_sums")) is None:
        truth, factors, classes = t.rows.truth, t.rows.row_cost, t.classes.tp.shape[-1]
        if t.weights is not None:
            sums = [sum_by(truth, t.weights * each, classes) for each in (factors, factors * factors)]
        else:
            # As in `_tabulated`, sorting makes the sums independent of the order of the rows.
            members = (
                map(np.flatnonzero, (~truth, truth)) if truth.dtype == bool else split_by(truth, classes)
            )
            ordered = (np.sort(factors.take(each)) for each in members)
            sums = np.transpose([(each.sum(), dot(each, each)) for each in ordered])
        t.row_cost_sums = sums
    return np.asarray(sums)


def typical_row_costs(t: AnyAccumulator) -> Array:
    """For each true class, the mean `row_cost` with each row counted by its own: sum(r^2) / sum(r).

    One more mistake is taken to have it, because a few large amounts outweigh many small ones.
    """
    sums, squares = _sums_by_class(t)
    with np.errstate(invalid="ignore"):
        typical: Array = np.where(sums > 0, squares / sums, np.nan_to_num(squares.sum() / sums.sum()))
    return typical


def _highest(t: AnyAccumulator, factors: Any) -> float:
    """The highest cost of one row, given a factor on the mistakes of all classes, or of each."""
    options = t.options
    prices: Any = [options.cost_fp, options.cost_fn]
    handoff = options.cost_handoff
    if isinstance(t, MulticlassAccumulator):
        handoff = float(t.unassigned.any()) if handoff is None else handoff
        if options.costs is not None:
            unlisted = len(options.costs.keys) < t.size * (t.size - 1)
            prices = [options.costs.weights.max(initial=float(unlisted))]
    return float(max(*np.multiply(prices, factors).tolist(), handoff or 0.0))


def _limits(t: AnyAccumulator) -> tuple[float, float]:
    if isinstance(t, MultilabelAccumulator):
        return 0, _highest(t, t.size)
    return 0, _highest(t, 1 if (factors := row_cost_of(t)) is None else factors.max())


def _of_a_bad_row(t: AnyAccumulator) -> float:
    if isinstance(t, MultilabelAccumulator):
        moments = _moments(t)
        return max(_highest(t, 1), float(moments.second / (moments.first or 1)))
    return _highest(t, 1 if row_cost_of(t) is None else typical_row_costs(t))


@metric(
    "Cost per row",
    "sum of the costs of mistakes and hand-offs / n",
    direction="lower",
    limits=_limits,
    form=RowMean(row_costs, _moments, high=_of_a_bad_row),
    **_COST,
)
def cost(t: AnyAccumulator) -> Array:
    """What the mistakes cost, per row. Each costs 1 unless you say otherwise."""
    if NOT_PER_CLASS.applies(t):
        return np.full(np.shape(t.total), np.nan)
    if not isinstance(t, BinaryAccumulator) or row_cost_of(t) is not None:
        return _sum(*_tabulated(t)) / t.total
    options, cells = t.options, t.costed or t.cells
    total = options.cost_fp * cells.fp + options.cost_fn * cells.fn
    if options.cost_handoff:
        total += options.cost_handoff * t.cells.predicted_negatives
    return total / t.total


@metric(
    "Cost of the cheapest constant answer",
    "lowest cost of giving every row the same answer",
    direction="neutral",
    is_maximum=True,
    **_COST,
)
def baseline_cost(t: AnyAccumulator) -> Array:
    """The cost per row of the cheapest way to do without a model. It may be to hand off every row."""
    options = t.options
    if NOT_PER_CLASS.applies(t):
        return np.full(np.shape(t.total), np.nan)
    if isinstance(t, MultilabelAccumulator):
        by_label = np.minimum(options.cost_fp * t.classes.negatives, options.cost_fn * t.classes.positives)
        return np.asarray(by_label.sum(-1) / t.total)
    costed = None if row_cost_of(t) is None else _sums_by_class(t)[0]
    if isinstance(t, BinaryAccumulator):
        negatives, positives = (t.cells.negatives, t.cells.positives) if costed is None else costed.T
        return np.asarray(np.minimum(options.cost_fp * negatives, options.cost_fn * positives) / t.total)
    support = t.classes.positives if costed is None else costed
    totals = support.sum(-1, keepdims=True, dtype=np.float64) - support
    if options.costs is not None and len(options.costs.keys):
        actual, predicted = options.costs.keys.T
        totals = totals + sum_by(predicted, support[..., actual] * (options.costs.weights - 1), t.size)
    handoff = np.inf if options.cost_handoff is None else options.cost_handoff
    return np.asarray(np.minimum(totals.min(-1, initial=np.inf) / t.total, handoff))
