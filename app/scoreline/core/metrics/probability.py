"""Metrics of scores read as probabilities."""

import math

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.metrics.catalog import metric
from scoreline.core.metrics.matrix import ONE_LABEL, OneLabel
from scoreline.core.metrics.reasons import Reason
from scoreline.core.tallies.base import given

ZERO_PROBABILITY = Reason(
    "zero_probability_for_true_class",
    "A row's true class has probability 0, so its loss is infinite.",
    lambda t: t.losses.impossible.any(),
)
_LOSS = {"tasks": ONE_LABEL, "needs": "probabilities", "direction": "lower"}


@metric(
    "Log loss",
    "mean of -ln(probability of the true class)",
    high=math.inf,
    undefined=(ZERO_PROBABILITY,),
    **_LOSS,
)
def log_loss(t: OneLabel) -> Array:
    """Cross-entropy in nats. Probabilities are not clipped."""
    return np.where(t.losses.impossible.any(-1), np.nan, t.losses.log.sum(-1) / t.total)


# Rows that sum to 1 only within rounding can pass the usual multiclass ceiling of 2 by a hair.
@metric("Brier score", "mean of (probability - outcome)^2", high=2.01, **_LOSS)
def brier(t: OneLabel) -> Array:
    """Squared error: of the positive class for binary (at most 1), summed over classes for multiclass."""
    squared: Array = t.losses.squared.sum(-1)
    return squared / t.total


@metric(
    "Calibration error (ECE)",
    "mean over bins, by size, of |positive rate - mean score|",
    interval=None,
    **_LOSS,
)
def ece(t: OneLabel) -> Array:
    """Expected calibration error; of the top class for multiclass. Noise alone raises it above 0."""
    bins = given(t.calibration, "calibration")
    gaps: Array = np.abs(bins.weights[..., 1] - bins.score.sum(-1)).sum(-1)
    return gaps / t.total
