"""When a batch is too small for an interval. The cut-offs come from `scripts/simulate coverage`."""

import math
from collections.abc import Sequence

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.inference.intervals import Sample
from scoreline.core.metrics import Metric
from scoreline.core.metrics.matrix import lift
from scoreline.core.tallies.tally import BinaryTally, MultilabelTally, Tally, WeightedTallies

_FEW_FOR_WILSON = 5
_FEW_CELL_ROWS = 10
_FEW_CLASS_ROWS = 30
_FEW_IN_A_TAIL = 5
# A result that so many resamples leave undefined says little about the batch.
MAX_UNDEFINED_SHARE = 0.025


def few_of_an_outcome(hits_and_misses: Array, tallies: WeightedTallies[Tally]) -> Array:
    """For Wilson's interval, from the rows that are hits and that are misses."""
    hits, misses = hits_and_misses
    rarer = np.minimum(hits, misses)
    few: Array = np.where(rarer > 0, rarer, hits + misses) < _FEW_FOR_WILSON
    if tallies.weighted:
        # One heavy row that the batch happens to lack can outweigh all it holds.
        few |= (rarer < _FEW_CELL_ROWS) & tallies.uneven
    return few


def few_rows(metric: Metric, sample: Sample) -> Array:
    """For the other textbook intervals."""
    rows = sample.tallies.rows
    if not isinstance(rows, BinaryTally):
        sizes = rows.classes.positives
        wrong = rows.pooled.wrong if isinstance(rows, MultilabelTally) else rows.wrong
        smallest = sizes.min(where=sizes > 0, initial=math.inf) if metric.macro else rows.total
        if metric.macro:
            # Every class counts the same, so one without errors hides its share of the doubt.
            wrong = np.minimum(wrong, np.min(rows.classes.in_order, where=sizes > 0, initial=math.inf))
        few = (smallest < _FEW_CLASS_ROWS) | (wrong < _FEW_CELL_ROWS)
    elif metric.needs == "matrix":
        few = np.min(rows.cells.in_order, axis=0) < _FEW_CELL_ROWS
    else:
        smaller, auc = (
            np.minimum(rows.cells.positives, rows.cells.negatives),
            sample.tallies.tally.steps.auc,
        )
        few = (smaller < _FEW_CLASS_ROWS) | (smaller * np.minimum(auc, 1 - auc) < _FEW_CELL_ROWS)
        if metric.needs == "ranking" and not metric.prevalence_free:
            # Precision hangs on the few negatives at the top, and a batch usually lacks the heaviest.
            few = few | sample.tallies.uneven | (sample.prevalence is not None)
    return np.asarray(few)


def few_flagged(metrics: Sequence[Metric], sample: Sample) -> Array | bool:
    """For the padded interval. Where few rows are flagged and all are right, no move shows how few."""
    if not any(metric is lift for metric in metrics):
        return False
    few = sample.tallies.rows.cells.predicted_positives < _FEW_FOR_WILSON
    doubtful: Array = np.logical_and.outer([metric is lift for metric in metrics], few)
    return doubtful


def few_resamples(defined: Array, resamples: int, level: float) -> Array:
    """From how many of the resamples gave a value."""
    in_a_tail, undefined = defined * (1 - level) / 2, (resamples - defined) / resamples
    few: Array = (in_a_tail < _FEW_IN_A_TAIL - 1e-9) | (undefined > MAX_UNDEFINED_SHARE)
    return few
