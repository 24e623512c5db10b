"""Metrics of the confusion matrix."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from scoreline.core.accumulators import AnyAccumulator, BinaryAccumulator, MulticlassAccumulator
from scoreline.core.accumulators.counts import Confusion
from scoreline.core.arrays import Array
from scoreline.core.metrics.catalog import metric, proportion
from scoreline.core.metrics.forms import ClassSum, class_mean
from scoreline.core.metrics.reasons import (
    CONSTANT_TRUTH,
    NO_ACTUAL_NEGATIVES,
    NO_ACTUAL_POSITIVES,
    NO_POSITIVES,
    NO_PREDICTED_NEGATIVES,
    NO_PREDICTED_POSITIVES,
    ONE_CLASS,
    Reason,
)

OneLabel = BinaryAccumulator | MulticlassAccumulator
ONE_LABEL = ("binary", "multiclass")
Split = tuple[Array, Array]
# The traits of a proportion of the positive rows, and of the negative ones.
_OF_POSITIVES: dict[str, Any] = {"undefined": (NO_ACTUAL_POSITIVES,), "paired": True, "prevalence_free": True}
_OF_NEGATIVES: dict[str, Any] = _OF_POSITIVES | {"undefined": (NO_ACTUAL_NEGATIVES,)}

CONSTANT_PREDICTION = Reason(
    "constant_prediction", "All rows get the same prediction.", lambda t: _prediction_spread(t) == 0
)
NO_FALSE_POSITIVES = Reason("no_false_positives", "There is no false positive.", lambda t: t.cells.fp == 0)
NO_TRUE_NEGATIVES = Reason("no_true_negatives", "There is no true negative.", lambda t: t.cells.tn == 0)


def is_right(t: AnyAccumulator) -> Array:
    right: Array = t.rows.truth == t.rows.predicted
    return right


def _agreement(classes: Confusion) -> Array:
    # Class by class: the textbook form subtracts two squares of n, and loses a rare class to rounding.
    agreement: Array = classes.tp * classes.tn - classes.fp * classes.fn
    return agreement


def _mcc_terms(classes: Confusion) -> list[Array]:
    predicted = classes.predicted_positives
    spreads = classes.positives * classes.negatives, predicted * classes.predicted_negatives
    return [_agreement(classes), *spreads, predicted]


def _mcc_of(sums: Sequence[Array], unassigned: Array | float) -> Array:
    covariance, truth_spread, spread, predicted = sums
    # In this order a perfect model gets exactly 1, and no product has more than two counts.
    value: Array = covariance / truth_spread * np.sqrt(truth_spread / (spread + unassigned * predicted))
    return value


def _kappa_terms(classes: Confusion) -> list[Array]:
    return [_agreement(classes), classes.positives * classes.predicted_negatives]


_MCC = ClassSum(
    lambda t: [*_mcc_terms(t.cells), t.cells.fn - t.cells.fp], lambda _, sums: _mcc_of(sums[:-1], sums[-1])
)
_KAPPA = ClassSum(lambda t: _kappa_terms(t.cells), lambda _, sums: sums[0] / sums[1])


@proportion("Accuracy", "correct / n", is_right, target_types=ONE_LABEL, paired=True)
def accuracy(t: OneLabel) -> Split:
    """The proportion of rows predicted right. Read it beside `baseline_accuracy`."""
    return t.correct, t.wrong


@metric(
    "Accuracy of always guessing",
    "largest class / n",
    target_types=ONE_LABEL,
    direction="neutral",
    is_maximum=True,
)
def baseline_accuracy(t: OneLabel) -> Array:
    """The accuracy of a model that answers with the most common class every time."""
    if isinstance(t, BinaryAccumulator):
        return np.maximum(t.cells.positives, t.cells.negatives) / t.total
    largest: Array = t.classes.positives.max(-1, initial=0)
    return largest / t.total


@metric(
    "Balanced accuracy",
    "mean of the classes' recalls",
    target_types=ONE_LABEL,
    undefined=ONE_CLASS,
    prevalence_free=True,
    macro=True,
    form=class_mean(lambda t: t.cells.tp / t.cells.positives, weighted=False),
)
def balanced_accuracy(t: OneLabel) -> Array:
    """Accuracy as if the classes were of one size. Binary needs both; multiclass takes those with rows."""
    if isinstance(t, BinaryAccumulator):
        return (t.cells.tn / t.cells.negatives + t.cells.tp / t.cells.positives) / 2
    recalls = t.classes.tp / t.classes.positives
    mean: Array = np.nansum(recalls, -1) / np.count_nonzero(t.classes.positives, axis=-1)
    return mean


@proportion("Precision (PPV)", "tp / (tp + fp)", undefined=(NO_PREDICTED_POSITIVES,))
def precision(t: BinaryAccumulator) -> Split:
    """Of the rows flagged, the proportion that is positive. Also called positive predictive value."""
    return t.cells.tp, t.cells.fp


@proportion("Recall (sensitivity)", "tp / (tp + fn)", **_OF_POSITIVES)
def recall(t: BinaryAccumulator) -> Split:
    """Of the positive rows, the proportion that is flagged. Also called the true positive rate."""
    return t.cells.tp, t.cells.fn


@proportion("Specificity", "tn / (tn + fp)", **_OF_NEGATIVES)
def specificity(t: BinaryAccumulator) -> Split:
    """Of the negative rows, the proportion that is left alone."""
    return t.cells.tn, t.cells.fp


@proportion("Negative predictive value (NPV)", "tn / (tn + fn)", undefined=(NO_PREDICTED_NEGATIVES,))
def npv(t: BinaryAccumulator) -> Split:
    """Of the rows left alone, the proportion that is negative."""
    return t.cells.tn, t.cells.fn


@proportion("False positive rate", "fp / (fp + tn)", direction="lower", **_OF_NEGATIVES)
def fpr(t: BinaryAccumulator) -> Split:
    """Of the negative rows, the proportion that is flagged."""
    return t.cells.fp, t.cells.tn


@proportion("False negative rate", "fn / (fn + tp)", direction="lower", **_OF_POSITIVES)
def fnr(t: BinaryAccumulator) -> Split:
    """Of the positive rows, the proportion that is missed."""
    return t.cells.fn, t.cells.tp


@metric("F1 score", "2 tp / (2 tp + fp + fn)", undefined=(NO_POSITIVES,))
def f1(t: BinaryAccumulator) -> Array:
    """The harmonic mean of precision and recall."""
    return _f_score(t.cells, 1)


@metric("F-beta score", "(1 + beta^2) tp / ((1 + beta^2) tp + beta^2 fn + fp)", undefined=(NO_POSITIVES,))
def fbeta(t: BinaryAccumulator) -> Array:
    """F1 with recall held `beta` times as important as precision."""
    return _f_score(t.cells, t.options.beta)


@metric(
    "Matthews correlation (MCC)",
    "covariance of truth and prediction / sqrt(product of their variances)",
    target_types=ONE_LABEL,
    low=-1,
    undefined=(CONSTANT_TRUTH, CONSTANT_PREDICTION),
    form=_MCC,
)
def mcc(t: OneLabel) -> Array:
    """Matthews' correlation of truth and prediction: 0 is chance."""
    if isinstance(t, BinaryAccumulator):
        # Both classes have the same terms.
        return _mcc_of(_mcc_terms(t.cells), 0)
    return _mcc_of([term.sum(-1) for term in _mcc_terms(t.classes)], t.unassigned)


