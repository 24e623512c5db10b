"""Labels, warnings, curves and the other rules of a report, with values worked out by hand."""

import gzip
import json

import numpy as np
import pytest

from tests.helpers import SCANS, client, codes, post, send


@pytest.mark.parametrize(
    ("body", "labels"),
    [
        ({"y_true": [1.0, "1", True, 0], "y_pred": [1, 1, False, "0"]}, ["0", "1"]),
        ({"y_true": [-1, 1], "y_pred": [1, 1]}, ["-1", "1"]),
        ({"y_true": [1], "y_pred": [1]}, ["0", "1"]),
        ({"y_true": [0], "y_pred": [0], "pos_label": False}, ["1", "0"]),
        ({"y_true": ["x"], "y_pred": ["x"], "pos_label": "x"}, [None, "x"]),
        ({"y_true": [2**64 + 1, 2**64], "y_score": [1, 0], "pos_label": 2**64}, [str(2**64 + 1), str(2**64)]),
        ({"y_true": [0, 1, 7], "y_pred": [0, 1, 1], "count": [1, 1, 0]}, ["0", "1"]),
    ],
)
def test_binary_labels(body, labels):
    assert post("/v1/binary", body)["confusion_matrix"]["labels"] == labels


@pytest.mark.parametrize(
    ("labels", "order"), [([10, 9, -1], ["-1", "9", "10"]), ([10, 9, "a"], ["10", "9", "a"])]
)
def test_order_of_classes(labels, order):
    assert post("/v1/multiclass", {"y_true": labels, "y_pred": labels})["confusion_matrix"]["labels"] == order


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ({"y_true": [0] * 9 + [1], "y_pred": [0] * 10}, "accuracy_not_above_baseline"),
        ({"y_true": [1, 0], "y_score": [0.1, 0.9]}, "worse_than_chance"),
        ({"y_true": [1, 0], "y_score": [1, 0]}, "scores_look_like_labels"),
        ({"y_true": [1, 0], "y_score": [3, -2]}, "no_threshold"),
        ({"y_true": ["yes"], "y_pred": ["yes"], "pos_label": "yse"}, "pos_label_not_found"),
        ({"y_true": ["yes"], "y_pred": ["yes"], "pos_label": 1}, "pos_label_not_found"),
    ],
)
def test_warnings(body, code):
    assert code in codes(post("/v1/binary", body))
    assert code not in codes(post("/v1/binary", {"y_true": [1, 0], "y_score": [0.8, 0.1], "count": [40, 40]}))


@pytest.mark.parametrize(
    ("body", "metric", "reason"),
    [
        ({"y_true": [1, 0], "y_score": [0, 0.2]}, "log_loss", "zero_probability_for_true_class"),
        ({"y_true": [1, 0], "y_score": [0.3, 1]}, "log_loss", "zero_probability_for_true_class"),
        ({"y_true": [1, 0], "y_pred": [1, 1]}, "mcc", "constant_prediction"),
        ({"y_true": [1, 1], "y_pred": [1, 0]}, "mcc", "constant_truth"),
        ({"y_true": [1, 0], "y_pred": [1, 0]}, "lr_positive", "no_false_positives"),
        ({"y_true": [0, 0], "y_score": [0.1, 0.2]}, "average_precision", "no_actual_positives"),
    ],
)
def test_reasons(body, metric, reason):
    assert post("/v1/binary", body)["undefined"][metric] == reason


def test_a_rare_class_among_many_rows_keeps_its_digits():
    metrics = client().get(f"/v1/binary?tp=3&fp=1&fn=1&tn={10**15}").json()["metrics"]
    assert [metrics["mcc"], metrics["kappa"]] == pytest.approx([0.75, 0.75], abs=1e-12)


def test_costs_and_uneven_bins():
    assert post("/v1/binary", SCANS | {"cost_fp": 2, "cost_fn": 50})["metrics"]["cost"] == pytest.approx(
        270 / 165
    )
    report = post("/v1/binary", {"y_true": [0, 1, 1], "y_score": [0, 0.3, 0.31], "bins": [0, 0.3, 0.9, 1]})
    assert [(b["n"], b["positive_rate"]) for b in report["calibration"]] == [(2, 0.5), (1, 1), (0, None)]


