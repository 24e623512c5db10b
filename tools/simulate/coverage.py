"""How often each 95% interval of a binary report holds the true value."""

from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import ndtri

import scoreline
from tools.simulate.population import margins, probabilities, true_values
from tools.tables import markdown

TRIALS = 2000
# By rows: how many of the trials also resample, which is slow.
RESAMPLED = {30: 1000, 100: 1000, 1000: 800, 10_000: 250}
# The share of positives, and one negative in how many is kept.
SAMPLINGS = [(0.01, 1), (0.1, 1), (0.5, 1), (0.01, 20)]
AUCS = [0.7, 0.9, 0.99]
RESAMPLES, TARGET = 400, 0.05
METRICS = {
    **dict.fromkeys(["accuracy", "precision", "recall", "specificity", "npv"], "Wilson"),
    "roc_auc": "DeLong",
    **dict.fromkeys(["at_prevalence.precision", "at_prevalence.npv"], "logit"),
    **dict.fromkeys(["f1", "mcc", "average_precision", "brier", "log_loss"], "bootstrap"),
}


def _trials(job: tuple[int, float, int, tuple[float, int], float]) -> list[tuple]:
    setting, scale, rows, (prevalence, thinning), auc = job
    random, gap = np.random.default_rng(setting), 2**0.5 * ndtri(auc)
    found = []
    for trial in range(int(TRIALS * scale)):
        truth = random.random(rows) < prevalence / (prevalence + (1 - prevalence) / thinning)
        request = {
            "y_true": truth,
            "y_score": probabilities(margins(truth, random.normal(size=rows), gap), gap, prevalence),
            "sample_weight": np.where(truth, 1.0, thinning) if thinning > 1 else None,
            "threshold": prevalence,
            "target_prevalence": TARGET,
            "bootstrap": RESAMPLES if trial < RESAMPLED[rows] * scale else 0,
            "seed": trial,
            "max_points": 0,
        }
        answer = scoreline.score(**request)
        warned = [name for warning in answer["warnings"] for name in warning.get("metrics", ())]
        for name in METRICS:
            shifted, _, metric = name.rpartition(".")
            if interval := (answer[shifted] if shifted else answer)["intervals"].get(metric):
                true = true_values(gap, TARGET if shifted else prevalence)[metric]
                found.append(
                    (
                        name,
                        setting,
                        rows,
                        thinning > 1,
                        interval["ci_low"] <= true <= interval["ci_high"],
                        name in warned,
                    )
                )
    return found


def simulate(scale: float) -> pd.DataFrame:
    settings = enumerate(product(RESAMPLED, SAMPLINGS, AUCS))
    jobs = [(index, scale, *setting) for index, setting in settings]
    with ProcessPoolExecutor() as pool:
        rows = [row for part in pool.map(_trials, jobs) for row in part]
    return pd.DataFrame(rows, columns=["metric", "setting", "rows", "downsampled", "covered", "warned"])


def run(scale: float) -> str:
    results = simulate(scale)

    def cell(part: pd.DataFrame) -> str:
        return f"{part.covered.mean():.1%} ({part.warned.mean():.0%})"

    def line(name: str) -> list[str]:
        own = results[results.metric == name]
        silent = (~own.covered & ~own.warned).groupby(own.setting).mean()
        return [
            f"`{name}`, {METRICS[name]}",
            *(cell(own[(own.rows == rows) & ~own.downsampled]) for rows in RESAMPLED),
            cell(own[own.downsampled]),
            f"{own[~own.warned].covered.mean():.1%}",
            f"{silent.max():.1%}",
        ]

    head = [
        "Interval",
        *(f"{rows:,} rows" for rows in RESAMPLED),
        "Downsampled",
        "No warning",
        "Worst silent miss",
    ]
    return markdown(head, map(line, METRICS))
