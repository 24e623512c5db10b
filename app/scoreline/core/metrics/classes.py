"""Metrics of many classes: those of multiclass, those of multilabel, and the averages that both have."""

from dataclasses import replace
from functools import partial

import numpy as np

from scoreline.core.accumulators import (
    BinaryAccumulator,
    ClassesAccumulator,
    MetricOptions,
    MulticlassAccumulator,
    MultilabelAccumulator,
    given,
)
from scoreline.core.accumulators.counts import Confusion
from scoreline.core.arrays import Array, dot
from scoreline.core.metrics.catalog import Metric, metric, proportion, register
from scoreline.core.metrics.forms import (
    Moments,
    OfPairs,
    Ranked,
    RankedBalanced,
    RankedMean,
    RankedPooled,
    RowMean,
    class_mean,
    pooled,
)
from scoreline.core.metrics.matrix import f1, is_right, jaccard, precision, recall
from scoreline.core.metrics.ranking import AUC, average_precision, roc_auc
from scoreline.core.metrics.reasons import (
    CONSTANT_TRUTH,
    NO_ACTUAL_NEGATIVES,
    NO_ACTUAL_POSITIVES,
    NO_POSITIVES,
    Reason,
    not_in_summaries,
)

# Metrics that only multiclass has.


@proportion(
    "Coverage",
    "rows with a usable prediction / n",
    lambda t: t.rows.predicted < t.rows.classes,
    target_types=("multiclass",),
)
def coverage(t: MulticlassAccumulator) -> tuple[Array, Array]:
    """The proportion of rows where the model named a known class, and was not under `min_confidence`."""
    return t.pooled.cells.predicted_positives, t.unassigned


@proportion(
    "Accuracy on the answered rows",
    "correct / rows answered",
    target_types=("multiclass",),
    undefined=(Reason("no_answers", "The model answers no row.", lambda t: t.unassigned > 0),),
    form=RowMean(
        lambda t: np.where(t.rows.predicted < t.size, t.rows.predicted == t.rows.truth, np.nan),
        lambda t: Moments(t.pooled.cells.predicted_positives, t.correct, t.correct),
    ),
)
def selective_accuracy(t: MulticlassAccumulator) -> tuple[Array, Array]:
    """The accuracy on the rows that the model answered itself. Read it beside `coverage`."""
    return t.correct, t.pooled.cells.fp


@proportion(
    "Top-k accuracy",
    "rows whose class is among the top_k scores / n",
    lambda t: t.guesses.in_top_k,
    target_types=("multiclass",),
    needs="ranking",
)
def top_k_accuracy(t: MulticlassAccumulator) -> tuple[Array, Array]:
    """Accuracy with `top_k` guesses. Of tied scores, the earlier column comes first."""
    top_k = given(t.top_k, "scores")
    return top_k[..., 1], top_k[..., 0]


@metric(
    "ROC AUC, class against class",
    "mean AUC over ordered pairs of classes",
    target_types=("multiclass",),
    needs="ranking",
    undefined=(not_in_summaries("balanced"), CONSTANT_TRUTH),
    macro=True,
    form=RankedBalanced(AUC),
)
def roc_auc_ovo(t: MulticlassAccumulator) -> Array:
    """Hand and Till's AUC, which does not depend on the sizes of the classes."""
    if t.balanced is None:
        return np.full(np.shape(t.total), np.nan)
    # With the other classes at equal weight, one AUC is the mean of a class's pairwise AUCs.
    areas = np.concatenate([stack.auc for stack in t.balanced], -1)
    mean: Array = np.nansum(areas, -1) / np.count_nonzero(~np.isnan(areas), axis=-1)
    return mean


# The two kappas are Cohen's (1968) weighted ones, for classes in the order of a scale. Neighbouring classes
# are one step apart, and a row with no usable prediction is off by the whole scale.
NOT_ORDINAL = Reason("not_ordinal", "`ordinal` was not set.", lambda t: not t.options.ordinal)
_ON_A_SCALE = {"target_types": ("multiclass",), "low": -1, "undefined": (NOT_ORDINAL, CONSTANT_TRUTH)}


