"""Metrics of scores read as probabilities."""

import math

import numpy as np

from scoreline.core.accumulators import BinaryAccumulator, MulticlassAccumulator, given
from scoreline.core.arrays import Array
from scoreline.core.metrics.catalog import metric
from scoreline.core.metrics.forms import Moments, RowMean
from scoreline.core.metrics.matrix import ONE_LABEL, OneLabel
from scoreline.core.metrics.reasons import Reason

ZERO_PROBABILITY = Reason(
    "zero_probability_for_true_class",
    "A row's true class has probability 0, so its loss is infinite.",
    lambda t: t.losses.impossible > 0,
)
_LOSS = {"target_types": ONE_LABEL, "needs": "probabilities", "direction": "lower"}
# The loss at the smallest probability that a float can hold.
_LARGEST_LOSS = -math.log(math.ulp(0))


def _log_losses(t: BinaryAccumulator | MulticlassAccumulator) -> Array:
    if isinstance(t, MulticlassAccumulator):
        losses: Array = -np.log(t.guesses.own)
        return losses
    scores = t.rows.given_scores.astype(np.float64)
    return -np.where(t.rows.truth, np.log(scores), np.log1p(-scores))


def _log_moments(t: OneLabel) -> Moments:
    sums = t.binned_losses
    return Moments(t.total, sums.log, sums.log_squares)


def _squared_errors(t: BinaryAccumulator | MulticlassAccumulator) -> Array:
    if isinstance(t, MulticlassAccumulator):
        return t.guesses.squared_errors
    errors: Array = np.square(t.rows.given_scores.astype(np.float64) - t.rows.truth)
    return errors


def _squared_moments(t: OneLabel) -> Moments | None:
    """A multiclass row's error is a sum over columns, whose square no accumulator holds."""
    if not isinstance(t, BinaryAccumulator):
        return None
    return Moments(t.total, t.binned_losses.squared, t.binned_losses.squared_squares)


@metric(
    "Log loss",
    "mean of -ln(probability of the true class)",
    high=math.inf,
    undefined=(ZERO_PROBABILITY,),
    form=RowMean(_log_losses, _log_moments, lambda probability, t: -np.log(probability)),
    limits=lambda t: (0, _LARGEST_LOSS),
    **_LOSS,
)
def log_loss(t: OneLabel) -> Array:
    """The cross-entropy, which punishes confident mistakes most. It is in nats, with no clipping."""
    return np.where(t.losses.impossible, np.nan, t.losses.log / t.total)


# Rows that sum to 1 only within rounding can pass the usual multiclass ceiling of 2 by a hair.
@metric(
    "Brier score",
    "mean of (probability - outcome)^2",
    high=2.01,
    form=RowMean(_squared_errors, _squared_moments, lambda p, t: np.square(1 - p), loss_is_binary=True),
    limits=lambda t: (0, 1 if isinstance(t, BinaryAccumulator) else 2),
    **_LOSS,
)
def brier(t: OneLabel) -> Array:
    """The mean squared error of the probabilities. For multiclass, it is summed over the classes."""
    return t.losses.squared / t.total


@metric(
    "Calibration error (ECE)",
    "mean over bins, by size, of |positive rate - mean score|",
    interval=False,
    # A model's confidence in its own predictions is enough.
    available=lambda t: t.calibration is not None,
    **_LOSS,
)
def ece(t: OneLabel) -> Array:
    """The mean gap between predicted probability and observed proportion. Noise alone raises it above 0.

    For multiclass, it is that of the top class.
    """
    bins = given(t.calibration, "calibration")
    gaps: Array = np.abs(bins.weights[..., 1] - bins.score.sum(-1)).sum(-1)
    return gaps / t.total
