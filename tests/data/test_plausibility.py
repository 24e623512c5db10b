"""Input that would give a wrong number is refused, and input that only resembles it is scored."""

import pytest

from tests.helpers import codes, post, refused


@pytest.mark.parametrize("label", ["NA", "(null)", "#REF!", "None", "?", "", ".", "--", -100, -1, -999])
def test_a_true_label_that_usually_means_missing(label):
    rows = {"y_true": [0, 1, 2, label], "y_pred": [0, 1, 2, 2]}
    problem = refused("/v1/multiclass", rows)
    assert (problem["loc"], "`missing_values`" in problem["msg"]) == (["body", "y_true", 3], True)
    assert post("/v1/multiclass", rows | {"labels": [0, 1, 2, label]})["metrics"]["accuracy"] == 0.75
    dropped = post("/v1/multiclass", rows | {"missing": "drop", "missing_values": [label]})
    assert (dropped["metrics"]["accuracy"], dropped["dropped"]) == (1, 1)


def test_a_marker_of_missing_is_found_in_every_task():
    binary = {"y_true": ["ill", "NA"], "y_score": [0.9, 0.1], "pos_label": "ill"}
    assert refused("/v1/binary", binary)["loc"] == ["body", "y_true", 1]
    assert post("/v1/binary", binary | {"labels": ["NA", "ill"]})["n"] == 2
    lists = {"y_true": [["a", "b"], ["NA"]], "y_pred": [["a"], ["a"]]}
    assert refused("/v1/multilabel", lists)["loc"] == ["body", "y_true", 1]


def test_the_row_of_a_refusal_counts_the_rows_that_were_left_out():
    rows = {"y_true": [0, 1, "NA"], "y_pred": [0, 1, 1], "count": [0, 1, 1]}
    assert refused("/v1/multiclass", rows)["loc"] == ["body", "y_true", 2]


@pytest.mark.parametrize(
    ("truth", "predicted"),
    [([-1, 0, 1], [0, 0, 1]), ([-2, -1, 0, 1, 2], [0, 0, 0, 1, 2]), ([-1, 0, 1, 2], [-1, 0, 1, 1])],
)
def test_a_negative_class_is_a_class(truth, predicted):
    assert post("/v1/multiclass", {"y_true": truth, "y_pred": predicted})["n"] == len(truth)


def test_a_prediction_that_usually_means_missing_is_a_miss():
    report = post("/v1/multiclass", {"y_true": ["a", "b"], "y_pred": ["a", "NA"]})
    assert (report["metrics"]["accuracy"], codes(report)[0]) == (0.5, "lookalike_labels")


@pytest.mark.parametrize(
    "rows",
    [
        {"y_true": ["a", "b", "Total"], "y_pred": ["a", "b", "Total"]},
        {"y_true": ["a", "b", "Grand Total:"], "y_pred": ["a", "b", "a"]},
        {"y_true": ["All", "a", "b"], "y_pred": ["All", "a", "b"], "count": [7, 3, 4]},
        {"y_true": ["a", "a", "b", "b"], "y_pred": ["a", "All", "b", "All"], "count": [3, 3, 4, 4]},
        {"y_true": ["a", "a Total", "b", "b Total"], "y_pred": list("aabb"), "count": [3, 3, 4, 4]},
        {"y_true": ["Summe", "a", "b"], "y_pred": list("aab"), "sample_weight": [0.3, 0.1, 0.2]},
        {"y_true": list("aaa"), "y_pred": list("aaa"), "count": [1, 2, 3], "groups": {"g": [1, 2, "Total"]}},
    ],
)
def test_a_row_of_totals(rows):
    assert refused("/v1/multiclass", rows)["type"] == "totals_row"


def test_a_class_that_is_called_total():
    fields = {"y_true": ["total", "date", "total"], "y_pred": ["total", "date", "date"]}
    assert post("/v1/multiclass", fields)["n"] == 3
    assert post("/v1/multiclass", fields | {"count": [5, 3, 1]})["n"] == 9
    last = {"y_true": ["partial", "total"], "y_pred": ["total", "total"], "labels": ["partial", "total"]}
    assert post("/v1/multiclass", last)["n"] == 2


def test_predictions_that_share_no_label_with_the_truth():
    rows = {"y_true": [0, 1], "y_pred": ["LABEL_0", "LABEL_1"], "count": [5, 5]}
    for more in {}, {"unknown_predictions": "wrong"}, {"unknown_predictions": "wrong", "labels": [0, 1]}:
        assert "LABEL_1" in refused("/v1/multiclass", rows | more)["msg"]
    assert post("/v1/multiclass", rows | {"labels": [0, 1, "LABEL_0", "LABEL_1"]})["metrics"]["accuracy"] == 0
    assert post("/v1/multiclass", rows | {"y_pred": ["other", "other"]})["metrics"]["accuracy"] == 0
    few = rows | {"count": [5, 4]}
    merged = post("/v1/multiclass/merge", {"summaries": [post("/v1/multiclass/summarize", few)]})["report"]
    assert codes(post("/v1/multiclass", few))[0] == codes(merged)[0] == "lookalike_labels"
    assert "lookalike_labels" not in codes(post("/v1/binary", {"y_true": [0, 0], "y_pred": [1, 1]}))


