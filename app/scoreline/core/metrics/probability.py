"""Metrics of scores read as probabilities."""

import math

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.metrics.catalog import metric
from scoreline.core.metrics.forms import Moments, RowMean
from scoreline.core.metrics.matrix import ONE_LABEL, OneLabel
from scoreline.core.metrics.reasons import Reason
from scoreline.core.tallies.base import given
from scoreline.core.tallies.tallier import BinaryTallier, MulticlassTallier
from scoreline.core.tallies.tally import BinaryTally

ZERO_PROBABILITY = Reason(
    "zero_probability_for_true_class",
    "A row's true class has probability 0, so its loss is infinite.",
    lambda t: t.losses.impossible.any(),
)
_LOSS = {"tasks": ONE_LABEL, "needs": "probabilities", "direction": "lower"}
# So far above any loss that a Beta distribution up to here is the Gamma distribution.
_NO_CEILING = 1e9


def _log_losses(tallier: BinaryTallier | MulticlassTallier) -> Array:
    if isinstance(tallier, MulticlassTallier):
        losses: Array = -np.log(tallier.guesses.own)
        return losses
    scores = tallier.rows.given_scores.astype(np.float64)
    return -np.where(tallier.rows.truth, np.log(scores), np.log1p(-scores))


def _log_moments(t: OneLabel) -> Moments:
    if isinstance(t, BinaryTally):
        return Moments(t.total, t.loss_squares.losses.log.sum(-1), t.loss_squares.log.sum(-1))
    # A row's loss is that of its true class, in whose column it is a positive.
    sums = [stack.loss_squares for _, stack in t.stacks]
    first, second = np.sum([(each.losses.log[:, 1].sum(), each.log[:, 1].sum()) for each in sums], axis=0)
    return Moments(t.total, first, second)


def _largest_log_loss(t: OneLabel) -> Array:
    """What the most confident score would lose if it were wrong, and at least 1."""
    if isinstance(t, BinaryTally):
        return np.maximum(t.loss_squares.largest, 1)
    return np.array(max(stack.loss_squares.largest.max(initial=1) for _, stack in t.stacks))


def _squared_errors(tallier: BinaryTallier | MulticlassTallier) -> Array:
    if isinstance(tallier, MulticlassTallier):
        return tallier.guesses.squared_errors
    errors: Array = np.square(tallier.rows.given_scores.astype(np.float64) - tallier.rows.truth)
    return errors


def _squared_moments(t: OneLabel) -> Moments | None:
    """A multiclass row's error is a sum over columns, whose square no tally holds."""
    if not isinstance(t, BinaryTally):
        return None
    return Moments(t.total, t.loss_squares.losses.squared.sum(-1), t.loss_squares.squared.sum(-1))


@metric(
    "Log loss",
    "mean of -ln(probability of the true class)",
    high=math.inf,
    undefined=(ZERO_PROBABILITY,),
    form=RowMean(_log_losses, _log_moments, _largest_log_loss),
    limits=lambda t: (0, _NO_CEILING),
    **_LOSS,
)
def log_loss(t: OneLabel) -> Array:
    """Cross-entropy in nats. Probabilities are not clipped."""
    return np.where(t.losses.impossible.any(-1), np.nan, t.losses.log.sum(-1) / t.total)


# Rows that sum to 1 only within rounding can pass the usual multiclass ceiling of 2 by a hair.
@metric(
    "Brier score",
    "mean of (probability - outcome)^2",
    high=2.01,
    form=RowMean(_squared_errors, _squared_moments),
    limits=lambda t: (0, 1 if isinstance(t, BinaryTally) else 2),
    **_LOSS,
)
def brier(t: OneLabel) -> Array:
    """Squared error: of the positive class for binary (at most 1), summed over classes for multiclass."""
    squared: Array = t.losses.squared.sum(-1)
    return squared / t.total


@metric(
    "Calibration error (ECE)",
    "mean over bins, by size, of |positive rate - mean score|",
    interval=False,
    **_LOSS,
)
def ece(t: OneLabel) -> Array:
    """Expected calibration error; of the top class for multiclass. Noise alone raises it above 0."""
    bins = given(t.calibration, "calibration")
    gaps: Array = np.abs(bins.weights[..., 1] - bins.score.sum(-1)).sum(-1)
    return gaps / t.total
