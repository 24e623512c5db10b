"""Weighted kappa against scikit-learn and statsmodels, and lift by hand."""

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score, confusion_matrix
from statsmodels.stats.inter_rater import cohens_kappa

import scoreline
from tests.helpers import codes, post, refused

GRADES = ["none", "mild", "moderate", "severe", "critical"]
KAPPAS = {"kappa_linear": "linear", "kappa_quadratic": "quadratic"}


def graded(seed, size=200):
    rng = np.random.default_rng(seed)
    truth = rng.choice([0, 1, 3, 4], size)
    predicted = (truth + rng.integers(-1, 3, size)).clip(0, 4)
    return np.take(GRADES, truth).tolist(), np.take(GRADES, predicted).tolist(), rng.uniform(0.1, 3, size)


def score(truth, predicted, **more):
    return scoreline.score(task="multiclass", y_true=truth, y_pred=predicted, ordinal=True, **more)


@pytest.mark.parametrize("seed", range(3))
def test_weighted_kappa_equals_scikit_learn(seed):
    truth, predicted, weights = graded(seed)
    metrics = score(truth, predicted, labels=GRADES, sample_weight=weights)["metrics"]
    for name, kind in KAPPAS.items():
        expected = cohen_kappa_score(truth, predicted, labels=GRADES, weights=kind, sample_weight=weights)
        assert metrics[name] == pytest.approx(expected, abs=1e-12)


def test_on_many_rows_the_interval_nears_that_of_statsmodels():
    truth, predicted, _ = graded(3, 20_000)
    intervals = score(truth, predicted, labels=GRADES)["intervals"]
    for name, kind in KAPPAS.items():
        expected = cohens_kappa(confusion_matrix(truth, predicted, labels=GRADES), wt=kind)
        assert intervals[name]["ci_low"] == pytest.approx(expected.kappa_low, abs=5e-4)
        assert intervals[name]["ci_high"] == pytest.approx(expected.kappa_upp, abs=5e-4)


def test_no_answer_is_off_by_the_whole_scale():
    # Steps off: 0, 1, 2. By chance: the answers 0, 2 and none lie 3, 3 and 6 steps from all three truths.
    metrics = score([0, 1, 2], [0, 2, None], labels=[0, 1, 2], unknown_predictions="wrong")["metrics"]
    assert metrics["kappa_linear"] == pytest.approx(1 - 3 / (12 / 3))
    assert metrics["kappa_quadratic"] == pytest.approx(1 - 5 / ((5 + 5 + 12) / 3))


def test_without_a_scale_or_a_second_class_there_is_no_weighted_kappa():
    plain = post("/v1/multiclass", {"y_true": [1, 2, 3], "y_pred": [1, 2, 2]})
    assert [plain["undefined"][name] for name in KAPPAS] == ["not_ordinal"] * 2
    assert [score([1, 1], [1, 2])["undefined"][name] for name in KAPPAS] == ["constant_truth"] * 2


def test_only_whole_numbers_have_an_order_of_their_own():
    truth, predicted = [8, 9, 10, 10], [9, 9, 10, 8]
    report = score(truth, predicted)
    assert report["metrics"]["kappa_linear"] == pytest.approx(
        cohen_kappa_score(truth, predicted, weights="linear")
    )
    assert "check_label_order" not in codes(report)
    assert "check_label_order" in codes(score([1, 2, 5], [1, 2, 2]))
    body = {"y_true": ["low", "high"], "y_pred": ["low", "low"], "ordinal": True}
    assert refused("/v1/multiclass", body)["loc"] == ["body", "labels"]


def test_a_merge_keeps_the_scale_or_says_that_it_has_none():
    truth, predicted, _ = graded(4)

    def summary(part, **more):
        return post("/v1/multiclass/summarize", {"y_true": truth[part], "y_pred": predicted[part], **more})

    first, second = summary(slice(90), labels=GRADES), summary(slice(90, None), labels=GRADES)
    merged = post("/v1/multiclass/merge", {"summaries": [first, second], "ordinal": True})["report"]
    assert merged["metrics"] == pytest.approx(score(truth, predicted, labels=GRADES).to_dict()["metrics"])
    assert "check_label_order" not in codes(merged)
    unordered = summary(slice(90, None))
    error = refused("/v1/multiclass/merge", {"summaries": [first, unordered], "ordinal": True})
    assert error["loc"] == ["body", "summaries", 1, "labels"]
    alone = post("/v1/multiclass/merge", {"summaries": [unordered], "ordinal": True})["report"]
    assert "check_label_order" in codes(alone)


def test_other_tasks_refuse_a_scale():
    body = {"y_true": [1, 0], "y_pred": [1, 0]}
    summaries = {"summaries": [post("/v1/binary/summarize", body)]}
    for path, request in ("/v1/binary", body), ("/v1/binary/merge", summaries):
        assert "task multiclass" in refused(path, request | {"ordinal": True})["msg"]


def test_lift_is_precision_over_prevalence():
    report = scoreline.score(y_true=[1, 1, 0, 0], y_pred=[1, 0, 1, 0], count=[30, 20, 10, 940])
    assert report["metrics"]["lift"] == pytest.approx(0.75 / 0.05)
    assert report["intervals"]["lift"]["ci_low"] < 15 < report["intervals"]["lift"]["ci_high"]
    assert scoreline.score(y_true=[1, 0], y_pred=[0, 0])["undefined"]["lift"] == "no_predicted_positives"
    assert scoreline.score(y_true=[0, 0], y_pred=[0, 1])["undefined"]["lift"] == "no_actual_positives"


def test_weighted_kappa_allows_for_a_heavy_mistake_being_bad_luck():
    truth, predicted = [0, 1, 2, 2], [0, 1, 2, 0]
    rows = {"count": [12, 12, 12, 1], "sample_weight": [1, 1, 10, 60], "labels": [0, 1, 2]}
    without = cohen_kappa_score(truth[:3], predicted[:3], weights="linear")
    assert score(truth, predicted, **rows)["intervals"]["kappa_linear"]["ci_high"] > without - 0.05