PREDICTED = {"y_true": [1, 1, 0, 0], "y_pred": [1, 0, 1, 0]}


@pytest.mark.parametrize("scale", [1, 100])
def test_confidence_that_is_sent_as_a_score(scale):
    output = {"y_pred": PREDICTED["y_pred"], "y_score": [scale * each for each in (0.9, 0.6, 0.7, 0.8)]}
    assert "`confidence`" in refused("/v1/binary", PREDICTED | output)["msg"]
    models = {"y_true": PREDICTED["y_true"], "models": [{"y_pred": [1, 1, 1, 1]}, output]}
    assert refused("/v1/binary/compare", models)["loc"] == ["body", "models", 1, "y_score"]


def test_high_scores_that_a_threshold_separates_are_scores():
    assert post("/v1/binary", PREDICTED | {"y_score": [0.9, 0.6, 0.8, 0.7]})["metrics"]["roc_auc"] == 0.5


def test_confidence_gives_the_score():
    scores = PREDICTED | {"y_score": [0.9, 0.3, 0.6, 0.3]}
    assert post("/v1/binary", PREDICTED | {"confidence": [0.9, 0.7, 0.6, 0.7]}) == post("/v1/binary", scores)
    file = "y_true,y_pred,p\n1,1,0.9\n1,0,0.7\n0,1,0.6\n0,0,0.7\n"
    assert post("/v1/binary/file?confidence=p", file)["metrics"]["roc_auc"] == 0.625


@pytest.mark.parametrize(
    ("fields", "loc"),
    [
        ({"confidence": [90, 70, 60, 70]}, ["confidence", 0]),
        ({"confidence": [1] * 4, "y_pred": None}, ["y_pred"]),
        ({"confidence": [1] * 4, "y_score": [0.9, 0.3, 0.6, 0.3]}, ["confidence"]),
        ({"strata": [1, 1, 2, 2]}, ["sample_weight"]),
    ],
)
def test_columns_that_cannot_be_used_as_given(fields, loc):
    assert refused("/v1/binary", PREDICTED | fields)["loc"] == ["body", *loc]


@pytest.mark.parametrize("name", ["cost_fp", "cost_fn"])
def test_binary_costs_on_a_multiclass_task(name):
    summaries = {"summaries": [post("/v1/multiclass/summarize", PREDICTED)]}
    assert refused("/v1/multiclass", PREDICTED | {name: 3})["loc"] == ["body", name]
    assert refused("/v1/multiclass/merge", summaries | {name: 3})["loc"] == ["body", name]
    assert post("/v1/multiclass", PREDICTED | {name: 1}) == post("/v1/multiclass", PREDICTED)


def test_a_row_without_an_answer_is_a_miss_even_where_rows_are_dropped():
    rows = {"y_true": ["a", "b", None], "y_pred": ["a", None, "a"]}
    rows |= {"unknown_predictions": "wrong", "missing": "drop"}
    report = post("/v1/multiclass", rows)
    assert (report["metrics"]["accuracy"], report["n"], report["dropped"]) == (0.5, 2, 1)
    problem = refused("/v1/multiclass", rows | {"confidence": [0.9, None, 0.8]})
    assert problem["loc"] == ["body", "confidence", 1]


def test_a_negative_number_beside_text_labels_means_missing():
    rows = {"y_true": ["oak", "elm", "-99"], "y_pred": ["oak", "elm", "elm"]}
    assert refused("/v1/multiclass", rows)["loc"] == ["body", "y_true", 2]


def test_a_truth_that_is_kept_secret_is_refused():
    assert refused("/v1/multiclass", {"y_true": [-1] * 10, "y_pred": [0, 1] * 5})["type"] == "unknown_label"


def test_minus_is_a_class_beside_plus():
    assert post("/v1/multiclass", {"y_true": ["+", "-", "0"], "y_pred": ["+", "+", "0"]})["n"] == 3


def test_all_is_a_class_when_it_is_one_of_two():
    rows = {"y_true": ["AML", "ALL"], "y_pred": ["AML", "AML"], "count": [20, 20]}
    assert post("/v1/multiclass", rows)["metrics"]["accuracy"] == 0.5


def test_the_log_of_a_confidence_is_no_score():
    rows = {"y_true": [1, 0, 1, 0], "y_pred": [1, 0, 1, 0], "y_score": [-0.01, -0.02, -0.4, -0.3]}
    assert "exponential" in refused("/v1/binary", rows)["msg"]
