"""Settings in which textbook intervals mislead a gate. `scripts/simulate coverage` has many more."""

import numpy as np
import pytest
from scipy import special, stats
from sklearn.metrics import average_precision_score, f1_score, log_loss, roc_auc_score

import scoreline
from scoreline.core.accumulators import MetricOptions
from scoreline.core.inference.estimates import Estimand, Estimator, estimate, estimators
from scoreline.core.metrics import CATALOG
from scoreline.core.rows import Rows
from scoreline.core.thresholds import Bound
from tests.helpers import post, span
from tools.simulate.batches import Population, Setting

BATCHES, POPULATION = 200, 200_000


def interval(name, *models):
    return estimate(estimators(Estimand(CATALOG[name], MetricOptions(), 0.95), models)).interval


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


def even_classes(size, random):
    """Two similar models with an AUC of 0.9."""
    truth, noise = np.arange(size) % 2 == 0, random.normal(size=size)
    other = 0.95 * noise + 0.31 * random.normal(size=size)
    return [Rows("binary", truth, truth, each + 1.81 * truth) for each in (noise, other)]


def mean_width(name, batches):
    return np.mean([(found := interval(name, rows)).high - found.low for rows in batches])


def test_average_precision_on_500_rows_of_each_class_is_about_as_narrow_as_boyds_logit():
    random = np.random.default_rng(0)
    batches = [even_classes(1000, random)[0] for _ in range(20)]
    area = np.mean([average_precision_score(rows.truth, rows.scores) for rows in batches])
    ends = special.expit(special.logit(area) + np.array([-1.96, 1.96]) / np.sqrt(500 * area * (1 - area)))
    assert mean_width("average_precision", batches) == pytest.approx(np.ptp(ends), rel=0.1)


def test_the_partial_auc_on_500_rows_of_each_class_is_little_wider_than_its_scatter():
    random = np.random.default_rng(0)
    batches = [even_classes(1000, random)[0] for _ in range(300)]
    scatter = np.std([roc_auc_score(rows.truth, rows.scores, max_fpr=0.1) for rows in batches])
    assert 1 < mean_width("partial_auc_standardized", batches[:20]) / (2 * 1.96 * scatter) < 1.15


def test_a_difference_of_aucs_is_about_as_narrow_as_delongs():
    models = even_classes(1000, np.random.default_rng(0))
    body = {"y_true": models[0].truth.tolist(), "models": [{"y_score": m.scores.tolist()} for m in models]}
    padded, delong = (
        np.ptp(span(post("/v1/binary/compare", body | {"interval_method": method})["pairs"][0]))
        for method in ("padded", "standard")
    )
    assert 1 < padded / delong < 1.15


@pytest.mark.slow
def test_a_difference_of_aucs_allows_for_a_few_rows_that_one_model_gets_badly_wrong():
    random = np.random.default_rng(0)
    broken, sound = even_classes(POPULATION, random)
    broken.scores[~broken.truth & (random.random(POPULATION) < 0.006)] += 100
    true = roc_auc_score(broken.truth, broken.scores) - roc_auc_score(sound.truth, sound.scores)
    # The rate is near its limit, so it takes this many batches to tell the two apart.
    batches = random.integers(0, POPULATION, (15 * BATCHES, 1000))
    lows = [interval("roc_auc", broken.take(rows), sound.take(rows)).low for rows in batches]
    assert np.mean(np.array(lows) > true) <= 0.05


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


@pytest.mark.parametrize("name", ["roc_auc_macro", "roc_auc_weighted"])
def test_a_mean_auc_allows_for_a_rare_row_that_ranks_first_in_the_wrong_class(name):
    truth, scores = (
        np.repeat([0, 1], [200, 10]),
        np.r_[np.linspace(0.01, 0.4, 200), np.linspace(0.6, 0.99, 10)],
    )
    found = interval(name, Rows("multiclass", truth, truth, np.stack([1 - scores, scores], 1), classes=2))
    # If 15% of the rare rows rank last, the AUC is 0.85, and one batch in five is as perfect as this one.
    assert found.low < 0.85
    assert found.low == pytest.approx(
        interval("roc_auc", Rows("binary", truth > 0, truth > 0, scores)).low, abs=0.01
    )


@pytest.mark.parametrize("name", ["roc_auc_macro", "average_precision_macro", "roc_auc_micro", "f1_macro"])
def test_a_multilabel_average_allows_for_a_row_that_is_wrong_on_every_label(name):
    truth = np.random.default_rng(0).random((100, 10)) < 0.5
    scores = special.expit(np.random.default_rng(1).normal(size=truth.shape) + 8 * (truth - 0.5))
    found = scoreline.score(task="multilabel", y_true=truth, y_score=scores)["intervals"][name]
    # If 2% of all rows are such, each metric is at most 0.98, and one batch in eight has none of them.
    assert found["ci_low"] < 0.98


def test_small_clusters_of_one_class_warn_of_a_large_one_that_the_batch_lacks():
    # Twelve large clusters have 5% positives. Of eight small ones, four are all positive.
    cluster = np.arange(20).repeat([100] * 12 + [4] * 8)
    truth = np.where(cluster < 12, np.arange(len(cluster)) % 20 == 0, cluster < 16)
    found = interval("prevalence", Rows("binary", truth, truth, cluster=cluster))
    # If one cluster in five is all positive, whatever its size, 7% of batches have no large one that is.
    assert found.high > 0.2 + 0.8 * 0.05


HARD_SETTINGS = {
    "tied scores and few heavy negatives": (
        Setting("binary", "by class", "tied", 2, 0.227, 0.987, 100, 20, 0),
        "recall",
        1,
    ),
    "a rare label that both models rank well": (
        Setting("multilabel", "by class", "calibrated", 3, 0.03, 0.986, 10, 5, 0),
        "average_precision_macro",
        2,
    ),
    "few large clusters whose errors go together": (
        Setting("multiclass", "clustered", "mixed", 3, 0.33, 0.974, 20, 0.75, 0, 40),
        "accuracy",
        2,
    ),
    "ten heavy rows of many classes": (
        Setting("multiclass", "by stratum", "tied", 10, 0.06, 0.735, 30, 100, 0),
        "brier",
        1,
    ),
    "ten heavy rows, on which two models' losses seldom differ much": (
        Setting("multiclass", "by stratum", "tied", 3, 0.168, 0.941, 30, 100, 0),
        "log_loss",
        2,
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", HARD_SETTINGS)
def test_batches_that_often_lack_the_rows_that_matter_most_are_covered(case):
    setting, name, models = HARD_SETTINGS[case]
    at = Bound(CATALOG["specificity"], 0.9, None) if name == "recall" else None
    population, estimand = Population(setting), Estimand(CATALOG[name], MetricOptions(), 0.95, at=at)
    first, *others = (Estimator(estimand, rows).value for rows in population.models[:models])
    found = [estimate(estimators(estimand, population.batch()[:models])).interval for _ in range(2 * BATCHES)]
    assert np.mean([each.low <= first - sum(others) <= each.high for each in found]) >= 0.93
