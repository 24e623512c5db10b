"""The spread of a ranking metric, and of its averages over classes."""

from functools import partial

import numpy as np

from scoreline.core.arrays import TINY, Array, dot, sum_by
from scoreline.core.inference.intervals import Sample
from scoreline.core.inference.spreads.spread import (
    UNKNOWN,
    Spread,
    all_rows,
    class_row_weights,
    classes_alike,
    labels_per_row,
    seen_shifts,
    smaller_class,
    variance_of,
)
from scoreline.core.metrics import Metric
from scoreline.core.metrics.forms import Ranked, RankedBalanced, RankedMean, RankedPooled, StepInfluence
from scoreline.core.tallies.classes import ClassesTallier
from scoreline.core.tallies.stacks import class_stacks
from scoreline.core.tallies.steps import BELOW, POSITIVE, SLOTS, TIED
from scoreline.core.tallies.tally import BinaryTally, WeightedTallies


def _influence_on(form: Ranked, tallies: WeightedTallies[BinaryTally]) -> StepInfluence:
    return form.influence(tallies.tally.steps, tallies.tally.options, *class_row_weights(tallies))


def _step_variance(influence: StepInfluence, tallies: WeightedTallies[BinaryTally]) -> tuple[Array, Array]:
    """Each class's squared weights times squared influence, with DeLong's factor n / (n - 1).

    Also the `seen_shifts` of the negatives downwards, per unit of their weight.
    """
    squares, rows = tallies.squares.steps, tallies.rows.cells
    parts = np.concatenate([squares.actual_negatives[..., None], squares.step_fp_before], axis=-1)
    parts[..., :-1] -= squares.step_fp
    squared = np.square(influence.below)
    of_negatives = dot(parts, squared)
    cubes = dot(parts, np.multiply(squared, influence.below, out=squared))
    if squares.may_tie and influence.tied is not None:
        parts, squared = squares.step_fp - squares.step_fp_before, np.square(influence.tied)
        of_negatives, cubes = of_negatives + dot(parts, squared), cubes + dot(parts, squared * influence.tied)
    of_positives = dot(squares.positives, np.square(influence.positive))
    variance = of_positives * _bessel(rows.positives) + of_negatives * _bessel(rows.negatives)
    return variance, -cubes / (variance + TINY)


def _bessel(rows: Array) -> Array:
    factor: Array = rows / np.maximum(rows - 1, 1)
    return factor


def has_pairs(tallies: WeightedTallies[BinaryTally]) -> Array:
    """A ROC curve on one row of a class says nothing of its own spread."""
    enough: Array = np.minimum(tallies.rows.cells.positives, tallies.rows.cells.negatives) >= 2
    return enough


def _in_slots(influence: StepInfluence) -> Array:
    table = np.zeros((*influence.below.shape, SLOTS))
    table[..., BELOW] = influence.below
    table[..., :-1, POSITIVE] = influence.positive
    if influence.tied is not None:
        table[..., :-1, TIED] = influence.tied
    return table


def ranked_variance(form: Ranked, sample: Sample) -> tuple[StepInfluence, Array, Array]:
    """In shares of the metric's range, so that metrics of one form share it."""
    if form not in sample.memo:
        influence = _influence_on(form, sample.tallies)
        sample.memo[form] = influence, *_step_variance(influence, sample.tallies)
    found: tuple[StepInfluence, Array, Array] = sample.memo[form]
    return found


def of_ranked(metric: Metric, form: Ranked, value: Array, sample: Sample) -> Spread:
    tallies, (influence, variance, by_negatives) = sample.tallies, ranked_variance(form, sample)
    floor, ceiling = metric.range_on(tallies.tally)
    span = ceiling - floor
    if metric.prevalence_free:
        variance = np.where(has_pairs(tallies), variance, np.nan)
    seen = np.maximum(influence.least_down, by_negatives * class_row_weights(tallies)[1])
    return Spread(
        variance * span * span,
        influence.down * span,
        influence.up * span,
        lambda tallier: tallier.per_row(_in_slots(influence)) * span,
        smaller_class if metric.prevalence_free else lambda rows: rows.truth,
        down_rows=influence.down_rows,
        seen_down=seen * span,
    )


