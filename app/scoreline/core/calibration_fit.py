"""Cox's (1958) check of calibration: the logistic regression of the truth on the score's logit.

The slope is b in logit P(positive) = a + b logit(score). The intercept is a, with b held at 1.
"""

from dataclasses import dataclass

import numpy as np

from scoreline.core.arrays import Array, dot, sum_by
from scoreline.core.rows import Rows

# Newton's method doubles its correct digits each step, so after a step this small only rounding is left.
_SETTLED = 1e-8
_MOST_STEPS = 100


@dataclass(frozen=True)
class Coefficient:
    value: float
    low: float
    high: float
    method: str


def calibration_fit(rows: Rows, level: float) -> dict[str, Coefficient | str]:
    """The slope and the intercept, or for each the code of why there is none."""
    truth, scores = rows.truth, rows.given_scores.astype(np.float64)
    if reason := _why_no_fit(truth, scores):
        return {"slope": reason, "intercept": reason}
    logits, ones = np.log(scores) - np.log1p(-scores), np.ones(len(rows))
    weights = rows.weigh(rows.repeats).astype(np.float64)
    weights /= weights.sum()
    centre = float(dot(weights, logits))
    log_odds = float(np.log(weights[truth].sum()) - np.log(weights[~truth].sum()))

    def last_coefficient(
        design: Array, offset: Array | float, start: list[float], unit: float
    ) -> Coefficient | str:
        fitted = _maximise(design, offset, truth, weights, np.array(start))
        if fitted is None:
            return "not_computable"
        half, method = _half_width(design, offset + fitted @ design, rows, weights, level)
        value, half = float(fitted[-1]) / unit, half / unit
        return (
            Coefficient(value, value - half, value + half, method) if np.isfinite(half) else "not_computable"
        )

    with np.errstate(all="ignore"):
        intercept = last_coefficient(ones[None], logits, [log_odds - centre], 1.0)
        if reason := _why_no_slope(truth, logits):
            return {"slope": reason, "intercept": intercept}
        # Standardised, so that one tolerance suits scores of any spread.
        spread = float(np.sqrt(dot(weights, (logits - centre) ** 2)))
        design = np.stack([ones, (logits - centre) / spread])
        return {"slope": last_coefficient(design, 0.0, [log_odds, 0.0], spread), "intercept": intercept}


def _why_no_fit(truth: Array, scores: Array) -> str | None:
    if scores.min() < 0 or scores.max() > 1:
        return "not_probabilities"
    if not truth.any():
        return "no_actual_positives"
    if truth.all():
        return "no_actual_negatives"
    return "score_of_0_or_1" if scores.min() == 0 or scores.max() == 1 else None


def _why_no_slope(truth: Array, logits: Array) -> str | None:
    if logits.min() == logits.max():
        return "constant_score"
    positives, negatives = logits[truth], logits[~truth]
    # The likelihood then rises for ever with the slope, also if the classes meet in one score.
    return "separation" if positives.min() >= negatives.max() or positives.max() <= negatives.min() else None


def _residuals(linear: Array, truth: Array) -> tuple[Array, Array]:
    """y - p and p (1 - p), neither by a subtraction that would lose a small p."""
    odds = np.exp(-np.abs(linear))
    larger = 1 / (1 + odds)
    miss = np.where((linear > 0) == truth, odds * larger, larger)
    return np.where(truth, miss, -miss), odds * larger**2


def _information(design: Array, weights: Array) -> Array:
    return np.array([dot(design, row * weights) for row in design])


def _maximise(
    design: Array, offset: Array | float, truth: Array, weights: Array, start: Array
) -> Array | None:
    """Newton's method, with each step halved until it loses no likelihood."""
    signs = np.where(truth, -1.0, 1.0)

    def loss(coefficients: Array) -> float:
        return float(dot(weights, np.logaddexp(0, signs * (offset + coefficients @ design))))

    fitted, lowest = start, loss(start)
    for _ in range(_MOST_STEPS):
        residuals, variances = _residuals(offset + fitted @ design, truth)
        try:
            step = np.linalg.solve(
                _information(design, weights * variances), dot(design, weights * residuals)
            )
        except np.linalg.LinAlgError:
            return None
        size, scale = np.abs(step).max(), 1 + np.abs(fitted).max()
        if not np.isfinite(size):
            return None
        if size < _SETTLED * scale:
            return np.asarray(fitted + step)
        # Where the likelihood is flat, a full step would need hundreds of halvings.
        step *= min(1, 4 * scale / size)
        while (tried := loss(fitted + step)) > lowest * (1 + 1e-12):
            step /= 2
        fitted, lowest = fitted + step, tried
    return None


def _half_width(design: Array, linear: Array, rows: Rows, weights: Array, level: float) -> tuple[float, str]:
    """Of the last coefficient's interval: Wald's, or with uneven weights the sandwich's (White, 1982).

    With clusters, the variance is at least that of their summed influences, and the quantile is Student's.
    """
    # Imported here, as it takes long and most reports do not ask for this fit.
    from scipy.special import ndtri, stdtrit

    residuals, variances = _residuals(linear, rows.truth)
    inverse = np.linalg.inv(_information(design, weights * variances))[-1]
    count = rows.repeats.astype(np.float64)
    # Of all the copies of a row together.
    influence = weights * residuals * (inverse @ design)
    independent = float((influence**2 / count).sum())
    variance, method = float(inverse[-1] / count.sum()), "wald"
    if rows.weight is not None and rows.weight.min() < rows.weight.max():
        variance, method = independent, "sandwich"
    if rows.cluster is None:
        return float(ndtri((1 + level) / 2) * np.sqrt(variance)), method
    size = int(rows.cluster.max()) + 1
    # Kish's effective number of clusters, by what each tells about this coefficient.
    shares = sum_by(rows.cluster, weights * variances * (inverse @ design) ** 2, size)
    freedom = max(float(shares.sum() ** 2 / (shares**2).sum()) - 1, 1.0)
    together = float((sum_by(rows.cluster, influence, size) ** 2).sum()) * (freedom + 1) / freedom
    return float(stdtrit(freedom, (1 + level) / 2) * np.sqrt(max(variance, together))), "clustered"
