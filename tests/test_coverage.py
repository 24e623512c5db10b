"""The settings in which the release's intervals misled a gate. `scripts/simulate coverage` has many more."""

import numpy as np
import pytest
from scipy import special, stats
from sklearn.metrics import average_precision_score, f1_score, log_loss

from scoreline.core.inference.estimands import Estimand
from scoreline.core.inference.estimates import estimate
from scoreline.core.metrics import CATALOG
from scoreline.core.rows import Rows
from scoreline.core.tallies.tally import MetricOptions
from tests.helpers import post

BATCHES, POPULATION = 200, 200_000


def interval(name, rows):
    return estimate(Estimand(CATALOG[name], MetricOptions(), 0.95), rows).interval


def intervals(name, population, size):
    batches = np.random.default_rng(1).integers(0, len(population), (BATCHES, size))
    return [interval(name, population.take(batch)) for batch in batches]


def binary(share, gap, random):
    truth = random.random(POPULATION) < share
    return truth, gap * (random.normal(size=POPULATION) + gap * (truth - 0.5)) + special.logit(share)


def test_log_loss_allows_for_confident_misses_that_a_batch_lacks():
    random = np.random.default_rng(0)
    truth, logits = binary(0.5, 3.29, random)
    scores = special.expit(np.where(random.random(POPULATION) < 0.005, -logits, logits))
    true = log_loss(truth, scores)
    found = intervals("log_loss", Rows("binary", truth, scores > 0.5, scores), 100)
    assert np.mean([each.high < true for each in found]) <= 0.05


def test_average_precision_allows_for_a_few_negatives_ranked_first():
    random = np.random.default_rng(0)
    truth, logits = binary(0.1, 3.29, random)
    logits[~truth & (random.random(POPULATION) < 0.007)] += 100
    true = average_precision_score(truth, logits)
    found = intervals("average_precision", Rows("binary", truth, logits > 0, logits), 200)
    assert np.mean([each.low > true for each in found]) <= 0.05


@pytest.mark.parametrize(("recall", "positives"), [(0.99, 100), (0.999, 170)])
def test_a_model_exactly_at_its_limit_seldom_fails(recall, positives):
    misses, truth = np.arange(1, 12), np.ones(2, bool)
    batches = (
        Rows("binary", truth, np.array([True, False]), count=np.array([positives - m, m])) for m in misses
    )
    fails = [interval("recall", rows).high < recall for rows in batches]
    assert fails[-1] and stats.binom.pmf(misses, positives, 1 - recall) @ fails <= 0.025


def test_macro_f1_allows_for_a_rare_class_without_errors():
    random = np.random.default_rng(0)
    truth = random.choice(3, POPULATION, p=[0.495, 0.495, 0.01])
    predicted = np.where(random.random(POPULATION) < 0.005, (truth + 1) % 3, truth)
    true = f1_score(truth, predicted, average="macro")
    found = intervals("f1_macro", Rows("multiclass", truth, predicted, classes=3), 4000)
    assert np.mean([each.low <= true <= each.high for each in found]) >= 0.93

    request = {"y_true": [0, 0, 1, 1, 2], "y_pred": [0, 1, 1, 0, 2], "count": [1970, 10, 1970, 10, 40]}
    warnings = post("/v1/multiclass", request | {"bootstrap": 400})["warnings"]
    assert "f1_macro" in [name for warning in warnings for name in warning.get("metrics", ())]