@metric(
    "Cohen's kappa",
    "(accuracy - chance) / (1 - chance)",
    target_types=ONE_LABEL,
    low=-1,
    undefined=(CONSTANT_TRUTH,),
    form=_KAPPA,
)
def kappa(t: OneLabel) -> Array:
    """Cohen's agreement beyond what the two sets of class proportions give by chance."""
    if isinstance(t, BinaryAccumulator):
        agreement, possible = _kappa_terms(t.cells)
        sums = [2 * agreement, t.cells.negatives * t.cells.predicted_positives + possible]
    else:
        sums = [term.sum(-1) for term in _kappa_terms(t.classes)]
    return _KAPPA.combine(t.options, sums)


@proportion("Jaccard index", "tp / (tp + fp + fn)", undefined=(NO_POSITIVES,))
def jaccard(t: BinaryAccumulator) -> Split:
    """The overlap of the flagged and the positive rows, over their union."""
    return t.cells.tp, t.wrong


@metric("Youden's J", "recall - fpr", low=-1, undefined=ONE_CLASS, prevalence_free=True)
def youden_j(t: BinaryAccumulator) -> Array:
    """How far this point of the ROC curve lies above the diagonal."""
    return t.cells.tp / t.cells.positives - t.cells.fp / t.cells.negatives


@metric(
    "Positive likelihood ratio",
    "recall / fpr",
    high=math.inf,
    undefined=(*ONE_CLASS, NO_FALSE_POSITIVES),
    prevalence_free=True,
)
def lr_positive(t: BinaryAccumulator) -> Array:
    """The factor by which a flag multiplies the odds of being positive."""
    return t.cells.tp / t.cells.positives / (t.cells.fp / t.cells.negatives)


@metric(
    "Negative likelihood ratio",
    "fnr / specificity",
    direction="lower",
    high=math.inf,
    undefined=(*ONE_CLASS, NO_TRUE_NEGATIVES),
    prevalence_free=True,
)
def lr_negative(t: BinaryAccumulator) -> Array:
    """The factor by which the lack of a flag multiplies the odds of being positive."""
    return t.cells.fn / t.cells.positives / (t.cells.tn / t.cells.negatives)


@metric(
    "Lift", "precision / prevalence", high=math.inf, undefined=(NO_ACTUAL_POSITIVES, NO_PREDICTED_POSITIVES)
)
def lift(t: BinaryAccumulator) -> Array:
    """How many times as common positives are among the flagged rows as among all rows."""
    return t.cells.tp / t.cells.predicted_positives / (t.cells.positives / t.total)


@proportion("Prevalence", "(tp + fn) / n", direction="neutral")
def prevalence(t: BinaryAccumulator) -> Split:
    """The proportion of rows that is positive."""
    return t.cells.positives, t.cells.negatives


@proportion("Selection rate", "(tp + fp) / n", direction="neutral")
def selection_rate(t: BinaryAccumulator) -> Split:
    """The proportion of rows that is flagged."""
    return t.cells.predicted_positives, t.cells.predicted_negatives


def _f_score(cells: Confusion, beta: float) -> Array:
    hits = (1 + beta**2) * cells.tp
    return hits / (hits + beta**2 * cells.fn + cells.fp)


def _prediction_spread(t: OneLabel) -> Array:
    predicted = t.classes.predicted_positives
    spread: Array = (predicted * t.classes.predicted_negatives).sum(-1) + t.unassigned * predicted.sum(-1)
    return spread
