"""The textbook intervals of `interval_method: "standard"`, the exact tests, and resampling."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import average_precision_score, f1_score
from statsmodels.stats.proportion import proportion_confint

from scoreline.core.inference.bootstrap import draw_below
from scoreline.core.inference.exact import sign_test
from tests.helpers import SCANS, codes, post, random_request, refused, span

Z = stats.norm.ppf(0.975)
STANDARD = {"interval_method": "standard"}


@pytest.mark.parametrize("level", [0.8, 0.95, 0.999])
@pytest.mark.parametrize(("tp", "fn"), [(0, 7), (8, 0), (1, 1), (100, 5), (10**12, 10**9)])
def test_wilson_equals_statsmodels(tp, fn, level):
    report = post("/v1/binary", SCANS | STANDARD | {"count": [tp, 3, 4, fn], "confidence_level": level})
    assert span(report["intervals"]["recall"]) == pytest.approx(
        proportion_confint(tp, tp + fn, 1 - level, "wilson")
    )


@pytest.mark.parametrize("seed", range(9))
def test_delong_equals_the_sum_over_all_pairs(seed):
    request = random_request("binary", seed) | STANDARD
    positive, scores = np.array(request["y_true"]) == 1, np.array(request["y_score"])
    weights = np.ones(len(scores))
    wins = (np.sign(scores[positive, None] - scores[~positive]) + 1) / 2
    up, down = (weights[side] / weights[side].sum() for side in (positive, ~positive))
    auc = up @ wins @ down
    variance = sum(
        len(w) / (len(w) - 1) * w**2 @ (v - auc) ** 2 for w, v in ((up, wins @ down), (down, up @ wins))
    )
    expected = np.clip([auc - Z * variance**0.5, auc + Z * variance**0.5], 0, 1)
    assert span(post("/v1/binary", request)["intervals"]["roc_auc"]) == pytest.approx(expected)


def test_a_textbook_interval_of_no_width_gives_way_to_the_padded_one():
    request = {"y_true": [0] * 30 + [1] * 30, "y_score": list(range(60))}
    padded, standard = (post("/v1/binary", request | more)["intervals"]["roc_auc"] for more in ({}, STANDARD))
    assert standard == padded and 0.85 < padded["ci_low"] < 0.95


@pytest.mark.parametrize("column", ["sample_weight", "cluster_id"])
def test_textbook_intervals_are_refused_where_they_do_not_apply(column):
    problem = refused("/v1/binary", SCANS | STANDARD | {column: [1, 2, 3, 4]})
    assert problem["loc"] == ["body", "interval_method"] and column in problem["msg"]


def test_a_gate_refuses_textbook_intervals():
    body = {"y_true": [1, 0], "candidate": {"y_pred": [1, 0]}, "checks": [{"metric": "recall", "min": 0.5}]}
    assert refused("/v1/binary/gate", body | STANDARD)["loc"] == ["body", "interval_method"]


def test_with_weights_the_baseline_test_is_the_sign_test_on_effective_rows():
    report = post("/v1/binary", SCANS | {"sample_weight": [3, 0.5, 0.5, 3]})
    # The model wins 50 rows of weight 0.5 and loses 5 of weight 3. One more loss is added.
    mean = 25 / 43
    size = mean * (1 - mean) * 43**2 / (50 / 4 * (1 - mean) ** 2 + 6 * 9 * mean**2)
    assert report["baseline"]["p_value"] == pytest.approx(stats.beta.cdf(0.5, mean * size, (1 - mean) * size))
    assert "accuracy_not_above_baseline" in codes(report)


@pytest.mark.parametrize("tosses", [1, 2, 7, 30, 1001, 10**6, 10**8, 10**10])
def test_the_sign_test_equals_scipy(tosses):
    for z in (-3, -0.5, 0, 0.5, 2, 5):
        wins = int(np.clip(tosses / 2 + z * tosses**0.5 / 2, 0, tosses))
        assert sign_test(wins, tosses - wins) == pytest.approx(
            stats.binom.sf(wins - 1, tosses, 0.5), rel=1e-7
        )


def test_the_bootstrap_agrees_with_resampling_rows():
    request = random_request("binary", 0, rows=300)
    truth, scores = np.array(request["y_true"]), np.array(request["y_score"])
    intervals = post("/v1/binary", request | STANDARD | {"bootstrap": 3000})["intervals"]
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
    first, again, other = (
        post("/v1/binary", SCANS | STANDARD | {"bootstrap": 200, "seed": seed}) for seed in (1, 1, 2)
    )
    assert first == again
    assert first["intervals"]["mcc"] != other["intervals"]["mcc"]


def doubted(body):
    return [name for warning in post("/v1/binary", body)["warnings"] for name in warning.get("metrics", ())]


def test_only_textbook_intervals_on_few_rows_are_doubted():
    rows = {"y_true": [0, 0, 0, 1, 1, 1], "y_score": [0.1, 0.2, 0.6, 0.5, 0.8, 0.9]}
    assert "roc_auc" in doubted(rows | STANDARD)
    assert doubted(rows) == doubted(rows | STANDARD | {"count": [300] * 6}) == []
