"""A report on chosen metrics, and the flat formats for programs."""

import csv
import io
import math

import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families

import scoreline
from tests.commands import command
from tests.helpers import SCANS, assert_close, client, post, random_request, refused, send

CHOSEN = {
    "binary": (["recall", "accuracy", "roc_auc"], ["accuracy", "baseline_accuracy", "recall", "roc_auc"]),
    "multiclass": (["f1_macro", "log_loss", "recall"], ["f1_macro", "log_loss"]),
    "multilabel": (["subset_accuracy", "precision"], ["baseline_subset_accuracy", "subset_accuracy"]),
}


def assert_part_of(lean, full):
    for field in "metrics", "undefined", "intervals":
        assert_close(
            lean[field], {name: each for name, each in full[field].items() if name in lean["metrics"]}
        )
    assert_close(lean["confusion_matrix"], full["confusion_matrix"])


@pytest.mark.parametrize("task", CHOSEN)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("merged", [False, True])
def test_chosen_metrics_are_those_of_the_full_report(task, weighted, merged):
    rows = random_request(task, 0, 90, weighted) | {"groups": {"site": [0, 1, 2] * 30}}
    asked, expected = CHOSEN[task]

    def report(**options):
        if not merged:
            return post(f"/v1/{task}", rows | options)
        return post(f"/v1/{task}/merge", {"summaries": [post(f"/v1/{task}/summarize", rows)]} | options)[
            "report"
        ]

    lean, full = report(metrics=asked), report()
    for ours, theirs in zip([lean, *lean["slices"]], [full, *full["slices"]], strict=True):
        assert sorted(ours["metrics"]) == expected
        assert_part_of(ours, theirs)
    for ours, theirs in zip(lean.get("classes", []), full.get("classes", []), strict=True):
        assert (asked[-1] in ours["metrics"], ours["curve"]) == (True, [])
        assert set(ours["metrics"]) <= set(asked)
        assert_part_of(ours, theirs)
    assert not lean.get("curve")
    assert not lean.get("calibration")


def test_the_curve_and_the_bins_come_when_asked_for():
    rows = random_request("binary", 0) | {"max_points": 9, "bins": 4, "target_prevalence": 0.1}
    lean, full = post("/v1/binary", rows | {"metrics": ["precision"]}), post("/v1/binary", rows)
    assert (lean["curve"], lean["calibration"], lean["baseline"]) == (
        full["curve"],
        full["calibration"],
        None,
    )
    assert lean["at_prevalence"]["metrics"] == {"precision": full["at_prevalence"]["metrics"]["precision"]}


def test_metrics_that_cannot_be_given_are_refused():
    assert refused("/v1/binary", SCANS | {"metrics": ["recall", "recal"]})["loc"] == ["body", "metrics", 1]
    assert "binary metric" in refused("/v1/binary", SCANS | {"metrics": ["f1_macro"]})["msg"]
    assert "merge" in refused("/v1/binary/summarize", SCANS | {"metrics": ["recall"]})["msg"]


def test_counts_and_the_command_take_metrics_too():
    assert client().get("/v1/binary?tp=3&fp=0&tn=0&fn=1&metrics=recall").json()["metrics"] == {"recall": 0.75}
    file = b"y_true,y_score\n1,0.9\n1,0.2\n0,0.3\n"
    for exact_rows in 1, 100:
        done = command(
            "score", "--metrics", "recall", "--format", "json", "--exact-rows", exact_rows, piped=file
        )
        assert done.json["metrics"] == {"recall": 0.5}


@pytest.mark.parametrize("task", CHOSEN)
@pytest.mark.parametrize("name", ["text", "html"])
def test_a_document_shows_only_the_chosen_metrics(task, name):
    rows = random_request(task, 0, 90) | {"groups": {"site": [0, 1, 2] * 30}}
    for asked in CHOSEN[task][0], ["recall"]:
        written = send(f"/v1/{task}?format={name}", rows | {"metrics": asked})
        assert (written.status_code, "specificity" in written.text.lower()) == (200, False)


def test_a_document_on_chosen_metrics_gives_them_at_the_target_prevalence_too():
    text = send("/v1/binary?format=text", SCANS | {"metrics": ["precision"], "target_prevalence": 0.05}).text
    # 0.05 * 100 / 105 over that plus 0.95 * 10 / 60.
    assert "Where 5% of rows are positive, precision (PPV) is 0.231" in text


