"""Dropping rows with a missing value gives the answer of the other rows, through every door."""

import json
import random
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import pytest

import scoreline
from scoreline.readers import table as text
from tests.commands import command
from tests.helpers import TASKS, assert_close, codes, post, random_request, refused, take, without
from tests.readers.test_arrow_files import arrow
from tests.readers.test_files import parquet


def with_gaps(task, seed, mark):
    """The request with gaps, the same without those rows, and how many rows that leaves out."""
    draw, request = random.Random(seed), random_request(task, seed, rows=60)
    request["count"] = [draw.randrange(3) for _ in range(60)]
    # The first rows too, since they show what a column holds.
    gaps = {*range(seed % 2 * 20), *draw.sample(range(60), 8)}
    whole = take(request, [row for row in range(60) if row not in gaps])
    for row in gaps:
        request["y_score" if row < 20 else draw.choice(["y_true", "y_score"])][row] = mark
    return request, whole, sum(request["count"][row] for row in gaps)


def assert_dropped(answer, expected, dropped):
    assert (answer["dropped"], codes(answer)[0]) == (dropped, "rows_dropped")
    answer = answer | {"warnings": answer["warnings"][1:]}
    assert_close(without(answer, "dropped", "columns"), without(expected, "dropped", "columns"))


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("mark", [None, "NA", -100])
@pytest.mark.parametrize("task", TASKS)
def test_dropping_rows(monkeypatch, task, mark, seed):
    monkeypatch.setattr(text, "BLOCK_BYTES", 200)
    request, whole, dropped = with_gaps(task, seed, mark)
    expected, options = post(f"/v1/{task}", whole), {"missing": "drop", "missing_values": ["NA", -100]}
    assert_dropped(post(f"/v1/{task}", request | options), expected, dropped)
    assert_dropped(scoreline.score(task=task, **request, **options).to_dict(), expected, dropped)
    frame = pd.DataFrame(request, dtype=object)
    assert_dropped(scoreline.score(frame, task=task, count="count", **options).to_dict(), expected, dropped)
    files = [
        frame.to_csv(),
        json.dumps(request, indent=1),
        "\n".join(map(json.dumps, frame.to_dict("records"))),
    ]
    for file in files + ([parquet(request), arrow(request)] if mark is None else []):
        query = "count=count&missing=drop&missing_values=NA&missing_values=-100"
        assert_dropped(post(f"/v1/{task}/file?{query}", file), expected, dropped)


def test_gaps_in_columns_side_by_side_and_in_lists_of_names():
    file = "p,q,a,b\n1,0,0.9,0.1\n,1,0.5,0.5\n0,1,?,0.5\n0,1,0.2,NaN\n0,1,0.2,0.7\n"
    query = "y_true=p&y_true=q&y_score=a&y_score=b&missing=drop&missing_values=%3F"
    report = post(f"/v1/multilabel/file?{query}", file)
    assert (report["n"], report["dropped"], report["metrics"]["subset_accuracy"]) == (2, 3, 1)
    names = {"y_true": [["a"], None, [], ["b"]], "y_pred": [["a"], ["c"], [], None], "missing": "drop"}
    report = post("/v1/multilabel", names)
    assert (report["n"], [each["label"] for each in report["classes"]]) == (2, ["a"])


def test_nan_and_masks_in_python():
    truth, scores = (
        np.array([1, 0, np.nan, 1, 0]),
        np.ma.array([0.9, 0.1, 0.5, np.nan, 1], mask=[0] * 4 + [1]),
    )
    report = scoreline.score(y_true=truth, y_score=scores, missing="drop")
    assert (report["n"], report["dropped"], report["metrics"]["roc_auc"]) == (2, 3, 1)


def test_missing_values_alone_drop_nothing():
    rows = {"y_true": ["a", "b", "a"], "y_pred": ["a", "NA", "b"], "missing_values": ["NA"]}
    assert refused("/v1/multiclass", rows)["loc"] == ["body", "y_pred", 1]
    assert refused("/v1/multiclass", rows | {"y_true": ["a", "b", "NA"]})["loc"] == ["body", "y_true", 2]
    report = post(
        "/v1/multiclass", rows | {"unknown_predictions": "wrong", "groups": {"g": ["NA", "x", None]}}
    )
    assert (report["n"], report["dropped"], report["metrics"]["accuracy"]) == (3, 0, 1 / 3)
    assert [(part["value"], part["n"]) for part in report["slices"]] == [("x", 1), (None, 2)]


