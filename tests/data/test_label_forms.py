"""Labels as one-hot columns, as lists of numbers and joined in one text. Each interface reads them alike."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import scoreline
from scoreline.readers import table as text
from tests.helpers import post, refused, without

SCORES = [[0.6, 0.2, 0.2], [0.5, 0.3, 0.2], [0.2, 0.2, 0.6], [0.7, 0.2, 0.1]]
CLASSES = ["home", "draw", "away"]


def test_a_one_hot_truth():
    truth = [0, 1, 2, 0]
    flags, rows = np.eye(3, dtype=int)[truth], {"y_score": SCORES, "labels": CLASSES}
    frame = pd.DataFrame(flags, columns=CLASSES).join(pd.DataFrame(SCORES, columns=CLASSES).add_prefix("p_"))
    query = "&".join(f"y_true={name}&y_score=p_{name}" for name in CLASSES)
    lists = pd.DataFrame({"y_true": flags.tolist(), "y_score": SCORES})
    answers = [
        post("/v1/multiclass", rows | {"y_true": flags.tolist()}),
        post(f"/v1/multiclass/file?{query}", frame.to_csv()),
        post("/v1/multiclass/file?labels=home&labels=draw&labels=away", lists.to_csv()),
        post("/v1/multiclass/file?labels=home&labels=draw&labels=away", lists.to_parquet()),
        scoreline.score(task="multiclass", y_true=flags.astype(float), **rows).to_dict(),
        scoreline.score(task="multiclass", y_true=frame[CLASSES].astype(bool), **rows).to_dict(),
    ]
    expected = post("/v1/multiclass", rows | {"y_true": [CLASSES[each] for each in truth]})
    assert expected["metrics"]["accuracy"] == 0.75
    for answer in answers:
        assert without(answer, "columns") == without(expected, "columns")


@pytest.mark.parametrize(("row", "words"), [("1,1", "marks 2"), ("0,0", "marks 0"), ("2,0", "0 or 1")])
def test_a_one_hot_row_marks_one_class(row, words):
    problem = refused("/v1/multiclass/file?y_true=a&y_true=b", f"a,b,y_pred\n1,0,a\n{row},b\n")
    assert (problem["loc"][1], words in problem["msg"]) == (3, True)


def test_an_array_of_one_column_holds_labels():
    report = scoreline.score(task="multiclass", y_true=np.array([[2], [0], [1]]), y_pred=[2, 0, 0])
    assert report["metrics"]["accuracy"] == 2 / 3


def test_a_class_may_be_named_like_a_list():
    report = post("/v1/multiclass/file", "y_true,y_pred\n(none),(none)\noak,oak\n")
    assert report["confusion_matrix"]["labels"] == ["(none)", "oak"]


@pytest.mark.parametrize("separator", [" ", "|", ", "])
def test_labels_joined_in_one_text(separator):
    lists = {"y_true": [["rust", "scab"], [], ["scab"]], "y_pred": [["rust"], ["scab"], []]}
    joined = {name: [separator.join(row) for row in rows] for name, rows in lists.items()}
    frame, option = pd.DataFrame(joined), {"label_separator": separator}
    answers = [
        post("/v1/multilabel", joined | option),
        post("/v1/multilabel", lists | {"y_true": joined["y_true"]} | option),
        post(f"/v1/multilabel/file?label_separator={separator}", frame.to_csv()),
        scoreline.score(frame, task="multilabel", **option).to_dict(),
        scoreline.score(
            task="multilabel", y_true=frame.y_true, y_pred=np.array(joined["y_pred"]), **option
        ).to_dict(),
    ]
    for answer in answers:
        assert without(answer, "columns") == without(post("/v1/multilabel", lists), "columns")
    assert "`label_separator`" in refused("/v1/multilabel", joined)["msg"]
    assert "`label_separator`" in refused("/v1/multilabel/file", frame.to_csv())["msg"]


@pytest.mark.parametrize("seed", range(6))
def test_lists_of_label_numbers_wherever_blocks_end(monkeypatch, seed):
    monkeypatch.setattr(text, "BLOCK_BYTES", 32)
    truth, predicted = np.random.default_rng(seed).random((2, 30, 3)) < [0.5, 0.5, 0.1]
    truth[15] = True
    rows = {"y_true": truth, "y_pred": predicted}
    rows = {name: [np.flatnonzero(row).tolist() for row in flags] for name, flags in rows.items()}
    frame = pd.DataFrame(rows)
    answers = [post("/v1/multilabel/file", file) for file in (frame.to_csv(), frame.to_parquet())]
    for answer in *answers, post("/v1/multilabel", rows), scoreline.score(task="multilabel", **rows):
        assert answer["metrics"]["f1_micro"] == pytest.approx(f1_score(truth, predicted, average="micro"))


def test_label_numbers_are_the_columns_of_the_scores():
    report = post("/v1/multilabel", {"y_true": [[0], [0, 1], [2], []], "y_score": SCORES})
    # Of four true labels three reach 0.5, and so does one other.
    assert report["metrics"]["f1_micro"] == 0.75
    one_each = post("/v1/multilabel", {"y_true": [[0, 2], [1]], "y_pred": [[0], [1]]})
    assert one_each["metrics"]["f1_micro"] == 0.8


def test_more_than_ten_classes_named_by_text_need_labels():
    rows = pd.DataFrame({"y_true": range(12), "y_score": np.eye(12).tolist()})
    texts = rows.astype({"y_true": str})
    assert post("/v1/multiclass", rows.to_dict("list"))["metrics"]["accuracy"] == 1
    assert post("/v1/multiclass/file", texts.to_csv())["metrics"]["accuracy"] == 1
    assert refused("/v1/multiclass", texts.to_dict("list"))["loc"] == ["body", "labels"]
    assert refused("/v1/multiclass/file", texts.to_parquet())["loc"] == ["query", "labels"]


def test_a_matrix_with_a_short_row_is_not_taken_for_label_numbers():
    problem = refused("/v1/multilabel", {"y_true": [[1, 0], [0, 1], [1]], "y_score": [[0.9, 0.1]] * 3})
    assert (problem["loc"], problem["type"]) == (["body", "y_true", 2], "ragged_matrix")
