"""Summaries that earlier releases wrote, against scikit-learn on the rows that they were made from.

The files stand for what users have stored, so never regenerate them. Each release adds a folder.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

from tests.helpers import TASKS, assert_close, codes
from tests.summaries.test_merging import assert_same_report, merge, summarize

FOLDER = Path(__file__).parent
SAVED = sorted(f"{path.parent.name}/{path.stem}" for path in FOLDER.glob("*/*.json"))


def as_other_systems_store_it(value):
    """JavaScript has only doubles and drops the .0; jsonb reorders keys."""
    if isinstance(value, dict):
        return {
            key: as_other_systems_store_it(value[key]) for key in sorted(value, key=lambda k: (len(k), k))
        }
    if isinstance(value, list):
        return [as_other_systems_store_it(each) for each in value]
    return int(float(value)) if type(value) in (int, float) and value == int(value) else value


def load(name):
    """The stored summary, and the requests that it sums up."""
    saved = json.loads((FOLDER / f"{name}.json").read_text())
    return as_other_systems_store_it(saved["summary"]), saved.get("requests") or [saved["request"]]


def summarize_again(request, summary):
    """States what that release assumed: the threshold, and that two spellings are two labels."""
    stated = {"normalize_labels": False}
    if summary["threshold"] is not None:
        stated["threshold"] = summary["threshold"]
    return summarize(stated | request, summary["task"])


def rows_of(requests, task):
    """A dictionary for each row that has a truth, with its prediction, weight and slices."""
    for request in requests:
        for index, truth in enumerate(request["y_true"]):
            names = ("y_pred", "y_score", "count", "sample_weight", "time")
            row = {name: request[name][index] for name in names if name in request}
            if "y_pred" not in row:
                scores = np.array(row["y_score"])
                reached = scores >= request.get("threshold", 0.5)
                row["y_pred"] = scores.argmax() if task == "multiclass" else reached.astype(int)
            elif task == "binary":
                row["y_pred"] = int(row["y_pred"] == request.get("pos_label", 1))
            row["slices"] = {(by, values[index]) for by, values in request.get("groups", {}).items()}
            row["slices"] |= {("time", row["time"][:10])} if "time" in row else set()
            row["weight"] = row.setdefault("count", 1) * row.get("sample_weight", 1)
            if truth is not None:
                yield row | {"y_true": truth == request.get("pos_label", 1) if task == "binary" else truth}


def by_scikit_learn(rows, task, labels):
    truth, predicted = ([row[name] for row in rows] for name in ("y_true", "y_pred"))
    scores = np.array([row["y_score"] for row in rows]) if "y_score" in rows[0] else None

    def measure(metric, output, **options):
        return metric(truth, output, sample_weight=[row["weight"] for row in rows], **options)

    if task == "binary":
        found = {"accuracy": measure(metrics.accuracy_score, predicted)}
        found["mcc"] = measure(metrics.matthews_corrcoef, predicted)
    elif task == "multiclass":
        truth, predicted = list(map(str, truth)), list(map(str, predicted))
        found = {"accuracy": measure(metrics.accuracy_score, predicted)}
        found["f1_macro"] = measure(metrics.f1_score, predicted, average="macro", labels=labels)
    else:
        if scores is None:
            truth, predicted = map(MultiLabelBinarizer(classes=labels).fit_transform, (truth, predicted))
        truth, predicted = np.array(truth), np.array(predicted)
        found = {"subset_accuracy": measure(metrics.accuracy_score, predicted)}
        found["hamming_loss"] = measure(metrics.hamming_loss, predicted)
        found["f1_micro"] = measure(metrics.f1_score, predicted, average="micro")
    if scores is None:
        return found
    if task != "multilabel" and scores.min() >= 0 and scores.max() <= 1:
        found["log_loss"] = measure(metrics.log_loss, scores)
    if task == "multiclass":
        truth = np.array(truth)[:, None] == labels
    if task == "binary":
        return found | {"roc_auc": measure(metrics.roc_auc_score, scores)}
    return found | {"roc_auc_micro": measure(metrics.roc_auc_score, scores, average="micro")}


def assert_describes(merged, requests):
    report, task, labels = merged["report"], merged["summary"]["task"], merged["summary"]["labels"]
    rows = list(rows_of(requests, task))
    assert report["dropped"] == sum(request["y_true"].count(None) for request in requests)
    slices = {(part["by"], part["value"]): part for part in report["slices"]}
    assert slices.keys() == set().union(*(row["slices"] for row in rows))
    for key, part in [(None, report), *slices.items()]:
        own = [row for row in rows if key is None or key in row["slices"]]
        assert part["n"] == sum(row["count"] for row in own)
        for name, expected in by_scikit_learn(own, task, labels).items():
            binning = merged["roc_auc_error_bound"] if name.startswith("roc_auc") else 0
            assert part["metrics"][name] == pytest.approx(expected, abs=1e-12 + binning), (key, name)


@pytest.mark.parametrize("name", SAVED)
def test_a_stored_summary_gives_the_metrics_of_its_rows(name):
    stored, requests = load(name)
    merged = merge([stored], stored["task"])
    assert_describes(merged, requests)
    assert merged["summary"]["labels"] == stored["labels"]


@pytest.mark.parametrize("name", SAVED)
def test_a_stored_summary_merges_with_new_ones(name):
    stored, requests = load(name)
    task, fresh = stored["task"], [summarize_again(request, stored) for request in requests]
    merged = merge([stored, *fresh], task)
    assert_describes(merged, requests * 2)
    reports = [each["report"] | {"warnings": []} for each in (merged, merge(fresh * 2, task))]
    if stored.get("dropped"):
        # Earlier releases counted the dropped rows of the whole batch only.
        assert {each["dropped"] for each in reports[0]["slices"]} == {None}
        reports[1]["slices"] = [each | {"dropped": None} for each in reports[1]["slices"]]
    assert_same_report(*reports)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("binary-binned", "binary-raw-scores"),
        ("binary-binned", "binary-binned-weighted"),
        ("binary-counts", "binary-counts"),
        ("binary-weighted-sliced", "binary-weighted-sliced"),
        ("multiclass", "multiclass"),
        ("multiclass-abstaining", "multiclass-abstaining"),
        ("multiclass-abstaining", "multiclass-merged"),
        ("multilabel-weighted", "multilabel-weighted"),
    ],
)
def test_summaries_of_both_releases_merge_with_each_other(first, second):
    (older, older_rows), (newer, newer_rows) = load(f"v1/{first}"), load(f"v1-second-release/{second}")
    assert_describes(merge([older, newer], older["task"]), older_rows + newer_rows)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("v1/*.json")), ids=lambda path: path.stem)
def test_the_first_releases_summaries_give_the_metrics_stored_with_them(path):
    saved = json.loads(path.read_text())
    report = merge([saved["summary"]], saved["summary"]["task"])["report"]
    assert_close({name: report["metrics"][name] for name in saved["metrics"]}, saved["metrics"], 1e-12)


def test_raw_scores_stored_at_the_default_threshold_keep_their_matrix():
    stored, (request,) = load("v1-second-release/binary-raw-scores")
    report = merge([stored])["report"]
    expected = metrics.confusion_matrix(request["y_true"], np.array(request["y_score"]) >= 0.5)
    assert (report["confusion_matrix"]["matrix"], report["threshold"]) == (expected.tolist(), 0.5)


def test_a_stored_merge_remembers_that_its_thresholds_differed():
    report = merge([load("v1-second-release/binary-merged")[0]])["report"]
    assert report["threshold"] is None and "mixed_thresholds" in codes(report)


@pytest.mark.parametrize("release", ["v1", "v1-second-release"])
def test_each_release_has_a_stored_summary_of_every_task(release):
    assert {load(name)[0]["task"] for name in SAVED if name.startswith(f"{release}/")} == set(TASKS)
