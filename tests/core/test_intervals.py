import numpy as np
import pytest
from scipy import special, stats
from sklearn.metrics import average_precision_score, f1_score
from statsmodels.stats.proportion import proportion_confint

from scoreline.core.inference.bootstrap import draw_below
from scoreline.core.inference.significance import sign_test
from tests.helpers import SCANS, client, codes, post, random_request, span

Z = stats.norm.ppf(0.975)


@pytest.mark.parametrize("level", [0.8, 0.95, 0.999])
@pytest.mark.parametrize(("tp", "fn"), [(0, 7), (8, 0), (1, 1), (100, 5), (10**12, 10**9)])
def test_wilson_equals_statsmodels(tp, fn, level):
    report = client().get(f"/v1/binary?tp={tp}&fn={fn}&fp=3&tn=4&confidence_level={level}").json()
    assert span(report["intervals"]["recall"]) == pytest.approx(
        proportion_confint(tp, tp + fn, 1 - level, "wilson")
    )


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("seed", range(9))
def test_delong_equals_the_sum_over_all_pairs(seed, weighted):
    request = random_request("binary", seed, weighted=weighted)
    positive, scores = np.array(request["y_true"]) == 1, np.array(request["y_score"])
    weights = np.array(request.get("sample_weight", np.ones(len(scores))))
    wins = (np.sign(scores[positive, None] - scores[~positive]) + 1) / 2
    up, down = (weights[side] / weights[side].sum() for side in (positive, ~positive))
    auc = up @ wins @ down
    variance = sum(
        len(w) / (len(w) - 1) * w**2 @ (v - auc) ** 2 for w, v in ((up, wins @ down), (down, up @ wins))
    )
    expected = np.clip([auc - Z * variance**0.5, auc + Z * variance**0.5], 0, 1)
    assert span(post("/v1/binary", request)["intervals"]["roc_auc"]) == pytest.approx(expected)


@pytest.mark.parametrize("weights", [None, [0.1, 0.7, 0.3] * 20])
def test_a_perfect_ranking_gets_the_rule_of_three(weights):
    request = {"y_true": [0] * 30 + [1] * 30, "y_score": list(range(60)), "sample_weight": weights}
    rows = 30 if weights is None else (10 * 1.1) ** 2 / (10 * 0.59)
    expected = {"ci_low": pytest.approx(1 - 3 / rows), "ci_high": 1, "method": "rule_of_three"}
    assert post("/v1/binary", request)["intervals"]["roc_auc"] == expected


def test_each_weighted_proportion_has_its_own_effective_size():
    intervals = post("/v1/binary", SCANS | {"sample_weight": [1, 20, 20, 1]})["intervals"]
    # Positives all weigh the same, so recall knows as much as it did.
    assert intervals["recall"] == pytest.approx(post("/v1/binary", SCANS)["intervals"]["recall"])
    precision = 100 / 300
    variance = (100 * (1 - precision) ** 2 + 10 * 400 * precision**2) / 300**2
    size = precision * (1 - precision) / variance
    assert span(intervals["precision"]) == pytest.approx(
        proportion_confint(precision * size, size, method="wilson")
    )


def test_the_baseline_test_becomes_a_score_test_when_weights_differ():
    report = post("/v1/binary", SCANS | {"sample_weight": [3, 1, 0.5, 3]})
    assert report["baseline"]["p_value"] == pytest.approx(stats.norm.sf((25 - 15) / np.sqrt(50 / 4 + 5 * 9)))
    assert "accuracy_not_above_baseline" in codes(report)


@pytest.mark.parametrize("tosses", [1, 2, 7, 30, 1001, 10**6, 10**8, 10**10])
def test_the_sign_test_equals_scipy(tosses):
    for z in (-3, -0.5, 0, 0.5, 2, 5):
        wins = int(np.clip(tosses / 2 + z * tosses**0.5 / 2, 0, tosses))
        assert sign_test(wins, tosses - wins) == pytest.approx(
            stats.binom.sf(wins - 1, tosses, 0.5), rel=1e-7
        )


