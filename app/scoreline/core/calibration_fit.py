"""Cox's (1958) check of calibration: the logistic regression of the truth on the score's logit.

The slope is b in logit P(positive) = a + b logit(score). The intercept is a, with b held at 1.
Beside them stands the ratio of the observed positives to those that the scores lead one to expect.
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


@np.errstate(all="ignore")
def calibration_fit(rows: Rows, level: float) -> dict[str, Coefficient | str]:
    """The slope, the intercept and the ratio, or for each the code of why there is none."""
    truth, scores, ones = rows.truth, rows.given_scores.astype(np.float64), np.ones(len(rows))
    if reason := _why_no_fit(truth, scores):
        return dict.fromkeys(("slope", "intercept", "observed_to_expected"), reason)
    weights = rows.weigh(rows.repeats).astype(np.float64)
    weights /= weights.sum()
    observed, rest = weights[truth].sum(), weights[~truth].sum()
    log_odds = float(np.log(observed) - np.log(rest))
    # The expected proportion is taken as fixed, and log(observed) moves `rest` times as far as its log odds.
    half, method = _half_width(ones[None], log_odds * ones, rows, weights, level)
    ratio = (observed / dot(weights, scores) * np.exp(half * rest * np.array([0, -1, 1]))).tolist()
    found: dict[str, Coefficient | str] = {
        "observed_to_expected": Coefficient(ratio[0], ratio[1], ratio[2], method)
        if np.isfinite(ratio).all()
        else "not_computable"
    }
    if scores.min() == 0 or scores.max() == 1:
        return found | dict.fromkeys(("slope", "intercept"), "score_of_0_or_1")
    logits = np.log(scores) - np.log1p(-scores)
    centre = float(dot(weights, logits))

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

    found["intercept"] = last_coefficient(ones[None], logits, [log_odds - centre], 1.0)
    if reason := _why_no_slope(truth, logits):
        return found | {"slope": reason}
    # Standardised, so that one tolerance suits scores of any variance.
    deviation = float(np.sqrt(dot(weights, (logits - centre) ** 2)))
    design = np.stack([ones, (logits - centre) / deviation])
    return found | {"slope": last_coefficient(design, 0.0, [log_odds, 0.0], deviation)}


def _why_no_fit(truth: Array, scores: Array) -> str | None:
    if scores.min() < 0 or scores.max() > 1:
        return "not_probabilities"
    if not truth.any():
        return "no_actual_positives"
    return "no_actual_negatives" if truth.all() else None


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
    parts = sum_by(rows.cluster, weights * variances * (inverse @ design) ** 2, size)
    freedom = max(float(parts.sum() ** 2 / (parts**2).sum()) - 1, 1.0)
    together = float((sum_by(rows.cluster, influence, size) ** 2).sum()) * (freedom + 1) / freedom
    return float(stdtrit(freedom, (1 + level) / 2) * np.sqrt(max(variance, together))), "clustered"
