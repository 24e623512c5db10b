"""Scores that are not probabilities have no default threshold, unless they come as a pair of logits."""

import numpy as np
import pytest
from scipy.special import log_softmax
from sklearn.metrics import accuracy_score, roc_auc_score

import scoreline
from tests.helpers import post, send

MARGINS = {"y_true": [1, 1, 0, 0], "y_score": [3.5, 0.2, 0.4, -2], "groups": {"site": list("abab")}}
TAGS = {
    "y_true": [[1, 0], [0, 1], [1, 1]],
    "y_score": [[2, -1], [-3, 4], [0.2, 0.3]],
    "groups": {"g": [1, 1, 2]},
}


def test_only_the_ranking_metrics_are_given():
    report = post("/v1/binary", MARGINS | {"target_prevalence": 0.1})
    assert (report["metrics"]["roc_auc"], report["metrics"]["prevalence"]) == (0.75, 0.5)
    assert report["threshold"] is report["shortest_threshold"] is None
    assert len(report["curve"]) == 5
    for result in report, *report["slices"]:
        assert result["confusion_matrix"] is result["baseline"] is None
        for measures in result, result["at_prevalence"]:
            for name in "accuracy", "recall", "mcc", "cost":
                assert (measures["metrics"][name], measures["undefined"][name]) == (None, "no_threshold")
                assert name not in measures["intervals"]


def test_the_same_holds_for_each_label():
    report = post("/v1/multilabel", TAGS)
    assert (report["metrics"]["roc_auc_macro"], report["undefined"]["f1_micro"]) == (1, "no_threshold")
    assert [(each["confusion_matrix"], each["metrics"]["recall"]) for each in report["classes"]] == [
        (None, None)
    ] * 2


def test_a_threshold_or_predictions_bring_the_matrix_back():
    assert post("/v1/binary", MARGINS | {"threshold": 0})["confusion_matrix"]["matrix"] == [[1, 1], [0, 2]]
    assert post("/v1/binary", MARGINS | {"y_pred": [1, 0, 0, 0]})["metrics"]["accuracy"] == 0.75
    assert post("/v1/binary/threshold", MARGINS)["report"]["metrics"]["accuracy"] == 0.75
    assert post("/v1/multilabel", TAGS | {"threshold": 0})["metrics"]["f1_micro"] == 1


@pytest.mark.parametrize("name", ["text", "markdown", "html", "svg"])
@pytest.mark.parametrize(("task", "rows"), [("binary", MARGINS), ("multilabel", TAGS)])
def test_the_document_leads_with_the_auc(task, rows, name):
    written = send(f"/v1/{task}?format={name}", rows)
    assert written.status_code == 200
    assert name == "svg" or "The ROC AUC is" in written.text


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("transform", [np.array, np.exp, lambda pairs: log_softmax(pairs, axis=1)])
def test_two_scores_that_are_not_probabilities_give_their_difference(seed, transform):
    random = np.random.default_rng(seed)
    truth = random.integers(0, 2, 60)
    pairs = transform(random.normal(size=(60, 2)) + np.eye(2)[truth] + random.normal(0, 3, (60, 1)))
    report = post("/v1/binary", {"y_true": truth.tolist(), "y_score": pairs.tolist()})
    assert report["threshold"] == 0
    assert report["metrics"]["accuracy"] == pytest.approx(accuracy_score(truth, pairs.argmax(1)))
    assert report["metrics"]["roc_auc"] == pytest.approx(roc_auc_score(truth, pairs[:, 1] - pairs[:, 0]))


def test_two_rounded_probabilities_are_still_probabilities():
    report = post("/v1/binary", {"y_true": [1, 0], "y_score": [[0.13, 0.88], [0.62, 0.37]]})
    assert (report["threshold"], report["metrics"]["brier"]) == (0.5, pytest.approx((0.12**2 + 0.37**2) / 2))


@pytest.mark.parametrize("classes", [3, 16, 17])
def test_of_equal_scores_the_first_class_is_predicted_in_every_block_of_rows(classes):
    scores = np.random.default_rng(0).integers(-2, 2, (25_000, classes))
    first = [row.index(max(row)) for row in scores.tolist()]
    report = scoreline.score(task="multiclass", y_true=first, y_score=scores, metrics=["accuracy"])
    assert report["metrics"]["accuracy"] == 1