def test_cells_are_integers_unless_weighted():
    assert b'"tp":100}' in send("/v1/binary", SCANS).content
    assert b'"tp":50.0}' in send("/v1/binary", SCANS | {"sample_weight": [0.5, 1, 1, 1]}).content


def test_rounded_probabilities_count_and_others_only_rank():
    body = {"y_true": [0, 1, 2], "y_score": [[0.33, 0.33, 0.33], [0.2, 0.7, 0.1], [0.1, 0.1, 0.8]]}
    assert post("/v1/multiclass", body)["metrics"]["log_loss"] == pytest.approx(-np.log(0.33 * 0.7 * 0.8) / 3)
    body["y_score"][0] = [0.9, 0.5, 0.1]
    report = post("/v1/multiclass", body)
    assert (report["undefined"]["log_loss"], report["metrics"]["roc_auc_macro"]) == ("not_probabilities", 1)


def test_a_class_without_rows_is_named_and_left_out():
    report = post("/v1/multiclass", {"y_true": ["a", "a", "b"], "y_pred": ["a", "ghost", "b"]})
    assert (report["metrics"]["precision_macro"], report["metrics"]["precision_micro"]) == (1, 2 / 3)
    assert any('"ghost"' in warning["message"] for warning in report["warnings"])


def test_label_lists_equal_their_matrices():
    lists = {"y_true": [["b", "a"], [], ["b"]], "y_pred": [["a"], [], ["b", "c"]]}
    matrices = {"y_true": [[1, 1, 0], [0, 0, 0], [0, 1, 0]], "y_pred": [[True, 0, 0], [0, 0, 0], [0, 1, 1]]}
    report = post("/v1/multilabel", lists)
    assert report == post("/v1/multilabel", matrices | {"labels": ["a", "b", "c"]})
    assert [report["metrics"][name] for name in ("recall_samples", "baseline_subset_accuracy")] == [
        0.75,
        1 / 3,
    ]
    assert "rows_left_out" in codes(report)


def test_many_classes_get_no_curves_unless_asked():
    body = {"y_true": list(range(21)), "y_score": np.eye(21).tolist()}
    assert [
        len(post("/v1/multiclass", body | more)["classes"][0]["curve"]) for more in ({}, {"max_points": 9})
    ] == [0, 3]


@pytest.mark.parametrize("positives", [0, 12, 300, 10_000])
@pytest.mark.parametrize("points", [2, 3, 17, 200])
def test_a_thinned_curve_keeps_real_points_ends_and_shape(positives, points):
    random = np.random.default_rng(positives)
    truth = np.arange(20_000) < positives
    body = {"y_true": truth.tolist(), "y_score": (random.normal(size=20_000) + 3 * truth).tolist()}
    whole, thinned = (post("/v1/binary", body | {"max_points": size}) for size in (20_001, points))
    curve, by_threshold = thinned["curve"], {point["threshold"]: point for point in whole["curve"]}
    assert (len(whole["curve"]), len(curve), thinned["metrics"]) == (20_001, points, whole["metrics"])
    assert all(point == by_threshold[point["threshold"]] for point in curve)
    assert (curve[0], curve[-1]) == (whole["curve"][0], whole["curve"][-1])
    if points == 200 and positives:
        tpr, fpr, precision = np.array([[p["tpr"], p["fpr"], p["precision"] or 0] for p in curve]).T
        assert np.trapezoid(tpr, fpr) == pytest.approx(whole["metrics"]["roc_auc"], abs=0.002)
        assert np.diff(tpr) @ precision[1:] == pytest.approx(whole["metrics"]["average_precision"], abs=0.01)
        assert np.count_nonzero(fpr < 0.01) >= 30


@pytest.mark.parametrize(
    ("wrap", "headers"),
    [
        (bytes, {"Content-Type": "application/x-www-form-urlencoded"}),
        (bytes, {"Content-Type": "Application/JSON; charset=utf-8"}),
        (lambda body: b"\xef\xbb\xbf" + body, {}),
        (gzip.compress, {"Content-Encoding": "gzip"}),
        (lambda body: body[:-1] + b', "threshold": null, "beta": null, "seed": 0.0}', {}),
    ],
)
def test_ways_to_send_json(wrap, headers):
    response = client().post("/v1/binary", content=wrap(json.dumps(SCANS).encode()), headers=headers)
    assert response.content == send("/v1/binary", SCANS).content