def of_ranked_pooled(metric: Metric, form: RankedPooled, value: Array, sample: Sample) -> Spread:
    if not isinstance(sample.tallier, ClassesTallier):
        return UNKNOWN
    influence = _influence_on(form.base, sample.tallies.map(lambda layer: layer.pooled))
    of_rows, labels = sample.tallier.sum_over_pooled(_in_slots(influence)), labels_per_row(sample.tallies)
    variance = variance_of(of_rows, sample.tallier.rows) * _bessel(sample.tallies.rows.total)
    least, up = influence.least_down * labels, influence.up * labels
    down, seen = np.maximum(least, [influence.down, seen_shifts(of_rows, sample.tallier.rows)[0]])
    return Spread(variance, down, up, lambda _: of_rows, down_rows=influence.down_rows, seen_down=seen)


def of_ranked_mean(metric: Metric, form: RankedMean, value: Array, sample: Sample) -> Spread:
    tallies, tallier = sample.tallies, sample.tallier
    if not isinstance(tallier, ClassesTallier):
        return UNKNOWN
    values, support = form.per_class(tallies.tally), tallies.tally.classes.positives
    importance = np.where(np.isnan(values), 0, support if form.weighted else np.sign(support))
    shares, rows = importance / importance.sum(), tallies.rows.classes.positives
    # A positive adds to its class's importance. Otherwise that counts only if the class has no other row.
    for_class = shares * (values - value) / support * (form.weighted | (rows == 1))
    tables = {}
    down, up, least_down, down_rows, bias = np.zeros((5, len(values)))
    for classes, stack in class_stacks(tallies):
        influence = _influence_on(form.base, stack)
        table = _in_slots(influence)
        table *= shares[classes, None, None]
        table[..., POSITIVE] *= np.sqrt(_bessel(rows[classes, None]))
        table[..., POSITIVE] += for_class[classes, None]
        tables[classes[0]] = table
        down[classes], up[classes], down_rows[classes] = influence.down, influence.up, influence.down_rows
        least_down[classes] = influence.least_down
        if form.base.bias:
            bias[classes] = form.base.bias(stack.tally.steps, class_row_weights(stack)[0])
    of_rows = tallier.sum_over_classes(partial(_table_of, tables))
    down, up, least_down, bias = np.nan_to_num(shares * np.array([down, up, least_down, bias]))
    least, best = np.sort([least_down, up])[:, -labels_per_row(tallies) :].sum(-1)
    return Spread(
        variance_of(of_rows, tallier.rows),
        np.maximum(least, down.max()),
        best,
        lambda _: of_rows,
        all_rows if form.weighted else classes_alike,
        bias.sum(),
        down_rows[down.argmax()],
        seen_down=np.maximum(least, seen_shifts(of_rows, tallier.rows)[0]),
    )


def _table_of(tables: dict[int, Array], classes: Array) -> Array:
    """A class that cannot be ranked has no influence."""
    table = tables[classes[0]]
    table[np.isnan(table)] = 0
    return table


def of_ranked_balanced(metric: Metric, form: RankedBalanced, value: Array, sample: Sample) -> Spread:
    tallies, tallier = sample.tallies, sample.tallier
    if not isinstance(tallier, ClassesTallier):
        return UNKNOWN
    tally, rows = tallies.tally, tallier.rows
    support, counts = tally.classes.positives, tallies.rows.classes.positives
    present = support > 0
    tables = {}
    for (classes, _), steps in zip(tally.stacks, tally.balanced, strict=True):
        nothing = np.zeros(len(classes))
        tables[classes[0]] = _in_slots(form.base.influence(steps, tally.options, nothing, nothing))
    summed = tallier.sum_over_classes(partial(_table_of, tables)) / present.sum()
    # A class's weight is fixed, so a row counts only by how it differs from its class; if alone, from all.
    means = sum_by(rows.truth, rows.weigh(rows.repeats) * summed, tally.size) / support
    own = np.concatenate([steps.auc for steps in tally.balanced])
    order = np.concatenate([classes for classes, _ in tally.stacks])
    means[order] -= np.where(counts[order] == 1, (own - value) / present.sum(), 0)
    of_rows = (summed - means[rows.truth]) * (np.sqrt(_bessel(counts)) / support)[rows.truth]
    # The worst row loses both as a positive of its class and as a negative of the others.
    smallest = (np.square(support[present]) / tallies.squares.classes.positives[present]).min()
    share = 2 / present.sum() / (smallest + 1)
    return Spread(
        variance_of(of_rows, rows), value * share, (1 - value) * share, lambda _: of_rows, classes_alike
    )
