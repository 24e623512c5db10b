"""Metrics of the order of the scores, whatever the threshold."""

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.metrics import influence
from scoreline.core.metrics.catalog import metric
from scoreline.core.metrics.corner import corner_of
from scoreline.core.metrics.forms import Ranked
from scoreline.core.metrics.reasons import NO_ACTUAL_POSITIVES, ONE_CLASS
from scoreline.core.tallies.tally import BinaryTally

AUC = Ranked(influence.of_auc)
_PARTIAL_AUC = Ranked(influence.of_partial_auc)
_ROC = {"needs": "ranking", "undefined": ONE_CLASS, "prevalence_free": True}


@metric("Ranking (AUC)", "area under the ROC curve", form=AUC, **_ROC)
def roc_auc(t: BinaryTally) -> Array:
    """The chance that a positive row outscores a negative one. A tie counts half."""
    return t.steps.auc


@metric(
    "Average precision",
    "sum of (gain in recall * precision)",
    needs="ranking",
    undefined=(NO_ACTUAL_POSITIVES,),
    form=Ranked(influence.of_average_precision, influence.bias_of_average_precision),
)
def average_precision(t: BinaryTally) -> Array:
    """The area under the precision-recall curve, in steps, with no interpolation."""
    return t.steps.average_precision


@metric(
    "Partial AUC",
    "area under the ROC curve from fpr 0 to max_fpr",
    form=_PARTIAL_AUC,
    limits=lambda t: (0, t.options.max_fpr),
    **_ROC,
)
def partial_auc(t: BinaryTally) -> Array:
    """The part of the AUC where false alarms are rare. It is at most `max_fpr`."""
    steps = t.steps
    return corner_of(steps, t.options.max_fpr).area / steps.actual_positives / steps.actual_negatives


@metric(
    "Partial AUC, rescaled",
    "(1 + (partial_auc - max_fpr^2 / 2) / (max_fpr - max_fpr^2 / 2)) / 2",
    form=_PARTIAL_AUC,
    limits=lambda t: ((1 - t.options.max_fpr) / (2 - t.options.max_fpr), 1),
    **_ROC,
)
def partial_auc_standardized(t: BinaryTally) -> Array:
    """McClish's rescaling of `partial_auc`: chance is 0.5 and a perfect ranking is 1."""
    chance = t.options.max_fpr**2 / 2
    return (1 + (partial_auc.compute(t) - chance) / (t.options.max_fpr - chance)) / 2


@metric("Separation (KS)", "max of |tpr - fpr|", is_maximum=True, **_ROC)
def ks(t: BinaryTally) -> Array:
    """The Kolmogorov-Smirnov distance between the two classes' scores, in either direction."""
    steps = t.steps
    tpr = steps.positives_from / steps.positives_from[..., :1]
    negatives = steps.actual_negatives[..., None]
    above = (tpr[..., :-1] - steps.step_fp / negatives).max(-1, initial=0)
    below = (steps.step_fp_before / negatives - tpr[..., 1:]).max(-1, initial=0)
    return np.where(steps.actual_positives > 0, np.maximum(above, below), np.nan)