def _distances(classes: int, power: int) -> Array:
    """By actual by predicted class. The last column is for rows with no usable prediction."""
    steps = np.abs(np.arange(classes)[:, None] - np.arange(classes + 1.0))
    steps[:, -1] = classes - 1
    return np.asarray(steps**power)


def _weighted_kappa(t: MulticlassAccumulator, power: int) -> Array:
    """Kappa is 1 - O / E, where O sums the rows' distances and E is the same by chance."""
    if not t.options.ordinal:
        return np.full(np.shape(t.total), np.nan)
    distances = _distances(t.size, power)
    predicted = np.concatenate([t.classes.predicted_positives, t.unassigned[..., None]], -1)
    expected = dot(t.classes.positives @ distances, predicted) / t.total
    value = 1 - dot(t.pairs.weights, distances[*t.pairs.keys.T]) / expected
    return np.where(np.count_nonzero(t.classes.positives, axis=-1) > 1, value, np.nan)


def _kappa_with_row(
    power: int, t: MulticlassAccumulator, actual: Array, predicted: Array, weight: Array
) -> Array:
    distances = _distances(t.size, power)
    of_actual = distances @ np.append(t.classes.predicted_positives, t.unassigned)
    of_predicted, own = t.classes.positives @ distances, weight * distances[actual, predicted]
    observed = dot(t.pairs.weights, distances[*t.pairs.keys.T]) + own
    added = weight * (of_actual[actual] + of_predicted[predicted] + own)
    value: Array = 1 - observed * (t.total + weight) / (dot(t.classes.positives, of_actual) + added)
    return value


@metric(
    "Linear weighted kappa",
    "1 - mean steps off / the same by chance",
    form=OfPairs(partial(_kappa_with_row, 1)),
    **_ON_A_SCALE,
)
def kappa_linear(t: MulticlassAccumulator) -> Array:
    """Kappa for `ordinal` classes, where a mistake weighs as many steps as it is off."""
    return _weighted_kappa(t, 1)


@metric(
    "Quadratic weighted kappa",
    "1 - mean squared steps off / the same by chance",
    form=OfPairs(partial(_kappa_with_row, 2)),
    **_ON_A_SCALE,
)
def kappa_quadratic(t: MulticlassAccumulator) -> Array:
    """Kappa for `ordinal` classes, where a mistake weighs the square of the steps that it is off."""
    return _weighted_kappa(t, 2)


# Metrics of whole rows of labels.

MULTILABEL = ("multilabel",)


@proportion(
    "Exact-match accuracy", "rows with every label right / n", is_right, target_types=MULTILABEL, paired=True
)
def subset_accuracy(t: MultilabelAccumulator) -> tuple[Array, Array]:
    """The proportion of rows predicted exactly. Read it beside `baseline_subset_accuracy`."""
    missed = t.outcomes.keys[:, 1] + t.outcomes.keys[:, 2] > 0
    return dot(t.outcomes.weights, ~missed), dot(t.outcomes.weights, missed)


@metric(
    "Exact-match accuracy of always guessing",
    "rows with the most common label set / n",
    target_types=MULTILABEL,
    direction="neutral",
    is_maximum=True,
    undefined=(not_in_summaries("by_truth"),),
)
def baseline_subset_accuracy(t: MultilabelAccumulator) -> Array:
    """The subset accuracy of a model that answers with the most common label set every time."""
    if t.by_truth is None:
        return np.full(np.shape(t.total), np.nan)
    largest: Array = (t.by_truth[0] + t.by_truth[1]).max(-1, initial=0)
    return largest / t.total


@metric(
    "Hamming loss",
    "wrong cells / (n * labels)",
    target_types=MULTILABEL,
    direction="lower",
    form=pooled(lambda t: t.wrong / t.total),
)
def hamming_loss(t: MultilabelAccumulator) -> Array:
    """The proportion of single label decisions that is wrong."""
    return t.pooled.wrong / t.pooled.total


