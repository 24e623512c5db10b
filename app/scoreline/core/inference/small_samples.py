"""When a batch is too thin for an interval's method, and how far rows it never saw could move a metric.

The cut-offs come from `scripts/simulate coverage`.
"""

import math
from typing import Any

import numpy as np

from scoreline.core.metrics import Metric
from scoreline.core.tallies.confusion import Confusion
from scoreline.core.tallies.tally import BinaryTally, MultilabelTally, Tally, WeightedTallies

_FEW_FOR_WILSON = 5
_FEW_CELL_ROWS = 10
_FEW_CLASS_ROWS = 30
_FEW_MISRANKED_ROWS = 10
_FEW_LEADING_NEGATIVES = 300


def is_thin(metric: Metric, tallies: WeightedTallies[Tally], method: str, prevalence: float | None) -> bool:
    rows = tallies.rows
    if method == "wilson":
        assert metric.share is not None
        rarer, commoner = sorted(map(float, metric.share(rows)))
        # With weights, one heavy row that the batch happens to lack can outweigh all it holds.
        return rarer < _FEW_CELL_ROWS if tallies.weights_differ else (rarer or commoner) < _FEW_FOR_WILSON
    if isinstance(rows, BinaryTally):
        cells = rows.cells
        if metric.needs == "matrix":
            return min(map(float, (cells.tp, cells.fp, cells.fn, cells.tn))) < _FEW_CELL_ROWS
        assert isinstance(tallies.tally, BinaryTally)
        if _leading_negatives(metric, tallies, prevalence) < _FEW_LEADING_NEGATIVES:
            return True
        smaller, auc = min(float(cells.positives), float(cells.negatives)), float(tallies.tally.ranking.auc)
        return smaller < _FEW_CLASS_ROWS or smaller * min(auc, 1 - auc) < _FEW_MISRANKED_ROWS
    sizes = rows.classes.positives
    wrong = rows.pooled.wrong if isinstance(rows, MultilabelTally) else rows.wrong
    smallest = sizes.min(where=sizes > 0, initial=math.inf) if metric.macro else rows.total
    return bool(smallest < _FEW_CLASS_ROWS or wrong < _FEW_CELL_ROWS)


def _leading_negatives(metric: Metric, tallies: WeightedTallies[Any], prevalence: float | None) -> float:
    """How many negative rows weigh as much as all positives; infinite where that does not matter.

    Precision along a ranking hangs on the few negatives at its top. Where each of them stands for many
    rows, a batch usually lacks the worst, and so do all its resamples.
    """
    tally = tallies.tally
    if not isinstance(tally, BinaryTally) or metric.needs != "ranking" or metric.prevalence_free:
        return math.inf
    positives, negatives, rows = tally.cells.positives, tally.cells.negatives, tallies.rows.cells
    if not negatives:
        return math.inf
    odds = positives / negatives if prevalence is None else prevalence / (1 - prevalence)
    count = float(negatives**2 / tallies.squares.cells.negatives * odds)
    return count if count < 0.9 * rows.positives else math.inf


def unseen_rows(chance: float) -> float:
    """The rule of three: a kind of row expected 3 times is absent from 5% of batches."""
    return 3 * math.log(chance) / math.log(0.05)


def reach_of_unseen_rows(
    metric: Metric, tallies: WeightedTallies[Any], rows: float, prevalence: float | None = None
) -> tuple[float, float]:
    """How far down and up that many more rows could move the metric."""
    tally, squares = tallies.tally, tallies.squares
    if isinstance(tally, BinaryTally) and metric.needs == "matrix":
        return _reach_in_matrix(metric, tallies, rows, prevalence)
    present = tally.classes.positives > 0
    class_rows = tally.classes.positives[present] ** 2 / squares.classes.positives[present]
    if isinstance(tally, BinaryTally) and (metric.needs == "ranking" or prevalence is not None):
        size = class_rows.min()
    elif metric.macro:
        size = class_rows.min() * len(class_rows)
    else:
        size = tally.total**2 / squares.total
    down = up = float(rows / size)
    if share := rows / _leading_negatives(metric, tallies, prevalence):
        # What a perfect ranking would lose to that many negatives above all its positives.
        value = float(metric.values(tally.at_prevalence(prevalence, metric.needs)))
        down = max(down, value**0.5 * share * math.log1p(1 / share))
    return down, up


def _reach_in_matrix(
    metric: Metric, tallies: WeightedTallies[BinaryTally], rows: float, prevalence: float | None
) -> tuple[float, float]:
    cells, squares = tallies.tally.cells, tallies.squares.cells
    typical = float(squares.total / cells.total)
    positive = squares.positives / cells.positives if cells.positives else typical
    negative = squares.negatives / cells.negatives if cells.negatives else typical
    # Five matrices: the rows added to each cell in turn, and to none.
    extra = rows * np.eye(4, 5)
    nudged = Confusion(
        cells.tp + positive * extra[0],
        cells.fp + negative * extra[1],
        cells.fn + positive * extra[2],
        cells.tn + negative * extra[3],
    )
    values = metric.values(BinaryTally(tallies.tally.options, nudged).at_prevalence(prevalence))
    shifts = np.nan_to_num(values - values[-1])
    return float(-shifts.min()), float(shifts.max())
