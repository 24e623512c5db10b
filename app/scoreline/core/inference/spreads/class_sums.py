"""The spread of a function of sums over the classes. A change to one class's cells changes one term."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from scoreline.core.arrays import Array, dot
from scoreline.core.inference.intervals import Sample
from scoreline.core.inference.spreads.matrix import STEP, changed_tables
from scoreline.core.inference.spreads.spread import (
    UNKNOWN,
    Spread,
    all_rows,
    class_row_weights,
    classes_alike,
    labels_per_row,
    variance_of,
)
from scoreline.core.metrics import Metric
from scoreline.core.metrics.forms import ClassSum
from scoreline.core.tallies.confusion import Confusion
from scoreline.core.tallies.tallier import MultilabelTallier, Tallier
from scoreline.core.tallies.tally import BinaryTally, MulticlassTally

# The order of the cells on an axis.
_TN, _FP, _FN, _TP = range(4)
# Taking one row from more than 10^8 would be lost in rounding, so a larger share goes.
_LEAST_SHARE = 1e-8


def of_class_sums(metrics: Sequence[Metric], values: Array, sample: Sample) -> list[Spread]:
    tallies, forms = sample.tallies, [metric.form for metric in metrics if isinstance(metric.form, ClassSum)]
    classes = tallies.map(lambda layer: BinaryTally(layer.options, layer.classes))
    cells, squares, rows = (
        np.array(t.cells.in_order) for t in (classes.tally, classes.squares, classes.rows)
    )
    positive, negative = class_row_weights(classes)
    added = np.array([negative, negative, positive, positive])
    # A derivative sees no doubt in a class of one row, and no bias. Leaving a row out (the jackknife) does.
    one_row = np.where(rows > 1, np.maximum(squares / cells, _LEAST_SHARE * cells), cells)
    steps = {True: -np.minimum(one_row, cells), False: STEP * np.maximum(np.sqrt(squares), added)}
    tables = {
        of_ratios: BinaryTally(tallies.tally.options, changed_tables(cells, added, steps[of_ratios]))
        for of_ratios in {form.of_ratios for form in forms}
    }
    changes = np.array([_changes(form, tables[form.of_ratios]) for form in forms])
    slopes = changes[:, 4:] / np.array([steps[form.of_ratios] for form in forms])
    slopes[~np.isfinite(slopes)] = 0
    present = cells[_TP] + cells[_FN] > 0
    # Where no row has a label, the next may have any.
    present |= ~present.any()
    down, up = _extremes(changes[:, :4], present, positive / negative, labels_per_row(tallies))
    bias = -(slopes * cells).sum((1, 2))

    def spread(index: int, metric: Metric, form: ClassSum) -> Spread:
        influence = partial(_influence, slopes[index])
        if isinstance(tallies.squares, MulticlassTally):
            pairs = tallies.squares.pairs
            variance = dot(pairs.weights, np.square(_of_pairs(slopes[index], *pairs.keys.T)))
        elif form.pooled:
            outcomes = tallies.squares.outcomes
            variance = dot(outcomes.weights, np.square(_of_outcomes(slopes[index], outcomes.keys)))
        elif sample.tallier:
            variance = variance_of(influence(sample.tallier), sample.tallier.rows)
        else:
            return UNKNOWN
        members = classes_alike if metric.macro else all_rows
        return Spread(variance, down[index], up[index], influence, members, bias[index] * form.of_ratios)

    return [spread(index, *each) for index, each in enumerate(zip(metrics, forms, strict=True))]


def _changes(form: ClassSum, tables: BinaryTally) -> Array:
    """Table by class: how the metric moves when that class alone has the cells of that table."""
    values = form.combine(tables.options, [term[0].sum() + (term - term[0]) for term in form.terms(tables)])
    changes: Array = values[1:] - values[0]
    return np.where(np.isfinite(changes), changes, 0)


def _extremes(moves: Array, present: Array, weight_ratio: Array, labels: int) -> Array:
    """How far down and up one row with that many labels moves each metric, if its effects on classes add."""
    as_negative = moves[:, _TN].sum(-1, keepdims=True) - moves[:, _TN]
    hit, miss = ((moves[:, cell] + as_negative * weight_ratio) * present for cell in (_TP, _FN))
    choices = np.sort([hit, miss, moves[:, _FP] - moves[:, _TN]], axis=-1)
    ends = np.array([-choices[..., :labels].sum(-1), choices[..., -labels:].sum(-1)])
    extremes: Array = np.maximum(ends[:, 0], ends[:, 1] + np.maximum(ends[:, 2], 0)).clip(0)
    return extremes


def _influence(slopes: Array, tallier: Tallier) -> Array:
    if isinstance(tallier, MultilabelTallier):
        return tallier.sum_over_cells(Confusion(slopes[_TP], slopes[_FP], slopes[_FN], slopes[_TN]))
    return _of_pairs(slopes, tallier.rows.truth, tallier.rows.predicted)


def _of_pairs(slopes: Array, actual: Array, predicted: Array) -> Array:
    """A row is a true negative of every class but its actual and its predicted one."""
    beyond = slopes - slopes[_TN]
    # A row with no usable prediction is no class's false positive.
    wrong = beyond[_FN].take(actual) + np.append(beyond[_FP], 0).take(predicted)
    influence: Array = slopes[_TN].sum() + np.where(actual == predicted, beyond[_TP].take(actual), wrong)
    return influence


def _of_outcomes(slopes: Array, outcomes: Array) -> Array:
    """From each row's (tp, fp, fn), where all labels have the same slopes."""
    each = slopes.mean(-1)
    influence: Array = slopes[_TN].sum() + dot(outcomes, each[[_TP, _FP, _FN]] - each[_TN])
    return influence
