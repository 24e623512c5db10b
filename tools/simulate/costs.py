"""How often an assured hand-off breaks its limit, and how often an interval of a cost covers the true one."""

from itertools import product

import numpy as np
from scipy.special import beta, betaincc, ndtr

import scoreline
from tools.tables import markdown

# The confidences follow Beta(3.5, 0.55), and a row of confidence c is right with probability c^power.
_SHAPES = 3.5, 0.55
_PREVALENCE, _REVIEW, _MEAN_AMOUNT = 0.05, 5.0, 100.0


def _handoff(rows: int, power: float, limit: float, batches: int, random: np.random.Generator) -> list[str]:
    (a, b), found, broken = _SHAPES, 0, 0
    for _ in range(batches):
        confidence, truth = random.beta(a, b, rows), random.integers(0, 12, rows)
        threshold = scoreline.threshold(
            task="multiclass",
            y_true=truth,
            y_pred=(truth + (random.random(rows) >= confidence**power)) % 12,
            confidence=confidence,
            constraints=[{"metric": "selective_accuracy", "min": limit}],
            assurance=0.95,
            max_points=0,
        )["threshold"]
        if threshold is not None:
            right = beta(a + power, b) / beta(a, b) * betaincc(a + power, b, threshold)
            found, broken = found + 1, broken + (right / betaincc(a, b, threshold) < limit)
    model = "calibrated" if power == 1 else "overconfident"
    return [f"{rows:,}", model, f"{limit:g}", f"{100 * found / batches:.0f}", f"{100 * broken / batches:.1f}"]


def _true_cost(gap: float, threshold: np.ndarray | float) -> float:
    """The lowest at any of these thresholds. Scores are normal, and those of fraud are `gap` higher."""
    misses, reviews = _PREVALENCE * ndtr(threshold - gap), (1 - _PREVALENCE) * ndtr(-threshold)
    return float(np.min(misses * _MEAN_AMOUNT + reviews * _REVIEW))


def _fraud(rows: int, sigma: float, gap: float, batches: int, random: np.random.Generator) -> list[str]:
    thresholds, covered = np.linspace(-3, 5, 8001), np.zeros(2)
    cost, difference = _true_cost(2, 1.0), _true_cost(2, thresholds) - _true_cost(gap, thresholds)
    for _ in range(batches):
        truth = random.random(rows) < _PREVALENCE
        amounts = _MEAN_AMOUNT * random.lognormal(-(sigma**2) / 2, sigma, rows)
        noise = 0.6 * random.normal(size=rows) + 0.8 * random.normal(size=(2, rows))
        models = [{"y_score": 2 * truth + noise[0]}, {"y_score": gap * truth + noise[1]}]
        row_cost = np.where(truth, amounts, _REVIEW)
        report = scoreline.score(y_true=truth, row_cost=row_cost, y_score=models[0]["y_score"], threshold=1)
        interval = report["intervals"]["cost"]
        (pair,) = scoreline.compare(y_true=truth, row_cost=row_cost, models=models, bootstrap=200)["pairs"]
        low, high = pair["ci_low"], pair["ci_high"]
        covered[0] += interval["ci_low"] <= cost <= interval["ci_high"]
        covered[1] += low is not None and high is not None and low <= difference <= high
    models_are = "equal" if gap == 2 else "unequal"
    return [
        f"{rows * _PREVALENCE:.0f}",
        f"{sigma:g}",
        models_are,
        *(f"{100 * n / batches:.1f}" for n in covered),
    ]


def run(scale: float, seed: int) -> str:
    random, batches = np.random.default_rng(seed), max(round(200 * scale), 1)
    handoffs = [(500, 1, 0.9), (500, 2, 0.9), (3000, 1, 0.97), (3000, 2, 0.97)]
    frauds = product([400, 2000], [1.0, 1.5], [2.0, 1.5])
    tables = (
        markdown(
            ["Rows", "Model", "Accuracy asked for", "A threshold is found, %", "It breaks, %"],
            (_handoff(*each, batches, random) for each in handoffs),
        ),
        markdown(
            ["Frauds", "SD of log amount", "Models", "Cost covered, %", "Tuned difference covered, %"],
            (_fraud(*each, batches, random) for each in frauds),
        ),
    )
    return "\n\n".join(tables)