SITES = ["=1+1", '-"a\\\nb', None, "-1"]
SLICED = SCANS | {"groups": {"@site": SITES}, "metrics": ["recall"]}


def test_csv_has_a_row_for_each_slice_and_metric_and_no_formula():
    response = send("/v1/binary?format=csv", SLICED)
    head, whole, *rest = csv.reader(io.StringIO(response.text, newline=""))
    assert response.headers["content-type"].startswith("text/csv")
    assert head == ["by", "value", "label", "metric", "estimate", "ci_low", "ci_high", "n"]
    assert whole[:4] == ["", "", "", "recall"]
    assert [float(cell) for cell in whole[4:]] == pytest.approx([100 / 105, 0.8924, 0.9844, 165], abs=1e-4)
    assert [(*row[:2], row[4], row[7]) for row in rest] == [
        ("'@site", "'-\"a\\\nb", "", "10"),
        ("'@site", "-1", "0.0", "5"),
        ("'@site", "'=1+1", "1.0", "100"),
        ("'@site", "", "", "50"),
    ]


def test_prometheus_reads_the_gauges():
    text = send("/v1/binary?format=prometheus", SLICED).text
    gauges = {family.name: family.samples for family in text_string_to_metric_families(text)}
    assert list(gauges) == [f"scoreline_{name}" for name in ("estimate", "ci_low", "ci_high", "n")]
    whole, first, *_, missing = gauges["scoreline_estimate"]
    assert (whole.labels, whole.value) == ({"metric": "recall"}, pytest.approx(100 / 105))
    assert (first.labels["value"], math.isnan(first.value)) == (SITES[1], True)
    assert missing.labels == {"by": "@site", "metric": "recall", "missing": "true"}


def test_rows_and_flat():
    rows = {"y_true": ["a", "a", "b"], "y_pred": ["a", "a", "a"], "groups": {"site": ["=x", "y", "y"]}}
    report = scoreline.score(task="multiclass", metrics=["accuracy", "precision"], **rows)
    frame, flat = pd.DataFrame(report.rows()), report.flat()
    assert frame.query("metric == 'accuracy' and by == 'site'")[
        ["value", "estimate", "n"]
    ].values.tolist() == [
        ["=x", 1, 1],
        ["y", 0.5, 2],
    ]
    assert {type(value) for value in flat.values()} == {float}
    assert (flat["accuracy"], flat["site/y/accuracy"], flat["class/a/precision"]) == (2 / 3, 0.5, 2 / 3)
    assert math.isnan(flat["class/b/precision"])
    assert flat["accuracy_ci_low"] == report["intervals"]["accuracy"]["ci_low"]


@pytest.mark.parametrize(
    ("offered", "encoding"),
    [("gzip, br", "gzip"), ("identity", None), ("br, gzip;q=0", None), ("gzip;q=0.5", "gzip")],
)
def test_a_large_answer_is_compressed_for_a_client_that_accepts_it(offered, encoding):
    rows = random_request("binary", 0, 120) | {"groups": {"site": list(range(40)) * 3}}
    large, small = (
        client().post("/v1/binary", json=each, headers={"Accept-Encoding": offered}) for each in (rows, SCANS)
    )
    assert (large.headers.get("content-encoding"), large.headers["vary"]) == (encoding, "Accept-Encoding")
    assert (len(large.json()["slices"]), small.headers.get("content-encoding")) == (40, None)


def test_no_flat_key_hides_another():
    rows = {"y_true": [1, 1], "y_pred": [1, 0], "metrics": ["recall"]}
    flat = scoreline.score(**rows, groups={"g": ["None", None]}).flat()
    assert (flat["g/None/recall"], flat["g/missing/recall"]) == (1, 0)
    with pytest.raises(scoreline.InputError, match="g/missing/recall"):
        scoreline.score(**rows, groups={"g": ["missing", None]}).flat()


def test_a_scorer_takes_a_threshold():
    from sklearn.dummy import DummyClassifier

    features, truth = [[0]] * 4, [0, 0, 0, 1]
    always_a_quarter = DummyClassifier().fit(features, truth)
    assert scoreline.scorer("recall")(always_a_quarter, features, truth) == 0
    assert scoreline.scorer("recall", threshold=0.2)(always_a_quarter, features, truth) == 1


def test_a_diagnosis_gives_all_its_mistakes_as_rows():
    diagnosis = scoreline.diagnose(y_true=[1, 1, 0], y_pred=[0, 0, 0], limit=1)
    assert sorted(row["row"] for row in diagnosis.rows()) == [0, 1]
