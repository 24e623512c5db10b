"""Each row's influence on a ranking metric, and on its averages over classes.

The metric gives its influence for each slot of each step of the ROC curve, so no row is visited unless
clusters, a second model or a sum over classes make that necessary.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from scoreline.core.accumulators.rankings import BELOW, POSITIVE, SLOTS, TIED, Steps
from scoreline.core.arrays import Array, dot, sum_by
from scoreline.core.inference.influence import (
    MOST_SCORES,
    RUNS,
    UNKNOWN,
    Influence,
    labels_per_row,
    memoized,
    typical_shifts,
    variance_of,
)
from scoreline.core.inference.sample import Sample
from scoreline.core.metrics import Metric, forms


def _coarse(steps: Steps) -> Steps:
    """Many steps as fewer, by taking each run of neighbours for a tie."""
    if steps.size <= MOST_SCORES:
        return steps
    bounds = np.arange(RUNS + 1) * steps.size // RUNS
    above = steps.positives_from[..., bounds]
    step_fp, before = steps.step_fp[..., bounds[:-1]], steps.step_fp_before[..., bounds[1:] - 1]
    return Steps(above[..., :-1] - above[..., 1:], above, step_fp, before, steps.actual_negatives)


@memoized
def _pool_of_slots(sample: Sample) -> tuple[Steps, Array, Array, Array]:
    """Coarse steps, three places in each gap, and the weights and squares for the pool in `on_steps`."""
    layers = [_coarse(layer.steps) for layer in sample.weightings.distinct[:2]]
    pools = []
    for steps in layers:
        gaps, tied, positives = steps.gaps, steps.step_fp - steps.step_fp_before, steps.positives
        # A gap's negatives, as positives, are summed by Simpson's rule over its two ends and its middle.
        ends = gaps / 6
        pools.append(np.concatenate([gaps, tied, positives, positives, ends, 4 * ends, ends, tied], -1))
    steps, places = layers[0], np.zeros((3, *layers[0].gaps.shape))
    places[..., :-1] = steps.step_fp
    places[1] += steps.gaps / 2
    places[2] += steps.gaps
    return steps, places, pools[0], pools[-1]


class _OnSteps(NamedTuple):
    """In proportions of the metric's range."""

    slots: forms.StepInfluence
    # Of the negatives and of the positives.
    variances: tuple[Array, Array]
    shifts: Array
    # The same for a negative row and for a positive one, on a last axis.
    shifts_by_label: Callable[[], Array]


@memoized
def on_steps(sample: Sample, form: forms.Ranked) -> _OnSteps:
    counts, squared = sample.counts, sample.weightings.squares.steps
    slots = form.influence(counts.steps, counts.options)
    of_negatives = dot(squared.gaps, np.square(slots.below))
    if squared.may_tie:
        of_negatives = of_negatives + dot(squared.step_fp - squared.step_fp_before, np.square(slots.tied()))
    of_positives = dot(squared.positives, np.square(slots.positive))

    steps, places, weights, squares = _pool_of_slots(sample)
    few = slots if steps is counts.steps else form.influence(steps, counts.options)
    tied = few.tied()
    as_negatives, as_positives = tied, [*few.between(places, slice(None)), few.positive]
    if sample.weightings.weighted:
        negative, positive = sample.flip_factors[..., None]
        as_negatives, as_positives = tied * positive, [each * negative for each in as_positives]
    pool = np.concatenate([few.below, tied, as_negatives, few.positive, *as_positives], axis=-1)
    by_label = partial(typical_shifts, pool, weights, squares, [0, 3 * steps.size + 1])
    shifts = by_label() if form.by_label else typical_shifts(pool, weights, squares, [0])
    shifts = np.fmax(shifts[..., 0], shifts[..., -1])
    if form.least_rise:
        shifts[1] = np.fmax(shifts[1], form.least_rise(steps, counts.options, sample.added))
    return _OnSteps(slots, (of_negatives, of_positives), shifts, by_label)


def _in_slots(slots: forms.StepInfluence) -> Array:
    table = np.zeros((*slots.below.shape, SLOTS))
    table[..., BELOW], table[..., :-1, TIED], table[..., :-1, POSITIVE] = (
        slots.below,
        slots.tied(),
        slots.positive,
    )
    return table


@memoized
def _slots_of_rows(sample: Sample) -> Array:
    """Each row's index in the flattened table of `_in_slots`."""
    size = SLOTS * (sample.counts.steps.size + 1)
    if not sample.members:
        codes: Array = sample.counts.per_row(np.arange(size))
        return codes
    # The members' rows are in order of their scores, which makes two plain searches the quickest way.
    found = []
    for member, each in enumerate(sample.with_rows):
        steps, scores = each.ranking.scale.positive, each.rows.scores
        step = steps.searchsorted(scores)
        found.append(
            member * size + SLOTS * step + (steps.searchsorted(scores, "right") - step) + each.rows.truth
        )
    return np.concatenate(found)