def _declare_row_average(base: Metric, reason: Reason) -> None:
    def of_outcomes(outcomes: Array, options: MetricOptions) -> Array:
        """From each row's (tp, fp, fn). NaN for a row that does not count."""
        tp, fp, fn = outcomes.T.astype(np.float64)
        values = base.values(BinaryAccumulator(options, Confusion(tp, fp, fn, np.zeros_like(tp))))
        # As with classes: predicting nothing for a row that has labels scores 0.
        return np.where(np.isnan(values) & (tp + fn > 0), 0, values)

    def moments(t: MultilabelAccumulator) -> Moments:
        values = of_outcomes(t.outcomes.keys, t.options)
        counted = ~np.isnan(values)
        values[~counted] = 0
        return Moments(*(dot(t.outcomes.weights, power) for power in (counted, values, values * values)))

    def compute(t: MultilabelAccumulator) -> Array:
        sums = moments(t)
        return sums.first / sums.weight

    register(
        Metric(
            f"{base.name}_samples",
            f"{base.title}, row average",
            f"`{base.name}` within each row, averaged. A row with no true label counts where defined.",
            compute,
            f"mean of the rows' {base.name}",
            target_types=("multilabel",),
            undefined=(reason.of_pooled(),),
            form=RowMean(lambda t: of_outcomes(t.outcome_of_rows, t.options), moments),
        )
    )


_declare_row_average(precision, NO_POSITIVES)
_declare_row_average(recall, NO_ACTUAL_POSITIVES)
_declare_row_average(f1, NO_POSITIVES)
_declare_row_average(jaccard, NO_POSITIVES)


# Binary metrics averaged over the classes, in three ways.

_NO_CLASS_HAS_BOTH = replace(
    NO_ACTUAL_NEGATIVES, applies=lambda t: not (t.classes.positives * t.classes.negatives).any()
)


def _average(base: Metric, counts: ClassesAccumulator, importance: Array) -> Array:
    values = base.per_class(counts)
    if base.needs != "matrix":
        # A class that every row has cannot be ranked, through no fault of the model.
        importance = importance * ~np.isnan(values)
    # A class that is never predicted scores 0, so ignoring it cannot raise the average.
    mean: Array = dot(importance, np.nan_to_num(values)) / importance.sum(-1)
    return mean


def _declare_averages(base: Metric) -> None:
    name, ranked = base.name, base.form if isinstance(base.form, Ranked) else None
    reasons = (NO_ACTUAL_POSITIVES.of_pooled(), *([_NO_CLASS_HAS_BOTH] if base is roc_auc else []))
    macro = Metric(
        f"{name}_macro",
        f"{base.title}, class average",
        f"`{name}` of the classes that have rows, each counting the same.",
        lambda t: _average(base, t, t.classes.positives > 0),
        f"mean of the classes' {name}",
        target_types=("multiclass", "multilabel"),
        needs=base.needs,
        undefined=reasons,
        macro=True,
        form=RankedMean(ranked, base.per_class, False) if ranked else class_mean(base.compute, False),
    )
    weighted = replace(
        macro,
        name=f"{name}_weighted",
        title=f"{base.title}, weighted average",
        description=f"`{name}` of the classes, each counting by its size.",
        compute=lambda t: _average(base, t, t.classes.positives),
        formula=f"mean of the classes' {name}, weighted by support",
        macro=False,
        form=RankedMean(ranked, base.per_class, True) if ranked else class_mean(base.compute, True),
    )
    micro = replace(
        weighted,
        name=f"{name}_micro",
        title=f"{base.title}, pooled",
        description=f"`{name}` with every (row, class) decision taken as one binary row.",
        compute=lambda t: base.compute(t.pooled),
        formula=f"{name} of the pooled decisions",
        undefined=tuple(reason.of_pooled() for reason in base.undefined),
        form=RankedPooled(ranked) if ranked else pooled(base.compute),
    )
    for average in (macro, weighted, micro):
        register(average)


for _base in (precision, recall, f1, roc_auc, average_precision):
    _declare_averages(_base)
