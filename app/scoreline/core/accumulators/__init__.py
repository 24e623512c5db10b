"""Accumulators: all that the metrics need to know of some rows. Each task has one, and `base` explains it."""

from dataclasses import replace

from scoreline.core.accumulators.base import Accumulator, MetricOptions, Needs, Stored, Weightings, given
from scoreline.core.accumulators.binary import BinaryAccumulator
from scoreline.core.accumulators.classes import ClassesAccumulator
from scoreline.core.accumulators.multiclass import MulticlassAccumulator
from scoreline.core.accumulators.multilabel import MultilabelAccumulator
from scoreline.core.rows import Rows, TargetType, unique_rows

__all__ = [
    "ACCUMULATORS",
    "Accumulator",
    "AnyAccumulator",
    "BinaryAccumulator",
    "ClassesAccumulator",
    "MetricOptions",
    "MulticlassAccumulator",
    "MultilabelAccumulator",
    "Needs",
    "Stored",
    "Weightings",
    "accumulate",
    "canonical",
    "given",
]

AnyAccumulator = BinaryAccumulator | MulticlassAccumulator | MultilabelAccumulator
ACCUMULATORS: dict[TargetType, type[AnyAccumulator]] = {
    "binary": BinaryAccumulator,
    "multiclass": MulticlassAccumulator,
    "multilabel": MultilabelAccumulator,
}


def accumulate(rows: Rows, options: MetricOptions) -> AnyAccumulator:
    return ACCUMULATORS[rows.target_type].from_rows(rows, options)


def canonical(rows: Rows, resampled: bool = False) -> Rows:
    """Rows whose every result is the same, to the bit, whatever order they came in."""
    # Draws and sums of floats depend on order.
    counted_costs = rows.count is not None and rows.row_cost is not None
    if resampled or counted_costs or rows.weight is not None or rows.cluster is not None or rows.design:
        return unique_rows([rows])[0]
    if ACCUMULATORS[rows.target_type].takes_any_order(rows):
        return rows
    (unique,) = unique_rows([rows])
    return replace(unique, count=None) if (unique.repeats == 1).all() else unique