def of_ranked(metric: Metric, form: forms.Ranked, value: Array, sample: Sample) -> Influence:
    slots, variances, shifts, _ = on_steps(sample, form)
    floor, ceiling = metric.range_on(sample.counts)
    span = ceiling - floor

    def of_rows() -> Array:
        found: Array = span * _in_slots(slots).take(_slots_of_rows(sample))
        return found

    def flipped() -> Array:
        ranking, rows = sample.counts.ranking, sample.counts.rows
        step, slot = np.divmod(_slots_of_rows(sample), SLOTS)
        found: Array = np.where(
            slot == POSITIVE, *(np.append(each, 0)[step] for each in (slots.tied(), slots.positive))
        )
        (apart,) = (slot == BELOW).nonzero()
        place = ranking.scale.negative.searchsorted(rows.given_scores[apart])
        found[apart] = slots.between(
            ranking.negatives_from[place] - ranking.negatives[place] / 2, step[apart]
        )
        found *= span
        return found

    variance = (variances[0] + variances[1]) * span * span
    if metric.prevalence_free:
        # One row of a class says nothing of how that class's scores vary.
        rows = sample.weightings.rows.cells
        variance = np.where((rows.positives > 1) & (rows.negatives > 1), variance, np.nan)
    return Influence(variance, shifts * span, of_rows, flipped, clumps=not form.even)


def of_ranked_pooled(metric: Metric, form: forms.RankedPooled, value: Array, sample: Sample) -> Influence:
    if sample.rows is None:
        return UNKNOWN
    slots, _, of_any_label, by_label = on_steps(_pooled(sample), form.base)
    # As for a mean over classes, the added row errs on each of its labels and on one other class.
    shifts = np.fmax(of_any_label, np.nan_to_num(by_label()) @ [1, labels_per_row(sample)])
    rows = sample.counts.sum_over_pooled(_in_slots(slots))
    return Influence(variance_of(rows, sample.rows), shifts, lambda: rows)


@memoized
def _pooled(sample: Sample) -> Sample:
    return Sample(sample.weightings.map(lambda layer: layer.pooled))


def _shifts_of_classes(form: forms.Ranked, importance: Array, sample: Sample) -> Array:
    """How far one more row would move the mean: as a negative and as a positive, by limit and by class."""
    shifts = np.zeros((2, len(importance), 2))
    for classes, stack in sample.classes:
        shifts[:, classes] = on_steps(stack, form).shifts_by_label()
    return np.nan_to_num(np.moveaxis(shifts, -1, 0) * importance)


def _shifts_of_worst_row(as_negative: Array, as_positive: Array, labels: int) -> Array:
    """A row that is badly wrong ranks last for each of its own labels, and first for another class."""
    largest = np.sort(np.pad(as_positive, [(0, 0), (1, 0)]))[:, -labels - 1 :]
    # If that other class is among the labels that would move it most, the next label takes its place.
    gains = as_negative - (as_positive - largest[:, :1]).clip(0)
    together: Array = largest[:, 1:].sum(-1) + gains.max(-1, initial=0)
    return together


def _sum_over_classes(tables: dict[int, Array], sample: Sample) -> Array:
    """`tables` has each stack's, by its first class. A class that cannot be ranked has no influence."""
    rows: Array = sample.counts.sum_over_classes(lambda classes: _without_nan(tables[classes[0]]))
    return rows


def _without_nan(table: Array) -> Array:
    table[np.isnan(table)] = 0
    return table


def of_ranked_mean(metric: Metric, form: forms.RankedMean, value: Array, sample: Sample) -> Influence:
    if sample.rows is None:
        return UNKNOWN
    weightings = sample.weightings
    values, support = form.per_class(weightings.by_weight), weightings.by_weight.classes.positives
    importance = np.where(np.isnan(values), 0, support if form.weighted else np.sign(support))
    importance, counts = importance / importance.sum(), weightings.rows.classes.positives
    # A positive also adds to its class's importance: always in a weighted mean, else if it is the only one.
    for_class = importance * (values - value) / support * (form.weighted | (counts == 1))
    tables, bias = {}, np.zeros(len(values))
    for classes, stack in sample.classes:
        table = tables[classes[0]] = _in_slots(on_steps(stack, form.base).slots)
        table *= importance[classes, None, None]
        table[..., POSITIVE] += for_class[classes, None]
        if form.base.bias:
            bias[classes] = form.base.bias(stack.weightings.by_weight.steps, stack.added[1, 1])
    as_negative, as_positive = _shifts_of_classes(form.base, importance, sample)
    shifts = _shifts_of_worst_row(as_negative, as_positive, labels_per_row(sample))
    rows = _sum_over_classes(tables, sample)
    variance = variance_of(rows, sample.rows)
    return Influence(variance, shifts, lambda: rows, bias=np.nansum(importance * bias))


def of_ranked_balanced(metric: Metric, form: forms.RankedBalanced, value: Array, sample: Sample) -> Influence:
    if sample.rows is None:
        return UNKNOWN
    counts, rows = sample.counts, sample.rows
    support, sizes = counts.classes.positives, sample.weightings.rows.classes.positives
    tables, values, present = {}, np.zeros(len(support)), np.count_nonzero(support)
    for (classes, _), steps in zip(counts.stacks, counts.balanced, strict=True):
        tables[classes[0]], values[classes] = _in_slots(form.base.influence(steps, counts.options)), steps.auc
    summed = _sum_over_classes(tables, sample) / present
    # A class's weight is fixed, so a row counts by how it differs from its class; if alone, from all classes.
    means = sum_by(rows.truth, rows.weigh(rows.repeats) * summed, counts.size) / support
    means -= np.where(sizes == 1, (values - value) / present, 0)
    influence = (summed - means[rows.truth]) / support[rows.truth]
    # The added row counts twice: as a positive of its own class, and as a negative of the others.
    _, as_positive = _shifts_of_classes(form.base, 2 * np.sign(support) / present, sample)
    return Influence(variance_of(influence, rows), as_positive.max(-1), lambda: influence)
