"""Two normal classes, `gap` standard deviations apart. The model predicts positive from the midpoint up."""

from functools import cache

import numpy as np
from scipy.special import expit, logit, ndtri
from sklearn import metrics as sk

from scoreline.core.arrays import Array

_GRID = ndtri((np.arange(200_000) + 0.5) / 200_000)
AT_SPECIFICITY = 0.9


def margins(truth: Array, noise: Array, gap: float) -> Array:
    return noise + gap * (truth - 0.5)


def probabilities(margin: Array, gap: float, prevalence: float) -> Array:
    return expit(gap * margin + logit(prevalence))


@cache
def true_values(gap: float, prevalence: float) -> dict[str, float]:
    truth = np.repeat([0, 1], len(_GRID))
    margin = margins(truth, np.tile(_GRID, 2), gap)
    weights = {"sample_weight": np.where(truth, prevalence, 1 - prevalence)}
    labels, chances = (truth, margin >= 0), probabilities(margin, gap, prevalence)
    return {
        "accuracy": sk.accuracy_score(*labels, **weights),
        "precision": sk.precision_score(*labels, **weights),
        "recall": sk.recall_score(*labels),
        "specificity": sk.recall_score(*labels, pos_label=0),
        "npv": sk.precision_score(*labels, pos_label=0, **weights),
        "f1": sk.f1_score(*labels, **weights),
        "f1_macro": sk.f1_score(*labels, average="macro", **weights),
        "mcc": sk.matthews_corrcoef(*labels, **weights),
        "roc_auc": sk.roc_auc_score(truth, margin),
        "average_precision": sk.average_precision_score(truth, margin, **weights),
        "brier": sk.brier_score_loss(truth, chances, **weights),
        "log_loss": sk.log_loss(truth, chances, **weights),
        "recall at": np.mean(margin[truth == 1] >= np.quantile(margin[truth == 0], AT_SPECIFICITY)),
    }
