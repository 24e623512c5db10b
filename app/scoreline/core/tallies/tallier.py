"""From a task's name to its tallier, and to its tally in the form that merges."""

from dataclasses import replace

from scoreline.core.rows import Rows, Task, unique_rows
from scoreline.core.tallies.base import MetricOptions
from scoreline.core.tallies.binary import BinaryTallier, BinnedBinary
from scoreline.core.tallies.multiclass import BinnedMulticlass, MulticlassTallier
from scoreline.core.tallies.multilabel import BinnedMultilabel, MultilabelTallier

__all__ = [
    "BINNED",
    "BinaryTallier",
    "BinnedTally",
    "MulticlassTallier",
    "MultilabelTallier",
    "Tallier",
    "canonical",
    "tallier_of",
]

Tallier = BinaryTallier | MulticlassTallier | MultilabelTallier
BinnedTally = BinnedBinary | BinnedMulticlass | BinnedMultilabel

_TALLIERS: dict[Task, type[Tallier]] = {
    "binary": BinaryTallier,
    "multiclass": MulticlassTallier,
    "multilabel": MultilabelTallier,
}
BINNED: dict[Task, type[BinnedTally]] = {
    "binary": BinnedBinary,
    "multiclass": BinnedMulticlass,
    "multilabel": BinnedMultilabel,
}


def tallier_of(rows: Rows, options: MetricOptions) -> Tallier:
    return _TALLIERS[rows.task](rows, options)


def canonical(rows: Rows, resampled: bool = False) -> Rows:
    """Rows whose every result is the same, to the bit, whatever order they came in."""
    # Draws and sums of floats depend on order.
    if resampled or rows.weight is not None or rows.cluster is not None:
        return unique_rows([rows])[0]
    if _TALLIERS[rows.task].takes_any_order(rows):
        return rows
    (unique,) = unique_rows([rows])
    return replace(unique, count=None) if (unique.repeats == 1).all() else unique