def test_predictive_values_at_a_prevalence_use_the_logit_interval():
    intervals = post("/v1/binary", SCANS | {"target_prevalence": 0.05})["at_prevalence"]["intervals"]
    se, sp = 100 / 105, 50 / 60
    by_hand = {
        "precision": (0.05 * se / (0.95 * (1 - sp)), (1 - se) / (se * 105) + sp / ((1 - sp) * 60)),
        "npv": (0.95 * sp / (0.05 * (1 - se)), se / ((1 - se) * 105) + (1 - sp) / (sp * 60)),
    }
    for name, (odds, variance) in by_hand.items():
        assert span(intervals[name]) == pytest.approx(
            special.expit(np.log(odds) + np.array([-Z, Z]) * variance**0.5)
        )


def test_the_bootstrap_agrees_with_resampling_rows():
    request = random_request("binary", 0, rows=300)
    truth, scores = np.array(request["y_true"]), np.array(request["y_score"])
    intervals = post("/v1/binary", request | {"bootstrap": 3000})["intervals"]
    samples = np.random.default_rng(1).integers(0, 300, (600, 300))
    for name, score, output in (
        ("f1", f1_score, scores >= 0.5),
        ("average_precision", average_precision_score, scores),
    ):
        expected = np.quantile([score(truth[rows], output[rows]) for rows in samples], [0.025, 0.975])
        assert span(intervals[name]) == pytest.approx(expected, abs=0.1 * np.ptp(expected))
    assert "ece" not in intervals


@pytest.mark.parametrize("limit", [1, 2, 7, 1000, 65_537])
def test_the_fast_draws_are_those_of_numpy(limit):
    plain = np.random.default_rng(0).integers(0, limit, 1001)
    assert draw_below(limit, 1001, np.random.default_rng(0)).tolist() == plain.tolist()


def test_the_fast_draws_favour_no_number():
    # Without rejection, one remainder would come a quarter of the time.
    drawn = draw_below(3 * 2**29, 30_000, np.random.default_rng(0))
    assert np.bincount(drawn % 3) / 30_000 == pytest.approx([1 / 3] * 3, abs=0.01)


def test_the_seed_fixes_the_resamples():
    first, again, other = (post("/v1/binary", SCANS | {"bootstrap": 200, "seed": seed}) for seed in (1, 1, 2))
    assert first == again
    assert first["intervals"]["mcc"] != other["intervals"]["mcc"]


def test_thin_evidence_is_flagged():
    report = post("/v1/binary", {"y_true": [0, 0, 0, 1, 1, 1], "y_score": [0.1, 0.2, 0.6, 0.5, 0.8, 0.9]})
    (warning,) = (
        warning for warning in report["warnings"] if warning["code"] == "interval_may_be_too_narrow"
    )
    assert "roc_auc" in warning["metrics"]


def thin_metrics(body):
    return [name for warning in post("/v1/binary", body)["warnings"] for name in warning.get("metrics", ())]


@pytest.mark.parametrize(
    ("tp", "fn", "thin"), [(0, 2, True), (4, 0, True), (8, 0, False), (100, 4, True), (100, 5, False)]
)
def test_a_proportion_is_thin_with_few_rows_or_few_of_one_kind(tp, fn, thin):
    body = {"y_true": [1, 1, 0, 0], "y_pred": [1, 0, 1, 0], "count": [tp, fn, 50, 50]}
    assert ("recall" in thin_metrics(body)) == thin


@pytest.mark.parametrize(("negative_weight", "thin"), [(1, False), (20, True)])
def test_average_precision_is_thin_when_a_few_negatives_outweigh_all_positives(negative_weight, thin):
    body = {"y_true": [1, 0, 1, 0], "y_score": [0.9, 0.6, 0.4, 0.1], "count": [250] * 4, "bootstrap": 200}
    assert ("average_precision" in thin_metrics(body | {"sample_weight": [1, negative_weight] * 2})) == thin