@pytest.mark.parametrize(
    ("file", "loc"),
    [
        ("y_true,y_score,w\n,0.1,1\n1,high,1\n", [3, "y_score"]),
        ("y_true,y_score,w\n,0.1,1\n1,inf,1\n", [3, "y_score"]),
        ("y_true,y_score,w\n1,,1\n1,0.1,1\n0,0.1,1\n2,0.1,1\n", [5, "y_true"]),
        ("y_true,y_score,w\n1,0.1,1\n1,0.2,\n", [3, "w"]),
    ],
)
def test_other_faults_are_still_refused_on_their_line(file, loc):
    assert refused("/v1/binary/file?missing=drop&sample_weight=w", file)["loc"] == ["body", *loc]


@pytest.mark.parametrize("task", TASKS)
def test_a_batch_with_no_row_left(task):
    rows = {"y_true": [None, None], "y_score": [None, None], "missing": "drop"}
    assert "All 2 rows lack" in refused(f"/v1/{task}", rows)["msg"]
    batches = [post(f"/v1/{task}/summarize", each) for each in (rows, random_request(task, 0, rows=30))]
    report = post(f"/v1/{task}/merge", {"summaries": batches})["report"]
    assert (report["n"], report["dropped"], codes(report)[0]) == (30, 2, "rows_dropped")


def test_a_row_that_one_models_file_lacks_is_dropped_for_all(tmp_path):
    files = {
        "truth": "id,y_true\na,1\nb,0\nc,1\nd,0\n",
        "one": "id,y_score\nd,0.1\nc,\nb,0.2\na,0.9\n",
        "two": "id,y_score\na,0.8\nb,0.3\nc,0.0\nd,0.4\n",
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    flags = ["--model", tmp_path / "one", "--model", tmp_path / "two", "--id", "id", "--format", "json"]
    answer = command("compare", tmp_path / "truth", *flags, "--missing", "drop").json
    reports = [model["report"] for model in answer["models"]]
    assert [(each["n"], each["dropped"], each["metrics"]["accuracy"]) for each in reports] == [(3, 1, 1)] * 2


def test_the_command_counts_dropped_rows_when_it_turns_to_summaries(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text("y_true,y_score\n1,0.9\nNA,0.5\n0,0.1\n")
    flags = ["--missing", "drop", "--missing-values", "NA", "--exact-rows", 1, "--format", "json"]
    report = command("score", tmp_path / "a", tmp_path / "b", *flags).json
    assert (report["n"], report["dropped"], codes(report)[0]) == (4, 2, "rows_dropped")


@pytest.mark.parametrize("mark", [-99.9, 1e20, -3.4e38, 1e-05])
def test_any_number_may_mean_missing(mark):
    rows = {"y_true": [1, 0, mark, 1], "y_score": [0.9, 0.2, 0.5, mark]}
    options = {"missing": "drop", "missing_values": [mark]}
    frame = pd.DataFrame(rows)
    reports = [
        post("/v1/binary", rows | options),
        post("/v1/binary/file?" + urlencode(options, doseq=True), frame.to_csv(index=False)),
        scoreline.score(frame, **options),
        scoreline.score(**frame.astype({"y_score": "float32"}), **options),
        scoreline.score(**rows, missing="drop", missing_values=[None, np.nan, mark]),
    ]
    assert [(report["n"], report["dropped"]) for report in reports] == [(2, 2)] * 5


@pytest.mark.parametrize("missing", ["refuse", "estimate"])
@pytest.mark.parametrize(("field", "can_drop"), [("y_score", True), ("y_pred", True), ("count", False)])
def test_only_a_missing_truth_is_told_to_estimate(field, can_drop, missing):
    rows = {"y_true": [1, 0], "y_score": [1, 0], field: [1, None]}
    file = ",".join(rows) + "\n" + ",".join("1" * len(rows)) + "\n" + "0," * (len(rows) - 1) + "\n"
    for problem in (
        refused("/v1/binary", rows | {"missing": missing}),
        refused(f"/v1/binary/file?missing={missing}&{field}={field}", file),
    ):
        assert ("estimate" in problem["msg"], '"drop"' in problem["msg"]) == (False, can_drop)
        assert "Fill it in" in problem["msg"]


def test_a_truth_of_digits_and_empty_cells_is_read_row_by_row():
    file = "y_true,y_pred\n,9\n7,7\n,8\n9,7\n , \n8,8\n"
    for body in file, file.replace(" , \n", ""):
        report = post("/v1/multiclass/file?missing=drop", body)
        assert (report["dropped"], report["confusion_matrix"]["matrix"]) == (
            2,
            [[1, 0, 0], [0, 1, 0], [1, 0, 0]],
        )
