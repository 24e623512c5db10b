"""Seeded random batches, with ties, rare classes, raw margins and weights, against scikit-learn and SciPy."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from tests.helpers import post, random_request

pytestmark = [
    pytest.mark.parametrize("weighted", [False, True]),
    pytest.mark.parametrize("seed", range(12)),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]


def columns(request):
    return (
        np.array(request["y_true"]),
        np.array(request["y_score"]),
        {"sample_weight": request.get("sample_weight")},
    )


def assert_metrics(result, expected):
    assert {name: result["metrics"][name] for name in expected} == pytest.approx(expected, abs=1e-9)


def averages(truth, predicted, member, scores, weights):
    found = {}
    for average in ("macro", "weighted", "micro"):
        values = sk.precision_recall_fscore_support(
            truth, predicted, average=average, zero_division=0, **weights
        )
        found |= {f"{name}_{average}": values[i] for i, name in enumerate(("precision", "recall", "f1"))}
        found[f"roc_auc_{average}"] = sk.roc_auc_score(member, scores, average=average, **weights)
        found[f"average_precision_{average}"] = sk.average_precision_score(
            member, scores, average=average, **weights
        )
    return found


def test_binary(seed, weighted):
    request = random_request("binary", seed, weighted=weighted)
    truth, scores, weights = columns(request)
    cut = float(np.median(scores))
    report = post("/v1/binary", request | {"threshold": cut, "beta": 2, "max_fpr": 0.3, "max_points": 1000})
    labels = (truth, scores >= cut)
    fpr, tpr, thresholds = sk.roc_curve(truth, scores, drop_intermediate=False, **weights)
    expected = {
        "accuracy": sk.accuracy_score(*labels, **weights),
        "balanced_accuracy": sk.balanced_accuracy_score(*labels, **weights),
        "precision": sk.precision_score(*labels, **weights),
        "recall": sk.recall_score(*labels, **weights),
        "specificity": sk.recall_score(*labels, pos_label=0, **weights),
        "npv": sk.precision_score(*labels, pos_label=0, **weights),
        "f1": sk.f1_score(*labels, **weights),
        "fbeta": sk.fbeta_score(*labels, beta=2, **weights),
        "mcc": sk.matthews_corrcoef(*labels, **weights),
        "kappa": sk.cohen_kappa_score(*labels, **weights),
        "jaccard": sk.jaccard_score(*labels, **weights),
        "youden_j": sk.balanced_accuracy_score(*labels, adjusted=True, **weights),
        "roc_auc": sk.roc_auc_score(truth, scores, **weights),
        "partial_auc_standardized": sk.roc_auc_score(truth, scores, max_fpr=0.3, **weights),
        "average_precision": sk.average_precision_score(truth, scores, **weights),
        "ks": np.abs(tpr - fpr).max()
        if weighted
        else stats.ks_2samp(scores[truth == 1], scores[truth == 0])[0],
    }
    ratios = zip(("lr_positive", "lr_negative"), sk.class_likelihood_ratios(*labels, **weights), strict=True)
    expected |= {name: None if np.isnan(value) else value for name, value in ratios}
    if seed % 3 == 2:
        assert report["undefined"]["brier"] == report["undefined"]["log_loss"] == "not_probabilities"
    else:
        expected |= {
            "log_loss": sk.log_loss(truth, scores, **weights),
            "brier": sk.brier_score_loss(truth, scores, **weights),
        }
    assert_metrics(report, expected)
    np.testing.assert_allclose(report["confusion_matrix"]["matrix"], sk.confusion_matrix(*labels, **weights))
    assert [point["threshold"] for point in report["curve"]] == [None, *thresholds[1:]]
    np.testing.assert_allclose([[p["fpr"], p["tpr"]] for p in report["curve"]], np.c_[fpr, tpr], atol=1e-12)
    if seed % 3 == 0 and not weighted:
        filled = [[b["positive_rate"], b["mean_score"]] for b in report["calibration"] if b["n"]]
        np.testing.assert_allclose(filled, np.transpose(calibration_curve(truth, scores, n_bins=10)))


def test_multiclass(seed, weighted):
    request = random_request("multiclass", seed, weighted=weighted)
    truth, scores, weights = columns(request)
    report, predicted = post("/v1/multiclass", request), scores.argmax(1)
    member = np.eye(scores.shape[1])[truth]
    expected = averages(truth, predicted, member, scores, weights) | {
        "accuracy": sk.accuracy_score(truth, predicted, **weights),
        "balanced_accuracy": sk.balanced_accuracy_score(truth, predicted, **weights),
        "mcc": sk.matthews_corrcoef(truth, predicted, **weights),
        "kappa": sk.cohen_kappa_score(truth, predicted, **weights),
        # scikit-learn breaks ties towards the last column, so it gets the columns reversed.
        "top_k_accuracy": sk.top_k_accuracy_score(truth.max() - truth, scores[:, ::-1], **weights),
    }
    row_weights, pairs = np.array(request.get("sample_weight", np.ones(len(truth)))), []
    for i, j in zip(*np.nonzero(1 - np.eye(scores.shape[1])), strict=True):
        both = (truth == i) | (truth == j)
        pairs.append(sk.roc_auc_score(truth[both] == i, scores[both, i], sample_weight=row_weights[both]))
    expected["roc_auc_ovo"] = np.mean(pairs)
    if seed % 3 != 2:
        expected |= {
            "log_loss": sk.log_loss(truth, scores, **weights),
            "brier": sk.brier_score_loss(truth, scores, **weights),
        }
        gaps = np.bincount(
            np.ceil(scores.max(1) * 10).astype(int), row_weights * ((predicted == truth) - scores.max(1))
        )
        expected["ece"] = np.abs(gaps).sum() / row_weights.sum()
    assert_metrics(report, expected)
    np.testing.assert_allclose(
        report["confusion_matrix"]["matrix"], sk.confusion_matrix(truth, predicted, **weights)
    )


def test_multiclass_with_abstentions(seed, weighted):
    request = random_request("multiclass", seed, weighted=weighted)
    truth, scores, weights = columns(request)
    predicted = np.where(np.arange(len(truth)) % 5, scores.argmax(1), -1)
    answers = [None if label < 0 else label for label in predicted.tolist()]
    report = post("/v1/multiclass", request | {"y_pred": answers, "unknown_predictions": "wrong"})
    expected = {
        "coverage": np.average(predicted >= 0, weights=weights["sample_weight"]),
        "mcc": sk.matthews_corrcoef(truth, predicted, **weights),
        "kappa": sk.cohen_kappa_score(truth, predicted, **weights),
        "f1_micro": sk.f1_score(truth, predicted, labels=np.unique(truth), average="micro", **weights),
    }
    assert_metrics(report, expected)


def test_multilabel(seed, weighted):
    request = random_request("multilabel", seed, weighted=weighted)
    truth, scores, weights = columns(request)
    report, predicted = post("/v1/multilabel", request | {"threshold": 0.5}), scores >= 0.5
    expected = averages(truth, predicted, truth, scores, weights) | {
        "subset_accuracy": sk.accuracy_score(truth, predicted, **weights),
        "hamming_loss": sk.hamming_loss(truth, predicted, **weights),
    }
    for name in ("precision", "recall", "f1", "jaccard"):
        score = getattr(sk, f"{name}_score")
        expected[f"{name}_samples"] = score(truth, predicted, average="samples", zero_division=0, **weights)
    assert_metrics(report, expected)
    matrices = [result["confusion_matrix"]["matrix"] for result in report["classes"]]
    np.testing.assert_allclose(
        matrices, sk.multilabel_confusion_matrix(truth, predicted, **weights), atol=1e-9
    )
